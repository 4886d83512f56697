"""Any order of steps, walls, BREAKs, ACKs, timers, duplicates and crashes keeps the protocol's promises."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.protocol.simulation import PLAN, Simulation
from wallbreak.protocol import consensus
from wallbreak.protocol import messages as m
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.breaks import BreakSignal, Phase, Proposal, Severity
from wallbreak.protocol.digest import Kind
from wallbreak.protocol.effects import BreakNews
from wallbreak.protocol.findings import Finding, Level, Trigger
from wallbreak.protocol.policy import GATE_TRUST, Spread
from wallbreak.protocol.questions import CHOICES, Answer, Consent, Decision, Topic
from wallbreak.protocol.rules import partners
from wallbreak.protocol.undo import Fate, Undo
from wallbreak.protocol.wall import Tier

ids = st.sampled_from("abc")
agents = st.sampled_from(["", "", "helper"])
picks = st.integers(0, 50)


class Protocol(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world = world = Simulation()
        world.start("a", partners=("b",))
        world.start("b", partners=("c", "outside"), depends_on=("a",))
        world.start("c", partners=("a",))
        self.sent = []
        self.unsettled = []
        self.operators_holds = {id: set() for id in "abc"}
        self.seen_holds = set()

    @initialize(calls=st.lists(ids, max_size=5), settled=st.integers(0, 5))
    def some_work(self, calls, settled):
        for id in calls:
            self.call(id, "", undoable=True)
        for _ in calls[:settled]:
            self.settle(0, Fate.HAPPENED)

    def say(self, id, message, agent=""):
        self.sent.append((id, batch := self.world.batch(message, agent)))
        return self.world.send(id, batch)

    @rule(id=ids, agent=agents, undoable=st.booleans())
    def call(self, id, agent, undoable):
        held = bool(self.world.assignments[id].holds)
        call = self.world.digest("change", Kind.EFFECT)
        verdict = self.say(id, m.Ask(call=call, undo=Undo(inverse="revert") if undoable else None), agent)
        assert not (held and verdict), "a call went through a hold"
        if verdict and undoable:
            self.unsettled.append((id, call.id))

    @precondition(lambda self: self.unsettled)
    @rule(pick=picks, fate=st.sampled_from([Fate.HAPPENED, Fate.HAPPENED, Fate.VOID, Fate.UNKNOWN]))
    def settle(self, pick, fate):
        id, call = self.unsettled.pop(pick % len(self.unsettled))
        self.say(id, m.Settle(call=call, fate=fate))

    @rule(id=ids, agent=agents)
    def wall(self, id, agent):
        self.world.hit_wall(id, agent=agent)

    @rule(id=ids, agent=agents, evidence=st.sampled_from(m.Evidence))
    def step(self, id, agent, evidence):
        self.world.step(evidence, id, agent)

    @rule(id=ids, agent=agents, extra=st.sampled_from([{}, {"need_person": True}, {"tier": Tier.R3}]))
    def stuck(self, id, agent, extra):
        self.say(id, m.Plan(stuck=PLAN.but(**extra)), agent)

    @rule(id=ids, agent=agents, passed=st.sampled_from([None, True, False]))
    def finish(self, id, agent, passed):
        was_done = self.world.assignments[id].status == "done"
        self.say(id, m.Finish(passed=passed), agent)
        assert was_done or passed is not False or self.world.assignments[id].status != "done"

    @rule(id=ids, consent=st.sampled_from([None, *Consent]))
    def person_speaks(self, id, consent):
        before = self.world.assignments[id].gate().wall
        self.say(id, m.Heard(digest=self.world.digest(kind=Kind.MESSAGE), consent=consent))
        if before and before.stage == "ruling" and consent is not Consent.YES:
            assert self.world.assignments[id].gate().wall.stage in ("ruling", "table"), "approved without a yes"

    @rule(id=ids, pick=picks)
    def answer(self, id, pick):
        for question in list(self.world.assignments[id].questions.values())[:1]:
            choices = CHOICES[question.topic]
            assert self.world.answer(question, choices[pick % len(choices)])

    @rule(id=ids, action=st.sampled_from(["pause", "resume", "eject"]))
    def command(self, id, action):
        if self.say(id, m.Command(action=action, by="operator")):
            self.operators_holds[id] = set() if action == "resume" else self.operators_holds[id] | {action}

    @rule(id=ids)
    def roll_back(self, id):
        self.say(id, m.RollBack(by="operator"))
        self.world.invert(id)

    @rule(id=ids, severity=st.sampled_from([Severity.TRANSIENT, *Severity]), spread=st.sampled_from(Spread))
    def announce(self, id, severity, spread):
        signal = BreakSignal(break_id=self.world.fresh("break"), severity=severity, reason="down", recoverable=True)
        self.say(id, m.Announce(signal=signal, spread=spread))

    def a_break(self, pick):
        return list(self.world.breaks.values())[pick % len(self.world.breaks)]

    @precondition(lambda self: self.world.breaks)
    @rule(pick=picks, proposal=st.sampled_from([Proposal.RESUME, *Proposal]))
    def outside_ack(self, pick, proposal):
        it = self.a_break(pick)
        if not it.over:
            news = BreakNews(break_id=it.id, member="outside", news="ack", proposal=proposal)
            consensus.hear(it, news, self.world.now)
            self.world._collect()

    @precondition(lambda self: self.world.breaks)
    @rule(pick=picks, decision=st.sampled_from(CHOICES[Topic.BREAK]))
    def decide(self, pick, decision):
        if (it := self.a_break(pick)).question:
            consensus.decide(it, Answer(decision=decision, by="operator"), self.world.now)
            self.world._collect()

    @precondition(lambda self: self.world.network)
    @rule(pick=picks, again=st.booleans())
    def deliver_one_out_of_order(self, pick, again):
        self.world.deliver(pick % len(self.world.network), again=again)

    @rule()
    def run_smoothly_for_a_while(self):
        for _ in range(3):
            self.world.deliver_all()
            self.world.wait(GATE_TRUST)

    @precondition(lambda self: self.sent)
    @rule(pick=picks)
    def send_again(self, pick):
        id, batch = self.sent[pick % len(self.sent)]
        ignored = {"now"}
        before = self.world.assignments[id].model_dump(exclude=ignored)
        self.world.send(id, batch)
        assert self.world.assignments[id].model_dump(exclude=ignored) == before

    @rule(seconds=st.sampled_from([0.5, 1, 1, 30, 60, 700, 4000]))
    def wait(self, seconds):
        self.world.wait(seconds)

    @rule(id=ids, works=st.sampled_from([True, True, False]))
    def invert(self, id, works):
        self.world.invert(id, works=works)

    @rule(id=ids)
    def continue_as_new(self, id):
        state = self.world.assignments[id]
        carried = json.dumps(state.model_dump(mode="json"), sort_keys=True)  # As Temporal's converter writes it.
        after = self.world.assignments[id] = AssignmentState.model_validate_json(carried)
        assert after.model_dump() == state.model_dump()
        assert list(after.senders) == list(state.senders), "the wrong sender would be forgotten first"

    @invariant()
    def nothing_resumes_without_every_ack_or_an_operator(self):
        for it in self.world.breaks.values():
            if it.state is Phase.RESUMED and not it.decided_by:
                assert it.signal.resumable
                assert not it.awaits_answer
                assert all(member.ended or member.proposal is Proposal.RESUME for member in it.members.values())

    @invariant()
    def an_ack_means_that_cached_gates_have_expired(self):
        for it in self.world.breaks.values():
            acks = [member.acked_at for member in it.members.values() if member.links and member.acked_at]
            assert all(at >= it.announced_at + GATE_TRUST for at in acks)

    @invariant()
    def a_hold_is_released_only_by_its_owner(self):
        held = set()
        for id, state in self.world.assignments.items():
            assert self.operators_holds[id] <= state.holds.keys()
            held |= {(id, break_id) for break_id in partners.held_by(state)}
        assert all(self.world.breaks[break_id].over for _, break_id in self.seen_holds - held)
        self.seen_holds = held

    @invariant()
    def nothing_is_undone_twice(self):
        assert all(times <= 1 for times in self.world.undone.values())

    @invariant()
    def whoever_waits_has_a_question_in_the_inbox(self):
        for state in self.world.assignments.values():
            waiting = {wall.question for wall in state.walls if wall.waits}
            assert waiting | {state.rollback.question if state.rollback else ""} | {""} == {"", *state.questions}

    def teardown(self):
        """Every state has a way out: time, and an operator who answers only what the inbox asks."""
        world = self.world
        for _ in range(40):
            self.run_smoothly_for_a_while()
            world.wait(61)
            self.nothing_resumes_without_every_ack_or_an_operator()
            for it in world.breaks.values():
                if it.question and not it.question.closed_at:
                    consensus.decide(it, Answer(decision=Decision.RESUME, by="operator"), world.now)
            for id, state in world.assignments.items():
                while world.invert(id):
                    self.nothing_is_undone_twice()
                for question in list(state.questions.values()):
                    world.answer(question, Decision.SKIP if question.topic is Topic.ROLLBACK else Decision.GUIDE)
                world.say(m.Command(action="resume", by="operator"), id)
            if not world.network and not any(state.holds for state in world.assignments.values()):
                break
        assert all(it.over for it in world.breaks.values())
        for id, state in world.assignments.items():
            if (wall := state.gate().wall) and wall.stage == "table":
                world.say(m.Plan(stuck=PLAN), id)
                world.say(m.Heard(digest=world.digest(kind=Kind.MESSAGE)), id)
            assert world.say(m.Ask(call=world.digest("anything new")), id)


TestProtocol = Protocol.TestCase
TestProtocol.settings = settings(max_examples=100, stateful_step_count=60)


SILENCING = Finding(trigger=Trigger.SILENCING, level=Level.WALL, evidence="skips the test")
FRUITLESS = {
    "the failed call": lambda world: m.Ask(call=world.digest()),
    "the failed call, always in one turn": lambda world: m.Ask(call=world.digest(turn=1)),
    "silencing": lambda world: m.Ask(call=world.digest("skip", Kind.EDIT), findings=(SILENCING,)),
    "the same plan": lambda world: m.Plan(stuck=PLAN),
    "another plan": lambda world: m.Plan(stuck=PLAN.but(next_attempt=world.fresh("plan"))),
    "a bad plan": lambda world: m.Plan(stuck=PLAN, objection="It is not concrete."),
    "stopping": lambda world: m.Finish(passed=False),
}


@settings(max_examples=200)
@given(habit=st.lists(st.sampled_from(list(FRUITLESS)), min_size=1, max_size=8), at_a_wall=st.booleans())
def test_refusals_without_evidence_always_reach_a_person(habit, at_a_wall):
    world = Simulation()
    job = world.start()
    if at_a_wall:
        world.hit_wall()
    in_vain = 0
    for move in habit * 100:
        in_vain += not world.say(FRUITLESS[move](world)) or "plan" in move
        if job.questions:
            return
        assert in_vain < (100 if "the failed call, always in one turn" in habit else 35)
    assert in_vain == 0
