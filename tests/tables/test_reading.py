import os
import struct
import tracemalloc
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from gmmm.errors import InputError
from gmmm.tables import TableFormats, limits, read_table, reading, write_csv
from gmmm.tables.sheet_extents import check_sheet_extent

KINDS = {"week": "date", "region": "label", "sales": "number"}
HEADER = "week,region,sales\n"
ROWS = "2025-01-06,North,1200.5\n2025-01-13,South,-3\n2025-01-20,North,0\n"
CLEAN = HEADER + ROWS
EXPECTED = {
    "week": list(pd.date_range("2025-01-06", periods=3, freq="7D")),
    "region": ["North", "South", "North"],
    "sales": [1200.5, -3, 0],
}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "a.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "a.csv", **options)

    return read


FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "german": CLEAN.replace(",", ";").replace(".", ","),
    "nul": CLEAN.replace(",", ";").replace(".", ",").replace("South", "South\0"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "padded quotes": CLEAN.replace(",", ", ").replace("1200.5", '"1,200.5"'),
    "title": "Sales, by week\nExported:,2025-02-01\n\n" + CLEAN,
    "group names": "Keys,,Money\n" + CLEAN,
    "units": HEADER + "(date),,EUR\n" + ROWS,
    "empty rows": CLEAN.replace("\n", "\n,,\n \n"),
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "total": CLEAN + "Total,,1197.5\n",
    "nameless total": CLEAN + ",,1197.5\n",
    "subtotal": CLEAN.replace("2025-01-13", ",North Total,5\n2025-01-13"),
    "footer": CLEAN + "\nSource: finance, 2025\nConfidential\n",
    "joined": CLEAN.replace("2025-01-13", HEADER + "2025-01-13"),
    "case": CLEAN.replace("week", " WEEK").replace("20,North", "20,north "),
    "json": pd.DataFrame(EXPECTED).to_json(orient="records", lines=True, date_format="iso"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("expect", [(), KINDS])
def test_file_variants_equal_the_clean_file(read, form, expect):
    table = read(FORMS[form], expect=expect)
    assert table.select(KINDS).to_dict("list") == EXPECTED
    assert [table.infer_kind(column) for column in table.columns] == list(KINDS.values())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_encodings(read, encoding):
    table = read(CLEAN.replace("South", "東京"), encoding)
    assert (table.select(KINDS).region[3], table.guessed_encoding) == ("東京", None)


def make_markets_csv(labels):
    return HEADER + "".join(f"2025-01-06,{label},1200.5\n" for label in labels.split(", ")) * 20


@pytest.mark.parametrize(
    ("labels", "encoding"),
    [
        ("Plzeň, České Budějovice, Ústí nad Labem, Zlín", "cp1250"),
        ("Wrocław, Gdańsk, Łódź, Kraków", "cp1250"),
        ("São Paulo, Brasília, Goiânia", "cp1252"),
        ("München, Köln, Düsseldorf", "cp1252"),
        ("Москва, Казань, Новосибирск", "cp1251"),
        ("Αθήνα, Θεσσαλονίκη", "cp1253"),
        ("東京, 大阪, さいたま", "cp932"),
        ("北京, 上海, 广州", "gb18030"),
        ("Search – Brand, Video – Generic", "cp1252"),
        ("São Paulo, Brasília, Goiânia", "mac_roman"),
        ("Αθήνα, Θεσσαλονίκη, Πάτρα", "cp737"),
        ("Москва, Казань, Новосибирск", "cp866"),
    ],
)
def test_legacy_encoding_is_detected_and_exposed(read, labels, encoding):
    table = read(make_markets_csv(labels), encoding)
    assert list(table.select(KINDS).region.unique()) == labels.split(", ")
    assert table.guessed_encoding
    assert table.list_non_ascii_labels(KINDS) == labels.split(", ")


def test_ambiguous_encoding_raises_only_for_affected_columns(read, tmp_path):
    table = read(CLEAN.replace("South", "Perù"), "cp1252")
    assert table.select({"sales": "number"}).sales.tolist() == EXPECTED["sales"]
    with pytest.raises(InputError, match=r"encoding is ambiguous.*Set encoding"):
        table.select(KINDS)
    for options in ({"encoding": "cp1252"}, {"defaults": TableFormats(encoding="cp1252")}):
        table = read_table(tmp_path / "a.csv", **options)
        assert (table.select(KINDS).region[3], table.guessed_encoding) == ("Perù", None)
    for encoding, message in (("utf-8", "not text in the encoding"), ("klingon", "no encoding")):
        with pytest.raises(InputError, match=message):
            read_table(tmp_path / "a.csv", encoding=encoding)


def test_a_windows_code_page_is_preferred_to_a_close_match(read):
    labels = "İstanbul, Eskişehir, Muğla, Çanakkale"
    table = read(make_markets_csv(labels), "cp1254")
    assert list(dict.fromkeys(table.get_text("region"))) == labels.split(", ")


@pytest.mark.parametrize("amount", ["£1200.50", "€1200.50", "1200.50 €", "1.200,50 €"])
def test_currency_symbols_in_windows_1252(read, amount):
    table = read("week;sales;tv\n" + f"2025-01-06;{amount};{amount}\n" * 50, "cp1252")
    assert set(table.select({"sales": "number"}).sales) == {1200.5}


def test_defaults_apply_only_to_ambiguous_cells(read):
    defaults = TableFormats(",", "mdy", "cp1254")
    ambiguous = read("week,region,sales\n03/04/2025,é,120.000\n", defaults=defaults)
    assert ambiguous.select(KINDS).iloc[0].tolist() == [pd.Timestamp("2025-03-04"), "é", 120000]
    evident = read("week,region,sales\n13/04/2025,é,477.22\n", defaults=defaults)
    assert evident.select(KINDS).iloc[0].tolist() == [pd.Timestamp("2025-04-13"), "é", 477.22]


@pytest.mark.parametrize(
    "text", ["a,b\n119.650,1\n113.996,2\n", "a,b\n1.404,1\n854,2\n", "a,b\n1.400,2.5\n854,2.75\n"]
)
def test_dot_grouping_in_a_comma_separated_file_needs_the_decimal_mark(read, text):
    with pytest.raises(InputError, match="Set decimal"):
        read(text).select({"a": "number"})
    assert read(text, decimal=",").select({"a": "number"}).a[2] > 1000


def make_analytics_table(header, rows, start="20250106", end="20250126"):
    return f"# ----\n# Start date: {start}\n# End date: {end}\n{header}\n{rows}\n"


def test_analytics_export_with_several_tables_and_a_grand_total(read):
    text = make_analytics_table("Page,Views,Users", "Kites,900,400\nLines,300,120\n")
    text += make_analytics_table("Date,Sessions", ",30,Gesamtsumme\n20250106,10\n20250107,20\n")
    text += make_analytics_table("Date,Revenue", "20250106,5\n20250107,6\n")
    frame = read(text).select({"date": "date", "sessions": "number"})
    assert frame.sessions.to_dict() == {13: 10, 14: 20}
    assert read(text, expect=["revenue"]).select({"revenue": "number"}).revenue.sum() == 11


@pytest.mark.parametrize(
    ("unit", "end", "expected"),
    [
        ("day", "20250108", ["2025-01-06", "2025-01-07", "2025-01-08"]),
        ("week", "20250126", ["2025-01-06", "2025-01-13", "2025-01-20"]),
        ("week", "20250121", ["2025-01-06", "2025-01-13"]),
        ("month", "20250331", ["2025-02-01", "2025-03-01"]),
    ],
)
def test_nth_periods_count_from_the_start_date_without_partial_periods(read, unit, end, expected):
    table = read(make_analytics_table(f"Nth {unit},Users", "0000,7\n0001,8\n0002,9", end=end))
    assert list(table.select({f"Nth {unit}": "date"}).iloc[:, 0].astype(str)) == expected


@pytest.mark.parametrize("far_cell", ["AO1048576", "XFD1048576", "XFD500"])
def test_far_cell_is_refused_before_the_sheet_is_loaded(tmp_path, far_cell):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        for title, value in (("Stray", "x"), ("Formatted", None)):
            sheet = book.add_worksheet(title)
            sheet.write_column("A1", ["sales", 1, 2])
            sheet.write(far_cell, value, book.add_format({"bold": True}))
    with pytest.raises(InputError, match="at most 4 cells"):
        read_table(tmp_path / "a.xlsx", sheet="Stray")
    assert len(read_table(tmp_path / "a.xlsx", sheet="Formatted")) == 2


def test_far_cell_in_an_opendocument_sheet(tmp_path):
    cell = '<t:table-cell o:value-type="float" o:value="1"/>'
    gap = '<t:table-cell t:number-columns-repeated="40"/>'
    rows = f'<t:table-row>{cell}</t:table-row><t:table-row t:number-rows-repeated="999998"/>'
    xml = f'<r xmlns:t="t" xmlns:o="o"><t:table t:name="S">{rows}<t:table-row>{gap}{cell}'
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("content.xml", f"{xml}</t:table-row></t:table></r>")
    with pytest.raises(InputError, match="row 1,000,000 and column 41"):
        check_sheet_extent((tmp_path / "a.ods").read_bytes(), "a.ods", "S")


def test_far_cell_in_a_binary_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsb", "w") as archive:
        dimension = b"\x94\x01\x10" + struct.pack("<4I", 0, 999_999, 0, 40)
        archive.writestr("xl/worksheets/sheet1.bin", b"\x81\x01\x00" + dimension)
    with pytest.raises(InputError, match="row 1,000,000 and column 41"):
        check_sheet_extent((tmp_path / "a.xlsb").read_bytes(), "a.xlsb", "S")


def test_one_very_long_row_is_refused_before_the_others_are_padded(read):
    with pytest.raises(InputError, match="longest row"):
        read("a,b\n" + "1,2\n" * 60_000 + "," * 9000)


def test_currencies_in_number_formats(tmp_path):
    codes = {"mixed": ('"$"#,##0.00', "[$¥-411]#,##0"), "euro": ("#,##0 [$€-407]", '0 "EUR"')}
    codes["plain"] = ("[$-409]#,##0_$", "[Red]0.0")
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, codes)
        for column, pair in enumerate(codes.values()):
            for row, code in enumerate(pair, 1):
                sheet.write(row, column, 1.234, book.add_format({"num_format": code}))
    table = read_table(tmp_path / "a.xlsx")
    assert (table.find_currency("euro"), table.find_currency("plain")) == ("EUR", None)
    assert table.select({"euro": "number"}).euro.tolist() == [1.234, 1.234]
    with pytest.raises(InputError, match=r"mixes the currencies \$, ¥"):
        table.select({"mixed": "number"})


def test_reading_a_small_file_allocates_little(read):
    tracemalloc.start()
    read(CLEAN)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000_000


def test_all_errors_are_reported_with_spreadsheet_row_numbers(read):
    table = read("Title\n\n" + HEADER + 'soon,"two\nlines",abc\n2025-01-13,,inf\n')
    with pytest.raises(InputError) as error:
        table.select(KINDS | {"sale": "number"})
    expected = [
        "row 4: 'week' holds 'soon'",
        "row 5: 'region' is empty",
        "rows 4, 5: 'sales' holds 'abc', 'inf'",
        "Did you mean 'sales'?",
    ]
    for line, part in zip(str(error.value).splitlines(), expected, strict=True):
        assert line.startswith("a.csv") and part in line


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        (HEADER, "no rows"),
        (CLEAN.replace("1200.5", "1,200.5"), "row 2: there are more cells"),
        (CLEAN.replace("South", '"South'), "row 3: a quotation mark"),
        (CLEAN.replace("-3", '"-3'), "row 3: a quotation mark"),
        (CLEAN + "TBC,North,5\n", "row 5: 'week' holds 'TBC'"),
        (CLEAN + "2025-01-27\n", "row 5: 'sales' is empty"),
        ("week,region,sales,sales\n2025-01-06,a,1,2\n", "2 different columns"),
        ("week;region;sales\n2025-01-06;a;1.234\n", "row 2: .*Set decimal"),
        (HEADER + "03/04/2025,a,1\n", "row 2: .*Set date_order"),
        ('{"week": 1}\n{"week"\n', "row 2: this is not a JSON"),
    ],
)
def test_invalid_or_ambiguous_input_raises(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text).select(KINDS)


