"""MMRB2's JSON files: its benchmark pairs, and the judgements that its scorer reads."""

import json
import math
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from arena.core.content import Task
from arena.core.errors import InputError
from arena.core.media import Media
from arena.core.preferences import Choice, Judgement, Opinion, Pair, Piece, Side, word
from arena.core.verdicts import Verdict
from arena.formats.writing import replacing

TASKS: dict[str, Task] = {
    "t2i": "image",
    "edit": "edit",
    "interleaved": "interleaved",
    "reasoning": "reasoning",
}
_CHOICES: dict[str, Choice | None] = {"a": "a", "b": "b", "tie": "tie", "": None}
_ORDERS = ("forward", "reverse")


def task_named_by(path: Path) -> Task | None:
    """The task of `edit.json`, `edit_response_only.json` or the hub's `edit/test-0.parquet`."""
    stem = re.split(r"[._-]", path.name.lower())[0]
    return TASKS.get(path.parent.name.lower() if stem == "test" else stem)


def is_benchmark(value: Any) -> bool:
    records = value.get("pairs") if isinstance(value, dict) else value
    first = records[0] if isinstance(records, list) and records else None
    return isinstance(first, dict) and isinstance(first.get("response_a"), dict)


def prompt_id(source: object, metadata: object) -> str:
    """MMRB2 has no prompt ids, and its `id` alone repeats across a source's categories."""
    return f"{source} {json.dumps(metadata, sort_keys=True, default=str)}" if metadata else ""


def read_pairs(value: Any, path: Path) -> list[Pair]:
    records = value["pairs"] if isinstance(value, dict) else value
    task, pairs = task_named_by(path), []
    for number, record in enumerate(records, 1):
        try:
            pairs.append(_pair(record, path.parent, task))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            fault = f"lacks {error}" if isinstance(error, KeyError) else f"is malformed ({error})"
            raise InputError(
                f"{path}, pair {number} {fault}. A pair has id, chosen (A or B), response_a and "
                "response_b; a response has model_name and response_content."
            ) from None
    return pairs


def write_pairs(pairs: Sequence[Pair], path: Path) -> None:
    """A benchmark file whose media stay where they are."""
    folder = path.absolute().parent
    records = [
        {
            "id": pair.id,
            "prompt_id": pair.prompt_id,
            "prompt_content": _written(pair.prompt, folder),
            **{
                name: {"model_name": side.model, "response_content": _written(side.pieces, folder)}
                for name, side in (("response_a", pair.a), ("response_b", pair.b))
            },
            "chosen": pair.chosen.upper() if pair.chosen in ("a", "b") else pair.chosen,
            "task": pair.task,
        }
        for pair in pairs
    ]
    _write({"pairs": records}, path)


def is_judgement_file(value: Any) -> bool:
    first = next(iter(value.values()), None) if isinstance(value, dict) else None
    return isinstance(first, dict) and any(order in first for order in _ORDERS)


def read_judgements(
    value: dict[str, Any], path: Path, read: Callable[[str], Verdict | None]
) -> Opinion:
    """`read` turns a stated word into a verdict, where our own metadata does not give one."""
    judgements, judge, pointwise = {}, "", False
    for pair, record in value.items():
        try:
            forward, reverse = orders = [list(record.get(order) or ()) for order in _ORDERS]
            first = [_stated(entries[0]) if entries else "" for entries in orders]
            votes = [tuple(_vote(entry, read) for entry in entries) for entries in orders]
            for entry in (*forward, *reverse):
                judge = judge or str(entry.get("evaluator") or "")
                pointwise |= bool(_ours(entry).get("pointwise"))
        except (TypeError, ValueError, AttributeError):
            raise InputError(
                f"{path}: the entry of {pair!r} is malformed. Write it as "
                '{"forward": [{"judgement": "A"}], "reverse": [{"judgement": "B"}]}.'
            ) from None
        judgements[pair] = Judgement(votes[0], votes[1], (first[0], first[1]))
    return Opinion(judge or path.name, judgements, pointwise)


def write_judgements(opinion: Opinion, path: Path) -> None:
    """One file serves every task, since the scorer looks pairs up by id."""

    def entry(shown: Verdict | None, kept: Verdict | None) -> dict[str, Any]:
        exact = kept and {"log_odds": kept.log_odds, "soft": kept.soft}
        metadata = {"arena": {**exact, "pointwise": opinion.pointwise}} if exact else {}
        return {"judgement": word(shown), "evaluator": opinion.judge, "metadata": metadata}

    records = {}
    for pair, kept in opinion.judgements.items():
        shown = opinion.as_verdicts(pair)
        records[pair] = {
            "forward": list(map(entry, shown.forward, kept.forward)),
            "reverse": list(map(entry, shown.reverse, kept.reverse)),
        }
    _write(records, path)


def _pair(record: dict[str, Any], folder: Path, task: Task | None) -> Pair:
    chosen = str(record["chosen"] or "").strip().lower()
    if chosen not in _CHOICES:
        raise ValueError(f"chosen is {record['chosen']!r}")
    a, b = (
        Side(
            str(response.get("model_name") or response.get("model") or ""),
            _content(response["response_content"], folder),
        )
        for response in (record["response_a"], record["response_b"])
    )
    name = str(record["pair_id"] if "pair_id" in record else record["id"])
    prompt = _content(record.get("prompt_content") or (), folder)
    shared = record.get("prompt_id") or prompt_id(
        record.get("prompt_source"), record.get("prompt_metadata")
    )
    task = next((known for known in TASKS.values() if known == record.get("task")), task)
    return Pair(name, str(shared or prompt or name), prompt, a, b, _CHOICES[chosen], task)


def _content(items: Any, folder: Path) -> tuple[Piece, ...]:
    pieces: list[Piece] = []
    for kind, value in items:
        if kind not in ("text", "image", "video") or not isinstance(value, str):
            raise ValueError(f'content holds {kind!r}, not ["text", TEXT] or ["image", PATH]')
        pieces.append(value if kind == "text" else folder / value)
    return tuple(pieces)


def _written(pieces: tuple[Piece, ...], folder: Path) -> list[list[str]]:
    items = []
    for piece in pieces:
        if isinstance(piece, str):
            items.append(["text", piece])
        elif isinstance(piece, Media):
            items.append([piece.kind, os.path.relpath(str(piece.path), folder)])
        else:
            items.append(["image", os.path.relpath(piece, folder)])
    return items


def _stated(entry: dict[str, Any]) -> str:
    return str(entry.get("judgement") or "")


def _ours(entry: dict[str, Any]) -> dict[str, Any]:
    metadata = entry.get("metadata")
    return dict(metadata.get("arena", {})) if isinstance(metadata, dict) else {}


def _vote(entry: dict[str, Any], read: Callable[[str], Verdict | None]) -> Verdict | None:
    if ours := _ours(entry):
        verdict = Verdict(float(ours.get("log_odds", "nan")), bool(ours.get("soft")))
        # If someone has edited the word, the word is what they mean.
        if math.isfinite(verdict.log_odds) and (
            ours.get("pointwise") or word(verdict) == _stated(entry)
        ):
            return verdict
    return read(_stated(entry))


def _write(value: object, path: Path) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=1), encoding="utf-8")
