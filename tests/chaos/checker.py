"""Holds the ledger against what was found at the end. Each rule yields its violations. It uses nothing of Wallbreak."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

PASSING = "the bank has no answer for now"
"""An error that Temporal's retries get past."""
_NEEDS = {
    "escalation": "is stuck and needs an answer",
    "ruling": "needs a ruling",
    "break": "is halted by a BREAK and needs a decision",
    "rollback": "has a stalled rollback",
}


class Asked(NamedTuple):
    id: str
    job: str
    topic: str
    at: float
    closed: bool = False
    answered: bool = False


@dataclass
class Record:
    """What the store has of one assignment."""

    state: str = "missing"
    steps: int = 0
    window: list[str] | None = None
    """The ids of its steps, if it still has them all."""
    attempts: int = 0
    journal: list[str] = field(default_factory=list)
    walls: dict[str, str | None] = field(default_factory=dict)
    """The outcome of each wall whose lesson was drawn."""
    questions: list[Asked] = field(default_factory=list)
    breaks: list[tuple[str, str]] = field(default_factory=list)
    """The reason and the state of each BREAK that reached it."""
    raised: list[str] = field(default_factory=list)
    """The evidence of each of its walls."""
    notices: list[str] = field(default_factory=list)
    max_time: float = 0
    """In the policy with which it ended."""


@dataclass
class Found:
    records: dict[str, Record] = field(default_factory=lambda: defaultdict(Record))
    files: dict[str, str] = field(default_factory=dict)
    """The text of each file that the ledger names, if it exists."""
    texts: set[str] = field(default_factory=set)
    """Of every file in the projects, and every file that was set aside."""
    workflows: list[str] = field(default_factory=list)
    """One line for each that is still open, did not complete, failed a task, or does not replay."""
    spooled: list[str] = field(default_factory=list)
    processes: list[str] = field(default_factory=list)


def announces(delivery, question):
    """Whether a webhook's message is about the question. A digest names only its assignment and what it needs."""
    text = delivery.text
    listed = f"{question.job} {_NEEDS[question.topic]}" in text and f"answer {question.job}:" not in text
    return delivery.at >= question.at and (listed or f"answer {question.id} " in text)


def steps_count_once(entries, found):
    acknowledged = _acknowledged(entries)
    for job, steps in _by_job(entries, "step").items():
        record, owed = found.records[job], [step for step in steps if step.name in acknowledged]
        if not len(owed) <= record.steps <= len(steps):
            yield f"{job} counts {record.steps} steps, of {len(steps)} sent and {len(owed)} acknowledged"
        if record.window is not None:
            for step in steps:
                times = record.window.count(step.name)
                if times > 1 or (not times and step in owed and step.is_id):
                    yield f"step {step.name} is recorded {times} times"


def notes_are_kept_once_and_in_order(entries, found):
    acknowledged = _acknowledged(entries)
    for job, notes in _by_job(entries, "note").items():
        journal, last = found.records[job].journal, {}
        for note in notes:
            places = [place for place, text in enumerate(journal) if note.name in text.split()]
            if len(places) > 1 or (not places and note.name in acknowledged):
                yield f"note {note.name} is in the journal {len(places)} times"
            elif places and note.name in acknowledged:
                if places[0] < last.get(note.sender, -1):
                    yield f"note {note.name} comes before an earlier one"
                last[note.sender] = places[0]


def walls_are_concluded(entries, found):
    for wall in _of(entries, "wall"):
        if not found.records[wall.job].walls.get(wall.id):
            yield f"wall {wall.id} was met, and never concluded"


def escalations_arrive(entries, found):
    """One that events overtook before anyone answered may go unsent."""
    deliveries = _of(entries, "delivered")
    questions = {question.id: question for record in found.records.values() for question in record.questions}
    for asked in _of(entries, "asked"):
        if asked.id not in questions:
            yield f"question {asked.id} is not in the store"
    for question in questions.values():
        if not question.closed:
            yield f"question {question.id} is still open"
        moot = question.closed and not question.answered
        if not moot and not any(announces(delivery, question) for delivery in deliveries):
            yield f"question {question.id} never reached the webhook"


def answers_count_once_and_are_heard(entries, found):
    heard = _by_job(entries, "heard")
    for answer in _of(entries, "guided"):
        if (times := sum(answer.text in text for text in found.records[answer.job].journal)) != 1:
            yield f"the answer to {answer.id} is in the journal {times} times"
        if answer.awaited and not any(answer.text in entry.text for entry in heard[answer.job]):
            yield f"the answer to {answer.id} never reached its agent"


def breaks_reach_all_once(entries, found):
    for announced in _of(entries, "break"):
        for member in announced.members:
            states = [state for reason, state in found.records[member].breaks if reason == announced.reason]
            if states != [announced.outcome]:
                yield f"{member} has the BREAK {announced.reason!r} as {states}, not once as {announced.outcome}"


def effects_are_undone(entries, found):
    """An inverse may run again after a crash, so it counts as applied twice only under a second key."""
    rolled_back = {job for rollback in _of(entries, "rollback") for job in rollback.jobs}
    owed = {effect.name for effect in _of(entries, "effect") if effect.job in rolled_back}
    keys = defaultdict(set)
    for undone in _of(entries, "undone"):
        keys[undone.name].add(undone.key)
    yield from (f"effect {name} was never undone" for name in sorted(owed - keys.keys()))
    yield from (f"effect {name} was undone, and should not have been" for name in sorted(keys.keys() - owed))
    yield from (f"effect {name} was undone under {len(used)} keys" for name, used in keys.items() if len(used) > 1)


