"""Whatever a generator returns, as prompts and outputs."""

import base64
import binascii
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from arena.core.content import Dataset, Output, Part, Prompt
from arena.core.errors import InputError, MediaError
from arena.core.media import MEDIA_SUFFIXES, Media
from arena.core.media_files import media_from_bytes, media_from_file
from arena.core.pixels import ValueRange, is_array, media_from_frames, media_from_pixels

# While a service reads a request: the files that came with it, by the caller's names for them.
# They stand in for the disk, so that a caller can name no file of this machine.
sent_files: ContextVar[Mapping[str, bytes] | None] = ContextVar("sent_files", default=None)


def is_file(name: str) -> bool:
    sent = sent_files.get()
    return os.path.isfile(os.path.expanduser(name)) if sent is None else name in sent


def sent_file(name: str) -> bytes | None:
    """The bytes that a request holds under this name, or None outside a request."""
    sent = sent_files.get()
    if sent is not None and name not in sent:
        raise MediaError(
            f"{name} cannot be read: the caller has no image or video of that name, and the "
            "service reads no path."
        )
    return None if sent is None else sent[name]


def to_output(
    value: object, name: str = "The output", *, paths: bool = True, value_range: ValueRange = None
) -> Output:
    """An output from text, media, chat messages, or a list or tuple of those.

    A list (not a tuple) of images in memory is one video. A str that looks like the path of an
    image or video is that file, unless `paths` is off. `name` is for error messages.
    """
    if isinstance(value, Output):
        return value
    if isinstance(value, list) and len(value) > 1 and all(map(_is_pixels, value)):
        return Output((media_from_frames(value, name, value_range),))
    return Output(tuple(_parts(value, name, value_range, paths)))


def to_prompt(value: object, name: str = "The prompt", value_range: ValueRange = None) -> Prompt:
    """A prompt from text, chat messages, or a list of text and media. A lone str is text."""
    if isinstance(value, Prompt):
        return value
    return Prompt(tuple(_parts(value, name, value_range, paths=not isinstance(value, str))))


def to_media(value: object, name: str, value_range: ValueRange = None) -> Media:
    """An image or video from a path, bytes, a data URL, a PIL image, an array or frames."""
    if isinstance(value, Media):
        return value
    if _is_pixels(value):
        return media_from_pixels(value, name, value_range)
    if isinstance(value, bytes | bytearray | memoryview):
        return media_from_bytes(bytes(value), name)
    if isinstance(value, str) and value.startswith("data:"):
        try:
            return media_from_bytes(base64.b64decode(value.partition(",")[2]), name)
        except binascii.Error:
            raise InputError(f"{name} is a data URL that is not valid base64.") from None
    if isinstance(value, str) and value.startswith(("http://", "https://")):
        raise InputError(f"{name} is a web address, and arena fetches none. Download it first.")
    if isinstance(value, str | os.PathLike):
        if (data := sent_file(os.fspath(value))) is not None:
            return media_from_bytes(data, os.fspath(value))
        return media_from_file(Path(value).expanduser())
    if isinstance(value, Mapping):  # An undecoded `datasets` image, or OpenAI's `image_url`.
        return to_media(
            value.get("bytes") or value.get("path") or value.get("url"), name, value_range
        )
    if isinstance(value, list) and value and all(map(_is_pixels, value)):
        return media_from_frames(value, name, value_range)
    raise InputError(
        f"{name} is of type {type(value).__name__}. Give text, a path, bytes, a PIL image, "
        "an array, a tensor or chat messages."
    )


def is_picture(value: object) -> bool:
    """Whether this is an image or a video, or reads as the path of one and not as a sentence.

    The file need not exist: a missing one must be an error, and not be judged by its name.
    """
    if not isinstance(value, str):
        return _is_pixels(value) or isinstance(value, Media | bytes | os.PathLike)
    if value.startswith(("data:image/", "data:video/")):
        return True
    if "\n" in value or not value.lower().endswith(tuple(MEDIA_SUFFIXES)):
        return False
    first, *rest = re.split(r"[/\\]", value)
    most_spaces = 1 if rest else 0  # "my samples/1.png" is a path, and "See cat.png" is not.
    return first.count(" ") <= most_spaces or is_file(value)


def batch_rows(columns: Mapping[str, Any], length: int) -> list[dict[str, Any]]:
    """A trainer's keyword arguments, row by row. Only those as long as the batch are columns."""
    kept = {
        name: list(values)
        for name, values in columns.items()
        if (isinstance(values, list | tuple) or (is_array(values) and values.ndim))
        and len(values) == length
    }
    return [{name: values[n] for name, values in kept.items()} for n in range(length)]


def to_dataset(groups: Iterable[tuple[Prompt, Iterable[Output]]]) -> Dataset:
    """Prompts with their outputs, numbered where they have no id, as a judge is shown them."""
    prompts, outputs = {}, {}
    for number, (prompt, own) in enumerate(groups):
        id_ = prompt.id or str(number)
        prompts[id_] = replace(prompt, id=id_)
        outputs.update({(id_, output.model, output.digest): output for output in own})
    models = tuple(dict.fromkeys(model for _, model, _ in outputs))
    return Dataset(tuple(prompts.values()), models, outputs)


def _parts(value: Any, name: str, value_range: ValueRange, paths: bool) -> list[Part]:
    if isinstance(value, str):
        return [to_media(value, name, value_range) if paths and is_picture(value) else value]
    if isinstance(value, list | tuple):
        if len(value) > 1 and all(isinstance(item, Mapping) and "role" in item for item in value):
            return _conversation(value, name, value_range)
        return [part for item in value for part in _parts(item, name, value_range, paths)]
    if isinstance(value, Mapping) and not ({"bytes", "path"} >= value.keys()):
        return _block(value, name, value_range)
    return [to_media(value, name, value_range)]


def _conversation(
    messages: Sequence[Mapping[str, Any]], name: str, value_range: ValueRange
) -> list[Part]:
    parts: list[Part] = []
    for turn in messages:
        parts += [f"{turn['role']}:", *_block(turn, name, value_range)]
    return parts


def _block(block: Mapping[str, Any], name: str, value_range: ValueRange) -> list[Part]:
    """A chat message, one block of its content, or a result of a transformers pipeline."""
    if "role" in block:
        calls = [json.dumps(block["tool_calls"], default=str)] if block.get("tool_calls") else []
        return [*_parts(block.get("content") or [], name, value_range, paths=False), *calls]
    if "generated_text" in block:
        made = block["generated_text"]  # For a chat, the whole conversation with the reply last.
        return _parts(made if isinstance(made, str) else made[-1], name, value_range, paths=False)
    kind = block.get("type")
    if kind == "text" and isinstance(block.get("text"), str):
        return [block["text"]]
    if kind in ("image", "video", "image_url", "video_url"):
        for key in (kind, "path", "url"):
            if block.get(key) is not None:
                return [to_media(block[key], name, value_range)]
        raise InputError(
            f"{name} has an empty {kind} block. Put the {kind} under its '{kind}' key."
        )
    raise InputError(
        f"{name} is a dict with the keys {list(block)}, which is neither a chat message nor a "
        "text, image or video block. Give the value itself."
    )


def _is_pixels(value: object) -> bool:
    return isinstance(value, Image.Image) or is_array(value)
