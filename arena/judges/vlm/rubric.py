"""Rubrics: the data files that say what a VLM is shown and asked."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from arena.core.content import Output, Part, Prompt, Task
from arena.core.errors import InputError, listed
from arena.judges.files import read_toml
from arena.judges.spec import PROTOCOLS, read_options
from arena.judges.vlm.criteria import focused, read_criteria

_FOLDER = Path(__file__).parent / "rubrics"
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_OUTPUTS = ("first", "second", "output")
_BUILT_IN = ("prompt", "inputs", "criteria", *_OUTPUTS)
_TOP_KEYS = {"criteria": object, "max_side": int, "frames": int} | dict.fromkeys(PROTOCOLS, dict)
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

    @property
    def columns(self) -> list[str]:
        """The columns of a prompt that the template shows, such as a reference answer."""
        return sorted(set(_PLACEHOLDER.findall(self.template)).difference(_BUILT_IN))

    def fill(self, prompt: Prompt, outputs: Mapping[str, Output]) -> list[Part]:
        """The message, with neighbouring text joined. Users' text is never searched for braces."""
        values = {name: output.parts for name, output in outputs.items()}
        for name in self.columns:
            if (text := column_text(prompt, name)) is None:
                raise missing_column(name, prompt)
            values[name] = (text,)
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
    """A checked rubric file. `max_side` and `frames` yield to the user's options.

    forms: empty for a file of criteria alone. Their templates still hold `{criteria}`.
    criteria, by_name: all of its criteria as one text, and each on its own.
    sizes_given: those of `max_side` and `frames` that the file sets.
    """

    name: str
    forms: Mapping[str, Form]
    max_side: int = 1024
    frames: int = 8
    criteria: str = ""
    by_name: Mapping[str, str] = field(default_factory=dict)
    sizes_given: Mapping[str, Any] = field(default_factory=dict)

    def form(self, protocol: str) -> Form:
        form = self.forms[protocol]
        return replace(form, template=form.template.replace("{criteria}", self.criteria))

    def asking(self, other: "Rubric") -> "Rubric":
        """This rubric's templates, asking about the criteria of `other` alone."""
        forms = {
            protocol: replace(form, template=focused(form.template))
            for protocol, form in self.forms.items()
        }
        sizes = {"max_side": self.max_side, "frames": self.frames, **other.sizes_given}
        return replace(other, forms=forms, **sizes)

    def split(self) -> list["Rubric"]:
        """A rubric for each criterion."""
        shown = all("{criteria}" in form.template for form in self.forms.values())
        if len(self.by_name) < 2 or not shown:
            raise InputError(
                f"--criteria needs a rubric that lists two criteria or more and shows them with "
                f"{{criteria}}, and {self.name} does not. {_FOLDER / 'image.toml'} is an example."
            )
        return [self.asking(Rubric(name, {}, criteria=text)) for name, text in self.by_name.items()]


def rubric_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def load_rubric(name: str | Path) -> Rubric:
    """A built-in rubric by its name, or a user's by its path."""
    path = _FOLDER / f"{name}.toml" if name in rubric_names() else Path(name).expanduser()
    table = _read(path)
    where = f"Rubric {path}"
    _check_keys(table, _TOP_KEYS, where)
    criteria, by_name = read_criteria(table.get("criteria", ""), where)
    forms = {p: _form(p, table[p], f"{where}, [{p}]") for p in PROTOCOLS if p in table}
    if not (forms or criteria):
        raise InputError(f"{where} asks nothing. Add `criteria`, or a [pairwise] table.")
    if "criteria" not in table and any("{criteria}" in form.template for form in forms.values()):
        raise InputError(f"{where}: nothing fills {{criteria}}. Add a `criteria` key at the top.")
    sizes: dict[str, Any] = {key: table[key] for key in ("max_side", "frames") if key in table}
    rubric = Rubric(
        path.stem, forms, criteria=criteria, by_name=by_name, sizes_given=sizes, **sizes
    )
    for protocol in forms:
        _check_template(rubric.form(protocol).template, protocol, f"{where}, [{protocol}]")
    return rubric


