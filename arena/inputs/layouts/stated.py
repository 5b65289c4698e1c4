"""The prompt that an output's own files state: in a PNG's text, or in a `metadata.jsonl`."""

import json
import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from PIL.PngImagePlugin import PngImageFile

from arena.core.content import Prompt
from arena.core.errors import InputError
from arena.inputs.cells import prose_of
from arena.inputs.files import read_json
from arena.inputs.layouts.folders import Home
from arena.inputs.layouts.patterns import Found
from arena.inputs.names import PROMPT_TEXT, key
from arena.inputs.reading import Reading
from arena.inputs.tables import read_table
from arena.inputs.values import text_of

METADATA = ("metadata.jsonl", "metadata.csv", "metadata.parquet")

_TRIED_FILES = 8  # A model's other PNGs are opened only if one of these states a prompt.


class Stated(NamedTuple):
    """What a file was made for, according to `place`. `record` is a metadata file's whole row."""

    text: str
    place: str
    record: Mapping[str, Any] | None = None


def stated_prompts(homes: Sequence[Home], found: Sequence[Found]) -> dict[str, Stated]:
    """By the path of each output that has a statement."""
    stated: dict[str, Stated] = {}
    pngs = defaultdict(list)
    for file in found:
        if file.path.lower().endswith(".png"):
            pngs[file.model()].append(file.path)
    for paths in pngs.values():
        if any(map(_in_png, paths[:: max(1, len(paths) // _TRIED_FILES)])):
            stated |= {path: Stated(text, path) for path in paths if (text := _in_png(path))}
    if described := dict(_described(homes)):
        for file in found:
            folder = os.path.dirname(file.path)
            places = (os.path.splitext(file.path)[0], folder, os.path.dirname(folder))
            if place := next(filter(described.__contains__, places), None):
                stated[file.path] = described[place]
    return stated


def check_stated(
    paired: Iterable[tuple[str, str]], stated: Mapping[str, Stated], prompts: Sequence[Prompt]
) -> None:
    """Stop if a (path, prompt id) is not what the file says. Words may be added, as a style's."""
    texts = {prompt.id: prompt.text for prompt in prompts}
    every = set(map(key, texts.values()))
    for path, id_ in paired:
        if path not in stated:
            continue
        said, asked = key(stated[path].text), key(texts[id_])
        if said != asked and (said in every or asked not in said):
            record = stated[path].record
            if record is None:
                way = "give --layout png"
            else:
                way = "give --layout imagefolder" if "file_name" in record else "drop --prompts"
            raise InputError(
                f"{stated[path].place} says that the output was made for "
                f"{stated[path].text[:80]!r}, but its name pairs it with the prompt {id_}, "
                f"{texts[id_][:80]!r}.\nRenumber the files, or {way} to use the prompts that they "
                "state. If the names are right, as when prompts were rewritten, end the layout "
                "with :unchecked, as in '{model}/{id}:unchecked'."
            )


def _described(homes: Sequence[Home]) -> Iterator[tuple[str, Stated]]:
    """Metadata's statements, by a file's path without its suffix, or by a folder of samples."""
    for home in homes:
        for file in home.files:
            if not file.endswith(METADATA):
                continue
            place = f"{home.path}/{file}"
            records = _records(place)
            for record in records:
                said = (prose_of(record.get(name)) for name in (*PROMPT_TEXT, "text"))
                text = next(filter(None, said), "")
                name = os.path.splitext(text_of(record.get("file_name")))[0]
                if text and (name or (len(records) == 1 and "/" in file)):
                    described = os.path.normpath(os.path.join(os.path.dirname(place), name))
                    yield described, Stated(text, place, record)


def _records(path: str) -> list[dict[Any, Any]]:
    """A file that cannot be read states nothing: most such files are some script's own log."""
    with suppress(InputError):
        if path.endswith(".jsonl"):  # GenEval has one a prompt: too many to make tables of.
            return [row for row in read_json(path) if isinstance(row, dict)]
        rows = read_table(path, Reading(), "manifest", embedded="skip").rows
        return list(rows.to_dict("records"))
    return []


@cache
def _tools() -> list[dict[str, Any]]:
    return list(tomllib.loads(Path(__file__).with_name("png_prompts.toml").read_text()).values())


def _in_png(path: str) -> str:
    """Empty where no tool's prompt is found. Damage is reported when the file is checked."""
    if not os.path.isfile(path):
        return ""
    with suppress(OSError, SyntaxError, ValueError), PngImageFile(path) as image:
        for tool in _tools():
            chunk = str(image.info.get(tool["chunk"], ""))
            if "pattern" in tool and (found := re.match(tool["pattern"], chunk)):
                return prose_of(found[1])
            if "start" in tool and chunk:
                return _in_graph(chunk, tool["start"], tool["follow"])
    return ""


def _in_graph(chunk: str, start: Sequence[str], follow: Sequence[str]) -> str:
    """The one text that the samplers lead to. An input is a value, or a link `[node, output]`."""
    with suppress(AttributeError, LookupError, TypeError, StopIteration, RecursionError):
        nodes = {name: node["inputs"] for name, node in json.loads(chunk).items()}

        def text_at(value: Any) -> str:
            if isinstance(value, str):
                return value
            inputs = nodes[str(value[0])]
            return text_at(next(inputs[name] for name in follow if name in inputs))

        first = next(name for name in start if any(name in inputs for inputs in nodes.values()))
        texts = {text_at(inputs[first]) for inputs in nodes.values() if first in inputs}
        return prose_of(texts.pop()) if len(texts) == 1 else ""
    return ""
