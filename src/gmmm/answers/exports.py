"""Tables exported by other trackers, with answer texts or with mention rates."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gmmm.answers.brands import Brands
from gmmm.answers.columns import select_columns
from gmmm.answers.export_counts import RateUnit, add_run_counts, convert_rates, validate_counts
from gmmm.answers.export_layout import (
    assign_roles,
    exclude_aggregate_rows,
    merge_answer_rows,
    read_sources,
    select_target_rows,
)
from gmmm.answers.providers.messages import Status
from gmmm.answers.sample import Sample
from gmmm.answers.states import States, check_clusters, get_state
from gmmm.errors import InputError
from gmmm.tables import Settings, Source, Table, raise_errors, read_settings, read_table

UNNAMED = "all"  # the system or the question of a table that has no such column
_STATUSES = {
    **{status.value: status for status in Status},
    **dict.fromkeys(("refusal", "blocked", "content-filter"), Status.REFUSED),
    **dict.fromkeys(("truncated", "incomplete", "max-tokens", "length"), Status.CUT_OFF),
    **dict.fromkeys(("error", "failure", "timeout", "paused"), Status.FAILED),
}


class _LaunchSettings(Settings):
    launch: States


def read_export(
    source: Source,
    brands: Brands,
    *,
    columns: Mapping[str, str] | None = None,
    runs: int | None = None,
    launch: Mapping[str, Any] | None = None,
    rate_unit: RateUnit | None = None,
    **formats: Any,
) -> Sample:
    """Read an export. `columns` maps roles to headers, and `launch` clusters to dates.

    `formats` are the `date_order`, `decimal` and `encoding` of `read_table`.
    """
    overrides = {role.strip().lower(): header for role, header in (columns or {}).items()}
    expected = [*filter(None, overrides.values())] or ["question", "system"]
    table = read_table(source, expect=expected, **formats)
    headers = assign_roles(table, overrides, brands)
    frame = select_columns(table, headers, {})
    states = read_settings({"launch": launch or {}}, _LaunchSettings).launch
    if "text" in frame:
        sources = read_sources(table, frame, include_numbered=overrides.get("cited") != "")
        frame = merge_answer_rows(frame if sources is None else frame.assign(cited=sources))
        cited = None if sources is None else frame["cited"].tolist()
        rows = _build_rows(table, frame, states)
        return Sample(table.name, rows, frame["text"].tolist(), cited, states)
    frame = exclude_aggregate_rows(table, frame)
    is_pooled = overrides.get("brand") == ""
    target_rows = frame if is_pooled else select_target_rows(table, frame, headers, brands)
    frame = add_run_counts(table, frame, runs)
    if "rate" in frame:
        frame["mentions"] = convert_rates(table, frame, headers["rate"], rate_unit)
    frame = frame[frame.index.isin(target_rows.index)]
    validate_counts(table, frame)
    rows = _build_rows(table, frame, states)
    is_valid = (rows["status"] == Status.ANSWERED).to_numpy()
    answers, mentions = frame[["runs", "mentions"]].to_numpy().T * is_valid
    rows = rows.assign(answers=answers.astype(int), mentions=mentions)
    return Sample(table.name, rows, None, None, states)


def _build_rows(table: Table, frame: pd.DataFrame, states: States) -> pd.DataFrame:
    date = frame["date"] if "date" in frame else pd.Series(pd.NaT, frame.index)
    day = date.dt.strftime("%Y-%m-%d").fillna("").astype(str)
    wave = frame.get("wave", day)
    question = frame.get("question", pd.Series(UNNAMED, frame.index))
    cluster = frame.get("cluster", question).where(lambda name: name != "", question)
    raw_status = frame.get("status", pd.Series("", frame.index))
    status = raw_status.map(
        {x: _STATUSES.get(re.sub("[ _]", "-", x.lower())) for x in raw_status.dropna().unique()}
    )
    state = _compute_states(table, cluster, day, states) if states else frame.get("state", 0)
    rows = pd.DataFrame(
        {
            "wave": pd.Categorical(wave, _sort_waves(wave, day), ordered=True),
            "date": date,
            "system": frame.get("system", UNNAMED),
            "question": question,
            "wording": question,
            "cluster": cluster,
            "weight": frame.get("weight", 1.0),
            "state": state,
            "status": status.fillna(Status.ANSWERED).map(str),
            **{name: frame.get(name, "") for name in ("block", "language", "use_case", "model")},
            **dict.fromkeys(("setup", "requested_model", "reply_id"), ""),
            "searches": np.nan,
        }
    )
    return rows.astype({"state": int}).reset_index(drop=True)


def _sort_waves(wave: pd.Series, day: pd.Series) -> list[str]:
    """Order waves by first date, then by numeric suffix, then by first appearance."""
    first = day.groupby(wave, sort=False).min()
    numbers = pd.to_numeric(first.index.str.extract(r"^\D*(\d+)$", expand=False))
    order = pd.DataFrame({"day": first, "number": 0 if numbers.hasnans else numbers})
    return order.sort_values(["day", "number"]).index.tolist()


def _compute_states(table: Table, cluster: pd.Series, day: pd.Series, states: States) -> list[int]:
    if (day == "").all():
        raise InputError(
            table.format_error((), "--launch needs dates", "Add --column date=HEADER.")
        )
    raise_errors(f"--launch: {error}" for error in check_clusters(states, cluster))
    return [get_state(states, *pair) for pair in zip(cluster, day, strict=True)]
