"""Where a server is and how to sign in. No secret leaves this module but in a request."""

import base64
import itertools
import json
import urllib.request
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from arena.core.errors import InputError
from arena.core.hosts import is_loopback
from arena.core.secrets import HIDDEN, hidden_texts, is_secret
from arena.judges import keys
from arena.judges.providers import Provider
from arena.judges.spec import JudgeSpec

# Shorter keys are placeholders such as "x" or "EMPTY", and hiding those would only garble text.
_SHORTEST_IN_ERRORS, _SHORTEST_IN_REPLIES = 4, 8
_NO_OPTIONS = JudgeSpec()


class Address:
    """A base URL with its keys. `str()` of it is safe to show.

    model: the name after `#`, if any.
    bases: where the API may be, likeliest first, since users write `/v1` or leave it out.
    provider: the service that is there, or None for a server that has to be probed.
    """

    def __init__(
        self,
        url: str,
        own_keys: Sequence[str] = (),
        spec: JudgeSpec = _NO_OPTIONS,
        provider: Provider | None = None,
    ) -> None:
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
        self.provider = provider
        self.bases = [self._shown]
        if not (path.endswith("/v1") or (provider and path)):
            self.bases.insert(1 if path else 0, f"{self._shown}/v1")
        self.query = f"?{parts.query}" if parts.query else ""
        self.model = unquote(parts.fragment) or None
        self.is_local = is_loopback(host)
        # Looked up once: aiohttp's own `trust_env` takes a thread for every request.
        direct = self.is_local or urllib.request.proxy_bypass(host)
        self.proxy = None if direct else urllib.request.getproxies().get(parts.scheme)
        self.key_advice = _key_advice(spec, bool(own_keys))
        self._headers = {"Content-Type": "application/json", **dict(spec.headers or ())}

        secrets = [*own_keys, *(value for _, value in parse_qsl(parts.query)), parts.query]
        fields = [*(spec.headers or ()), *hidden_texts(json.loads(spec.extra_body or "{}"))]
        secrets += [text.removeprefix("Bearer ") for name, text in fields if is_secret(name)]
        header = spec.key_header or "Authorization"
        scheme = "Bearer " if header.lower() == "authorization" else ""
        signatures = [{header: scheme + key} for key in own_keys]
        if parts.username is not None:
            user, password = unquote(parts.username), unquote(parts.password or "")
            token = base64.b64encode(f"{user}:{password}".encode()).decode()
            secrets += [password or user, token]
            signatures = [{"Authorization": f"Basic {token}"}]
        if self.proxy:
            secrets.append(urlsplit(self.proxy).password or "")
        self._in_replies = _spellings(secrets, _SHORTEST_IN_REPLIES)
        # A field of any name may hold a key, but it may also hold words that a reply needs.
        self._in_errors = _spellings([*secrets, *(text for _, text in fields)], _SHORTEST_IN_ERRORS)
        self._signatures = itertools.cycle(signatures)

    def __str__(self) -> str:
        return self._shown

    def headers(self) -> dict[str, str]:
        """The next request's headers. Several keys are used in turn."""
        return self._headers | next(self._signatures, {})

    def redact(self, text: str, *, reply: bool = False) -> str:
        """Hide the secrets in an error or, with `reply`, in what a model wrote."""
        for secret in self._in_replies if reply else self._in_errors:
            text = text.replace(secret, HIDDEN)
        return text


def addresses(spec: JudgeSpec) -> list[Address]:
    if spec.keys is None:
        dealt = keys.for_urls(spec.judges, spec.key_env)
    else:
        dealt = dict.fromkeys(spec.judges, spec.keys)
    return [Address(url, dealt[url], spec, keys.provider_at(url)) for url in spec.judges]


def address_of(provider: Provider, spec: JudgeSpec) -> Address:
    key_env = spec.key_env or provider.key_env
    spec = replace(spec, key_env=key_env, key_header=spec.key_header or provider.key_header)
    return Address(provider.base_url(), keys.required(key_env), spec, provider)


def _spellings(secrets: Sequence[str], shortest: int) -> list[str]:
    """The ways in which a server may echo them, the longest first."""
    spelt = {form for s in secrets for form in (s, quote(s, safe=""), s.replace("/", r"\/"))}
    return sorted((form for form in spelt if len(form) >= shortest), key=len, reverse=True)


def _key_advice(spec: JudgeSpec, has_key: bool) -> str:
    if has_key:
        return f"Check {spec.key_env or keys.VARIABLE}."
    return (
        f"It was sent no key. {keys.VARIABLE} goes only to OpenAI and to OPENAI_BASE_URL(S). For "
        "another server, name the variable that holds its key: --key-env VARIABLE."
    )
