"""Outputs read by a layout: each file that fits its pattern is paired with a prompt."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from arena.core.content import Dataset, Prompt
from arena.core.errors import InputError, listed
from arena.inputs.cells import MEDIA_SUFFIXES, names_media
from arena.inputs.choices import choose
from arena.inputs.columns import find_column, need_column, texts
from arena.inputs.files import suffix_of
from arena.inputs.ids import ID, Ids, PromptIds, PromptTexts, choose_ids, is_one_off
from arena.inputs.layouts import sources
from arena.inputs.layouts.folders import is_hidden, is_most, subfolders, walk
from arena.inputs.layouts.grids import cut_grids
from arena.inputs.layouts.listing import TEXT_SUFFIXES, Key, assemble
from arena.inputs.layouts.named import Layout
from arena.inputs.layouts.patterns import FIELDS, Pattern, Reading
from arena.inputs.layouts.per_model import TABLE_SUFFIXES, Stated, read_tables, stated_prompts
from arena.inputs.names import ROLES, key
from arena.inputs.prompts import (
    Prompts,
    Request,
    input_columns,
    prompt_table,
    prompts_from,
    read_prompts,
    text_column,
)

# A folder above the models' folders, or each model's own by its name.
Outputs = Path | Mapping[str, Path]


class NoFitError(InputError):
    """The layout that was asked for pairs no file with a prompt."""


class Found(NamedTuple):
    """A file that fits a pattern. `file` is its path from `home`."""

    home: str
    file: str
    readings: list[Reading]

    @property
    def path(self) -> str:
        return f"{self.home}/{self.file}"


def read_layout(outputs: Outputs, layout: Layout, request: Request, *homes: Path) -> Dataset:
    """`homes` are the folders, beside the prompt file's, where its paths may start."""
    pattern = _pattern(layout.pattern)
    if not pattern.fields & {"id", "prompt"}:
        return _from_tables(outputs, pattern, request, homes)
    found, problems = _outputs_among(find(outputs, layout.pattern), pattern)
    if not found:
        raise _nothing_fits(outputs, pattern, problems)
    sourced = find(outputs, layout.source) if layout.source else []
    edited = {source.path for source in sourced}
    found = [file for file in found if file.path not in edited]
    prompts, faults = _prompts(outputs, layout, found, request, homes)
    identify = _identifier(prompts)
    listing, strays = _listing(found, identify, prompts, layout, faults, problems)
    if not listing:
        raise NoFitError(listed([*faults, *problems], 5, "\n") or f"No output fits {pattern.text}.")
    unread = _unread(outputs, pattern, found, prompts)
    problems += [
        f"{n}: none of its files fits the layout, such as {f[0]}." for n, f in unread.items()
    ]
    lost = [name for name, files in (strays | unread).items() if is_most(files, prompts)]
    dataset = assemble(
        prompts, listing, request.files, faults, problems, models=lost, adding=bool(request.stored)
    )
    if layout.edits and not request.without_sources:
        beside = {identify(file)[0]: [file.path] for file in reversed(sourced)}
        with_inputs = sources.attach(dataset.prompts, beside, request, "The prompt file")
        dataset = replace(dataset, prompts=with_inputs)
    return cut_grids(dataset, layout.grid, request.files) if layout.grid > 1 else dataset


def find(outputs: Outputs, text: str) -> list[Found]:
    """The files that fit, whatever their suffix. Each reading has a `model`."""
    pattern = _pattern(text)
    if isinstance(outputs, Path):
        found = _found_in(outputs, pattern, {"model": outputs.resolve().name})
        if found or pattern.names[0] != "{model}":
            return found
        outputs = {outputs.resolve().name: outputs}  # It may be one model's own folder.
    if pattern.names[0] == "{model}" and len(pattern.names) > 1:
        pattern = _pattern(pattern.text.strip().removeprefix("./")[len("{model}/") :])
    return [
        file._replace(readings=[reading | {"model": name} for reading in file.readings])
        for name, home in outputs.items()
        for file in _found_in(home, pattern, {})
    ]


def _pattern(text: str) -> Pattern:
    return Pattern(text, (*FIELDS, "variant"))


def _found_in(home: Path, pattern: Pattern, defaults: Reading) -> list[Found]:
    start = str(home.absolute())
    return [
        Found(start, file, [defaults | reading for reading in readings])
        for file in walk(home, pattern.depth, pattern.names)
        if (readings := pattern.readings(file))
    ]


def _outputs_among(found: list[Found], pattern: Pattern) -> tuple[list[Found], list[str]]:
    """The files of the wanted kind, and a word on images that only their suffix keeps out."""
    kinds = [os.path.splitext(file.file)[1].lower() for file in found]
    # A text file beside images is a caption or a log.
    usual = TEXT_SUFFIXES if MEDIA_SUFFIXES.isdisjoint(kinds) else MEDIA_SUFFIXES
    wanted = {pattern.suffix} if pattern.suffix else usual
    kept = [file for file, kind in zip(found, kinds, strict=True) if kind in wanted]
    stems = {os.path.splitext(file.path)[0] for file in kept}
    others = [
        file.path
        for file, kind in zip(found, kinds, strict=True)
        if kind in MEDIA_SUFFIXES and os.path.splitext(file.path)[0] not in stems
    ]
    problem = f"These fit the layout but for their suffix: {listed(others, 3)}. End it with .*"
    return kept, [problem] if others else []


