"""Tables with a row per preference pair, and tables of verdicts."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from arena.core.content import Task
from arena.core.errors import InputError
from arena.core.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from arena.core.preferences import Choice, Judgement, Opinion, Pair, Piece, Side
from arena.core.verdicts import Verdict
from arena.inputs import names, outcomes, peers
from arena.inputs.choices import choose, has_column
from arena.inputs.columns import (
    chosen,
    find_column,
    is_blank,
    need_column,
    texts,
    where,
)
from arena.inputs.names import key
from arena.inputs.outcomes import Contestants, side_named

Spellings = tuple[list[str], list[str], list[str]]  # Of a side's model, content and media columns.

_ID = ("pair_id", *names.ROW_ID)
_TEXT = ("prompt_text", "text", *names.PROMPT_TEXT, "instruct_prompt")
_INPUTS = ("prompt_images", *names.INPUTS)
_CHOSEN = ("human_vote", "human", "chosen", *names.WINNER, *names.SHARE)
_REPLY = ("forward", "judgement", "judgment", "verdict", "reply", "response", "model_vote")
_SPELLINGS = {"a": ("a", "left", "1"), "b": ("b", "right", "2")}
_FROM_ZERO = {"a": ("a", "left", "0"), "b": ("b", "right", "1")}
_MODEL = ("model_{}", "response_{}_model", "{}_model", "generator_{}")
_CONTENT = (
    "output_{}", "response_{}", "response_{}_text", "text_{}", "answer_{}", "{}_output",
)  # fmt: skip
_MEDIA = ("response_{}_images", "image_{}", "video_{}", "file_{}", "{}_image", "{}_video")
_CHOICES: tuple[Choice | None, ...] = ("a", "b", "tie", "tie", None)  # By `outcomes`' labels.
_PLACEHOLDER = re.compile(r"<image_\d+>")


def read_pairs(table: pd.DataFrame, folder: Path, task: Task | None = None) -> list[Pair]:
    """A pair for each row. Paths in cells are relative to `folder`."""
    table = peers.recognised(table, peers.PAIRS)[0]
    ids = _ids(table)
    if find_column(table, ["rejected"]) and not chosen(table, "output_a"):
        better = need_column(table, ["chosen"], "the chosen output")
        a, b = _sides(table, folder, [([f"{n}_model"], [n], []) for n in (better, "rejected")])
        choices: list[Choice | None] = ["a"] * len(table)
    else:
        spelled = [_columns_of(side, table) for side in "ab"]
        a, b = _sides(table, folder, spelled)
        choices = _choices(table, spelled)
    prompts = _prompts(table, folder)
    shared = _prompt_ids(table)
    return [
        Pair(
            ids[n], shared[n] or str(prompts[n] or ids[n]), prompts[n], a[n], b[n], choices[n], task
        )
        for n in range(len(table))
    ]


def read_judgements(
    table: pd.DataFrame, name: str, column: str | None, read: Callable[[str], Verdict | None]
) -> Opinion:
    """A judge's replies by pair id. Rows that repeat an id are further votes."""
    if column and has_column(table, column):
        table, column = choose(table, {"forward": column}), None
    table, peer = peers.recognised(table, peers.VERDICTS)
    forward = need_column(table, [column] if column else _REPLY, "the judge's verdict")
    reverse = find_column(table, ["reverse"])
    votes: dict[str, tuple[list[Verdict | None], list[Verdict | None]]] = {}
    for order, replies in enumerate(filter(None, (forward, reverse))):
        first, second = ("b", "a") if order and peer.by_contestant else ("a", "b")
        stated = {first: Verdict(1.0, soft=False), second: Verdict(-1.0, soft=False)}
        stated["tie"] = Verdict(0.0, soft=False)
        for pair, reply in zip(_ids(table), texts(table, replies), strict=True):
            verdict = None if peer.words else read(reply)
            if verdict is None and key(reply) != "neither":  # From a judge, that may be a refusal.
                verdict = stated.get(side_named(reply) or "")
            votes.setdefault(pair, ([], []))[order].append(verdict)
    return Opinion(name, {pair: Judgement(tuple(f), tuple(r)) for pair, (f, r) in votes.items()})


def _ids(table: pd.DataFrame) -> list[str]:
    """Made-up ids are not plain numbers, so they never match another file's by accident."""
    if not (column := find_column(table, _ID)):
        return [f"row-{number + 1}-of-{len(table)}" for number in range(len(table))]
    ids = texts(table, column)
    if "" in ids:
        raise InputError(f"{where(table, ids.index(''))} has no {column}. Add it.")
    return ids


