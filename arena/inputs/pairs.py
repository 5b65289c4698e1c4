"""Tables with a row per preference pair, and tables of verdicts."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from arena.core.content import Task
from arena.core.convert import to_media
from arena.core.errors import InputError
from arena.core.preferences import Choice, Judgement, Opinion, Pair, Piece, Side
from arena.core.verdicts import Verdict
from arena.inputs import names
from arena.inputs.cells import Places, holds_text, names_media
from arena.inputs.names import key
from arena.inputs.outcomes import BLANK, Contestants, read_outcomes, side_named, swapped_rows
from arena.inputs.rows import failed_rows, reverse_of, with_column
from arena.inputs.table import Table
from arena.inputs.values import is_blank, unpacked

_ID = ("pair_id", *names.ROW_ID)
_TEXT = ("prompt_text", "text", *names.PROMPT_TEXT, "instruct_prompt")
_INPUTS = ("prompt_images", *names.INPUTS)
_CHOSEN = ("human_vote", "human", "chosen", *names.WINNER, *names.SHARE)
_REPLY = ("forward", "judgement", "judgment", "verdict", "reply", "response", "model_vote")
_MODEL = ("model_{}", "response_{}_model", "{}_model", "generator_{}")
_CONTENT = ("output_{}", "response_{}", "response_{}_text", "text_{}", "answer_{}", "{}_output")
_MEDIA = (
    "response_{}_images", "image_{}", "jpg_{}", "video_{}", "file_{}", "path_{}", "{}_image",
    "{}_video",
)  # fmt: skip
_CHOICES: tuple[Choice | None, ...] = ("a", "b", "tie", "tie", None)  # By `outcomes`' labels.
_STATED = {"a": 1.0, "b": -1.0, "tie": 0.0}
_PLACEHOLDER = re.compile(r"<image_\d+>")


@dataclass(frozen=True)
class _SideColumns:
    model: str | None
    content: str | None
    media: str | None = None


def read_pairs(table: Table, folder: Path, task: Task | None = None) -> list[Pair]:
    """A pair for each row. Paths in cells are relative to `folder`."""
    better, worse = table.find(["chosen"]), table.find(["rejected"])
    if better and worse and "output_a" not in table.roles:
        a = _SideColumns(table.find(["chosen_model"]), better)
        b = _SideColumns(table.find(["rejected_model"]), worse)
        choices: list[Choice | None] = ["a"] * len(table)
    else:
        a, b = _side_columns(table, "a"), _side_columns(table, "b")
        choices = _choices(table, a, b)
    ids, prompts = _ids(table), _prompts(table, folder)
    # Here the role `id` names the pair, not its prompt.
    subject = table.find(names.PROMPT_ID) or table.column_for("prompt", ["prompt"])
    subjects = table.texts(subject) if subject else [""] * len(table)
    rows = zip(ids, subjects, prompts, *_sides(table, folder, [a, b]), choices, strict=True)
    return [
        Pair(id_, subject or str(prompt or id_), prompt, first, second, choice, task)
        for id_, subject, prompt, first, second, choice in rows
    ]


def read_judgements(
    table: Table, name: str, column: str | None, read: Callable[[str], Verdict | None]
) -> Opinion:
    """A judge's replies by pair id. Rows that repeat an id are further votes."""
    table = with_column(table, "forward", column) if column else table
    reverse = reverse_of(table, "forward") if "reverse" in table.roles else table.column("reverse")
    forward = table.column_for("forward", _REPLY) or table.need("forward")
    votes: dict[str, tuple[list[Verdict | None], list[Verdict | None]]] = {}
    for order, replies in enumerate(filter(None, (forward, reverse))):
        for pair, reply in zip(_ids(table), table.texts(replies), strict=True):
            verdict, side = read(reply), side_named(reply)
            if verdict is None and side and key(reply) != "neither":  # That may be a refusal.
                verdict = Verdict(_STATED[side], soft=False)
            votes.setdefault(pair, ([], []))[order].append(verdict)
    return Opinion(name, {pair: Judgement(tuple(f), tuple(r)) for pair, (f, r) in votes.items()})


def _cells(table: Table, column: str | None) -> list[Any]:
    return table.rows[column].tolist() if column else [None] * len(table)


def _unpacked_cells(table: Table, column: str | None) -> list[Any]:
    return list(map(unpacked, _cells(table, column)))


def _ids(table: Table) -> list[str]:
    """Made-up ids are not plain numbers, so they never match another file's by accident."""
    if not (column := table.column_for("id", _ID)):
        return [f"row-{number + 1}-of-{len(table)}" for number in range(len(table))]
    ids = table.texts(column)
    if "" in ids:
        raise InputError(f"{table.where(ids.index(''))} has no {column}. Add it.")
    return ids


