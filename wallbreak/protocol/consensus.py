"""The rules of one BREAK: who is affected, when it has failed, and in which order members roll back."""

from graphlib import CycleError, TopologicalSorter

from wallbreak.protocol.breaks import Break, Links, Member, Phase, Proposal, Severity
from wallbreak.protocol.effects import BreakNews
from wallbreak.protocol.gate import ALLOWED, Verdict, refuse
from wallbreak.protocol.policy import Spread
from wallbreak.protocol.questions import CHOICES, Answer, Decision, Question, Topic
from wallbreak.protocol.wording import to_person

MAX_MEMBERS = 1000


def start(it: Break, now: float) -> None:
    _add(it, it.announcer, 0, now)
    if it.signal.severity is Severity.CATASTROPHIC:
        _ask(it, Phase.EJECTED, now)


def delivered(it: Break, name: str, links: Links, now: float, *, ended: bool) -> None:
    """An assignment has the BREAK, and says whom it works with."""
    _check_deadlines(it, now)
    it.members[name].ended = ended
    _learn(it, name, links, now)
    advance(it, now)


def hear(it: Break, news: BreakNews, now: float) -> Verdict:
    _check_deadlines(it, now)
    if news.member not in it.members and news.links:
        # The same BREAK, from another system, was also given to this assignment.
        _add(it, news.member, 0, now)
    member = it.members.get(news.member)
    if member is None:
        return refuse(to_person.not_a_member(news.member, it))
    if news.news == "rolled_back":
        member.rolled_back = True
    elif news.news == "answered":
        it.awaits_answer = False
        it.objected |= news.proposal is Proposal.ABORT
    elif news.news == "join":
        if news.links:
            _learn(it, news.member, news.links, now)
    elif news.links or member.links is None:
        member.acked_at = member.acked_at or now
        member.proposal = member.proposal if member.proposal is Proposal.ABORT else news.proposal
        if news.links:
            _learn(it, news.member, news.links, now)
    else:
        # Only the assignment itself knows when it has settled. Others can merely object in its name.
        it.objected |= news.proposal is Proposal.ABORT
    it.revision += 1
    late = it.state is Phase.FAILED
    advance(it, now)
    return Verdict(message=to_person.LATE_ACK) if late else ALLOWED


def decide(it: Break, answer: Answer, now: float) -> Verdict:
    """The operator can decide at any time before the rollback begins."""
    if it.over or it.state is Phase.ROLLING_BACK:
        return refuse(to_person.already_answered(it.question.answer if it.question else None))
    if answer.decision not in CHOICES[Topic.BREAK]:
        return refuse(to_person.BREAK_CHOICES)
    it.question = it.question and it.question.closed(now, answer.but(at=now))
    it.decided_by = answer.by
    _move(it, Phase.RESUMED if answer.decision is Decision.RESUME else Phase.ROLLING_BACK)
    return ALLOWED


def _check_deadlines(it: Break, now: float) -> None:
    if it.state is Phase.ACKED and it.silent:
        _move(it, Phase.ANNOUNCED)
    if it.state in (Phase.ANNOUNCED, Phase.ACKED) and it.full:
        _ask(it, Phase.FAILED, now)
    if it.state is Phase.ANNOUNCED and any(now >= it.members[name].deadline for name in it.silent):
        if it.policy.on_missing_ack == "rollback":
            _move(it, Phase.ROLLING_BACK)
        else:
            _ask(it, Phase.FAILED, now)


def advance(it: Break, now: float) -> None:
    _check_deadlines(it, now)
    if it.state is Phase.ANNOUNCED and not it.silent:
        _move(it, Phase.ACKED if it.signal.resumable else Phase.ROLLING_BACK)
        it.resume_at = it.announced_at if it.escalated else it.announced_at + _timeout(it)
    if it.state is Phase.ACKED:
        if it.objected or any(member.proposal is Proposal.ABORT for member in it.members.values()):
            _ask(it, Phase.DISPUTED, now)
        elif not it.awaits_answer and now >= (it.resume_at or 0):
            _move(it, Phase.RESUMED)
    if it.state is Phase.ROLLING_BACK and all(member.rolled_back for member in it.members.values()):
        _move(it, Phase.ROLLED_BACK)


def wake_at(it: Break) -> float | None:
    if it.state is Phase.ANNOUNCED:
        return min((it.members[name].deadline for name in it.silent), default=None)
    return it.resume_at if it.state is Phase.ACKED and not it.awaits_answer else None


def rollback_order(it: Break) -> list[str]:
    """Dependents before what they depend on; otherwise the member with the newest effect first."""
    links = {name: member.links or Links() for name, member in it.members.items()}
    first: dict[str, set[str]] = {name: set(links[name].dependents) & links.keys() for name in links}
    for name in links:
        for dependency in links.keys() & set(links[name].depends_on):
            first[dependency].add(name)

    def age(name: str) -> tuple[float, str]:
        return -links[name].last_effect, name

    sorter = TopologicalSorter(first)
    try:
        sorter.prepare()
    except CycleError:
        # Edges refuse a cycle, but two starts at once can make one. Newest first is then the only order left.
        return sorted(links, key=age)
    order: list[str] = []
    ready: list[str] = []
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()], key=age)
        order.append(ready.pop(0))
        sorter.done(order[-1])
    return order


def _learn(it: Break, name: str, links: Links, now: float) -> None:
    member = it.members[name]
    # Its partners become members here, and nothing needs them again. Kept, they would square the BREAK's size.
    member.links = links if it.old_rules else links.but(partners=())
    it.revision += 1
    passes_on = member.hops == 0 or (it.spread is Spread.CASCADE and member.hops < it.policy.max_hops)
    for other in (*(links.partners if passes_on else ()), *links.dependents):
        _add(it, other, member.hops + 1, now)


def _add(it: Break, name: str, hops: int, now: float) -> None:
    if name in it.members or it.over:
        return
    if len(it.members) < MAX_MEMBERS:
        # Each has its own deadline, so that a long cascade is not a missed ACK.
        it.members[name] = Member(hops=hops, deadline=now + _timeout(it))
    else:
        it.full = True


def _timeout(it: Break) -> float:
    return it.policy.recovery_timeout * it.policy.time_scale


def _move(it: Break, phase: Phase) -> None:
    it.state = phase
    it.revision += 1


def _ask(it: Break, phase: Phase, now: float) -> None:
    _move(it, phase)
    it.question = Question(
        id=f"break:{it.id}",
        assignment=it.announcer,
        topic=Topic.BREAK,
        about=it.id,
        lane=it.lane,
        to=it.policy.operator,
        text=to_person.break_question(it),
        asked_at=now,
    )
