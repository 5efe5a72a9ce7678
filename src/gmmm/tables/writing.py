"""Write CSV files that are safe to open in a spreadsheet."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic_core import to_json

from gmmm.arrays import FloatArray
from gmmm.tables.cells import encode_cells
from gmmm.tables.formulas import escape_formula
from gmmm.tables.frames import flatten_frame

_BATCH_ROWS = 20_000
_SPECIAL_CHARACTERS = re.compile('[,;\t|"\r\n]')


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame` as UTF-8, with a named index as columns."""
    frame = flatten_frame(frame)
    columns = [cells for _, cells in frame.items()]
    texts = {i: encode_cells(x) for i, x in enumerate(columns) if x.dtype.kind not in "biuf"}
    quote = any(_SPECIAL_CHARACTERS.search("".join(distinct)) for _, distinct in texts.values())
    fields = {i: _format_text(distinct, quote)[codes] for i, (codes, distinct) in texts.items()}
    with Path(path).open("wb") as file:
        file.write(_format_header(list(frame.columns)))
        for start in range(0, len(frame), _BATCH_ROWS):
            rows = slice(start, start + _BATCH_ROWS)
            batch = [
                fields[i][rows].tolist() if i in fields else _format_numbers(cells.iloc[rows])
                for i, cells in enumerate(columns)
            ]
            file.write(b"\n".join(map(b",".join, zip(*batch, strict=True))) + b"\n")


def _format_header(names: list[str]) -> bytes:
    # A spreadsheet set to another separator would start a cell, and so a formula, at that mark.
    quote = set("".join(names)) & set(";\t|\r")
    line = io.StringIO()
    csv.writer(
        line, lineterminator="\n", quoting=csv.QUOTE_ALL if quote else csv.QUOTE_MINIMAL
    ).writerow(map(escape_formula, names))
    return line.getvalue().encode()


def _format_text(cells: list[str], quote: bool) -> np.ndarray:
    escaped = map(escape_formula, cells)
    fields = (f'"{cell.replace('"', '""')}"' if quote else cell for cell in escaped)
    return np.array([field.encode() for field in fields], object)


def _format_numbers(cells: pd.Series) -> list[bytes]:
    """Format through JSON, which is several times as fast as `repr` and as exact."""
    if cells.dtype == np.float32:
        cells = pd.Series(_widen_float32(cells.to_numpy()))
    text = to_json(cells.to_numpy(object, na_value=None).tolist())[1:-1] + b","
    for token, field in ((b".0,", b","), (b"null", b""), (b"Infinity", b"inf")):
        text = text.replace(token, field)
    return text.split(b",")[:-1]


@np.errstate(all="ignore")  # zero and infinity have no exponent, and stay as they are
def _widen_float32(values: FloatArray) -> FloatArray:
    """Convert to the float64 with the fewest digits: 0.1, and not 0.10000000149011612."""
    shortest = exact = values.astype(float)
    exponent = np.floor(np.log10(np.abs(exact)))
    for digit_count in (9, 8, 7, 6):
        scale = 10 ** np.maximum(digit_count - 1 - exponent, 0)
        rounded = np.round(exact * scale) / scale
        shortest = np.where(rounded.astype(np.float32) == values, rounded, shortest)
    return shortest
