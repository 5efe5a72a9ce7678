"""Prevent formula injection in CSV output with a leading apostrophe, which reading removes."""

import re

# Text that already starts with apostrophes gets one more, so that escaping is invertible.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[-=+@＝＋－＠])", re.ASCII)
_NEGATIVE_NUMBER = re.compile(r"-(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `cell`."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell) else cell


def unescape_formula(cell: str) -> str:
    """Invert `escape_formula`."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
