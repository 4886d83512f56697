"""What scenarios are played with: a real server and worker, faults to order, and puppets in the place of edges."""

import asyncio
import itertools
import time
from contextlib import suppress

from temporalio import activity, client, worker
from temporalio.exceptions import ApplicationError

from wallbreak.edge.channel import Channel
from wallbreak.errors import Unavailable, UnknownId
from wallbreak.protocol import messages as m
from wallbreak.protocol.breaks import BreakSignal
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.digest import Digest, Kind
from wallbreak.protocol.effects import BreakNews
from wallbreak.protocol.findings import Finding, Level, Trigger
from wallbreak.protocol.policy import Policy
from wallbreak.protocol.questions import Answer, Decision
from wallbreak.protocol.undo import Fate, Undo
from wallbreak.protocol.wall import Stuck
from wallbreak.workflows import wire

PATIENCE = 150
PLAN = {"why_failed": "wrong port", "assumption": "that it listens on 80", "next_attempt": "use port 8080"}
SCENARIOS, WAITING = [], []


def scenario(function):
    SCENARIOS.append(function)
    return function


def waiting_scenario(function):
    """One that mostly waits for a timer, and so need not wait for its turn too."""
    WAITING.append(function)
    return scenario(function)


def finding(trigger=Trigger.REPEATED_ERROR, evidence="connection refused", level=Level.WALL, steps=()):
    return Finding(trigger=trigger, level=level, evidence=evidence, steps=steps)


def signal(id, severity="transient"):
    return BreakSignal(break_id=id, severity=severity, reason="the schema moved", recoverable=severity == "transient")


NOTICE = finding(Trigger.MISSING_DEPENDENCY, "no such module", Level.NOTICE)
SILENCING = finding(Trigger.SILENCING, "a test was skipped")


class Faults(client.Interceptor, worker.Interceptor):
    """Gives an activity another outcome, in the workflows whose ids start a certain way."""

    def __init__(self):
        self._outcomes = {}

    def give(self, job, id, *outcomes):
        """One for each call. None lets it run, a float is seconds to wait first, and a string is an error."""
        self._outcomes[job.name, id] = list(outcomes)

    def intercept_activity(self, next):
        planned = self._outcomes

        class Inbound(worker.ActivityInboundInterceptor):
            async def execute_activity(self, input):
                info = activity.info()
                for (name, id), outcomes in list(planned.items()):
                    if name == info.activity_type and info.workflow_id.startswith(id) and outcomes:
                        match outcomes.pop(0):
                            case str(error):
                                raise ApplicationError(error, non_retryable=True)
                            case float(seconds):
                                await asyncio.sleep(seconds)
                            case outcome if outcome is not None:
                                return wire.pack(outcome)
                return await super().execute_activity(input)

        return Inbound(next)


class Stage:
    def __init__(self, client, operator, faults, receiver, folder):
        self.client, self.operator, self.faults, self.receiver, self.folder = client, operator, faults, receiver, folder
        self.connection, self.settings = operator.connection, operator.connection.settings

    def brief(self, id, policy=None, **terms):
        policy = Policy(**{"recovery_timeout": 300} | (policy or {}))
        return Brief(id=id, goal="Get the service up", project="shop", policy=policy, **terms)

    async def start(self, id, policy=None, **terms):
        job = Puppet(self, self.brief(id, policy, **terms))
        await job.say(m.Open()).sync()
        return job

    async def hand_in(self, brief, **state):
        """Starts a run as if the one before had left this state, which by messages would take a large history."""
        start = {"brief": wire.pack(brief)}
        start |= (
            {"state": start | dict.fromkeys(("started_at", "now", "active_at"), time.time()) | state} if state else {}
        )
        id, queue = wire.workflow_id(brief.id), self.settings.task_queue
        await self.client.start_workflow(wire.ASSIGNMENT, start, id=id, task_queue=queue)
        return Puppet(self, brief)

    def handle(self, id):
        return self.client.get_workflow_handle(wire.workflow_id(id))

    async def closed(self, id):
        async def is_closed():
            return (await self.handle(id).describe()).close_time

        await eventually(is_closed)

    async def phase(self, break_id, *phases, member=None):
        """The BREAK, once it is in one of these and has that member."""

        async def reached():
            with suppress(Unavailable, UnknownId):
                it = await self.operator.find_break(break_id)
                return it.state in phases and member in (None, *it.members) and it

        return await eventually(reached)

    async def ack(self, break_id, name, proposal="resume"):
        handle = self.client.get_workflow_handle(wire.break_workflow_id(break_id))
        news = BreakNews(break_id=break_id, member=name, news="ack", proposal=proposal)
        await handle.execute_update(wire.ACK, wire.pack(news))

    async def decide(self, break_id, decision):
        handle = self.client.get_workflow_handle(wire.break_workflow_id(break_id))
        await handle.execute_update(wire.DECIDE, wire.pack(Answer(decision=decision, by="operator")))


