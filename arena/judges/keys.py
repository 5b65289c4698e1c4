"""Which key goes to which server. A key is never sent to a server that it may not be meant for."""

import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

from arena.core.errors import InputError
from arena.judges.spec import JudgeSpec, names_in

VARIABLE = "OPENAI_API_KEY"
_OPENAI = "https://api.openai.com"


def default_urls() -> tuple[str, ...]:
    named = os.environ.get("OPENAI_BASE_URLS") or os.environ.get("OPENAI_BASE_URL")
    return names_in(named or None) or ()


def from_variable(name: str = VARIABLE) -> tuple[str, ...]:
    """One key, or several with commas between."""
    keys = tuple(key.strip() for key in os.environ.get(name, "").split(",") if key.strip())
    if not all(key.isascii() and key.isprintable() for key in keys):
        raise InputError(f"{name} holds a character that no key has. Set it again.")
    return keys


def of_replicas(urls: Sequence[str], keys: Sequence[str]) -> list[Sequence[str]]:
    """Replicas are one judge, so they share its keys, in blocks. One left without gets them all."""
    if len(keys) < len(urls) and _OPENAI in map(_server, urls):  # A panel, without --panel.
        return [keys if _server(url) == _OPENAI else () for url in urls]
    each, extra = divmod(len(keys), len(urls))
    starts = [place * each + min(place, extra) for place in range(len(urls) + 1)]
    return [keys[start:end] or keys for start, end in pairwise(starts)]


def of_panel(urls: Sequence[str], keys: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Each member's keys. Members may be different vendors, so a doubtful key goes to none."""
    servers = list(dict.fromkeys(map(_server, urls)))
    if len(keys) == len(urls):
        return {url: (key,) for url, key in zip(urls, keys, strict=True)}
    if len(servers) == 1:
        return dict.fromkeys(urls, tuple(keys))
    if len(keys) == len(servers):
        return {url: (keys[servers.index(_server(url))],) for url in urls}
    return {url: tuple(keys) if len(keys) == 1 and _is_home(url) else () for url in urls}


def of_file(spec: JudgeSpec, path: Path) -> tuple[str, ...]:
    """A judge file may be someone else's, so its servers get only the key that it asks for."""
    if spec.key_env is None:
        keys = from_variable()
        return keys if len(keys) == 1 and all(map(_is_home, spec.judges)) else ()
    if not (keys := from_variable(spec.key_env)):
        # Some keys would pass for a name, and must not be shown.
        shown = spec.key_env if spec.key_env.isupper() else "that key_env names"
        raise InputError(f"{path} takes its key from the variable {shown}, which is not set.")
    return keys


def _is_home(url: str) -> bool:
    """Whether this is the server that OPENAI_API_KEY belongs to."""
    return _server(url) in map(_server, default_urls() or [_OPENAI])


def _server(url: str) -> str:
    try:
        parts = urlsplit(url.lower())
    except ValueError:
        return url
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
