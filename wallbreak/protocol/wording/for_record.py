"""What the journal, the solution table and an assignment's state say."""

from collections.abc import Sequence

from wallbreak.protocol.breaks import BreakSignal
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.findings import Finding, Trigger
from wallbreak.protocol.messages import AskBack, Command, Evidence, Handoff, Reviewed, Write
from wallbreak.protocol.questions import Answer, Decision
from wallbreak.protocol.wall import Retry

THE_USER = "the user"
DECLARED = "a wall that the agent declared"
CHECKS_PASS = "The done checks pass."
CHECKS_FAIL = "The done checks fail."
CLEAN_STOP = "The agent finished, and nothing spoke against it."
STOPPED_AT_WALL = "The agent stopped at an open wall."
STOP_ALLOWED = "A person allowed the stop."
PARTS_DONE = "The agent finished, and the parts that it delegated are done."
GIVEN_UP = "Given up for another plan, with no evidence."
WITHDRAWN = "The agent withdrew the plan before its ruling."
UNJUDGED = "Wallbreak could not judge the retry."
UNNAMED_HAZARD = "an irreversible act"
IDLE = "It fell idle."
LIMIT_RAISED = "The limit was raised."
LAUNCHER_LEFT = "its launcher stopped"
LAUNCHER_REPLACED = "its launcher was lost"
REVERSAL_ACTION = "Find why this work had to be reversed, and add a check that catches it before it takes effect."

TRIED = dict.fromkeys(Trigger, "going on as before") | {
    Trigger.SILENCING: "changing the working tree",
    Trigger.PARTIAL_STOP: "stopping",
    Trigger.TASK_TOO_LARGE: "stopping with part of the work done",
}
"""The table's first cell for a wall that no call shows."""


def evidence(kind: Evidence, digest: Digest) -> str:
    if kind is Evidence.PASSED:
        return f"`{digest.summary}` now passes."
    if kind is Evidence.NEW_FAILURE:
        return f"`{digest.summary}` now fails in a new way: {digest.outcome}"
    return f"Progress by another route: `{digest.summary}` worked."


def attempt(retry: Retry) -> str:
    """A retry as a row of the table. What a person said is no attempt, but what the agent then did is."""
    if not retry.guided_by:
        return retry.next_attempt
    return f"following {retry.guided_by}{''.join(f'; {call}' for call in retry.calls[-3:])}"


def notice(finding: Finding, *, late: bool = False) -> str:
    return f"{finding.trigger.replace('_', ' ').capitalize()}{', reported late' if late else ''}: {finding.evidence}"


def no_evidence(steps: int) -> str:
    return f"No evidence of progress in {steps} steps."


def answer_record(answer: Answer) -> str:
    return f"{answer.by} answered{decision(answer)}"


def decision(answer: Answer) -> str:
    """The end of a sentence about who gave this answer."""
    named = "" if answer.decision is Decision.GUIDE else f" ({answer.decision.replace('_', ' ')})"
    return f"{named}: {answer.text}" if answer.text else f"{named}."


def asked_back(message: AskBack) -> str:
    return f"{message.by} asked, and left the ruling open: {message.text}"


def unapproved(call: str, hazards: Sequence[str]) -> str:
    return f"`{call}` involves {' and '.join(hazards)}, which was refused earlier and which nobody has approved."


def command_record(command: Command) -> str:
    done = {"pause": "Paused", "resume": "Resumed", "eject": "Ejected", "abort": "Aborted"}[command.action]
    return f"{done} by {command.by}{f': {command.reason}' if command.reason else ''}".rstrip(".") + "."


def handed_off(handoff: Handoff) -> str:
    parts = {
        "Handed off to": handoff.recipient,
        "Next action:": handoff.next_action,
        "State:": handoff.partial_state,
        "Postmortem:": handoff.postmortem,
    }
    return " ".join(f"{label} {text.rstrip('.')}." for label, text in parts.items() if text)


def asked(text: str) -> str:
    return f"The agent asked its user: {text[-300:]}"


def awaits_parts(parts: Sequence[str]) -> str:
    return f"The rest is delegated to {', '.join(parts)}."


def declined(reason: str) -> str:
    return f"The offer was refused{f': {reason}' if reason else '.'}"


def journal_entry(write: Write) -> str:
    after = {"Next action": write.next_action, "For": write.to}
    return "\n".join((write.text, *(f"{label}: {text}" for label, text in after.items() if text)))


def resumption(signal: BreakSignal, steps: int, last: str, progress: str) -> str:
    place = f"after step {steps}, `{last}`" if last else "before its first step"
    return f"Halted for BREAK {signal.break_id} {place}. {progress}".strip()


def rolling_back(by: str, reason: str) -> str:
    return f"Rollback ordered by {by}{f': {reason}' if reason else ''}".rstrip(".") + "."


def paused_for_rollback(by: str) -> str:
    return f"Paused for a rollback by {by}."


def round_record(attempt: int, review: Reviewed) -> str:
    checks = ", ".join(f"`{check.name}` {'failed' if check.exit_code else 'passed'}" for check in review.checks)
    if review.said is None:
        return f"Done checks: {checks}."
    ended = f"exited {review.said.exit_code}" if review.said.exit_code else "ended"
    return f"Attempt {attempt} {ended}{f'; {checks}' if checks else ''}."
