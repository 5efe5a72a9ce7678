import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from study_fixtures import collect_codes, get_error_message, make_panel, make_sales, replace_cell

from gmmm import InputError
from gmmm.experiments.panel import select_rows
from gmmm.tables import read_table
from gmmm.tables.sum_rows import find_sum_rows

REGIONS = make_sales(30, ["East", "North", "South", "West"])
SUM = {"repeated_rows": "sum"}


def add_total(frame, name, of=None, column="region"):
    parts = frame if of is None else frame[frame[column].isin(of)]
    total = (
        parts.groupby("date", as_index=False).sum(numeric_only=True).round({"tv": 2, "radio": 2})
    )
    return pd.concat([frame, total.assign(**{column: name})], ignore_index=True)


def make_source(frame, **keys):
    columns = {"date": "date", "campaign": "region", "spend": "radio"}
    return [{"file": frame, **columns, "channels": {"ads": "*"}, **keys}]


@pytest.mark.parametrize("name", ["All regions", "Total", "Acme GmbH", "", "全体"])
def test_a_market_that_sums_the_others_is_dropped(name):
    panel = make_panel(add_total(REGIONS, name))
    assert panel.grid.market_names == ("East", "North", "South", "West")
    assert panel.spend.sum() == pytest.approx(REGIONS["tv"].sum())
    assert panel.totals[1].left_out == pytest.approx(REGIONS["tv"].sum(), rel=1e-5)
    assert "total-rows" in collect_codes(panel)


def test_experiments_exclude_a_total_market():
    keys, values = ["date", "region"], ["sales", "tv"]
    assert len(select_rows(read_table(add_total(REGIONS, "USA")), keys, values)) == len(REGIONS)
    with pytest.raises(InputError, match="'Total' looks like a total"):
        select_rows(read_table(add_total(REGIONS, "Total").iloc[30:]), keys, values)


def test_unnamed_subtotals_and_their_total_are_dropped():
    frame = add_total(add_total(REGIONS, "A", ["East", "West"]), "B", ["North", "South"])
    frame = add_total(frame, "C", ["A", "B"])
    assert make_panel(frame).spend.sum() == pytest.approx(REGIONS["tv"].sum())
    assert make_panel(make_sales(30), sources=make_source(frame)).spend[1].sum() == pytest.approx(
        REGIONS["radio"].sum()
    )


def test_totals_over_two_market_columns_are_dropped():
    leaves = make_sales(30, list("abcdef"))
    leaves["product"] = leaves["region"].map(dict(zip("abcdef", "xyxyxy", strict=True)))
    leaves["region"] = leaves["region"].map(dict(zip("abcdef", "NNSSWW", strict=True)))
    margins = [
        leaves.groupby(["date", *kept], as_index=False).sum(numeric_only=True)
        for kept in (["region"], ["product"], [])
    ]
    frame = pd.concat([leaves, *margins], ignore_index=True).fillna("Z")
    assert make_panel(frame, {"market": ["region", "product"]}).grid.shape == (6, 30)


@pytest.mark.parametrize(
    ("name", "column", "factor"), [("DE", "tv", 3), ("National", "sales", 1.04)]
)
def test_an_inexact_total_is_an_error_until_it_is_settled(name, column, factor):
    frame = add_total(REGIONS, name)
    frame.loc[frame["region"] == name, column] *= factor
    assert f"{name!r} looks like a total" in get_error_message(frame)
    assert make_panel(frame, {"ignore_markets": name}).grid.shape == (4, 30)
    assert make_panel(frame, {"total_rows": "keep"}).grid.shape == (5, 30)


def test_a_total_is_found_despite_revised_parts_or_extra_outcome():
    frame = add_total(REGIONS, "Acme")
    revised = replace_cell(frame, [3, 40], "sales", [np.nan, 5000])
    assert make_panel(revised).grid.shape == (4, 30)
    frame.loc[frame["region"] == "Acme", "sales"] += 100 * np.arange(30)  # online sales
    assert "'Acme' looks like a total" in get_error_message(frame)


@pytest.mark.parametrize("block", ["M", "Y"])
def test_subtotals_over_time_are_dropped(block):
    by_block = REGIONS.groupby(["region", REGIONS["date"].dt.to_period(block).rename("block")])
    subtotals = by_block.agg({"date": "last", "radio": "sum"}).reset_index()
    export = pd.concat([REGIONS, subtotals], ignore_index=True)
    panel = make_panel(make_sales(30), sources=make_source(export, **SUM))
    assert panel.spend[1].sum() == pytest.approx(REGIONS["radio"].sum())


