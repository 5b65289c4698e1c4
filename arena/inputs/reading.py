"""What the user said about the tables that a command reads. Light, so that `--help` is instant."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self, TypeAlias

from arena.core.errors import InputError

Columns: TypeAlias = Mapping[str, str] | Sequence[str] | None


class Misfit(InputError):
    """An option names a column that this table lacks, so it may be meant for another table."""


@dataclass
class Fits:
    """Which options have fitted a table so far, and why the others have not."""

    fitted: set[str] = field(default_factory=set)
    misfits: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Reading:
    columns: Mapping[str, str] = field(default_factory=dict)  # The column of each role.
    query: str | None = None
    preset: str | None = None  # A name, or a `.toml` file.
    fits: Fits | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, columns: Columns = None, query: str | None = None, preset: object = None) -> Self:
        """From the options as they are typed: `columns` is a mapping, or `ROLE=COLUMN` texts."""
        return cls(_roles(columns), query, None if preset is None else str(preset))

    def __bool__(self) -> bool:
        return bool(self.options)

    @property
    def options(self) -> list[str]:
        options = [f"--columns {role}={column}" for role, column in self.columns.items()]
        if self.query is not None:
            options.append("--query")
        if self.preset is not None:
            options.append("--preset")
        return options

    def note(self, option: str, misfit: str | None = None) -> None:
        """Record that an option fitted a table, or why it did not."""
        if self.fits is None:
            return
        if misfit is None:
            self.fits.fitted.add(option)
        else:
            self.fits.misfits.setdefault(option, []).append(misfit)

    @contextmanager
    def shared(self) -> Iterator[Self]:
        """For several tables. Each takes the options that fit it, and each option must fit one."""
        if self.fits is not None:
            yield self
            return
        fits = Fits()
        try:
            yield replace(self, fits=fits)
        except InputError as error:
            if fits.misfits and (unused := self._unused(fits)):  # Likely the cause.
                raise InputError(f"{unused}\n\nRead without that option: {error}") from None
            raise
        if unused := self._unused(fits):
            raise InputError(unused)

    def _unused(self, fits: Fits) -> str:
        lines = []
        for option in self.options:
            if option not in fits.fitted:
                no_table = [f"{option} is given, but no table is read here. Drop the option."]
                lines += list(dict.fromkeys(fits.misfits.get(option, no_table)))[:3]
        return "\n".join(lines)


def _roles(columns: Columns) -> dict[str, str]:
    if not columns:
        return {}
    from arena.inputs.names import ROLES, role_called

    if isinstance(columns, Mapping):
        columns = [f"{role}={column}" for role, column in columns.items()]
    roles: dict[str, str] = {}
    for choice in [columns] if isinstance(columns, str) else columns:
        name, _, column = (part.strip() for part in str(choice).partition("="))
        role = role_called(name)
        if not role or not column:
            raise InputError(
                f"--columns {choice} is not ROLE=COLUMN. The roles are: {', '.join(ROLES)}."
            )
        if roles.setdefault(role, column) != column:
            raise InputError(
                f"--columns names both {roles[role]} and {column} as {role}. Keep one."
            )
    return roles
