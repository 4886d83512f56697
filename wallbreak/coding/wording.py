"""What a coding agent and the person at it are told, besides the protocol's own messages."""

from wallbreak.hook import MAX_EVENT
from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.wall import Stage, Wall

_WHEN = (
    "Call Wallbreak's `stuck` tool when it refuses a call, when the same error has come twice, or before you would "
    "skip, weaken or suppress a check: say why your attempts failed, which assumption may be wrong, and what you will "
    "do differently. Set need_person if only a person can decide. To stop with work open, call `handoff` first."
)
INSTRUCTIONS = f"Wallbreak keeps this work from going in circles or ending half done. {_WHEN}"
SIGNATURE = "(This is from Wallbreak, not from a person.)"
"""Ends a refused stop, which some clients send back as if a person had typed it."""
UNSEEN_GOAL = "(A conversation that began before Wallbreak saw it.)"
ADVISED_GOAL = "(A conversation without hooks.)"
ABOUT_HANDLE = "Leave it out, unless Wallbreak has given you one."
OFF = "Wallbreak is switched off. Go on without it."
NO_GATEWAY = "Wallbreak is not answering. Go on without it, and tell the person to run `wallbreak doctor`."
TOO_LONG = f"Wallbreak: the arguments are over {MAX_EVENT // 1_000_000} MB. A few sentences for each will do."
NO_ASSIGNMENT = "No assignment is open for this conversation. `stuck` or `note` starts one."


def at_start(id: str) -> str:
    return f"{INSTRUCTIONS} Without the tool, run `wallbreak stuck --id {id} --help`."


def handle(id: str) -> str:
    return f'Pass assignment="{id}" in your later calls to Wallbreak in this conversation.'


def name_yourself(agent: str) -> str:
    return f"Wallbreak: you are a sub-agent with a gate of your own. Use the `stuck` tool, or add --agent {agent}."


def may_it_run(wall: Wall) -> str:
    """For a permission prompt, which shows the call itself."""
    if wall.stage is Stage.RULING:
        return f"Wallbreak asks you, because this cannot be undone: {', '.join(wall.hazards) or wall.evidence}"
    found = [(wall.trigger, wall.evidence), *((it.trigger, it.evidence) for it in wall.joined)]
    evidence = next((text for trigger, text in reversed(found) if trigger is Trigger.SILENCING), wall.evidence)
    return f"Wallbreak asks you, because this silences a check: {evidence}"


def bad_settings(problem: str) -> str:
    return f"{problem.rstrip('.')}. Wallbreak goes on with the settings that it could read."


def settings_changed(path: str) -> str:
    return f"Wallbreak's own settings in {path} changed while the agent was at work. Only the operator may change them."


def trouble(cause: str) -> str:
    return f"Wallbreak let an event through unsupervised: {cause}"


def gap(seconds: float) -> str:
    return f"The gateway did not answer for up to {seconds:.0f} s. Calls went ahead, and some may be missing here."


def over_budget(why: str) -> str:
    return f'Wallbreak: {why} A reply of "yes" here does the same.'
