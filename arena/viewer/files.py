"""Images and videos over HTTP. An address holds a hash, never a path."""

import re

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response

from arena.report import previews
from arena.viewer.visit import snapshot_for

_SIDES = {"small": 400, "large": 1024}
CLIP_FRAMES = 300
_FOR_GOOD = {"Cache-Control": "private, max-age=31536000, immutable"}


def media(request: Request) -> Response:
    """A file that the database names, in one of its forms."""
    snapshot, form = snapshot_for(request, current=False), request.path_params["form"]
    found = previews.locate(snapshot.catalog, request.path_params["digest"])
    if found is None:
        raise HTTPException(404, "The database names no such file, or it has moved or changed.")
    if form in _SIDES:
        return sent(request, previews.still(found, _SIDES[form]))
    if form == "original":
        if mime := previews.browser_type(found):
            return FileResponse(str(found.path), headers=_FOR_GOOD, media_type=mime)
        return sent(request, previews.lossless(found))
    if form == "clip" and found.kind == "video":
        side = min(_SIDES["large"], max(found.width, found.height))
        return sent(request, previews.clip(found, side, CLIP_FRAMES))
    if form == "overlay" and found.kind == "image" and snapshot.overlay:
        return sent(request, previews.overlaid(snapshot.overlay, snapshot.db, found), {})
    raise HTTPException(404, f"This file has no form {form!r}.")


def sent(
    request: Request, preview: previews.Preview, headers: dict[str, str] = _FOR_GOOD
) -> Response:
    """With ranges, without which browsers cannot seek in a video, and some cannot play it."""
    data, headers = preview.data, {**headers, "Accept-Ranges": "bytes"}
    asked = re.fullmatch(r"bytes=(\d{1,12})-(\d{0,12})", request.headers.get("range", ""))
    if asked:
        first, last = int(asked[1]), min(int(asked[2] or len(data)), len(data) - 1)
        if first <= last:
            headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
            return Response(data[first : last + 1], 206, headers, preview.mime)
    return Response(data, 200, headers, preview.mime)
