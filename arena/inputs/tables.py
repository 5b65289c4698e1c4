"""The one pass over a user's table: file, then preset or query, then roles."""

import os
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import pandas as pd

from arena.core.errors import InputError, listed
from arena.inputs.files import suffix_of
from arena.inputs.formats import DATA_SUFFIXES, Embedded, from_frame, tables_of
from arena.inputs.names import KEY, VALUE, is_known, key
from arena.inputs.preset import Preset, built_in_presets, load_preset
from arena.inputs.reading import Misfit, Reading
from arena.inputs.table import Table


def split_table(reference: str | Path) -> tuple[Path, str | None]:
    """`FILE#TABLE` as its two parts. Either may hold a `#` of its own."""
    text = os.path.expanduser(reference)
    cuts = [len(text)] + [at for at in reversed(range(len(text))) if text[at] == "#"]
    cut = next((at for at in cuts if os.path.exists(text[:at])), cuts[-1] or len(text))
    return Path(text[:cut]), text[cut + 1 :].strip() or None


def read_table(
    source: str | Path | pd.DataFrame,
    reading: Reading,
    kind: str,
    *,
    table: str | None = None,
    embedded: Embedded = "keep",
) -> Table:
    """A file, a folder of files or a DataFrame, as a table of this `kind` (see `preset.KINDS`).

    `table` is what follows `#`. In a source, the part of it that names no table is left to the
    caller, as `Table.selector`.
    """
    preset = load_preset(reading.preset) if reading.preset is not None else None
    with reading.shared() as reading:
        if isinstance(source, pd.DataFrame):
            found = _one_of({"": from_frame(source)}, "The DataFrame", table or "")
        else:
            path, selector = (Path(source), table) if table else split_table(source)
            read = _read_folder if path.is_dir() else _read_file
            found = read(path, selector or "", embedded, preset)
        if found.selector and kind != "source":
            raise InputError(f"{found.name} has no table {found.selector!r}. Drop it.")
        return _with_choices(_reshaped(found, reading, kind, preset), reading)


def _read_file(path: Path, selector: str, embedded: Embedded, preset: Preset | None) -> Table:
    wanted = selector.partition("#")[0]
    try:
        tables = tables_of(path, embedded, wanted or (preset and preset.table) or "")
    except MemoryError:
        raise InputError(
            f"{path} does not fit in memory. Save the columns that are needed as Parquet."
        ) from None
    if not _named(tables, wanted):
        for other in [preset] if preset else built_in_presets().values():
            if other.table and other.table in tables and not _lacking(tables[other.table], other):
                return _one_of({other.table: tables[other.table]}, str(path), selector)
    return _one_of(tables, str(path), selector)


def _read_folder(folder: Path, selector: str, embedded: Embedded, preset: Preset | None) -> Table:
    """The files one under another. Those that name no model are each named after theirs."""
    paths = [path for path in sorted(folder.glob("[!.]*")) if suffix_of(path) in DATA_SUFFIXES]
    if not paths:
        raise InputError(f"{folder} is a folder with no table in it. Name a file.")
    parts: list[pd.DataFrame] = []
    for path in paths:
        table = _read_file(path, selector, embedded, preset)
        rows = table.rows.set_axis([f"{number} of {path.name}" for number in table.rows.index])
        if not any(table.column(role) for role in ("model", "model_a", "loser")):
            rows = rows.assign(model=Path(path.name.removesuffix(".gz")).stem)
        if parts and set(rows.columns) != set(parts[0].columns):
            raise table.refuse(
                f"has other columns than {paths[0].name}",
                settle="Name one file, or keep only tables of one shape in the folder.",
            )
        parts.append(rows)
    return replace(table, rows=pd.concat(parts), name=str(folder))


def _one_of(found: Mapping[str, Table], source: str, selector: str) -> Table:
    tables = {place: table for place, table in found.items() if not table.rows.empty}
    if not tables:
        header = next((table.columns for table in found.values()), [])
        fault = f"has a header ({listed(header)}) but no rows" if header else "holds no table"
        raise InputError(f"{source} {fault}. Check that it was saved whole.")
    wanted, _, rest = selector.partition("#")
    places = _named(tables, wanted)
    if places:
        selector = rest or (wanted[0] if wanted[0] in "-+" else "")
    else:
        column = selector.lstrip("-+")
        places = [place for place in tables if column and tables[place].reaching(column)]
    places = places or list(tables)
    # Beside a real table, a bare list or map is its metadata.
    real = [place for place in places if not _is_bare(tables[place])]
    places = real or [place for place in places if is_known(place.rpartition(".")[2])] or places
    if len(places) > 1:
        shown = [f"  {place}: {listed(tables[place].columns, 8)}" for place in places]
        lines = listed(shown, 20, "\n")
        raise InputError(
            f"{source} holds several tables:\n{lines}\n"
            "Say which, by adding #TABLE to the file's name."
        )
    name = f"{source} ({places[0]})" if len(tables) > 1 else source
    return replace(tables[places[0]], name=name, part=places[0], selector=selector)


