"""Locate the header and the data rows in a grid, dropping titles, totals and footers."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from gmmm.tables.cells import (
    encode_distinct,
    format_cell,
    is_empty,
    match_pattern,
    normalize_header,
    normalize_text,
    to_text,
)
from gmmm.tables.date_formats import parse_date_candidates
from gmmm.tables.errors import format_error, raise_errors
from gmmm.tables.numbers import is_number, parse_numbers

HEADER_SEARCH_ROWS = 60  # rows that are searched for the header
_TOTAL = (  # (?u: folds the case of non-ASCII letters even under re.ASCII
    "(?u:(?:(?:grand|sub|overall) ?-?)?totals?|sum|summe|gesamt(?:summe|ergebnis)?|insgesamt|"
    "totale|totaal|total g[eé]n[eé]ral|total geral|итого|合計|総計|小計|合计|总计|합계)"
)
BARE_TOTAL = rf"(?i)^\s*(?:{_TOTAL})\s*:?\s*$"
_LABELLED_TOTAL = (  # the lookahead rejects long texts and timestamps without backtracking
    rf"(?i)^\s*(?:(?:{_TOTAL}|average|mean)(?:[\s:(].*)?"
    rf"|(?=.{{1,80}}+(?<!\d)\s*$).{{1,60}}\s(?:{_TOTAL}):?\s*)$"
)
_PREFIXED_TOTAL = rf"(?i)^\s*(?:{_TOTAL})\s*[:：]\s*\S"  # Google Ads' "Total: Account"
_UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|(in )?(usd|eur|gbp|jpy|[-$€£¥%#]|units?|count|date|text|number)"
    r"|[ymd]{2,4}([-/.][ymd]{2,4})+"
)
_NOTE = re.compile(r"(?i)[#*]+ |©|(sources?|notes?|quelle|(generated|exported|downloaded).{0,9}):")
_VALUE_TYPES = ("number", "date")


def count_expected(row: Iterable[Any], expect: Collection[str]) -> int:
    """Count the column names from `expect` that occur in `row`."""
    if not expect:
        return 0
    return len(
        {normalize_header(format_cell(cell)) for cell in row} & set(map(normalize_header, expect))
    )


def is_total_label(label: str) -> bool:
    return bool(re.match(BARE_TOTAL, label) or re.match(_PREFIXED_TOTAL, label))


def drop_empty_rows(grid: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows in which every cell is empty."""
    empty = np.arange(len(grid))
    for _, cells in grid.items():
        empty = empty[is_empty(cells if len(empty) == len(cells) else cells.iloc[empty])]
        if not len(empty):
            return grid
    return _drop_rows(grid, empty)


def extract_body(grid: pd.DataFrame, name: str, expect: Collection[str]) -> pd.DataFrame:
    """Return the data rows of `grid`, which has no empty rows, with the header as columns."""
    head = _to_text_rows(grid[:HEADER_SEARCH_ROWS])
    index = _find_header(head, grid.index[:HEADER_SEARCH_ROWS].tolist(), expect)
    header = head[index]
    has_units = index + 1 < len(head) and _is_units_row(
        head[index + 1], _classify_columns(head[index + 2 :])
    )
    body = _drop_note_rows(grid[index + 1 + has_units :], header)
    overflow = drop_empty_rows(body.loc[:, grid.iloc[index].isna().to_numpy()])
    if len(overflow):
        cause = f"there are more cells than the header in row {grid.index[index]} names"
        hint = "Put quotation marks around any value that holds the separator, or name the column."
        raise_errors([format_error(name, overflow.index, cause, hint)])
    names = {
        position: title or f"column {position + 1}"
        for position, title in enumerate(header)
        if title or not _is_filler_column(body[position])
    }
    return body[list(names)].set_axis(list(names.values()), axis=1)


