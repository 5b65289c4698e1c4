"""The way in to every layout: which reader takes what `arena run` is pointed at."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from arena.core.content import Dataset, Prompt
from arena.core.errors import InputError, listed
from arena.core.media_files import FileIndex
from arena.inputs.choices import Columns
from arena.inputs.files import suffix_of
from arena.inputs.layouts import folders, naming, pairing, per_model, sources
from arena.inputs.layouts.advice import advise, look_like_samples, look_like_seeds
from arena.inputs.layouts.manifest import read_manifest
from arena.inputs.layouts.named import NAMED, Layout
from arena.inputs.layouts.pairing import Outputs
from arena.inputs.layouts.patterns import Pattern
from arena.inputs.prompts import Request, find_prompt_file, read_prompts, requested
from arena.inputs.published import Published

log = logging.getLogger(__name__)

# Where a folder without images may keep a table of answers for each model, in order.
_ANSWERS = (
    "{model}", "model_answer/{model}", "answer/{model}", "{model}/model_outputs",
    "results/{model}/model_outputs", "{model}/*",
)  # fmt: skip


def parse_outputs(words: Sequence[str]) -> Path | naming.Given:
    """The command line's `OUTPUTS` or `NAME=FOLDER...`. A folder without a name goes by its own."""
    named, implicit = naming.Given(), []
    for word in words:
        name, mark, place = word.partition("=")
        if not (name and mark and place) or Path(word).exists():
            if len(words) == 1:
                return Path(word)
            name, place = naming.name_of(Path(word).resolve()), word
            implicit.append(name)
        if name in named:
            raise InputError(f"Two folders are both called {name}. Write each as NAME=FOLDER.")
        named[name] = Path(place).expanduser()
    named.implicit = implicit
    return named


def load_dataset(
    outputs: Path | pd.DataFrame | Mapping[str, Path],
    prompts: Path | pd.DataFrame | None = None,
    *,
    layout: str | Layout | None = None,
    columns: Columns = None,
    files: FileIndex | None = None,
    stored: Sequence[Prompt] = (),
    ranked: bool = True,
    suites: Sequence[Published] = (),
) -> Dataset:
    """Read and check every prompt and output.

    Faults that would make the ranking wrong are raised together, in one InputError. An output that
    is missing or cannot be shown is named in `problems`, and its model stays in any case.

    `stored` are a database's prompts, which serve where there is no prompt file; `outputs` may
    then be one model's own folder. If the models are `ranked`, folders that look like seeds are
    refused.
    """
    if isinstance(outputs, Mapping):
        if not isinstance(outputs, naming.Given):
            outputs = {str(name): Path(place) for name, place in outputs.items()}
        if not outputs or not all(map(str.strip, outputs)):
            raise InputError("Give each model's folder a name, as in {'ours': FOLDER}.")
    for path in (*(outputs.values() if isinstance(outputs, dict) else [outputs]), prompts):
        if isinstance(path, Path) and not path.exists():
            raise InputError(f"There is no file or folder {path}. Check the path.")
    layout = _layout(layout) if isinstance(layout, str) else layout
    with requested(prompts, columns, files, stored, suites) as request:
        dataset = _read(outputs, layout, request, ranked)
        sources.check_sources(dataset, request)
    return _under_stored_ids(dataset, stored)


def _read(
    outputs: Outputs | pd.DataFrame, layout: Layout | None, request: Request, ranked: bool
) -> Dataset:
    if isinstance(outputs, Path) and layout is None:
        for suite in request.suites:
            if (dataset := suite.read_outputs(outputs, request.prompts, request.files)) is not None:
                return dataset
    if isinstance(outputs, pd.DataFrame) or (isinstance(outputs, Path) and not outputs.is_dir()):
        if layout is not None:
            raise InputError("--layout describes a folder. For a table's columns, give --columns.")
        return read_manifest(outputs, request)
    return _from_folders(outputs, layout, request, ranked)


def _from_folders(
    outputs: Outputs, layout: Layout | None, request: Request, ranked: bool
) -> Dataset:
    if isinstance(outputs, Path):
        roots, homes = [outputs], [outputs, outputs.resolve().parent]
        inner = [path for path in folders.subfolders(outputs) if path.name.lower() == "outputs"]
        if inner and not (layout and "outputs/" in layout.pattern[:10].lower()):
            outputs = inner[0]
    else:
        roots = homes = list(dict.fromkeys(home.resolve().parent for home in outputs.values()))
    if request.prompts is None:
        found = {find_prompt_file(root) for root in roots} - {None}
        if layout and not found:
            found = {root / "prompts" for root in roots if any(root.glob("prompts/*.txt"))}
        request = replace(request, prompts=found.pop() if len(found) == 1 else None)
    if nothing := naming.nothing_to_add(outputs, request.stored):
        dataset = nothing
    elif layout is None:
        dataset = _plain(outputs, request, homes, ranked)
    else:
        try:
            dataset = pairing.read_layout(outputs, layout, request, *homes)
        except pairing.NoFitError as error:
            raise _advised(error, outputs, request) from None
    dataset = naming.with_folders(dataset, outputs, request.stored)
    places = dict.fromkeys([*roots, outputs] if isinstance(outputs, Path) else roots)
    return sources.with_sources(dataset, places, request)


def _layout(text: str) -> Layout:
    if text.lower() in NAMED:
        return NAMED[text.lower()]
    if not Pattern(text).fields and suffix_of(text) not in per_model.TABLE_SUFFIXES:
        raise InputError(
            f"There is no layout {text!r}. Use one of {', '.join(NAMED)}, or a pattern such as "
            "'{model}/{id}_{sample}.png'."
        )
    return Layout(text)


