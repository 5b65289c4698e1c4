"""GenArena's battle logs, joined with the audit logs that tell a failure from a tie."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from arena.core.errors import InputError
from arena.inputs.files import read_json, read_text
from arena.inputs.values import text_of
from arena.suites.genarena.layout import config_of, experiments

IMPLIED = "(No reply was kept."  # Opens the reply of a call that a line only implies.


class LoggedCall(NamedTuple):
    """One order. `choice` is the judge's own word for the better position, or else `failure`."""

    reply: str
    choice: str = ""
    failure: str = ""


class LoggedMatch(NamedTuple):
    """`a` comes before `b` in code-point order."""

    prompt: str
    a: str
    b: str


class LoggedBattle(NamedTuple):
    """The calls with a, then b, shown first. `doubtful`: a tie that may be a failure."""

    forward: LoggedCall
    reverse: LoggedCall
    doubtful: bool = False


class LoggedJudge(NamedTuple):
    """The judge, as an experiment's config.json describes it."""

    model: str
    rubric: str
    temperature: str


@dataclass
class Logs:
    """A subset's battles by judge, with every line that was logged for each, oldest first.

    mixed: for each judge, its experiments that were also run with other judge settings.
    """

    battles: dict[LoggedJudge, dict[LoggedMatch, list[LoggedBattle]]] = field(default_factory=dict)
    mixed: dict[LoggedJudge, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_logs(subset: Path) -> Logs:
    logs = Logs()
    skipped: Counter[Path] = Counter()
    for experiment in experiments(subset / "pk_logs"):
        judge = _judge(config_of(experiment))
        if _earlier_judges(experiment) - {judge}:
            logs.mixed.setdefault(judge, []).append(experiment.name)
        audits: dict[LoggedMatch, list[LoggedBattle]] = {}
        for match, record in _records(experiment / "raw_outputs", skipped):
            if audited := _audited(match, record):
                audits.setdefault(match, []).append(audited)
        for match, record in _records(experiment, skipped):
            line = audits[match].pop(0) if audits.get(match) else _audited(match, record)
            lines = logs.battles.setdefault(judge, {}).setdefault(match, [])
            lines.append(line or _unaudited(match, record))
    if skipped:
        logs.notes.append(
            f"Left out: {skipped.total():,} log lines that are no battle, the first of them in "
            f"{next(iter(skipped))}."
        )
    return logs


def _judge(config: dict[str, Any]) -> LoggedJudge:
    model = text_of(config.get("judge_model")) or "an unknown judge"
    return LoggedJudge(model, text_of(config.get("prompt")), text_of(config.get("temperature")))


def _earlier_judges(experiment: Path) -> set[LoggedJudge]:
    path = experiment / "config_history.json"
    history = read_json(path) if path.is_file() else []
    configs = history if isinstance(history, list) else []
    return {_judge(c) for c in configs if isinstance(c, dict) and c.get("judge_model")}


def _records(folder: Path, skipped: Counter[Path]) -> Iterator[tuple[LoggedMatch, dict[str, Any]]]:
    """Each battle line. Broken lines, as a killed run leaves, are skipped and counted."""
    for path in sorted(folder.glob("[!.]*.jsonl")):
        lines = list(filter(str.strip, read_text(path).split("\n")))
        for line in lines:
            try:
                record = json.loads(line)
                a, b = sorted(text_of(record[side]) for side in ("model_a", "model_b"))
                match = LoggedMatch(text_of(record["sample_index"]), a, b)
            except (ValueError, KeyError, TypeError, RecursionError):
                match = None
            if match and all(match) and match.a != match.b:
                yield match, record
            else:
                skipped[path] += 1
        if skipped[path] == len(lines) > 1:
            raise InputError(
                f"No line of {path} is a battle. Save it as GenArena wrote it, with one JSON "
                "object a line, or move it away."
            )


def _audited(match: LoggedMatch, record: dict[str, Any]) -> LoggedBattle | None:
    """The line's own two calls. One that is absent beside the other has failed."""
    original, swapped = record.get("original_call"), record.get("swapped_call")
    if not (original or swapped):
        return None
    if text_of(record["model_a"]) == match.a:
        return LoggedBattle(_call(original), _call(swapped))
    return LoggedBattle(_call(swapped), _call(original))


def _call(call: object) -> LoggedCall:
    if not isinstance(call, dict):
        return LoggedCall("", failure="The audit log has no record of this call.")
    reply, parsed = text_of(call.get("raw_response")), call.get("parsed_result")
    if not call.get("parse_success") or not isinstance(parsed, dict):
        return LoggedCall(reply, failure=text_of(call.get("parse_error")) or "The call failed.")
    # GenArena's `winner` is A for any word with an a in it: `Image B`, `equal` and `N/A`.
    said = parsed.get("raw_response")
    if isinstance(said, dict) and "better_response" in said:
        return LoggedCall(reply, text_of(said["better_response"]))
    return LoggedCall(reply, text_of(parsed.get("winner")))


def _unaudited(match: LoggedMatch, record: dict[str, Any]) -> LoggedBattle:
    """The calls that a line without replies implies: a win means that both orders agreed."""
    winner, a, b = text_of(record.get("final_winner")), match.a, match.b
    reply = f"{IMPLIED} The battle log's winner is {winner or 'missing'}.)"
    if winner not in (a, b):
        winner, a, b = winner.casefold(), a.casefold(), b.casefold()
    if winner in (a, b) and a != b:
        first, second = "AB" if winner == a else "BA"
        return LoggedBattle(LoggedCall(reply, first), LoggedCall(reply, second))
    if winner == "tie":
        tie = LoggedCall(reply, "tie")
        return LoggedBattle(tie, tie, doubtful=not record.get("is_consistent"))
    failed = LoggedCall(reply, failure="The logged winner is neither of the two models.")
    return LoggedBattle(failed, failed)
