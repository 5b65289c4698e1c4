"""Keeping keys out of what is stored and shown."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

HIDDEN = "***"

_SECRET_NAME = re.compile(
    r"(?i)(key|(?<!stop_)(?<![be]os_)token|secret"
    r"|passw(or)?d|auth(orization)?|credentials?|cookie)$"
)
# A service may take its key under any name, so text is shown only in fields known to hold none.
_PLAIN_FIELDS = frozenset(
    {"reasoning_effort", "effort", "thinking_level", "verbosity", "type", "service_tier", "stop"}
    | {"order", "only", "ignore", "sort", "quantizations"}
)


def is_secret(name: str) -> bool:
    """Whether a field or header of this name signs in, and so has no say in a verdict."""
    return _SECRET_NAME.search(name) is not None


def without_secrets(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A judge's settings as they may be stored and shown."""
    if "extra_body" not in settings:
        return dict(settings)
    return {**settings, "extra_body": _masked(settings["extra_body"], "")}


def unsigned(body: Any) -> Any:
    """A request's JSON without the fields that sign in."""
    if isinstance(body, dict):
        return {name: unsigned(value) for name, value in body.items() if not is_secret(name)}
    return [unsigned(value) for value in body] if isinstance(body, list) else body


def hidden_texts(body: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each text that `without_secrets` hides in a request's JSON, after its field's name."""
    if isinstance(body, dict):
        for inner, value in body.items():
            yield from hidden_texts(value, name if is_secret(name) else inner)
    elif isinstance(body, list):
        for value in body:
            yield from hidden_texts(value, name)
    elif isinstance(body, str) and name not in _PLAIN_FIELDS:
        yield name, body


def _masked(value: Any, name: str) -> Any:
    if is_secret(name):
        return HIDDEN
    if isinstance(value, dict):
        return {inner: _masked(item, inner) for inner, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, name) for item in value]
    return HIDDEN if isinstance(value, str) and name not in _PLAIN_FIELDS else value
