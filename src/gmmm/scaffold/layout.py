"""Infer what a table's rows are: periods of markets, campaigns of an export, or single orders."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from gmmm.scaffold import column_keywords as keywords
from gmmm.scaffold.channels import parse_measure
from gmmm.scaffold.column_keywords import extract_words
from gmmm.scaffold.date_columns import find_dates
from gmmm.tables import Table
from gmmm.tables.cells import list_distinct, match_pattern, parse_labels, to_series

DATE_KEY = ""  # no header is empty
_MAX_KEY_COLUMNS = 4
_MAX_LABELS = 20_000
_MIN_PANEL_DENSITY = 0.25  # of dates × markets with a row


@dataclass(frozen=True)
class Layout:
    table: Table
    date: tuple[str, ...]  # one column, or a year with a finer unit
    dates: pd.Series
    values: pd.DataFrame  # the other columns, as floats or labels; invalid cells are NaN
    market: tuple[str, ...] = ()
    campaign: str | None = None
    split_by: tuple[str, ...] = ()
    has_repeated_rows: bool = False  # they must be added up
    is_order_level: bool = False

    @property
    def numbers(self) -> pd.DataFrame:
        return self.values.select_dtypes("number")

    @property
    def cell_keys(self) -> list[pd.Series]:
        """The date and market of each row, for `groupby`."""
        return [self.dates, *(self.values[name] for name in self.market)]

    @property
    def step_days(self) -> float:
        return float(self.dates.drop_duplicates().sort_values().diff().dt.days.median())

    def add_dates(self, columns: Iterable[str]) -> pd.DataFrame:
        """Return `columns`, with the dates under DATE_KEY."""
        return self.values[list(columns)].assign(**{DATE_KEY: self.dates})

    def count_repeats(self, columns: Iterable[str]) -> int:
        return int(self.add_dates(columns).duplicated().sum())

    def is_constant_within_cells(self, column: str) -> bool:
        return bool(self.values[column].groupby(self.cell_keys).nunique().max() <= 1)


def read_layout(table: Table) -> Layout:
    kinds = {name: table.infer_kind(name) for name in table.columns}
    date, dates = find_dates(table, [name for name, kind in kinds.items() if kind == "date"])
    has_repeats = dates.duplicated().any()
    columns = {
        name: _read_labels(table, name)
        if (_is_key(name) and has_repeats) or (kind == "label" and not _is_amount(table, name))
        else table.coerce_numbers(name)
        for name, kind in kinds.items()
        if kind != "date" and name not in date
    }
    layout = Layout(table, date, dates, pd.DataFrame(columns, table.cells.index).loc[dates.index])
    return _add_keys(layout) if has_repeats else layout


def _add_keys(layout: Layout) -> Layout:
    """Find the columns that tell apart the rows of one date."""
    values = layout.values
    labels = [x for x in values.select_dtypes(exclude="number") if values[x].nunique() > 1]
    keys = _find_row_keys(layout, labels)
    if _is_order_level(layout, keys):
        return replace(layout, has_repeated_rows=True, is_order_level=True)
    campaign = _find_campaign_column(layout, keys, labels)
    has_channels = any(all(parse_measure(name)) for name in layout.numbers)
    is_summed = bool(campaign) or (any(map(_is_dimension, keys)) and not has_channels)
    market = tuple(key for key in keys if not is_summed or _is_market(key))
    # A key must not be blank, so rows that such a column splits are added up as repeats.
    others = (key for key in keys if campaign and key not in (*market, campaign))
    split_by = tuple(key for key in others if "" not in set(values[key]))
    repeat_count = layout.count_repeats([*market, *split_by, *filter(None, [campaign])])
    # Identical rows are more likely an overlap of exports, which `gmmm check` reports.
    must_sum = is_summed and repeat_count > 2 * layout.count_repeats(values.columns)
    return replace(
        layout, market=market, campaign=campaign, split_by=split_by, has_repeated_rows=must_sum
    )


def find_generic_columns(columns: pd.DataFrame, measure: str) -> list[str]:
    """List the number columns that name `measure` and no channel, such as "Amount spent"."""
    return [x for x in columns.select_dtypes("number") if parse_measure(x) == (measure, "")]


def _read_labels(table: Table, name: str) -> pd.Series:
    text = table.get_text(name)
    is_key = len(list_distinct(text)) <= _MAX_LABELS  # unifying identifiers' spellings is slow
    return (parse_labels(text) if is_key else to_series(text)).set_axis(table.cells.index)


def _is_amount(table: Table, name: str) -> bool:
    """Whether a column of mostly text is named as a cost, and so must not pass as a control."""
    words = extract_words(name)
    is_cost = words & keywords.SPEND and not words & (keywords.STATUS | {"type"})
    return bool(is_cost) and bool(match_pattern(table.get_text(name), r"\d").any())


def _is_market(name: str) -> bool:
    return bool(extract_words(name) & keywords.MARKET) and not _is_dimension(name)


def _is_dimension(name: str) -> bool:
    return bool(extract_words(name) & keywords.DIMENSION)


def _is_key(name: str) -> bool:
    """Whether `name` indicates a market or campaign key, which may be numeric (store_id)."""
    words, known = extract_words(name), keywords.MARKET | keywords.CAMPAIGN
    return bool(words & known) and words <= known | {"id", "code", "no", "number", "group", "set"}


def _find_row_keys(layout: Layout, labels: list[str]) -> tuple[str, ...]:
    """Find the fewest label columns that, with the date, identify the rows as well as all do."""

    def rank_column(name: str) -> tuple[bool, ...]:
        words = extract_words(name)
        is_attribute = not _is_market(name) and bool(words & (keywords.STATUS | keywords.BUDGET))
        return is_attribute, not _is_market(name), not _is_dimension(name), "id" in words

    codes = pd.DataFrame({name: x.factorize()[0] for name, x in layout.add_dates(labels).items()})
    max_repeats = codes.duplicated().sum() + len(codes) // 100
    names = sorted(labels, key=rank_column)[:8]
    options = (keys for size in range(_MAX_KEY_COLUMNS + 1) for keys in combinations(names, size))
    fitting = (keys for keys in options if codes.duplicated([DATE_KEY, *keys]).sum() <= max_repeats)
    return next(fitting, tuple(names))


def _is_order_level(layout: Layout, keys: tuple[str, ...]) -> bool:
    """Whether a column identifies orders, or the rows have no media and form no panel."""
    values, rows_per_date = layout.values, layout.dates.value_counts()
    is_panel = keys and all(map(_is_market, keys)) and not layout.count_repeats(keys)
    if is_panel or find_generic_columns(values, "exposure"):
        return False
    for name in values:
        words = extract_words(name)
        is_id = words & (keywords.INDEX - {"of", "in"}) or "#" in name or len(words) == 1
        is_order_id = is_id and words & {"order", "invoice", "transaction", "receipt"}
        if "lineitem" in words or (is_order_id and values[name].nunique() > len(rows_per_date)):
            return True
    has_known_keys = keys and all(_is_market(key) or _is_dimension(key) for key in keys)
    if has_known_keys or any(parse_measure(name)[0] for name in layout.numbers):
        return False
    series_count = len(values[list(keys)].drop_duplicates()) if keys else np.inf
    is_sparse = len(values) < _MIN_PANEL_DENSITY * series_count * len(rows_per_date)
    return is_sparse and np.mean(rows_per_date != rows_per_date.mode()[0]) > 0.25


def _find_campaign_column(layout: Layout, keys: tuple[str, ...], labels: list[str]) -> str | None:
    """Find the column that names a row's channel or campaign, if the table is a long export."""

    def rank_column(name: str) -> tuple[bool, ...]:
        words = extract_words(name)
        is_channel = words & keywords.CHANNEL or words == {"campaign", "type"}
        is_campaign = words & (keywords.CAMPAIGN - {"ad"})
        return "id" in words, not is_channel, not is_campaign, not words & keywords.CAMPAIGN

    attributes = keywords.STATUS | keywords.BUDGET | {"subtype", "strategy"}
    names = [
        name
        for name in labels
        if not extract_words(name) & attributes
        and not _is_market(name)
        and (name in keys or extract_words(name) & (keywords.CHANNEL | keywords.CAMPAIGN))
    ]
    best = min(names, key=rank_column, default=None)
    if best is None or (keys and all(map(_is_market, keys))):
        return None
    is_named = extract_words(best) & (keywords.CHANNEL | keywords.CAMPAIGN)
    outcomes = (name for name in layout.numbers if extract_words(name) & keywords.OUTCOME)
    if not is_named and not all(map(layout.is_constant_within_cells, outcomes)):
        return None  # markets under an unknown header
    has_exposure = is_named and find_generic_columns(layout.values, "exposure")
    return best if find_generic_columns(layout.values, "spend") or has_exposure else None
