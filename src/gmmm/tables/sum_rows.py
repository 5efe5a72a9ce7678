"""Find rows that are sums of other rows, by their values, whatever their labels."""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import combinations

import numpy as np
import pandas as pd

from gmmm.arrays import BoolArray, FloatArray, IntArray
from gmmm.errors import format_list
from gmmm.tables.cells import map_distinct, to_text
from gmmm.tables.errors import raise_errors
from gmmm.tables.layout import BARE_TOTAL
from gmmm.tables.table import Table

_TOLERANCE = 0.002  # relative L1 error that rounding explains
_MIN_DISTINCT_VALUES = 6  # with fewer, round budgets can add up by chance
_REVISED_SHARE = 0.1  # of the dates may be blank or revised in a part, and are not compared
_MAX_VALUES = 5_000_000  # dates are summed into bins, which preserves sums, to stay below this
_MAX_SUBSET_SERIES = 600
_EXPLICIT_NAME = rf"{BARE_TOTAL}|^\s*(?:sub)?total\s*:|^\s*(?:average|avg\.?|mean|durchschnitt)\s*$"
_SUGGESTIVE_NAME = (
    r"^\W*(?:(?:all|alle|tous|toutes|todos|todas|tutti|total)(?:[\W_]+[^\W_]+)?|sum|summe|overall"
    r"|combined|national|nationwide|global|worldwide)?\W*$|\b(?:sub)?totals?\W*$|\bgesamt"
    r"|[合総总][計计]|^全[国体]$"
)


class SumEvidence(IntEnum):
    NONE = 0
    PROPORTIONAL = 1  # adds up, but so do the fixed shares 50%, 30% and 20% of one series
    PARTIAL = 2  # named as a total, or adds up only approximately or in some columns
    EXACT = 3


def find_sum_rows(
    frame: pd.DataFrame, keys: Sequence[str], labels: Sequence[str], amounts: Sequence[str]
) -> IntArray:
    """Each row's `SumEvidence`. The first of `amounts` is tested, and the others confirm it.

    A series is a combination of `labels`; series are compared at equal `keys`, such as the date.
    """
    values = np.nan_to_num(frame[list(amounts)].to_numpy(float), posinf=0, neginf=0)
    evidence = np.zeros(len(frame), dtype=int)
    if not values.size:
        return evidence
    series, cell = encode_groups(frame, labels), encode_groups(frame, keys)
    is_total = _find_grand_total(values)
    for block in (cell, *_list_date_blocks(frame, keys)):
        key = series * (block.max() + 1) + block
        is_total |= _find_block_totals(np.where(is_total, 0, values[:, 0]), key)
    if series.max() > 0:
        names = frame[list(labels)].iloc[find_group_rows(series)].astype(str)
        cube = _bin_series(np.where(is_total[:, None], 0, values), series, cell)
        evidence = classify_series(cube, names)
        if len(amounts) > 1:  # a total's outcome may include more than its parts, and its spend not
            others = np.where(evidence[:, None] == SumEvidence.EXACT, 0, cube[:, 1:].sum(axis=1))
            # Without the names as evidence, since markets may have equal spend.
            is_sum = (
                classify_series(others[:, None], names.rank(method="dense")) == SumEvidence.EXACT
            )
            evidence[is_sum] = SumEvidence.PARTIAL
        evidence = evidence[series]
    return np.where(is_total, SumEvidence.EXACT, evidence)


def exclude_sum_rows(
    table: Table,
    frame: pd.DataFrame,
    keys: Sequence[str],
    labels: Sequence[str],
    amounts: Sequence[str],
) -> pd.DataFrame:
    """`frame` without its exact totals. A doubtful total is an error."""
    evidence = find_sum_rows(frame, keys, labels, amounts)
    hint = "Delete these rows."
    raise_errors(format_sum_errors(table, frame, labels, evidence == SumEvidence.PARTIAL, hint))
    return frame[evidence != SumEvidence.EXACT]


def classify_series(cube: FloatArray, names: pd.DataFrame) -> IntArray:
    """The `SumEvidence` of each (series, amount, bin) in `cube`; `names` holds their labels."""
    names = names.loc[:, names.nunique() > 1]
    is_named = _match_names(names, _SUGGESTIVE_NAME)
    evidence = np.where(_match_names(names, _EXPLICIT_NAME), SumEvidence.PARTIAL, SumEvidence.NONE)
    is_named |= evidence > 0
    size = np.abs(cube[:, 0]).sum(axis=1)
    order = np.argsort(size * (1 + _TOLERANCE * is_named))  # a total follows its parts
    is_nonzero = size[order] > 0
    order = order[is_nonzero]
    parents = (x for n in range(names.shape[1])[::-1] for x in combinations(names.columns, n))
    for columns in [*parents, None, ()]:  # subtotals first, since they inflate the grand total
        active = order[evidence[order] < SumEvidence.EXACT]
        candidates = (
            _propose_subset_sums(cube, active)
            if columns is None
            else _propose_group_sums(cube, active, encode_groups(names, columns))
        )
        for total, parts in candidates:
            evidence[total] = max(
                evidence[total], _test_sum(cube[total], cube[parts], is_named[total])
            )
    return evidence


