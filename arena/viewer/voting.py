"""The voting page and its forms. Nothing that it sends names a model or a file."""

from collections.abc import Mapping
from urllib.parse import quote, unquote

from starlette.exceptions import HTTPException
from starlette.responses import Response

from arena.core.errors import printable
from arena.ranking.human import FEWEST_PER_MODEL
from arena.report.exhibits import ShownMedia, is_wide
from arena.viewer.ballots import CHOICES, Ballot, Ballots, Voter
from arena.viewer.visit import Visit

Form = Mapping[str, str]

LONGEST_NAME = 60
_COOKIE = "arena-voter"
_COOKIE_SECONDS = 365 * 24 * 3600
_NOTICES = {
    "voted": "Your last choice was not stored, since that pair already had a vote under your name, "
    "perhaps from another window. The first vote stands. Here is the next pair.",
    "kept": "Nothing was undone, since your votes had changed in another window. The count is now "
    "up to date, and Undo withdraws your latest vote.",
}


def page(visit: Visit) -> Response:
    name = _name(visit)
    if not name or visit.given("rename"):
        return visit.answer("voter", voter=name, longest=LONGEST_NAME)
    voter = _voter(visit)
    progress = _ballots(visit).progress(voter)
    return visit.answer(
        "vote",
        voter=voter,
        progress=progress,
        sections=_sections(progress.ballot) if progress.ballot else None,
        notice=_NOTICES.get(visit.given("notice")),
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
    ballot = _ballots(visit).ballot(form.get("ballot", ""))
    if ballot is None:
        raise HTTPException(
            409,
            "That vote was not stored: the viewer was restarted after it showed the pair, or could "
            "not show all of it. Your earlier votes are safe. Open the voting page for a new pair.",
        )
    stored = _ballots(visit).cast(ballot, choice)
    return visit.redirect("/vote", notice="" if stored else "voted")


def undo(visit: Visit, form: Form) -> Response:
    voted = form.get("voted", "")
    undone = _name(visit) and voted.isdecimal() and _ballots(visit).undo(_voter(visit), int(voted))
    return visit.redirect("/vote", notice="" if undone else "kept")


def _sections(ballot: Ballot) -> list[list[str | ShownMedia]]:
    sections = []
    for section, parts in enumerate(ballot.sections):
        shown: list[str | ShownMedia] = []
        for place, part in enumerate(parts):
            if isinstance(part, str):
                shown.append(part)
            else:
                address = f"/ballot/{ballot.id}/{section}/{place}"
                shown.append(ShownMedia(part.kind, address, "", is_wide(part)))
        sections.append(shown)
    return sections


def _voter(visit: Visit) -> Voter:
    return _ballots(visit).voter(_name(visit), visit.snapshot)


def _name(visit: Visit) -> str:
    return _tidy(unquote(visit.request.cookies.get(_COOKIE, "")))[:LONGEST_NAME]


def _tidy(name: str) -> str:
    return printable(" ".join(name.split()))


def _ballots(visit: Visit) -> Ballots:
    ballots: Ballots = visit.request.app.state.ballots
    return ballots
