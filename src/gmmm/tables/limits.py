"""Size limits on input files."""

from gmmm.errors import InputError

MAX_BYTES = 1_000_000_000
MAX_SETTINGS_BYTES = 10_000_000
MAX_ROWS = 20_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 50_000_000
MAX_SPARSE_CELLS = 2_000_000  # in the bounding rectangle of a mostly empty sheet


def check_limit(name: str, count: int, limit: int, unit: str) -> None:
    """Raise InputError if `count` exceeds `limit`."""
    if count > limit:
        raise InputError(
            f"{name}: it has more than the limit of {limit:,} {unit}. "
            "Remove the columns that the study does not use, or aggregate by week first."
        )


def check_shape(name: str, row_count: int, column_count: int) -> None:
    """Raise InputError if the table exceeds MAX_ROWS or MAX_COLUMNS."""
    check_limit(name, row_count, MAX_ROWS, "rows")
    check_limit(name, column_count, MAX_COLUMNS, "columns")
