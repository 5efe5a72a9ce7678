"""Parse a date column, inferring the order of day, month and year from all its cells."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from gmmm.arrays import BoolArray, DateArray, IntArray, TextArray
from gmmm.errors import InputError
from gmmm.tables.cells import encode_distinct, format_cell, normalize_symbols
from gmmm.tables.date_formats import TIME_OF_DAY, DateCandidates, parse_date_candidates

DATE_ORDERS = ("dmy", "mdy", "ymd")
_TIME_OF_DAY = re.compile(TIME_OF_DAY, re.ASCII)


def parse_dates(
    text: TextArray, order: str | None = None, prefer_weeks: bool = False
) -> tuple[DateArray, BoolArray]:
    """Return each cell's date (NaT if invalid) and the mask of cells whose order is ambiguous.

    With `prefer_weeks`, 202507 is a week unless the column is evidently monthly.
    """
    codes, days = encode_days(text)
    candidates = [parse_date_candidates(day) for day in days]
    if not _are_months([x["my"] for x in candidates if "my" in x]):
        candidates = [{} if "my" in x else x for x in candidates]
    if _are_weeks([x for x in candidates if "yw" in x], prefer_weeks):
        candidates = [{"": x["yw"]} if "yw" in x else x for x in candidates]
    columns = {
        key: np.array([x.get(key) or x.get("") or x.get("my") for x in candidates], "datetime64[D]")
        for key in ([order] if order else DATE_ORDERS)
    }
    best, *alternatives = _select_date_orders(columns)
    ambiguous = np.zeros(len(best), dtype=bool)
    for alternative in alternatives:
        ambiguous |= (alternative != best) & ~np.isnat(best) & ~np.isnat(alternative)
    return best.astype("datetime64[ns]")[codes], ambiguous[codes]


def encode_days(text: TextArray) -> tuple[IntArray, list[str]]:
    """Like `encode_distinct`, but without the time of day."""
    codes, distinct = encode_distinct(text)
    days = [_TIME_OF_DAY.sub("", normalize_symbols(cell)) for cell in distinct]
    day_codes, days = encode_distinct(days)
    return day_codes[codes], days


def parse_date(value: Any) -> pd.Timestamp:
    """Parse a single date, such as an option's value."""
    days, ambiguous = parse_dates(np.array([format_cell(value)], "T"))
    if ambiguous[0]:
        raise InputError(
            f"The date {value!r} may be day first or month first. Write it as 2025-03-31."
        )
    if np.isnat(days[0]):
        raise InputError(f"{value!r} is not a date. Write it as 2025-03-31.")
    return pd.Timestamp(days[0])


def parse_period(value: str | Sequence[Any]) -> tuple[pd.Timestamp, pd.Timestamp]:
    """Parse 'FROM:TO', or a pair of dates, into its first and last day."""
    ends = value.replace("..", ":").split(":") if isinstance(value, str) else value
    if not pd.api.types.is_list_like(ends) or len(ends) != 2 or "" in ends:
        raise InputError(f"{value!r} is not a period. Write FROM:TO, as in 2025-01-06:2025-03-30.")
    days, ambiguous = parse_dates(
        np.array([format_cell(end) for end in ends], "T")
    )  # one order for both
    is_unambiguous = not (ambiguous | np.isnat(days)).any()
    first, last = map(pd.Timestamp, days) if is_unambiguous else map(parse_date, ends)
    if last < first:
        raise InputError(
            f"The period {first:%Y-%m-%d}:{last:%Y-%m-%d} ends before it starts. "
            "Put the earlier date first."
        )
    return first, last


def _select_date_orders(columns: dict[str, DateArray]) -> list[DateArray]:
    """Keep the orders that parse the most cells, preferring regularly spaced results."""
    parsed = {order: days[~np.isnat(days)] for order, days in columns.items()}
    max_count = max(map(len, parsed.values()))
    fitting = {order: np.unique(days) for order, days in parsed.items() if len(days) == max_count}
    years = {order: len(np.unique(days.astype("datetime64[Y]"))) for order, days in fitting.items()}
    # Assume that a two-digit year comes last, unless the first field varies less than the last.
    unlikely = any(years.get("ymd", 0) >= count for key, count in years.items() if key != "ymd")
    if unlikely and not _is_evenly_spaced(fitting["ymd"]):
        del fitting["ymd"]
    for is_regular in (_is_evenly_spaced, _is_one_weekday):
        if regular := [columns[order] for order, days in fitting.items() if is_regular(days)]:
            return regular
    return [columns[order] for order in fitting]


def _is_evenly_spaced(days: DateArray) -> bool:
    if len(days) < 3:
        return False
    gaps = set(np.diff(days).astype(int).tolist())
    return gaps in ({1}, {7}, {14}) or gaps <= {28, 29, 30, 31} or gaps <= {89, 90, 91, 92}


def _is_one_weekday(days: DateArray) -> bool:
    """Whether `days` are weekly dates, possibly with gaps."""
    return len(days) >= 4 and not (np.diff(days).astype(int) % 7).any()


def _are_months(days: list[date]) -> bool:
    """Whether dates like Mar-25 are spaced as months, so that 25 is a year and not a day."""
    gaps = np.diff(np.unique(np.array(days, "datetime64[D]"))).astype(int)
    return len(gaps) > 0 and bool(np.median(gaps) <= 92)


def _are_weeks(candidates: list[DateCandidates], prefer_weeks: bool) -> bool:
    """Whether dates like 202507 are ISO weeks. A mistyped month or a 13th period is no evidence."""
    weeks = [x["yw"].isocalendar() for x in candidates]
    if sum(x.week > 13 for x in weeks) > len(weeks) / 10:
        return True
    return prefer_weeks and len({x.year for x in weeks}) == 1