def _named(tables: Mapping[str, Table], wanted: str) -> list[str]:
    """The tables with this name, or whose JSON path ends in it."""
    if not wanted:
        return []
    if wanted in tables:
        return [wanted]
    return [p for p in tables if p and key(wanted) in (key(p), key(p.rpartition(".")[2]))]


def _is_bare(table: Table) -> bool:
    return len(table.columns) == 1 or table.columns == [KEY, VALUE]


def _reshaped(table: Table, reading: Reading, kind: str, named: Preset | None) -> Table:
    """A named preset comes before the query. One that is only recognised reads the query's result.

    Either way, the rows that it leaves out are gone before the query sees them.
    """
    if named and not _fits(table, named, kind, reading):
        named = None
    preset = named or _recognised(table, kind)
    if preset and preset.left_out:
        table = _without_left_out(table, preset)
    if named:
        table = _where_it_fits(table, reading, "--preset", named)
    before = table.columns
    if reading.query is not None:
        table = _where_it_fits(table, reading, "--query", None)
        preset = named or _recognised(table, kind)
    made = [column for column in table.columns if column not in before]
    if preset and not named:
        table = _applied(table, preset, reading)
    if table.preset:  # `... AS winner` in the user's query beats the preset's choice.
        roles = {role: column for role, column in table.preset.columns.items() if role not in made}
        table = replace(table, preset=replace(table.preset, columns=roles))
    return table


def _fits(table: Table, preset: Preset, kind: str, reading: Reading) -> bool:
    if kind not in preset.kinds:
        reading.note("--preset", f"The preset {preset.name} is not for a table like {table.name}.")
        return False
    if lacking := _lacking(table, preset):
        fault = f"lacks {listed(lacking)}, which the preset {preset.name} needs"
        reading.note("--preset", str(table.refuse(fault)))
    return not lacking


def _where_it_fits(table: Table, reading: Reading, option: str, preset: Preset | None) -> Table:
    try:
        if preset:
            result = _applied(table, preset, reading)
        else:
            result = _run(table, reading.query or "", option, reading.columns)
    except Misfit as misfit:
        reading.note(option, str(misfit))
        return table
    reading.note(option)
    return result


def _recognised(table: Table, kind: str) -> Preset | None:
    """Of the built-in presets whose columns are there, the one that names the most."""
    presets = [p for p in built_in_presets().values() if kind in p.kinds and p.identified_by]
    fitting = [preset for preset in presets if not _lacking(table, preset)]
    return max(fitting, key=lambda preset: len(preset.identified_by), default=None)


def _lacking(table: Table, preset: Preset) -> list[str]:
    head = table.with_rows(table.rows.head(1000))

    def is_there(name: str) -> bool:
        if "*" in name:
            return any(fnmatchcase(column.lower(), name.lower()) for column in table.columns)
        return head.reaching(name) is not None

    return [name for name in preset.identified_by if not is_there(name)]


def _without_left_out(table: Table, preset: Preset) -> Table:
    sql = f"SELECT ({preset.left_out}\n) IS NOT TRUE AS kept FROM source"
    kept = _queried(table, preset, sql, {}).rows["kept"].to_numpy(bool)
    if not kept.any():
        raise table.refuse(f"has only rows that the preset {preset.name} leaves out")
    return replace(table.take(kept), left_out=int((~kept).sum()))


def _applied(table: Table, preset: Preset, reading: Reading) -> Table:
    if preset.query:
        table = _queried(table, preset, preset.query, {**preset.columns, **reading.columns})
    # A built-in preset covers several versions of its tool. In a user's, this would be a slip.
    if preset.name not in built_in_presets():
        for role, column in preset.columns.items():
            if role not in table.with_roles(**{role: column}).roles:
                raise Misfit(f"{preset.name}: {_no_column(f'{role} = {column!r}', table)}")
    return replace(table, preset=preset)


def _queried(table: Table, preset: Preset, sql: str, roles: Mapping[str, str]) -> Table:
    # SQL overlooks case, but not the spaces and punctuation that we do.
    spelled = {table.named(name): name for name in preset.identified_by if "*" not in name}
    table = table.with_rows(table.rows.rename(columns=spelled))
    return _run(table, sql, f"The preset {preset.name}", roles)


def _run(table: Table, sql: str, called: str, roles: Mapping[str, str]) -> Table:
    from arena.inputs.query import run_query  # DuckDB is slow to import.

    return run_query(table, sql, called, roles)


def _with_choices(table: Table, reading: Reading) -> Table:
    """The roles that the user gave, and then the preset's."""
    chosen = table.with_roles(**reading.columns)
    for role, column in reading.columns.items():
        option = f"--columns {role}={column}"
        if role in chosen.roles:
            reading.note(option)
        else:
            reading.note(option, _no_column(option, table))
    return chosen.with_roles(**table.preset.columns) if table.preset else chosen


def _no_column(choice: str, table: Table) -> str:
    return f"{choice} names no column. {table.name} has: {table.paths()}."