def test_decimal_mark_comes_from_other_columns_or_the_option(read):
    def parse_first(text, **options):
        return read(text, **options).select({"a": "number"}).a[2]

    assert parse_first("a;b\n1.234;0,5\n") == parse_first("a;b\n1.234;1\n", decimal=",") == 1234
    assert parse_first("a;b\n1.234;0.5\n") == parse_first("a,b\n1.234,1.5\n") == 1.234
    assert parse_first('a,b\n"1,234",1\n') == parse_first("a\tb\n$1,234\t1\n") == 1234


def test_optional_columns_blanks_labels_flags_and_duplicates(read):
    table = read("id,event,on,y\n1.0,NA,Yes,n/a\n1,None,FALSE,2\n")
    kinds = {"ID": "label", "event": "label", "on": "flag", "y": "number", "z": "date"}
    frame = table.select(kinds, optional=["z"], blank=["y"])
    assert frame.fillna(-1).to_numpy().tolist() == [["1", "NA", 1, -1], ["1", "None", 0, 2]]
    assert "rows 2, 3: ID '1' is repeated" in table.format_duplicate_errors(frame, ["ID"])[0]
    assert table.format_duplicate_errors(frame, ["ID", "event"]) == []


def test_workbook(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("Other").write_row(0, 0, ["a", "b"])
        book.get_worksheet_by_name("Other").write_row(1, 0, [1, 2])
        book.add_worksheet("Empty")
        sheet = book.add_worksheet("Data")
        sheet.merge_range(3, 2, 4, 2, 7)
        sheet.merge_range(5, 2, 6, 2, "North")
        rows = [["Title"], list(KINDS), [date(2025, 1, 6), 7, 1.234], [45670, 8, "1.200,5"]]
        rows += [["2025-01-20", "North", 3], ["2025-01-27", None, 4], ["Total", None, 9]]
        for number, row in enumerate(rows, 1):
            sheet.write_row(number, 1, row)
    for table in (read_table(f"{path}#data"), read_table(path, expect=KINDS)):
        frame = table.select(KINDS)
        assert frame.sales.to_dict() == {4: 1.234, 5: 1200.5, 6: 3, 7: 4}
        assert list(frame.region) == ["7", "8", "North", "North"]
        assert list(frame.week.dt.day) == [6, 13, 20, 27]
    with pytest.raises(InputError, match="several sheets"):
        read_table(path)
    with pytest.raises(InputError, match="Did you mean 'Data'"):
        read_table(path, sheet="Dat")
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="cannot be opened as a workbook"):
        read_table(path)


