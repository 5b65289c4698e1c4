"""A caller's prompts and candidates, checked and converted before any is judged."""

import logging
import os
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, NamedTuple

from arena.core.content import Output, Prompt
from arena.core.convert import is_file, is_picture, sent_file, to_media, to_output, to_prompt
from arena.core.errors import InputError, MediaError
from arena.core.media_files import FileIndex
from arena.core.pixels import ValueRange, is_array
from arena.inputs import names
from arena.jobs.best.options import CandidateOptions

logger = logging.getLogger(__name__)

_TEXT_FILES = (".txt", ".md")
# Where TRL keeps a row's inputs. It also copies them into the messages.
_TRAINERS_INPUTS = ("images", "image", "videos", "video")
_SAY_WHICH = "If the candidates are text, give paths=False; if they are files, paths=True."


class Entrants(NamedTuple):
    """One prompt's candidates as given, and as outputs. If `named`, they are given as names."""

    prompt: Prompt
    candidates: list[Any]
    outputs: list[Output]
    named: bool = False


def read_entrants(prompts: Any, candidates: Any, options: CandidateOptions) -> list[Entrants]:
    asked, groups = _listed(prompts, "The prompts"), _listed(candidates, "The candidates")
    if len(asked) != len(groups):
        raise InputError(
            f"There are {len(asked)} prompts but {len(groups)} lists of candidates. "
            "Give one list for each prompt."
        )
    return [
        _entrants(prompt, given, f" of prompt {n}" if len(asked) > 1 else "", options)
        for n, (prompt, given) in enumerate(zip(asked, groups, strict=True))
    ]


def read_prompt(value: object, name: str, value_range: ValueRange) -> Prompt:
    """`to_prompt`, or a data set's row: its `prompt`, its input images and its other columns."""
    if not (isinstance(value, Mapping) and "prompt" in value):
        return to_prompt(value, name, value_range)
    held = {c: _items(cell) for c, cell in value.items() if is_input_column(c, cell)}
    sources = list(chain.from_iterable(held[c] for c in held if c not in _TRAINERS_INPUTS))
    inputs = sources or next(filter(None, map(held.get, _TRAINERS_INPUTS)), [])
    prompt = to_prompt(_filled(value["prompt"], inputs), name, value_range)
    if prompt.media and not sources:  # The messages already hold the trainer's inputs.
        inputs = []
    given = [to_media(item, name, value_range) for item in inputs]
    extra = [media for media in given if media not in prompt.media]
    columns = {c: cell for c, cell in value.items() if c != "prompt" and c not in held}
    return Prompt((*extra, *prompt.parts), prompt.id, {**columns, **prompt.columns})


def is_input_column(column: str, cell: object = None) -> bool:
    """Whether a row holds the prompt's images or videos here, under a name that files may use."""
    name = names.key(column).rstrip("0123456789")
    if name in ("input", "inputs", "source", "sources"):  # These often hold text.
        return bool(items := _items(cell)) and all(map(is_picture, items))
    return column in _TRAINERS_INPUTS or name in names.INPUTS


def are_paths(candidates: Iterable[object]) -> bool:
    """Whether the strings among one prompt's candidates name files. All of them do, or none.

    So an answer that happens to be a file's name stays text beside other answers.
    """
    texts = [each for each in candidates if isinstance(each, str)]
    files = [text for text in texts if _is_file(text)]
    paths = all(is_picture(t) or t in files or any(_resembles(t, f) for f in files) for t in texts)
    missing = [text for text in texts if is_picture(text) and text not in files]
    if missing and not paths and all(len(text.split()) < 2 for text in texts):
        raise InputError(f"{missing[0]} cannot be read, but reads like a path. {_SAY_WHICH}")
    if files and not paths:
        logger.warning(
            "%r names a file, but is judged as text, as others are. %s", files[0], _SAY_WHICH
        )
    return paths


def read_candidate(value: object, name: str, paths: bool, value_range: ValueRange) -> Output:
    """A str names a file if `paths`, and is text otherwise."""
    if isinstance(value, str) and not paths:
        return Output((value,))
    if not isinstance(value, str | os.PathLike):
        return to_output(value, name, paths=paths, value_range=value_range)
    try:
        if str(value).lower().endswith(_TEXT_FILES):
            from arena.inputs.layouts.listing import read_part

            if (data := sent_file(os.fspath(value))) is not None:
                return Output((data.decode("utf-8-sig", "replace").strip(),))
            return Output((read_part(os.path.expanduser(value), FileIndex()),))
        return Output((to_media(value, name),))
    except InputError as error:
        raise MediaError(f"{error} {_SAY_WHICH}" if isinstance(value, str) else error) from None


def unstacked(values: Any, name: str) -> list[Any]:
    """The items of a list, or of one stacked array."""
    if is_array(values) and 2 <= values.ndim < 4:
        raise InputError(
            f"{name} are one array of shape {tuple(values.shape)}, which may be a single image. "
            "Give a list, or stack them as NHWC or NCHW. Decode token ids to text first."
        )
    return list(values)


def _entrants(prompt: object, given: Any, where: str, options: CandidateOptions) -> Entrants:
    name = f"The candidates{where}"
    if isinstance(given, Mapping):  # A diffusers pipeline's result.
        given = next((given[key] for key in ("images", "frames") if key in given), given)
    candidates = unstacked(given, name) if is_array(given) else _listed(given, name)
    if not candidates:
        raise InputError(f"{name} are an empty list. Give at least one.")
    texts_are_paths = are_paths(candidates) if options.paths is None else options.paths
    outputs = []
    for number, value in enumerate(candidates):
        paths = texts_are_paths if isinstance(value, str) else options.paths is not False
        outputs.append(
            read_candidate(value, f"Candidate {number}{where}", paths, options.value_range)
        )
    asked = read_prompt(prompt, f"The input{where}" if where else "The prompt", options.value_range)
    return Entrants(asked, candidates, outputs)


def _listed(values: Any, name: str) -> list[Any]:
    if isinstance(values, str | bytes | Mapping | set) or not isinstance(values, Iterable):
        raise InputError(
            f"{name} are one {type(values).__name__}. Give a list of them. The prompt comes "
            "first, then the candidates."
        )
    return list(values)


def _items(cell: object) -> list[Any]:
    items = cell if isinstance(cell, list | tuple) else [cell]
    # A table leaves an empty cell as None, NaN or empty text.
    filled = [item for item in items if not isinstance(item, float | None)]
    return [item for item in filled if not isinstance(item, str) or item]


def _is_file(text: str) -> bool:
    named = is_picture(text) or text.lower().endswith(_TEXT_FILES)
    return named and is_file(text)


def _resembles(text: str, file: str) -> bool:
    """Whether the text is this file, or the name of a missing one of its kind."""
    if "\n" in text or os.path.splitext(text)[1].lower() != os.path.splitext(file)[1].lower():
        return False
    return " " not in text or os.path.dirname(text) == os.path.dirname(file)


def _filled(value: Any, inputs: list[Any]) -> Any:
    """Chat messages with each empty image or video block holding the next of `inputs`."""
    if isinstance(value, list):
        return [_filled(item, inputs) for item in value]
    if not isinstance(value, Mapping):
        return value
    if "role" in value:
        return {**value, "content": _filled(value.get("content"), inputs)}
    kind = value.get("type")
    empty = all(value.get(key) is None for key in (kind, "path", "url"))
    if kind in ("image", "video") and empty and inputs:
        return {**value, kind: inputs.pop(0)}
    return value
