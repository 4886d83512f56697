"""The JSON API. The page's own buttons use it too."""

import asyncio
import time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request
from fastapi.security import HTTPBearer
from pydantic import ConfigDict, Field

from wallbreak.console.access import MAX_NAME, tidy_name
from wallbreak.console.backend import PageNumber, Period, Search, WithBackend
from wallbreak.console.rendering import AsciiJson, Problem
from wallbreak.detect.redact import clip
from wallbreak.detect.walls.prevention import Prevention, suggest
from wallbreak.edge.judge import ENTRY
from wallbreak.edge.operator import as_kept
from wallbreak.errors import UnknownId, UsageError
from wallbreak.logs import log
from wallbreak.protocol.breaks import Break
from wallbreak.protocol.details import Details
from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.lessons import Lesson
from wallbreak.protocol.live_policy import Applied, PolicyChange
from wallbreak.protocol.model import Value
from wallbreak.protocol.policy import Mode
from wallbreak.protocol.postmortems import Postmortem, Progress
from wallbreak.protocol.questions import Decision, Topic
from wallbreak.protocol.records import Status, Summary
from wallbreak.protocol.spend import Measure
from wallbreak.protocol.undo import UndoEntry
from wallbreak.protocol.wording import live_policy, rollbacks, to_person
from wallbreak.store.overview import Case, Counts, Page
from wallbreak.store.trends import Trends

MAX_REASON = 1000
FLEET = "*"

router = APIRouter(
    prefix="/api",
    default_response_class=AsciiJson,
    # For the description only. The gatekeeper checks the token.
    dependencies=[Depends(HTTPBearer(auto_error=False, description="The console's token."))],
    responses={
        status: {"model": Problem, "description": meaning}
        for status, meaning in {
            401: "The token is missing or wrong.",
            404: "Nothing has that id.",
            409: "It is not allowed now: someone else has decided, for one.",
            422: "A bad argument.",
            503: "Temporal, its worker or the store is out of reach.",
        }.items()
    },
)


class Signed(Value):
    model_config = ConfigDict(extra="forbid", defer_build=False)  # FastAPI warns of a body that is built late.

    by: str = Field(default="", max_length=MAX_NAME, description="Who decides. A session's own name takes its place.")


class Order(Signed):
    text: str = Field(default="", max_length=MAX_REASON, description="Why. It goes on the record.")


class Reply(Signed):
    decision: Decision = Decision.GUIDE
    text: str = Field(default="", max_length=ENTRY, description="The guidance, or a comment on the decision.")


class Completion(Order):
    item: int | None = Field(default=None, ge=1, description="One action item, counted from 1. By default all.")


class Amendment(Order):
    """A change of policy. Name an assignment or a project, and what is to change."""

    assignment: str = Field(default="", max_length=MAX_REASON)
    project: str = Field(default="", max_length=ENTRY, description=f'"{FLEET}" is the whole fleet.')
    mode: Mode | None = None
    enforce_share: float | None = Field(default=None, ge=0, le=1)
    trigger: Trigger | None = Field(default=None, description="The one that `level` and `threshold` are for.")
    level: Literal["off", "notice", "wall"] | None = None
    threshold: int | None = None
    measure: Measure | None = Field(default=None, description="The budget that `amount` is for.")
    amount: int | float | None = Field(default=None, description="A cost is in US dollars, and a time in seconds.")

    def settings(self) -> dict[str, Any]:
        settings = self.model_dump(mode="json", include={"mode", "enforce_share"}, exclude_none=True)
        tuning = self.model_dump(include={"level", "threshold"}, exclude_none=True)
        if bool(tuning) != bool(self.trigger):
            raise UsageError("Name a trigger together with its level or its threshold.")
        if (self.measure is None) != (self.amount is None):
            raise UsageError("Name a budget's measure together with its amount.")
        if self.measure:
            settings["budget"] = {str(self.measure): self.amount}
        if not (settings or tuning):
            raise UsageError("Nothing would change. Give a mode, a share, a trigger or a budget.")
        return settings | ({"triggers": {str(self.trigger): tuning}} if tuning else {})


