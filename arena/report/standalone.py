"""A page as one file, which holds its own style, script, pictures and videos."""

import base64
import hashlib

from markupsafe import Markup

from arena.core.media import Media
from arena.report import previews
from arena.report.exhibits import ShownMedia, is_wide
from arena.report.rendering import STATIC, environment

_VIDEO_SIDE, _VIDEO_FRAMES = 320, 72


def standalone(template: str, **content: object) -> str:
    style = "".join((STATIC / name).read_text("utf-8") for name in ("base.css", "evidence.css"))
    script = (STATIC / "page.js").read_text("utf-8")
    icon = _address((STATIC / "icon.svg").read_bytes(), "image/svg+xml")
    # With this policy the browser loads nothing from elsewhere and runs only our script.
    policy = (
        f"default-src 'none'; img-src data:; media-src data:; style-src {_hash(style)}; "
        f"script-src {_hash(script)}; base-uri 'none'; form-action 'none'"
    )
    head = {"style": Markup(style), "script": Markup(script), "icon": icon, "policy": policy}
    return environment().get_template(template).render(**content, **head)


def embedded(media: Media, longest: int) -> ShownMedia:
    """An image of at most `longest` pixels, or a small copy of a video."""
    if media.kind == "video":
        side = min(_VIDEO_SIDE, max(media.width, media.height))
        preview = previews.clip(media, side, _VIDEO_FRAMES)
    else:
        preview = previews.still(media, longest)
    return ShownMedia(media.kind, _address(*preview), wide=is_wide(media))


def _address(data: bytes, mime: str) -> str:
    return f"data:{mime};base64,{base64.b64encode(data).decode()}"


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
