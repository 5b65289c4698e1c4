"""Answer each image on stdin with its bodies on stdout, until stdin closes."""

from __future__ import annotations

import json
import os
import sys
from importlib import import_module

from PIL import Image

from .wire import receive, send


def serve(module: str, options: str) -> None:
    # Native libraries print as they please, so the messages get a descriptor of their own.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    reconstruct = import_module(f".{module}", __package__).load(**json.loads(options))
    send(answers, {})
    while True:
        try:
            request = receive(sys.stdin.buffer)
        except EOFError:
            return
        try:
            answer = reconstruct(Image.fromarray(request.pop("pixels")), **request)
        except Exception as error:  # noqa: BLE001 - arena counts it as this image's failure
            answer = {"error": f"{type(error).__name__}: {error}"}
        send(answers, answer)


if __name__ == "__main__":
    serve(*sys.argv[1:])