def _nothing_fits(outputs: Outputs, pattern: Pattern, problems: Sequence[str] = ()) -> InputError:
    homes = [outputs] if isinstance(outputs, Path) else list(outputs.values())
    there = [file for file in walk(homes[0], 5) if suffix_of(file) in MEDIA_SUFFIXES][:3]
    holds = f" It holds {listed(there)}." if there else ""
    fault = f"No file in {listed(homes)} fits {pattern.text}.{holds}"
    return NoFitError(" ".join([fault, *problems]))


def _from_tables(
    outputs: Outputs, pattern: Pattern, request: Request, homes: Sequence[Path]
) -> Dataset:
    """A pattern without a prompt's id or text names tables, which list the outputs."""
    wanted = [pattern.suffix] if pattern.suffix else TABLE_SUFFIXES
    if pattern.suffix and pattern.suffix not in TABLE_SUFFIXES:
        raise InputError(f"The layout {pattern.text} needs {{id}} or {{prompt}}. Add either.")
    found = [file for file in find(outputs, pattern.text) if suffix_of(file.file) in wanted]
    if not found:
        raise _nothing_fits(outputs, pattern)
    stated_prompts(map(_from_model_folder, found))
    tables = [(file.readings[0]["model"], Path(file.path)) for file in found]
    if dataset := read_tables(tables, request, homes):
        return dataset
    raise InputError(f"{found[0].path} has no column of outputs. Give --columns output=COLUMN")


def _from_model_folder(found: Found) -> tuple[str, str]:
    """The model's folder, and the file's path from there."""
    head, _, rest = found.file.partition("/")
    inside = rest and head == found.readings[0]["model"]
    return (f"{found.home}/{head}", rest) if inside else (found.home, found.file)


def _prompts(
    outputs: Outputs, layout: Layout, found: list[Found], request: Request, homes: Sequence[Path]
) -> Prompts:
    """From the prompt file, or else the database, the models' metadata or the files' names."""
    first = [file.readings[0] for file in found]
    by_id = "id" in first[0]
    # Unlikely readings count too, but not as numbers, which decide where the rows' count starts.
    names = {r["id"] for file in found for r in file.readings if by_id and not r["id"].isdecimal()}
    names |= {reading["id"] for reading in first if by_id}
    own = find(outputs, layout.metadata) if layout.metadata else []
    stated = stated_prompts(map(_from_model_folder, own))
    special = layout.columns or layout.variant or layout.counts_from is not None
    if request.prompts is not None and (special or not by_id):
        table = _with_roles(prompt_table(request.prompts, request.columns), layout)
        ids, column = _ids(table, layout, names)
        starts = [*request.homes, *homes]
        starts += [start / folder for start in starts for folder in layout.source_folders]
        if layout.edits and not layout.variant:  # Part of a benchmark needs only its own sources.
            answered = PromptIds(names)
            unneeded = [answered.find(id_) is None for id_ in ids]
            for name in input_columns(table):
                table[name] = table[name].mask(unneeded)
        prompts, faults = prompts_from(table, ids, request, starts, column)
    elif request.prompts is not None or request.stored:
        prompts, faults = read_prompts(request, names, *homes)
    elif stated:
        rows = [{**known.record, "id": name.lstrip("0") or "0"} for name, known in stated.items()]
        return read_prompts(replace(request, prompts=pd.DataFrame(rows)), names)
    elif "prompt" in first[0]:
        # Without a number, what was taken for the sample is the prompt's last word.
        numbered = (r for r in first if any(map(str.isdecimal, r.get("sample", "0"))))
        named = {r.get("id", r["prompt"]): r["prompt"] for r in numbered}
        return tuple(Prompt((text,), id_) for id_, text in named.items()), []
    else:
        raise InputError("The outputs' prompts were not found. Give --prompts FILE.")
    return prompts, faults + _contradicted(prompts, stated)