class Puppet:
    """Says what an edge would, as facts, so that a scenario reaches a rule whatever the detectors make of a text.

    Messages wait for the next `await`, and leave in one batch.
    """

    def __init__(self, stage, brief, agent=""):
        self.id, self.brief, self.gate = brief.id, brief, None
        self._stage, self._agent = stage, agent
        self.channel = Channel(stage.connection, brief.id, lambda: brief)
        self._numbers, self._steps, self._waiting = itertools.count(1), itertools.count(1), []

    def subagent(self, name):
        return Puppet(self._stage, self.brief, name)

    def say(self, *messages, late=False):
        expires = 0 if late else None
        self._waiting += [m.Envelope(number=next(self._numbers), message=each, expires=expires) for each in messages]
        return self

    async def sync(self, times=1):
        if self._waiting:
            batch = m.Batch(sender=f"edge-{self._agent}", agent=self._agent, envelopes=tuple(self._waiting))
            self._waiting = []
            self.gate = (await eventually(lambda: _patiently(self.channel.send(batch)))).gate
            if times > 1:  # As an edge does whose receipt was lost, with a message more.
                self._waiting = list(batch.envelopes)
                await self.say(m.Open()).sync(times - 1)
        return self

    async def until(self, condition):
        """The assignment's state, once it meets the condition."""
        await self.sync()

        async def met():
            return (state := await _patiently(self.channel.state())) and condition(state) and state

        return await eventually(met)

    async def reaches(self, status):
        return await self.until(lambda state: state.status == status)

    def digest(self, call="probe", kind=Kind.CHECK, failed=False, **fields):
        error = {"fingerprint": "refused", "outcome": "connection refused"} if failed else {}
        fields = {"id": f"s{next(self._steps)}", "summary": call, "call": call, **error} | fields
        return Digest(kind=kind, failed=failed, **fields)

    async def hit(self, trigger=Trigger.REPEATED_ERROR, kind=Kind.CHECK):
        digest = self.digest(kind=kind, failed=True)
        return await self.say(m.Report(digest=digest, findings=(finding(trigger, steps=(digest.id,)),))).sync()

    def step(self, evidence="none", call="probe", kind=Kind.CHECK, *, findings=(), late=False, **digest):
        wall = self.gate.wall.id if self.gate and self.gate.wall else ""
        digest = self.digest(call, kind, **{"failed": evidence in ("same_failure", "new_failure")} | digest)
        return self.say(m.Report(digest=digest, findings=findings, wall=wall, evidence=evidence), late=late)

    def ask(self, call="other", kind=Kind.EFFECT, *, turn=None, late=False, **facts):
        return self.say(m.Ask(call=self.digest(call, kind, turn=turn), **facts), late=late)

    def plan(self, *, objection="", prior="", **stuck):
        return self.say(m.Plan(stuck=Stuck(**PLAN | stuck), objection=objection, prior=prior))

    def hear(self, consent="other"):
        return self.say(m.Heard(digest=self.digest("try the other port", Kind.MESSAGE), consent=consent))

    def finish(self, *, late=False, **facts):
        return self.say(m.Finish(**facts), late=late)

    def command(self, *actions):
        return self.say(*(m.Command(action=action, by="operator") for action in actions))

    def effect(self, order, fate=Fate.HAPPENED, inverse="cancel", queue=""):
        undo = Undo(inverse=inverse, args={"order": order}, queue=queue)
        self.say(m.Ask(call=self.digest(f"place {order}", Kind.EFFECT, id=order), undo=undo))
        return self.settle(order, fate) if fate else self

    def settle(self, order, fate):
        return self.say(m.Settle(call=order, fate=fate))

    def respond(self, question, decision):
        answer = Answer(decision=decision, text="use port 8080", by="operator")
        return self.say(m.Respond(question=question, answer=answer, digest=self.digest("an answer", Kind.MESSAGE)))

    async def question(self):
        return next(iter((await self.until(lambda state: state.questions)).questions))

    async def answer(self, decision=Decision.GUIDE):
        return await self.respond(await self.question(), decision).sync()

    async def escalate(self):
        return await (await self.hit()).plan(need_person=True).sync()


async def eventually(probe):
    """The probe's first true value. It asks less and less often, since all scenarios share one worker."""
    deadline, pause = time.monotonic() + PATIENCE, 0.1
    while not (value := await probe()):
        assert time.monotonic() < deadline, f"still false after {PATIENCE} s"
        await asyncio.sleep(pause := min(1.5 * pause, 1.5))
    return value


async def _patiently(call):
    with suppress(Unavailable):
        return await call
