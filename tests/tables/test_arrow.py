import json
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from arro3.core import Table
from arro3.io import write_parquet

from gmmm.errors import InputError
from gmmm.tables import limits, read_table

COLUMNS = {
    "date": ([date(2025, 1, 6), None], None, "2025-01-06"),
    "zone": ([datetime(2025, 1, 6, tzinfo=ZoneInfo("Asia/Tokyo")), None], None, "2025-01-06"),
    "category": (["é", None], pl.Categorical, "é"),
    "decimal": ([Decimal("-1234.50"), None], None, "-1234.50"),
    "integer": ([2**40, None], None, str(2**40)),
    "float": ([0.1 + 0.2, None], None, "0.30000000000000004"),
    "boolean": ([True, None], None, "True"),
    "null": ([None, None], None, ""),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.parquet"


def write_with_pandas_metadata(path, columns, dtypes, index_columns, column_levels=1):
    """Write the metadata that `DataFrame.to_parquet` adds through pyarrow."""
    fields = [
        {"name": None if x.startswith("__") else x, "field_name": x, "numpy_type": dtype}
        for x, dtype in zip(columns, dtypes, strict=True)
    ]
    metadata = {"index_columns": index_columns, "columns": fields}
    metadata["column_indexes"] = [{}] * column_levels
    table = Table.from_arrow(pl.DataFrame(columns))
    write_parquet(table, path, key_value_metadata={"pandas": json.dumps(metadata)})


@pytest.mark.parametrize("name", COLUMNS)
def test_column_types_with_nulls(path, name):
    values, dtype, expected = COLUMNS[name]
    frame = pl.DataFrame({"a": pl.Series(values, dtype=dtype), "b": [1, 2]})
    frame.write_parquet(path)
    for source in (frame, path):
        assert read_table(source).get_text("a").tolist() == [expected, ""]


@pytest.mark.parametrize("codec", ["uncompressed", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_compression_codecs(path, codec):
    values = np.random.default_rng(0).normal(size=20_000)
    pl.DataFrame({"a": values}).write_parquet(path, compression=codec, row_group_size=7000)
    np.testing.assert_array_equal(read_table(path).select({"a": "number"}).a, values)


def test_unnamed_period_index_and_nullable_integers(path):
    columns = {"id": [2**60 + 1, None], "x": [1, 2], "__index_level_0__": [660, 661]}
    dtypes = ["Int64", "int64", "period[M]"]
    write_with_pandas_metadata(path, columns, dtypes, ["__index_level_0__"])
    table = read_table(path)
    assert table.columns == ("date", "id", "x")
    assert table.select({"date": "date"}).date[2] == pd.Timestamp("2025-02-01")
    assert table.get_text("id").tolist() == [str(2**60 + 1), ""]


def test_named_range_index_and_column_levels(path):
    index = {"kind": "range", "name": "week", "start": 1, "stop": 3, "step": 1}
    write_with_pandas_metadata(path, {"('spend', 'tv')": [5, 6]}, ["int64"], [index], 2)
    assert read_table(path).cells.to_dict("list") == {"week": [1, 2], "spend tv": [5, 6]}


def test_empty_oversized_and_truncated_parquet_raises(path, monkeypatch):
    frame = pl.DataFrame({"a": [1, 2, 3]})
    frame.clear().write_parquet(path)
    with pytest.raises(InputError, match="no rows"):
        read_table(path)
    frame.write_parquet(path)
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    with pytest.raises(InputError, match=r"^a.parquet: it has more than the limit of 2 rows"):
        read_table(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="Parquet file is damaged"):
        read_table(path)


def test_arro3_is_imported_lazily():
    code = "import sys, gmmm.tables; print('arro3' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
