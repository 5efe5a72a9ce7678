"""Convert cells to text, and normalize labels and headers for matching."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from gmmm.arrays import BoolArray, FloatArray, IntArray, TextArray
from gmmm.tables.text_column import TextColumn

_INVISIBLE_CHARACTERS = re.compile("[\x00\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_MISSING_TOKENS = {"", "na", "n/a", "#n/a", "n.a.", "nan", "nat", "<na>", "null", "none", "--"}


def normalize_text(text: str) -> str:
    """Collapse whitespace, remove invisible characters and apply Unicode NFC."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE_CHARACTERS.sub("", text)).split())


@lru_cache(maxsize=4096, typed=True)
def normalize_label(label: object) -> str:
    """Return the key by which names match: it ignores case, spaces, width and a final period."""
    key = unicodedata.normalize("NFKC", normalize_text(str(label))).casefold().replace(" ", "")
    return key.removesuffix(".") or key


def normalize_header(header: str) -> str:
    """Like `normalize_label`, but also ignore underscores: 'TV Spend' matches 'tv_spend'."""
    return normalize_label(header).replace("_", "")


def format_cell(cell: Any) -> str:
    """Format a cell of any type; a missing value becomes ''."""
    if isinstance(cell, str):
        return cell
    if pd.isna(cell) is True:
        return ""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date().isoformat()
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def is_typed_number(cell: object) -> bool:
    """Whether `cell` has a numeric type and needs no parsing."""
    return isinstance(cell, int | float | Decimal | np.number)


def to_text(cells: pd.Series) -> TextArray:
    """Convert a column to strings, with '' in place of nulls."""
    if isinstance(cells.array, TextColumn):
        return cells.array.text
    if isinstance(cells.dtype, pd.StringDtype):
        return cells.to_numpy(object, na_value="").astype("T")
    if cells.dtype == object:
        return np.array([format_cell(cell) for cell in cells], "T")
    codes, distinct = encode_cells(cells)
    return np.array(distinct, "T")[codes]


def to_series(text: TextArray) -> pd.Series:
    """Convert `text` to pandas' string dtype, in which equal cells then share one object."""
    codes, distinct = encode_distinct(text)
    return pd.Series(pd.array(distinct, "str").take(codes))


def encode_cells(cells: pd.Series) -> tuple[IntArray, list[str]]:
    """Like `encode_distinct`, for a column of any type."""
    if cells.dtype == object:  # 1 equals True, and a list has no hash
        return encode_distinct(to_text(cells))
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    return codes, [format_cell(cell) for cell in distinct]


def encode_distinct(text: TextArray | list[str]) -> tuple[IntArray, list[str]]:
    """Return each cell's index into the distinct values, and those values."""
    codes, distinct = pd.factorize(np.array(text, object))
    return codes, distinct.tolist()


def list_distinct(text: TextArray) -> list[str]:
    """List the distinct values in the order of their first occurrence."""
    return list(dict.fromkeys(text.tolist()))


def map_distinct(text: TextArray, function: Callable[[str], Any], dtype: Any) -> np.ndarray:
    """Apply `function` to each cell, calling it once for each distinct value."""
    codes, distinct = encode_distinct(text)
    return np.array([function(cell) for cell in distinct], dtype)[codes]


def normalize_symbols(text: str) -> str:
    """Replace Unicode digits, spaces and dashes with their ASCII forms, and trim."""
    if not text.isascii():
        text = re.sub("[⁰¹²³⁴-⁹]", "?", text)  # footnote marks, not digits
        text = _INVISIBLE_CHARACTERS.sub("", unicodedata.normalize("NFKC", text))
        text = re.sub("[−‐‒–—―]", "-", text)
    return text.strip(" \t\r\n\x00")


def match_pattern(text: Iterable[str], pattern: str) -> BoolArray:
    """Return the mask of the cells in which `pattern`, with ASCII character classes, occurs."""
    return np.fromiter(map(bool, map(re.compile(pattern, re.ASCII).search, text)), bool)


def is_empty(cells: pd.Series) -> BoolArray:
    """Return the mask of null or whitespace-only cells."""
    if cells.dtype.kind in "biufM":
        return cells.isna().to_numpy()
    if isinstance(cells.dtype, pd.StringDtype):  # avoids a copy of long texts
        return np.array([not cell.strip() for cell in cells.to_numpy(object, na_value="")], bool)
    text = to_text(cells)
    return (text == "") | np.strings.isspace(text)


def is_missing(text: TextArray) -> BoolArray:
    """Return the mask of cells that are empty or hold a missing-value token such as 'n/a'."""
    return map_distinct(text, lambda cell: normalize_symbols(cell).lower() in _MISSING_TOKENS, bool)


def parse_labels(text: TextArray) -> pd.Series:
    """Replace each label with the most frequent spelling of its `normalize_label` key."""
    codes, distinct = encode_distinct(text)
    labels = [normalize_text(label) for label in distinct]
    if all(re.fullmatch(r"(-?\d+(\.0)?)?", label) for label in labels):
        labels = [label.removesuffix(".0") for label in labels]
    keys = [normalize_label(label) for label in labels]
    canonical: dict[str, str] = {}
    for _, label, key in sorted(zip((-np.bincount(codes)).tolist(), labels, keys, strict=True)):
        canonical.setdefault(key, label)
    return pd.Series(pd.array([canonical[key] for key in keys], "str").take(codes))


def parse_flags(text: TextArray) -> FloatArray:
    """Parse boolean words as 0 or 1, and anything else as NaN."""
    codes, distinct = encode_distinct(text)
    flag_values = dict.fromkeys(
        ["0", "false", "no", "n", "f", "off", "falsch", "faux", "falso"], 0.0
    )
    flag_values |= dict.fromkeys(
        ["1", "true", "yes", "y", "t", "on", "wahr", "vrai", "verdadero"], 1.0
    )
    words = (re.sub(r"[.,]0{1,2}$", "", normalize_label(word)) for word in distinct)
    return np.array([flag_values.get(word, np.nan) for word in words], dtype=float)[codes]
