"""The voting page and its forms. Nothing that it sends names a model or a file."""

from collections.abc import Mapping
from urllib.parse import quote, unquote

from starlette.exceptions import HTTPException
from starlette.responses import Response

from arena.core.errors import printable
from arena.ranking.human import FEWEST_PER_MODEL
from arena.report.exhibits import Shown, is_wide
from arena.viewer.ballots import CHOICES, Ballot, Ballots
from arena.viewer.visit import Visit

Form = Mapping[str, str]

LONGEST_NAME = 60
_COOKIE = "arena-voter"
_COOKIE_SECONDS = 365 * 24 * 3600


def page(visit: Visit) -> Response:
    voter = _voter(visit)
    if not voter or visit.given("rename"):
        return visit.answer("voter", voter=voter, longest=LONGEST_NAME)
    desk = _ballots(visit).desk(visit.snapshot, voter)
    ballot = desk.ballot
    return visit.answer(
        "vote",
        voter=voter,
        voted=len(desk.voted),
        ballot_id=ballot.vote.id if ballot else None,
        sections=_sections(ballot) if ballot else None,
        fewest=FEWEST_PER_MODEL,
    )


def sign_in(visit: Visit, form: Form) -> Response:
    name = _tidy(form.get("voter", ""))
    if not 0 < len(name) <= LONGEST_NAME:
        raise HTTPException(400, f"Give a name of 1 to {LONGEST_NAME} characters.")
    response = visit.redirect("/vote")
    response.set_cookie(_COOKIE, quote(name, ""), _COOKIE_SECONDS, httponly=True, samesite="lax")
    return response


def cast(visit: Visit, form: Form) -> Response:
    choice = form.get("choice")
    if choice not in CHOICES:
        raise HTTPException(400, f"The choice is {choice!r}. Use one of: {', '.join(CHOICES)}.")
    if not _ballots(visit).cast(form.get("ballot", ""), choice):
        raise HTTPException(
            409,
            "That vote was not stored, since the viewer was restarted after it showed the pair. "
            "Your earlier votes are safe. Open the voting page for a new pair.",
        )
    return visit.redirect("/vote")


def undo(visit: Visit, form: Form) -> Response:
    voted = form.get("voted", "")
    if (voter := _voter(visit)) and voted.isdecimal():
        _ballots(visit).undo(visit.snapshot, voter, int(voted))
    return visit.redirect("/vote")


def _sections(ballot: Ballot) -> list[list[str | Shown]]:
    return [
        [
            part
            if isinstance(part, str)
            else Shown(part.kind, f"/ballot/{ballot.vote.id}/{section}/{place}", "", is_wide(part))
            for place, part in enumerate(parts)
        ]
        for section, parts in enumerate(ballot.sections)
    ]


def _voter(visit: Visit) -> str:
    return _tidy(unquote(visit.request.cookies.get(_COOKIE, "")))[:LONGEST_NAME]


def _tidy(name: str) -> str:
    return printable(" ".join(name.split()))


def _ballots(visit: Visit) -> Ballots:
    ballots: Ballots = visit.request.app.state.ballots
    return ballots