def test_frames_and_parquet(tmp_path):
    frame = pd.DataFrame(EXPECTED)
    pl.DataFrame(EXPECTED).write_parquet(tmp_path / "a.parquet")
    for source in (
        frame.set_index(["week", "region"]),
        frame.set_index("week", drop=False),
        frame.set_axis([5, 5, 1]).astype(object),
        frame.astype({"region": "category", "sales": "Float64"}),
        frame.assign(week=frame.week.dt.tz_localize("Asia/Tokyo")),
        pl.DataFrame(EXPECTED),
        pl.DataFrame(EXPECTED).lazy(),
        tmp_path / "a.parquet",
    ):
        assert read_table(source).select(KINDS).to_dict("list") == EXPECTED


def test_limits(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="limit of 2 rows"):
        read_table(pd.DataFrame(EXPECTED))
    monkeypatch.setattr(reading, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="limit of 10 bytes"):
        read(CLEAN)


def test_written_formulas_are_escaped_and_round_trip(tmp_path):
    texts = ["=1+1", "+x", "- a\r\n- b", "@x", "'=1", "'tis", ' =2,"3"', "\tx", "-5", "é;|"]
    frame = pd.DataFrame({"=a": texts, "n": -np.arange(10) / 3, "day": pd.Timestamp("2025-01-06")})
    write_csv(frame, tmp_path / "a.csv")
    raw = pd.read_csv(tmp_path / "a.csv")
    assert [text[0] for text in raw["'=a"]] == list("''''''''-é")
    assert raw.n[3] == -1 and raw.day[0] == "2025-01-06"
    back = read_table(tmp_path / "a.csv").select({"=a": "text", "n": "number", "day": "date"})
    assert back.to_dict("list") == frame.to_dict("list")


