"""Holding a description of today's code against the release's."""

import json
import os
from pathlib import Path

HERE = Path(__file__).parent
RECORDING = bool(os.environ.get("ARENA_RECORD_PINS"))


def losses(pinned, found, where=""):
    """What `found` lacks of `pinned`. A dict may gain keys and a list may grow at its end."""
    if isinstance(pinned, list) and isinstance(found, list):
        pinned, found = dict(enumerate(pinned)), dict(enumerate(found))
    if not (isinstance(pinned, dict) and isinstance(found, dict)):
        return [] if pinned == found else [f"{where} was {pinned!r} and is {found!r}"]
    lost = []
    for key, value in pinned.items():
        place = f"{where}/{key}"
        lost += losses(value, found[key], place) if key in found else [f"{place} is gone"]
    return lost


def check(name, found):
    file = HERE / f"{name}.json"
    if RECORDING:
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in found.items()]
        file.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    lost = losses(json.loads(file.read_text()), json.loads(json.dumps(found)))
    assert not lost, "\n".join(lost)
