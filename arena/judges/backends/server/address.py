"""Where a server is and how to sign in. No secret leaves this module but in a request."""

import base64
import ipaddress
import itertools
import os
import urllib.request
from collections.abc import Sequence
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from arena.core.errors import InputError

# Shorter keys are placeholders such as "x" or "EMPTY", and hiding those would only garble text.
_SHORTEST_IN_ERRORS, _SHORTEST_IN_REPLIES = 4, 8


class Address:
    """A base URL with its keys. `str()` of it is safe to show.

    model: the name after `#`, if any.
    bases: where the API may be, likeliest first, since users write `/v1` or leave it out.
    """

    def __init__(self, url: str, keys: Sequence[str] = ()) -> None:
        try:
            parts = urlsplit(url)
            host, _ = parts.hostname, parts.port
        except ValueError:
            host = None
        if not host or " " in url:
            raise InputError(
                "A judge's URL has no valid host and port. Write it as http://127.0.0.1:8000/v1."
            )
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        self._shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
        self.bases = [self._shown]
        if not path.endswith("/v1"):
            self.bases.insert(1 if path else 0, f"{self._shown}/v1")
        self.query = f"?{parts.query}" if parts.query else ""
        self.model = unquote(parts.fragment) or None
        self.proxy = _proxy(parts.scheme, host)

        secrets = [*keys, *(value for _, value in parse_qsl(parts.query)), parts.query]
        signatures = [f"Bearer {key}" for key in keys]
        if parts.username is not None:
            user, password = unquote(parts.username), unquote(parts.password or "")
            token = base64.b64encode(f"{user}:{password}".encode()).decode()
            secrets += [password or user, token]
            signatures = [f"Basic {token}"]
        if self.proxy:
            secrets.append(urlsplit(self.proxy).password or "")
        spelt = {form for s in secrets for form in (s, quote(s, safe=""), s.replace("/", r"\/"))}
        self._secrets = sorted(spelt, key=len, reverse=True)
        self._signatures = itertools.cycle(signatures)

    def __str__(self) -> str:
        return self._shown

    def headers(self) -> dict[str, str]:
        """The next request's headers. Several keys are used in turn."""
        headers = {"Content-Type": "application/json"}
        if signature := next(self._signatures, None):
            headers["Authorization"] = signature
        return headers

    def redact(self, text: str, *, reply: bool = False) -> str:
        """Hide the secrets in an error or, with `reply`, in what a model wrote."""
        for secret in self._secrets:
            if len(secret) >= (_SHORTEST_IN_REPLIES if reply else _SHORTEST_IN_ERRORS):
                text = text.replace(secret, "***")
        return text


def addresses(urls: Sequence[str]) -> list[Address]:
    """Deal the keys of OPENAI_API_KEY in blocks, as GenArena does. A URL with none gets all."""
    keys = [key.strip() for key in os.environ.get("OPENAI_API_KEY", "").split(",") if key.strip()]
    if not all(key.isascii() and key.isprintable() for key in keys):
        raise InputError("OPENAI_API_KEY holds a character that no key has. Set it again.")
    each, extra = divmod(len(keys), len(urls))
    left = iter(keys)
    blocks = [list(itertools.islice(left, each + (i < extra))) for i in range(len(urls))]
    return [Address(url, block or keys) for url, block in zip(urls, blocks, strict=True)]


def _proxy(scheme: str, host: str) -> str | None:
    """Looked up once: aiohttp's own `trust_env` takes a thread for every request."""
    try:
        local = ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = host == "localhost"
    if local or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(scheme)
