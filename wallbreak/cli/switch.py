"""`wallbreak off` and `wallbreak on`: whether hooks go to the gateway at all."""

from wallbreak import hook, settings
from wallbreak.cli.output import JsonOption, print_result
from wallbreak.local.disk import private_folder


def off(as_json: JsonOption = False) -> None:
    """Let every coding agent's calls through, until `wallbreak on`. For one session, set WALLBREAK_OFF=1."""
    (private_folder(settings.home()) / hook.OFF).touch()
    print_result(as_json, {"on": False}, "Coding agents are not supervised until `wallbreak on`.")


def on(as_json: JsonOption = False) -> None:
    (settings.home() / hook.OFF).unlink(missing_ok=True)
    print_result(as_json, {"on": True}, "Coding agents are supervised.")
