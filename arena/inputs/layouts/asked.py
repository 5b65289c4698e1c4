"""The prompts of a folder's outputs, and the prompt that each file's path names."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from arena.core.content import Prompt
from arena.core.memory import collector_paused
from arena.inputs.cells import names_media
from arena.inputs.ids import ID, PromptIds, PromptTexts, choose_ids
from arena.inputs.layouts.folders import GENERIC
from arena.inputs.layouts.named import Layout
from arena.inputs.layouts.patterns import FOLDERS, Fields, Found, Pattern
from arena.inputs.layouts.stated import Stated
from arena.inputs.names import key
from arena.inputs.prompts import (
    Prompts,
    Request,
    input_columns,
    prompt_table,
    prompts_from,
    read_prompts,
    suite_prompts,
    text_column,
)
from arena.inputs.reading import Reading
from arena.inputs.values import text_of


class Paired(NamedTuple):
    """A file, the id of its prompt if it has one, and the way of reading its path to that."""

    file: Found
    id: str | None
    way: Fields


def prompts_for(
    found: Sequence[Found],
    layout: Layout,
    stated: Mapping[str, Stated],
    request: Request,
    starts: Sequence[Path],
) -> Prompts | None:
    """From the prompt file, or else the database, the files' names or the folders' metadata."""
    if request.prompts is not None:
        return _from_file(found, layout, request, starts)
    if request.stored:
        return tuple(request.stored), []
    named: dict[str, str] = {}
    rows: dict[str, dict[str, object]] = {}
    for file in found:
        way, said = file.ways[0], stated.get(file.path)
        # Without a number, what was taken for the sample is the prompt's last word.
        if "prompt" in way and any(map(str.isdecimal, way.get("sample", "0"))):
            named[way.get("id", way["prompt"])] = way["prompt"]
        elif said and said.record and "file_name" not in said.record and "id" in way:
            rows.setdefault(way["id"], {**said.record, "id": way["id"].lstrip("0") or "0"})
    if rows:
        table = pd.DataFrame(list(rows.values()))
        return read_prompts(replace(request, prompts=table, reading=Reading()), rows)
    return (tuple(Prompt((text,), id_) for id_, text in named.items()), []) if named else None


def _from_file(
    found: Sequence[Found], layout: Layout, request: Request, starts: Sequence[Path]
) -> Prompts:
    assert request.prompts is not None
    names = _names_in(found, layout)
    if (known := suite_prompts(request, names)) is not None:
        return known, []
    table = prompt_table(request.prompts, request.reading)
    for role, theirs in layout.columns.items():
        fits = theirs in table.rows and names_media(table.rows[theirs].iloc[0]) == (
            role == "inputs"
        )
        if fits and not table.column(role):
            table = table.with_roles(**{role: theirs})
    text, column = text_column(table), table.column_for("id", ID)
    if not names:  # The files are named after the text.
        ids = table.texts(column or text)
    elif layout.counts_from is not None and column is None:
        ids = [str(layout.counts_from + row) for row in range(len(table))]
    else:
        ids, column = choose_ids(table, text, names)
    if names and (layout.joins_ids or len(set(ids)) < len(ids)):
        others = map(table.texts, table.find_all(Pattern(layout.pattern).columns))
        ids = ["-".join(pieces) for pieces in zip(ids, *others, strict=True)]
    if layout.source_folders:  # A part of a benchmark needs only its own sources.
        answered = PromptIds(names)
        unneeded = [answered.find(id_) is None for id_ in ids]
        inputs = {name: table.rows[name].mask(unneeded) for name in input_columns(table)}
        table = table.with_rows(table.rows.assign(**inputs))
    starts = [*request.homes, *starts]
    starts += [start / folder for start in starts for folder in layout.source_folders]
    return prompts_from(table, ids, request, starts, column)


def _names_in(found: Sequence[Found], layout: Layout) -> set[str]:
    """What may be ids. An unlikely number is left out: it would shift the rows' numbers."""
    names = set()
    for ways in {id(file.ways): file.ways for file in found}.values():
        for rank, way in enumerate(ways):
            if "id" in way and (rank == 0 or layout.parts or not way["id"].isdecimal()):
                names.add(way["id"])
    return names


@collector_paused()
def pair_with(prompts: Sequence[Prompt], found: Sequence[Found], layout: Layout) -> list[Paired]:
    ids, by_id = PromptIds(prompt.id for prompt in prompts), {p.id: p for p in prompts}
    columns = _columns_named(prompts, Pattern(layout.pattern).columns)
    # A file's name cannot say which of several images one instruction was for.
    uses = Counter(text for text, _ in {(prompt.text, prompt.digest) for prompt in prompts})
    texts = PromptTexts({p.text: p.id for p in reversed(prompts) if uses[p.text] == 1})
    longest: Counter[str] = Counter()  # A script cuts every long name at one length.
    for file in found if "{prompt}" in layout.pattern else ():
        longest[file.model()] = max(longest[file.model()], len(file.ways[0].get("prompt", "")))

    def id_of(file: Found, way: Fields) -> str | None:
        if "id" not in way:
            is_cut = 0 < longest[file.model(way)] <= len(way.get("prompt", "")) + 1
            return texts.find(way["prompt"], is_cut=is_cut) if "prompt" in way else None
        id_ = ids.find(way["id"])
        if columns:
            id_ = ids.find("-".join([way["id"], *(way[field] for field in columns)])) or id_
        if id_ is None:
            return None
        if "prompt" in way and not key(by_id[id_].text).startswith(key(way["prompt"])):
            return None
        for field, column in columns.items():
            cell = by_id[id_].columns.get(column)
            if key(way[field]) not in map(key, cell if isinstance(cell, list) else [text_of(cell)]):
                return None
        return id_

    def reading(file: Found) -> tuple[str | None, Fields]:
        for way in file.ways:
            if id_ := id_of(file, way):
                return id_, way
        return None, file.ways[0]

    if longest:
        return [Paired(file, *reading(file)) for file in found]
    # Then the model does not matter, so files that share their ways share the answer.
    read = {ways: reading(file) for ways, file in {id(f.ways): f for f in found}.items()}
    return [Paired(file, *read[id(file.ways)]) for file in found]


def with_groups(
    prompts: Sequence[Prompt], paired: Sequence[Paired], layout: Layout
) -> Sequence[Prompt]:
    """The prompts with the columns that only the paths give. Several values make a list."""
    fields = [layout.group] if layout.group else Pattern(layout.pattern).columns
    for field in fields:
        groups: dict[str | None, set[str]] = defaultdict(set)
        for _, id_, way in paired:
            folders = [way[field]] if field in way else way.get(FOLDERS, "").split("/")
            if group := next((name for name in folders if name.lower() not in GENERIC), ""):
                groups[id_] |= {group, *layout.also_in.get(group, ())}
        if groups and not _columns_named(prompts, [field]):
            cells = {id_: sorted(own) if len(own) > 1 else min(own) for id_, own in groups.items()}
            prompts = [replace(p, columns={**p.columns, field: cells.get(p.id)}) for p in prompts]
    return prompts


def _columns_named(prompts: Sequence[Prompt], fields: Sequence[str]) -> dict[str, str]:
    """The prompts' column for each field that has one."""
    if not fields:
        return {}
    columns = {key(name): name for name in {name for p in prompts for name in p.columns}}
    return {field: columns[key(field)] for field in fields if key(field) in columns}
