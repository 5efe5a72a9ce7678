"""The roles of an export's columns, and the rows that belong to the target."""

import re
from collections.abc import Mapping

import pandas as pd

from gmmm.answers.brands import Brands
from gmmm.answers.columns import find_columns, normalize_header
from gmmm.answers.folding import compute_skeleton
from gmmm.answers.matching import Matcher
from gmmm.errors import InputError, format_list, suggest_name
from gmmm.tables import Table, raise_errors

HEADERS = {
    "question": ("question", "prompt", "prompt_text", "query", "user", "topic", "topic_name"),
    "system": ("system", "platform", "engine", "assistant", "provider", "model", "model_id"),
    "text": ("text", "answer", "response", "answer_text", "response_text"),
    "mentions": ("mentions",),
    "rate": ("rate", "mention_rate", "visibility", "visibility_score"),
    "mentioned": ("mentioned", "brand_mentioned"),
    "runs": ("runs", "answers", "responses", "executions"),
    "date": ("date", "day", "week", "timestamp", "created_at", "created"),
    "cited": ("cited", "citations", "urls", "sources", "links", "references"),
    "cluster": ("cluster", "topic", "topic_name"),
    "brand": ("brand", "brand_name", "asset", "asset_name", "company"),
    "answer_id": ("answer_id", "response_id", "chat_id", "run_id", "id"),
    **{x: (x,) for x in ("language", "use_case", "weight", "wave", "block", "state", "status")},
    "model": ("model",),
}
_MEASURES = ("text", "mentions", "rate", "mentioned")
_KEY_ROLES = ("date", "wave", "block", "system", "model", "question", "cluster", "language")
_SOURCE = r"(?:citation|cited|source|reference|url|link)s?"
_SOURCE_HEADER = re.compile(rf"{_SOURCE}(?:{_SOURCE})?\d+(?:url)?|{_SOURCE}(?:url|link)s?|citation")
PERCENT_HEADER = re.compile(r"[%％]|percent|pct", re.IGNORECASE)
_MENTION_HEADERS = ("mention", "mentions", "mentioned")
_REGION_HEADERS = ("region", "country", "location", "market")
_AGGREGATE_LABEL = (
    r"(?:grand |sub)?totals?|overall|average|all(?: (?:ai )?(?:models|platforms|engines|systems"
    r"|providers|prompts|questions|topics|regions|countries|locations|markets))?"
)
# Rows that differ in one of these are separate samples of the same brand, and are pooled.
_DIMENSION = re.compile(
    r"region|country|location|market|locale|persona|device|tags?|time|repetition"
    r"|(?:run|prompt|question|query)(?:id)?"
)
# These describe a row's result, even where they hold a brand's name.
_ANNOTATION = re.compile(
    r"(?!(?:brand|asset|company|competitor)id).*(?:id|key|time|timestamp|position|rank|sentiment|voice|mentions"
    r"|mentioned|response|queries)|(?:top|leader|winner|citation|source|url).*"
)


def assign_roles(table: Table, overrides: Mapping[str, str], brands: Brands) -> dict[str, str]:
    """Map roles to headers, with exactly one of `_MEASURES`. `overrides` come from `--column`."""
    raise_errors(
        f"--column: {role!r} is not a role. {suggest_name(role, HEADERS)}"
        for role in overrides.keys() - HEADERS.keys()
    )
    # A wide table has one column of rates for each brand.
    aliases = HEADERS | {"rate": (*HEADERS["rate"], *brands.spellings[brands.names[0]])}
    aliases["cited"] = tuple(x for x in HEADERS["cited"] if _holds(table, x, "label"))
    if table.has_column("user") and table.has_column("assistant"):  # a chat transcript
        aliases["system"] = tuple(x for x in HEADERS["system"] if x != "assistant")
        aliases["text"] = (*HEADERS["text"], "assistant")
    if not _holds(table, "mentions", "number"):  # a list of brands
        aliases["mentions"] = ()
    percentages = (x for x in table.columns if PERCENT_HEADER.search(x))
    if rates := tuple(x for x in percentages if normalize_header(x) in _MENTION_HEADERS):
        aliases["rate"], aliases["mentions"] = aliases["rate"] + rates, ()
    headers = find_columns(table, aliases, overrides)
    # Beside a rate, a tracker's `mentions` may count every occurrence in an answer.
    order = ("text", "rate", *(("mentions",) * ("runs" in headers)), "mentioned", "mentions")
    if not (present := [role for role in order if role in headers]):
        cause = f"there is no column 'text' among {format_list(table.columns, 12)}"
        hint = "Name it with --column text=HEADER, or --column rate=HEADER for an export of rates."
        raise InputError(table.format_error((), cause, hint))
    measure = next((role for role in present if role in overrides), present[0])
    unused = {*_MEASURES, *(["runs"] if measure == "text" else ["cited", "answer_id"])} - {measure}
    return {role: header for role, header in headers.items() if role not in unused}


