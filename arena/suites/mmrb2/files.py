"""MMRB2's files (arXiv 2512.16899): its benchmark pairs, and the judgements its scorer reads."""

import json
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from arena.core.content import Task
from arena.core.errors import InputError
from arena.core.media import Media
from arena.core.preferences import Choice, Judgement, Opinion, Pair, Piece, Side, word
from arena.core.verdicts import Verdict
from arena.core.writing import replacing
from arena.inputs.files import read_json, suffix_of
from arena.inputs.pairs import read_pairs
from arena.inputs.reading import Reading
from arena.inputs.tables import read_table
from arena.inputs.values import is_blank, text_of

_TASKS: dict[str, Task] = {
    "t2i": "image",
    "edit": "edit",
    "interleaved": "interleaved",
    "reasoning": "reasoning",
}
_CHOICES: dict[str, Choice | None] = {"a": "a", "b": "b", "tie": "tie", "": None}
_ORDERS = ("forward", "reverse")


def load_pairs(path: Path) -> list[Pair] | None:
    """The pairs of the benchmark's folder or of one of its files. None for anything else."""
    if path.is_dir():
        return [pair for file in _task_files(path) for pair in load_pairs(file) or ()] or None
    task = _task_named_by(path)
    if suffix_of(path) in (".json", ".jsonl"):
        value = read_json(path)
        records = value.get("pairs") if isinstance(value, dict) else value
        first = records[0] if isinstance(records, list) and records else None
        if isinstance(first, dict) and isinstance(first.get("response_a"), dict):
            return _nested_pairs(records, path, task)
    return _flat_pairs(path, task) if task else None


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


def load_judgements(path: Path, read: Callable[[str], Verdict | None]) -> Opinion | None:
    """A judgement file's verdicts. None for any other file.

    `read` turns a stated word into a verdict, where our own metadata does not give one.
    """
    value: Any = read_json(path) if suffix_of(path) == ".json" else None
    sample = next(iter(value.values()), None) if isinstance(value, dict) else None
    if not (isinstance(sample, dict) and any(order in sample for order in _ORDERS)):
        return None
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


def _task_files(folder: Path) -> list[Path]:
    """A finished build has labels-only files too. The full ones are preferred."""
    files = []
    for name in _TASKS:
        forms = (f"{name}.json*", f"{name}/test*.parquet", f"{name}_response_only.json*")
        files += next(filter(None, (sorted(folder.glob(form)) for form in forms)), [])
    return [file for file in files if suffix_of(file) in (".json", ".jsonl", ".parquet")]


def _task_named_by(path: Path) -> Task | None:
    """The task of `edit.json`, `edit_response_only.json` or the hub's `edit/test-0.parquet`."""
    stem = re.split(r"[._-]", path.name.lower())[0]
    return _TASKS.get(path.parent.name.lower() if stem == "test" else stem)


def _prompt_id(record: Mapping[Any, Any]) -> str:
    """MMRB2 has no prompt ids, and the `id` in its metadata repeats across categories."""
    metadata = record.get("prompt_metadata")
    if isinstance(metadata, str):  # The flat form holds it as JSON text.
        with suppress(ValueError):
            metadata = json.loads(metadata)
    if not metadata or is_blank(metadata):
        return ""
    return f"{record.get('prompt_source')} {json.dumps(metadata, sort_keys=True, default=str)}"


def _flat_pairs(path: Path, task: Task) -> list[Pair]:
    table = read_table(path, Reading(), "pairs", embedded="spill")
    if "prompt_metadata" in table.columns:
        ids = list(map(_prompt_id, table.rows.to_dict("records")))
        table = table.with_rows(table.rows.assign(prompt_id=ids))
    return read_pairs(table, path.parent, task)


def _nested_pairs(records: Any, path: Path, task: Task | None) -> list[Pair]:
    pairs = []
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


def _pair(record: dict[str, Any], folder: Path, task: Task | None) -> Pair:
    chosen = str(record["chosen"] or "").strip().lower()
    if chosen not in _CHOICES:
        raise ValueError(f"chosen is {record['chosen']!r}")
    a, b = (
        Side(
            text_of(response.get("model_name") or response.get("model")),
            _content(response["response_content"], folder),
        )
        for response in (record["response_a"], record["response_b"])
    )
    name = str(record["pair_id"] if "pair_id" in record else record["id"])
    prompt = _content(record.get("prompt_content") or (), folder)
    shared = record.get("prompt_id") or _prompt_id(record)
    task = next((known for known in _TASKS.values() if known == record.get("task")), task)
    return Pair(name, str(shared or prompt or name), prompt, a, b, _CHOICES[chosen], task)


def _content(items: Any, folder: Path) -> tuple[Piece, ...]:
    pieces: list[Piece] = []
    for stated, value in items:
        kind = text_of(stated).lower()
        if kind not in ("text", "image", "video") or not isinstance(value, str):
            raise ValueError(f'content holds {kind!r}, not ["text", TEXT] or ["image", PATH]')
        pieces.append(value if kind == "text" else folder / value)
    return tuple(pieces)


def _written(pieces: tuple[Piece, ...], folder: Path) -> list[list[str]]:
    def item(piece: Media | Path) -> list[str]:
        kind, path = (piece.kind, piece.path) if isinstance(piece, Media) else ("image", piece)
        return [kind, os.path.relpath(str(path), folder)]

    return [["text", piece] if isinstance(piece, str) else item(piece) for piece in pieces]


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