@pytest.mark.skipif("GMMM_REFERENCE_DATA" not in os.environ, reason="needs the public data")
def test_public_files_agree_with_pandas():
    paths = list(Path(os.environ["GMMM_REFERENCE_DATA"]).glob("*/*.csv"))
    assert paths
    for path in paths:
        expected = pd.read_csv(path).select_dtypes("number").filter(regex="^(?!Unnamed)")
        frame = read_table(path).select(dict.fromkeys(expected, "number"))
        np.testing.assert_allclose(frame, expected, rtol=1e-9)


@pytest.mark.parametrize("last", ["North,b", "Total Wine,b", "Bay of Plenty,b", "North,"])
def test_unusual_last_row_is_not_a_footer(read, last):
    assert len(read(f"market,group\n1,a\n2,a\n3,b\n{last}\n")) == 4


def test_an_ad_platform_export(read):
    table = read(
        'Campaign report\n"Jan 1, 2025 - Jan 2, 2025"\nDay,Campaign,Currency,Cost\n'
        '2025-01-01,Total Care,USD,"1,200.00"\n2025-01-02,B,USD,3\n'
        " --,Total: Account,USD,1203\nTotal: Search, --,USD,1203\n"
        "2025-01-02,Total: Account, --,3\n"
    )
    frame = table.select({"day": "date", "campaign": "label", "cost": "number"})
    assert frame.cost.to_dict() == {4: 1200, 5: 3}


