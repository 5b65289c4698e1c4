"""Layouts: the plain folder, and those of published benchmarks. To add one, add a row."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from arena.core.errors import InputError
from arena.inputs.layouts.patterns import Pattern


@dataclass(frozen=True)
class Layout:
    """Where outputs are saved, and what is special about their prompts.

    pattern: as `--layout` takes it.
    parts: another pattern, for an output that is a folder of parts.
    columns: as `--columns` takes them, for a prompt file that has them.
    counts_from: the id of the first prompt, where the file has no ids.
    joins_ids: the pattern's other fields join the id, even where ids do not repeat.
    group: the column that the folders under `**` fill, where the prompts lack it.
    also_in: the other groups that the prompts of a folder are in.
    source: the pattern of the image that was edited, where the prompt file names none.
    source_folders: where else the prompt file's paths may start.
    edits: every prompt needs an image to edit.
    pooled: files of one name in several folders are further samples.
    grid: each image holds this many samples across, and this many down.
    checked: a file that states its prompt must agree with the one that it is paired with.
    """

    pattern: str
    parts: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    counts_from: int | None = None
    joins_ids: bool = False
    group: str | None = None
    also_in: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    source: str | None = None
    source_folders: tuple[str, ...] = ()
    edits: bool = False
    pooled: bool = False
    grid: tuple[int, int] = (1, 1)
    checked: bool = True


PLAIN = Layout("{model}/**/{id}", parts="{model}/{id}/**/{part}")

NAMED = {
    # djghosh13/geneval, generation/diffusers_generate.py
    "geneval": Layout("{model}/{id}/samples/{sample}", counts_from=0),
    # TencentQQGYLab/ELLA, dpg_bench/compute_dpg_bench.py
    "dpg": Layout("{model}/{id}", grid=(2, 2)),
    # Karine-Huang/T2I-CompBench, GORS_finetune/inference_eval.py
    "compbench": Layout("{model}/**/{prompt}_{sample}", group="category", pooled=True),
    # Vchitect/VBench, prompts/README.md and vbench/__init__.py
    "vbench": Layout(
        "{model}/**/{prompt}-{sample}",
        columns={"prompt": "prompt_en"},
        group="dimension",
        also_in={
            "subject_consistency": ("dynamic_degree", "motion_smoothness"),
            "overall_consistency": ("aesthetic_quality", "imaging_quality"),
            "scene": ("background_consistency",),
        },
        pooled=True,
    ),
    # stepfun-ai/Step1X-Edit, GEdit-Bench/generate_image_example.py
    "gedit": Layout(
        "{model}/fullset/*/{instruction_language}/{id}",
        joins_ids=True,
        source="{model}/fullset/*/{instruction_language}/{id}_SRCIMG",
        edits=True,
    ),
    # PKU-YuanGroup/ImgEdit, Benchmark/Basic/basic_bench.py
    "imgedit": Layout(
        "{model}/{id}",
        columns={"inputs": "id"},
        source_folders=("singleturn", "hard", "original_images"),
        edits=True,
    ),
    # huggingface/datasets, packaged_modules/folder_based_builder
    "imagefolder": Layout("{model}/**/metadata"),
    # Pictures that hold their own prompts: see png_prompts.toml.
    "png": Layout("{model}/**/*.png"),
}

HOW = (
    "Say how the files lie with --layout: a path with {model}, {id} or {prompt}, {sample} and *, "
    f"or one of {', '.join(NAMED)}."
)


def layout_of(text: str) -> Layout:
    """A name or a pattern. It may end in a grid's shape, `:4x1`, and in `:unchecked`."""
    rest = text.removesuffix(":unchecked")
    checked = rest == text
    if shape := re.search(r":([1-8])x([1-8])$", rest):
        rest = rest[: shape.start()]
    layout = NAMED.get(rest.lower(), Layout(rest))
    pattern = Pattern(layout.pattern)
    if not pattern.fields and not pattern.suffix:
        raise InputError(f"There is no layout {text!r}. {HOW}")
    grid = (int(shape[1]), int(shape[2])) if shape else layout.grid
    return replace(layout, grid=grid, checked=checked)
