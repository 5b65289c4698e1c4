"""What tables of votes and of scores share: which rows count, and what their prompts hold."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from arena.core.errors import InputError
from arena.inputs import names
from arena.inputs.names import key
from arena.inputs.table import Table

Mask = NDArray[np.bool_]

# Names of columns that may mark a failed row, and what their cells say.
_STATUS = re.compile(r".*status(code)?|state|errorcode")
_ERROR = re.compile(
    r"(is|has|call|judge|parse|api)?(fail(ed|ure)?|err(or|ored)?|exception)(message|msg|reason)?"
)
_FAILED_IF_TRUE = re.compile(
    r"(is|was)?(timedout|timeout|refused|invalid|skipped|excluded?|rejected|cancell?ed)"
)
_DOUBTFUL_IF_FALSE = re.compile(
    r"(is|call|judge|parse|api)?(ok|valid|success(ful)?|parsed|approved)|.*attention.*pass.*"
)
_BAD = re.compile(r"error|fail|time.?out|timed|refus|invalid|reject|cancel|skip|^[45]\d\d$")
_GOOD = re.compile(
    r"(ok|success(ful)?|succeeded|done|completed?|finished|approved|accepted|submitted|valid|"
    r"scored|judged|active|preliminary|deprecated|none|null|nan?|n/a|false|no|0(\.0)?|200|-)?"
)
_FAILURE_WORDS = {"failed", "failure", "error", "timeout", "rejected"}
_FALSE = {"0", "0.0", "false", "no", "fail"}
_MOST_STATES = 10


def query_option(sql: str) -> str:
    """`--query`, as it would be typed."""
    if "'" in sql and not re.search(r"[$`\\!]", sql):  # Easier to read than shlex's '"'"'.
        return '--query "' + sql.replace('"', r"\"") + '"'
    return f"--query {shlex.quote(sql)}"


def quoted(column: str) -> str:
    """A column's name in SQL."""
    return '"' + column.replace('"', '""') + '"'


def without(column: str) -> str:
    return query_option(f"SELECT * EXCLUDE ({quoted(column)}) FROM source")


def with_column(table: Table, role: str, path: str) -> Table:
    """With the role given to the column that `FILE#COLUMN` names, whatever a preset said."""
    found = table.reaching(path)
    if found is None:
        raise table.refuse(f"has no column {path!r}", settle="Name one of these after #.")
    return replace(found[0], roles={**table.roles, role: found[1]})


def reverse_of(table: Table, role: str) -> str | None:
    """The column of second verdicts. A preset's goes only with that preset's first verdict."""
    preset = table.preset.columns if table.preset else {}
    if "reverse" in preset and table.roles.get(role) != preset.get(role):
        return None
    return table.roles.get("reverse")


def left_out_note(table: Table) -> str:
    what = table.meaning.get("left_out", "not to be counted")
    return f"Rows left out because they are {what}: {table.left_out:,}."


def failed_rows(table: Table, used: Sequence[str | None], notes: list[str]) -> Mask:
    """The rows that the table marks as failed, which scripts often fill with 0 or a tie.

    `used` are the columns that have another meaning already.
    """
    failed = np.zeros(len(table), dtype=bool)
    for column in table.columns:
        if column in used or column in table.roles.values():
            continue
        marked = _marked_by(table, column)
        if marked is not None and marked.any():
            notes.append(f"Rows left out because {column} marks them as failed: {marked.sum():,}.")
            failed |= marked
    if failed.all():
        raise table.refuse("marks every row as failed", settle="Run them again.")
    return failed


def _marked_by(table: Table, column: str) -> Mask | None:
    """The rows that a column marks as failed. It stops where the column only may do so."""
    name = key(column.rpartition(".")[2])
    first_words = table.with_rows(table.rows.head(1000)).coded(column)[1]
    has_few_values = len(first_words) <= _MOST_STATES
    if not (has_few_values or _ERROR.fullmatch(name) or _STATUS.fullmatch(name)):
        return None
    codes, cells = table.coded(column)
    words = [cell.lower() for cell in cells]
    is_flag = table.is_flag(column, digits=True)
    is_error = _ERROR.fullmatch(name) and (is_flag or not table.is_numeric(column))
    if is_error or (is_flag and _FAILED_IF_TRUE.fullmatch(name)):
        return np.array([not _GOOD.fullmatch(word) for word in words])[codes]
    if _STATUS.fullmatch(name):
        rest = {word for word in words if not _BAD.search(word)}
        if len(rest) > 1 and not all(map(_GOOD.fullmatch, rest)):
            raise _unexplained(table, column)
        return np.array([word not in rest for word in words])[codes]
    # Here it may be the model that failed its task, and not the call.
    says_false = is_flag and _DOUBTFUL_IF_FALSE.fullmatch(name) and not _FALSE.isdisjoint(words)
    if says_false or _FAILURE_WORDS.intersection(words):
        raise _unexplained(table, column)
    return None


def _unexplained(table: Table, column: str) -> InputError:
    keep = query_option(f"SELECT * FROM source WHERE {quoted(column)} = 'VALUE'")
    return table.refuse(
        f"has a column {column}, which may mark rows that should not count",
        settle=f"Keep some rows with {keep}, or all with {without(column)}.",
    )


def contents_of(table: Table, ids: str) -> "pd.Series[str] | None":
    """The text and inputs behind each of the ids in a column, if the table has them."""
    text = table.column_for("prompt", names.PROMPT_TEXT)
    if text is None or text == ids:
        return None
    first_rows = np.unique(table.coded(ids)[0], return_index=True)[1]
    first = table.with_rows(table.rows.iloc[first_rows])
    inputs = [table.roles["inputs"]] if "inputs" in table.roles else table.find_all(names.INPUTS)
    columns = [first.texts(column) for column in (ids, text, *inputs)]
    found = {id_: repr(rest) for id_, *rest in zip(*columns, strict=True) if id_ and rest[0]}
    return pd.Series(found, dtype=object)


def repeats(table: Table, column: str) -> bool:
    return len(table.coded(column)[1]) < len(table)
