"""What a person is asked and told."""

from collections.abc import Sequence

from wallbreak.protocol.breaks import Break, BreakSignal, Phase, Proposal
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.findings import Remark
from wallbreak.protocol.gate import Cause, Gate
from wallbreak.protocol.questions import CHOICES, Answer, Decision, Question, Topic
from wallbreak.protocol.records import FaultTally
from wallbreak.protocol.wall import Wall
from wallbreak.protocol.wording import for_record

# Each completes "I did not take another action because ...".
POLICY_ASKS = "the policy says to ask at every wall"
AGENT_ASKS = "any other that I can think of would be a silent decision"

LATE_ACK = "Recorded, but after the deadline: the BREAK has FAILED, and the operator decides."
MAY_ARRIVE = "It was not confirmed, but may still arrive: look at the assignment before you send it again."
BUDGET_CHOICES = (
    "Nothing was decided, because that is no clear yes or no. Add --resume to give the agent more budget with your "
    "words, or --abort to end the work."
)
BREAK_CHOICES = "A BREAK is answered with --resume or --rollback."

_EFFECTS = {
    Decision.GUIDE: "the agent gets your words and goes on",
    Decision.ALLOW_CALL: "what was refused is allowed",
    Decision.ALLOW_STOP: "the agent may stop",
    Decision.FALSE_ALARM: "the wall is released as a false alarm",
    Decision.ABORT: "the assignment ends as failed",
    Decision.RESUME: "the work resumes",
    Decision.ROLLBACK: "the rollback starts",
    Decision.RETRY: "the rollback tries that entry again",
    Decision.UNDO: "the rollback undoes that entry anyway",
    Decision.SKIP: "that entry stays, and the rollback goes on",
    Decision.DISMISS: "the notice is dismissed",
}


def own_fault(stage: str, cause: str) -> str:
    return (
        f"Wallbreak itself failed while {stage}: {cause.rstrip('.')}. "
        "The agent is not at fault, and its work went on without that step."
    )


def fault_tally(fault: FaultTally) -> str:
    return f"While {fault.stage}{f', {fault.count:,} times' if fault.count > 1 else ''}: {fault.cause}"


def receipt(remarks: Sequence[Remark]) -> str:
    heading = "Wallbreak did not stop the agent for this, but you may want to check it:"
    return "\n- ".join((heading, *map(str, remarks)))


def too_many_refusals(count: int) -> str:
    return f"I ignored {count} refusals in a row"


def too_many_rejections(objection: str) -> str:
    return f"my solution tables were all rejected ({objection.rstrip('.')})"


def too_many_retries(count: int) -> str:
    return f"{count} retries in a row have failed"


def too_many_stops(count: int, last_words: str) -> str:
    said = f', saying "{" ".join(last_words.split())[-300:]}"' if last_words.strip() else ""
    return f"I stopped with the work open after {count} refusals{said}"


def outside_lane(lane: str) -> str:
    return f"the cause is structural and belongs to the {lane} lane"


def ruling_needed(wall: Wall) -> str:
    named = wall.hazards if not wall.refused else ()
    touches = ", ".join((*(concern.replace("_", " ") for concern in wall.concerns), *named)) or "as I declared"
    return f"the next one is {wall.tier} ({touches}) and needs a ruling"


def rounds_lost(count: int, why: str) -> str:
    return f"{count} rounds in a row broke down before their review ({why})"


def cannot_drive(why: str, id: str) -> str:
    return f"Wallbreak cannot go on: {why}. The work is kept. Repeat its `wallbreak run` with --id {id}."


def budget_spent(budget: str) -> str:
    return f"the budget of {budget} is spent"


def over_budget(gate: Gate) -> str:
    return next((hold.reason for hold in gate.holds if hold.cause is Cause.BUDGET), gate.reason)