def test_written_numbers_are_exact_and_short(tmp_path):
    values = [0.1, 2.0, np.nan, -np.inf, 1234.567]
    frame = pd.DataFrame({"a": values, "b": np.float32(values), "c": pd.array([1, None] * 2 + [3])})
    write_csv(frame, tmp_path / "a.csv")
    expected = "a,b,c\n0.1,0.1,1\n2,2,\n,,1\n-inf,-inf,\n1234.567,1234.567,3\n"
    assert (tmp_path / "a.csv").read_text() == expected
    values = np.random.default_rng(0).lognormal(0, 10, 50_000)
    frame = pd.DataFrame({"a": values, "b": np.float32(values)})
    write_csv(frame, tmp_path / "a.csv")
    back = read_table(tmp_path / "a.csv").select({"a": "number", "b": "number"})
    np.testing.assert_array_equal(back.astype({"b": np.float32}), frame)


def test_cells_are_not_stored_as_python_objects(read):
    rows = "".join(f"{n}.25,{n}.5\n" for n in range(50_000))
    assert read(f"a,b\n{rows}").cells.memory_usage(deep=True, index=False).sum() < 20 * 100_000


def test_short_rows_and_duplicates_survive_pandas_operations(read):
    cells = read("a,b\nx,1\nx\nx,1\nx\n").cells
    assert cells.duplicated().tolist() == [False, False, True, True]
    assert cells.b.reindex([3, 2, 9]).astype(str).fillna("null").tolist() == ["null", "1", "null"]
