"""The last step of every layout: check the outputs that it listed, and report coverage."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from arena.core.content import Dataset, Output, Part, Prompt
from arena.core.errors import InputError, MediaError, listed
from arena.core.media_files import FileIndex
from arena.formats.cells import media_of, prose_of
from arena.formats.files import read_text
from arena.formats.prompts import FaultsError

TEXT_SUFFIXES = frozenset({".txt", ".md"})
MAX_TEXT_BYTES = 4 << 20


class Text(NamedTuple):
    """A part that is given as text, where a bare string would be a file."""

    text: str


# Each (prompt id, model) with its parts, unread: paths, Text, or media in memory.
Listing = Mapping[tuple[str, str], Sequence[Any]]


def assemble(
    prompts: Sequence[Prompt],
    listing: Listing,
    files: FileIndex,
    faults: Sequence[str] = (),
    problems: Sequence[str] = (),
) -> Dataset:
    """Check every listed output. What cannot be shown is left out, and named in `problems`."""
    outputs: dict[tuple[str, str], Output] = {}
    damaged = []
    for key, result in _checked(listing, files):
        if isinstance(result, Output):
            outputs[key] = result
        else:
            damaged.append(result)
    answered = {id_ for id_, _ in outputs}
    kept = tuple(prompt for prompt in prompts if prompt.id in answered)
    # Coverage comes first, since only the first few problems may be printed.
    notes = []
    if unanswered := [prompt.id for prompt in prompts if prompt.id not in answered]:
        notes.append(
            f"No model has an output for {len(unanswered):,} of {len(prompts):,} prompts: "
            f"{listed(unanswered, 5)}."
        )
    models = []
    for model in sorted({model for _, model in listing}):
        lacking = [prompt.id for prompt in kept if (prompt.id, model) not in outputs]
        if len(lacking) < len(kept):
            models.append(model)
        if lacking:
            notes.append(
                f"{model} covers {len(kept) - len(lacking):,} of {len(kept):,} prompts. It lacks "
                f"{listed(lacking, 5)}."
            )
    if faults or not outputs:
        raise FaultsError([*faults, *problems, *damaged])
    keyed = {(*key, ""): output for key, output in outputs.items()}
    return Dataset(kept, tuple(models), keyed, (*notes, *problems, *damaged))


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


def _checked(listing: Listing, files: FileIndex) -> Iterator[tuple[tuple[str, str], Output | str]]:
    """Each output, or why it is unusable. Hashing and decoding run on several cores."""

    def part(item: Any, name: str) -> Part:
        if isinstance(item, Text):
            return item.text
        is_file = isinstance(item, str) and not item.startswith("data:") and "://" not in item
        return read_part(item, files) if is_file else media_of(item, files, name)

    def check(key: tuple[str, str]) -> tuple[tuple[str, str], Output | str]:
        try:
            name = f"The output of {key[1]} for {key[0]}"
            return key, Output(tuple(part(item, name) for item in listing[key]), key[1])
        except InputError as error:
            return key, str(error)

    keys, workers = iter(listing), min(8, os.cpu_count() or 1)
    with ThreadPoolExecutor(workers) as pool:
        read = 0
        while batch := list(islice(keys, 256)):
            # Files that the index knows cost a `stat`, which threads only slow down.
            busy, read = len(files.fresh) - read > len(batch) // 2, len(files.fresh)
            yield from pool.map(check, batch) if busy else map(check, batch)