def _side_columns(table: Table, side: str) -> _SideColumns:
    from_zero = table.find(form.format(0) for form in (*_MODEL, *_CONTENT, *_MEDIA))
    number = "ab".index(side) + (0 if from_zero else 1)
    spellings = (side, "left" if side == "a" else "right", str(number))

    def spelled(forms: tuple[str, ...]) -> list[str]:
        return [form.format(spelling) for spelling in spellings for form in forms]

    model = table.column_for(f"model_{side}", spelled(_MODEL))
    content = table.column_for(f"output_{side}", spelled(_CONTENT))
    media = table.find(spelled(_MEDIA))
    bare = table.find(spellings)  # A column called `left` holds files or models, never answers.
    if names_media(_unpacked_cells(table, bare)[0]):
        return _SideColumns(model, content, media or bare)
    return _SideColumns(model or bare, content, media)


def _sides(table: Table, folder: Path, sides: list[_SideColumns]) -> list[list[Side]]:
    """Among answers in words, one that ends in `.png` is text unless there is such a file."""
    outputs = [cell for side in sides for cell in _unpacked_cells(table, side.content)]
    pictures = [cell for side in sides for cell in _unpacked_cells(table, side.media)]
    is_text = holds_text(outputs)
    places = Places([folder], pictures if is_text else outputs)

    def side_of(model: str, cell: Any, media: Any) -> Side:
        items = places.items(unpacked(cell)) if names_media(unpacked(cell)) else []
        if items and (not is_text or all(map(os.path.isfile, items))):
            return Side(model, _files(items))
        return Side(model, _interleaved(_text(cell), _files(places.items(media))))

    found = []
    for side in sides:
        models = table.texts(side.model) if side.model else [""] * len(table)
        contents, media = _cells(table, side.content), _unpacked_cells(table, side.media)
        found.append(list(map(side_of, models, contents, media)))
    return found


def _choices(table: Table, a: _SideColumns, b: _SideColumns) -> list[Choice | None]:
    """The sides go by the names of their models' columns, or else of their outputs'."""
    column = table.roles.get("winner") or table.column_for("share", _CHOSEN) or table.need("winner")
    if a.model and b.model:
        who = Contestants.of(table, (a.model, b.model))
    else:
        who = Contestants.nameless(
            table, (a.content or a.media or "a", b.content or b.media or "b")
        )
    outcomes = read_outcomes(table, column, who)
    outcomes = outcomes.exchanged(swapped_rows(table, who, [*who.sides, column], outcomes))
    labels = np.where(failed_rows(table, [column], []), BLANK, outcomes.label)
    return [_CHOICES[label] for label in labels]


def _prompts(table: Table, folder: Path) -> list[tuple[Piece, ...]]:
    """`input` is the prompt, or in Alpaca's layout what the instruction is about."""
    column = table.column_for("prompt", _TEXT)
    abouts = _cells(table, table.find(["input"]))
    sources = _unpacked_cells(table, table.column_for("inputs", _INPUTS))
    places = Places([folder], sources + abouts)
    prompts = []
    for cell, about, inputs in zip(_cells(table, column), abouts, sources, strict=True):
        text = _text(cell)
        if names_media(unpacked(about)):
            inputs = unpacked(about) if inputs is None else inputs
        elif not column or key(column) == "instruction":
            text = "\n\n".join(filter(None, (text, _text(about))))
        prompts.append(_interleaved(text, _files(places.items(inputs))))
    return prompts


def _text(cell: Any) -> str:
    """Not tidied as by `prose_of`: stored verdicts are keyed by the hash of this very text."""
    if isinstance(cell, list | np.ndarray):  # A chat, as preference data sets for TRL have it.
        return "\n".join(_text(t.get("content") if isinstance(t, dict) else t) for t in cell)
    return "" if is_blank(cell) else str(cell)


def _files(items: list[Any]) -> tuple[Piece, ...]:
    """From `Places.items`. A file is not opened unless a live judge needs it."""
    texts = map(str, items)
    return tuple(to_media(t, "A cell") if t.startswith("data:") else Path(t) for t in texts)


def _interleaved(text: str, files: tuple[Piece, ...]) -> tuple[Piece, ...]:
    """Files take the places of `<image_N>` in turn, and those left over follow the text."""
    chunks = _PLACEHOLDER.split(text, maxsplit=len(files)) if files else [text]
    pieces: list[Piece] = []
    for index, chunk in enumerate(chunks):
        if chunk.strip():
            pieces.append(chunk)
        pieces += files[index : index + 1] if index + 1 < len(chunks) else files[index:]
    return tuple(pieces)
