"""`wallbreak off` and `wallbreak on`: whether hooks go to the gateway at all."""

from wallbreak import hook, settings
from wallbreak.cli.output import JsonOption, print_json
from wallbreak.local.disk import private_folder


def off(as_json: JsonOption = False) -> None:
    """Let every coding agent's calls through, until `wallbreak on`. For one session, set WALLBREAK_OFF=1."""
    (private_folder(settings.home()) / hook.OFF).touch()
    _say(as_json, "Coding agents are not supervised until `wallbreak on`.", on=False)


def on(as_json: JsonOption = False) -> None:
    (settings.home() / hook.OFF).unlink(missing_ok=True)
    _say(as_json, "Coding agents are supervised.", on=True)


def _say(as_json: bool, text: str, *, on: bool) -> None:
    if as_json:
        print_json({"on": on})
    else:
        print(text)