class Done(Value):
    id: str
    by: str
    message: str
    prevention: Prevention | None = None
    """After a false alarm."""
    wall: str = ""
    """The id of the wall that `prevention` is for."""
    decision: Decision | None = None
    """What an answer decided. None if it was a question, which leaves a ruling open."""
    warning: str = ""
    """Set if the text was redacted."""


async def _session(request: Request) -> str:
    return request.state.person or ""


Session = Annotated[str, Depends(_session)]


@router.get("/counts")
def counts(backend: WithBackend) -> Counts:
    """How much waits for a person, and how many assignments are under way."""
    return backend.overview.counts()


@router.get("/inbox")
def inbox(backend: WithBackend, page: PageNumber = 1, q: Search = "", topic: Topic | None = None) -> Page[Case]:
    """Open questions with their evidence: those that hold up work before notices, and the oldest first."""
    return backend.overview.inbox(page, q, topic)


@router.post("/questions/{id:path}/answer")
async def answer(backend: WithBackend, session: Session, id: str, reply: Reply) -> Done:
    """Decides a question. Of two answers the first holds, and the second gets a 409 that says who gave it."""
    by, case = _who(session, reply), await backend.case(id)
    operator = backend.operator(by) if case.question.topic is Topic.NOTICE else await backend.deciding(by)
    settled = await operator.answer(case.question.id, reply.text, reply.decision)
    decision = settled.answer.decision if settled.answer else None
    done = _done(id, by, decision or "ask", to_person.answered(settled)).but(
        decision=decision, warning=as_kept(reply.text)
    )
    if reply.decision is Decision.FALSE_ALARM and case.wall and case.assignment:
        return done.but(prevention=suggest(case.wall, case.assignment.brief.policy), wall=case.wall.id)
    return done.but(message="Dismissed.") if reply.decision is Decision.DISMISS else done


@router.get("/questions/{id:path}")
async def question(backend: WithBackend, id: str) -> Case:
    return await backend.case(id)


@router.get("/assignments")
def assignments(
    backend: WithBackend, state: Status | None = None, q: Search = "", page: PageNumber = 1
) -> Page[Summary]:
    """Newest update first. `q` has words of the id, goal, lane or project."""
    return backend.overview.assignments(state, q, page)


@router.get("/assignments/{id}")
async def assignment(backend: WithBackend, id: str) -> Details:
    return await backend.details(id)


@router.get("/assignments/{id}/plan")
async def rollback_plan(backend: WithBackend, id: str) -> list[UndoEntry]:
    """What a rollback would undo, in order."""
    return await backend.operator().plan(id)


@router.get("/assignments/{id}/preview")
async def rollback_preview(backend: WithBackend, id: str) -> list[str]:
    """The same plan in words: one text for each entry, with a line for each of its files."""
    plan = await rollback_plan(backend, id)
    return ["\n".join((f"{it.id.partition(':')[0]}: {it.summary}", *rollbacks.lines(it.footprint))) for it in plan]


@router.post("/assignments/{id}/{action}")
async def command(
    backend: WithBackend,
    session: Session,
    id: str,
    action: Literal["pause", "resume", "eject", "rollback"],
    order: Order,
) -> Done:
    """A rollback only starts here. The assignment shows how far it has got."""
    by = _who(session, order)
    operator = await backend.deciding(by)
    if action == "resume":
        await operator.resume(id)
    else:
        await {"pause": operator.pause, "eject": operator.eject, "rollback": operator.rollback}[action](id, order.text)
    said = {"pause": "Paused", "resume": "Resumed", "eject": "Ejected", "rollback": "Rolling back"}[action]
    return _done(id, by, action, f"{said} {id}.")


