"""Loading a model and its processor with transformers, quietly and with clear errors."""

import gc
import json
import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from arena.core.errors import (
    ArenaError,
    InputError,
    JudgeError,
    VerdictError,
    first_line,
    listed,
    require,
)
from arena.core.hashing import digest_bytes, digest_json
from arena.judges.backends.actors.thread import stop_if_cancelled

log = logging.getLogger(__name__)

_DEVICE = re.compile(r"auto|cpu|mps|cuda(:\d+)?")
_MODEL_FILES = frozenset({".safetensors", ".bin", ".json", ".jinja"})
_PIECES, _PIECE_BYTES = 256, 4096
# A panel's members load in threads of their own, and loading changes PyTorch's global state.
_one_at_a_time = threading.Lock()


def model_name(model: str, kind: str) -> str:
    """What follows the colon of a judge of this kind, checked."""
    if not model.strip():
        raise InputError(f"{kind}: needs a model. Write {kind}:OWNER/NAME or {kind}:FOLDER.")
    return str(Path(model).expanduser()) if model.startswith("~") else model


def check_device(device: str | None) -> None:
    if device is not None and not _DEVICE.fullmatch(device):
        raise InputError(f"--device is {device!r}. Use cpu, cuda, cuda:N, mps or auto.")


def identity(model: str) -> dict[str, str]:
    """The model's part of a fingerprint."""
    if not Path(model).is_dir():
        return {"model": model}
    stamps = {f.name: (f.stat().st_size, f.stat().st_mtime_ns) for f in _model_files(model)}
    return {"model": model, "files": digest_json(stamps)}


