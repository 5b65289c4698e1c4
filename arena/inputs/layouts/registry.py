"""The way in: which reader takes what `arena run` is pointed at."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from arena.core.content import Dataset, Prompt
from arena.core.errors import InputError, listed
from arena.core.media import MEDIA_SUFFIXES
from arena.core.media_files import FileIndex
from arena.core.pixels import ValueRange
from arena.inputs.cells import names_media
from arena.inputs.files import suffix_of
from arena.inputs.ids import PromptIds
from arena.inputs.layouts import folders, pairing, per_model, sources
from arena.inputs.layouts.folders import GENERIC, Given, Home, Outputs, home_at, subfolders
from arena.inputs.layouts.grids import refuse_grids
from arena.inputs.layouts.listing import TEXT_SUFFIXES
from arena.inputs.layouts.manifest import read_manifest
from arena.inputs.layouts.named import PLAIN, Layout, layout_of
from arena.inputs.layouts.patterns import TABLE_SUFFIXES, Pattern, find
from arena.inputs.prompts import Request, find_prompt_file, requested
from arena.inputs.published import Published
from arena.inputs.reading import Reading
from arena.inputs.tables import split_table
from arena.inputs.values import text_of

# Where a folder without outputs may keep a table of answers for each model, in order.
_ANSWERS = (
    "{model}", "model_answer/{model}", "answer/{model}", "{model}/model_outputs",
    "results/{model}/model_outputs", "{model}/*",
)  # fmt: skip
_SIDE_FOLDERS = ("prompts", "captions", "logs")


def parse_outputs(words: Sequence[str]) -> Path | Given:
    """The command line's `OUTPUTS` or `NAME=FOLDER...`. A folder without a name goes by its own."""
    named, implicit = Given(), []
    for word in words:
        name, mark, place = word.partition("=")
        if not (name and mark and place) or Path(word).exists():
            if len(words) == 1:
                return Path(word)
            name, place = folders.name_of(Path(word).resolve()), word
            implicit.append(name)
        if name in named:
            raise InputError(f"Two folders are both called {name}. Write each as NAME=FOLDER.")
        named[name] = Path(place).expanduser()
    named.implicit = implicit
    return named


def load_dataset(
    outputs: Outputs | pd.DataFrame,
    prompts: Path | pd.DataFrame | None = None,
    *,
    layout: str | Layout | None = None,
    reading: Reading | None = None,
    files: FileIndex | None = None,
    stored: Sequence[Prompt] = (),
    ranked: bool = True,
    suites: Sequence[Published] = (),
    value_range: ValueRange = None,
) -> Dataset:
    """Read and check every prompt and output.

    Faults that would make the ranking wrong are raised together, in one InputError. An output that
    is missing or cannot be shown is named in `problems`, and its model stays in any case.

    `stored` are a database's prompts, which serve where there is no prompt file; `outputs` may
    then be one model's own folder. If the models are `ranked`, folders that look like seeds are
    refused.
    """
    if isinstance(outputs, Mapping):
        if not isinstance(outputs, Given):
            outputs = {str(name): Path(place) for name, place in outputs.items()}
        if not outputs or not all(map(str.strip, outputs)):
            raise InputError("Give each model's folder a name, as in {'ours': FOLDER}.")
    for path in (*(outputs.values() if isinstance(outputs, dict) else [outputs]), prompts):
        if isinstance(path, Path) and not split_table(path)[0].exists():
            raise InputError(f"There is no file or folder {path}. Check the path.")
    layout = layout_of(layout) if isinstance(layout, str) else layout
    with requested(prompts, reading, files, stored, suites) as request:
        dataset = _read(outputs, layout, replace(request, value_range=value_range), ranked)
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
    if isinstance(outputs, Path):
        roots, starts = [outputs], [outputs, outputs.resolve().parent]
        inner = [path for path in subfolders(outputs) if path.name.lower() == "outputs"]
        if inner and not (layout and Pattern(layout.pattern).names[0].lower() == "outputs"):
            outputs = inner[0]
    else:
        roots = starts = list(dict.fromkeys(home.resolve().parent for home in outputs.values()))
    if request.prompts is None:
        beside = {find_prompt_file(root) for root in roots} - {None}
        if layout and not beside:
            beside = {root / "prompts" for root in roots if any(root.glob("prompts/*.txt"))}
        request = replace(request, prompts=beside.pop() if len(beside) == 1 else None)
    if isinstance(outputs, Path) and layout is None and request.prompts is None:
        for path in sorted(roots[0].glob("manifest.*")):
            if suffix_of(path) in TABLE_SUFFIXES:
                return read_manifest(path, request)
    dataset = _from_folders(outputs, layout or PLAIN, request, starts)
    untold = sorted(set(dataset.models) - folders.told_names(outputs))
    if layout is None:
        _check_plain(dataset, untold if ranked else [], request)
    places = dict.fromkeys([*roots, outputs] if isinstance(outputs, Path) else roots)
    return sources.with_sources(dataset, untold, places, request)


