"""What an assignment spends, and what happens at its budget.

A spent budget is no wall, since the agent has done nothing wrong. It is a hold with a question. It stops only an
agent that wants to go on, so work that ends on its last token is simply done.
"""

from wallbreak.protocol import messages as m
from wallbreak.protocol.assignment import AssignmentState, remember
from wallbreak.protocol.digest import Digest, Kind
from wallbreak.protocol.gate import ALLOWED, Cause, Reason, Verdict, refuse
from wallbreak.protocol.policy import Mode
from wallbreak.protocol.questions import Answer, Decision, Topic
from wallbreak.protocol.records import Status
from wallbreak.protocol.rules import ending
from wallbreak.protocol.spend import NEAR, NOTHING, Measure
from wallbreak.protocol.wording import spending, to_agent

HOLD = "budget"
_SOURCES = 256
_BLIND_AFTER = 10
"""Steps without any usage, or else one attempt, after which the owner is told that none is being reported."""


def spent(state: AssignmentState, message: m.Spent) -> Verdict:
    ledger, spend = state.ledger, message.spend
    if message.source:
        total = message.total or spend
        before = ledger.sources.get(message.source, total if message.opening else NOTHING)
        spend = total - before
        spend = spend.but(unpriced=min(spend.unpriced, spend.tokens))  # Another edge may have known the model.
        remember(ledger.sources, message.source, before + spend, _SOURCES)
    ledger.spent += spend
    state.unsaved.summary |= state.status.ended and spend != NOTHING
    return ALLOWED


def attend(state: AssignmentState, name: str, message: m.Message) -> None:
    """Sees each message before it is applied. Time counts up to a sign of work, and not up to a person's word."""
    match message:
        case m.Report() | m.Ask() | m.Proceed() | m.Plan() | m.Finish():
            _count_time(state)
        case m.Heard() | m.Approved() | m.Open() if not (name or state.brief.attempts or state.brief.workflow_id):
            state.ledger.since = None


def proceed(state: AssignmentState, name: str, message: m.Proceed, *, late: bool = False) -> Verdict:
    if not (late or state.gate().halted or state.status is Status.DONE):
        ending.revive(state)
        _weigh(state, name, message.depth and state.brief.depth + message.depth, step=message.step)
    return refuse(to_agent.halted(gate), Reason.HALTED) if (gate := state.gate(name)).halted else ALLOWED


def decide(state: AssignmentState, answer: Answer) -> None:
    """A no ends the assignment. Anything else gives the whole budget again, counted from now."""
    ledger = state.ledger
    _release(state, answer)
    ledger.stopped = answer.decision is Decision.ABORT
    if ledger.stopped:
        ending.end(state, Status.FAILED, spending.refused(answer))
        return
    if ledger.wanted_depth:
        ledger.granted_depth = ledger.wanted_depth + max((state.policy.budget.depth or 0) - 1, 0)
    else:
        ledger.granted_at, ledger.owes_step, ledger.told = state.spent, True, 0
    state.journal("budget", granted := spending.granted(answer), by=answer.by)
    state.mail(f"Wallbreak: {granted}")


def advance(state: AssignmentState) -> None:
    ledger, budget = state.ledger, state.policy.budget
    if state.brief.attempts:
        _count_time(state)
    if ledger.terms != budget or (ledger.told >= 1 and state.policy.mode is Mode.ENFORCE):
        ledger.terms, ledger.told = budget, 0
    if ledger.question and state.status.ended:
        _release(state)
    elif ledger.question and not (state.policy.mode is Mode.ENFORCE and _reached(state, ledger.wanted_depth)):
        _release(state)  # The policy has changed.
        ledger.stopped = False
        state.mail(spending.LIFTED)
    elif not (ledger.question or state.status.ended):
        ledger.stopped = False
    if _watches_attempt(state) and Measure.TIME in _reached(state, 0):
        ledger.owes_step = False
        _weigh(state, "", 0)
    at_work = state.status in (Status.RUNNING, Status.AT_WALL) and not state.unlaunched
    ledger.since = (state.now if ledger.since is None else ledger.since) if at_work else None
    blind = (state.steps >= _BLIND_AFTER or state.drive.completed) and not (ledger.spent.tokens or ledger.spent.priced)
    if not ledger.warned and ((budget.cost and (blind or ledger.spent.unpriced)) or (budget.tokens and blind)):
        ledger.warned = True
        text = spending.NO_USAGE if blind else spending.no_price(ledger.spent.unlisted)
        state.ask(Topic.NOTICE, state.brief.owner(), text)


