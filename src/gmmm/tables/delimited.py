"""Parse delimited text into a grid of cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import batched, chain

import numpy as np
import pandas as pd

from gmmm.arrays import IntArray, TextArray
from gmmm.errors import InputError
from gmmm.tables.errors import format_error
from gmmm.tables.formulas import unescape_formula
from gmmm.tables.limits import MAX_CELLS, MAX_COLUMNS, MAX_ROWS, check_limit, check_shape
from gmmm.tables.text_column import TextColumn

_SAMPLE_LENGTH = 1 << 17
_BATCH_ROWS = 64
_QUOTED_FIELD = r'"[^"]*(?:""[^"]*)*(?:"|$)'
_SENTINEL = "\x1a"  # appended as the last row, so that an unclosed quote can be detected


def read_delimited(text: str, name: str) -> tuple[pd.DataFrame, str]:
    """Return the cells, indexed by row number, and the separator. Short rows end in nulls."""
    unquoted = re.sub(_QUOTED_FIELD, '""', text[:_SAMPLE_LENGTH])
    lines = [line for line in unquoted.splitlines() if line.strip()][:100]
    declared = re.match(
        r'(?i)"?sep=([^"])"?.*', text[:_SAMPLE_LENGTH].partition("\n")[0].partition("\r")[0]
    )
    separator = declared[1] if declared and declared[1].isascii() else _detect_separator(lines)
    text = text[declared.end() :] if declared else text
    if f'{separator} "' in unquoted:
        text = re.sub(f"({_QUOTED_FIELD})|(?<={re.escape(separator)}) +", r"\1", text)
    width = max((line.count(separator) + 1 for line in lines), default=0)
    check_limit(name, width, MAX_COLUMNS, "columns")
    return _build_grid(*_parse_rows(text, separator, name), name), separator


def _detect_separator(lines: list[str]) -> str:
    sample = "\n".join(lines).replace("\0", "")  # CleverCSV rejects NUL
    common = [mark for mark in ",;\t|" if mark in sample]
    if len(common) == 1:
        return common[0]
    candidates = common or [x for x in " ~^:\x1f" if all(x in line.strip(" ") for line in lines)]
    if not candidates or not lines:
        return ","
    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=candidates, method="consistency")
    return dialect.delimiter if dialect and dialect.delimiter else max(candidates, key=sample.count)


def _parse_rows(text: str, separator: str, name: str) -> tuple[TextArray, IntArray]:
    """Return the cells of all rows in one array, and each row's cell count."""
    if '"' not in text:
        check_limit(name, text.count("\n"), MAX_ROWS, "rows")
    content = f"{text.rstrip(_SENTINEL)}\n{_SENTINEL}".encode()
    csv.field_size_limit(max(csv.field_size_limit(), len(content)))
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline="")  # StringIO is UCS-4
    widths: list[int] = []

    def iterate_rows() -> Iterator[list[str]]:
        for rows in batched(csv.reader(lines, delimiter=separator), _BATCH_ROWS, strict=False):
            widths.extend(map(len, rows))
            check_shape(name, len(widths) - 1, max(widths[-_BATCH_ROWS:]))
            yield from rows

    cells = np.fromiter(chain.from_iterable(iterate_rows()), "T")
    if cells[-1] != _SENTINEL:
        cause = 'a quotation mark (") opens a cell and is never closed'
        raise InputError(format_error(name, [len(widths)], cause, "Close it or remove it."))
    if "'" in text:
        is_escaped = np.strings.startswith(cells, "'")
        cells[is_escaped] = [unescape_formula(cell) for cell in cells[is_escaped]]
    return cells[:-1], np.array(widths[:-1])


def _build_grid(cells: TextArray, widths: IntArray, name: str) -> pd.DataFrame:
    """Pad the rows to the longest, omitting empty lines."""
    row_numbers, widths = np.flatnonzero(widths) + 1, widths[widths > 0]
    longest = widths.max(initial=0)
    padding = len(widths) * longest - len(cells)
    check_limit(name, padding, MAX_CELLS, "cells, as its longest row implies")
    is_null = np.arange(longest) >= widths[:, None]
    grid = np.zeros(is_null.shape, "T", order="F")
    grid[~is_null] = cells
    columns = map(TextColumn, grid.T, is_null.T.copy(), strict=True)
    return pd.DataFrame(dict(enumerate(columns)), row_numbers, copy=False)
