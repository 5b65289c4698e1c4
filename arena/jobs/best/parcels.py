"""A client's request as the objects that it was made from. They are data, and none is unpickled."""

import json
from typing import Any

import numpy as np
from PIL import Image

from arena.core.errors import InputError
from arena.core.images import MAX_PIXELS

_PACKED = ("batch", "options", "prompt", "candidates")
_PIXELS_A_BYTE = 8  # The most, in a picture of black and white.


def unpack(body: memoryview) -> dict[str, Any]:
    """The head of the request, with its values restored and `files` as bytes by name."""
    start = 8 + int.from_bytes(body[:8])
    request: dict[str, Any] = json.loads(bytes(body[8:start]))
    blobs = []
    for size in request["sizes"]:
        blobs.append(body[start : start + size])
        start += size
    if start != len(body):
        raise ValueError("its length is not the one that it states")
    request["files"] = {name: bytes(blobs[number]) for name, number in request["files"].items()}
    return request | {key: _restored(request[key], blobs) for key in _PACKED if key in request}


def _restored(value: Any, blobs: list[memoryview]) -> Any:
    match value:
        case list():
            return [_restored(item, blobs) for item in value]
        case {"tuple": items}:
            return tuple(_restored(items, blobs))
        case {"dict": items}:
            return {key: _restored(item, blobs) for key, item in items.items()}
        case {"path": name}:
            return _SentPath(name)
        case {"bytes": number}:
            return bytes(blobs[number])
        case {"array": [dtype, shape, number]} if np.dtype(dtype).kind in "buif":
            return np.frombuffer(blobs[number], dtype).reshape(shape)
        case {"image": [mode, [width, height], number, info]}:
            if width * height > min(MAX_PIXELS, _PIXELS_A_BYTE * len(blobs[number])):
                raise InputError(f"An image of {width} x {height} pixels is too large. Shrink it.")
            image = Image.frombytes(mode, (width, height), blobs[number])
            image.info = _restored(info, blobs)
            return image
        case dict():
            raise ValueError("it holds a value of no known kind")
    return value


class _SentPath:
    """A caller's `Path`, spelt as on its machine. It has no way to open itself."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __fspath__(self) -> str:
        return self._name

    __repr__ = __fspath__
