"""Layout patterns, such as `{model}/{id}/samples/{sample}.png`, and the paths that fit them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple

from arena.core.errors import InputError
from arena.core.media import MEDIA_SUFFIXES
from arena.core.memory import collector_paused
from arena.inputs.layouts.folders import Home
from arena.inputs.layouts.listing import TEXT_SUFFIXES
from arena.inputs.values import text_of

TABLE_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
FOLDERS = "**"  # Also the field that holds the folders which it stood for.

_SUFFIXES = MEDIA_SUFFIXES | TEXT_SUFFIXES | frozenset(TABLE_SUFFIXES)
_OWN_FIELDS = ("model", "id", "prompt", "sample", "part")

# The value of each field in one path.
Fields = dict[str, str]


class Found(NamedTuple):
    """A file that fits a pattern in these ways, the likeliest first. Files may share `ways`."""

    path: str
    home: str  # The name of the Home that it lies in.
    ways: list[Fields]

    def model(self, way: Fields | None = None) -> str:
        """By this way, or by the likeliest."""
        return (self.ways[0] if way is None else way).get("model", self.home)


class Pattern:
    """A path with fields. `*` is any part of a name, and `**` any number of folders.

    A field that appears twice has the same value in both places. `suffix` is empty where the
    pattern ends in `.*` or names none. `columns` are the fields that name a column of the prompts.
    """

    def __init__(self, text: str) -> None:
        path = text.strip().replace("\\", "/").removeprefix("./")
        stem, suffix = os.path.splitext(path)
        known = suffix.lower() in _SUFFIXES
        self.suffix = suffix.lower() if known else ""
        self.names = (stem if known or suffix == ".*" else path).split("/")
        self._tokens = tuple(tuple(re.findall(r"\{[^{}]*\}|\*+|[^{*]+|\{", n)) for n in self.names)
        self.fields = list(dict.fromkeys(re.findall(r"\{([^{}]*)\}", path)))
        self.columns = [field for field in self.fields if field not in _OWN_FIELDS]
        self.names_prompts = "id" in self.fields or "prompt" in self.fields
        self.in_model_folders = self.names[0] == "{model}" and len(self.names) > 1
        if "}{" in path:
            raise InputError(f"In the layout {text}, put the text between two fields that touch.")
        if path.startswith("/") or ".." in self.names:
            raise InputError(f"The layout {text} must be a path under OUTPUTS. Shorten it.")

    def ways(self, file: str) -> list[Fields]:
        """Every way in which the path fits, but for its suffix. The likeliest is first.

        `{id}_{sample}` fits `a_b_0` in two ways, and only the prompts can say which is meant.
        """
        stem = file.removesuffix(".gz").rpartition(".")[0]
        found = list(_fits(self._tokens, stem.split("/"), {}))
        if len(found) > 1:
            found.sort(key=lambda way: (len(way.get("sample", "")), -len(way.get("id", ""))))
        return found


@collector_paused()
def find(homes: Iterable[Home], *patterns: Pattern) -> list[Found]:
    """The files that fit any of the patterns, whatever their suffix."""
    inside = patterns[0].in_model_folders
    names_model_again = any("{model}" in name for p in patterns for name in p.names[1:])

    @cache  # Models' folders mostly hold the same names.
    def ways_of(file: str, *, home_is_model: bool) -> list[Fields]:
        ways = [way for pattern in patterns for way in pattern.ways(file)]
        for way in ways if home_is_model else ():
            way.pop("model", None)
        return ways

    found = []
    for home in homes:
        start, folder = str(home.path), ""
        if inside:
            folder = f"{home.path.name}/" if names_model_again else "model/"
        fits = partial(ways_of, home_is_model=inside or home.told)
        found += [
            Found(f"{start}/{f}", home.name, ways) for f in home.files if (ways := fits(folder + f))
        ]
    return found


def _fits(
    pattern: Sequence[tuple[str, ...]], names: Sequence[str], known: Fields
) -> Iterator[Fields]:
    if not pattern or not names:
        if not pattern and not names:
            yield known
    elif pattern[0] == (FOLDERS,) and len(pattern) > 1:
        for skipped in range(len(names)):
            folders = {FOLDERS: "/".join(names[:skipped])} if skipped else {}
            yield from _fits(pattern[1:], names[skipped:], known | folders)
    elif len(pattern) > 1 or len(names) == 1:
        for values in _splits(pattern[0], names[0]):
            way = dict(known)
            if all(way.setdefault(field, value) == value for field, value in values):
                yield from _fits(pattern[1:], names[1:], way)


@lru_cache(maxsize=1 << 16)
def _splits(tokens: tuple[str, ...], name: str) -> tuple[tuple[tuple[str, str], ...], ...]:
    """Each way to divide one name among the tokens, as the (field, value) pairs that it gives."""
    if not tokens:
        return () if name else ((),)
    token, rest = tokens[0], tokens[1:]
    is_field = token.startswith("{") and token.endswith("}")
    if not is_field and token[0] != "*":
        return _splits(rest, name[len(token) :]) if name.startswith(token) else ()
    ways = []
    for end in range(len(name), -1, -1) if rest else [len(name)]:
        next_fits = not rest or rest[0][0] in "{*" or name.startswith(rest[0], end)
        if next_fits and (end or not is_field):
            own = ((token[1:-1], text_of(name[:end])),) if is_field else ()
            ways += [own + others for others in _splits(rest, name[end:])]
    return tuple(dict.fromkeys(ways))
