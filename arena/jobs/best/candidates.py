"""A caller's prompts and candidates, checked and converted before any is judged."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from arena.core.content import Output, Prompt
from arena.core.convert import to_output, to_prompt
from arena.core.errors import InputError
from arena.core.media_files import FileIndex
from arena.core.pixels import is_array, to_bytes_array


class Entry(NamedTuple):
    """One prompt's candidates as given, and as outputs. If `named`, they are given as names."""

    prompt: Prompt
    candidates: Sequence[Any]
    outputs: Sequence[Output]
    named: bool = False

    def name(self, index: int) -> str:
        return str(self.candidates[index]) if self.named else f"candidate {index}"


def read_entries(prompts: Iterable[object], candidates: Iterable[Iterable[Any]]) -> list[Entry]:
    asked, groups = _listed(prompts, "The prompts"), _listed(candidates, "The candidates")
    if len(asked) != len(groups):
        raise InputError(
            f"There are {len(asked)} prompts but {len(groups)} lists of candidates. "
            "Give one list for each prompt."
        )
    places = [f" of prompt {n}" if len(asked) > 1 else "" for n in range(len(asked))]
    return list(map(_entry, asked, groups, places))


def read_candidate(value: object, name: str) -> Output:
    """`to_output`, where the path of a text file stands for its text."""
    is_path = isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isfile(value))
    if is_path and str(value).lower().endswith((".txt", ".md")):
        from arena.formats.layouts.listing import read_part

        return Output((read_part(str(value), FileIndex()),))
    return to_output(value, name)


def unstacked(values: Any, name: str) -> list[Any]:
    """The items. Those of one stacked array are scaled together, so that their ranges agree."""
    if not is_array(values) or values.ndim < 2:
        return list(values)
    pixels = to_bytes_array(values, name)
    if pixels.ndim < 4:
        raise InputError(
            f"{name} are one array of shape {pixels.shape}, which may be a single image. "
            "Give a list, or stack them as NHWC or NCHW."
        )
    return list(pixels)


def _entry(prompt: object, given: Any, where: str) -> Entry:
    name = f"The candidates{where}"
    if isinstance(given, Mapping):  # A diffusers pipeline's result.
        given = next((given[key] for key in ("images", "frames") if key in given), given)
    candidates = _listed(given, name)
    if not candidates:
        raise InputError(f"{name} are an empty list. Give at least one.")
    readable = unstacked(given, name) if is_array(given) else candidates
    outputs = [read_candidate(value, f"Candidate {n}{where}") for n, value in enumerate(readable)]
    converted = to_prompt(prompt, f"The input{where}" if where else "The prompt")
    return Entry(converted, candidates, outputs)


def _listed(values: Any, name: str) -> list[Any]:
    if isinstance(values, str | bytes | Mapping | set) or not isinstance(values, Iterable):
        raise InputError(f"{name} are one {type(values).__name__}. Give a list of them.")
    return list(values)
