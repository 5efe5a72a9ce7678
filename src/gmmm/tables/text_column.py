"""A pandas column of NumPy strings.

pandas stores text as Python objects, which take four times the memory for a file of numbers.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from pandas.api.extensions import ExtensionArray, ExtensionDtype, take
from pandas.api.indexers import check_array_indexer

from gmmm.arrays import BoolArray, TextArray


class TextDtype(ExtensionDtype):
    name = "text"
    type = str

    @classmethod
    def construct_array_type(cls) -> Any:
        return TextColumn


class TextColumn(ExtensionArray):
    """Immutable cells. `text` holds '' where `is_null` is set."""

    dtype = TextDtype()

    def __init__(self, text: TextArray, is_null: BoolArray) -> None:
        self.text, self.is_null = text, is_null

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Self:
        is_null = np.array([not isinstance(cell, str) for cell in scalars], bool)
        return cls(np.where(is_null, "", np.array(scalars, object)).astype("T"), is_null)

    @classmethod
    def _from_factorized(cls, values: Any, original: Self) -> Self:
        return cls._from_sequence(values)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Self]) -> Self:
        text = np.concatenate([column.text for column in to_concat])
        return cls(text, np.concatenate([column.is_null for column in to_concat]))

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, key: Any) -> Any:
        key = check_array_indexer(self, key)
        text, is_null = self.text[key], self.is_null[key]
        if isinstance(text, str):
            return np.nan if is_null else text
        return type(self)(text, is_null)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(np.where(self.is_null, np.nan, self.text.astype(object)), dtype)

    @property
    def nbytes(self) -> int:
        return self.text.nbytes + self.is_null.nbytes

    def isna(self) -> BoolArray:
        return self.is_null.copy()

    def copy(self) -> Self:
        return self[:]

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> Self:
        is_null = take(self.is_null, indices, allow_fill=allow_fill, fill_value=True)
        text = self.text[indices]
        text[is_null] = ""
        return type(self)(text, is_null)