def drop_total_rows(body: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows that are labelled as totals and have no date, or "--" in place of a name."""
    cell_types = _classify_columns(_to_text_rows(body[:HEADER_SEARCH_ROWS]))
    dated = [index for index, cell_type in enumerate(cell_types) if cell_type == "date"]
    totals: set[int] = set()
    for index, cell_type in enumerate(cell_types):
        cells = body.iloc[:, index]
        if cells.dtype.kind in "biufM" or (cell_type == "number" and index > 0):
            continue
        codes, distinct = encode_distinct(to_text(cells))
        is_total = match_pattern(distinct, _LABELLED_TOTAL if dated else BARE_TOTAL)
        if is_total.any() and (dated or not is_total.all()):
            candidates = np.flatnonzero(is_total[codes])
            keys = _to_text_rows(body.iloc[candidates, dated])
            totals.update(candidates[[not any(map(parse_date_candidates, row)) for row in keys]])
        if (is_total := match_pattern(distinct, _PREFIXED_TOTAL)).any():
            candidates = np.flatnonzero(is_total[codes])
            totals.update(candidates[["--" in row for row in _to_text_rows(body.iloc[candidates])]])
    totals.update(x for x in {0, len(body) - 1} if dated and _is_undated_sum(body, x, cell_types))
    return _drop_rows(body, list(totals))


def _is_undated_sum(body: pd.DataFrame, row: int, cell_types: list[str]) -> bool:
    """Whether `row` has only numbers, and in some column the sum of the other rows."""
    cells = _to_text_rows(body.iloc[[row]])[0]
    if any(cell.strip("- ") for cell, x in zip(cells, cell_types, strict=True) if x != "number"):
        return False
    texts = (to_text(body.iloc[:, index]) for index, x in enumerate(cell_types) if x == "number")
    columns = (parse_numbers(text, decimal) for text in texts for decimal in ".,")
    return any(x[row] and np.isclose(2 * x[row], np.nansum(x), rtol=1e-4) for x in columns)


@lru_cache(maxsize=4096)
def _classify_cell(cell: str) -> str:
    if is_number(cell):
        return "number"
    return "date" if parse_date_candidates(cell) else "word" if cell else ""


def _is_placeholder(cell: str) -> bool:
    return _classify_cell(cell) == "word" and (
        not cell.strip("-") or bool(re.match(_LABELLED_TOTAL, cell))
    )


def _to_text_rows(rows: pd.DataFrame) -> list[list[str]]:
    return [
        [normalize_text(format_cell(cell)) for cell in row] for row in rows.to_numpy(dtype=object)
    ]


def _classify_columns(rows: list[list[str]]) -> list[str]:
    """Return each column's most frequent cell type. Ties go to later rows, which are not titles."""
    counts = [
        Counter(_classify_cell(cell) for cell in cells[::-1] if cell and not _is_placeholder(cell))
        for cells in zip(*rows, strict=True)
    ]
    return [count.most_common(1)[0][0] if count else "" for count in counts]


def _drop_rows(grid: pd.DataFrame, positions: Any) -> pd.DataFrame:
    kept = np.delete(np.arange(len(grid)), positions)
    is_contiguous = len(kept) and kept[-1] - kept[0] + 1 == len(kept)
    return grid.iloc[kept[0] : kept[-1] + 1] if is_contiguous else grid.iloc[kept]  # avoids a copy


def _find_header(head: list[list[str]], numbers: list[int], expect: Collection[str]) -> int:
    """Index of the row above the data with the most expected names, else the most words."""
    filled = [sum(map(bool, row)) for row in head]
    expected = [count_expected(row, expect) for row in head]
    typical_width = sorted(filled)[-2 if len(head) > 2 else -1]  # ignores one overlong row
    wide = [
        index for index, count in enumerate(filled) if 2 * count > typical_width or expected[index]
    ]
    cell_types = _classify_columns([head[index] for index in wide[1:]])
    value_columns = [
        column for column, cell_type in enumerate(cell_types) if cell_type in _VALUE_TYPES
    ]
    data = (
        index
        for index in wide
        if value_columns
        and all(_classify_cell(head[index][c]) in _VALUE_TYPES for c in value_columns)
    )
    first_data = next(data, None)

    def score_row(index: int) -> tuple[int, bool, int, bool]:
        words = {
            cell
            for cell in head[index]
            if _classify_cell(cell) == "word" and not cell.endswith(":")
        }
        above_data = first_data is None or index <= first_data
        after_gap = first_data is not None and index > 0 and numbers[index] > numbers[index - 1] + 1
        return (
            expected[index],
            above_data,
            len(words),
            after_gap and index != first_data,
        )

    return max(wide, key=score_row)


def _drop_note_rows(body: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    """Drop footers, comments and repeated headers (as in concatenated files)."""
    if body.empty:
        return body
    first = next(index for index, title in enumerate(header) if title)
    pattern = rf"^\s*(?:#\s|{re.escape(header[first])}\s*$)"
    candidates = np.flatnonzero(match_pattern(to_text(body[first]), pattern))
    width = sum(map(bool, header))
    notes = [
        index
        for index, row in zip(candidates, _to_text_rows(body.iloc[candidates]), strict=True)
        if width > 1 and (row == header or (row[first][:2] == "# " and sum(map(bool, row)) == 1))
    ]
    body = _drop_rows(body, notes)
    cell_types = _classify_columns(_to_text_rows(body[:HEADER_SEARCH_ROWS]))
    end = len(body)
    while end > max(1, len(body) - HEADER_SEARCH_ROWS) and _is_footer(
        _to_text_rows(body[end - 1 : end])[0], cell_types, width
    ):
        end -= 1
    return body[:end]


def _is_footer(row: list[str], cell_types: list[str], width: int) -> bool:
    """Whether `row` is a marked note, or has prose in a date or number column."""
    cells = [(cell, cell_type) for cell, cell_type in zip(row, cell_types, strict=True) if cell]
    if not cells or cells[0][0].startswith("```"):
        return True
    (first_cell, column), count = cells[0], len(cells)
    if _classify_cell(first_cell) != "word":
        return False
    if (
        count < width
        and _NOTE.match(first_cell)
        and (count == 1 or column in _VALUE_TYPES or ":" in first_cell)
    ):
        return True
    if column == "date":
        has_amount = any(_classify_cell(cell) == cell_type == "number" for cell, cell_type in cells)
        return not has_amount and (" " in first_cell or not re.search(r"\d", first_cell))
    return column == "number" and count == 1 < width and first_cell.count(" ") > 1


def _is_units_row(row: list[str], cell_types: list[str]) -> bool:
    """Whether `row`, directly below the header, holds units, or has no date and no digit."""
    undated = any(
        cell_type == "date" and not cell for cell, cell_type in zip(row, cell_types, strict=False)
    )
    is_text_only = undated and not re.search(r"\d", "".join(row))
    return is_text_only or all(_UNIT.fullmatch(cell) for cell in row if cell)


def _is_filler_column(cells: pd.Series) -> bool:
    """Whether an unnamed column is empty or only numbers the rows."""
    if is_empty(cells).all():
        return True
    text = to_text(cells)
    if len(text) < 2 or not match_pattern(text, r"^\d{1,9}\z").all():
        return False
    numbers = text.astype(int)
    is_unique = len(np.unique(text)) == len(text)
    return is_unique and bool(numbers.min() <= 1 and numbers.max() <= len(numbers))
