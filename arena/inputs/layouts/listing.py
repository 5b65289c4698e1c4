"""The last step of every layout: check the outputs that it listed, and report coverage."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import compress, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from arena.core.content import Dataset, Key, Output, Part, Prompt
from arena.core.errors import ArrayError, InputError, MediaError, listed
from arena.core.media_files import FileIndex
from arena.core.output_table import OutputTable
from arena.core.pixels import ValueRange
from arena.core.tasks import map_blocking
from arena.inputs.cells import media_of, prose_of
from arena.inputs.files import read_text
from arena.inputs.prompts import FaultsError

TEXT_SUFFIXES = frozenset({".txt", ".md"})
MAX_TEXT_BYTES = 4 << 20

_PREVIEWED_MODELS = 4
_BATCH = 10_000


class Blank(NamedTuple):
    """A part that a table lists and leaves empty."""

    cause: str


class Text(NamedTuple):
    """A part that is given as text, where a bare string would be a file."""

    text: str


# Each output's parts, unread: paths, Text, Blank, or media in memory.
Listing = Mapping[Key, Sequence[Any]]


def assemble(
    prompts: Sequence[Prompt],
    listing: Listing,
    files: FileIndex,
    faults: Sequence[str] = (),
    problems: Sequence[str] = (),
    *,
    models: Collection[str] = (),
    adding: bool = False,
    value_range: ValueRange = None,
) -> Dataset:
    """Check every listed output. What cannot be shown is `damaged`, and named in `problems`.

    `models` stay although they list nothing. With `adding`, the opponents are elsewhere, so it is
    no fault if no output at all is sound.
    """
    outputs, damaged = _read(listing, files, value_range)
    answered = outputs.distinct("prompt_id") | {id_ for id_, _, _ in damaged}
    kept = tuple(prompt for prompt in prompts if prompt.id in answered)
    # Coverage comes first, since only the first few problems may be printed.
    notes = []
    if unanswered := [prompt.id for prompt in prompts if prompt.id not in answered]:
        notes.append(
            f"No model has an output for {len(unanswered):,} of {len(prompts):,} prompts: "
            f"{listed(unanswered, 5)}."
        )
    everyone = tuple(sorted({*models, *outputs.distinct("model"), *(key[1] for key in damaged)}))
    ids = [prompt.id for prompt in kept]
    uncovered = np.ones((len(everyone), len(ids) + 1), bool)  # The last is for faulty prompts.
    uncovered[outputs.places("model", everyone), outputs.places("prompt_id", ids)] = False
    for model, row in zip(everyone, uncovered, strict=True):
        if lacking := list(compress(ids, row.tolist())):
            notes.append(
                f"{model} covers {len(kept) - len(lacking):,} of {len(kept):,} prompts. It lacks "
                f"{listed(lacking, 5)}."
            )
    if faults or not (outputs or adding):
        raise FaultsError([*faults, *problems, *damaged.values()])
    said = (*notes, *problems, *damaged.values())
    return Dataset(kept, everyone, outputs, said, damaged=damaged)


def preview(dataset: Dataset) -> list[str]:
    """The first, middle and last prompt with their files, for a person to check the pairing."""

    def shown(parts: Sequence[Part]) -> str:
        return ", ".join(
            repr(_short(part)) if isinstance(part, str) else part.path or f"({part.kind})"
            for part in parts
        )

    lines, count, table = [], len(dataset.prompts), OutputTable.of(dataset.outputs)
    for prompt in (dataset.prompts[row] for row in sorted({0, count // 2, count - 1})):
        lines.append(f"{_short(prompt.id)}: {_short(prompt.text)}")
        lines += [f"  input: {shown([media])}" for media in prompt.media]
        by_model: dict[str, list[Output]] = {}
        for (_, model, _), output in table.take(
            table.places("prompt_id", [prompt.id]) == 0
        ).items():
            by_model.setdefault(model, []).append(output)
        for model, outputs in sorted(by_model.items())[:_PREVIEWED_MODELS]:
            lines.append(f"  {model}: {listed([shown(output.parts) for output in outputs], 2)}")
        if len(by_model) > _PREVIEWED_MODELS:
            lines.append(f"  and {len(by_model) - _PREVIEWED_MODELS:,} more models")
    return lines


def _short(text: str) -> str:
    line = " ".join(text[:200].split())
    return line if len(line) <= 70 else f"{line[:67]}..."


def read_part(path: str | Path, files: FileIndex) -> Part:
    """A text file's text, or a checked image or video. Raises MediaError if it is unusable."""
    if os.path.splitext(path)[1].lower() not in TEXT_SUFFIXES:
        return files.media(path)
    if os.path.isfile(path) and os.path.getsize(path) > MAX_TEXT_BYTES:
        raise MediaError(f"{path} has more than {MAX_TEXT_BYTES:,} bytes of text. Shorten it.")
    try:
        text = prose_of(read_text(path))
    except InputError as error:
        raise MediaError(str(error)) from None
    if not text:
        raise MediaError(f"{path} is empty. Generate it again, or remove it.")
    return text


def _read(
    listing: Listing, files: FileIndex, value_range: ValueRange
) -> tuple[OutputTable, dict[Key, str]]:
    """The sound outputs, in the listing's order, and why each of the others is unusable."""
    tables, damaged, waiting = [], {}, iter(listing.items())
    while batch := dict(islice(waiting, _BATCH)):
        keys = list(batch)
        paths = [p[0] if len(p) == 1 and isinstance(p[0], str) else "" for p in batch.values()]
        known, rows = files.unchanged_images(paths)
        others, places = {}, np.flatnonzero(known).tolist()
        unknown = np.flatnonzero(~known).tolist()
        results = _checked({keys[n]: batch[keys[n]] for n in unknown}, files, value_range)
        for place, (key, result) in zip(unknown, results, strict=True):
            if isinstance(result, Output):
                others[key] = result
                places.append(place)
            else:
                damaged[key] = result
        pictures = OutputTable.of_pictures(list(compress(keys, known.tolist())), rows)
        both = OutputTable.joined([pictures, OutputTable.of(others)])
        tables.append(both.take(np.argsort(np.array(places, np.int64))))
    return OutputTable.joined(tables), damaged


def _checked(
    listing: Listing, files: FileIndex, value_range: ValueRange
) -> Iterator[tuple[Key, Output | str]]:
    """Each output, or why it is unusable. Hashing and decoding run on several cores."""

    def part(item: Any, name: str) -> Part:
        if isinstance(item, Text):
            return item.text
        if isinstance(item, Blank):
            raise MediaError(item.cause)
        is_file = isinstance(item, str) and not item.startswith("data:") and "://" not in item
        return read_part(item, files) if is_file else media_of(item, files, name, value_range)

    def check(key: Key) -> tuple[Key, Output | str]:
        try:
            name = f"The output of {key[1]} for {key[0]}"
            return key, Output(tuple(part(item, name) for item in listing[key]), *key[1:])
        except ArrayError:
            raise
        except InputError as error:
            return key, str(error)

    return map_blocking(check, listing)