def describe_sum_rows(frame: pd.DataFrame, labels: Sequence[str], mask: BoolArray) -> str:
    """The labels of the `mask` rows, or their row numbers if other rows share the labels."""
    series = encode_groups(frame, labels)
    if np.isin(series[~mask], series[mask]).any():
        return f"row {format_list(frame.index[mask])}"
    names = frame.loc[mask, list(labels)].drop_duplicates().to_numpy()
    return format_list(repr(" / ".join(name)) for name in names)


def format_sum_errors(
    table: Table, frame: pd.DataFrame, labels: Sequence[str], mask: BoolArray, hint: str
) -> Iterator[str]:
    if mask.any():
        name = describe_sum_rows(frame, labels, mask)
        cause = f"{name} looks like a total of other rows, which would then count twice"
        yield table.format_error(frame.index[mask], cause, hint)


def encode_groups(frame: pd.DataFrame, columns: Sequence[str]) -> IntArray:
    """Each row's index among the sorted, distinct combinations of `columns`."""
    codes = np.zeros(len(frame), dtype=int)
    for column in columns if len(frame) else ():
        column_codes, labels = pd.factorize(frame[column], sort=True, use_na_sentinel=False)
        codes = _compress_codes(codes * len(labels) + column_codes)
    return codes


def find_group_rows(codes: IntArray) -> IntArray:
    """The index of one row of each `encode_groups` group."""
    rows = np.zeros(codes.max(initial=-1) + 1, dtype=int)
    rows[codes] = np.arange(len(codes))
    return rows


def _compress_codes(codes: IntArray) -> IntArray:
    """Renumber non-negative `codes` from 0 without gaps, in the same order."""
    if codes.max() > 4 * len(codes):
        return pd.factorize(codes, sort=True)[0]
    return (np.bincount(codes) > 0).cumsum()[codes] - 1


def _match_names(names: pd.DataFrame, pattern: str) -> BoolArray:
    # Not str.contains, whose regex dialect depends on whether pyarrow is installed.
    regex = re.compile(pattern.replace("(?i)", ""), re.IGNORECASE)
    matches = [map_distinct(to_text(labels), regex.search, bool) for _, labels in names.items()]
    return np.any(matches, axis=0) if matches else np.zeros(len(names), dtype=bool)


