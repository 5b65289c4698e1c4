"""Rubrics: the data files that say what a VLM is shown and asked."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arena.core.content import Output, Part, Prompt, Task
from arena.core.errors import InputError, listed
from arena.judges.spec import PROTOCOLS, read_toml

_FOLDER = Path(__file__).parent / "rubrics"
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_TOP_KEYS = {"criteria": str, "max_side": int, "frames": int} | dict.fromkeys(PROTOCOLS, dict)
_FORM_KEYS = {"template": str, "labels": list, "prefill": str}
_REASONED_KEYS = _FORM_KEYS | {"max_tokens": int, "conclusion": str}
_KINDS = {str: "text in quotes", int: "a whole number above 0", list: "a list", dict: "a table"}


@dataclass(frozen=True)
class Form:
    """How one protocol asks. Every field is part of the judge's fingerprint.

    labels: the answers for first and second, or for good and bad.
    conclusion: if set, a second call appends it to the rationale and reads the next token.
    """

    template: str
    labels: tuple[str, str]
    prefill: str = ""
    max_tokens: int = 1
    conclusion: str = ""

    def fill(self, prompt: Prompt, outputs: Mapping[str, Output]) -> list[Part]:
        """The message, with neighbouring text joined. Users' text is never searched for braces."""
        values = {name: output.parts for name, output in outputs.items()}
        values["inputs"] = prompt.media
        values["prompt"] = (prompt.text,) if "{inputs}" in self.template else prompt.parts
        message: list[Part] = []
        for index, piece in enumerate(_PLACEHOLDER.split(self.template)):
            for place, part in enumerate(values[piece] if index % 2 else (piece,)):
                if isinstance(part, str) and message and isinstance(message[-1], str):
                    message[-1] += "\n" + part if place else part
                else:
                    message.append(part)
        return message


@dataclass(frozen=True)
class Rubric:
    """A checked rubric file. `max_side` and `frames` yield to the user's options."""

    name: str
    forms: Mapping[str, Form]
    max_side: int = 1024
    frames: int = 8


def rubric_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def load_rubric(name: str | Path) -> Rubric:
    """A built-in rubric by its name, or a user's by its path."""
    path = _FOLDER / f"{name}.toml" if name in rubric_names() else Path(name).expanduser()
    table = _read(path)
    where = f"Rubric {path}"
    _check_keys(table, _TOP_KEYS, where)
    forms = {
        protocol: _form(protocol, table[protocol], table, f"{where}, [{protocol}]")
        for protocol in PROTOCOLS
        if protocol in table
    }
    if not forms:
        raise InputError(f"{where} asks nothing. Add a [pairwise] table with a template.")
    sizes = {key: table[key] for key in ("max_side", "frames") if key in table}
    return Rubric(path.stem, forms, **sizes)


def task_of(prompts: Iterable[Prompt], outputs: Iterable[Output]) -> Task:
    """The kind of work that the content shows, which is also the name of its built-in rubric."""
    has_inputs = any(prompt.media for prompt in prompts)
    kinds: set[str] = set()
    for output in outputs:
        kinds.update(media.kind for media in output.media)
        if output.text.strip():
            kinds.add("text")
    if "text" in kinds:
        return "text" if len(kinds) == 1 else "interleaved"
    if "video" in kinds:
        return "video"
    if not kinds:
        return "text"
    return "edit" if has_inputs else "image"


def _read(path: Path) -> dict[str, Any]:
    if not os.path.isfile(path):
        names = ", ".join(rubric_names())
        raise InputError(f"There is no rubric {path}. Give a TOML file, or one of: {names}.")
    return read_toml(path, f"{_FOLDER / 'image.toml'} is an example.")


def _check_keys(table: Mapping[str, Any], kinds: Mapping[str, type], where: str) -> None:
    for key, value in table.items():
        if key not in kinds:
            raise InputError(f"{where}: {key!r} is not a key here. Use: {', '.join(kinds)}.")
        if type(value) is not kinds[key] or (type(value) is int and value < 1):
            raise InputError(f"{where}: {key} must be {_KINDS[kinds[key]]}.")


def _form(protocol: str, table: Mapping[str, Any], top: Mapping[str, Any], where: str) -> Form:
    reasoned, pointwise = protocol == "reasoned", protocol == "pointwise"
    _check_keys(table, _REASONED_KEYS if reasoned else _FORM_KEYS, where)
    template = table.get("template", "").strip()
    if "criteria" in top:
        template = template.replace("{criteria}", top["criteria"].strip())
    _check_template(template, ("output",) if pointwise else ("first", "second"), where)
    return Form(
        template,
        _labels(table.get("labels", ["Yes", "No"] if pointwise else ["A", "B"]), where),
        # A trailing space would split the label's token from the space that belongs to it.
        prefill=table.get("prefill", "").rstrip(" "),
        max_tokens=table.get("max_tokens", 1024 if reasoned else 1),
        conclusion=table.get("conclusion", "").rstrip(" "),
    )


def _check_template(template: str, needed: tuple[str, ...], where: str) -> None:
    allowed = ("prompt", "inputs", *needed)
    used = _PLACEHOLDER.findall(template)
    if unknown := [f"{{{name}}}" for name in used if name not in allowed]:
        raise InputError(
            f"{where}: nothing fills {listed(unknown)}. Use {{{'}, {'.join(allowed)}}}, "
            "or {criteria} with a `criteria` key at the top of the file."
        )
    if missing := [f"{{{name}}}" for name in needed if name not in used]:
        raise InputError(f"{where}: `template` must show {' and '.join(missing)}.")


def _labels(labels: list[Any], where: str) -> tuple[str, str]:
    words = {word.lower() for word in labels if isinstance(word, str) and word.isalnum()}
    if len(labels) != 2 or len(words) != 2:
        raise InputError(f'{where}: labels must be two different words, such as ["A", "B"].')
    return labels[0], labels[1]