def answered(question: Question) -> str:
    """Says what an answer did, since guidance at a ruling can approve, reject or decide nothing."""
    if question.answer is None:
        return (
            f"Left {question.id} open, because that is a question. No reply comes here: the agent gets your words when "
            "it next runs, and under `wallbreak run` that is only after you have decided."
        )
    decision = question.answer.decision
    if question.topic is Topic.RULING and decision is Decision.GUIDE:
        return f"Approved {question.id}: the agent goes ahead."
    if question.topic is Topic.BUDGET and decision is not Decision.ABORT:
        effect = _EFFECTS[Decision.GUIDE if question.answer.text else decision]
        return f"Answered {question.id}: it has its whole budget again, and {effect}."
    if decision is Decision.REJECT:
        return f"Rejected {question.id}: the agent must find another way."
    return f"Answered {question.id}: {_EFFECTS[decision]}."


def redacted(kept: str) -> str:
    return f"Part of your text looked like a secret and was removed. The agent gets: {kept}"


def cut(limit: int) -> str:
    return f"The agent gets only the first {limit:,} characters of your text."


def already_answered(answer: Answer | None) -> str:
    if answer is None:
        return "That is no longer open: events have overtaken it."
    return f"{answer.by} has already decided that{for_record.decision(answer)}"


def flags(question: Question) -> str:
    names = (f"--{choice.replace('_', '-')}" for choice in CHOICES[question.topic])
    return ", ".join(names).replace("--guide", "a sentence")


def wrong_choice(question: Question) -> str:
    return f"Answer {question.id} with one of: {flags(question)}."


def decision_due(question: Question) -> str:
    what = {Topic.BREAK: "The BREAK waits for", Topic.ROLLBACK: "The rollback has stopped, and waits for"}
    return f"({what.get(question.topic, 'It waits for')} {question.to}: see `wallbreak inbox`.)"


def no_launcher(id: str) -> str:
    return f"Nothing is driving it: repeat its `wallbreak run` with --id {id}."


def has_ended(gate: Gate) -> str:
    return f"The assignment has ended as {gate.state}. {gate.reason}".strip()


def nothing_to_resume(gate: Gate) -> str:
    held = " ".join(hold.reason for hold in gate.holds)
    return f"The assignment is {gate.state}, with no pause or ejection to lift. {held}".strip()


def mismatch(started: Brief, resumed: Brief) -> str:
    """Why a launcher may not take this assignment up. Empty if it may."""
    if not started.driven:
        return f"{started.id} is not driven by `wallbreak run`. Choose another --id."
    if started.folder != resumed.folder:
        return f"{started.id} runs in {started.folder}. Resume it there, or choose another --id."
    if resumed.done and started.done != resumed.done:
        return f"The done checks of {started.id} were fixed at its start. Leave out --done, or choose another --id."
    return ""


def break_reason(signal: BreakSignal) -> str:
    return f"BREAK {signal.break_id} ({signal.severity}): {signal.reason.rstrip('.')}."


def waits_for_person(assignment: str, wall: Wall) -> str:
    return f"{assignment} is waiting for a person: {wall.evidence}"


def not_a_member(name: str, it: Break) -> str:
    return f"{name} is not among those whom BREAK {it.id} affects: {', '.join(list(it.members)[:20])}."


def break_question(it: Break) -> str:
    against = [name for name, member in it.members.items() if member.proposal is Proposal.ABORT]
    missing = f"no ACK came in time from {', '.join(it.silent)}"
    beyond = f"it affects more than {len(it.members):,} members, and the rest were not halted"
    state = {
        Phase.FAILED: f"It has FAILED: {beyond if it.full else missing}.",
        Phase.DISPUTED: f"Not all agree to resume: {', '.join(against) or it.announcer} would abort.",
        Phase.EJECTED: "Everyone whom it affects is being ejected.",
    }[it.state]
    return f"{break_reason(it.signal)}\n{state}\nWork stays halted. Resume it, or roll it back?"


def effects_left(assignment: str, workflow: str, how: str, owed: Sequence[str]) -> str:
    more = f", and {len(owed) - 10} more" if len(owed) > 10 else ""
    return (
        f"The workflow {workflow} closed as {how}, and its effects are not undone: {'; '.join(owed[:10])}{more}. "
        f"To undo them, newest first, run `wallbreak rollback {assignment}`. To keep them, dismiss this."
    )
