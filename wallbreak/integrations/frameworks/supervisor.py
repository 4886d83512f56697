"""What an adapter does at each point of an agent's loop, whatever the framework.

Every verb names its run, so that a run can go on in another process: from a checkpoint, or in an activity.
"""

import asyncio
import uuid
import weakref
from collections.abc import Callable, Coroutine, Generator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, TypedDict, TypeVar

from pydantic import TypeAdapter, ValidationError
from temporalio.client import Client

from wallbreak import settings as configuration
from wallbreak.detect.redact import clip
from wallbreak.edge import briefs, model_tools
from wallbreak.edge.blocking import Assignment
from wallbreak.edge.client import AsyncAssignment
from wallbreak.edge.connection import Connection
from wallbreak.errors import Refused, UsageError
from wallbreak.integrations.frameworks import tools
from wallbreak.integrations.frameworks.clients import Clients, Seat, as_async
from wallbreak.logs import log
from wallbreak.protocol.brief import MAX_GOAL, Id
from wallbreak.protocol.gate import ALLOWED, Verdict, refuse
from wallbreak.protocol.model import Value
from wallbreak.protocol.policy import Policy
from wallbreak.protocol.records import Status
from wallbreak.protocol.steps import Call
from wallbreak.protocol.wording import to_agent
from wallbreak.settings import Settings

P = ParamSpec("P")
R = TypeVar("R")
PATIENCE = 5
"""Turns for which an agent may go on calling after it has been told to end its turn."""
_SIGNATURE = "Wallbreak"
_ID = TypeAdapter[str](Id)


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


class Run(Value):
    id: str
    """Of its assignment."""
    goal: str = ""
    """Counts only if the assignment has yet to start."""
    spread: bool = False
    """Its verbs may land on different workers, so each has to leave nothing queued."""


class Stop(Value):
    """The outcome of a final answer."""

    objection: str = ""
    """If there is one, the agent gets it as a message and goes on."""
    state: Status = Status.RUNNING


