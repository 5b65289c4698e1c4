"""A table that has been read: its rows, which column plays which role, and typed columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from arena.core import numerals
from arena.core.errors import InputError, listed
from arena.inputs import values
from arena.inputs.names import PROMPT_ID, ROLES, ROW_ID, key
from arena.inputs.preset import Preset
from arena.inputs.values import text_of

_SHOWN_COLUMNS, _SHOWN_VALUES, _SHOWN_LETTERS = 40, 3, 30


@dataclass(frozen=True, eq=False)
class Table:
    """Cells of text formats are text. The index of `rows` holds the numbers that the owner sees."""

    rows: pd.DataFrame
    name: str = "The table"
    unit: str = "row"  # What the index counts.
    caption: str = ""  # What stands above the header.
    roles: Mapping[str, str] = field(default_factory=dict)  # As an option or a preset declared.
    preset: Preset | None = None
    queried: bool = False  # Whether these rows are a query's result, and numbered as such.
    left_out: int = 0  # How many rows a preset has left out.
    part: str = ""  # Which of the file's tables it is.
    selector: str = ""  # What followed `#` and named no table.

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def columns(self) -> list[str]:
        return list(self.rows.columns)

    @property
    def meaning(self) -> Mapping[str, Any]:
        return self.preset.meaning if self.preset else {}

    def with_rows(self, rows: pd.DataFrame) -> Self:
        return replace(self, rows=rows)

    def take(self, kept: NDArray[np.bool_]) -> Self:
        return self.with_rows(self.rows[kept])

    def with_roles(self, **roles: str) -> Self:
        """With these roles too, where the role is free and the column or dotted path is there."""
        table = self
        for role, path in roles.items():
            found = (table, path) if (role, path) == ("model", "*") else table.reaching(path)
            if found and role not in table.roles:
                table = replace(found[0], roles={**table.roles, role: found[1]})
        return table

    def reaching(self, path: str) -> tuple[Self, str] | None:
        """The column that `path` names, and a table that has it. `a.0.b` reaches into cells."""
        if column := self.named(path):
            return self, column
        for column in self.columns:
            if path.lower().startswith(f"{column.lower()}."):
                inner = path[len(column) + 1 :]
                cells = [values.value_at(cell, inner) for cell in self.rows[column].tolist()]
                if any(cell is not None for cell in cells):
                    reached = pd.Series(cells, self.rows.index, object, name=path)
                    return self.with_rows(pd.concat([self.rows, reached], axis=1)), path
        return None

    def where(self, position: int) -> str:
        """The file and row for a message, such as `votes.csv, row 7`. `position` counts from 0."""
        place = f"{self.name}, {self.unit} {self.rows.index[position]}"
        return f"{place} after the query" if self.queried else place

    def named(self, name: str) -> str | None:
        """The column of this name, whatever its case, spaces and punctuation."""
        found = self._spelled.get(key(name), [])
        if name in found and not any(" (again, " in column for column in found):
            return name
        if len(found) > 1:
            step = f"In a query, write SELECT * REPLACE (... AS {name})." if self.queried else ""
            raise InputError(
                f"{self.name} has {len(found)} columns {name!r}. {step or 'Keep one.'}"
            )
        return found[0] if found else None

    @cached_property
    def _spelled(self) -> dict[str, list[str]]:
        spelled: dict[str, list[str]] = {}
        for column in self.columns:
            spelled.setdefault(key(column.partition(" (again, ")[0]), []).append(column)
        return spelled

    def find_all(self, names: Iterable[str]) -> list[str]:
        """The columns of these names, in that order, except those with a declared role."""
        found = dict.fromkeys(filter(None, map(self.named, names)))
        # A prompt may be its own id.
        taken = {column for role, column in self.roles.items() if role != "id"}
        return [column for column in found if column not in taken]

    def find(self, names: Iterable[str]) -> str | None:
        return next(iter(self.find_all(names)), None)

    def column_for(self, role: str, names: Iterable[str]) -> str | None:
        """The column that was declared for a role, or else the first of these names."""
        return self.roles.get(role) or self.find(names)

    def column(self, role: str) -> str | None:
        """The column that plays a role: as declared, or else by its name. Two that differ stop."""
        if role in self.roles:
            return self.roles[role]
        if role == "id":
            found = self.find_all(PROMPT_ID) or self.find_all(ROW_ID)
        else:
            found = self.find_all(ROLES[role])
        if not found:
            return None
        first, *others = found
        is_plain = key(first) in (key(role), ROLES[role][0])
        if not is_plain and any(self.texts(other) != self.texts(first) for other in others):
            raise self.refuse(
                f"has several columns that could be the {role}: {listed(found)}",
                settle=f"Say which, with --columns {role}=COLUMN.",
            )
        return first

    def need(self, role: str) -> str:
        column = self.column(role)
        if column is None:
            raise self.refuse(lacking=[role])
        return column

    def refuse(
        self, fault: str = "", *, lacking: Sequence[str] = (), settle: str = ""
    ) -> InputError:
        """The stop for a table whose meaning is not plain. `fault` goes on from the table's name.

        It never proposes a column: advice that is wrong leads to a wrong board.
        """
        lines = [f"{self.name} {fault}."] if fault else []
        if lacking:
            lines.append(f"{'It' if fault else self.name} has no column for: {', '.join(lacking)}.")
        if lacking and not settle:
            options = " ".join(f"--columns {role}=COLUMN" for role in lacking)
            settle = f"Say which with {options}, or reshape the table with --query or --preset."
        return InputError("\n".join([*lines, self.preview(), settle]).strip())

    def paths(self) -> str:
        """The columns, and the dotted paths into them, for a message."""
        return listed(list(self._samples()), _SHOWN_COLUMNS)

    def _samples(self) -> dict[str, dict[str, None]]:
        seen: dict[str, dict[str, None]] = {}
        for column in self.columns:
            for cell in self.rows[column].head(50).tolist():
                for path, value in values.leaves(column, cell):
                    seen.setdefault(path, {})[_short(value)] = None
        return seen

    def preview(self) -> str:
        """Each column, or dotted path into one, with its first few values."""
        seen = self._samples()
        lines = ["Its columns, with some values:"]
        for path, cells in list(seen.items())[:_SHOWN_COLUMNS]:
            shown = list(filter(None, cells))[:_SHOWN_VALUES]
            lines.append(f"  {path}: {', '.join(shown) or '(blank)'}")
        if len(seen) > _SHOWN_COLUMNS:
            lines.append(f"  and {listed(list(seen)[_SHOWN_COLUMNS:], 60)}")
        return "\n".join(lines)

    def coded(self, column: str) -> tuple[NDArray[np.intp], list[str]]:
        """Each row's place among the column's distinct texts, and those: fast on a million rows.

        Every caller gets the same two, so none may change them.
        """
        if column not in self._coded:
            self._coded[column] = self._encode(column)
        return self._coded[column]

    @cached_property
    def _coded(self) -> dict[str, tuple[NDArray[np.intp], list[str]]]:
        return {}

    def _encode(self, column: str) -> tuple[NDArray[np.intp], list[str]]:
        try:
            codes, cells = pd.factorize(self.rows[column], use_na_sentinel=False)
        except (TypeError, NotImplementedError, UnicodeError, OverflowError):  # Lists, broken text.
            codes, cells = np.arange(len(self)), self.rows[column]
        if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iu":
            return codes, list(map(str, cells.tolist()))
        is_text = isinstance(cells.dtype, pd.StringDtype) and not cells.hasnans
        if is_text and cells.str.fullmatch(r"[!-~]([ -~]*[!-~])?").all():  # Nothing to tidy.
            return codes, cells.tolist()
        places: dict[str, int] = {}
        merged = [places.setdefault(text_of(cell), len(places)) for cell in cells.tolist()]
        return np.array(merged, dtype=np.intp)[codes], list(places)

    def texts(self, column: str) -> list[str]:
        """A column as ids or names. `007` and `NA` stay as they are; a blank cell is empty."""
        codes, distinct = self.coded(column)
        return [distinct[code] for code in codes.tolist()]

    def numbers(self, column: str, *, flags: bool = False) -> NDArray[np.float64]:
        """A column as finite numbers, NaN where blank. Anything else is an error naming the row.

        With `flags`, true is 1 and false is 0.
        """
        found = _plain_numbers(self.rows[column])
        if found is None:
            codes, distinct = self.coded(column)
            if flags:
                distinct = [values.FLAGS.get(text.lower(), text) for text in distinct]
            try:
                found = np.array(numerals.numbers_of(distinct), dtype=np.float64)[codes]
            except numerals.AmbiguousNumber as number:
                raise self.refuse(
                    f"has {number} in the column {column}, where the mark may stand before "
                    "decimals or between thousands",
                    settle="Save the numbers with a decimal point and nothing between thousands, "
                    "or rewrite the column with --query and SQL's replace().",
                ) from None
        if (wrong := np.flatnonzero(np.isinf(found))).size:
            cell = text_of(self.rows[column].iloc[wrong[0]])
            raise InputError(
                f"{self.where(wrong[0])}: {column} is {cell!r}, which is not a finite number. "
                "Correct it, or leave the cell empty."
            )
        return found

    def is_numeric(self, column: str) -> bool:
        """Whether most of the first filled cells are numbers. One typo does not make it text."""
        cells = [
            numerals.digits_of(text_of(cell)) for cell in self.rows[column].head(1000).tolist()
        ]
        return sum(map(bool, cells)) > cells.count(None)

    def is_flag(self, column: str, *, digits: bool = False) -> bool:
        """Whether the first filled cells are all true or false, or with `digits` 1 or 0."""
        words = {text_of(cell).lower() for cell in self.rows[column].head(1000).tolist()}
        words -= numerals.NO_NUMBER
        allowed = {*values.FLAGS, "1", "0", "1.0", "0.0"} if digits else set(values.FLAGS)
        return bool(words) and words <= allowed


def _short(value: object) -> str:
    text = " ".join(text_of(value)[: 10 * _SHOWN_LETTERS].split())
    text = "".join(letter if letter.isprintable() else "?" for letter in text)
    return text if len(text) <= _SHOWN_LETTERS else f"{text[:_SHOWN_LETTERS]}..."


def _plain_numbers(cells: pd.Series) -> NDArray[np.float64] | None:
    try:
        array: Any = pa.array(cells, from_pandas=True)
        found = np.array(array.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except (pa.ArrowException, OverflowError, UnicodeError):
        return None
    # Beside `987`, the text `1.162` may mean 1162.
    is_text = pa.types.is_string(array.type) or pa.types.is_large_string(array.type)
    return None if is_text and (found >= 100).any() and (found < 10).any() else found