def _bin_series(values: FloatArray, series: IntArray, cell: IntArray) -> FloatArray:
    """(series, amount, bin) sums over runs of consecutive cells."""
    series_count, cell_count = series.max() + 1, cell.max() + 1
    bin_count = min(cell_count, np.clip(_MAX_VALUES // (series_count * values.shape[1]), 8, 1000))
    index = series * bin_count + cell * bin_count // cell_count
    sums = [np.bincount(index, column, series_count * bin_count) for column in values.T]
    return np.stack(sums).reshape(-1, series_count, bin_count).swapaxes(0, 1)


def _find_grand_total(values: FloatArray) -> BoolArray:
    """A first or last row that equals the sum of all the others."""
    is_total = np.zeros(len(values), dtype=bool)
    for row in (0, -1):
        matches = np.isclose(2 * values[row], values.sum(axis=0), rtol=1e-4, atol=0)
        if values[row, 0] and matches[values[row] != 0].all():
            is_total[row] = len(np.unique(values[:, 0])) > _MIN_DISTINCT_VALUES
    return is_total


def _list_date_blocks(frame: pd.DataFrame, keys: Sequence[str]) -> Iterator[IntArray]:
    """Row groups that a subtotal over time may cover: months, quarters, years and all dates."""
    if keys and frame[keys[0]].dtype.kind == "M":
        codes, dates = pd.factorize(frame[keys[0]])
        months = (dates.year * 12 + dates.month - 1).to_numpy(int)
        others = encode_groups(frame, keys[1:])
        for block in (months, months // 3, months // 12, 0 * months):
            yield (block - block.min())[codes] * (others.max() + 1) + others


def _find_block_totals(amount: FloatArray, key: IntArray) -> BoolArray:
    """Rows that equal the sum of the other rows with their `key`, if most keys have such a row."""
    key = _compress_codes(key)
    is_large = np.bincount(key, amount != 0) > 2
    if not is_large.any():
        return np.zeros(len(key), dtype=bool)
    halves = np.where(is_large, np.bincount(key, amount) / 2, np.nan)
    is_total = np.abs(amount - halves[key]) < 1e-4 * np.abs(amount)
    if is_total.sum() <= 0.8 * is_large.sum():
        return np.zeros(len(key), dtype=bool)
    return is_total & (len(np.unique(amount[is_large[key]])) > 2 * _MIN_DISTINCT_VALUES)


def _propose_group_sums(
    cube: FloatArray, order: IntArray, group: IntArray
) -> Iterator[tuple[int, IntArray]]:
    """The largest series of each group with the others, if their sums are close."""
    order = order[np.argsort(group[order], kind="stable")]
    starts = np.flatnonzero(np.diff(group[order], prepend=-1))
    later_starts, ordered_values = starts[1:], cube[order, 0]
    stops, size = np.append(later_starts, len(order)), np.abs(ordered_values).sum(axis=1)
    if len(order):
        share = size[stops - 1] / np.add.reduceat(size, starts)
        is_close = (share < 0.6) & (share > 0.2)  # a total that lacks some dates has under half
        for start, stop in zip(starts[is_close], stops[is_close], strict=True):
            yield order[stop - 1], order[start : stop - 1]


def _propose_subset_sums(cube: FloatArray, order: IntArray) -> Iterator[tuple[int, IntArray]]:
    """Series that are linear combinations of smaller ones, with those whose coefficient is 1."""
    if not 2 < len(order) <= _MAX_SUBSET_SERIES:
        return
    amounts = cube[order, :1] if cube.shape[2] > 2 * len(order) else cube[order]
    scale = np.abs(amounts).sum(axis=(0, 2), keepdims=True).clip(1e-300)
    matrix = (amounts / scale).reshape(len(order), -1).T
    if len(matrix) < len(order) + _MIN_DISTINCT_VALUES:
        return
    residual = np.abs(np.diag(np.linalg.qr(matrix, mode="r")))
    if (is_dependent := residual < _TOLERANCE * np.linalg.norm(matrix, axis=0)).any():
        coefficients = np.linalg.lstsq(matrix[:, ~is_dependent], matrix[:, is_dependent])[0]
        for total, is_part in zip(order[is_dependent], coefficients.T > 0.5, strict=True):
            if is_part.any():
                yield total, order[~is_dependent][is_part]


def _test_sum(total: FloatArray, parts: FloatArray, is_named: bool) -> SumEvidence:
    """Compare an (amount, bin) `total`, where it is not zero, with `parts` in ascending size."""
    is_present = total[0] != 0
    total, parts = total[:, is_present], parts[..., is_present]
    remainder = (total - parts.sum(axis=0)) * total.any(axis=1, keepdims=True)
    compared_count = total.shape[1] - int(_REVISED_SHARE * total.shape[1])
    compared = np.argsort(np.abs(remainder[0] / total[0]))[:compared_count]
    total, parts, remainder = total[:, compared], parts[..., compared], remainder[:, compared]
    errors = np.abs(remainder).sum(axis=1) / np.abs(total).sum(axis=1).clip(1e-300)
    is_exact = bool((errors < _TOLERANCE).all())
    if is_named and is_exact:
        return SumEvidence.EXACT
    largest = parts[-1, 0]
    share = np.abs(largest).sum() / np.abs(total[0]).sum()
    if len(parts) < 2 or share > 0.99 or len(np.unique(total[0])) < _MIN_DISTINCT_VALUES:
        return SumEvidence.NONE
    # The evidence is that the parts vary more, relative to the total, than their sum does.
    variation = np.abs(largest - share * total[0]).sum() / np.abs(largest).sum().clip(1e-300)
    is_independent = variation > 10 * max(errors[0], 1e-4)
    if errors[0] < _TOLERANCE and is_independent:
        return SumEvidence.EXACT if is_exact else SumEvidence.PARTIAL
    if is_exact:
        return SumEvidence.PROPORTIONAL
    # A total may include an unallocated remainder, which is never negative.
    scatter = np.abs(remainder[0] - errors[0] * total[0]).sum() / np.abs(total[0]).sum()
    max_error = 0.15 if is_named else 0.05 * (scatter < 0.2 * variation and total.shape[1] >= 20)
    is_upper_bound = (remainder[0] >= -_TOLERANCE * np.abs(total[0])).all()
    return SumEvidence.PARTIAL if is_upper_bound and errors[0] < max_error else SumEvidence.NONE