def _from_folders(
    outputs: Outputs, layout: Layout, request: Request, starts: Sequence[Path]
) -> Dataset:
    if not isinstance(outputs, Path) and any(map(Path.is_file, outputs.values())):
        return _from_named_tables(outputs, request, starts)
    pattern = Pattern(layout.pattern)
    homes = _homes(outputs, pattern, request, plain=layout is PLAIN)
    if found := pairing.outputs_in(homes, layout) if _names_outputs(pattern) else []:
        return pairing.read_layout(homes, found, layout, request, starts)
    if layout is PLAIN or not _names_outputs(pattern):
        starts = [outputs, *starts] if isinstance(outputs, Path) else starts
        for tables in map(Pattern, _ANSWERS) if layout is PLAIN else [pattern]:
            if dataset := _from_tables(outputs, tables, request, starts):
                return dataset
    if request.stored and all(folders.is_bare(home.files) for home in homes):
        return pairing.pair(homes, [], (tuple(request.stored), []), layout, request)
    everything = [home_at(outputs)] if isinstance(outputs, Path) else homes
    raise pairing.refusal(
        f"No output in {listed([home.path for home in everything])} fits {layout.pattern}. Name "
        "the folder above the models' folders. Tables may need --columns output=COLUMN.",
        everything,
    )


def _names_outputs(pattern: Pattern) -> bool:
    """Otherwise it names tables, which list the outputs."""
    return pattern.names_prompts or "sample" in pattern.fields or pattern.suffix in MEDIA_SUFFIXES


def _homes(outputs: Outputs, pattern: Pattern, request: Request, *, plain: bool) -> list[Home]:
    """The folders that the pattern is tried in."""
    if not isinstance(outputs, Path):
        told = folders.told_names(outputs)
        return [
            home_at(path, name, told=name in told, shown=pattern.names)
            for name, path in outputs.items()
        ]
    homes = []
    if pattern.in_model_folders:
        inner = [path for path in subfolders(outputs) if not _holds_prompts(path, request)]
        homes = _without_side_folders([home_at(path, shown=pattern.names) for path in inner])
    if plain:
        is_own = bool(request.stored) and (not homes or _holds_ids(outputs, request.stored))
    elif any(find([home], pattern) for home in homes):
        is_own = False
    else:
        is_own = not homes or any(h.files for h in homes) or _holds_ids(outputs, request.stored)
    if is_own:
        homes = [home_at(outputs.resolve(), shown=pattern.names)]
    if request.stored and len(homes) == 1 and homes[0].name.lower() in GENERIC:
        # `ckpt1000/images` is the model `ckpt1000`.
        above = (path.name for path in homes[0].path.resolve().parents)
        name = next(name for name in above if name.lower() not in GENERIC)
        homes = [homes[0]._replace(name=text_of(name) or homes[0].name)]
    return homes


def _holds_prompts(folder: Path, request: Request) -> bool:
    return isinstance(request.prompts, Path) and folder.resolve() == request.prompts.resolve()


