"""The pages. Each is rendered whole, and the script in the browser fetches it again to keep it current."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request, Response

from wallbreak.console import api, login, timeline
from wallbreak.console.backend import Backend, PageNumber, Period, Search, WithBackend, cases
from wallbreak.console.rendering import ASSETS, Renderer
from wallbreak.errors import Unavailable, UnknownId
from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.policy import Mode
from wallbreak.protocol.postmortems import Progress
from wallbreak.protocol.questions import Topic
from wallbreak.protocol.records import Status
from wallbreak.protocol.spend import Measure

router = APIRouter(include_in_schema=False)


def render(request: Request, template: str, status: int = 200, /, **context: Any) -> Response:
    """A page in its frame. It blocks."""
    backend: Backend = request.app.state.backend
    renderer: Renderer = request.app.state.renderer
    counts = None
    if status < 500:
        with suppress(Unavailable):
            counts = backend.overview.counts()
    frame = {"counts": counts, "person": request.state.person, "here": login.here(request), "ui": backend.temporal_ui()}
    return renderer.page(template, status, reachable=backend.reachable, no_worker=backend.no_worker, **frame, **context)


@router.get("/")
def inbox(
    request: Request, backend: WithBackend, page: PageNumber = 1, q: Search = "", topic: Topic | None = None
) -> Response:
    return render(
        request,
        "inbox",
        page=backend.overview.inbox(page, q, topic),
        q=q,
        topic=topic,
        settled=backend.overview.settled(),
    )


@router.get("/questions/{id:path}")
async def question(request: Request, backend: WithBackend, id: str) -> Response:
    case = await backend.case(id)
    return await asyncio.to_thread(render, request, "question", case=case, prevented=await backend.prevented(case.wall))


@router.get("/assignments")
def assignments(
    request: Request, backend: WithBackend, state: Status | None = None, q: Search = "", page: PageNumber = 1
) -> Response:
    found = backend.overview.assignments(state, q, page)
    matching = backend.overview.states(q) if q.strip() else None
    return render(request, "assignments", page=found, state=state, states=list(Status), q=q, matching=matching)


@router.get("/assignments/{id}")
async def assignment(request: Request, backend: WithBackend, id: str, whole: bool = False) -> Response:
    details = await backend.details(id)
    told = timeline.chapters(details, whole=whole)
    return await asyncio.to_thread(
        render,
        request,
        "assignment",
        it=details,
        waiting=[case for case in cases(details) if case.question.closed_at is None],
        drawing=timeline.draw(details, told, time.time()),
        story=timeline.story(details, told),
        untold=len(details.walls) + len(details.breaks) - len(told),
        prevented=await backend.prevented(*details.walls),
        histories=await backend.histories(),
    )


@router.get("/lessons")
def lessons(request: Request, backend: WithBackend, q: Search = "", page: PageNumber = 1) -> Response:
    return render(request, "lessons", page=backend.lessons(q, page), q=q)


@router.get("/postmortems")
def postmortems(
    request: Request, backend: WithBackend, state: Progress | None = None, page: PageNumber = 1
) -> Response:
    return render(request, "postmortems", page=backend.overview.postmortems(state, page), state=state)


@router.get("/postmortems/{id}")
async def postmortem(request: Request, backend: WithBackend, id: str) -> Response:
    return await asyncio.to_thread(render, request, "postmortem", it=await api.postmortem(backend, id))


@router.get("/trends")
def trends(request: Request, backend: WithBackend, period: Period = Period.WEEK) -> Response:
    return render(request, "trends", it=backend.trends(period), period=period)


@router.get("/policy")
async def policy(request: Request, backend: WithBackend, assignment: Search = "") -> Response:
    it = await backend.details(assignment) if assignment else None
    changes = await asyncio.to_thread(backend.store.policy_changes.all)
    return await asyncio.to_thread(
        render,
        request,
        "policy",
        it=it,
        changes=[change for change in changes if not it or change.covers(it.brief.lineage, it.brief.project)],
        projects=await asyncio.to_thread(backend.overview.projects),
        modes=list(Mode),
        triggers=list(Trigger),
        measures=list(Measure),
    )


@router.get("/assets/{name}")
async def asset(request: Request, name: str) -> Response:
    if name not in ASSETS:
        raise UnknownId(f"There is no asset {name}.")
    # Pages name an asset with a hash of its content.
    cached = {"Cache-Control": "private, max-age=31536000, immutable"}
    return Response(request.app.state.renderer.assets[name], media_type=ASSETS[name], headers=cached)
