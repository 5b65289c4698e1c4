"""The viewer's routes, and its error pages."""

import logging
from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from arena.core.errors import InputError, MediaError
from arena.report.rendering import STATIC
from arena.storage.browse import load_progress
from arena.storage.database import BusyError, is_running
from arena.storage.sql import release_memory
from arena.storage.studies import load_studies
from arena.viewer import files, pages, voting
from arena.viewer.access import Access
from arena.viewer.ballot_box import BallotBox
from arena.viewer.guards import Guard
from arena.viewer.live import Live
from arena.viewer.visit import NoRunYetError, Visit, html, snapshot_for

log = logging.getLogger(__name__)

_FORM_BYTES = 4096
# A rater's own token is in the path, and opens only what lies under it.
_RATERS = "/rate/"


def make_app(live: Live, access: Access) -> ASGIApp:
    static = StaticFiles(directory=STATIC, packages=[("arena.viewer", "static")])
    app = Starlette(
        routes=[
            _page("/", pages.leaderboard),
            _page("/boards", pages.boards),
            _page("/findings", pages.findings),
            _page("/categories", pages.categories),
            _page("/model", pages.model),
            _page("/battles", pages.battles),
            _page("/battle", pages.battle),
            _page("/prompts", pages.prompts),
            _page("/prompt", pages.prompt),
            _page("/agreement", pages.agreement),
            _page("/method", pages.method),
            Route("/studies", _studies),
            Route("/state", _state),
            Route("/media/{digest}/{form}", files.media),
            Mount("/static", static),
            Mount("/rate/static", static),
            _form("/vote/name", voting.sign_in),
            *_ballot_routes("/vote"),
            *_ballot_routes("/rate/{token}"),
        ],
        exception_handlers={HTTPException: _trouble, InputError: _trouble, NoRunYetError: _waiting},
    )
    app.state.live, app.state.box = live, BallotBox(live.db)
    return Guard(app, access, unguarded=(_RATERS,))


def _ballot_routes(home: str) -> list[Route]:
    return [
        Route(home, voting.page),
        _form(f"{home}/cast", voting.cast),
        _form(f"{home}/undo", voting.undo),
        Route(home + "/ballot/{ballot}/{section:int}/{place:int}", voting.media),
    ]


def _page(path: str, show: Callable[[Visit], Response]) -> Route:
    def endpoint(request: Request) -> Response:
        try:
            return show(Visit(request))
        finally:
            release_memory()

    return Route(path, endpoint)


def _form(path: str, act: Callable[[Request, voting.Form], Response]) -> Route:
    async def endpoint(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > _FORM_BYTES:
                raise HTTPException(413, "The form is too long.")
        form = dict(parse_qsl(body.decode(errors="replace")))
        return await run_in_threadpool(act, request, form)

    return Route(path, endpoint, methods=["POST"])


def _state(request: Request) -> Response:
    """What an open page asks every few seconds."""
    live: Live = request.app.state.live
    try:
        revision = snapshot_for(request).revision.tag
    except NoRunYetError:
        revision = ""
    state = {"revision": revision, "running": is_running(live.db), "problem": live.problem}
    return JSONResponse(state)


def _studies(request: Request) -> Response:
    db = request.app.state.live.db
    studies = load_studies(db)
    progress = load_progress(db) if studies else {}
    return html("studies", studies=studies, progress=progress, home=str(request.base_url))


def _waiting(request: Request, _: Exception) -> Response:
    return html("waiting", db=request.app.state.live.db.name)


def _trouble(request: Request, error: Exception) -> Response:
    is_voting = request.url.path.startswith(("/vote", _RATERS))
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
        if message == HTTPStatus(status).phrase:
            message = "The viewer has no such page."
    elif is_voting:
        log.warning("%s", error)  # It may hold a file's path, which would name the model.
        status, message = 503, "This pair cannot be shown. Tell whoever asked you to vote."
        if isinstance(error, BusyError) or request.method == "POST":
            message = "The votes cannot be reached just now. Your earlier ones are safe. Try again."
    elif isinstance(error, MediaError):
        status, message = 404, "This file has changed or is damaged."
    else:
        status, message = 503, str(error)
    titles = {404: "Not found", 503: "That did not work"}
    title = titles.get(status, "Something is wrong with this request")
    if request.url.path.endswith("/cast"):
        title = "The vote was not stored"
    back = voting.address(request) if is_voting else "/"
    if request.url.path.startswith(_RATERS) and (status == 404 or not request.path_params):
        back = ""
    return html("trouble", status, static="/rate/static", title=title, message=message, back=back)
