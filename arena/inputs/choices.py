"""`--columns ROLE=COLUMN`: the user says which column plays which role.

`choose` records the choices on a table, and `columns.find_column` then honours them.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from arena.core.errors import InputError, listed
from arena.inputs.columns import column_named, fields_of, source_of
from arena.inputs.names import EVERY, ROLES, key

Columns: TypeAlias = Mapping[str, str] | Sequence[str] | None

_ROLE_CALLED = {name: role for role, names in reversed(ROLES.items()) for name in names}
_ROLE_CALLED |= {key(role): role for role in ROLES}
_ROLE_CALLED |= {"text": "prompt", "input": "inputs", "source": "inputs", "verdict": "forward"}


class _Shared(dict[str, str]):
    """Choices for several tables, with what became of them."""

    def __init__(self, choices: Mapping[str, str]) -> None:
        super().__init__(choices)
        self.used: set[str] = set()
        self.tables: dict[str, list[str]] = {}


def parse_columns(columns: Columns) -> dict[str, str]:
    """The column of each role. A role may go by any name that its column usually has."""
    if isinstance(columns, _Shared):
        return columns
    if isinstance(columns, Mapping):
        columns = [f"{role}={column}" for role, column in columns.items()]
    choices: dict[str, str] = {}
    for choice in [columns] if isinstance(columns, str) else columns or ():
        name, _, column = (part.strip() for part in str(choice).partition("="))
        role = _ROLE_CALLED.get(key(name))
        if not role or not column:
            raise InputError(
                f"--columns {choice} is not ROLE=COLUMN. The roles are: {', '.join(ROLES)}."
            )
        if choices.setdefault(role, column) != column:
            raise InputError(
                f"--columns names both {choices[role]} and {column} as {role}. Keep one."
            )
    return choices


@contextmanager
def shared(columns: Columns) -> Iterator[dict[str, str]]:
    """Choices for several tables. Each table takes those it has, and each choice must fit one."""
    if isinstance(columns, _Shared):
        yield columns
        return
    choices = _Shared(parse_columns(columns))
    try:
        yield choices
    except InputError as error:
        if not choices.tables or not (unused := _unused(choices)):
            raise
        raise InputError(f"{error}\n{unused}") from None  # A mistyped name may be the cause.
    if unused := _unused(choices):
        raise InputError(unused)


def _unused(choices: _Shared) -> str:
    missing = [f"{role}={column}" for role, column in choices.items() if role not in choices.used]
    found = [f"{source} has: {listed(names, 30)}." for source, names in choices.tables.items()]
    step = " ".join(found[:4]) or "No table is read here. Drop the option."
    return f"--columns {listed(missing)} names no column. {step}" if missing else ""


def choose(table: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """The table with these choices recorded. A dotted path becomes a column of that name."""
    if not columns:
        return table
    with shared(columns) as choices:
        assert isinstance(choices, _Shared)
        table = table.copy(deep=False)
        roles = dict(table.attrs.get("roles", {}))
        choices.tables[source_of(table)] = list(fields_of(table))
        for role, path in choices.items():
            name = path if (role, path) == ("model", EVERY) else column_named(table, path)
            if name is None and (cells := _cells_at(table, path)) is not None:
                table[name := path] = pd.Series(cells, table.index, object)
            if name is not None:
                roles[role] = name
                choices.used.add(role)
        table.attrs = {**table.attrs, "roles": roles}
    return table


def has_column(table: pd.DataFrame, path: str) -> bool:
    return column_named(table, path) is not None or _cells_at(table, path) is not None


def _cells_at(table: pd.DataFrame, path: str) -> list[Any] | None:
    """What `column.key.0.key` leads to in each row. None if it leads nowhere in all of them."""
    for column in table.columns:
        if path.startswith(f"{column}."):
            cells = [_at(cell, path[len(column) + 1 :]) for cell in table[column]]
            if any(cell is not None for cell in cells):
                return cells
    return None


def _at(value: Any, path: str) -> Any:
    if isinstance(value, str):  # A CSV file holds nested values as JSON text.
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, list | tuple | np.ndarray):
        value = {str(at): value[at] for at in range(-len(value), len(value))}
    if not isinstance(value, Mapping):
        return None
    if path in value:
        return value[path]
    # A key may itself hold dots, as in `scores.sd-1.5.mean`.
    steps = ((name, f"{name}.") for name in value)
    found = (_at(value[name], path[len(step) :]) for name, step in steps if path.startswith(step))
    return next((item for item in found if item is not None), None)
