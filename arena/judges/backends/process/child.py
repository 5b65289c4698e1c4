"""A worker's own side, and the messages that both sides use.

This file runs as a script where arena is not installed, on Python 3.9 or later. It needs NumPy and
Pillow only if a message holds an array or an image.
"""

from __future__ import annotations

import io
import json
import os
import sys
import threading
import traceback
import types
from importlib import import_module
from queue import SimpleQueue
from typing import IO, Any

# Whatever comes before this line is a banner of the interpreter's, or of a script around it.
GREETING = b"arena worker\n"


def send(stream: IO[bytes], message: dict[str, Any]) -> None:
    """A line of JSON, and then the bytes of each array and RGB image in it. Nothing is pickled."""
    attached: list[bytes] = []

    def attach(value: Any) -> dict[str, Any]:
        if hasattr(value, "getpixel"):
            attached.append(value.tobytes())
            return {"$bytes": len(attached[-1]), "size": value.size}
        file = io.BytesIO()
        import_module("numpy").save(file, value, allow_pickle=False)
        attached.append(file.getvalue())
        return {"$bytes": len(attached[-1])}

    stream.write(json.dumps(message, default=attach).encode() + b"\n")
    stream.writelines(attached)
    stream.flush()


def receive(stream: IO[bytes]) -> dict[str, Any]:
    """The next message. Raises EOFError when the other side has gone."""

    def restore(value: dict[str, Any]) -> Any:
        if "$bytes" not in value:
            return value
        data = stream.read(value["$bytes"])
        if len(data) < value["$bytes"]:
            raise EOFError
        if "size" in value:
            return import_module("PIL.Image").frombytes("RGB", tuple(value["size"]), data)
        return import_module("numpy").load(io.BytesIO(data), allow_pickle=False)

    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    message: dict[str, Any] = json.loads(line, object_hook=restore)
    return message


def _build(file: str, entry: str, options: dict[str, Any]) -> Any:
    """The file can import those beside it by relative name, and they hide nothing of the user's."""
    package = sys.modules["_arena"] = types.ModuleType("_arena")
    package.__path__ = [os.path.dirname(file)]
    module = import_module(f"_arena.{os.path.splitext(os.path.basename(file))[0]}")
    return getattr(module, entry)(**options)


def _listen(stream: IO[bytes], requests: SimpleQueue[dict[str, Any]]) -> None:
    """It ends the process when arena has gone, even in the middle of a call."""
    try:
        while True:
            requests.put(receive(stream))
    except EOFError:
        pass
    except Exception:  # noqa: BLE001 - such as an environment without Pillow
        traceback.print_exc()
    finally:
        os._exit(1)


def _serve() -> None:
    # Native libraries print and read as they please, so messages get descriptors of their own.
    incoming, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    answers.write(b"\n" + GREETING)
    answers.flush()
    requests: SimpleQueue[dict[str, Any]] = SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()
    work = None
    while True:
        request, answer = requests.get(), {}
        try:
            if work is None:
                work = _build(**request)
            else:
                answer = {"value": work(**request)}
        except (Exception, SystemExit) as error:  # noqa: BLE001 - the parent reports it
            trace = traceback.format_exc(limit=-3, chain=False)
            answer = {"raised": type(error).__name__, "message": str(error), "trace": trace}
        send(answers, answer)


if __name__ == "__main__":
    _serve()