@router.post("/walls/{id}/false-alarm")
async def false_alarm(backend: WithBackend, session: Session, id: str, order: Order) -> Done:
    """Releases an open wall, escalated or not, and gives the setting that would have prevented it."""
    by = _who(session, order)
    operator = await backend.deciding(by)
    policy = (await operator.state(id.partition(":")[0])).policy
    wall = await operator.false_alarm(id, order.text)
    done = _done(wall.id, by, Decision.FALSE_ALARM, "Released the wall.")
    return done.but(prevention=suggest(wall, policy), wall=wall.id)


@router.post("/walls/{id}/prevent")
async def prevent(backend: WithBackend, session: Session, id: str, order: Signed) -> Done:
    """Applies the setting that a false alarm suggests to the wall's project."""
    by = _who(session, order)
    return _changed(by, await (await backend.deciding(by)).prevent(id))


@router.get("/policy")
def policy_changes(backend: WithBackend) -> list[PolicyChange]:
    """The live changes of policy, oldest first, with those that were taken back."""
    return backend.store.policy_changes.all()


@router.post("/policy")
async def change_policy(backend: WithBackend, session: Session, amendment: Amendment) -> Done:
    """It holds for the work that is under way, and for what starts later."""
    by, settings = _who(session, amendment), amendment.settings()
    if bool(amendment.assignment) == bool(amendment.project):
        raise UsageError(f'Name either an assignment or a project. The project "{FLEET}" is the whole fleet.')
    project = "" if amendment.project == FLEET else amendment.project
    change = (await backend.deciding(by)).change_policy
    return _changed(by, await change(settings, assignment=amendment.assignment, project=project, reason=amendment.text))


@router.post("/policy/{id}/take-back")
async def take_back(backend: WithBackend, session: Session, id: str, order: Signed) -> Done:
    by = _who(session, order)
    return _changed(by, await (await backend.deciding(by)).take_back(id))


@router.get("/breaks/{id:path}")
async def find_break(backend: WithBackend, id: str) -> Break:
    return await backend.operator().find_break(id)


@router.get("/lessons")
def lessons(backend: WithBackend, q: Search = "", page: PageNumber = 1) -> Page[Lesson]:
    """Of every project, newest first."""
    return backend.lessons(q, page)


@router.post("/lessons/{id}/forget")
async def forget_lesson(backend: WithBackend, session: Session, id: str, order: Signed) -> Done:
    """Deletes it. It is not learned again."""
    by = _who(session, order)
    await backend.operator(by).forget([id])
    return _done(id, by, "forget", "Forgot the lesson.")


@router.get("/postmortems")
def postmortems(backend: WithBackend, state: Progress | None = None, page: PageNumber = 1) -> Page[Postmortem]:
    """Newest update first."""
    return backend.overview.postmortems(state, page)


@router.get("/postmortems/{id}")
async def postmortem(backend: WithBackend, id: str) -> Postmortem:
    if found := await asyncio.to_thread(backend.store.postmortem, id):
        return found
    raise UnknownId(f"There is no postmortem {id}.")


@router.post("/postmortems/{id}/close")
def close_postmortem(backend: WithBackend, session: Session, id: str, completion: Completion) -> Done:
    """Closes action items. The postmortem closes with its last."""
    by, text = _who(session, completion), clip(completion.text.strip(), MAX_REASON)
    note = f"Closed by {by}: {text}" if text else f"Closed by {by}."
    backend.store.close_postmortem(id, at=time.time(), note=note, item=completion.item)
    return _done(id, by, "close", "Marked as done.")


@router.get("/trends")
def trends(backend: WithBackend, period: Period = Period.WEEK) -> Trends:
    """Of the walls raised and the assignments started in the last 1, 7, 30 or 90 days."""
    return backend.trends(period)


def _who(session: str, body: Signed) -> str:
    if by := session or tidy_name(body.by):
        return by
    raise UsageError('Say who decides: add "by" with a name.')


def _changed(by: str, applied: Applied) -> Done:
    return _done(applied.change.id, by, "policy", live_policy.applied(applied))


def _done(id: str, by: str, decision: str, message: str) -> Done:
    log().info("decided in the console", id=id, by=by, decision=str(decision))
    return Done(id=id, by=by, message=message)
