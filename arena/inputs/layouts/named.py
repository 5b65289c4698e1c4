"""The layouts of published benchmarks. To add one, add a row."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Layout:
    """Where a benchmark's scripts save outputs, and what is special about its prompts.

    pattern: as `--layout` takes it. It may also hold `{variant}`.
    variant: the names of the column that tells apart prompts with one id. Its value joins the id.
    columns: as `--columns` takes them, for a prompt file that has them.
    counts_from: the id of the first prompt, where the file has no ids.
    metadata: the pattern of a file that states one prompt, beside its samples.
    source: the pattern of the image that was edited, where the prompt file names none.
    source_folders: where else the prompt file's paths may start.
    edits: every prompt needs an image to edit.
    pooled: files of one name in several folders are further samples.
    grid: each image holds this many samples across, and as many down.
    """

    pattern: str
    columns: Mapping[str, str] = field(default_factory=dict)
    variant: tuple[str, ...] = ()
    counts_from: int | None = None
    metadata: str | None = None
    source: str | None = None
    source_folders: tuple[str, ...] = ()
    edits: bool = False
    pooled: bool = False
    grid: int = 1


NAMED = {
    # djghosh13/geneval, generation/diffusers_generate.py
    "geneval": Layout(
        "{model}/{id}/samples/{sample}", counts_from=0, metadata="{model}/{id}/metadata.jsonl"
    ),
    # TencentQQGYLab/ELLA, dpg_bench/compute_dpg_bench.py
    "dpg": Layout("{model}/{id}", grid=2),
    # Karine-Huang/T2I-CompBench, GORS_finetune/inference_eval.py
    "compbench": Layout("{model}/**/{prompt}_{sample}", pooled=True),
    # Vchitect/VBench, prompts/README.md and vbench/__init__.py
    "vbench": Layout("{model}/**/{prompt}-{sample}", columns={"prompt": "prompt_en"}, pooled=True),
    # stepfun-ai/Step1X-Edit, GEdit-Bench/generate_image_example.py
    "gedit": Layout(
        "{model}/fullset/*/{variant}/{id}",
        variant=("instruction_language", "language", "lang"),
        source="{model}/fullset/*/{variant}/{id}_SRCIMG",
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
}
