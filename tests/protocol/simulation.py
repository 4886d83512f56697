"""The pure machines, joined as their workflows join them, with a clock and a network that a test controls."""

from collections import Counter

from wallbreak.detect.walls import consent
from wallbreak.protocol import consensus, machine
from wallbreak.protocol import messages as m
from wallbreak.protocol.breaks import Phase
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.digest import Digest, Kind
from wallbreak.protocol.effects import BreakNews, StartBreak, Tell, WallNews
from wallbreak.protocol.findings import Finding, Level, Trigger
from wallbreak.protocol.gate import ALLOWED
from wallbreak.protocol.policy import Policy
from wallbreak.protocol.questions import Answer, Decision
from wallbreak.protocol.rules import rollback
from wallbreak.protocol.undo import Fate
from wallbreak.protocol.wall import Stuck

PLAN = Stuck(why_failed="wrong port", assumption="that it listens on 80", next_attempt="use port 8080")


class Simulation:
    def __init__(self):
        self.now = 1000.0
        self.assignments = {}
        self.breaks = {}
        self.network = []
        """Deliveries that have been sent and have not arrived."""
        self.told = set()
        self.undone = Counter()
        self.records = []
        self._count = 0

    def start(self, id="job", policy=None, **terms):
        brief = Brief(id=id, goal="Get it working", policy=Policy(**policy or {}), **terms)
        self.assignments[id] = machine.create(brief, self.now)
        self._collect()
        return self.assignments[id]

    def fresh(self, prefix="x"):
        self._count += 1
        return f"{prefix}{self._count}"

    def batch(self, message, agent="", expires=None):
        envelope = m.Envelope(number=1, message=message, expires=expires)
        return m.Batch(sender=self.fresh("sender"), agent=agent, envelopes=(envelope,))

    def send(self, id, batch):
        reply = machine.receive(self.assignments[id], batch, self.now)
        self._collect()
        return reply.verdicts.get(1, ALLOWED)

    def say(self, message, id="job", **options):
        return self.send(id, self.batch(message, **options))

    def digest(self, call="probe", kind=Kind.CHECK, failed=False, **fields):
        error = {"fingerprint": "refused", "outcome": "connection refused"} if failed else {}
        return Digest(id=self.fresh("step"), kind=kind, summary=call, call=call, failed=failed, **error, **fields)

    def hit_wall(self, id="job", trigger=Trigger.REPEATED_ERROR, **options):
        digest = self.digest(failed=True)
        finding = Finding(trigger=trigger, level=Level.WALL, evidence="connection refused", steps=(digest.id,))
        return self.say(m.Report(digest=digest, findings=(finding,)), id, **options)

    def step(self, evidence=m.Evidence.NONE, id="job", agent="", **digest):
        wall = self.assignments[id].gate(agent).wall
        report = m.Report(digest=self.digest(**digest), wall=wall.id if wall else "", evidence=evidence)
        return self.say(report, id, agent=agent)

    def call(self, call="edit", kind=Kind.EDIT, agent="", **ask):
        return self.say(m.Ask(call=self.digest(call, kind), **ask), agent=agent)

    def hear(self, text, id="job"):
        said = consent.read(text)
        return self.say(m.Heard(digest=self.digest(text, Kind.MESSAGE), consent=said), id)

    def question(self, id="job"):
        (question,) = self.assignments[id].questions.values()
        return question

    def stored(self, kind):
        """The newest revision of each record of that kind."""
        return list({record.id: record for write in self.records for record in getattr(write, kind)}.values())

    def answer(self, question, decision=Decision.GUIDE):
        answer = Answer(decision=decision, text="try the other port", by="operator")
        respond = m.Respond(question=question.id, answer=answer, digest=self.digest(kind=Kind.MESSAGE))
        return self.say(respond, question.assignment)

    def wait(self, seconds):
        """Time passes, and each machine wakes only when it asked to."""
        until = self.now + seconds
        while True:
            timers = [(machine.wake_at(state), machine.advance, state) for state in self.assignments.values()]
            timers += [(consensus.wake_at(it), consensus.advance, it) for it in self.breaks.values()]
            due = [timer for timer in timers if timer[0] is not None and timer[0] <= until]
            if not due:
                break
            at, advance, state = min(due, key=lambda timer: timer[0])
            self.now = max(self.now, at)
            advance(state, self.now)
            self._collect()
            wake = machine.wake_at(state) if advance is machine.advance else consensus.wake_at(state)
            assert wake is None or wake > self.now, "a timer that fires without end"
        self.now = until

    def deliver(self, index=0, *, again=False):
        delivery = self.network[index] if again else self.network.pop(index)
        delivery()
        self._collect()

    def deliver_all(self):
        while self.network:
            self.deliver()

    def invert(self, id, *, works=True):
        state = self.assignments[id]
        if entry := rollback.claim(state):
            assert not any(other.fate is Fate.PENDING for other in state.undo), "an inverse ran beside its action"
            assert entry is [other for other in state.undo if other.owed][-1], "not the newest"
            done = works and entry.fate is Fate.HAPPENED
            self.undone[entry.id] += done
            machine.apply(state, m.Inverted(entry=entry.id, fate=Fate.UNDONE if done else entry.fate), self.now)
            self._collect()
        return entry

    def _collect(self):
        for state in self.assignments.values():
            while state.unsaved.any:
                self.records.append(state.take_records())
            while state.effects:
                self._perform(state, state.effects.pop(0))
        for it in self.breaks.values():
            self._coordinate(it)

    def _perform(self, state, effect):
        match effect:
            case StartBreak(announced=it):
                self.breaks[it.id] = it
                consensus.start(it, self.now)
            case BreakNews():
                self.network.append(lambda: consensus.hear(self.breaks[effect.break_id], effect, self.now))
            case Tell():
                self.network.append(lambda: self.send(effect.to, effect.batch))
            case WallNews(first=True):
                batch = self.batch(m.Lessons(wall=effect.wall.id, lessons=()))
                self.network.append(lambda: self.send(state.id, batch))

    def _coordinate(self, it):
        known = [name for name in it.members if name in self.assignments]
        for name in known:
            self._tell(it, name, m.Halt(signal=it.signal))
        if it.state is Phase.ROLLING_BACK and all(it.members[name].links for name in known):
            for name in it.members.keys() - set(known):
                it.members[name].rolled_back = True
            if left := [name for name in consensus.rollback_order(it) if not it.members[name].rolled_back]:
                self._tell(it, left[0], m.RollBack(by="operator", signal=it.signal))
            consensus.advance(it, self.now)
        if it.over:
            for name in known:
                self._tell(it, name, m.Release(signal=it.signal, rolled_back=it.state is Phase.ROLLED_BACK))

    def _tell(self, it, name, message):
        if (it.id, name, message.type) in self.told:
            return
        self.told.add((it.id, name, message.type))
        batch = self.batch(message)

        def delivery():
            verdict = self.send(name, batch)
            if message.type == "halt" and verdict.links:
                consensus.delivered(it, name, verdict.links, self.now, ended=not verdict.allowed)

        self.network.append(delivery)
