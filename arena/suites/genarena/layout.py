"""GenArena's folders: subsets, their Parquet prompts, and models in dated experiments."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from arena.core.content import Dataset, Key, Prompt
from arena.core.errors import InputError, listed
from arena.core.media import IMAGE_SUFFIXES
from arena.core.media_files import FileIndex
from arena.inputs.files import read_json
from arena.inputs.ids import PromptIds
from arena.inputs.layouts.folders import home_at, subfolders
from arena.inputs.layouts.listing import assemble
from arena.inputs.prompts import FaultsError, Request, prompt_table, prompts_from
from arena.inputs.reading import Reading


def subsets(path: Path) -> list[Path]:
    """The subsets that `path` is or holds: it may be one, the arena, or the arena's parent."""
    if not path.is_dir():
        return []
    if _is_subset(path):
        return [path]
    inner = [home for home in subfolders(path) if _is_subset(home)]
    return inner or (subsets(path / "arena") if path.name != "arena" else [])


def experiments(folder: Path) -> list[Path]:
    """The dated folders inside `models` or `pk_logs`, oldest first."""
    homes = subfolders(folder) if folder.is_dir() else []
    dated = [home for home in homes if re.search(r"_\d{8}$", home.name)]
    return sorted(dated, key=lambda home: (home.name[-8:], home.name))


def config_of(logs: Path) -> dict[str, Any]:
    """The settings of an experiment's latest run; empty where it left none."""
    config = read_json(logs / "config.json") if (logs / "config.json").is_file() else {}
    return config if isinstance(config, dict) else {}


def read_layout(
    path: Path, prompts: Path | pd.DataFrame | None, files: FileIndex
) -> Dataset | None:
    """The one subset at `path`, or None if that is no GenArena folder."""
    if not (found := subsets(path)):
        return None
    if len(found) > 1:
        raise InputError(f"Each subset has its own ranking. Name one of: {listed(found)}.")
    subset = found[0]
    source = find_prompts(subset, prompts)
    if source is None:
        raise InputError(
            f"The prompts of the GenArena subset {subset} were not found. Give its data_dir, "
            "which holds SUBSET/data-*.parquet, as --prompts."
        )
    known, faults = read_prompts(source, files)
    return read_models(subset, known, files, faults)


def find_prompts(subset: Path, given: Path | pd.DataFrame | None) -> Path | pd.DataFrame | None:
    """What was given, or else where the runs' settings say, or else `data` beside the arena."""
    subset = subset.resolve()
    if given is not None:
        is_data_dir = isinstance(given, Path) and (given / subset.name).is_dir()
        return given / subset.name if is_data_dir else given
    stated = [config_of(logs).get("data_dir") for logs in experiments(subset / "pk_logs")]
    for name in [*filter(None, reversed(stated)), "data"]:
        for start in (*subset.parents[1:2], Path()):
            with suppress(OSError):  # The path may be another machine's.
                if any((folder := start / str(name) / subset.name).glob("*.parquet")):
                    return folder
    return None


def read_prompts(
    source: Path | pd.DataFrame, files: FileIndex
) -> tuple[tuple[Prompt, ...], list[str]]:
    """The id is `index`, or else the row's number from 0."""
    table = prompt_table(source, Reading()).with_roles(prompt="instruction")
    column = table.find(["index"])
    if column is None and not (isinstance(source, Path) and source.is_dir()):
        column = table.find(["id"])
    ids = table.texts(column) if column else [str(row) for row in range(len(table))]
    request = Request(source, files=files)
    return prompts_from(table, ids, request, request.homes, column)


def read_models(
    subset: Path, prompts: tuple[Prompt, ...], files: FileIndex, faults: list[str]
) -> Dataset:
    """Every experiment's models. A file's leading digits are its prompt, and PNG is preferred.

    Several files for one prompt, such as `7_seed1.png` and `7_seed2.png`, are samples.
    """
    ids = PromptIds(prompt.id for prompt in prompts)
    homes: dict[str, Path] = {}
    listing: dict[Key, list[str]] = {}
    problems = []
    for experiment in experiments(subset / "models"):
        for folder in map(home_at, subfolders(experiment)):
            model = folder.name
            if homes.setdefault(model, folder.path) != folder.path:
                faults.append(f"{homes[model]} and {folder.path} have one name. Rename either.")
                continue
            for id_, names in _by_prompt(folder.files, ids).items():
                best = [name for name in names if name.lower().endswith(".png")] or names
                samples = {re.sub(r"^\d+[\W_]*", "", Path(name).stem): name for name in best}
                if id_ is None:
                    problems.append(f"{model}: no prompt has the id of {listed(names, 5)}.")
                elif len(samples) < len(best):
                    faults.append(
                        f"{folder.path} has several outputs for the prompt {id_}: "
                        f"{listed(best, 5)}. Keep one."
                    )
                elif len(best) == 1:
                    listing[id_, model, ""] = [f"{folder.path}/{best[0]}"]
                else:
                    for sample, name in samples.items():
                        listing[id_, model, sample] = [f"{folder.path}/{name}"]
    if not listing:
        fault = f"{subset / 'models'} has no EXPERIMENT/MODEL/INDEX.png. Unpack any zip files."
        raise FaultsError([*faults, fault, *problems])
    return assemble(prompts, listing, files, faults, problems, models=homes)


def _by_prompt(files: Iterable[str], ids: PromptIds) -> dict[str | None, list[str]]:
    found: defaultdict[str | None, list[str]] = defaultdict(list)
    for file in files:
        if os.path.splitext(file)[1].lower() in IMAGE_SUFFIXES and "/" not in file:
            digits = re.match(r"\d+", file)
            found[ids.find(digits[0]) if digits else None].append(file)
    return found


def _is_subset(path: Path) -> bool:
    with suppress(InputError, OSError):
        models = experiments(path / "models")
        return bool(experiments(path / "pk_logs")) or any(map(subfolders, models))
    return False