def read_sources(table: Table, frame: pd.DataFrame, include_numbered: bool) -> list[str] | None:
    """Join each row's `cited` and columns such as `citation_1`. None if there is neither."""
    numbered = [x for x in table.columns if _SOURCE_HEADER.fullmatch(normalize_header(x))]
    numbered *= include_numbered
    cells = table.select(dict.fromkeys(numbered, "text"), blank=numbered).loc[frame.index]
    columns = [x.tolist() for _, x in (*frame.filter(["cited"]).items(), *cells.items())]
    return list(map(" ".join, zip(*columns, strict=True))) if columns else None


def merge_answer_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Merge the rows that repeat an answer for each brand or, under one id, for each source."""
    keys = [*frame.filter([*_KEY_ROLES, "text", "answer_id"])]
    if not (details := [*frame.filter(["brand", "cited"] if "answer_id" in frame else ["brand"])]):
        return frame
    frame = frame.assign(repetition=frame.groupby([*keys, *details]).cumcount())
    keys.append("repetition")
    if (is_repeated := frame.duplicated(keys)).any() and "cited" in details:
        frame["cited"] = frame.groupby(keys)["cited"].transform(" ".join)
    return frame[~is_repeated]


def select_target_rows(
    table: Table, frame: pd.DataFrame, headers: Mapping[str, str], brands: Brands
) -> pd.DataFrame:
    """Keep the target's rows, by `brand` and by any other column that separates repeated keys."""
    if "brand" in frame:
        frame = frame[_match_target(table, frame["brand"], brands)]
    unassigned = [x for x in table.columns if x not in headers.values()]
    dimensions = [x for x in unassigned if _DIMENSION.fullmatch(normalize_header(x))]
    keys = frame.filter([*_KEY_ROLES, "use_case", "state"]).assign(constant=0)
    if not keys.duplicated().any():
        return frame
    if "date" in frame:
        dimensions.append(headers["date"])  # for its time of day
    candidates = [
        x
        for x in unassigned
        if table.infer_kind(x) == "label" and not _ANNOTATION.fullmatch(normalize_header(x))
    ]
    columns = [*dimensions, *candidates]
    labels = table.select(dict.fromkeys(columns, "label"), blank=columns).loc[frame.index]
    group = keys.groupby([x for _, x in (*keys.items(), *labels[dimensions].items())]).ngroup()
    varying = [x for x in candidates if labels[x].groupby(group).nunique().max() > 1]
    matcher = Matcher(brands)
    for header in sorted(varying, key=lambda x: labels[x].nunique()):
        matches = matcher.find_matches(labels[header].unique().tolist())
        names = matches.mentions["answer"]  # a cell with several brands lists an answer's mentions
        owners = brands.find_site_owners(matches.sites["site"].tolist())
        if (len(names) and names.is_unique) or 0 in owners:
            return frame[_match_target(table, labels[header], brands)]
    varying = varying or [headers[x] for x in _find_conflicting_measures(frame, group)]
    if varying and "brand" not in frame:
        cause = f"rows for one date, system and question differ in {format_list(varying)}"
        hint = "If they are several brands', add --column brand=HEADER. To pool them, add"
        raise InputError(table.format_error((), cause, f"{hint} --column brand="))
    return frame


def exclude_aggregate_rows(table: Table, frame: pd.DataFrame) -> pd.DataFrame:
    """Drop rows labelled as a total of other systems, questions or regions.

    This goes by label, because such a row holds a mean of rates and not a sum.
    """
    regions = [x for x in table.columns if normalize_header(x) in _REGION_HEADERS]
    labels = table.select(dict.fromkeys(regions, "label"), blank=regions)
    is_kept = pd.Series(True, frame.index)
    for _, column in (*frame.filter(["system", "question"]).items(), *labels.items()):
        is_aggregate = column.astype("category").str.fullmatch(_AGGREGATE_LABEL, case=False)
        is_kept &= ~is_aggregate | is_aggregate.all()
    return frame[is_kept]


def _find_conflicting_measures(frame: pd.DataFrame, group: pd.Series) -> list[str]:
    """List the measures that vary within a `group`, unless each row is one answer's 0 or 1."""
    return [
        role
        for role, values in frame.filter(["rate", "mentions"]).items()
        if values.groupby(group).nunique().max() > 1 and not values.dropna().isin([0, 1, 100]).all()
    ]


def _match_target(table: Table, labels: pd.Series, brands: Brands) -> pd.Series:
    target, names = brands.names[0], labels.unique().tolist()
    target_keys = set(map(compute_skeleton, brands.spellings[target]))
    if not (matches := [name for name in names if compute_skeleton(name) in target_keys]):
        hint = f"{suggest_name(target, names)} Add its spelling under [brands]."
        raise InputError(table.format_error((), f"no row is for {target!r}", hint))
    return labels.isin(matches)


def _holds(table: Table, column: str, kind: str) -> bool:
    return table.has_column(column) and table.infer_kind(column) == kind
