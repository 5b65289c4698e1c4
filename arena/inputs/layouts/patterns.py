"""Layout patterns, such as `{model}/{id}/samples/{sample}.png`, and the paths that fit them."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

from arena.core.errors import InputError, listed
from arena.inputs.cells import MEDIA_SUFFIXES
from arena.inputs.columns import text_of
from arena.inputs.layouts.listing import TEXT_SUFFIXES
from arena.inputs.layouts.per_model import TABLE_SUFFIXES

FIELDS = ("model", "id", "prompt", "sample")
SUFFIXES = MEDIA_SUFFIXES | TEXT_SUFFIXES | frozenset(TABLE_SUFFIXES)

# The value of each field in one path.
Reading = dict[str, str]

_ANY_DEPTH = 4  # The folders that `**` may stand for.


class Pattern:
    """A path with fields. `*` is any part of a name, and `**` any number of folders.

    A field that appears twice has the same value in both places. `suffix` is empty where the
    pattern ends in `.*` or names none.
    """

    def __init__(self, text: str, fields: Collection[str] = FIELDS) -> None:
        self.text = text
        path = text.strip().replace("\\", "/").removeprefix("./")
        stem, suffix = os.path.splitext(path)
        known = suffix.lower() in SUFFIXES
        self.suffix = suffix.lower() if known else ""
        self.names = (stem if known or suffix == ".*" else path).split("/")
        self._tokens = [tuple(re.findall(r"\{[^{}]*\}|\*+|[^{*]+|\{", n)) for n in self.names]
        self.fields = set(re.findall(r"\{([^{}]*)\}", path))
        if unknown := sorted(self.fields - set(fields)):
            raise InputError(
                f"The layout {text} has the field {{{unknown[0]}}}. Use "
                f"{listed([f'{{{field}}}' for field in FIELDS])}, and * for the rest."
            )
        if "}{" in path:
            raise InputError(f"In the layout {text}, put the text between two fields that touch.")
        if path.startswith("/") or ".." in self.names:
            raise InputError(f"The layout {text} must be a path under OUTPUTS. Shorten it.")

    @property
    def depth(self) -> int:
        """How many folders a path that fits may have."""
        return len(self.names) - 1 + (_ANY_DEPTH - 1) * self.names.count("**")

    def readings(self, file: str) -> list[Reading]:
        """Every way in which the path fits, but for its suffix. The likeliest is first.

        `{id}_{sample}` fits `a_b_0` in two ways, and only the prompts can say which is meant.
        """
        stem = os.path.splitext(file.removesuffix(".gz"))[0]
        found = list(_fits(self._tokens, stem.split("/"), {}))
        if len(found) > 1:
            found.sort(key=lambda r: (len(r.get("sample", "")), -len(r.get("id", ""))))
        return found


def _fits(
    pattern: Sequence[tuple[str, ...]], names: Sequence[str], known: Reading
) -> Iterator[Reading]:
    if not pattern or not names:
        if not pattern and not names:
            yield known
    elif pattern[0] == ("**",) and len(pattern) > 1:
        for skipped in range(len(names)):
            yield from _fits(pattern[1:], names[skipped:], known)
    else:
        for values in _splits(pattern[0], names[0]):
            reading = dict(known)
            if all(reading.setdefault(field, value) == value for field, value in values):
                yield from _fits(pattern[1:], names[1:], reading)


@lru_cache(maxsize=1 << 16)
def _splits(tokens: tuple[str, ...], name: str) -> tuple[tuple[tuple[str, str], ...], ...]:
    """Each way to divide one name among the tokens, as the (field, value) pairs that it gives."""
    if not tokens:
        return () if name else ((),)
    token, rest = tokens[0], tokens[1:]
    is_field = token.startswith("{") and token.endswith("}")
    if not is_field and token[0] != "*":
        return _splits(rest, name[len(token) :]) if name.startswith(token) else ()
    ends = range(len(name), is_field - 1, -1) if rest else [len(name)] * (len(name) >= is_field)
    ways = (
        ((token[1:-1], text_of(name[:end])), *others) if is_field else others
        for end in ends
        if not rest or rest[0][0] in "{*" or name.startswith(rest[0], end)
        for others in _splits(rest, name[end:])
    )
    return tuple(dict.fromkeys(ways))