def _plain(outputs: Outputs, request: Request, homes: list[Path], ranked: bool) -> Dataset:
    """A folder of MODEL/ID.png, of a table per model, or with a manifest in it."""
    if isinstance(outputs, Path):
        manifests = [table for table in _tables_in(homes[0]) if table.stem == "manifest"]
        if request.prompts is None and manifests:
            return read_manifest(manifests[0], request)
        if request.stored and naming.is_one_model(outputs, request.stored):
            outputs = {outputs.resolve().name: outputs}
    if isinstance(outputs, Path):
        models = folders.scan(outputs)
    else:
        models = {name: folders.scan_one(home) for name, home in outputs.items() if home.is_dir()}
        if 0 < len(models) < len(outputs):
            raise InputError("Some models are folders and some are files. Give one kind.")
    names = folders.names_in(models)
    if not names and (dataset := _answers(outputs, request, homes)):
        return dataset
    if not models or (request.prompts is None and not request.stored):
        raise _advised(_lack(outputs, homes[0], bool(names)), outputs, request)
    per_model.stated_prompts((home, file) for home, files in models.values() for file in files)
    try:
        prompts, faults = read_prompts(request, names, *homes)
    except InputError as error:  # The samples' numbers may have been taken for ids.
        raise _advised(error, outputs, request) from None
    if isinstance(request.prompts, Path) and any(request.prompts.glob("*.txt")):
        log.info("Each image is one output. If they are 2 x 2 grids, give: --layout dpg")
    if isinstance(outputs, Path):
        skipped = sources.no_models({name: home for name, (home, _) in models.items()}, prompts)
        models = {name: folder for name, folder in models.items() if name not in skipped}
    paths = [f"{name}/{file}" for name, folder in models.items() for file in folder.files]
    dataset = folders.read_outputs(
        models,
        prompts,
        request.files,
        faults,
        lambda paired: advise(paths, request, paired),
        adding=bool(request.stored),
    )
    found = [name for name in dataset.models if isinstance(outputs, Path) or name not in outputs]
    if ranked and look_like_seeds(found):
        raise InputError(
            f"These models look like seeds: {listed(found, 4)}. If each is a model, give "
            f"them as NAME=FOLDER.\n{advise(paths, request)}".strip()
        )
    if look_like_samples(dataset) and (advice := advise(paths, request, len(dataset.outputs))):
        log.warning("Each prompt's folder is read as one output of several parts.\n%s", advice)
    return dataset


def _answers(outputs: Outputs, request: Request, homes: list[Path]) -> Dataset | None:
    """The outputs, if each model has a table of them."""
    if not isinstance(outputs, Path) and all(map(Path.is_file, outputs.values())):
        return per_model.read_tables(list(outputs.items()), request, homes)
    starts = [outputs, *homes] if isinstance(outputs, Path) else homes
    for pattern in _ANSWERS:
        tables = [
            (found.readings[0]["model"], Path(found.path))
            for found in pairing.find(outputs, pattern)
            if suffix_of(found.file) in per_model.TABLE_SUFFIXES and found.file[0] != "_"
        ]
        if tables and (dataset := per_model.read_tables(tables, request, starts)):
            return dataset
    return None


def _lack(outputs: Outputs, root: Path, has_outputs: bool) -> str:
    """Why a folder cannot be read: it lacks either outputs or prompts."""
    if has_outputs:
        tables = _tables_in(root) or sorted(root.resolve().parent.glob("prompts.*"))
        return (
            f"{root} has no prompts.jsonl (or .json, .csv, .tsv, .xlsx, .parquet, .txt). Add one "
            "with the columns id and prompt, or give --prompts FILE."
            + (f" Perhaps: {listed(tables)}." if tables else "")
        )
    if tables := _tables_in(outputs) if isinstance(outputs, Path) else list(outputs.values()):
        tables = [table for table in tables if table.stem.lower() != "prompts"]
    if tables:
        return f"{listed(tables, 3)}: no column of outputs was found. Give --columns output=COLUMN"
    return (
        f"{outputs} holds no folder of outputs. Name the folder above the models' folders, as in "
        "OUTPUTS/MODEL/ID.png."
    )


def _advised(fault: object, outputs: Outputs, request: Request) -> InputError:
    """The error, followed by the layout that fits, if any does."""
    homes = {"": outputs} if isinstance(outputs, Path) else {f"{n}/": h for n, h in outputs.items()}
    walked = ((prefix, folders.walk(home, 5)) for prefix, home in homes.items() if home.is_dir())
    advice = advise([prefix + file for prefix, files in walked for file in files], request)
    return InputError(f"{fault}\n{advice}".strip())


def _tables_in(folder: Path) -> list[Path]:
    tables = (path for path in folder.iterdir() if suffix_of(path) in per_model.TABLE_SUFFIXES)
    return sorted(path for path in tables if path.is_file() and not folders.is_hidden(path.name))


def _under_stored_ids(dataset: Dataset, stored: Sequence[Prompt]) -> Dataset:
    """Prompts that the database knows keep its ids, however these outputs name them."""
    taken = {prompt.id for prompt in dataset.prompts}
    same = {(prompt.id, prompt.digest) for prompt in stored}
    free = {prompt.digest: prompt for prompt in reversed(stored) if prompt.id not in taken}
    known = {
        prompt.id: free.pop(prompt.digest)
        for prompt in dataset.prompts
        if prompt.digest in free and (prompt.id, prompt.digest) not in same
    }
    if not known:
        return dataset
    prompts = tuple(known.get(prompt.id, prompt) for prompt in dataset.prompts)
    ids = {old: prompt.id for old, prompt in known.items()}
    renamed = naming.rekeyed(dataset, lambda id_, model: (ids.get(id_, id_), model))
    return replace(renamed, prompts=prompts)
