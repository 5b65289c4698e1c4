"""Answers that chat benchmarks keep in `choices`, `messages` or a column of their own naming."""

from collections.abc import Mapping
from typing import Any

from arena.core.errors import listed
from arena.inputs.cells import json_of, prose_of, turns_of
from arena.inputs.names import PROMPT_TEXT
from arena.inputs.table import Table

# These may also name a reference answer or a score, so they count only where nothing plainer does.
_MAYBE_OUTPUT = (
    "result", "prediction", "pred", "model_output", "model_response", "model_answer", "reply",
    "answer",
)  # fmt: skip


def with_answers(table: Table, *, prompts_given: bool) -> Table:
    """A table that has no column `output`, with one. Unchanged if it holds no answers."""
    has_prompt = table.column_for("prompt", PROMPT_TEXT) is not None
    if column := table.find(["choices"]):
        choices = [_choices(cell) for cell in table.rows[column]]
        if any(choices):  # A question's multiple choices are bare text, and so are not these.
            rows = table.rows.drop(columns=column).assign(output=[c or [""] for c in choices])
            rows["sample"] = [list(map(str, range(len(made)))) for made in rows["output"]]
            return table.with_rows(rows.explode(["output", "sample"]))
    if column := table.find(["messages"]):
        asked, answers = zip(*map(_exchange, table.rows[column]), strict=True)
        if any(answers):
            rows = table.rows.drop(columns=column).assign(output=answers)
            return table.with_rows(rows if has_prompt else rows.assign(prompt=asked))
    found = [column for column in table.find_all(_MAYBE_OUTPUT) if not table.is_numeric(column)]
    if len(found) > 1:
        raise table.refuse(
            f"has several columns of answers: {listed(found)}",
            settle="Say which, with --columns output=COLUMN.",
        )
    if not found and (has_prompt or prompts_given):
        found = table.find_all(["text"])
    return table.with_rows(table.rows.rename(columns=dict.fromkeys(found, "output")))


def _choices(cell: Any) -> list[str]:
    """MT-Bench's `{"turns": [...]}`, or the choices of a chat completion."""
    items = json_of(cell)
    return [
        turns_of(item.get("turns") or item.get("message") or item)
        for item in (items if isinstance(items, list) else [])
        if isinstance(item, Mapping)
    ]


def _exchange(cell: Any) -> tuple[str, str]:
    """A conversation as its prompt and its last answer. A system message is the model's own."""
    items = json_of(cell)
    turns = [turn for turn in (items if isinstance(items, list) else []) if isinstance(turn, dict)]
    turns = [turn for turn in turns if turn.get("role") != "system"]
    if turns and turns[-1].get("role") == "assistant":
        return prose_of(turns[:-1]), prose_of(turns[-1])
    return prose_of(turns), ""