def _columns_of(side: str, table: pd.DataFrame) -> Spellings:
    from_zero = find_column(table, [form.format(0) for form in (*_MODEL, *_CONTENT, *_MEDIA)])
    spellings = (_FROM_ZERO if from_zero else _SPELLINGS)[side]
    model, content, media = (
        [form.format(spelling) for spelling in spellings for form in forms]
        for forms in (_MODEL, _CONTENT, _MEDIA)
    )
    # A column called `left` holds files or models' names, never answers.
    (media if _names_media(_cells(table, spellings)[0]) else model).extend(spellings)
    return model, content, media


def _cells(table: pd.DataFrame, wanted: Iterable[str]) -> list[Any]:
    column = find_column(table, wanted)
    return table[column].tolist() if column else [None] * len(table)


def _sides(table: pd.DataFrame, folder: Path, spelled: list[Spellings]) -> Iterator[list[Side]]:
    """Among answers in words, one that ends in `.png` is text unless there is such a file."""
    outputs = (cell for _, content, _ in spelled for cell in _cells(table, content))
    are_files = [_names_media(cell) for cell in outputs if not is_blank(cell)]
    mostly_files = 2 * sum(are_files) > len(are_files)

    def pieces(cell: Any, media: Any) -> tuple[Piece, ...]:
        files = _files(cell, folder) if _names_media(cell) else []
        if files and (mostly_files or all(map(os.path.isfile, files))):
            return tuple(files)
        return _interleaved(_text(cell), _files(media, folder))

    for model, content, media in spelled:
        named = find_column(table, model)
        models = texts(table, named) if named else [""] * len(table)
        rows = zip(models, _cells(table, content), _cells(table, media), strict=True)
        yield [Side(name, pieces(cell, files)) for name, cell, files in rows]


def _choices(table: pd.DataFrame, spelled: list[Spellings]) -> list[Choice | None]:
    """The sides go by the names of their models' columns, or else of their outputs'."""
    column = need_column(table, _CHOSEN, "people's choice")
    a, b = (find_column(table, [*model, *content, *media]) for model, content, media in spelled)
    named = all(find_column(table, model) for model, _, _ in spelled)
    who = Contestants.of(table if named else table[[]], (a or "a", b or "b"))
    return [_CHOICES[label] for label in outcomes.from_column(table, column, who, [])[0]]


def _prompts(table: pd.DataFrame, folder: Path) -> list[tuple[Piece, ...]]:
    """`input` is the prompt, or in Alpaca's layout what the instruction is about."""
    column, about = find_column(table, _TEXT), _cells(table, ["input"])
    prompts = []
    for cell, more, inputs in zip(_cells(table, _TEXT), about, _cells(table, _INPUTS), strict=True):
        text = _text(cell)
        if _names_media(more):
            inputs = more if inputs is None else inputs
        elif not column or key(column) == "instruction":
            text = "\n\n".join(filter(None, (text, _text(more))))
        prompts.append(_interleaved(text, _files(inputs, folder)))
    return prompts


def _prompt_ids(table: pd.DataFrame) -> list[str]:
    """Here `--columns id=` names the pair, not its prompt."""
    column = find_column(table, names.PROMPT_ID[bool(chosen(table, "id")) :])
    column = column or find_column(table, ["prompt"])
    return texts(table, column) if column else [""] * len(table)


def _decoded(cell: Any) -> Any:
    """A list or map that a flat file holds as JSON text."""
    if isinstance(cell, str) and cell.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return None if is_blank(cell) else cell


def _text(cell: Any) -> str:
    if isinstance(cell, list | np.ndarray):  # A chat, as preference data sets for TRL have it.
        return "\n".join(_text(t.get("content") if isinstance(t, dict) else t) for t in cell)
    return "" if is_blank(cell) else str(cell)


def _names_media(cell: Any) -> bool:
    cell = _decoded(cell)
    if isinstance(cell, list | np.ndarray):
        return len(cell) > 0 and all(map(_names_media, cell))
    if isinstance(cell, dict):
        return "path" in cell
    return (
        isinstance(cell, str)
        and "\n" not in cell.strip()
        and Path(cell.strip()).suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES
    )


def _files(cell: Any, folder: Path) -> list[Path]:
    cell = _decoded(cell)
    if isinstance(cell, list | np.ndarray):
        return [file for item in cell for file in _files(item, folder)]
    if isinstance(cell, dict):
        cell = cell.get("path")
    return [] if is_blank(cell) else [folder / str(cell).strip().replace("\\", "/")]


def _interleaved(text: str, files: list[Path]) -> tuple[Piece, ...]:
    """Files take the places of `<image_N>` in turn, and those left over follow the text."""
    chunks = _PLACEHOLDER.split(text, maxsplit=len(files)) if files else [text]
    pieces: list[Piece] = []
    for index, chunk in enumerate(chunks):
        pieces += [chunk] * bool(chunk.strip())
        pieces += files[index : index + 1] if index + 1 < len(chunks) else files[index:]
    return tuple(pieces)
