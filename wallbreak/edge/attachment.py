"""A client's tie to its assignment: opening, closing, outages and faults. Each way in builds on these methods."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from temporalio.client import Client

from wallbreak import settings as configuration
from wallbreak.detect.text.noise import hashed
from wallbreak.edge import briefs, fault_text
from wallbreak.edge.advice import Advice
from wallbreak.edge.connection import Connection
from wallbreak.edge.judge import Judge, instructions
from wallbreak.edge.link import DELIBERATE, ONCE, Link
from wallbreak.edge.rate import Rate
from wallbreak.errors import Unavailable, UsageError
from wallbreak.logs import log
from wallbreak.protocol import messages as m
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.gate import ALLOWED, Gate, Reason, Verdict
from wallbreak.protocol.policy import Mode, Policy
from wallbreak.protocol.steps import Call, Change
from wallbreak.protocol.undo import Fate, Undo
from wallbreak.protocol.wording import to_agent
from wallbreak.settings import Settings


class Attachment:
    """What a client knows of its assignment, and its line to it. `AsyncAssignment` adds the agent's verbs."""

    def __init__(
        self,
        goal: str | None = None,
        *,
        id: str | None = None,
        done: Sequence[str] = (),
        priors: Sequence[Path | str] = (),
        partners: Sequence[str] = (),
        depends_on: Sequence[str] = (),
        lane: str | None = None,
        surface: str = "python",
        folder: Path | str | None = None,
        policy: Policy | dict[str, Any] | None = None,
        agent: str = "",
        workflow_id: str = "",
        settings: Settings | None = None,
        client: Client | Connection | None = None,
    ) -> None:
        if goal is None and id is None:
            raise UsageError("Give a goal to start an assignment, or an id to join one.")
        if isinstance(client, Connection):
            self._connection = client
        else:
            self._connection = Connection(settings or load_settings(folder, under_way=goal is None), client)
        terms = {"partners": partners, "depends_on": depends_on, "surface": surface, "workflow_id": workflow_id}
        self._early_faults: list[Exception] = []
        """Of redaction in the constructor, which may have no event loop. `open` reports them."""
        brief = briefs.brief(
            self._connection.settings,
            "(not known yet)" if goal is None else goal,
            id=id, folder=folder, done=done, priors=priors, lane=lane, policy=policy,
            on_fault=self._early_faults.append, **terms,
        )  # fmt: skip
        self.id = brief.id
        self._done = done
        self._instructions: dict[str, str] = {}
        self._adopt(brief, ())
        if (name := fault_text.redacted(agent, 100, self._early_faults.append)) == fault_text.UNREAD:
            name = f"agent {hashed(agent)}"  # Each sub-agent still needs a window of its own.
        self._link = Link(self._connection, self.id, name, None if goal is None else brief, self._adopt)
        self._opening: asyncio.Future[Verdict | None] | None = None
        self._rate = Rate()
        self._admitted: set[str] = set()
        self._told_of_outage = ""
        self._faulted: set[str] = set()
        self._last_words = ""
        """Of the agent's last stop, which a person's yes may answer."""
        self._missed_steps = False
        """A step could not be judged, so the window may hold a failure that has since been mended."""
        self._changes: dict[str, Change] = {}
        """By path, what `changed` has been shown since the last stop. The receipt is made from it."""

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *exc: object) -> None:
        await self.close()

    async def open(self) -> None:
        """Starts or joins the assignment. If that is out of reach, the client still opens, and spools."""
        try:
            await self._connection.start()
        except Unavailable as error:
            log().warning("the local server did not start", assignment=self.id, cause=str(error))
        timeout = self._connection.settings.timeout
        with suppress(Unavailable, TimeoutError):
            await asyncio.wait_for(briefs.refuse_cycle(self._connection, self.brief), timeout)
        self._opening = self._link.submit(m.Open())
        while self._early_faults:
            self._redaction_failed(self._early_faults.pop())
        # The local worker is known to be up, and its first assignment is slow.
        patience = max(timeout, DELIBERATE) if self._connection.local else timeout
        await self._link.wait(asyncio.shield(self._opening), patience)

    async def close(self) -> None:
        """Delivers or spools what is queued. The assignment stays open."""
        await self._link.close()

    @property
    def brief(self) -> Brief:
        """The assignment's goal and terms."""
        return self._brief

    @property
    def gate(self) -> Gate:
        """The cached gate. It is up to a second old while the agent makes calls."""
        return self._link.gate

    @property
    def greeting(self) -> str:
        """For the agent's first prompt: lessons for the goal, and a reminder if the last assignment stopped early."""
        verdict = self._opening.result() if self._opening and self._opening.done() else None
        return "" if verdict is None else verdict.message

    @property
    def agent(self) -> str:
        """The name of the sub-agent that this client is for. Empty for the main agent."""
        return self._link.agent

    @property
    def connection(self) -> Connection:
        return self._connection

    @property
    def advice(self) -> Advice:
        """What the agent has yet to be told. The next `check` or `mail` starts with it."""
        return self._link.advice

    @property
    def recent(self) -> Sequence[Digest]:
        """The agent's latest steps, oldest first."""
        return self._judge.window.recent

    @property
    def fresh(self) -> bool:
        """Whether the cached gate is under a second old."""
        return self._link.fresh

    @property
    def out_of_reach(self) -> bool:
        """Whether the assignment failed to answer, and has not answered since."""
        return self._link.down

    async def refresh(self) -> bool:
        """Delivers what is queued and brings the gate up to date. False in an outage."""
        return await self._link.refresh()

    async def send(self, message: m.Message) -> Verdict | None:
        """Sends any message of the protocol, after those that are queued. None if it had to be spooled."""
        return await self._link.send(message)

    async def settle(self, call: str, fate: Fate, args: dict[str, Any]) -> None:
        """Says how an undoable call ended, for a host that reports the call itself elsewhere."""
        self._admitted.discard(call)
        await self._link.send(m.Settle(call=call, fate=fate, args=args))

    @contextmanager
    def once(self, key: str) -> Iterator[None]:
        """For a block that its host may run again. What it sends is applied once, and gets the first verdict again."""
        token = ONCE.set(key)
        try:
            yield
        finally:
            ONCE.reset(token)

    def detection(self, brief: Brief) -> Policy:
        """The policy by which this client's detectors judge. A way in may override it. The constructor calls it."""
        return brief.policy

    def preview(self, call: Call) -> Digest:
        """How the detectors read a call that has not run."""
        return self._judge.watch.preview(call)

    def objection(self, handoff: m.Handoff) -> str:
        """Why `finish` would not take this handoff. Empty if it would."""
        with self.guarding("judging a handoff"):
            return self._judge.against(handoff)
        return ""

    def unasked(self, undo: Undo | None = None) -> Verdict:
        """The verdict on a call that could not be checked. It waits for nothing, and holds even before `open`."""
        gate = self.gate if self.fresh else self._link.last_seen()
        return self._link.holds.verdict(gate, self.brief.policy, needs_answer=bool(undo))

    def fault(self, stage: str, error: BaseException, *, missed_step: bool = False) -> None:
        """Tells the operator that Wallbreak itself has failed. `stage` follows "while", as in "judging a call"."""
        cause = fault_text.cause(error)
        if stage not in self._faulted:
            self._faulted.add(stage)
            log(assignment=self.id).error("Wallbreak failed, and the work goes on", stage=stage, cause=cause)
        self._link.post(m.OwnFault(stage=stage, cause=cause, missed_step=missed_step))

    @contextmanager
    def guarding(self, stage: str) -> Iterator[None]:
        """Turns an exception in the block into a `fault`, and goes on after the block."""
        try:
            yield
        except Exception as error:
            self.fault(stage, error)

    def _redaction_failed(self, error: Exception) -> None:
        self.fault("redacting a text", error)

    def _adopt(self, brief: Brief, window: Sequence[Digest]) -> None:
        if brief.folder not in self._instructions:
            self._instructions[brief.folder] = instructions(brief.folder)
        self._brief = brief
        self._judge = Judge(brief.but(policy=self.detection(brief)), window, self._instructions[brief.folder])

    def _outage_text(self) -> str:
        return to_agent.NOT_KEPT if self._link.disk_trouble else to_agent.OUT_OF_REACH

    def _say_outage(self) -> Verdict:
        """Allows a call, and tells the agent of each outage once, and again if the steps can no longer be kept."""
        told, self._told_of_outage = self._told_of_outage, self._outage_text()
        if told == self._told_of_outage or self.brief.policy.mode is Mode.OBSERVE:
            return ALLOWED
        return Verdict(message=self._told_of_outage, reason=Reason.OUT_OF_REACH)


def load_settings(folder: Path | str | None, *, under_way: bool) -> Settings:
    """A bad setting keeps new work from starting. Work that is `under_way` goes on with the settings that are good."""
    where = Path(folder) if folder else None
    if not under_way:
        return configuration.load(where)
    settings, problem = configuration.salvage(where)
    if problem:
        log().warning(problem)
    return settings
