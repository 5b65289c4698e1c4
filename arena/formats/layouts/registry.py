"""What `arena run` is pointed at, told apart by its layout and checked whole."""

from pathlib import Path

import pandas as pd

from arena.core.content import Dataset
from arena.core.errors import InputError, listed
from arena.core.media import FileIndex
from arena.formats.cells import names_media
from arena.formats.files import suffix_of
from arena.formats.layouts import folders
from arena.formats.layouts.manifest import join_tables, load_manifest
from arena.formats.prompts import find_prompt_file, read_prompts
from arena.formats.tables import as_table, read_table
from arena.suites.genarena import layout as genarena
from arena.suites.grasp import files as grasp
from arena.suites.mpie import pack as mpie

_TABLES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".parquet")


def load_dataset(
    outputs: Path | pd.DataFrame,
    prompts: Path | pd.DataFrame | None = None,
    *,
    files: FileIndex | None = None,
) -> Dataset:
    """Read and check every prompt and output.

    What would make the ranking wrong is raised, all of it in one InputError. An output that is
    missing or cannot be shown is only left out, and named in `problems`.
    """
    files = files if files is not None else FileIndex()
    for path in (outputs, prompts):
        if isinstance(path, Path) and not path.exists():
            raise InputError(f"There is no file or folder {path}. Check the path.")
    if isinstance(outputs, pd.DataFrame):
        return load_manifest(as_table(outputs), prompts, files)
    if prompts is None and mpie.is_pack(outputs):
        return mpie.load_pack(outputs, files=files)
    if names_media(outputs) and not outputs.is_dir():
        raise InputError(f"{outputs} is one output. Name the folder above the models' folders.")
    if not outputs.is_dir():
        return load_manifest(read_table(outputs, embedded="spill"), prompts, files, outputs.parent)
    if grasp.is_predictions(outputs):
        return grasp.load_predictions(outputs, files)
    if subsets := genarena.subsets(outputs):
        if len(subsets) > 1:
            raise InputError(f"Each subset has its own ranking. Name one of: {listed(subsets)}.")
        return genarena.load_subset(subsets[0], prompts, files)
    return _from_folder(outputs, find_prompt_file(outputs) if prompts is None else prompts, files)


def _from_folder(root: Path, prompts: Path | pd.DataFrame | None, files: FileIndex) -> Dataset:
    home = next((path for path in folders.subfolders(root) if path.name.lower() == "outputs"), root)
    models = folders.scan(home)
    names = folders.names_in(models)
    if prompts is None and (found := [t for t in _tables_in(root) if t.stem == "manifest"]):
        return load_manifest(read_table(found[0], embedded="spill"), None, files, root)
    if not names and (tables := _tables_in(home, prompts)):
        return load_manifest(join_tables(tables), prompts, files, home, root)
    if not models:
        raise InputError(
            f"{home} holds no folder of outputs. Name the folder above the models' folders, as in "
            "OUTPUTS/MODEL/ID.png."
        )
    if prompts is None:
        tables = _tables_in(root) or sorted(root.resolve().parent.glob("prompts.*"))
        nearby = f" Perhaps: {listed(tables)}." if tables else ""
        raise InputError(
            f"{root} has no prompts.jsonl (or .json, .csv, .tsv, .xlsx, .parquet, .txt). Add one "
            f"with the columns id and prompt, or give --prompts FILE.{nearby}"
        )
    known, faults = read_prompts(prompts, files, names, root, root.resolve().parent)
    if home != root:
        folders.warn_of_unused_inputs(root, known)
    return folders.read_outputs(folders.without_inputs(models, known), known, files, faults)


def _tables_in(folder: Path, prompts: Path | pd.DataFrame | None = None) -> list[Path]:
    tables = (p for p in folder.iterdir() if suffix_of(p) in _TABLES and p.is_file())
    return sorted(
        path
        for path in tables
        if not folders.is_hidden(path.name)
        and not (isinstance(prompts, Path) and path.samefile(prompts))
    )
