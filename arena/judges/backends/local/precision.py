"""The precision that a VLM runs in. It moves verdicts, so it is chosen before the model loads."""

import os
import platform
import timeit
from contextlib import suppress
from functools import cached_property
from typing import Any

from platformdirs import user_cache_path

from arena.core.errors import InputError, require
from arena.judges.backends.local.weights import Checkpoint, usable_device

VARIABLE = "ARENA_CPU_DTYPE"
_CPU_DTYPES = ("float32", "bfloat16")
_LEAST_GAIN = 1.5
_LEAST_WIDTH = 512  # A narrower model does not spend its time on multiplying matrices.


class VlmCheckpoint(Checkpoint):
    """A checkpoint with its precision on `device`, here or, if `remote`, on all of Ray's nodes."""

    def __init__(self, model: str, device: str | None, *, remote: bool = False) -> None:
        super().__init__(model)
        self._device, self._remote = device, remote

    def facts(self) -> dict[str, str]:
        facts = super().facts()
        with suppress(InputError):  # It cannot run here, but its stored verdicts can be used.
            return facts and facts | {"precision": self.dtype}
        return facts

    @cached_property
    def dtype(self) -> str:
        config, device = self.config(), self._device
        text = config.get("text_config") or config
        if device != "cpu" and not self._remote:
            device = usable_device(require("torch", "local"), device)
        if device != "cpu":
            return str(config.get("dtype") or config.get("torch_dtype") or "auto")
        if chosen := os.environ.get(VARIABLE):
            if chosen not in _CPU_DTYPES:
                raise InputError(f"{VARIABLE} is {chosen!r}. Use float32 or bfloat16, or unset it.")
            return chosen
        # A saved config may leave out a width that is its architecture's default.
        narrow = text.get("hidden_size", _LEAST_WIDTH) < _LEAST_WIDTH
        return "float32" if narrow or self._remote else _faster_on_this_cpu()


def _faster_on_this_cpu() -> str:
    """Measured, because some CPUs that have bfloat16 instructions are slower with them.

    It is measured once for a machine, so that a busy moment does not make another judge.
    """
    record = user_cache_path("arena") / f"precision-{platform.node()}"
    with suppress(OSError):
        if (known := record.read_text()) in _CPU_DTYPES:
            return known
    faster = "bfloat16" if _seconds("float32") > _LEAST_GAIN * _seconds("bfloat16") else "float32"
    with suppress(OSError):
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(faster)
    return faster


def keep_logits_exact(model: Any) -> None:
    """In bfloat16 a logit is a multiple of 1/8 or so, which would tie many close outputs."""
    import torch

    head = model.get_output_embeddings()
    # New parameters, since the old ones may be the input embeddings too.
    for name, value in list(head.named_parameters(recurse=False)):
        setattr(head, name, torch.nn.Parameter(value.float(), requires_grad=False))
    head.register_forward_pre_hook(lambda _, inputs: inputs[0].float())


def _seconds(dtype: str) -> float:
    torch = require("torch", "local")
    rows, weight = (torch.ones(size, 768, dtype=getattr(torch, dtype)) for size in (256, 1024))
    return min(timeit.repeat(lambda: torch.nn.functional.linear(rows, weight), number=1, repeat=8))