def _without_side_folders(homes: list[Home]) -> list[Home]:
    """A folder called `captions` or the like is a model only if it holds what the models hold."""
    homes = [home for home in homes if home.name.lower() not in sources.INPUT_FOLDERS]
    pictorial = any(names_media(file) for home in homes for file in home.files)
    suffixes = tuple(MEDIA_SUFFIXES if pictorial else TEXT_SUFFIXES)
    return [
        home
        for home in homes
        if home.name.lower() not in _SIDE_FOLDERS
        or any(file.lower().endswith(suffixes) for file in home.files)
    ]


def _holds_ids(folder: Path, prompts: Sequence[Prompt]) -> bool:
    ids = PromptIds(prompt.id for prompt in prompts)
    return any(ids.find(path.stem if path.is_file() else path.name) for path in folder.iterdir())


def _from_named_tables(
    tables: Mapping[str, Path], request: Request, starts: Sequence[Path]
) -> Dataset:
    if not all(map(Path.is_file, tables.values())):
        raise InputError("Some models are folders and some are files. Give one kind.")
    dataset = per_model.read_tables(list(tables.items()), request, starts, needed=True)
    assert dataset is not None
    untold = tables.keys() - folders.told_names(tables)
    return replace(dataset, folders={name: tables[name].resolve() for name in untold})


def _from_tables(
    outputs: Outputs, pattern: Pattern, request: Request, starts: Sequence[Path]
) -> Dataset | None:
    homes = _homes(outputs, pattern, request, plain=False)
    suffixes = [pattern.suffix] if pattern.suffix else TABLE_SUFFIXES
    tables = [
        (file.model(), Path(file.path))
        for file in find(homes, pattern)
        if suffix_of(file.path) in suffixes and not folders.is_hidden(Path(file.path).name)
    ]
    dataset = per_model.read_tables(tables, request, starts) if tables else None
    if dataset is None:
        return None
    bare = [home.name for home in homes if folders.is_bare(home.files)]
    models = tuple(sorted({*dataset.models, *bare}))
    places = dict(tables) | {home.name: home.path for home in homes}
    untold = (places.keys() & models) - folders.told_names(outputs)
    return replace(dataset, models=models, folders={n: places[n].resolve() for n in untold})


def _check_plain(dataset: Dataset, untold: Sequence[str], request: Request) -> None:
    """Stop where a folder that was given no layout could mean something else."""
    if folders.look_like_seeds(untold):
        raise InputError(
            f"These models look like seeds: {listed(untold, 4)}. If they are, give a --layout with "
            "{sample} where the seed stands in the path. If each is a model, give them as "
            "NAME=FOLDER."
        )
    for model in {"prompts", "logs"}.intersection(untold):
        raise InputError(
            f"{dataset.folders.get(model, model)} holds files that are named like outputs. If it "
            f"is a model, give the models as NAME=FOLDER. If not, rename it _{model}."
        )
    source = request.prompts
    if isinstance(source, Path) and ("dpg" in source.name.lower() or any(source.glob("*.txt"))):
        refuse_grids(dataset)


def _under_stored_ids(dataset: Dataset, stored: Sequence[Prompt]) -> Dataset:
    """Prompts that the database knows keep its ids, however these outputs name them."""
    taken = {prompt.id for prompt in dataset.prompts}
    same = {(prompt.id, prompt.digest) for prompt in stored}
    free = {prompt.digest: prompt for prompt in reversed(stored) if prompt.id not in taken}
    known = {}
    for prompt in dataset.prompts:
        if prompt.digest in free and (prompt.id, prompt.digest) not in same:
            known[prompt.id] = free.pop(prompt.digest)
    if not known:
        return dataset
    ids = {prompt.id: known.get(prompt.id, prompt).id for prompt in dataset.prompts}
    return replace(
        dataset,
        prompts=tuple(known.get(prompt.id, prompt) for prompt in dataset.prompts),
        outputs={(ids[p], m, s): output for (p, m, s), output in dataset.outputs.items()},
        damaged={(ids[p], m, s): cause for (p, m, s), cause in dataset.damaged.items()},
    )
