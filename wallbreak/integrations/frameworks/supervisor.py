"""What an adapter does at each point of an agent's loop, whatever the framework.

Every verb names its run, so that a run can go on in another process: from a checkpoint, or in an activity.
"""

import asyncio
import atexit
import logging
import weakref
from collections.abc import Callable, Coroutine, Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, TypedDict, TypeVar

from temporalio import activity
from temporalio.client import Client

from wallbreak.detect.redact import clip
from wallbreak.edge import bridge, model_tools
from wallbreak.edge.attachment import load_settings
from wallbreak.edge.blocking import Assignment, behind
from wallbreak.edge.client import AsyncAssignment
from wallbreak.edge.connection import Connection
from wallbreak.edge.pool import Pool
from wallbreak.errors import OverBudget, Refused, UsageError
from wallbreak.integrations.frameworks.naming import SupervisedRun, assignment_id, signed
from wallbreak.protocol.brief import MAX_GOAL
from wallbreak.protocol.gate import ALLOWED, Verdict
from wallbreak.protocol.model import Value
from wallbreak.protocol.policy import Policy
from wallbreak.protocol.records import Status
from wallbreak.protocol.spend import Usage
from wallbreak.protocol.steps import Call
from wallbreak.protocol.wording import to_agent, to_person
from wallbreak.settings import Settings

P = ParamSpec("P")
R = TypeVar("R")
PATIENCE = 5
"""Turns for which an agent may go on calling after it has been told to end its turn."""
KEPT_OPEN = 256
"""Frameworks often have no hook for a run that dies, so beyond this many the client unused longest is closed."""
_IDLE = 3600


class Terms(TypedDict, total=False):
    """The arguments of `Assignment`, for each assignment that an adapter starts."""

    goal: str
    id: str
    done: Sequence[str]
    priors: Sequence[Path | str]
    partners: Sequence[str]
    depends_on: Sequence[str]
    lane: str
    folder: Path | str
    policy: Policy | dict[str, Any]
    agent: str
    settings: Settings
    client: Client


class StopOutcome(Value):
    """The outcome of a final answer."""

    objection: str = ""
    """If there is one, the agent gets it as a message and goes on."""
    state: Status = Status.RUNNING
    receipt: str = ""
    """For the person. It has also gone to the log, as a warning."""


@dataclass
class _RunClient:
    """A client, with what is known of the run that uses it."""

    job: AsyncAssignment
    opened: asyncio.Future[None] | None = None
    """None for a client that the user opened, and will close."""
    greeted: bool = False
    request: str = ""
    """The latest request to the model, if its framework may try one again."""
    handed_off: bool = False
    receipt: str = ""
    """Of a handoff, until the final answer."""
    shut_out: set[int | str | None] = field(default_factory=set)
    """The turns in a row in which the agent was told to end its turn, and made calls instead."""

    @classmethod
    def opening(cls, job: AsyncAssignment) -> "_RunClient":
        return cls(job, asyncio.ensure_future(job.open()))

    def count(self, call: Call, *, allowed: bool) -> None:
        gate = self.job.gate
        if not allowed and (gate.halted or (gate.wall and gate.wall.waits)):
            self.shut_out.add(call.turn)
        else:
            self.shut_out.clear()

    async def close(self) -> None:
        if self.opened:
            await self.job.close()


_POOLS = weakref.WeakSet[Pool[_RunClient]]()
"""The pools on the bridge's loop. One with clients is kept alive by its own timer, even if its adapter is dropped."""


def _close_pools() -> None:
    for pool in filter(len, list(_POOLS)):
        bridge.call(pool.close)


