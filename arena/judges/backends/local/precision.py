"""Whether a CPU runs a VLM in float32 or in bfloat16."""

import os
import timeit
from typing import Any

from arena.core.errors import InputError

VARIABLE = "ARENA_CPU_DTYPE"
_LEAST_GAIN = 1.5
_LEAST_WIDTH = 512  # A narrower model does not spend its time on multiplying matrices.


def cpu_dtype(text_config: Any) -> str:
    """Measured, because some CPUs that have bfloat16 instructions are slower with them."""
    if chosen := os.environ.get(VARIABLE):
        if chosen not in ("float32", "bfloat16"):
            raise InputError(f"{VARIABLE} is {chosen!r}. Use float32 or bfloat16, or unset it.")
        return chosen
    wide = getattr(text_config, "hidden_size", 0) >= _LEAST_WIDTH
    faster = wide and _seconds("float32") > _LEAST_GAIN * _seconds("bfloat16")
    return "bfloat16" if faster else "float32"


def keep_logits_exact(model: Any) -> None:
    """In bfloat16 a logit is a multiple of 1/8 or so, which would tie many close outputs."""
    import torch

    head = model.get_output_embeddings()
    # New parameters, since the old ones may be the input embeddings too.
    for name, value in list(head.named_parameters(recurse=False)):
        setattr(head, name, torch.nn.Parameter(value.float(), requires_grad=False))
    head.register_forward_pre_hook(lambda _, inputs: inputs[0].float())


def _seconds(dtype: str) -> float:
    import torch

    rows, weight = (torch.ones(size, 768, dtype=getattr(torch, dtype)) for size in (256, 1024))
    return min(timeit.repeat(lambda: torch.nn.functional.linear(rows, weight), number=1, repeat=8))