def inverses_run_in_order(entries, found):
    turn = {}
    for undone in _of(entries, "undone"):
        turn.setdefault(undone.name, len(turn))
    turns = defaultdict(list)
    for effect in _of(entries, "effect"):
        turns[effect.job] += [turn[effect.name]] if effect.name in turn else []
    yield from (f"{job} was not undone newest first" for job, own in turns.items() if own != sorted(own, reverse=True))
    for began in _of(entries, "began"):
        for other in began.depends_on:
            if any(mine > theirs for mine, theirs in product(turns[began.job], turns[other])):
                yield f"{other} was undone before {began.job}, which depends on it"


def files_are_restored(entries, found):
    for expected in _of(entries, "file"):
        if (text := found.files.get(expected.path)) != expected.text:
            yield f"{expected.path} holds {text!r}, not {expected.text!r}"


def attempts_count_once_and_run_alone(entries, found):
    """An attempt that a fault cuts short can be counted before its agent has written anything."""
    for job, attempts in _by_job(entries, "attempt").items():
        if not all(attempt.alone for attempt in attempts):
            yield f"two agents of {job} ran at once"
        for number, times in Counter(attempt.number for attempt in attempts).items():
            if times > 1:
                yield f"attempt {number} of {job} ran {times} times"
        if (counted := found.records[job].attempts) < len(attempts):
            yield f"{job} counts {counted} attempts, and {len(attempts)} ran"


def policy_changes_arrive(entries, found):
    """Each raises `max_time`. One that got no answer may arrive after a later one."""
    late = {it.max_time for it in _of(entries, "changing")} - {it.max_time for it in _of(entries, "changed")}
    latest, owed = 0, {}
    for entry in entries:
        if entry.kind == "changed":
            latest = entry.max_time
        elif entry.kind in ("wall", "effect", "attempt"):  # It is still open.
            owed[entry.job] = latest
    for job, value in owed.items():
        if (has := found.records[job].max_time) < value and has not in late:
            yield f"{job} missed a change of policy: its max_time is {has:.0f}, not {value:.0f}"


def tool_calls_count(entries, found):
    """For a healthy agent in a workflow. Temporal may try a call again, and each try may count."""
    for job, runs in _by_job(entries, "tool").items():
        record, tries = found.records[job], {run.id: run.attempt for run in runs}
        told = any("count lacks" in notice for notice in record.notices)
        if record.steps > sum(tries.values()) or (record.steps < len(tries) and not told):
            yield f"{job} counts {record.steps} of {len(tries)} calls of tools"


def own_failures_are_not_the_agents(entries, found):
    for job in _by_job(entries, "blamed"):
        yield f"{job} was stopped by Wallbreak's own failure"
    for job, cause in sorted({(crash.job, crash.cause) for crash in _of(entries, "crash")}):
        if not any(cause in notice for notice in found.records[job].notices):
            yield f"the operator was never told that {cause} in {job}"


def healthy_work_succeeds(entries, found):
    for harmed in _of(entries, "harmed"):
        yield f"{harmed.job} would have succeeded, and met {harmed.by}"
    for began in _of(entries, "began"):
        for wall in found.records[began.job].raised:
            if began.healthy or PASSING in wall:
                yield f"{began.job} would have succeeded, and met a wall: {wall}"


def what_people_made_is_kept(entries, found):
    yield from (f"{made.text!r} is gone" for made in _of(entries, "made") if made.text not in found.texts)


def only_a_yes_approves_and_always(entries, found):
    approved = set()
    for entry in entries:
        if entry.kind == "approving":
            approved.add((entry.job, entry.command))
        elif entry.kind == "risked" and (entry.job, entry.command) not in approved:
            yield f"`{entry.command}` of {entry.job} ran without a person's yes"
        elif entry.kind == "refused again":
            yield f"`{entry.command}` of {entry.job} was refused after a person's yes"


def seen_holds_stay(entries, found):
    yield from (f"{call.job} went ahead under a hold" for call in _of(entries, "under a hold") if call.allowed)


def assignments_end(entries, found):
    ends = {end.job: end.state for end in _of(entries, "ended")}
    for began in _of(entries, "began"):
        state = found.records[began.job].state
        if began.job not in ends:
            yield f"{began.job} never came to its end, and is {state}"
        elif state != ends[began.job]:
            yield f"{began.job} is {state}, not {ends[began.job]}"


def nothing_is_stuck(entries, found):
    yield from (f"{trouble.job}: {trouble.what}" for trouble in _of(entries, "trouble"))
    yield from (f"workflow {line}" for line in found.workflows)
    yield from (f"spool file {name} was never delivered" for name in found.spooled)
    yield from (f"process {line}" for line in found.processes)


RULES = (
    steps_count_once,
    notes_are_kept_once_and_in_order,
    walls_are_concluded,
    escalations_arrive,
    answers_count_once_and_are_heard,
    breaks_reach_all_once,
    effects_are_undone,
    inverses_run_in_order,
    files_are_restored,
    attempts_count_once_and_run_alone,
    policy_changes_arrive,
    tool_calls_count,
    own_failures_are_not_the_agents,
    healthy_work_succeeds,
    what_people_made_is_kept,
    only_a_yes_approves_and_always,
    seen_holds_stay,
    assignments_end,
    nothing_is_stuck,
)


def violations(entries, found):
    """Pairs of a rule's name and what it found."""
    return [(rule.__name__, line) for rule in RULES for line in rule(entries, found)]


def _of(entries, kind):
    return [entry for entry in entries if entry.kind == kind]


def _by_job(entries, kind):
    grouped = defaultdict(list)
    for entry in _of(entries, kind):
        grouped[entry.job].append(entry)
    return grouped


def _acknowledged(entries):
    return {name for entry in _of(entries, "acknowledged") for name in entry.names}
