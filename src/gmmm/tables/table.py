"""A table of raw cells, parsed into typed columns on request."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from gmmm.arrays import BoolArray, DateArray, FloatArray, TextArray
from gmmm.errors import InputError, format_list, suggest_name
from gmmm.tables import cells as cell
from gmmm.tables.currency_formats import Amount
from gmmm.tables.date_formats import parse_date_candidates
from gmmm.tables.date_parts import find_date_unit, join_date_parts
from gmmm.tables.dates import DATE_ORDERS, parse_dates
from gmmm.tables.decoding import EncodingGuess
from gmmm.tables.errors import format_error, raise_errors
from gmmm.tables.numbers import (
    detect_decimal,
    find_currency_symbols,
    has_dot_grouping,
    identify_currencies,
    is_dash,
    is_decimal_ambiguous,
    parse_numbers,
)
from gmmm.tables.text_column import TextDtype

ColumnKind = Literal["number", "date", "label", "text", "flag"]

_SAMPLE_SIZE = 500
_MAX_LISTED_DUPLICATES = 5
_UNREADABLE = {
    "number": ("a number", "Write a plain number, such as 1200.5."),
    "date": ("a date", "Write every date in the same way, best as 2025-03-31."),
    "flag": ("a yes or a no", "Write 1 or 0."),
}
_AMBIGUOUS = {
    "number": (
        "the mark may start decimals or group thousands",
        'Set decimal to "." or ",", or save the numbers without grouping.',
    ),
    "date": (
        "the day may come first or the month",
        'Set date_order to "dmy" or "mdy", or write the dates as 2025-03-31.',
    ),
}


@dataclass(frozen=True)
class TableFormats:
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"{self.decimal!r} is not a decimal mark. Use '.' or ','.")
        if self.date_order not in (None, *DATE_ORDERS):
            raise InputError(f"{self.date_order!r} is not a date order. Use 'dmy', 'mdy' or 'ymd'.")


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of raw cells, indexed by the row numbers that a spreadsheet shows."""

    name: str
    cells: pd.DataFrame = field(repr=False)
    formats: TableFormats = TableFormats()  # override what the cells imply
    defaults: TableFormats = TableFormats()  # apply where the cells are ambiguous
    comma_separated: bool = False
    encoding_guess: EncodingGuess | None = None
    # Caches by header, since callers ask for a column repeatedly and each scan is slow.
    _numbers: dict[Hashable, tuple[FloatArray, BoolArray]] = field(
        default_factory=dict, init=False, repr=False
    )
    _currencies: dict[Hashable, list[str]] = field(default_factory=dict, init=False, repr=False)

    @property
    def guessed_encoding(self) -> str | None:
        """The legacy encoding that was detected; None for Unicode and for a stated encoding."""
        return self.encoding_guess.name if self.encoding_guess else None

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The distinct headers, in the file's spelling."""
        return tuple(dict.fromkeys(self.cells.columns))

    def __len__(self) -> int:
        return len(self.cells)

    def has_column(self, column: str) -> bool:
        """Whether a header matches `column`, ignoring case, spaces and underscores."""
        return cell.normalize_header(column) in self._headers

    def resolve_column(self, column: str) -> str:
        """Return the header that matches `column`, or raise InputError."""
        matches = self._headers.get(cell.normalize_header(column), [])
        if cell.normalize_text(column) in matches:
            return cell.normalize_text(column)
        if len(matches) == 1:
            return matches[0]
        if matches:
            cause, hint = (
                f"{column!r} could be {format_list(map(repr, matches))}",
                "Spell it exactly.",
            )
        else:
            cause, hint = f"there is no column {column!r}", suggest_name(column, self.columns)
        raise InputError(self.format_error((), cause, hint))

    def infer_kind(self, column: str) -> Literal["number", "date", "label"]:
        """Infer the kind of most cells. 2025 and 45720 count as numbers, 20250304 as a date."""
        cells = self._get_copies(column)[0]
        if cells.dtype.kind == "b":
            return "number"
        filled = np.flatnonzero(~cell.is_empty(cells))
        sample = cell.to_text(cells.iloc[filled[:: len(filled) // _SAMPLE_SIZE + 1]])
        text = np.array([cell.normalize_symbols(x) for x in sample[~cell.is_missing(sample)]], "T")
        numbers = np.isfinite(parse_numbers(text, ".")) | np.isfinite(parse_numbers(text, ","))
        compact = cell.match_pattern(text, r"^(19|20)\d{6}$")
        dates = [bool(parse_date_candidates(day)) for day in text[~numbers | compact]]
        if 2 * sum(dates) > len(text) and (not compact.any() or (all(dates) and compact.all())):
            return "date"
        return "number" if 2 * numbers.sum() > len(text) else "label"

    def select(
        self,
        kinds: Mapping[str, ColumnKind],
        *,
        optional: Collection[str] = (),
        blank: Collection[str] = (),
    ) -> pd.DataFrame:
        """Parse the columns in `kinds`, or raise one InputError that lists every error.

        Columns in `optional` may be absent, and columns in `blank` may have empty cells.
        """
        columns, errors = {}, []
        for column, kind in kinds.items():
            if column in optional and not self.has_column(column):
                continue
            try:
                cells = self._get_cells(column)
            except InputError as error:
                errors.append(str(error))
                continue
            columns[column], unparsed, ambiguous = self._parse_cells(cells, kind)
            errors += self._format_cell_errors(cells, kind, unparsed, ambiguous, column in blank)
            errors += self._format_column_errors(cells, kind)
        if self.guessed_encoding and not "".join(errors).isascii() and "encoding" not in errors[-1]:
            errors[-1] += (
                f" If letters look wrong, set encoding; {self.guessed_encoding} is a guess."
            )
        raise_errors(errors)
        return pd.DataFrame(columns, index=self.cells.index)

    def get_text(self, column: str) -> TextArray:
        """Return the cells of the first column named `column` as text, without any checks."""
        return cell.to_text(self._get_copies(column)[0])

    def coerce_numbers(self, column: str) -> pd.Series:
        """Parse `column` as numbers without raising: an invalid cell becomes NaN."""
        values, invalid, _ = self._parse_cells(self._get_copies(column)[0], "number")
        return pd.Series(values, self.cells.index).mask(invalid)

    def find_currency(self, column: str) -> str | None:
        """Return the ISO code, or ambiguous symbol, of the currency written in the cells."""
        return next(iter(self._get_currencies(self._get_copies(column)[0])), None)

    def find_dashes(self, column: str) -> pd.Index:
        """Return the row numbers of the cells that hold only a dash, which is parsed as 0."""
        cells = self._get_copies(column)[0]
        return cells.index[:0] if _is_numeric(cells) else cells.index[is_dash(cell.to_text(cells))]

    def list_non_ascii_labels(self, columns: Iterable[str]) -> list[str]:
        """List the headers and labels of `columns` that depend on the file's encoding."""
        labels = []
        for column in filter(self.has_column, columns):
            labels.append(self.resolve_column(column))
            if self.infer_kind(column) == "label":
                labels += cell.list_distinct(self.get_text(column))
        return [label for label in dict.fromkeys(labels) if not label.isascii()]

    def join_date_columns(self, columns: Sequence[str]) -> Table:
        """Add the date column " ".join(columns), from a year and a quarter, month, week or day."""
        parts = self.select(dict.fromkeys(columns, "text"))
        text = join_date_parts(parts, self.name)
        return replace(self, cells=self.cells.assign(**{" ".join(columns): text}))

    def format_error(self, rows: Iterable[object], cause: str, hint: str) -> str:
        """Format one error line about `rows` of this table."""
        return format_error(self.name, rows, cause, hint)

    def format_duplicate_errors(self, frame: pd.DataFrame, keys: Collection[str]) -> list[str]:
        """Format an error line for each repeated value of `keys` in `frame`, a `select` result."""
        keys = list(keys)
        repeated = frame.loc[frame.duplicated(keys, keep=False), keys]
        groups = repeated.groupby(keys, sort=False, dropna=False, observed=True).ngroup()
        hint = "Keep one row for each, or add them together."
        lines = []
        for group in groups.unique()[:_MAX_LISTED_DUPLICATES]:
            rows = repeated[(groups == group).to_numpy()]
            key = ", ".join(f"{key} {cell.format_cell(rows[key].iloc[0])!r}" for key in keys)
            lines.append(self.format_error(rows.index, f"{key} is repeated", hint))
        if len(rest := groups[groups >= _MAX_LISTED_DUPLICATES]):
            lines.append(self.format_error(rest.index, f"{rest.nunique()} more are repeated", hint))
        return lines

    @cached_property
    def _headers(self) -> dict[str, list[str]]:
        headers: dict[str, list[str]] = {}
        for header in self.columns:
            headers.setdefault(cell.normalize_header(header), []).append(header)
        return headers

    @cached_property
    def _file_decimal(self) -> str | None:
        """The decimal mark that all number columns agree on, if any."""
        numeric = [
            self._get_copies(name)[0] for name in self.columns if self.infer_kind(name) == "number"
        ]
        marks = {
            detect_decimal(_to_untyped_text(cells)) for cells in numeric if not _is_numeric(cells)
        } - {None}
        return marks.pop() if len(marks) == 1 else None

    def _get_copies(self, column: str) -> list[pd.Series]:
        positions = self.cells.columns.get_indexer_for([self.resolve_column(column)])
        return [self.cells.iloc[:, position] for position in positions]

    def _get_cells(self, column: str) -> pd.Series:
        first, *others = self._get_copies(column)
        if any((cell.to_text(first) != cell.to_text(other)).any() for other in others):
            cause = f"{len(others) + 1} different columns are named {first.name!r}"
            raise InputError(self.format_error((), cause, "Give each its own name."))
        return first

    def _parse_cells(self, cells: pd.Series, kind: ColumnKind) -> tuple[Any, BoolArray, BoolArray]:
        """Return the values, the mask of unparsed cells and the mask of ambiguous cells."""
        ambiguous = np.zeros(len(cells), dtype=bool)
        if kind == "label":
            labels = cell.parse_labels(cell.to_text(cells)).array
            return labels, np.asarray(labels) == "", ambiguous
        if kind == "text":
            return cell.to_series(cell.to_text(cells)).array, cell.is_empty(cells), ambiguous
        values: DateArray | FloatArray
        if kind == "date":
            text, is_weekly = cell.to_text(cells), find_date_unit(str(cells.name)) == "week"
            values, ambiguous = parse_dates(text, self.formats.date_order, is_weekly)
            if ambiguous.any() and self.defaults.date_order:
                values, ambiguous = parse_dates(text, self.defaults.date_order, is_weekly)
        elif kind == "flag":
            values = cell.parse_flags(cell.to_text(cells))
        elif _is_numeric(cells):
            values = cells.to_numpy(dtype=float, na_value=np.nan)
        else:
            values, ambiguous = self._get_numbers(cells)
        return values, ~np.isfinite(values), ambiguous

    def _get_numbers(self, cells: pd.Series) -> tuple[FloatArray, BoolArray]:
        if cells.name not in self._numbers:
            values, ambiguous = self._parse_number_text(_to_untyped_text(cells))
            typed = _is_typed(cells)
            values[typed] = cells[typed].to_numpy(dtype=float)
            self._numbers[cells.name] = values, ambiguous
        return self._numbers[cells.name]

    def _get_currencies(self, cells: pd.Series) -> list[str]:
        if cells.name not in self._currencies:
            self._currencies[cells.name] = _list_currencies(cells)
        return self._currencies[cells.name]

    def _parse_number_text(self, text: TextArray) -> tuple[FloatArray, BoolArray]:
        """Take the decimal mark from `formats`, else the column, the file or `defaults`."""
        decimal = self.formats.decimal or detect_decimal(text)
        if decimal is None and (ambiguous := is_decimal_ambiguous(text)).any():
            contradicts_file = self._file_decimal == "." and has_dot_grouping(text)
            decimal = (None if contradicts_file else self._file_decimal) or self.defaults.decimal
            # In a comma-separated file 1,234 is grouped, but 1.234 may be either.
            if decimal is None and (not self.comma_separated or "." in "".join(text.tolist())):
                return parse_numbers(text, "."), ambiguous
        return parse_numbers(text, decimal or "."), np.zeros(len(text), dtype=bool)

    def _format_column_errors(self, cells: pd.Series, kind: ColumnKind) -> Iterator[str]:
        """Report mixed currencies, and labels that depend on an uncertain encoding."""
        if kind == "number" and len(currencies := self._get_currencies(cells)) > 1:
            cause = f"{cells.name!r} mixes the currencies {format_list(currencies)}"
            yield self.format_error((), cause, "Convert the amounts to one currency.")
        if kind in ("label", "text") and (guess := self.encoding_guess) and guess.alternatives:
            for label in cell.list_distinct(cell.to_text(cells)):
                if other := guess.find_alternative(label):
                    cause = (
                        f"the encoding is ambiguous: {cells.name!r} holds {label[:60]!r} in "
                        f"{guess.name}, or {other[1][:60]!r} in {other[0]}"
                    )
                    hint = 'Set encoding, such as "cp1252", or save the file as UTF-8.'
                    yield self.format_error((), cause, hint)
                    break

    def _format_cell_errors(
        self,
        cells: pd.Series,
        kind: ColumnKind,
        unparsed: BoolArray,
        ambiguous: BoolArray,
        nullable: bool,
    ) -> Iterator[str]:
        unreadable = cells[unparsed]
        invalid = ~cell.is_missing(cell.to_text(unreadable)) & (kind in _UNREADABLE)
        if invalid.any():
            expected, hint = _UNREADABLE[kind]
            examples = _format_examples(unreadable[invalid])
            cause = f"{cells.name!r} holds {examples} where {expected} belongs"
            yield self.format_error(unreadable.index[invalid], cause, hint)
        if not invalid.all() and not nullable:
            zero = " (0 if there was none)" if kind == "number" else ""
            hint = f"Fill it in{zero}, or delete the row if it is not data."
            yield self.format_error(unreadable.index[~invalid], f"{cells.name!r} is empty", hint)
        if ambiguous.any():
            ambiguity, hint = _AMBIGUOUS[kind]
            cause = f"{cells.name!r} holds {_format_examples(cells[ambiguous])}, where {ambiguity}"
            yield self.format_error(cells.index[ambiguous], cause, hint)


def _is_numeric(cells: pd.Series) -> bool:
    return cells.dtype.kind in "biuf"


def _is_typed(cells: pd.Series) -> BoolArray:
    """Return the mask of numeric cells in a column of mixed types, such as a worksheet's."""
    if isinstance(cells.dtype, TextDtype | pd.StringDtype):
        return np.zeros(len(cells), dtype=bool)
    return np.fromiter(map(cell.is_typed_number, cells), bool, len(cells))


def _list_currencies(cells: pd.Series) -> list[str]:
    if _is_numeric(cells):
        return []
    formats = (x.currency for x in cells if isinstance(x, Amount)) if cells.dtype == object else ()
    return identify_currencies({*find_currency_symbols(_to_untyped_text(cells)), *formats})


def _to_untyped_text(cells: pd.Series) -> TextArray:
    """Convert `cells` to text, with '' in place of those that have a numeric type."""
    typed = _is_typed(cells)
    return cell.to_text(cells.astype(object).mask(typed, "") if typed.any() else cells)


def _format_examples(cells: pd.Series) -> str:
    texts = cell.list_distinct(cell.to_text(cells[:1000]))
    shown = [repr(text if len(text) <= 40 else f"{text[:37]}...") for text in texts[:3]]
    return ", ".join(shown) + " and more" * (len(texts) > 3)
