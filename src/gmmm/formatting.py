"""Numbers and summaries as text, the same in the terminal, in files and in reports."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pydantic_core

if TYPE_CHECKING:
    from gmmm.estimates import Estimate

_SUFFIXES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))


def to_json(data: object, indent: int | None = 2) -> str:
    """Strict JSON: records become objects, NumPy values plain ones, and NaN or infinity null."""
    return pydantic_core.to_json(
        data, indent=indent, inf_nan_mode="null", fallback=lambda array: array.tolist()
    ).decode()


def write_json(summary: object, path: Path) -> None:
    path.write_text(to_json(summary) + "\n", encoding="utf-8")


def to_plain_data(summary: object) -> dict[str, Any]:
    """The dicts, lists and scalars that parsing the summary's JSON gives."""
    return json.loads(to_json(summary))


def format_number(value: float | None) -> str:
    """Three significant digits, such as 1.23M; a dash for None, NaN or infinity."""
    if value is None or not math.isfinite(value):
        return "–"
    rounded = float(f"{value:.3g}")
    scale, suffix = next((pair for pair in _SUFFIXES if abs(rounded) >= pair[0]), (1, ""))
    return f"{rounded / scale:#.3g}".rstrip(".") + suffix if rounded else "0"


def format_estimate(value: Estimate | None) -> str:
    """A mean with its interval, such as 1.20 (0.800 to 1.71)."""
    if value is None:
        return "–"
    # What is negligible beside the interval's width, such as rounding error around 0, shows as 0.
    resolution = 1e-5 * (value.upper - value.lower) if math.isfinite(value.upper) else 0
    mean, lower = (
        format_number(0 if abs(x) < resolution else x) for x in (value.mean, value.lower)
    )
    upper = 0 if abs(value.upper) < resolution else value.upper
    return f"{mean} ({lower} to {'∞' if upper == math.inf else format_number(upper)})"


def format_probability(probability: float) -> str:
    """A percentage, censored at 1% and 99%, beyond which a few hundred draws cannot resolve."""
    if 0.01 <= probability <= 0.99:
        return f"{probability:.0%}"
    return "over 99%" if probability > 0.5 else "under 1%"