def _with_roles(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """The benchmark's choice of columns, for roles that no column of the table has yet."""
    for role, theirs in layout.columns.items():
        fits = theirs in table and names_media(table[theirs].iloc[0]) == (role == "inputs")
        if fits and not find_column(table, ROLES[role]):
            table = choose(table, {role: theirs})
    return table


def _ids(table: pd.DataFrame, layout: Layout, names: set[str]) -> Ids:
    text, column = text_column(table), find_column(table, ID)
    if not names:  # The files are named after the text.
        return texts(table, column or text), column
    if layout.counts_from is not None and column is None:
        return [str(layout.counts_from + row) for row in range(len(table))], None
    ids, column = choose_ids(table, text, names)
    if layout.variant:
        variants = texts(table, need_column(table, layout.variant, "the prompt's language"))
        ids = [f"{id_}-{variant}" for id_, variant in zip(ids, variants, strict=True)]
    return ids, column


def _contradicted(prompts: Sequence[Prompt], stated: Mapping[str, Stated]) -> list[str]:
    """A script that ran on part of the prompts numbers them anew, and only its metadata tells."""
    text, ids = {p.id: p.text for p in prompts}, PromptIds(p.id for p in prompts)
    return [
        f"{known.place} says that its samples were made for {known.text[:80]!r}, but the prompt "
        f"{id_} is {text[id_][:80]!r}. Leave --prompts out, or give a layout pattern of your own."
        for name, known in stated.items()
        if (id_ := ids.find(name)) and text[id_] != known.text
    ][:3]


def _identifier(prompts: Sequence[Prompt]) -> Callable[[Found], tuple[str | None, Reading]]:
    """A function that gives a file's prompt id, and the reading that found it."""
    ids = PromptIds(prompt.id for prompt in prompts)
    letters = {prompt.id: key(prompt.text) for prompt in prompts}
    # A file's name cannot say which of several images one instruction was for.
    uses = Counter(text for text, _ in {(prompt.text, prompt.digest) for prompt in prompts})
    words = PromptTexts({p.text: p.id for p in reversed(prompts) if uses[p.text] == 1})

    def identify(file: Found) -> tuple[str | None, Reading]:
        for reading in file.readings:
            if "id" in reading:
                id_ = ids.find("-".join(reading[f] for f in ("id", "variant") if f in reading))
                named = key(reading.get("prompt", ""))
                id_ = id_ if id_ and letters[id_].startswith(named) else None
            else:
                id_ = words.find(reading["prompt"])
            if id_:
                return id_, reading
        return None, file.readings[0]

    return identify


def _listing(
    found: list[Found],
    identify: Callable[[Found], tuple[str | None, Reading]],
    prompts: Sequence[Prompt],
    layout: Layout,
    faults: list[str],
    problems: list[str],
) -> tuple[dict[Key, Sequence[Any]], dict[str, list[str]]]:
    """Each output's file, and each model's files that fit no prompt.

    What is wrong is added to `faults` and `problems`.
    """
    homes = {f.readings[0]["model"]: _from_model_folder(f)[0] for f in found}
    homes = {model: home for model, home in homes.items() if os.path.basename(home) == model}
    skipped = sources.no_models(homes, prompts)
    inputs = {media.path for prompt in prompts for media in prompt.media}
    claims: dict[Key, list[Found]] = {}
    strays: dict[str, list[str]] = {}
    for file in found:
        id_, reading = identify(file)
        if reading["model"] in skipped or file.path in inputs:
            continue
        if id_:
            claims.setdefault((id_, reading["model"], reading.get("sample", "")), []).append(file)
        elif not is_hidden(os.path.basename(file.file)):
            strays.setdefault(reading["model"], []).append(file.file)
    problems += [f"{model}: no prompt fits {listed(files, 5)}." for model, files in strays.items()]
    faults += _numbered_one_off(found, prompts) if strays else []
    listing: dict[Key, Sequence[Any]] = {}
    for (id_, model, sample), files in claims.items():
        if len(files) > 1 and not layout.pooled:
            faults.append(
                f"{listed([file.path for file in files], 3)} are all one output of {model} for "
                f"the prompt {id_}. Keep one, or put {{sample}} where their names differ."
            )
        for file in files[1:] if layout.pooled else ():
            folder = os.path.dirname(_from_model_folder(file)[1])
            listing[id_, model, f"{folder}/{sample}"] = [file.path]
        listing[id_, model, sample] = [files[0].path]
    return listing, strays


def _unread(
    outputs: Outputs, pattern: Pattern, found: list[Found], prompts: Sequence[Prompt]
) -> dict[str, list[str]]:
    """The media in models' folders of which none is read, because they are arranged otherwise."""
    if isinstance(outputs, Path):
        by_model = (
            pattern.names[0] == "{model}"
            and found[0].readings[0]["model"] != outputs.resolve().name
        )
        outputs = {home.name: home for home in subfolders(outputs) if by_model}
    read = {_from_model_folder(file)[0] for file in found}
    rest = {name: str(home) for name, home in outputs.items() if str(home.absolute()) not in read}
    return {
        name: files
        for name in sorted(rest.keys() - sources.no_models(rest, prompts))
        if (files := list(filter(names_media, walk(rest[name], 4))))
    }


def _numbered_one_off(found: list[Found], prompts: Sequence[Prompt]) -> list[str]:
    ids, names = PromptIds(prompt.id for prompt in prompts), defaultdict(set)
    for reading in (file.readings[0] for file in found):
        names[reading["model"]].add(reading.get("id", ""))
    return [
        f"The files of {model} are numbered one off from the prompts. Renumber either."
        for model, own in names.items()
        if is_one_off(own, ids)
    ]