def test_a_running_total_is_an_error_and_growth_is_not():
    frame = make_sales(104)
    year_to_date = frame.assign(tv=frame.groupby(frame["date"].dt.year)["tv"].cumsum())
    assert "running total" in get_error_message(year_to_date)
    for growth in (np.arange(104.0), np.arange(104.0) ** 2, 1.05 ** np.arange(104)):
        assert_allclose(make_panel(frame.assign(tv=growth)).spend[0, 0], growth)


def test_fixed_shares_that_add_up_are_kept_with_a_warning():
    base = make_sales(30)
    shares = {"a": 0.5, "b": 0.3, "c": 0.2}
    export = pd.concat(base.assign(region=x, radio=k * base["radio"]) for x, k in shares.items())
    panel = make_panel(base, sources=make_source(export))
    assert_allclose(panel.spend[1, 0], base["radio"])
    assert "possible-total" in collect_codes(panel)


def test_independent_markets_are_never_taken_for_totals():
    rng = np.random.default_rng(0)
    for market_count, noise in [(m, sd) for m in (2, 3, 4, 12, 40) for sd in (0.002, 0.02, 0.2)]:
        size = np.arange(1.0, market_count + 1)[:, None]  # 1 + 2 = 3, and so on
        sales = size * rng.lognormal(0, 0.3, 104) * rng.lognormal(0, noise, (market_count, 104))
        frame = make_sales(104, [f"m{i}" for i in range(market_count)]).assign(sales=sales.ravel())
        frame["tv"] = (size * rng.uniform(size=104)).ravel()  # spread by size
        assert find_sum_rows(frame, ["date"], ["region"], ["sales", "tv"]).max() <= 1


def test_total_rows_without_a_label_column_are_not_summed():
    frame = add_total(REGIONS, "x").drop(columns="region")
    assert make_panel(frame, SUM).outcome.sum() == REGIONS["sales"].sum()
    weeks = make_sales(30)
    footer = weeks.drop(columns="date").sum().to_frame().T.assign(date=weeks["date"].max())
    assert (
        make_panel(pd.concat([weeks, footer], ignore_index=True)).outcome.sum()
        == weeks["sales"].sum()
    )


def test_a_channel_that_sums_the_others_is_an_error():
    frame = make_sales().assign(paid=lambda x: x["tv"] + x["radio"])
    channels = {name: {"spend": name} for name in ("tv", "radio", "paid")}
    assert "channels.paid: its spend is the sum" in get_error_message(frame, channels=channels)


def test_equal_spend_on_every_row_is_a_total_a_split_or_an_error():
    national = REGIONS["tv"][:30].round(2).to_numpy()
    frame = REGIONS.assign(tv=np.tile(national, 4), people=np.repeat([4, 3, 2, 1], 30))
    assert 'repeated_values = { "tv" = "total" }' in get_error_message(frame)
    expected = np.outer([0.4, 0.3, 0.2, 0.1], national)
    total = make_panel(frame, {"population": "people", "repeated_values": {"tv": "total"}})
    assert_allclose(total.spend[0], expected)
    assert_allclose(
        make_panel(frame, {"repeated_values": {"TV": "separate"}}).spend[0, 0], national
    )
    assert_allclose(make_panel(frame.assign(tv=frame["tv"] / 4)).spend[0].sum(axis=0), national)
    named = make_panel(
        frame.rename(columns={"tv": "national_tv"}),
        {"population": "people"},
        channels={"tv": {"spend": "national_tv"}},
    )
    allocated = frame.assign(sales=np.tile(frame["sales"][:30], 4) * np.repeat([9, 7, 3, 1], 30))
    for panel in (named, make_panel(allocated, {"population": "people"})):
        assert_allclose(panel.spend[0], expected)
        assert "repeated-spend" in collect_codes(panel)


def test_three_decimals_in_ten_markets_are_no_sign_of_a_split():
    frame = make_sales(30, list("abcdefghij"))
    frame["tv"] = np.tile(frame["tv"][:30].round(3), 10)
    assert "repeated_values" in get_error_message(frame)


@pytest.mark.parametrize(("freq", "offset"), [("7D", 0), ("7D", 3), ("7D", 6), ("D", 0)])
def test_a_monthly_total_on_every_row_is_not_summed(freq, offset):
    frame = make_sales(52 if freq == "7D" else 366, freq=freq)
    month = (frame["date"] + pd.Timedelta(days=offset)).dt.to_period("M")
    totals = frame["tv"].groupby(month).transform("sum").round(2)
    repeated = frame.assign(tv=totals)
    assert 'monthly_values = { "tv" = "total" }' in get_error_message(repeated)
    spend = make_panel(repeated, {"monthly_values": {"tv": "total"}}).spend[0, 0]
    assert spend[month < "2024-12"].sum() == pytest.approx(
        frame["tv"][month < "2024-12"].sum(), abs=0.1
    )
    assert_allclose(
        make_panel(repeated, {"monthly_values": {"tv": "separate"}}).spend[0, 0], totals
    )
    split = frame.assign(tv=spend)
    assert_allclose(make_panel(split).spend[0, 0], spend)