class Pending(Generic[R]):
    """A verb that has yet to run. Await it, or call `wait` in code that blocks."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, R]], *, bridged: bool) -> None:
        self._work, self._bridged = work, bridged

    def __await__(self) -> Generator[Any, None, R]:
        return (asyncio.wrap_future(bridge.submit(self._work)) if self._bridged else self._work()).__await__()

    def wait(self) -> R:
        if not self._bridged:
            raise UsageError("An AsyncAssignment cannot supervise a run that blocks. Give the adapter an Assignment.")
        return bridge.call(self._work)


def _verb(
    method: Callable[Concatenate["Supervisor", _RunClient, SupervisedRun, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate["Supervisor", SupervisedRun, P], Pending[R]]:
    """Gives a method the open client of its run, and runs it on the event loop to which that client belongs."""

    def pending(self: "Supervisor", run: SupervisedRun, /, *args: P.args, **kwargs: P.kwargs) -> Pending[R]:
        async def work() -> R:
            async with self._clients.using(run.key, lambda: self._open(run)) as client:
                try:
                    if client.opened:
                        await asyncio.shield(client.opened)
                except Exception:
                    await self._clients.release(run.key)
                    raise
                for number, usage in enumerate(run.usage):  # The activity may be tried again.
                    info = activity.info() if activity.in_activity() else None
                    await client.job.used(
                        usage, id=f"{info.workflow_run_id}/{info.activity_id}/{number}" if info else ""
                    )
                return await method(self, client, run, *args, **kwargs)

        return Pending(work, bridged=self._bridged)

    return pending


class Supervisor:
    """Supervises the runs of one adapter, with a client for each.

    Making one touches nothing outside it, so that a workflow's sandbox can load a module that does.
    """

    def __init__(
        self, surface: str, given: Assignment | AsyncAssignment | None, recall: str | None, terms: Terms
    ) -> None:
        if unknown := sorted(terms.keys() - Terms.__annotations__.keys()):
            raise UsageError(f"Unknown argument {unknown[0]}. The terms are: {', '.join(Terms.__annotations__)}.")
        if not isinstance(given, Assignment | AsyncAssignment | None):
            raise UsageError("The first argument is an Assignment or an AsyncAssignment. Give an id as id=.")
        if given and terms:
            raise UsageError(
                f"The assignment already has its terms. Give {', '.join(terms)} to it, not to the adapter."
            )
        self.offers = model_tools.compact(recall)
        self.host: Client | None = None
        """The client of the worker that this runs in, for want of one in the terms."""
        self._surface, self._terms = surface, terms
        self._given = behind(given) if isinstance(given, Assignment) else given
        # An AsyncAssignment belongs to the loop that opened it, which is the caller's.
        self._bridged = not isinstance(given, AsyncAssignment)
        self._connection: Connection | None = None
        self._clients = Pool[_RunClient]() if given else Pool[_RunClient](idle=_IDLE, most=KEPT_OPEN)

    def run(self, conversation: str | None, goal: str) -> SupervisedRun:
        """Names a run and its assignment. `conversation` is the framework's name for the run, if it has one."""
        fixed = self._given.id if self._given else self._terms.get("id")
        goal = self._terms.get("goal") or goal.strip()[:MAX_GOAL]
        return SupervisedRun(id=fixed or assignment_id(conversation), goal=goal).placed()

    def owns(self, tool: str) -> bool:
        return any(offer.name == tool for offer in self.offers)

    def close(self) -> None:
        if self._connection:
            bridge.call(self._clients.close)

    @_verb
    async def prompt(
        self,
        client: _RunClient,
        run: SupervisedRun,
        said: Sequence[str] = (),
        *,
        first: bool = False,
        request: str = "",
    ) -> str:
        """Before a request to the model. Passes on what people have `said`, and returns a message for the agent.

        A second try of one `request` is not heard again. Raises `Refused` if the agent will not end its turn, and
        `OverBudget` if the request may not be made.
        """
        job = client.job
        if run.agent or (run.inner and job.gate.wall) or (request and request == client.request):
            said = ()
        client.request = request
        if len(client.shut_out) >= PATIENCE and not (said or job.gate.over_budget):
            await self._clients.release(run.key)
            raise Refused(f"The agent went on calling tools while assignment {job.id} is {job.gate.state}.")
        with job.guarding("passing on a prompt"):
            for text in said:
                # Hearing the goal again would wipe the counts of a run that restarts.
                again = first and clip(text.strip()[:MAX_GOAL], MAX_GOAL) == job.brief.goal
                if text.strip() and (not again or job.gate.state is Status.DONE):
                    await job.hear(text)
                    client.handed_off = False
                    client.shut_out.clear()
        await self._afford(client, run)
        with job.guarding("passing on a prompt"):
            expected = job.gate.mail or (job.gate.wall and job.gate.wall.waits) or self._given
            news = await job.mail() if expected else job.advice.take()
            greeting = job.greeting if first and not client.greeted else ""
            client.greeted = True
            return signed(to_agent.join(greeting, news))
        return ""

    @_verb
    async def used(self, client: _RunClient, run: SupervisedRun, usages: Sequence[Usage]) -> None:
        for usage in usages:
            await client.job.used(usage)

    @_verb
    async def afford(self, client: _RunClient, run: SupervisedRun) -> None:
        """Before a request to the model that gets no `prompt`. Raises `OverBudget` if it may not be made."""
        await self._afford(client, run)

    @_verb
    async def keep(self, client: _RunClient, run: SupervisedRun, text: str) -> None:
        """Takes back a message that could not be delivered. The next `prompt` or `check` has it again."""
        client.job.advice.keep(text)

    @_verb
    async def unasked(self, client: _RunClient, run: SupervisedRun) -> Verdict:
        """What holds for a call that cannot be checked."""
        return client.job.unasked()

    @_verb
    async def check(self, client: _RunClient, run: SupervisedRun, call: Call) -> Verdict:
        with client.job.guarding("judging a call"):
            verdict = await client.job.check(call.tool, call.args, id=call.id, turn=call.turn, text=call.text)
            client.count(call, allowed=verdict.allowed)
            return verdict
        return client.job.unasked()

    @_verb
    async def report(
        self,
        client: _RunClient,
        run: SupervisedRun,
        call: Call,
        result: Any,
        *,
        is_error: bool | None = None,
        exit_code: int | None = None,
    ) -> str:
        """Records a call that ran, and returns what the agent is to be told with the result."""
        client.handed_off, client.receipt = False, ""
        with client.job.guarding("judging a step"):
            verdict = await client.job.report(
                call.tool, call.args, result,
                is_error=is_error, exit_code=exit_code, id=call.id, turn=call.turn, text=call.text,
            )  # fmt: skip
            if run.spread:
                await client.job.state()
            return verdict.message
        return ""

    @_verb
    async def answer(self, client: _RunClient, run: SupervisedRun, call: Call) -> str:
        """The result of a call to one of the tools on offer. Bad arguments get an answer too."""
        with client.job.guarding(f"answering {call.tool}"):
            tool = next(offer for offer in self.offers if offer.name == call.tool)
            answer = await model_tools.use(client.job, tool, call.args)
            if answer.handoff:
                client.handed_off, client.receipt = True, answer.receipt
            elif not tool.read_only:
                client.count(call, allowed=False)
            return answer.text
        return to_agent.OUT_OF_REACH

    @_verb
    async def finish(self, client: _RunClient, run: SupervisedRun, text: str, *, final: bool = True) -> StopOutcome:
        """Judges an answer. The assignment bounds the refusals. A `final` one that stands closes the run's client."""
        job, verdict = client.job, ALLOWED
        with job.guarding("judging a stop"):
            # After a handoff the last message only says so. Judging it would take the work up again.
            if not (client.handed_off or (run.spread and await job.state() is Status.HANDED_OFF)):
                verdict = await job.finish(text, final=final)
        if verdict and final:
            await self._clients.release(run.key)
        if receipt := (verdict.receipt or client.receipt) if final else "":
            logging.getLogger("wallbreak").warning("Assignment %s: %s", job.id, receipt)
        return StopOutcome(objection="" if verdict else signed(verdict.message), state=job.gate.state, receipt=receipt)

    def release(self, run: SupervisedRun) -> Pending[None]:
        """Closes the client of a run that ended without a final answer. Its assignment stays open."""
        return Pending(lambda: self._clients.release(run.key), bridged=self._bridged)

    async def _afford(self, client: _RunClient, run: SupervisedRun) -> None:
        job, verdict = client.job, ALLOWED
        with job.guarding("weighing the budget"):
            verdict = await job.proceed(max(job.depth, run.depth))
        if not verdict:
            client.shut_out.clear()
            raise OverBudget(to_person.over_budget(job.gate), job.id)

    def _open(self, run: SupervisedRun) -> _RunClient:
        if given := self._given:
            return _RunClient.opening(given.subagent(run.agent)) if run.agent and not given.agent else _RunClient(given)
        terms: dict[str, Any] = dict(self._terms)
        settings, client = terms.pop("settings", None), terms.pop("client", self.host)
        if self._connection is None:
            self._connection = Connection(settings or load_settings(terms.get("folder"), under_way=True), client)
            _POOLS.add(self._clients)
            atexit.unregister(_close_pools)
            atexit.register(_close_pools)
        terms.update(goal=run.goal or "(not known)", id=run.id, surface=self._surface, client=self._connection)
        terms.setdefault("agent", run.agent)
        return _RunClient.opening(AsyncAssignment(**terms))
