"""The viewer's routes, and its error pages."""

from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import parse_qsl, urlencode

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
from arena.storage.database import is_running
from arena.viewer import files, pages, voting
from arena.viewer.ballots import Ballots
from arena.viewer.guards import Access, Guard
from arena.viewer.live import Live, View
from arena.viewer.visit import NoRunYetError, Visit, html, snapshot_for

_FORM_BYTES = 4096


def make_app(live: Live, access: Access) -> ASGIApp:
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
            _page("/vote", voting.page),
            _form("/vote/name", voting.sign_in),
            _form("/vote/cast", voting.cast),
            _form("/vote/undo", voting.undo),
            Route("/state", _state),
            Route("/media/{digest}/{form}", files.media),
            Route("/ballot/{ballot}/{section:int}/{place:int}", files.ballot_media),
            Mount("/static", StaticFiles(directory=STATIC, packages=[("arena.viewer", "static")])),
        ],
        exception_handlers={HTTPException: _trouble, InputError: _trouble, NoRunYetError: _waiting},
    )
    app.state.live, app.state.ballots = live, Ballots(live)
    return Guard(app, access)


def _page(path: str, show: Callable[[Visit], Response]) -> Route:
    def endpoint(request: Request) -> Response:
        return show(Visit(request))

    return Route(path, endpoint)


def _form(path: str, act: Callable[[Visit, voting.Form], Response]) -> Route:
    async def endpoint(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > _FORM_BYTES:
                raise HTTPException(413, "The form is too long.")
        form = dict(parse_qsl(body.decode(errors="replace")))
        return await run_in_threadpool(lambda: act(Visit(request), form))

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


def _waiting(request: Request, _: Exception) -> Response:
    return html("waiting", db=request.app.state.live.db.name)


def _trouble(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
        if message == HTTPStatus(status).phrase:
            message = "The viewer has no such page."
    elif isinstance(error, MediaError):
        # Its message holds the file's path, which on a ballot would name the model.
        status, message = 404, "This file has changed or is damaged."
    else:
        status, message = 503, str(error)
    titles = {404: "Not found", 409: "The vote was not stored", 503: "That did not work"}
    title = titles.get(status, "Something is wrong with this request")
    voting = request.url.path.startswith("/vote")
    # A voter who is sent back must not land on another board.
    kept = {name: value for name, value in request.query_params.items() if name in View._fields}
    back = f"/vote?{urlencode(kept)}".removesuffix("?") if voting and status != 404 else "/"
    return html("trouble", status, title=title, message=message, back=back)
