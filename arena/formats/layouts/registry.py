"""The layouts that `arena run` tells apart by itself."""

from pathlib import Path
from pkgutil import resolve_name

import pandas as pd

from arena.core.content import Dataset
from arena.core.errors import InputError
from arena.core.media_files import FileIndex
from arena.formats.layouts.folders import read_folder
from arena.formats.layouts.manifest import read_manifest

# Each is `read(path, prompts, files)`, which returns a Dataset, or None for a path that is not in
# its layout. They are asked in order. A path that none takes is a manifest or a plain folder.
LAYOUTS = (
    "arena.suites.mpie.pack:read_layout",
    "arena.suites.grasp.files:read_layout",
    "arena.suites.genarena.layout:read_layout",
)


def load_dataset(
    outputs: Path | pd.DataFrame,
    prompts: Path | pd.DataFrame | None = None,
    *,
    files: FileIndex | None = None,
) -> Dataset:
    """Read and check every prompt and output.

    Faults that would make the ranking wrong are raised together, in one InputError. An output that
    is missing or cannot be shown is only left out, and named in `problems`.
    """
    files = files if files is not None else FileIndex()
    for path in (outputs, prompts):
        if isinstance(path, Path) and not path.exists():
            raise InputError(f"There is no file or folder {path}. Check the path.")
    if isinstance(outputs, pd.DataFrame):
        return read_manifest(outputs, prompts, files)
    for entry in LAYOUTS:
        dataset: Dataset | None = resolve_name(entry)(outputs, prompts, files)
        if dataset is not None:
            return dataset
    return (read_folder if outputs.is_dir() else read_manifest)(outputs, prompts, files)
