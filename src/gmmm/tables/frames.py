"""Read sources whose columns are already named: data frames, Parquet and JSON lines."""

import json
from typing import Any

import pandas as pd

from gmmm.errors import InputError
from gmmm.tables.cells import format_cell, normalize_header
from gmmm.tables.errors import format_error
from gmmm.tables.limits import MAX_ROWS, check_limit, check_shape


def flatten_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert headers to strings, and a named or datetime index to columns."""
    parts = (header if isinstance(header, tuple) else (header,) for header in frame.columns)
    headers = [" ".join(filter(None, map(format_cell, header))) for header in parts]
    flat, existing = frame.set_axis(headers, axis=1), set(map(normalize_header, headers))
    for level, name in reversed(list(enumerate(frame.index.names))):
        values = frame.index.get_level_values(level)
        dated = isinstance(values, pd.DatetimeIndex | pd.PeriodIndex)
        header = format_cell(name) or ("date" if dated else "")
        if header and normalize_header(header) not in existing:
            flat.insert(0, header, values)
    return flat


def read_frame(source: Any, name: str) -> pd.DataFrame:
    """Copy a pandas, Polars or Arrow table, keeping an integer index as the row numbers."""
    if isinstance(source, pd.Series):
        source = source.to_frame()
    if _is_polars(source):
        source = source.lazy().collect()
    if not isinstance(source, pd.DataFrame) and not hasattr(source, "to_pandas"):
        raise InputError(
            f"{name}: a {type(source).__name__} is not a table. Give a file's path or a DataFrame."
        )
    check_shape(name, *source.shape)
    frame = flatten_frame(_to_pandas(source)).copy()
    numbered = frame.index.dtype.kind == "i" and frame.index.is_unique and frame.index.name is None
    return frame if numbered else frame.reset_index(drop=True)


def _is_polars(source: Any) -> bool:
    return hasattr(type(source), "collect_schema")  # lazy or not


def _to_pandas(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if not hasattr(source, "__arrow_c_stream__"):
        return source.to_pandas()
    from gmmm.tables.arrow import read_arrow, read_polars

    return read_polars(source) if _is_polars(source) else read_arrow(source)


def read_parquet(content: bytes, name: str) -> pd.DataFrame:
    """Read Parquet `content`, numbering the rows from 1."""
    from gmmm.tables.arrow import decode_parquet

    frame = flatten_frame(decode_parquet(content, name))
    return frame.set_axis(range(1, len(frame) + 1))


def read_json(text: str, name: str) -> pd.DataFrame:
    """Read JSON lines, or one JSON list of records."""
    lines = [text] if text.lstrip().startswith("[") else text.split("\n")
    check_limit(name, len(lines) - 1, MAX_ROWS, "rows")
    records: dict[int, Any] = {}
    invalid_rows = []
    for number, line in enumerate(lines, 1):
        try:
            value = json.loads(line) if line.strip() else []
        except (ValueError, RecursionError) as error:
            invalid_rows.append(number + getattr(error, "lineno", 1) - 1)
        else:
            records.update(enumerate(value if isinstance(value, list) else [value], number))
    if invalid_rows := invalid_rows or [
        row for row, record in records.items() if not isinstance(record, dict)
    ]:
        cause, hint = "this is not a JSON object", "Write one complete object on each line."
        raise InputError(format_error(name, invalid_rows, cause, hint))
    check_shape(name, len(records), len(set().union(*records.values())))
    return pd.DataFrame(list(records.values()), index=list(records), dtype=object)
