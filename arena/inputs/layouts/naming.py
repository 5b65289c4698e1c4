"""Which folders are models, and what each is called."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from arena.core.content import Dataset, Prompt
from arena.inputs.columns import text_of
from arena.inputs.ids import PromptIds
from arena.inputs.layouts import sources
from arena.inputs.layouts.folders import MAX_FOLDER_DEPTH, is_bare, subfolders, walk
from arena.inputs.layouts.pairing import Outputs

# These say what a folder holds, and not whose it is.
_GENERIC = ("images", "imgs", "videos", "samples", "outputs", "output", "results")


class Given(dict[str, Path]):
    """Each model's folder or table. `implicit` are the names that were taken from their paths."""

    implicit: Collection[str] = ()


def is_one_model(folder: Path, prompts: Sequence[Prompt]) -> bool:
    ids = PromptIds(prompt.id for prompt in prompts)
    return any(ids.find(path.stem if path.is_file() else path.name) for path in folder.iterdir())


def nothing_to_add(outputs: Outputs, stored: Sequence[Prompt]) -> Dataset | None:
    """The models that join stored prompts, if not one of them has a file."""
    places = [outputs] if isinstance(outputs, Path) else outputs.values()
    if not stored or not all(map(_holds_nothing, places)):
        return None
    if not isinstance(outputs, Path):
        return Dataset(tuple(stored), tuple(sorted(outputs)), {})
    inner = {} if is_one_model(outputs, stored) else _model_folders(outputs, stored)
    return Dataset(tuple(stored), tuple(inner) or (outputs.resolve().name,), {})


def with_folders(dataset: Dataset, outputs: Outputs, stored: Sequence[Prompt]) -> Dataset:
    """The dataset with its `folders`, and with the models that no file speaks of."""
    told: set[str] = set()
    if isinstance(outputs, Path):
        homes = _model_folders(outputs, dataset.prompts)
        if homes.keys().isdisjoint(dataset.models):  # The models are not its folders.
            places = (outputs.resolve(), *filter(Path.is_file, outputs.iterdir()))
            homes = {name_of(path): path for path in places if name_of(path) in dataset.models}
    else:
        implicit = outputs.implicit if isinstance(outputs, Given) else ()
        homes = {name: outputs[name] for name in implicit}
        if not outputs.keys().isdisjoint(dataset.models):
            told = {name for name in outputs if name not in implicit}
    told -= {model.partition("/")[0] for model in dataset.models}
    bare = {name for name, home in homes.items() if _holds_nothing(home)}
    models = tuple(sorted({*dataset.models, *told, *bare}))
    folders = {name: homes[name].resolve() for name in models if name in homes}
    dataset = replace(dataset, models=models, folders=folders)
    return (
        _named_for_its_parent(dataset) if stored and len(models) == len(folders) == 1 else dataset
    )


def rekeyed(dataset: Dataset, names: Callable[[str, str], tuple[str, str]]) -> Dataset:
    """With each output under the prompt id and the model that `names` gives for its own."""
    return replace(
        dataset,
        outputs={(*names(p, m), s): output for (p, m, s), output in dataset.outputs.items()},
        damaged={(*names(p, m), s): cause for (p, m, s), cause in dataset.damaged.items()},
    )


def _named_for_its_parent(dataset: Dataset) -> Dataset:
    """`ckpt1000/images` is the model `ckpt1000`."""
    ((name, home),) = dataset.folders.items()
    parents = (path.name for path in home.parents if path.name.lower() not in _GENERIC)
    if name.lower() not in _GENERIC or not (name := text_of(next(parents))):
        return dataset
    outputs = {key: replace(output, model=name) for key, output in dataset.outputs.items()}
    dataset = replace(dataset, models=(name,), outputs=outputs, folders={name: home})
    return rekeyed(dataset, lambda id_, _: (id_, name))


def _model_folders(root: Path, prompts: Sequence[Prompt]) -> Mapping[str, Path]:
    homes = {text_of(home.name): home for home in subfolders(root)}
    others = sources.no_models({name: str(home) for name, home in homes.items()}, prompts)
    return {name: home for name, home in homes.items() if name not in others}


def _holds_nothing(place: Path) -> bool:
    return is_bare(walk(place, MAX_FOLDER_DEPTH)) if place.is_dir() else not place.stat().st_size


def name_of(path: Path) -> str:
    return path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
