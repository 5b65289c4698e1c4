"""A pack's prompts and images, as outputs to judge or to measure."""

from dataclasses import replace
from pathlib import Path

from arena.core.content import Dataset, Prompt
from arena.core.errors import InputError, MediaError
from arena.core.media_files import FileIndex
from arena.inputs.layouts.folders import home_at
from arena.inputs.layouts.named import PLAIN
from arena.inputs.layouts.pairing import outputs_in, pair
from arena.inputs.prompts import Request
from arena.suites.mpie.pack import model_folders, pack_folder, read_manifest


def load_pack(path: Path, files: FileIndex, *, references: bool = True) -> Dataset:
    """The pack's prompts and outputs. With `references` off, the portraits need not be there."""
    home = pack_folder(path)
    prompts, problems = [], {}
    for sample in read_manifest(path):
        try:
            names = sample.references.values() if references else ()
            portraits = [files.media(home / name) for name in names]
        except MediaError as error:
            problems[sample.id] = f"Sample {sample.id}: {error}"
        else:
            prompts.append(Prompt((sample.text, *portraits), sample.id, sample.columns))
    if not prompts:
        first = next(iter(problems.values()), "")
        raise InputError(
            f"No sample of {home} has its portraits. {first} Download the pack's images/ folder."
        )
    models = list(map(home_at, model_folders(home / "outputs")))
    if not models:
        raise InputError(f"{home} has no images. Put them at outputs/MODEL/SAMPLE_ID.png.")
    for model in models:  # Or they would be reported again, as files of no prompt.
        model.files[:] = [name for name in model.files if Path(name).stem not in problems]
    dataset = pair(
        models, outputs_in(models, PLAIN), (tuple(prompts), []), PLAIN, Request(files=files)
    )
    return replace(dataset, problems=(*problems.values(), *dataset.problems), task="anatomy")
