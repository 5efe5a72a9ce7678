"""Read Parquet files, and Polars and Arrow tables, into pandas. Only these load arro3."""

import json
import re
from ast import literal_eval
from typing import Any

import numpy as np
import pandas as pd
from arro3 import io
from arro3.core import ChunkedArray, DataType, Table

from gmmm.errors import InputError
from gmmm.tables.limits import check_shape

_BATCH_ROWS = 8192
_NULLABLE_DTYPES = ("Int", "UInt", "boolean")
_POLARS_ONLY_DTYPES = re.compile("Null|Object|Int128")  # not exported as standard Arrow


def decode_parquet(content: bytes, name: str) -> pd.DataFrame:
    """Decode Parquet `content`, or raise InputError if it is damaged or too large."""
    try:
        # arro3 does not expose the row count, so a first pass counts without keeping the rows.
        reader, row_count = io.read_parquet(content, batch_size=_BATCH_ROWS), 0
        check_shape(name, 0, column_count := len(reader.schema))
        for batch in reader:
            check_shape(name, row_count := row_count + batch.num_rows, column_count)
        return read_arrow(io.read_parquet(content, batch_size=_BATCH_ROWS))
    except InputError, MemoryError:
        raise
    except Exception as error:  # arro3 raises no narrower type
        raise InputError(
            f"{name}: this Parquet file is damaged ({error}). Export it again."
        ) from None


def read_arrow(source: Any) -> pd.DataFrame:
    """Convert an Arrow stream, restoring the index and the dtypes if pandas wrote it."""
    table = Table.from_arrow(source)
    metadata = json.loads(table.schema.metadata.get(b"pandas", "{}"))
    fields = {x.get("field_name", x["name"]): x for x in metadata.get("columns", [])}
    columns = (
        _convert_column(column, fields.get(name, {}).get("numpy_type", ""))
        for name, column in zip(table.column_names, table.columns, strict=True)
    )
    frame = pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(table.column_names, axis=1)
    levels = []
    for level in metadata.get("index_columns", []):
        if isinstance(level, dict):
            index = pd.RangeIndex(level["start"], level["stop"], level["step"], name=level["name"])
            levels += [index] * (len(index) == len(frame))
        elif level in frame:
            levels.append(pd.Index(frame.pop(level)).rename(fields[level]["name"]))
    if len(metadata.get("column_indexes", [])) > 1:
        frame.columns = [literal_eval(x) if x in fields else x for x in frame.columns]
    return frame.set_index(levels) if levels else frame


def read_polars(source: Any) -> pd.DataFrame:
    """Convert a Polars frame, whose own `to_pandas` requires pyarrow."""
    columns = {
        column.name: pd.Series(column.to_list())
        if _POLARS_ONLY_DTYPES.search(str(column.dtype))
        else _convert_column(ChunkedArray.from_arrow(column))
        for column in source
    }
    return pd.DataFrame(columns, copy=False)


def _convert_column(column: ChunkedArray, pandas_dtype: str = "") -> pd.Series:
    if DataType.is_date(column.type):
        column = column.cast(DataType.timestamp("ms"))
    if DataType.is_timestamp(column.type):
        times = pd.Series(_to_ordinals(column).view(f"datetime64[{column.type.time_unit}]"))
        zone = column.type.tz
        return times.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else times
    if pandas_dtype.startswith("period"):
        return pd.Series(pd.arrays.PeriodArray(_to_ordinals(column), dtype=pandas_dtype))
    is_numeric = DataType.is_integer(column.type) or DataType.is_floating(column.type)
    if is_numeric and len(column) and not column.null_count:
        return pd.Series(column.to_numpy())
    dtype = pandas_dtype if pandas_dtype.startswith(_NULLABLE_DTYPES) else None
    return pd.Series(column.to_pylist(), dtype=dtype)


def _to_ordinals(column: ChunkedArray) -> np.ndarray:
    """Return the integers that encode times or periods, with NaT's in place of nulls."""
    ordinals = pd.array(column.cast(DataType.int64()).to_pylist(), "Int64")
    return ordinals.to_numpy(np.int64, na_value=pd.NaT.value)
