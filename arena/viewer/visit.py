"""One request for a page: its snapshot, the addresses it links to, and its answer."""

import math
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from arena.core.errors import InputError
from arena.core.media import Media
from arena.report.exhibits import Exhibit, ShownMedia, is_wide
from arena.report.previews import browser_type, locate
from arena.report.rendering import environment
from arena.storage.contents import StoredOutput
from arena.viewer.live import Live, View
from arena.viewer.snapshot import Snapshot

# Choices that follow the visitor from page to page.
_CARRIED = ("board", "judge", "overlay")
_TEMPLATES = environment(Path(__file__).with_name("templates"))


class NoRunYetError(Exception):
    """The database holds nothing to show so far."""


class Page(NamedTuple):
    """Page `number`, from 1 to `last`; it shows `span` of the `total` items."""

    number: int
    last: int
    total: int
    span: slice


def html(template: str, status: int = 200, /, **values: Any) -> Response:
    return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(values), status)


def snapshot_for(request: Request, current: bool = True) -> Snapshot:
    """What the request's `board` and `judge` name. By default, what the viewer began on."""
    live: Live = request.app.state.live
    board = request.query_params.get("board", "")
    try:
        snapshot = live.snapshot(View(board), current)
    except InputError as error:
        raise HTTPException(404 if board else 503, str(error)) from None
    if snapshot is not None and (wanted := request.query_params.get("judge")):
        named = [each for each in snapshot.rankings if each.fingerprint.startswith(wanted)]
        if len(named) != 1:
            raise HTTPException(404, f"This board has no judge with the code {wanted!r}.")
        if named[0].fingerprint != snapshot.ranking.fingerprint:
            snapshot = live.snapshot(View(board, named[0].fingerprint), current)
    if snapshot is None:
        raise NoRunYetError
    return snapshot


class Visit:
    """`snapshot` is what the page shows: the `overall` one, or that of a criterion's judge."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.snapshot = self.overall = snapshot_for(request)
        if criterion := self.given("criterion"):
            if criterion not in (criteria := self.overall.ranking.criteria):
                raise HTTPException(404, f"This board has no criterion {criterion!r}.")
            view = View(self.given("board"), criteria[criterion])
            self.snapshot = request.app.state.live.snapshot(view)
        self._carried = {name: self.given(name) for name in _CARRIED}

    def given(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    def url(self, path: str, **query: object) -> str:
        """An address on this board and under this judge. Empty values are left out."""
        kept = {name: value for name, value in (self._carried | query).items() if value}
        return f"{path}?{urlencode(kept)}" if kept else path

    def battle_url(self, a: StoredOutput | Exhibit, b: StoredOutput | Exhibit, prompt: str) -> str:
        match = {"a": a.model, "b": b.model, "sample_a": a.sample, "sample_b": b.sample}
        return self.url("/battle", prompt=prompt, criterion=self.given("criterion"), **match)

    def here(self, **changes: object) -> str:
        """This view with some choices changed."""
        return self.url(self.request.url.path, **{**self.request.query_params, **changes})

    def page(self, total: int, size: int) -> Page:
        """A page past the end gives the last one, since lists shrink as well as grow."""
        asked = self.given("page") or "1"
        if not (asked.isdecimal() and len(asked) < 10):
            raise HTTPException(400, f"The page is {asked!r}. Give a whole number.")
        last = max(1, math.ceil(total / size))
        number = min(last, max(1, int(asked)))
        return Page(number, last, total, slice((number - 1) * size, number * size))

    def thumbnail(self, media: Media) -> ShownMedia:
        """For lists: no file is touched until the browser asks for it."""
        if media.kind == "video":
            return ShownMedia("poster", self._address(media, "small"), "", is_wide(media))
        return self._image(media, "small")

    def in_full(self, media: Media) -> ShownMedia:
        found = locate(self.snapshot.catalog, media.digest)
        if found is None:
            return ShownMedia("lost")
        if media.kind == "image":
            return self._image(media, "large")
        original, clip = self._address(media, "original"), self._address(media, "clip")
        if not (browser_type(found) or "").startswith("image/"):
            return ShownMedia("video", original, clip, is_wide(media))
        if find_spec("av"):  # Only as a video can a GIF be paused, or played with the others.
            return ShownMedia("video", clip, "", is_wide(media))
        return ShownMedia("image", original, original, is_wide(media))

    def answer(self, template: str, **values: Any) -> Response:
        snapshot, problem = self.snapshot, self.request.app.state.live.problem
        values |= {"snapshot": snapshot, "analysis": snapshot.analysis, "problem": problem}
        return html(template, visit=self, **values)

    def _image(self, media: Media, size: str) -> ShownMedia:
        overlay = self.snapshot.overlay
        if self.given("overlay") and overlay and media.digest in overlay.digests:
            drawn = self._address(media, "overlay")
            return ShownMedia("image", drawn, drawn, is_wide(media))
        address, original = self._address(media, size), self._address(media, "original")
        return ShownMedia("image", address, original, is_wide(media))

    def _address(self, media: Media, form: str) -> str:
        return f"/media/{media.digest}/{form}"