class Checkpoint:
    """The weights behind a name. They are looked up once, so what loads is what was recorded.

    name: one by which a process with another working directory finds them.
    """

    def __init__(self, model: str) -> None:
        self._is_folder = Path(model).is_dir()
        self.name = str(Path(model).resolve()) if self._is_folder else model

    @property
    def commit(self) -> str | None:
        """A hub model's."""
        return None if self._is_folder or self._folder is None else self._folder.name

    def facts(self) -> dict[str, str]:
        """Its part of a judge's build. Empty if the model is not to be had."""
        if self._is_folder:
            return {"revision": self._sampled}
        return {"revision": self.commit} if self.commit else {}

    def options(self) -> dict[str, Any]:
        """For transformers' `from_pretrained`."""
        # Left unset, transformers asks on the terminal whether to run a repository's own code.
        return {"revision": self.commit or "main", "trust_remote_code": False}

    def config(self) -> dict[str, Any]:
        """Empty if it cannot be read, which loading then reports."""
        with suppress(OSError, ValueError, TypeError):
            if self._folder is not None:
                return dict(json.loads((self._folder / "config.json").read_bytes()))
        return {}

    def operations(self, pictures: float, tokens: float) -> float:
        """Roughly, the arithmetic of one pass. A config leaves out the sizes of a base model."""
        config = self.config()
        vision, text = config.get("vision_config") or {}, config.get("text_config") or config
        patches = (vision.get("image_size", 224) / vision.get("patch_size", 16)) ** 2
        return pictures * _operations(vision, patches) + _operations(text, tokens)

    @cached_property
    def _folder(self) -> Path | None:
        """Of a hub model, the revision in the cache. The hub is asked only if there is none."""
        if self._is_folder:
            return Path(self.name)
        with suppress(Exception):  # The hub's errors share no base class, and loading reports them.
            from huggingface_hub import hf_hub_download, try_to_load_from_cache

            config = try_to_load_from_cache(self.name, "config.json")
            found = config if isinstance(config, str) else hf_hub_download(self.name, "config.json")
            return Path(found).parent
        return None

    @cached_property
    def _sampled(self) -> str:
        """A hash of pieces from all over the model's files: hashing them whole takes minutes."""
        digests = {}
        for file in _model_files(self.name):
            size = file.stat().st_size
            with file.open("rb") as stream:
                pieces = []
                for start in range(0, size, max(_PIECE_BYTES, size // _PIECES)):
                    stream.seek(start)
                    pieces.append(stream.read(_PIECE_BYTES))
            digests[file.name] = size, digest_bytes(b"".join(pieces))
        return digest_json(digests)


def _operations(tower: dict[str, Any], tokens: float) -> float:
    width, layers = tower.get("hidden_size", 768), tower.get("num_hidden_layers", 12)
    return float(layers * tokens * width * (24 * width + 4 * tokens))


def _model_files(folder: str) -> list[Path]:
    return [f for f in Path(folder).iterdir() if f.suffix in _MODEL_FILES and f.is_file()]


@contextmanager
def loading(name: str, device: str | None, wanted: str) -> Iterator[tuple[Any, str]]:
    """Gives transformers and the device to load on. `wanted` is the kind of model, for errors."""
    with _one_at_a_time:
        torch = require("torch", "local")
        transformers = require("transformers", "local")
    device = usable_device(torch, device)
    if name.startswith((".", "/")) and not Path(name).is_dir():
        raise JudgeError(f"There is no folder {name}. Give a model's folder, or its OWNER/NAME.")
    log.info("Loading %s (%s). A model from the hub is downloaded on first use.", name, device)
    try:
        with _one_at_a_time, quiet():
            yield transformers, device
    except ImportError as error:
        raise InputError(
            f"{name} needs a package that is not installed: {first_line(error)} "
            "The 'local' extra brings the usual ones: pip install \".[local]\"."
        ) from None
    except torch.OutOfMemoryError:
        raise JudgeError(
            f"{name} does not fit in the memory of {device}. Spread it over all devices with "
            "--device auto, or choose a smaller model."
        ) from None
    except ArenaError:
        raise
    except Exception as error:  # transformers, the hub and safetensors share no base class.
        raise JudgeError(
            f"Cannot load {name}: {first_line(error)} Give the folder or the Hugging Face name "
            f"(OWNER/NAME) of {wanted}; a gated one needs HF_TOKEN."
        ) from error


def pretrained(auto_class: Any, checkpoint: Checkpoint, device: str, dtype: str) -> Any:
    """The model, ready on its device. In a thread actor it stops when its call is cancelled."""
    import torch

    name = checkpoint.name
    model, report = auto_class.from_pretrained(
        name,
        dtype=dtype,
        device_map=device,
        output_loading_info=True,
        use_kernels=False,  # Left unset, a GPU fetches compiled code from the hub and runs it.
        **checkpoint.options(),
    )
    # transformers would fill these with random numbers, and the judge would answer all the same.
    if missing := sorted(report["missing_keys"]):
        raise JudgeError(f"{name} lacks the weights {listed(missing, 3)}. Fetch or save it again.")
    for stack in model.modules():
        for layer in stack if isinstance(stack, torch.nn.ModuleList) else ():
            layer.register_forward_pre_hook(lambda *_: stop_if_cancelled())
    return model.eval()


@contextmanager
def running(name: str, memory_advice: str) -> Iterator[None]:
    """Around a forward pass. Whatever goes wrong in it is raised as one of our errors."""
    import torch

    try:
        with torch.inference_mode(), quiet():
            yield
    except ArenaError:
        raise
    except torch.OutOfMemoryError:
        raise JudgeError(f"{name} ran out of memory. {memory_advice}") from None
    except Exception as error:  # Each architecture refuses an input in its own way.
        raise VerdictError(f"{name} failed: {first_line(error)}") from error


def release_memory() -> None:
    """Call it after dropping a model."""
    import torch

    gc.collect()
    torch.cuda.empty_cache()


def usable_device(torch: Any, device: str | None) -> str:
    gpus, mps = torch.cuda.device_count(), torch.backends.mps.is_available()
    if device is None or (device == "auto" and not gpus):
        return "cuda" if gpus else "mps" if mps else "cpu"
    kind, _, index = device.partition(":")
    if (kind == "cuda" and int(index or 0) >= gpus) or (kind == "mps" and not mps):
        found = ["cpu", *(f"cuda:{gpu}" for gpu in range(gpus)), *(["mps"] if mps else [])]
        raise InputError(f"--device is {device}, but PyTorch finds only: {listed(found)}.")
    return device


@contextmanager
def quiet() -> Iterator[None]:
    """Hide transformers' advice and its own progress bars, but not the hub's download bars."""
    if "TRANSFORMERS_VERBOSITY" in os.environ:
        yield
        return
    chatter = require("transformers.utils.logging", "local")
    verbosity = chatter.get_verbosity()
    chatter.set_verbosity_error()
    hook = chatter.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        chatter.set_tqdm_hook(hook)
        chatter.set_verbosity(verbosity)
