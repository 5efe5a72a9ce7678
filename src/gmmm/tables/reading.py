"""Read any supported source into a Table."""

from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from gmmm.errors import InputError
from gmmm.tables.analytics_exports import is_analytics_export, select_analytics_table
from gmmm.tables.cells import normalize_text
from gmmm.tables.decoding import decode_text, read_bytes
from gmmm.tables.delimited import read_delimited
from gmmm.tables.frames import read_frame, read_json, read_parquet
from gmmm.tables.layout import drop_empty_rows, drop_total_rows, extract_body
from gmmm.tables.limits import MAX_BYTES, check_shape
from gmmm.tables.table import Table, TableFormats
from gmmm.tables.workbooks import read_sheet


class ForeignFrame(Protocol):
    """A Polars or Arrow table."""

    def to_pandas(self) -> Any: ...


type Source = str | Path | pd.DataFrame | ForeignFrame

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNSUPPORTED_SIGNATURES = (
    b"%PDF",
    b"\x1f\x8b",
    b"\x89PNG",
    b"\x89HDF",
    b"SQLite format",
    b"ARROW1",
)


def read_table(
    source: Source,
    *,
    sheet: str | None = None,
    name: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
    defaults: TableFormats | None = None,
    expect: Collection[str] = (),
) -> Table:
    """Read delimited text, a worksheet, Parquet, JSON lines or a data frame.

    `name` labels a frame in error messages. `expect` lists column names that help to find the
    sheet and the header. `decimal`, `date_order` and `encoding` override what the file implies;
    `defaults` apply only where the file is ambiguous.
    """
    formats, defaults = TableFormats(decimal, date_order, encoding), defaults or TableFormats()
    if isinstance(source, str | PathLike):
        table = _read_file(*_split_sheet_reference(source, sheet), expect, formats, defaults)
    else:
        name = name or "the table"
        table = Table(name, drop_empty_rows(read_frame(source, name)))
    cells = table.cells
    cells = cells if cells.empty else drop_total_rows(cells.rename(columns=normalize_text))
    if cells.empty:
        hint = "Export it again, with a header and rows."
        raise InputError(f"{table.name}: there are no rows of data. {hint}")
    return replace(table, cells=cells, formats=formats, defaults=defaults)


def _split_sheet_reference(
    source: str | PathLike[str], sheet: str | None
) -> tuple[Path, str | None]:
    path = Path(source).expanduser()
    book, mark, named = str(path).rpartition("#")
    if mark and Path(book).suffix.lower().startswith((".xls", ".ods")) and not path.exists():
        return Path(book), sheet or named
    return path, sheet


def _read_file(
    path: Path,
    sheet: str | None,
    expect: Collection[str],
    formats: TableFormats,
    defaults: TableFormats,
) -> Table:
    """Detect the file's format from its content, and read it."""
    content, name, separator, guess = read_bytes(path, MAX_BYTES), path.name, None, None
    if content.startswith(_WORKBOOK_SIGNATURES):
        grid, name = read_sheet(content, name, sheet, expect)
    elif sheet is not None:
        raise InputError(
            f"{name}: this is not a workbook, so it has no sheet {sheet!r}. Remove `sheet`."
        )
    elif content.startswith(b"PAR1"):
        return Table(name, drop_empty_rows(read_parquet(content, name)))
    elif content.startswith(_UNSUPPORTED_SIGNATURES):
        raise InputError(
            f"{name}: this format is not supported. Unpack or save it as CSV, Excel or Parquet."
        )
    else:
        text, guess = decode_text(content, name, formats.encoding, defaults.encoding)
        del content
        if "".join(text[:200].split()).startswith(('{"', '[{"')):
            return Table(name, drop_empty_rows(read_json(text, name)), encoding_guess=guess)
        grid, separator = read_delimited(text, name)
    check_shape(name, *grid.shape)
    grid = drop_empty_rows(grid)
    if not grid.empty and is_analytics_export(grid):
        grid = select_analytics_table(grid, expect)
    cells = grid if grid.empty else extract_body(grid, name, expect)
    return Table(name, cells, comma_separated=separator == ",", encoding_guess=guess)