def test_flights_of_constant_spend_are_not_monthly_totals():
    frame = make_sales(104)
    frame["tv"] = np.repeat(frame["tv"][:26].round().to_numpy(), 4)
    assert_allclose(make_panel(frame).spend[0, 0], frame["tv"])


def test_regional_spend_on_every_product_row_counts_once():
    other = REGIONS.assign(product="B", sales=REGIONS["sales"][::-1].to_numpy())
    frame = pd.concat([REGIONS.assign(product="A"), other])
    panel = make_panel(frame, {"market": ["region", "product"], "repeated_values": {"tv": "total"}})
    assert panel.spend.sum() == pytest.approx(REGIONS["tv"].sum())


def test_one_national_campaign_in_a_regional_export_counts_once():
    local = REGIONS.assign(name="search")
    national = REGIONS.assign(name="tv spots", radio=np.tile(REGIONS["price"][:30], 4))
    export = pd.concat([local, national])
    keys = {"campaign": "name", "market": "region", "repeated_values": {"radio": "total"}}
    panel = make_panel(REGIONS, sources=make_source(export, **keys))
    expected = REGIONS["radio"].sum() + REGIONS["price"][:30].sum()
    assert panel.spend[1].sum() == pytest.approx(expected)
    sources = make_source(export, campaign="name", split_by="region")
    assert "repeated_values" in get_error_message(make_sales(30), sources=sources)
    sources[0]["repeated_values"] = {"radio": "total"}
    assert make_panel(make_sales(30), sources=sources).spend[1].sum() == pytest.approx(expected)


def test_a_national_outcome_on_every_row_is_an_error_whose_advice_works():
    frame = REGIONS.assign(sales=np.tile(REGIONS["sales"][:30], 4))
    assert "national outcome" in get_error_message(frame)
    panel = make_panel(frame, {"market": [], "repeated_values": {"sales": "total"}, **SUM})
    assert_allclose(panel.outcome[0], REGIONS["sales"][:30])
    assert panel.spend.sum() == pytest.approx(REGIONS["tv"].sum())


def test_repeated_rows_are_summed_by_role():
    frame = replace_cell(REGIONS.drop(columns="region"), 0, "tv", np.nan)
    assert 'repeated_rows = "sum"' in get_error_message(frame)
    panel = make_panel(frame, {"value_per_unit": "price", "controls": "radio", **SUM})
    by_date = frame.assign(revenue=frame["sales"] * frame["price"]).groupby("date")
    assert_allclose(panel.spend[0, 0], by_date["tv"].sum())
    assert_allclose(panel.control_values[0, 0], by_date["radio"].mean())
    assert_allclose((panel.outcome * panel.value_per_unit)[0], by_date["revenue"].sum())


@pytest.mark.parametrize("extra_lines", ["repeat", "blank"])
def test_an_order_total_counts_once_over_its_line_items(extra_lines):
    orders = REGIONS.drop(columns="region").assign(order_id=range(120))
    items = orders[::3].assign(tv=0.0)
    items = items if extra_lines == "repeat" else items.assign(sales=np.nan)
    panel = make_panel(pd.concat([orders, items], ignore_index=True), SUM)
    assert_allclose(panel.outcome[0], orders.groupby("date")["sales"].sum())


def test_spend_joined_to_every_order_is_not_multiplied():
    orders = REGIONS.drop(columns="region").assign(tv=np.tile(REGIONS["tv"][:30], 4))
    assert "'tv' is the same on all the repeated rows" in get_error_message(orders, SUM)
    panel = make_panel(orders, {"repeated_values": {"tv": "total"}, **SUM})
    assert_allclose(panel.spend[0, 0], REGIONS["tv"][:30])


def test_overlapping_exports_are_not_summed():
    ads = REGIONS.assign(region="one name")
    export = pd.concat([ads, ads[ads["date"] > "2024-07-01"]], ignore_index=True)
    assert "exact copy" in get_error_message(make_sales(30), sources=make_source(export, **SUM))
    panel = make_panel(make_sales(30), sources=make_source(ads, **SUM))
    assert panel.spend[1].sum() == pytest.approx(ads["radio"].sum())


def test_a_renamed_or_misspelled_market_is_not_filled_with_absent_rows():
    renamed = replace_cell(REGIONS, range(10), "region", "Orient")
    assert "'East' has the rest" in get_error_message(renamed)
    assert make_panel(renamed, {"market_names": {"orient": "East"}}).grid.shape == (4, 30)
    misspelled = replace_cell(REGIONS, 33, "region", "Norht")
    assert "Did you mean 'North'" in get_error_message(misspelled, {"absent_rows": "zero"})
