"""Collecting AI answers, and scoring a brand's visibility in them."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gmmm.answers.brands import BrandsSource, read_brands
from gmmm.answers.budget import Limits
from gmmm.answers.collection import Collection, collect_wave, preview_wave
from gmmm.answers.export_counts import RateUnit
from gmmm.answers.exports import read_export
from gmmm.answers.question_set import QuestionSetSource, read_question_set
from gmmm.answers.sample import read_store
from gmmm.answers.store import is_store
from gmmm.errors import InputError
from gmmm.formatting import write_json
from gmmm.options import check_choice
from gmmm.reporting.blocks import Block
from gmmm.reporting.notebook import NotebookDisplay
from gmmm.storage.output_directory import require_replaceable, write_outputs
from gmmm.tables import Source, write_csv

if TYPE_CHECKING:
    from gmmm.answers.score import Score

_SCORE_COMMAND = "answers score"
_SUMMARY, _REPORT = "visibility.json", "report.html"
_QUESTIONS, _OCCURRENCE = "by_question.csv", "occurrence.csv"


class CollectionResult(Collection, NotebookDisplay):
    def build_blocks(self) -> Iterable[Block]:
        from gmmm.reporting.pages.answers_summary import build_collection_summary

        return build_collection_summary(self)


def collect_answers(
    panel: QuestionSetSource,
    *,
    store: str | Path | None = None,
    wave: str | None = None,
    new_wave: bool = False,
    dry_run: bool = False,
    max_requests: int | None = None,
    max_cost: float | None = None,
    restate: bool = False,
    progress: bool = True,
) -> Collection:
    """Request the answers that a wave lacks from the panel's systems, and store them.

    The wave is the store's latest unless `wave` names one, or `new_wave` starts one named for
    today. `restate` corrects the stored answers' states from the panel's dates. `max_cost` limits
    this run's cost, in the currency of the systems' `prices`.
    """
    question_set = read_question_set(panel)
    question_set = question_set if store is None else replace(question_set, store=Path(store))
    settings = question_set.settings
    limits = Limits(
        settings.max_requests if max_requests is None else max_requests,
        settings.max_cost if max_cost is None else max_cost,
    )
    for option, value in (("--max-requests", max_requests), ("--max-cost", max_cost)):
        if value is not None and not value >= 0:
            raise InputError(f"{option} is {value}. Give a limit of 0 or more.")
    if dry_run:
        collection = preview_wave(question_set, wave, limits, new=new_wave)
    else:
        collection = collect_wave(
            question_set, wave, limits, new=new_wave, restate=restate, progress=progress
        )
    return CollectionResult(**vars(collection))


def score_answers(
    answers: Source,
    brands: BrandsSource | None = None,
    *,
    out: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    runs: int | None = None,
    launch: Mapping[str, Any] | None = None,
    rate_unit: RateUnit | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    change: float = 0.05,
    interval: float = 0.95,
) -> "Score":
    """Measure the target's visibility in a store, or in a table of answers or of rates.

    For a table, `columns` maps roles to its headers, `runs` is the number of answers behind each
    rate, and `launch` maps clusters to the dates on which their state switches. With `out`, the
    report and the table for a study are written to that directory.
    """
    # Collecting starts sooner without SciPy.
    from gmmm.answers.score import score_sample
    from gmmm.api.answer_scores import ScoreResult

    if rate_unit is not None:
        check_choice("--rate-unit", rate_unit, ("percent", "fraction"))
    if out is not None:
        require_replaceable(out, _SCORE_COMMAND)
    if isinstance(answers, str | Path) and is_store(answers):
        if columns or runs or launch or rate_unit:
            raise InputError(
                f"{answers}: --column, --runs, --rate-unit and --launch are for exported tables. "
                "A store's states come from its panel; leave these out."
            )
        sample, tracked_brands = read_store(Path(answers), brands)
    elif isinstance(answers, str | Path) and not Path(answers).exists():
        raise InputError(f"{answers}: there is no such file. Check the path, or collect first.")
    elif brands is None:
        raise InputError("A table does not say which brands to look for. Add --brands FILE.")
    else:
        tracked_brands = read_brands(brands)
        formats = {"date_order": date_order, "decimal": decimal, "encoding": encoding}
        sample = read_export(
            answers,
            tracked_brands,
            columns=columns,
            runs=runs,
            launch=launch,
            rate_unit=rate_unit,
            **formats,
        )
    score = score_sample(sample, tracked_brands, interval=interval, change=change)
    if out is not None:
        with write_outputs(out, _SCORE_COMMAND) as staging:
            _write_score(score, staging)
    return ScoreResult(*(getattr(score, field.name) for field in fields(score)))


def _write_score(score: "Score", output_directory: Path) -> None:
    from gmmm.reporting.pages.answers import write_report  # slow to import, and only needed here

    write_json(score.summary, output_directory / _SUMMARY)
    write_csv(score.visibility.questions, output_directory / _QUESTIONS)
    if not score.occurrence.empty:
        write_csv(score.occurrence, output_directory / _OCCURRENCE)
    write_report(score, output_directory / _REPORT)
