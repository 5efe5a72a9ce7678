"""Labels such as FY17 Q1 and 2017 P03, whose dates depend on the fiscal calendar."""

import re
from dataclasses import replace

from gmmm.errors import InputError
from gmmm.tables.cells import format_cell
from gmmm.tables.date_parts import is_fiscal
from gmmm.tables.table import Table

_YEAR = r"(?:FY ?'?(?P<fiscal>\d\d|\d{4})(?:/(?:\d\d)?(?P<end>\d\d))?|(?P<year>\d{4}))"
_PART = r"(?P<unit>Q|P|Period ?)(?P<number>\d\d?)"
_PATTERNS = [re.compile("[-_/ ]*".join(x), re.IGNORECASE) for x in ((_YEAR, _PART), (_PART, _YEAR))]


def find_fiscal_unit(table: Table, column: str) -> str | None:
    """Return "quarter" or "period" if the first cell of `column` is a fiscal label."""
    match = _match_label(
        format_cell(table.cells[[table.resolve_column(column)]].iloc[0, 0]), column
    )
    return match and ("quarter" if match["unit"] in "qQ" else "period")


def convert_fiscal_labels(
    table: Table, column: str, fiscal_year_start: int | None, row_grain: str | None
) -> Table:
    """Replace fiscal labels by their first days. FY17 is the year that ends in 2017."""
    if not table.has_column(column) or not (unit := find_fiscal_unit(table, column)):
        return table
    header, labels = table.resolve_column(column), table.get_text(column).tolist()
    matches = {label: _match_label(label, header) for label in set(labels)}
    hint = ""
    if unit == "period" and any(x and int(x["number"]) > 12 for x in matches.values()):
        hint = "Add a column with each period's first day."
    elif unit == "period" and not (fiscal_year_start and row_grain == "month"):
        hint = (
            "Add a column with each period's first day or, if the periods are calendar months, "
            'set row_grain = "month" and data.fiscal_year_start.'
        )
    if hint or not fiscal_year_start:
        cause = f"{labels[0]!r} in {header!r} does not say on which day the {unit} starts"
        hint = hint or "Set data.fiscal_year_start to the fiscal year's first month, 1 to 12."
        raise InputError(table.format_error((), cause, hint))
    days = {x: _format_first_day(y, fiscal_year_start) if y else x for x, y in matches.items()}
    return replace(table, cells=table.cells.assign(**{header: [days[x] for x in labels]}))


def _match_label(label: str, header: str) -> re.Match[str] | None:
    if is_fiscal(header):  # 202403 is then no calendar month or ISO week
        label = re.sub(r"^((?:19|20)\d\d)[-/_ ]?[Ww]?(\d\d)$", r"\1P\2", label)
        label = re.sub(r"^(\d{4}.?[Qq]\d)$", r"FY\1", label)
    match = next(filter(None, (pattern.fullmatch(label.strip()) for pattern in _PATTERNS)), None)
    is_calendar_quarter = match and match["year"] and match["unit"] in "qQ"
    return None if is_calendar_quarter else match


def _format_first_day(match: re.Match[str], fiscal_year_start: int) -> str:
    year = int(match["end"] or match["fiscal"] or match["year"])
    year += 2000 * (year < 100) - (fiscal_year_start > 1)
    offset = (int(match["number"]) - 1) * (3 if match["unit"] in "qQ" else 1)
    if not 0 <= offset < 12:
        return match[0]  # reported later as an invalid date
    years, month = divmod(fiscal_year_start - 1 + offset, 12)
    return f"{year + years}-{month + 1:02}-01"