def wake_at(state: AssignmentState) -> float | None:
    """When a command that Wallbreak runs has had its time. Any other agent is stopped by its own edge."""
    ledger, limit = state.ledger, state.policy.budget.time
    if limit is None or ledger.since is None or ledger.told >= 1 or not _watches_attempt(state):
        return None
    return ledger.since + max(limit - ledger.used(state.steps).seconds, 0.01)


def _watches_attempt(state: AssignmentState) -> bool:
    """A launcher can freeze its agent midway. An activity would have to be cancelled, so it runs to its end."""
    return state.brief.driven and state.drive.attempting and not (state.holds or state.status.ended)


def _reached(state: AssignmentState, depth: int, share: float = 1, *, step: bool = True) -> list[Measure]:
    ledger = state.ledger
    budget = ledger.budget(state.policy.budget)
    if budget.depth is not None and depth > budget.depth:
        return [Measure.DEPTH]
    return budget.reached_by(ledger.used(state.steps if step else 0), share)


def _weigh(state: AssignmentState, name: str, depth: int, *, step: bool = True) -> None:
    ledger, mode = state.ledger, state.policy.mode
    budget, used = ledger.budget(state.policy.budget), ledger.used(state.steps)
    over = _reached(state, depth, step=step)
    if over and mode is Mode.ENFORCE:
        if ledger.owes_step and not used.steps and Measure.DEPTH not in over:
            ledger.owes_step = False
            return
        reason = spending.reached(over, budget, used, depth)
        ledger.wanted_depth, ledger.stopped = depth if Measure.DEPTH in over else 0, True
        state.hold(HOLD, Cause.BUDGET, spending.held(reason, state.id))
        text = spending.question(reason, over, state.spent, state.after_wall, _last_check(state, name), state.progress)
        ledger.question = state.ask(Topic.BUDGET, state.brief.owner(), text)
    elif over and ledger.told < 1:
        ledger.told, text = 1, spending.passed(spending.reached(over, budget, used, depth), mode)
        state.ask(Topic.NOTICE, state.brief.owner(), text)
        _tell(state, name, text)
    elif not ledger.told and (near := _reached(state, 0, NEAR)):
        ledger.told = NEAR
        _tell(state, name, spending.near(near, budget, used), spending.WHEN_NEAR[mode is Mode.ENFORCE])


def _last_check(state: AssignmentState, name: str) -> Digest | None:
    return next((it for it in reversed(state.agent(name).window.digests()) if it.kind is Kind.CHECK), None)


def _tell(state: AssignmentState, name: str, news: str, advice: str = "") -> None:
    state.journal("budget", news)
    if state.policy.mode is not Mode.OBSERVE:
        state.mail(f"Wallbreak: {news} {advice}".strip(), name)


def _release(state: AssignmentState, answer: Answer | None = None) -> None:
    state.holds.pop(HOLD, None)
    state.settle_question(state.ledger.question, answer)
    state.ledger.question = ""


def _count_time(state: AssignmentState) -> None:
    ledger = state.ledger
    if ledger.since is not None:
        gap, ledger.since = state.now - ledger.since, state.now
        if state.brief.attempts or gap < state.timer(state.policy.idle_timeout):  # A longer silence is no work.
            ledger.spent = ledger.spent.but(seconds=ledger.spent.seconds + gap)
