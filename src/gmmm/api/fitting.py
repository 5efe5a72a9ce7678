"""Fit a study, and open a saved fit."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from gmmm.api import planning
from gmmm.api.breakdown import BreakdownResult, breakdown
from gmmm.api.explanation import ExplanationResult, explain
from gmmm.api.precompilation import precompile_outputs
from gmmm.api.results import Names
from gmmm.config.model import SamplerSettings
from gmmm.config.study import Study, read_study
from gmmm.data.build import build_panel
from gmmm.data.findings import Finding, group_findings
from gmmm.errors import strip_escape_codes
from gmmm.fitting.pipeline import fit_panel
from gmmm.fitting.result import FitResult
from gmmm.fitting.tables import build_channel_table, build_contribution_table
from gmmm.formatting import write_json
from gmmm.options import check_level
from gmmm.planning.prediction import predict_from_table
from gmmm.reporting.blocks import Section
from gmmm.reporting.chart import Chart
from gmmm.reporting.notebook import NotebookDisplay
from gmmm.reporting.pages.fit.context import ReportContext
from gmmm.reporting.pages.fit.report import FitReport
from gmmm.storage.fit_store import read_fit, write_fit
from gmmm.storage.output_directory import (
    REPORT_FILE,
    replace_fit,
    require_replaceable_fit,
    update_fit,
)
from gmmm.tables import Source, read_settings

StudySource = str | Path | Mapping[str, Any] | Study


@dataclass(frozen=True, repr=False)
class Fit(NotebookDisplay):
    """A fitted study, fresh or loaded."""

    fitted: FitResult

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`."""
        return self.fitted.summary.to_dict()

    @property
    def passed(self) -> bool:
        """Whether it passed the sampler's gates and the checks on the fit as a whole."""
        return self.fitted.summary.passed

    @property
    def channels(self) -> pd.DataFrame:
        """Spend, contribution, ROI, marginal ROI and status, with a row for each channel."""
        return build_channel_table(self.fitted.summary)

    @property
    def contributions(self) -> pd.DataFrame:
        """The contents of `contributions.csv`."""
        return build_contribution_table(self.fitted)

    @cached_property
    def report(self) -> FitReport:
        return FitReport(ReportContext(self.fitted))

    @property
    def charts(self) -> dict[str, Chart]:
        """The report's charts by name. Each shows in a notebook, and saves as PNG or SVG."""
        return dict(self.report.exhibits.charts)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The report's tables by name, with the numbers behind every chart."""
        return {name: table.copy() for name, table in self.report.exhibits.tables.items()}

    def to_excel(self, path: str | Path) -> Path:
        """Write every table to a sheet of one .xlsx workbook."""
        return self.report.write_excel(path)

    def plan(self, **options: Any) -> planning.Plan:
        """The best allocation of a budget. The options are those of `gmmm.plan`."""
        return planning.plan(self, **options)

    def breakdown(self, by: Names = (), **options: Any) -> BreakdownResult:
        """Contribution and ROI by period or market. The options are those of `gmmm.breakdown`."""
        return breakdown(self, by, **options)

    def explain(self, period: Any = None, against: Any = None, **options: Any) -> ExplanationResult:
        """The drivers of a change between periods. The options are those of `gmmm.explain`."""
        return explain(self, period, against, **options)

    def predict(
        self, data: Source | None = None, *, interval: float = 0.95, draws: int = 1000
    ) -> pd.DataFrame:
        """The outcome by period and market, for past or future inputs in the study's columns.

        `lower` and `upper` include noise; `expected_lower` and `expected_upper` bound the `mean`.
        """
        check_level(interval)
        return predict_from_table(self.fitted, data, interval, draws)

    def save(self, out: str | Path) -> Path:
        """Write the output directory. It may replace an earlier fit, and nothing else."""
        return save_fit(self, Path(out), {}, ())

    def build_blocks(self) -> list[Section]:
        return self.report.build_notebook_blocks()

    def __repr__(self) -> str:
        return self.channels[["spend", "contribution", "roi", "marginal_roi", "status"]].to_string()


def fit(
    study: StudySource,
    out: str | Path | None = None,
    *,
    data: Source | None = None,
    interval: float = 0.95,
    seed: int | None = None,
    progress: bool = True,
) -> Fit:
    """Fit a study: its TOML file, or a mapping of the same shape with frames in place of files.

    `data` replaces the study's main table, and `seed` its sampler's seed. With `out`,
    the output directory is written. A fit that failed its gates is returned too: see `Fit.passed`.
    """
    if out is not None:
        require_replaceable_fit(Path(out))
    result = fit_study(load_study(study, data, seed), interval, progress, will_save=out is not None)
    if out is not None:
        result.save(out)
    return result


def fit_study(study: Study, interval: float, progress: bool, will_save: bool) -> Fit:
    """With `will_save`, the report's functions are compiled while the sampler runs."""
    fitted = fit_panel(
        study,
        build_panel(study),
        interval=interval,
        progress=progress,
        on_findings=_print_warnings if progress else None,
        precompile=precompile_outputs if will_save else None,
    )
    return Fit(fitted)


def save_fit(
    fit: Fit,
    output_directory: Path,
    attachments: Mapping[str, Mapping[str, Any]],
    extra_sections: Sequence[Section],
) -> Path:
    """Write the fit, its `attachments` by file name, and a report with `extra_sections`.

    The report is written last, so that its failure cannot lose the fit.
    """
    with replace_fit(output_directory) as temporary_directory:
        write_fit(fit.fitted, temporary_directory)
        for name, summary in attachments.items():
            write_json(summary, temporary_directory / name)
    try:
        with update_fit(output_directory) as temporary_directory:
            fit.report.write_staged(temporary_directory / REPORT_FILE, extra_sections)
    except BaseException as error:
        error.add_note(
            f"The fit is saved. To write its report, run: gmmm report {output_directory}"
        )
        raise
    return output_directory


def load(folder: str | Path) -> Fit:
    """Open a saved fit."""
    return Fit(read_fit(Path(folder)))


def load_study(source: StudySource, data: Source | None = None, seed: int | None = None) -> Study:
    if isinstance(data, str | Path):
        data = Path(data).absolute()  # not relative to the study file
    if data is not None and isinstance(source, Mapping):
        source = {**source, "data": {**source.get("data", {}), "file": data}}
    study = read_study(source)
    if data is not None:
        study = study.model_copy(update={"data": study.data.model_copy(update={"file": data})})
    if seed is not None:
        sampler = read_settings(study.sampler.model_dump() | {"seed": seed}, SamplerSettings)
        study = study.model_copy(update={"sampler": sampler})
    return study


def _print_warnings(findings: Iterable[Finding]) -> None:
    for group in group_findings(x for x in findings if x.severity != "note"):
        print(strip_escape_codes(f"Warning: {group.text}"), file=sys.stderr)
