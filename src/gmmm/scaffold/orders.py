"""Columns of a shop's order export: those that mark void orders, and the unit price."""

import re

from gmmm.scaffold.column_keywords import extract_words
from gmmm.scaffold.layout import Layout
from gmmm.tables.cells import is_missing, to_series

_CANCELLED = {"cancelled", "canceled", "voided", "storniert"}
_VOID_STATUS = re.compile(
    r"(?i)(wc-|fully[ _])?(cancell?ed|refunded|void(ed)?|failed|declined|expired|trash"
    r"|(checkout-)?draft|storniert|erstattet|annulée?|remboursée?|cancelad[oa]|reembolsad[oa])"
)


def find_void_orders(layout: Layout, outcome: str) -> dict[str, list[str]]:
    """Map each status or cancellation column to the patterns of its void orders."""
    table, patterns = layout.table, {}
    is_reversal = (table.coerce_numbers(outcome) < 0).to_numpy()
    for column in table.columns:
        words = extract_words(column)
        is_status = words & {"status", "state", "statut", "estado", "bestellstatus"}
        if not is_status and not words & _CANCELLED:
            continue
        text = table.get_text(column)
        labels, candidates = to_series(text).str.strip(), []
        if is_status:
            candidates = [x for x in labels.unique() if _VOID_STATUS.fullmatch(x)]
        elif table.infer_kind(column) == "date":
            labels, candidates = labels.where(is_missing(text), "*"), ["*"]
        elif words <= _CANCELLED | {"is"}:
            candidates = [x for x in labels.unique() if x.casefold() in ("true", "yes", "1")]
        # A negative amount reverses a sale on another row, so both must stay.
        if void := [x for x in sorted(candidates) if not is_reversal[labels == x].any()]:
            patterns[column] = void
    return patterns


def find_unit_price(layout: Layout, outcome: str) -> str | None:
    """Find the price that converts an outcome of quantities to revenue."""
    is_quantity = extract_words(outcome) & {"quantity", "qty", "units"}
    prices = (x for x in layout.numbers if extract_words(x) in ({"unit", "price"}, {"price"}))
    return next(prices, None) if is_quantity else None
