"""Parse numbers with grouping, currency symbols, percent signs and accounting formats.

Patterns are matched against shapes, in which the digits 1 to 9 are all 1. A column of distinct
amounts has few shapes.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import compress

import numpy as np

from gmmm.arrays import BoolArray, FloatArray, IntArray, TextArray
from gmmm.tables.cells import encode_distinct, map_distinct, match_pattern, normalize_symbols

_CURRENCY_SYMBOLS = "$€£¥₹₩₽₺₪₫฿₱₦₴円元원"
CURRENCY_CODES = [
    "USD",
    "EUR",
    "GBP",
    "JPY",
    "CNY",
    "RMB",
    "INR",
    "CHF",
    "CAD",
    "AUD",
    "NZD",
    "SEK",
    "NOK",
    "DKK",
    "PLN",
    "CZK",
    "HUF",
    "RON",
    "BRL",
    "MXN",
    "ARS",
    "CLP",
    "COP",
    "ZAR",
    "KRW",
    "SGD",
    "HKD",
    "TWD",
    "THB",
    "IDR",
    "MYR",
    "PHP",
    "VND",
    "TRY",
    "AED",
    "SAR",
    "ILS",
    "RUB",
]
CURRENCY_PATTERN = (
    f"(?:[A-Z]{{0,2}}[{_CURRENCY_SYMBOLS}]|{'|'.join(CURRENCY_CODES)}"
    r"|zł|Kč|Ft|(?:Rs|Rp|kr|Fr)\.?)"
)
_TO_SHAPE = bytes.maketrans(b"23456789", b"11111111")


def _build_number_pattern(decimal: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    digits = rf"(?:(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"
    before, after = f"(?:{CURRENCY_PATTERN} *)?", f"(?: *(?:{CURRENCY_PATTERN}|%))?"
    amount = f"{before}{digits}{after}"
    signed = rf"[-+]? *{amount}|{before}[-+] *{digits}{after}|{before}{digits}-{after}"
    return rf"^(?:{signed}|{before}\( *{amount} *\){after})$"


_NUMBER = {".": _build_number_pattern(".", ","), ",": _build_number_pattern(",", ".")}
_ANY_NUMBER = re.compile("|".join(_NUMBER.values()))
_DASH = f"^(?:{CURRENCY_PATTERN} *)?-(?: *{CURRENCY_PATTERN})?$"  # how accounting formats show zero
_BELOW_ONE = "^< ?1$"  # Google Trends' value between 0 and 1
_ISO_CODES = dict(
    pair.split(":")
    for pair in [
        "€:EUR",
        "£:GBP",
        "₹:INR",
        "₩:KRW",
        "원:KRW",
        "₽:RUB",
        "₺:TRY",
        "₪:ILS",
        "₫:VND",
        "฿:THB",
        "₱:PHP",
        "₦:NGN",
        "₴:UAH",
        "円:JPY",
        "JP¥:JPY",
        "元:CNY",
        "CN¥:CNY",
        "RMB:CNY",
        "zł:PLN",
        "Kč:CZK",
        "Ft:HUF",
        "Rp:IDR",
        "Fr:CHF",
        "US$:USD",
        "CA$:CAD",
        "C$:CAD",
        "AU$:AUD",
        "A$:AUD",
        "NZ$:NZD",
        "HK$:HKD",
        "S$:SGD",
        "NT$:TWD",
        "MX$:MXN",
        "R$:BRL",
    ]
)
# An ambiguous symbol beside one of these codes is taken for the same currency.
_SYMBOL_CODES = {"$": {"USD"}, "¥": {"JPY", "CNY"}, "kr": {"SEK", "NOK", "DKK"}, "Rs": {"INR"}}
_POINT_CURRENCY = r"^[-(]?(?:[£¥₹₩]|(?:US)?\$ *\d+,)|円$"


def is_number(text: str) -> bool:
    """Whether `text` is a number under either decimal mark."""
    return bool(_ANY_NUMBER.match(text) or re.match(_BELOW_ONE, text))


def parse_numbers(text: TextArray, decimal: str) -> FloatArray:
    """Parse each cell with the `decimal` mark; an invalid cell becomes NaN."""
    if _has_only(text, f"0123456789+-eE{decimal}"):
        with suppress(ValueError):  # fast path for plain numbers
            return _cast_to_float(text if decimal == "." else np.strings.replace(text, ",", "."))
    codes, shapes = _encode_shapes(text)
    valid = match_pattern(shapes, _NUMBER[decimal])[codes]
    values = np.empty(len(text))
    values[valid] = _extract_magnitudes(text[valid], decimal)
    values[valid & match_pattern(shapes, r"^\D*[-(]|-\D*$")[codes]] *= -1
    values[valid & match_pattern(shapes, "%")[codes]] /= 100
    values[~valid] = map_distinct(text[~valid], _parse_placeholder, float)
    return values


def is_dash(text: TextArray) -> BoolArray:
    codes, shapes = _encode_shapes(text)
    return match_pattern(shapes, _DASH)[codes]


def find_currency_symbols(text: TextArray) -> list[str]:
    """List the distinct currency symbols and codes beside the amounts in `text`."""
    if _has_only(text, "0123456789+-eE.,"):
        return []  # fast path for plain numbers
    _, shapes = _encode_shapes(text)
    amounts = compress(shapes, match_pattern(shapes, _ANY_NUMBER.pattern))
    matches = map(re.compile(CURRENCY_PATTERN).search, amounts)
    return list(dict.fromkeys(match[0] for match in matches if match))


def identify_currencies(symbols: Iterable[str]) -> list[str]:
    """Convert `symbols` to distinct ISO codes. An ambiguous symbol, such as $, is kept."""
    codes = {_ISO_CODES.get(x.rstrip("."), x.rstrip(".")) for x in symbols}
    return sorted(code for code in codes if not codes & _SYMBOL_CODES.get(code, set()))


def has_dot_grouping(text: TextArray) -> bool:
    """Whether `text` mixes cells like 1.400 and 854, which no format of decimals writes."""
    _, shapes = _encode_shapes(text)
    patterns = r"^\D*\d{1,3}\.\d\d0\D*$", r"^\D*\d{1,3}\D*$"
    return all(match_pattern(shapes, pattern).any() for pattern in patterns)


def is_decimal_ambiguous(text: TextArray) -> BoolArray:
    """Return the mask of cells like 1.234, whose value depends on the decimal mark."""
    if _has_only(text, "0123456789-"):
        return np.zeros(len(text), dtype=bool)
    codes, shapes = _encode_shapes(text)
    patterns = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$", *_NUMBER.values()
    return np.all([match_pattern(shapes, pattern) for pattern in patterns], axis=0)[codes]


def detect_decimal(text: TextArray) -> str | None:
    """Return the decimal mark that the cells imply, or None if they fit both."""
    for batch in (text[:1000], text[1000:]):  # the first usually decides
        if _has_only(batch, "0123456789-"):
            continue
        codes, shapes = _encode_shapes(batch)
        is_marked = match_pattern(shapes, "[.,]")
        point, comma = (is_marked & match_pattern(shapes, x) for x in _NUMBER.values())
        if (point != comma).any():
            return "." if point[codes].sum() >= comma[codes].sum() else ","
        if (point & match_pattern(shapes, _POINT_CURRENCY)).any():
            return "."
    return None


def _has_only(text: TextArray, characters: str) -> bool:
    return not "".join(text.tolist()).encode().translate(None, characters.encode())


def _encode_shapes(text: TextArray) -> tuple[IntArray, list[str]]:
    """Return each cell's index into the distinct shapes, and those shapes, normalized."""
    cells = text.tolist()
    shapes = "\0".join(cells).encode().translate(_TO_SHAPE).decode().split("\0")
    # The counts differ if a cell holds NUL. The cells can then stand for their own shapes.
    codes, distinct = encode_distinct(shapes if len(shapes) == len(cells) else cells)
    return codes, [normalize_symbols(shape) for shape in distinct]


def _extract_magnitudes(amounts: TextArray, decimal: str) -> FloatArray:
    """Parse the unsigned number in each of `amounts`, which all match `_NUMBER[decimal]`."""
    joined = normalize_symbols("\n".join(amounts.tolist()))
    for mark in ("Rs.", "Rp.", "kr.", "Fr.", *".,'’ ".replace(decimal, "")):
        joined = joined.replace(mark, "")
    return np.array(re.findall(r"[0-9.]+(?:[eE][-+]?[0-9]+)?", joined.replace(",", ".")), float)


def _parse_placeholder(cell: str) -> float:
    cell = normalize_symbols(cell)
    return 0.0 if re.match(_DASH, cell) else 0.5 if re.match(_BELOW_ONE, cell) else np.nan


def _cast_to_float(text: TextArray) -> FloatArray:
    is_blank = text == ""
    return (np.where(is_blank, "nan", text) if is_blank.any() else text).astype(float)
