"""The tables inside workbooks, web pages and Markdown, as rows of cells."""

import io
import warnings
import zipfile
import zlib
from typing import Any

from arena.core.errors import InputError
from arena.inputs.files import MAX_DEPTH, check_shape, check_size

Grids = dict[str, list[list[Any]]]

_MAX_SPAN = 1000  # HTML's own limit on colspan.


def workbook_grids(data: bytes, source: str) -> Grids:
    """The visible sheets, by name."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_size(source, sum(member.file_size for member in archive.infolist()), len(data))
        with warnings.catch_warnings(action="ignore"):  # About styles, which we do not read.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            for sheet in sheets:
                sheet.reset_dimensions()  # Some writers state a size that cuts rows off.
            return {sheet.title: _sheet_rows(sheet, source) for sheet in sheets}
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, OSError, KeyError, ValueError, SyntaxError) as error:
        raise InputError(
            f"{source} is not a readable xlsx workbook ({error}). Save it again as xlsx or CSV, "
            "without a password."
        ) from None


def _sheet_rows(sheet: Any, source: str) -> list[list[Any]]:
    """Without the blank cells at a row's end: formatting can stretch it across the whole sheet."""
    rows, filled, seen = [], 0, 0
    for row in sheet.rows:
        used = [at for at, cell in enumerate(row, 1) if cell.value is not None]
        rows.append(list(map(_shown, row[: max(used, default=0)])))
        seen, filled = seen + len(row), filled + len(used)
        check_shape(source, 1, len(rows[-1]))
        check_shape(source, seen + len(rows), 1, filled)
    return rows


def _shown(cell: Any) -> Any:
    """A whole number formatted as `000` is the id `007`."""
    if isinstance(cell.value, int) and set(cell.number_format or "") == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value


def markdown_grids(text: str, source: str) -> Grids:
    from markdown_it import MarkdownIt

    return html_grids(MarkdownIt("commonmark").enable("table").render(text), source)


def html_grids(text: str, source: str) -> Grids:
    """The innermost tables, as `table 1` and so on."""
    import lxml.etree

    parser = lxml.etree.HTMLParser(encoding="utf-8", no_network=True)
    page = lxml.etree.fromstring(text.encode(), parser)
    if page is None:
        return {}
    if any("depth" in entry.message for entry in parser.error_log):
        raise InputError(f"{source} is nested more than {4 * MAX_DEPTH} levels deep. Flatten it.")
    lxml.etree.strip_elements(page, "script", "style", "svg", "sup", with_tail=False)
    for element in page.iter("br", "div", "p"):
        element.tail = f" {element.tail or ''}"
    tables = page.xpath("//table[not(.//table)]")
    return {f"table {number}": _rows(table, source) for number, table in enumerate(tables, 1)}


def _rows(table: Any, source: str) -> list[list[Any]]:
    """A data cell that spans rows is repeated; other spans are blank, as merged cells are."""
    rows = []
    hanging: dict[int, tuple[int, str]] = {}  # Column: the last row that a cell covers, its text.
    for number, line in enumerate(table.iter("tr")):
        row = {column: text for column, (last, text) in hanging.items() if last >= number}
        column, is_header = 0, line.find("td") is None
        for cell in line.xpath("td|th"):
            while column in row:
                column += 1
            text = " ".join(cell.xpath("string()").split())
            for _ in range(_span(cell, "colspan")):
                row[column] = text
                hanging[column] = number + _span(cell, "rowspan") - 1, "" if is_header else text
                column, text = column + 1, ""
            check_shape(source, number + 1, column)
        rows.append([row.get(column, "") for column in range(max(row, default=-1) + 1)])
    return rows


def _span(cell: Any, name: str) -> int:
    value = cell.get(name, "").strip()[:9]
    return min(max(int(value), 1), _MAX_SPAN) if value.isdecimal() else 1
