"""The ballot page and its forms: under /vote for anyone, and under /rate/TOKEN for a study's rater.

Nothing that they send names a model, a board or a file.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote, unquote, urlencode

from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from arena.core.errors import InputError, MediaError, printable
from arena.core.media import Media
from arena.report import previews
from arena.report.exhibits import ShownMedia, is_wide
from arena.viewer import files
from arena.viewer.ballot_box import BallotBox
from arena.viewer.ballots import Ballot, Ballots, MatchDraw, next_two
from arena.viewer.live import View
from arena.viewer.visit import Visit, html, snapshot_for

Form = Mapping[str, str]

_CHOICES = ("left", "right", "tie", "both_bad")
_LONGEST_NAME = 60
_LARGEST = {"image": 2048, "video": 1024}
_COOKIE = "arena-voter"
_COOKIE_SECONDS = 365 * 24 * 3600
_NOTICES = {
    "voted": "Your last choice was not stored, since you had already voted on that pair. The first "
    "vote stands.",
    "kept": "Nothing was undone, since the name or the votes had changed in another window.",
}


def address(request: Request, action: str = "", **query: str) -> str:
    """Of this person's ballots. A voter must not land on another board."""
    token = request.path_params.get("token")
    kept = {name: request.query_params.get(name) for name in View._fields} | query
    asked = urlencode({name: value for name, value in kept.items() if value})
    home = f"/rate/{quote(token, '')}" if token else "/vote"
    return f"{home}{action}?{asked}".removesuffix("?")


def page(request: Request) -> Response:
    is_rater, name = "token" in request.path_params, _name(request)
    if not is_rater and (not name or request.query_params.get("rename")):
        return Visit(request).answer("voter", voter=name, longest=_LONGEST_NAME)
    ballots = _ballots(request)
    voted = _box(request).voted(ballots)
    remaining = ballots.remaining(voted)
    ballot, following, *_ = *next_two(ballots, remaining), None, None
    response = html(
        "ballot",
        static="/rate/static",
        address=lambda *action, **query: address(request, *action, **query),
        ballots=ballots,
        voted=list(voted.values()),
        remaining=len(remaining),
        ballot=ballot,
        sections=_sections(request, ballot) if ballot else None,
        shown=time.time(),
        notice=_NOTICES.get(request.query_params.get("notice", "")),
    )
    if following:
        response.background = BackgroundTask(_draw_ahead, following)
    return response


def sign_in(request: Request, form: Form) -> Response:
    name = _tidy(form.get("voter", ""))
    if not 0 < len(name) <= _LONGEST_NAME:
        raise HTTPException(400, f"Give a name of 1 to {_LONGEST_NAME} characters.")
    response = RedirectResponse(address(request), 303)
    response.set_cookie(_COOKIE, quote(name, ""), _COOKIE_SECONDS, httponly=True, samesite="lax")
    return response


def cast(request: Request, form: Form) -> Response:
    choice = form.get("choice", "")
    if choice not in _CHOICES:
        raise HTTPException(400, f"The choice is {choice!r}. Use one of: {', '.join(_CHOICES)}.")
    ballots = _ballots(request)
    ballot = ballots.ballot(form.get("ballot", ""))
    if ballot is None:
        raise HTTPException(
            409,
            "That vote was not stored: the pair has changed, or your name has in another window. "
            "Your earlier votes are safe.",
        )
    sides = {"left": "a", "right": "b"} if ballot.vote.a_first else {"left": "b", "right": "a"}
    vote = replace(ballot.vote, label=sides.get(choice, choice), seconds=_seconds(form))
    stored = _box(request).cast(ballots, ballot.id, vote)
    return RedirectResponse(address(request, notice="" if stored else "voted"), 303)


def undo(request: Request, form: Form) -> Response:
    undone = _box(request).undo(_ballots(request), form.get("vote", ""))
    return RedirectResponse(address(request, notice="" if undone else "kept"), 303)


def media(request: Request) -> Response:
    ballot = _ballots(request).ballot(request.path_params["ballot"])
    place = request.path_params["section"], request.path_params["place"]
    if ballot is None or place not in _media(ballot):
        raise HTTPException(404, "Its file has changed or is damaged.")
    try:
        return files.sent(request, _drawn(ballot, place))
    except MediaError:
        _box(request).forget_studies()
        raise


def _media(ballot: Ballot) -> dict[tuple[int, int], Media]:
    """By section and place."""
    found: dict[tuple[int, int], Media] = {}
    for section, parts in enumerate(ballot.sections):
        found |= {(section, n): part for n, part in enumerate(parts) if isinstance(part, Media)}
    return found


def _drawn(ballot: Ballot, place: tuple[int, int]) -> previews.Preview:
    """Both sides are encoded afresh at one size, as format, metadata or size could name a model."""
    every = _media(ballot)
    part, is_output = every[place], place[0] > 0
    beside = [each for (section, _), each in every.items() if section] if is_output else [part]
    side = min(max(max(each.width, each.height) for each in beside), _LARGEST[part.kind])
    if part.kind == "video":
        return previews.clip(part, side, files.CLIP_FRAMES)
    return previews.still(part, side, True)


def _draw_ahead(ballot: Ballot) -> None:
    """While the person looks at the ballot before it. A failure shows when its turn comes."""
    with suppress(InputError):
        for place in _media(ballot):
            _drawn(ballot, place)


def _sections(request: Request, ballot: Ballot) -> list[list[str | ShownMedia]]:
    sections: list[list[str | ShownMedia]] = [[], [], []]
    for section, parts in enumerate(ballot.sections):
        for place, part in enumerate(parts):
            if isinstance(part, str):
                sections[section].append(part)
            else:
                source = address(request, f"/ballot/{ballot.id}/{section}/{place}")
                sections[section].append(ShownMedia(part.kind, source, "", is_wide(part)))
    return sections


def _seconds(form: Form) -> float | None:
    """Since the page was sent, which its form tells."""
    try:
        seconds = time.time() - float(form.get("shown", ""))
    except ValueError:
        return None
    return round(seconds, 2) if 0 <= seconds < _COOKIE_SECONDS else None


def _ballots(request: Request) -> Ballots:
    if "token" not in request.path_params:
        if not (name := _name(request)):
            raise HTTPException(409, "This browser has no name to vote under. Give one first.")
        return MatchDraw(name, snapshot_for(request, current=False))
    found = _box(request).study_list(request.path_params["token"])
    if found is None:
        raise HTTPException(404, "This link is not known. Check that you have all of it.")
    return found


def _name(request: Request) -> str:
    return _tidy(unquote(request.cookies.get(_COOKIE, "")))[:_LONGEST_NAME]


def _tidy(name: str) -> str:
    return printable(" ".join(name.split()))


def _box(request: Request) -> BallotBox:
    box: BallotBox = request.app.state.box
    return box
