"""Infer the column, or columns, that date a table's rows."""

from collections.abc import Iterator

import pandas as pd

from gmmm.errors import InputError
from gmmm.scaffold import column_keywords as keywords
from gmmm.scaffold.column_keywords import extract_words
from gmmm.tables import Table
from gmmm.tables.cells import is_missing
from gmmm.tables.date_parts import find_date_unit
from gmmm.tables.dates import encode_days
from gmmm.tables.fiscal_labels import convert_fiscal_labels, find_fiscal_unit

_DATE_WORDS = {
    "date",
    "datum",
    "fecha",
    "time",
    "timestamp",
    "period",
    "start",
    "starts",
    "created",
}
_END_WORDS = {"end", "ends", "ending", "stop", "to", "updated", "paid", "ship", "fulfilled"}
_DATE_PARTS = (
    ("year", "month", "day"),
    *(("year", x) for x in ("week", "month", "period", "quarter")),
)


def find_dates(table: Table, dated: list[str]) -> tuple[tuple[str, ...], pd.Series]:
    """Return the date columns and the non-blank dates. `dated` lists the columns of kind date."""
    errors = []
    for columns in _list_candidates(table, dated):
        name = " ".join(columns)
        try:
            joined = table.join_date_columns(columns) if len(columns) > 1 else table
            joined = convert_fiscal_labels(joined, name, 1, "month")  # nominal, for the spacing
            return columns, joined.select({name: "date"}, blank=[name])[name].dropna()
        except InputError as error:
            errors.append(error)
    hint = "Add one with the first day of each period, such as 2025-03-31."
    raise errors[0] if errors else InputError(table.format_error((), "no column holds dates", hint))


def _list_candidates(table: Table, dated: list[str]) -> Iterator[tuple[str, ...]]:
    if dated := [name for name in dated if not extract_words(name) & keywords.IDENTIFIER] or dated:
        yield (_choose_finest(table, dated) if len(dated) > 1 else dated[0],)
        return
    yield from ((name,) for name in table.columns if find_fiscal_unit(table, name))
    calendar = keywords.CALENDAR | keywords.INDEX
    names = [x for x in table.columns if extract_words(x) <= calendar or len(extract_words(x)) == 1]
    by_unit = {find_date_unit(name): name for name in reversed(names)}
    yield from (
        tuple(by_unit[x] for x in parts) for parts in _DATE_PARTS if set(parts) <= by_unit.keys()
    )
    # Numbers such as 202507 or Excel's 45720 are dates only if the header says so.
    yield from ((name,) for name in table.columns if extract_words(name) & _DATE_WORDS)
    yield from ((name,) for name in table.columns if find_date_unit(name) not in (None, "year"))


def _choose_finest(table: Table, names: list[str]) -> str:
    """Among the complete columns of the finest grain, prefer a start to an end."""
    texts = {name: table.get_text(name) for name in names}
    complete = [name for name in names if is_missing(texts[name]).mean() < 0.01] or names
    day_counts = {name: len(encode_days(texts[name])[1]) for name in complete}
    finest = (name for name, count in day_counts.items() if 2 * count > max(day_counts.values()))
    return max(finest, key=lambda name: (not extract_words(name) & _END_WORDS, day_counts[name]))
