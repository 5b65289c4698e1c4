"""Which key goes to which server. A key is never sent to a server that it was not given for."""

import os
from collections.abc import Sequence
from itertools import pairwise
from urllib.parse import urlsplit

from arena.core.errors import InputError
from arena.judges.providers import PROVIDERS, Provider
from arena.judges.spec import names_in

VARIABLE = PROVIDERS["openai"].key_env
_OPENAI = PROVIDERS["openai"].url


def default_urls() -> tuple[str, ...]:
    named = os.environ.get("OPENAI_BASE_URLS") or os.environ.get("OPENAI_BASE_URL")
    return names_in(named or None) or ()


def for_urls(urls: Sequence[str], key_env: str | None) -> dict[str, tuple[str, ...]]:
    """Each URL's keys: OPENAI_API_KEY's for its own servers, and `key_env`'s for the others."""
    homes = {_server(url) for url in (_OPENAI, *default_urls())}
    others = [url for url in urls if _server(url) not in homes]
    keys: dict[str, tuple[str, ...]] = {}
    if len(others) < len(urls):
        own = _from_variable(VARIABLE)
        keys = {_server(_OPENAI): own} | _dealt(default_urls(), own)
    if key_env:
        keys |= _dealt(others or urls, required(key_env))
    return {url: keys.get(_server(url), ()) for url in urls}


def required(variable: str) -> tuple[str, ...]:
    if not (keys := _from_variable(variable)):
        # Some keys would pass for a name, and must not be shown.
        shown = variable if variable.isupper() else "that --key-env or key_env names"
        raise InputError(f"The key is to be in the variable {shown}, which is not set.")
    return keys


def provider_at(url: str) -> Provider | None:
    """The provider whose own address this is."""
    return next((p for p in PROVIDERS.values() if _server(p.url) == _server(url)), None)


def _from_variable(name: str) -> tuple[str, ...]:
    """One key, or several with commas between."""
    keys = tuple(key.strip() for key in os.environ.get(name, "").split(",") if key.strip())
    if not all(key.isascii() and key.isprintable() for key in keys):
        raise InputError(f"{name} holds a character that no key has. Set it again.")
    return keys


def _dealt(urls: Sequence[str], keys: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    """By server, in blocks, as GenArena deals them. One that is left without gets them all."""
    servers = list(dict.fromkeys(map(_server, urls)))
    each, extra = divmod(len(keys), len(servers) or 1)
    starts = [place * each + min(place, extra) for place in range(len(servers) + 1)]
    blocks = [keys[start:end] or keys for start, end in pairwise(starts)]
    return dict(zip(servers, blocks, strict=True))


def _server(url: str) -> str:
    try:
        parts = urlsplit(url.lower())
    except ValueError:
        return url
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].removesuffix(usual_port)}"
