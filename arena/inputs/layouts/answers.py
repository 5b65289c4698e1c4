"""Answers that chat benchmarks keep in `choices`, `messages` or a column of their own naming."""

import shlex
from collections.abc import Mapping
from typing import Any

import pandas as pd

from arena.core.errors import InputError
from arena.inputs.cells import json_of, prose_of, turns_of
from arena.inputs.columns import find_column, find_columns, is_numeric, source_of
from arena.inputs.names import PROMPT_TEXT

# These may also name a reference answer or a score, so they count only where nothing plainer does.
_MAYBE_OUTPUT = (
    "result", "prediction", "pred", "model_output", "model_response", "model_answer", "reply",
    "answer",
)  # fmt: skip


def with_answers(table: pd.DataFrame, *, prompts_given: bool) -> pd.DataFrame:
    """A table that has no column `output`, with one. Unchanged if it holds no answers."""
    has_prompt = find_column(table, PROMPT_TEXT) is not None
    if column := find_column(table, ["choices"]):
        choices = [_choices(cell) for cell in table[column]]
        if any(choices):  # A question's multiple choices are bare text, and so are not these.
            rows = [row for row, made in enumerate(choices) for _ in made or [""]]
            return (
                table.drop(columns=column)
                .iloc[rows]
                .assign(
                    sample=[str(number) for made in choices for number in range(len(made) or 1)],
                    output=[text for made in choices for text in made or [""]],
                )
            )
    if column := find_column(table, ["messages"]):
        asked, answers = zip(*map(_exchange, table[column]), strict=True)
        if any(answers):
            table = table.drop(columns=column).assign(output=answers)
            return table if has_prompt else table.assign(prompt=asked)
    found = [c for c in find_columns(table, _MAYBE_OUTPUT) if not is_numeric(table, c)]
    if len(found) > 1:
        options = " or ".join(f"--columns {shlex.quote(f'output={c}')}" for c in found)
        raise InputError(f"{source_of(table)} has several columns of answers. Choose: {options}")
    if not found and (has_prompt or prompts_given):
        found = find_columns(table, ["text"])
    return table.rename(columns=dict.fromkeys(found, "output"))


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