def stored_rubric(name: str, settings: Mapping[str, Any]) -> Rubric:
    """The rubric in a stored VLM judge's settings, which may come from someone else's file."""
    protocol, stored, where = settings.get("protocol"), settings.get("rubric"), "The stored rubric"
    if protocol not in PROTOCOLS or not isinstance(stored, Mapping):
        raise InputError(f"The board's rubric {name} cannot be read. Name one with --rubric.")
    keys = _REASONED_KEYS if protocol == "reasoned" else _FORM_KEYS
    form = _form(protocol, {key: stored[key] for key in keys if key in stored}, where)
    _check_template(form.template, protocol, where)
    sizes = {key: settings.get(key) for key in ("max_side", "frames")}
    return Rubric(name, {protocol: form}, **read_options(sizes, "The stored judge's {}".format))


def as_built_in(stored: Rubric) -> Rubric | None:
    """The built-in rubric that a stored one came from, with all of its protocols and criteria."""
    ((protocol, form),) = stored.forms.items()
    return next((r for r in map(load_rubric, rubric_names()) if r.form(protocol) == form), None)


def column_text(prompt: Prompt, name: str) -> str | None:
    """A prompt's column as text, or None if it is missing or blank. A list gives a line each."""
    spelt = {re.sub(r"\W+", "_", key).lower(): value for key, value in prompt.columns.items()}
    value = prompt.columns.get(name, spelt.get(name.lower()))
    items = [item for item in (value if isinstance(value, list) else [value]) if item is not None]
    lines = (
        i if isinstance(i, str) else json.dumps(i, ensure_ascii=False, default=str) for i in items
    )
    return "\n".join(lines).strip() or None


def missing_column(name: str, prompt: Prompt) -> InputError:
    others = listed([f"{{{column}}}" for column in ("prompt", "inputs", *prompt.columns)])
    return InputError(
        f"The rubric shows {{{name}}}, but the prompt {prompt.id or prompt.text[:40]!r} has "
        f"nothing in a column of that name. Add it to the prompts, or use one of: {others}."
    )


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
        if kinds[key] not in (object, type(value)) or (type(value) is int and value < 1):
            raise InputError(f"{where}: {key} must be {_KINDS.get(kinds[key], 'text')}.")


def _form(protocol: str, table: Mapping[str, Any], where: str) -> Form:
    reasoned, pointwise = protocol == "reasoned", protocol == "pointwise"
    _check_keys(table, _REASONED_KEYS if reasoned else _FORM_KEYS, where)
    template = table.get("template", "").strip()
    return Form(
        template,
        _labels(table.get("labels", ["Yes", "No"] if pointwise else ["A", "B"]), where),
        # A trailing space would split the label's token from the space that belongs to it.
        prefill=table.get("prefill", "").rstrip(" "),
        max_tokens=table.get("max_tokens", 1024 if reasoned else 1),
        conclusion=table.get("conclusion", "").rstrip(" "),
    )


def _check_template(template: str, protocol: str, where: str) -> None:
    needed = ("output",) if protocol == "pointwise" else ("first", "second")
    used = _PLACEHOLDER.findall(template)
    if wrong := [f"{{{name}}}" for name in used if name in _OUTPUTS and name not in needed]:
        raise InputError(
            f"{where}: nothing fills {listed(wrong)}. Use {{{'} and {'.join(needed)}}}."
        )
    if missing := [f"{{{name}}}" for name in needed if name not in used]:
        raise InputError(f"{where}: `template` must show {' and '.join(missing)}.")


def _labels(labels: list[Any], where: str) -> tuple[str, str]:
    words = {word.lower() for word in labels if isinstance(word, str) and word.isalnum()}
    if len(labels) != 2 or len(words) != 2:
        raise InputError(f'{where}: labels must be two different words, such as ["A", "B"].')
    return labels[0], labels[1]
