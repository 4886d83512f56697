"""The answers that a question's card offers at one click."""

from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.model import Value
from wallbreak.protocol.questions import CHOICES, Decision, Topic
from wallbreak.store.overview import Case


class Choice(Value):
    decision: Decision
    label: str
    hint: str = ""
    warning: str = ""
    """If it must be confirmed: what it will do."""


BUTTONS = {
    choice.decision: choice
    for choice in (
        Choice(decision=Decision.REJECT, label="Ask for another plan", hint="Send the agent back to its table"),
        Choice(decision=Decision.ALLOW_CALL, label="Allow it once", hint="Let the refused call or change through"),
        Choice(decision=Decision.ALLOW_STOP, label="Let it stop", hint="Let the agent stop with the work open"),
        Choice(decision=Decision.FALSE_ALARM, label="False alarm", hint="Release the wall, and see how to prevent it"),
        Choice(decision=Decision.ABORT, label="Abort", warning="The assignment ends as failed. Nothing is undone."),
        Choice(decision=Decision.RESUME, label="Resume", hint="Everyone goes on from where they halted"),
        Choice(
            decision=Decision.ROLLBACK,
            label="Roll back",
            warning="Every member's side effects are undone, dependents first. Only files can be brought back.",
        ),
        Choice(decision=Decision.RETRY, label="Retry", hint="Try this entry again"),
        Choice(
            decision=Decision.UNDO,
            label="Undo it anyway",
            warning="It is undone without a check that the call took effect. Files in the way are set aside first.",
        ),
        Choice(
            decision=Decision.SKIP, label="Skip it", warning="This effect stays in place, and the rollback goes on."
        ),
        Choice(decision=Decision.DISMISS, label="Dismiss"),
    )
}
MORE = Choice(decision=Decision.RESUME, label="Give it more", hint="It gets its whole budget again, counted from now")


def button(topic: Topic, decision: Decision) -> Choice:
    return MORE if (topic, decision) == (Topic.BUDGET, Decision.RESUME) else BUTTONS[decision]


def options(case: Case) -> list[Choice]:
    """What the agent itself proposes. Those that Wallbreak filled in for it are among the `decisions`."""
    return [Choice(decision=Decision.GUIDE, label=option) for option in case.question.proposed]


def decisions(case: Case) -> list[Choice]:
    wall = case.wall
    refused = wall is not None and (wall.refused is not None or wall.trigger is Trigger.SILENCING)
    topic = case.question.topic
    offered = [button(topic, decision) for decision in CHOICES[topic] if decision is not Decision.GUIDE]
    return [choice for choice in offered if refused or choice.decision is not Decision.ALLOW_CALL]
