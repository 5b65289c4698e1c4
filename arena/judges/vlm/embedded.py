"""The VLM of `--judge local`, and what suits models as small as it is."""

import re

from arena.core.content import Task

MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"

WARNING = (
    "The embedded judge (SmolVLM2-500M) is weak: use it to try arena, not to decide anything. "
    "For real work use Qwen/Qwen3-VL-8B-Instruct or larger: --judge vllm, on a GPU."
)

_SMALL = re.compile(r"smolvlm2?-(256|500)m", re.IGNORECASE)
_PICTURE_TASKS = ("image", "edit", "anatomy", "video")


def is_small(model: str) -> bool:
    """Whether this is the embedded model or its smaller sibling, wherever it runs."""
    return _SMALL.search(model) is not None


def defaults(model: str, task: Task) -> tuple[str, str] | None:
    """The rubric and protocol for a very small model, or None where the usual ones serve.

    Such a model cannot follow a list of criteria, and its choice between two outputs is mostly
    position bias. docs/measurements.md has the measurements.
    """
    if not is_small(model):
        return None
    return f"small-{task if task in _PICTURE_TASKS else 'text'}", "pointwise"