class Errand(Generic[R]):
    """A verb that has yet to run. Await it, or call `wait` in code that blocks."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, R]], clients: Clients | None) -> None:
        self._work, self._clients = work, clients

    def __await__(self) -> Generator[Any, None, R]:
        clients = self._clients
        return (asyncio.wrap_future(clients.submit(self._work())) if clients else self._work()).__await__()

    def wait(self) -> R:
        if self._clients is None:
            raise UsageError("An AsyncAssignment cannot supervise a run that blocks. Give the adapter an Assignment.")
        return self._clients.submit(self._work()).result()


def _verb(
    method: Callable[Concatenate["Supervisor", P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate["Supervisor", P], Errand[R]]:
    def errand(self: "Supervisor", /, *args: P.args, **kwargs: P.kwargs) -> Errand[R]:
        # An AsyncAssignment belongs to the loop that opened it, which is the caller's.
        ours = None if isinstance(self._given, AsyncAssignment) else self._clients
        return Errand(lambda: method(self, *args, **kwargs), ours)

    return errand


class Supervisor:
    """Making one touches nothing outside it, so that a workflow's sandbox can load a module that does."""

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
        self.offers = tools.offers(recall)
        self.host: Client | None = None
        """The client of the worker that this runs in, for want of one in the terms."""
        self._surface, self._given, self._terms = surface, given, terms
        self._connection: Connection | None = None
        self._clients = Clients()
        weakref.finalize(self, self._clients.stop).atexit = False

    def run(self, conversation: str | None, goal: str) -> Run:
        """`conversation` is the framework's name for it, if it has one."""
        fixed = self._given.id if self._given else self._terms.get("id")
        goal = self._terms.get("goal") or goal.strip()[:MAX_GOAL]
        return Run(id=fixed or (_as_id(conversation) if conversation else briefs.new_id() + briefs.new_id()), goal=goal)

    def owns(self, tool: str) -> bool:
        return any(offer.name == tool for offer in self.offers)

    def close(self) -> None:
        self._clients.close()
        self._connection = None  # Its lock belongs to the loop that has just ended.

    @_verb
    async def prompt(self, run: Run, said: Sequence[str] = (), *, first: bool = False) -> str:
        """Before a request to the model. Passes on what people have `said`, and returns a message for the agent.

        Raises `Refused` if the agent will not end its turn.
        """
        async with self._seat(run) as seat:
            job = seat.job
            if len(seat.shut_out) >= PATIENCE and not said:
                seat.over = True
                raise Refused(f"The agent went on calling tools while assignment {job.id} is {job.gate.state}.")
            with _harmless(run):
                for text in said:
                    # Hearing the goal again would wipe the counts of a run that restarts.
                    again = first and clip(text.strip()[:MAX_GOAL], MAX_GOAL) == job.brief.goal
                    if text.strip() and (not again or job.gate.state is Status.DONE):
                        await job.hear(text)
                        seat.handed_off = False
                        seat.shut_out.clear()
                news = await job.mail() if job.gate.mail or seat.opened is None else ""
                return signed(to_agent.join(job.greeting if first else "", news))
        return ""

    @_verb
    async def unasked(self, run: Run) -> Verdict:
        """What holds for a call that cannot be checked."""
        async with self._seat(run) as seat:
            return _unasked(seat)

    @_verb
    async def check(self, run: Run, call: Call) -> Verdict:
        async with self._seat(run) as seat:
            job, verdict = seat.job, _unasked(seat)
            with _harmless(run):
                verdict = await job.check(call.tool, call.args, id=call.id, turn=call.turn, text=call.text)
            _count(seat, call, verdict)
            return verdict

    @_verb
    async def report(
        self, run: Run, call: Call, result: Any, *, is_error: bool | None = None, exit_code: int | None = None
    ) -> str:
        """Returns what the agent is to be told with the result."""
        async with self._seat(run) as seat:
            seat.handed_off = False
            with _harmless(run):
                verdict = await seat.job.report(
                    call.tool, call.args, result,
                    is_error=is_error, exit_code=exit_code, id=call.id, turn=call.turn, text=call.text,
                )  # fmt: skip
                if run.spread:
                    await seat.job.state()
                return verdict.message
        return ""

    @_verb
    async def answer(self, run: Run, call: Call) -> str:
        """The result of a call to one of the tools on offer. Bad arguments get an answer too."""
        async with self._seat(run) as seat:
            with _harmless(run):
                try:
                    if call.tool != tools.STUCK:
                        return await seat.job.recall(tools.read(model_tools.Recall, call.args).text)
                    given = tools.read(tools.StuckArguments, call.args)
                except UsageError as error:
                    return to_agent.rejected(str(error)) if call.tool == tools.STUCK else str(error)
                if not given.hands_off:
                    verdict = await seat.job.stuck(given.answer())
                    _count(seat, call, verdict)
                    return verdict.message
                verdict = await seat.job.finish(None, given.handoff)
                seat.handed_off = verdict.allowed
                return verdict.message or signed(model_tools.HANDED_OFF)
        return to_agent.OUT_OF_REACH

    @_verb
    async def finish(self, run: Run, text: str) -> Stop:
        """The assignment bounds how often a stop is refused. One that is allowed closes the run's client."""
        async with self._seat(run) as seat:
            job, verdict = seat.job, ALLOWED
            with _harmless(run):
                # After a handoff the last message only says so. Judging it would take the work up again.
                if not (seat.handed_off or (run.spread and await job.state() is Status.HANDED_OFF)):
                    verdict = await job.finish(text)
            seat.over = verdict.allowed
            return Stop(objection="" if verdict else signed(verdict.message), state=job.gate.state)

    @_verb
    async def release(self, run: Run) -> None:
        """After a run that ended without a final answer. Its assignment stays open."""
        await self._clients.release(run.id)

    def _seat(self, run: Run) -> AbstractAsyncContextManager[Seat]:
        return self._clients.using(run.id, lambda: Seat(as_async(self._given)) if self._given else self._open(run))

    def _open(self, run: Run) -> Seat:
        terms: dict[str, Any] = dict(self._terms)
        settings, client = terms.pop("settings", None), terms.pop("client", self.host)
        if self._connection is None:
            folder = Path(terms["folder"]) if "folder" in terms else None
            self._connection = Connection(settings or configuration.load(folder), client)
        terms.update(goal=run.goal or "(not known)", id=run.id, surface=self._surface, client=self._connection)
        job = AsyncAssignment(**terms)
        return Seat(job, asyncio.ensure_future(job.open()))


def signed(message: str) -> str:
    """For a message that goes into a conversation in the user's role, where it must never pass for a person's."""
    return message if not message or is_signed(message) else f"{_SIGNATURE}: {message}"


def is_signed(message: str) -> bool:
    return message.startswith((f"{_SIGNATURE}: ", f"{_SIGNATURE} wall (", f"{_SIGNATURE} notice ("))


def call_id(given: str | None, execution: str | None = None) -> str:
    """Some models use one id again and again, and a framework may run one call twice. Each run of it is a step."""
    return f"{given or 'call'}.{uuid.uuid5(uuid.NAMESPACE_OID, execution).hex[:8] if execution else briefs.new_id()}"


def _as_id(name: str) -> str:
    try:
        return _ID.validate_python(name)
    except ValidationError:
        return uuid.uuid5(uuid.NAMESPACE_OID, ascii(name)).hex[:16]


def _unasked(seat: Seat) -> Verdict:
    if seat.job.gate.halted:
        return refuse(to_agent.halted(seat.job.gate))
    return refuse(to_agent.FAIL_CLOSED) if seat.job.brief.policy.fail_closed else ALLOWED


def _count(seat: Seat, call: Call, verdict: Verdict) -> None:
    gate = seat.job.gate
    if not verdict and (gate.halted or (gate.wall and gate.wall.waits)):
        seat.shut_out.add(call.turn)
    else:
        seat.shut_out.clear()


@contextmanager
def _harmless(run: Run) -> Iterator[None]:
    """The client absorbs its own faults in a check, a report and a stop, but raises what its caller could act on.
    Under a framework nobody can, and it would end the user's run."""
    try:
        yield
    except Exception as error:
        log(assignment=run.id).error("supervision failed, and the run goes on", error=clip(repr(error), 300))
