import pandas as pd
import pytest

from gmmm.errors import InputError
from gmmm.tables import parse_date, parse_period, read_table


def parse_column(cells, kind, **options):
    frame = pd.DataFrame({"x": list(cells), "other": 1})
    return list(read_table(frame, **options).select({"x": kind}).x)


NUMBERS = {"$1,200": 1200, "(300)": -300, " - ": 0, "$ -": 0, "12,34,567": 1234567, "5%": 0.05}
NUMBERS |= {
    "1\xa0200,5 €": 1200.5,
    "1'200.5": 1200.5,
    "−3": -3,
    "１２": 12,
    "3-": -3,
    "1e-3": 0.001,
}
NUMBERS |= {"Rs. 100": 100, "($1,200.50)": -1200.5, "-$5": -5, "1.234.567": 1234567, "0,125": 0.125}


@pytest.mark.parametrize("text", NUMBERS)
def test_number_formats(text):
    assert parse_column([text], "number") == [NUMBERS[text]]


def test_one_column_mixes_number_formats():
    cells = {
        "$1,200.50": 1200.5,
        "5.": 5,
        "-": 0,
        "(2e3)": -2000,
        "<1": 0.5,
        "7\0": 7,
        "８%": 0.08,
    }
    assert parse_column(cells, "number") == list(cells.values())


@pytest.mark.parametrize(
    "text", ["<5", "1_000", "١٢", "1,2,3", "1.2k", "12²", "10-20", "(3", "inf", "1e999", "#DIV/0!"]
)
def test_invalid_numbers(text):
    with pytest.raises(InputError, match="where a number belongs"):
        parse_column([text], "number")


@pytest.mark.parametrize(
    "text",
    [
        "45719",
        "20250303",
        "2025-W10",
        "2025年3月3日",
        "3 Mar 2025",
        "03-Mar-25",
        "3. März 2025",
        "Monday, March 3rd, 2025",
        "2025/3/3",
        "3/3/25",
        "2025-03-03T23:30:00-08:00",
        "3/3/2025 1:05 AM",
        "2025-03-03 - 2025-03-09",
        "2025-03-03 00:00:00+09:00",
    ],
)
def test_date_formats(text):
    assert parse_date(text) == pd.Timestamp("2025-03-03")


@pytest.mark.parametrize(
    "date_format", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%y/%m/%d"]
)
@pytest.mark.parametrize("step", ["D", "7D", "MS"])
def test_regular_spacing_determines_the_date_order(date_format, step):
    days = pd.date_range("2024-01-01", periods=24, freq=step)[::-1]
    assert parse_column(days.strftime(date_format), "date") == list(days)


@pytest.mark.parametrize("date_format", ["%b %Y", "%b-%y", "%Y-%m", "%m/%Y", "%Y年%m月", "%Y%m"])
def test_months(date_format):
    days = pd.date_range("2024-11-01", periods=4, freq="MS")
    assert parse_column(days.strftime(date_format), "date") == list(days)


def test_twelve_months_or_twelve_days_needs_the_order():
    days = pd.date_range("2025-01-01", periods=12, freq="MS")
    with pytest.raises(InputError, match="date_order"):
        parse_column(days.strftime("%d/%m/%Y"), "date")
    assert parse_column(days.strftime("%d/%m/%Y"), "date", date_order="dmy") == list(days)


@pytest.mark.parametrize("text", ["2025-02-30", "Mar 25", "March", "12", "03/04/2025", "", None])
def test_invalid_or_ambiguous_date(text):
    with pytest.raises(InputError, match="Write it as"):
        parse_date(text)


def test_periods():
    ends = (pd.Timestamp("2025-04-03"), pd.Timestamp("2025-04-30"))
    assert parse_period("03/04/2025:30/04/2025") == parse_period(ends) == ends
    with pytest.raises(InputError, match="ends before"):
        parse_period(ends[::-1])
    with pytest.raises(InputError, match="FROM:TO"):
        parse_period("2025-04-03")


def test_google_trends_below_one():
    assert parse_column(["<1", "0", "12"], "number") == [0.5, 0, 12]


@pytest.mark.parametrize(
    "cells", [("$5", "¥300"), ("5 €", "GBP 3"), ("$5", "CA$5"), ("5 kr", "5 zł"), ("(£5)", "$5")]
)
def test_mixed_currencies_raise(cells):
    with pytest.raises(InputError, match="'x' mixes the currencies"):
        parse_column(cells, "number")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (("€5", "5 EUR", "5"), "EUR"),
        (("$5", "US$5"), "USD"),
        (("$5", "-"), "$"),
        (("5", "n/a"), None),
    ],
)
def test_one_currency_in_several_spellings(cells, expected):
    table = read_table(pd.DataFrame({"x": cells}))
    assert table.select({"x": "number"}, blank=["x"]).x[0] == 5
    assert table.find_currency("x") == expected
    assert list(table.find_dashes("x")) == [1] * ("-" in cells)


@pytest.mark.parametrize("date_format", ["%G%V", "%G-%V", "%G_W%V", "w/c %d %b %Y"])
def test_weeks(date_format):
    days = pd.date_range("2020-11-02", periods=30, freq="7D")
    assert parse_column(days.strftime(date_format), "date") == list(days)


def test_header_tells_a_few_weeks_from_months():
    table = read_table(pd.DataFrame({"week": [202502, 202503], "month": [202502, 202503]}))
    first = table.select({"week": "date", "month": "date"}).iloc[0]
    assert list(first) == [pd.Timestamp("2025-01-06"), pd.Timestamp("2025-02-01")]


def test_mistyped_month_does_not_turn_months_into_weeks():
    with pytest.raises(InputError, match="'202421' where a date belongs"):
        parse_column([*range(202401, 202412), 202421], "date")


@pytest.mark.parametrize("text", ["2024Q2", "Q2 2024", "2024-q2", "Q2'24", "2Q24", "Q2-24"])
def test_quarters(text):
    assert parse_date(text) == pd.Timestamp("2024-04-01")


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({"Year": 2024, "Month": 4}, "2024-04-01"),
        ({"Monat": "April", "Jahr": 2024.0}, "2024-04-01"),
        ({"year": "2024", "qtr": "Q2"}, "2024-04-01"),
        ({"year": 2024, "week of year": "W14"}, "2024-04-01"),
        ({"day": 3, "month": 4, "year": 2024}, "2024-04-03"),
    ],
)
def test_date_from_several_columns(parts, expected):
    table = read_table(pd.DataFrame([parts])).join_date_columns(list(parts))
    assert table.select({" ".join(parts): "date"}).iloc[0, 0] == pd.Timestamp(expected)
