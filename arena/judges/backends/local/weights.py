"""Loading a model and its processor with transformers, quietly and with clear errors."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from arena.core.errors import InputError, JudgeError, first_line, listed, require
from arena.core.hashing import digest_json

log = logging.getLogger(__name__)

# These tile every image by default, which costs twenty times as much.
_UNSPLIT = ("smolvlm", "idefics3")
_DEVICE = re.compile(r"auto|cpu|mps|cuda(:\d+)?")
_MODEL_FILES = frozenset({".safetensors", ".bin", ".json", ".jinja"})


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
    # Training writes new weights to the same folder, and hashing them would take minutes.
    files = [f for f in Path(model).iterdir() if f.suffix in _MODEL_FILES and f.is_file()]
    stamps = {file.name: (file.stat().st_size, file.stat().st_mtime_ns) for file in files}
    return {"model": model, "files": digest_json(stamps)}


def absolute(model: str) -> str:
    """The name by which a process with another working directory finds this model."""
    return str(Path(model).resolve()) if Path(model).is_dir() else model


def load(name: str, device: str | None) -> tuple[Any, Any]:
    """The model, ready on its device, and its processor."""
    torch = require("torch", "local")
    transformers = require("transformers", "local")
    device = _usable_device(torch, device)
    if name.startswith((".", "/")) and not Path(name).is_dir():
        raise JudgeError(f"There is no folder {name}. Give a model's folder, or its OWNER/NAME.")
    log.info("Loading %s (%s). A model from the hub is downloaded on first use.", name, device)
    try:
        with quiet():
            return _load(transformers, name, device)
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
    except JudgeError:
        raise
    except Exception as error:  # transformers, the hub and safetensors share no base class.
        raise JudgeError(
            f"Cannot load {name}: {first_line(error)} Give the folder or the Hugging Face name "
            "(OWNER/NAME) of an image-text-to-text model; a gated one needs HF_TOKEN."
        ) from error


def _load(transformers: Any, name: str, device: str) -> tuple[Any, Any]:
    # Left unset, transformers asks on the terminal whether to run a repository's own code.
    safe = {"trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(name, **safe)
    if type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise JudgeError(
            f"{name} is a {config.model_type} model, which does not read images and text. "
            "Choose an image-text-to-text model."
        )
    options = {"do_image_splitting": False} if config.model_type in _UNSPLIT else {}
    processor = transformers.AutoProcessor.from_pretrained(name, **safe, **options)
    if not getattr(processor, "chat_template", None):
        raise JudgeError(f"{name} has no chat template. Choose its instruction-tuned version.")
    model, report = transformers.AutoModelForImageTextToText.from_pretrained(
        name,
        dtype="float32" if device == "cpu" else "auto",
        device_map=device,
        output_loading_info=True,
        use_kernels=False,  # Left unset, a GPU fetches compiled code from the hub and runs it.
        **safe,
    )
    # transformers would fill these with random numbers, and the judge would answer all the same.
    if missing := sorted(report["missing_keys"]):
        raise JudgeError(f"{name} lacks the weights {listed(missing, 3)}. Fetch or save it again.")
    return model.eval(), processor


def _usable_device(torch: Any, device: str | None) -> str:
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
