"""Whatever a generator returns, as prompts and outputs."""

import base64
import binascii
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from arena.core.content import Output, Part, Prompt
from arena.core.errors import InputError
from arena.core.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES, Media
from arena.core.media_files import media_from_bytes, media_from_file
from arena.core.pixels import is_array, media_from_frames, media_from_pixels

_MEDIA_SUFFIXES = tuple(IMAGE_SUFFIXES | VIDEO_SUFFIXES)
_INPUT_COLUMNS = ("images", "image", "videos", "video", "input_images")


def to_output(value: object, name: str = "The output", *, paths: bool = True) -> Output:
    """An output from text, media, chat messages, or a list or tuple of those.

    A list (not a tuple) of images in memory is one video. A str that looks like the path of an
    image or video is that file, unless `paths` is off. `name` is for error messages.
    """
    if isinstance(value, Output):
        return value
    if isinstance(value, list) and len(value) > 1 and all(map(_is_pixels, value)):
        return Output((media_from_frames(value, name),))
    return Output(tuple(_parts(value, name, paths)))


def to_prompt(value: object, name: str = "The prompt") -> Prompt:
    """A prompt from text, chat messages, a list of text and media, or a dataset's row.

    A lone str is always text. A row has a `prompt`, and may hold its inputs in other columns.
    """
    if isinstance(value, Prompt):
        return value
    if isinstance(value, Mapping) and "prompt" in value:
        return _row(value, name)
    return Prompt(tuple(_parts(value, name, paths=not isinstance(value, str))))


def to_media(value: object, name: str) -> Media:
    """An image or video from a path, bytes, a data URL, a PIL image, an array or frames."""
    if isinstance(value, Media):
        return value
    if _is_pixels(value):
        return media_from_pixels(value, name)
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
        return media_from_file(Path(value).expanduser())
    if isinstance(value, Mapping):  # An undecoded `datasets` image, or OpenAI's `image_url`.
        return to_media(value.get("bytes") or value.get("path") or value.get("url"), name)
    if isinstance(value, list) and value and all(map(_is_pixels, value)):
        return media_from_frames(value, name)
    raise InputError(
        f"{name} is of type {type(value).__name__}. Give text, a path, bytes, a PIL image, "
        "an array, a tensor or chat messages."
    )


def batch_row(columns: Mapping[str, Any], number: int, length: int) -> dict[str, Any]:
    """One row of a trainer's keyword arguments. Only those as long as the batch are columns."""
    return {
        name: values[number]
        for name, values in columns.items()
        if isinstance(values, list | tuple) and len(values) == length
    }


def _row(row: Mapping[str, Any], name: str) -> Prompt:
    held: Any = next((row[key] for key in _INPUT_COLUMNS if row.get(key) is not None), [])
    inputs = list(held) if isinstance(held, list | tuple) else [held]
    prompt = to_prompt(_filled(row["prompt"], inputs), name)
    # TRL has already copied the images into the messages.
    extra = [] if prompt.media else [to_media(item, name) for item in inputs]
    columns = {key: row[key] for key in row if key not in ("prompt", *_INPUT_COLUMNS)}
    return Prompt((*extra, *prompt.parts), prompt.id, {**columns, **prompt.columns})


def _filled(value: Any, inputs: list[Any]) -> Any:
    """Chat messages with each empty image or video block holding the next of `inputs`."""
    if isinstance(value, list):
        return [_filled(item, inputs) for item in value]
    if not isinstance(value, Mapping):
        return value
    if "role" in value:
        return {**value, "content": _filled(value.get("content"), inputs)}
    kind = value.get("type")
    empty = all(value.get(key) is None for key in (kind, "path", "url"))
    return (
        {**value, kind: inputs.pop(0)} if kind in ("image", "video") and empty and inputs else value
    )


def _parts(value: Any, name: str, paths: bool) -> list[Part]:
    if isinstance(value, str):
        return [to_media(value, name) if paths and _looks_like_media(value) else value]
    if isinstance(value, list | tuple):
        if len(value) > 1 and all(isinstance(item, Mapping) and "role" in item for item in value):
            return _conversation(value, name)
        return [part for item in value for part in _parts(item, name, paths)]
    if isinstance(value, Mapping) and not ({"bytes", "path"} >= value.keys()):
        return _block(value, name)
    return [to_media(value, name)]


def _conversation(messages: Sequence[Mapping[str, Any]], name: str) -> list[Part]:
    return [part for turn in messages for part in (f"{turn['role']}:", *_block(turn, name))]


def _block(block: Mapping[str, Any], name: str) -> list[Part]:
    """A chat message, one block of its content, or a result of a transformers pipeline."""
    if "role" in block:
        calls = [json.dumps(block["tool_calls"], default=str)] if block.get("tool_calls") else []
        return [*_parts(block.get("content") or [], name, paths=False), *calls]
    if "generated_text" in block:
        made = block["generated_text"]  # For a chat, the whole conversation with the reply last.
        return _parts(made if isinstance(made, str) else made[-1], name, paths=False)
    kind = block.get("type")
    if kind == "text" and isinstance(block.get("text"), str):
        return [block["text"]]
    if kind in ("image", "video", "image_url", "video_url"):
        for key in (kind, "path", "url"):
            if block.get(key) is not None:
                return [to_media(block[key], name)]
        raise InputError(
            f"{name} has an empty {kind} block. Put the {kind} under its '{kind}' key."
        )
    raise InputError(
        f"{name} is a dict with the keys {list(block)}, which is neither a chat message nor a "
        "text, image or video block. Give the value itself."
    )


def _looks_like_media(text: str) -> bool:
    """A missing file must be an error: judged as text, its name would get a verdict."""
    if text.startswith(("data:image/", "data:video/")):
        return True
    if "\n" in text or not text.lower().endswith(_MEDIA_SUFFIXES):
        return False
    return " " not in text or "/" in text or "\\" in text or os.path.isfile(text)


def _is_pixels(value: object) -> bool:
    return isinstance(value, Image.Image) or is_array(value)
