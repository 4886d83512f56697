"""The pages. Each is rendered whole, and the script in the browser fetches it again to keep it current."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request, Response

from wallbreak.console import api, login, timeline
from wallbreak.console.context import AtDesk, Desk, PageNumber, Period, Search, cases
from wallbreak.console.rendering import ASSETS, Renderer
from wallbreak.errors import Unavailable, UnknownId
from wallbreak.protocol.postmortems import Progress
from wallbreak.protocol.records import Status

router = APIRouter(include_in_schema=False)


def render(request: Request, template: str, status: int = 200, /, **context: Any) -> Response:
    """A page in its frame. It blocks."""
    desk: Desk = request.app.state.desk
    renderer: Renderer = request.app.state.renderer
    counts = None
    if status < 500:
        with suppress(Unavailable):
            counts = desk.overview.counts()
    frame = {"counts": counts, "person": request.state.person, "here": login.here(request), "ui": desk.temporal_ui()}
    return renderer.page(template, status, **frame, **context)


@router.get("/")
def inbox(request: Request, desk: AtDesk, page: PageNumber = 1) -> Response:
    return render(request, "inbox", page=desk.overview.inbox(page), settled=desk.overview.settled())


@router.get("/questions/{id:path}")
async def question(request: Request, desk: AtDesk, id: str) -> Response:
    return await asyncio.to_thread(render, request, "question", case=await desk.case(id))


@router.get("/assignments")
def assignments(
    request: Request, desk: AtDesk, state: Status | None = None, q: Search = "", page: PageNumber = 1
) -> Response:
    found = desk.overview.assignments(state, q, page)
    return render(request, "assignments", page=found, state=state, states=list(Status), q=q)


@router.get("/assignments/{id}")
async def assignment(request: Request, desk: AtDesk, id: str, whole: bool = False) -> Response:
    details = await desk.details(id)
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
        histories=await desk.histories(),
    )


@router.get("/lessons")
def lessons(request: Request, desk: AtDesk, q: Search = "", page: PageNumber = 1) -> Response:
    return render(request, "lessons", page=desk.overview.lessons(q, page), q=q)


@router.get("/postmortems")
def postmortems(request: Request, desk: AtDesk, state: Progress | None = None, page: PageNumber = 1) -> Response:
    return render(request, "postmortems", page=desk.overview.postmortems(state, page), state=state)


@router.get("/postmortems/{id}")
async def postmortem(request: Request, desk: AtDesk, id: str) -> Response:
    return await asyncio.to_thread(render, request, "postmortem", it=await api.postmortem(desk, id))


@router.get("/trends")
def trends(request: Request, desk: AtDesk, period: Period = Period.WEEK) -> Response:
    return render(request, "trends", it=desk.trends(period), period=period)


@router.get("/assets/{name}")
async def asset(request: Request, name: str) -> Response:
    if name not in ASSETS:
        raise UnknownId(f"There is no asset {name}.")
    # Pages name an asset with a hash of its content.
    cached = {"Cache-Control": "private, max-age=31536000, immutable"}
    return Response(request.app.state.renderer.assets[name], media_type=ASSETS[name], headers=cached)
