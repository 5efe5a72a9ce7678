"""The results of `validate`, `plant_effects`, `select`, `compare` and `prior_predictive`."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd

from gmmm.api.fitting import Fit
from gmmm.formatting import to_plain_data, write_json
from gmmm.reporting.blocks import Block, Section
from gmmm.reporting.html import write_page
from gmmm.reporting.notebook import NotebookDisplay
from gmmm.reporting.pages.validation import comparison, priors, selection, validation
from gmmm.storage.output_directory import require_replaceable, write_outputs
from gmmm.validation import records
from gmmm.validation.frames import build_candidates_frame, build_frame, build_metrics_frame


@dataclass(frozen=True, eq=False, repr=False)
class Result[S: records.Summary](NotebookDisplay):
    record: S

    name: ClassVar[str]  # the stem of its files
    command: ClassVar[str]
    title: ClassVar[str]

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        return to_plain_data(self.record)

    @property
    @abstractmethod
    def sections(self) -> list[Section]: ...

    @property
    @abstractmethod
    def channels(self) -> pd.DataFrame: ...

    def save(self, out: str | Path) -> Path:
        """Write the summary and the report into the directory `out`; return the report's path."""
        with write_outputs(out, self.command, prune=False) as staging:
            write_json(self.summary, staging / f"{self.name}.json")
            write_page(staging / f"{self.name}.html", self.title, "", self.sections)
        return Path(out, f"{self.name}.html")

    @classmethod
    def require_savable(cls, out: str | Path) -> None:
        require_replaceable(out, cls.command, (f"{cls.name}.json", f"{cls.name}.html"))

    def save_if_requested(self, out: str | Path | None) -> Self:
        if out is not None:
            self.save(out)
        return self

    def __repr__(self) -> str:
        return self.channels.to_string()

    def build_blocks(self) -> Iterable[Section | Block]:
        return self.sections


@dataclass(frozen=True, eq=False, repr=False)
class Recovery[S: records.RecoverySummary = records.RecoverySummary](Result[S]):
    fit: Fit | None = None  # the tested fit with its statuses updated; None for a study

    name, command, title = "recovery", "validate", validation.RECOVERY_TITLE

    @property
    def sections(self) -> list[Section]:
        return validation.build_recovery_sections(self.record)

    @property
    def channels(self) -> pd.DataFrame:
        """Each channel's error and coverage in parameter recovery."""
        return build_frame(self.record.planted.channels if self.record.planted else {})

    @property
    def placebos(self) -> pd.DataFrame:
        runs = self.record.placebo.runs if self.record.placebo else []
        return build_frame({str(number): run for number, run in enumerate(runs, 1)}, "run")


class Validation(Recovery[records.ValidationSummary]):
    name, command, title = "validation", "validate", "Validation"

    @property
    def sections(self) -> list[Section]:
        return validation.build_validation_sections(self.record)

    @property
    def metrics(self) -> pd.DataFrame:
        """The scores of the model and the benchmarks, by split and scope."""
        return build_metrics_frame(self.record)

    @property
    def stability(self) -> pd.DataFrame:
        """Each ROI in each fold."""
        return build_frame(self.record.stability)

    @property
    def sensitivity(self) -> pd.DataFrame:
        """Each channel's share and ROI under the study's priors and the widened ones."""
        return build_frame(self.record.sensitivity.channels if self.record.sensitivity else {})


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Result[records.SelectionSummary]):
    fit: Fit | None = None  # the winner's; None if no candidate passed

    name, command, title = "selection", "select", "Model selection"

    @property
    def sections(self) -> list[Section]:
        return selection.build_selection_sections(self.record)

    @property
    def candidates(self) -> pd.DataFrame:
        return build_candidates_frame(self.record)

    @property
    def channels(self) -> pd.DataFrame:
        """Each channel's ROI under each accepted candidate."""
        return build_frame(self.record.agreement)

    @property
    def averaged_roi(self) -> pd.DataFrame:
        """Each channel's ROI, averaged over the accepted candidates."""
        return build_frame({name: {"roi": roi} for name, roi in self.record.averaged_roi.items()})

    def __repr__(self) -> str:
        return self.candidates.filter(["rank", "wmape", "coverage", "reasons"]).to_string()


class Comparison(Result[records.ComparisonSummary]):
    name, command, title = "comparison", "compare", "What the refresh changed"

    @property
    def sections(self) -> list[Section]:
        return comparison.build_comparison_sections(self.record)

    @property
    def channels(self) -> pd.DataFrame:
        return build_frame(self.record.channels)

    @property
    def plan(self) -> pd.DataFrame:
        return build_frame(self.record.plan.channels if self.record.plan else {})


class PriorCheck(Result[records.PriorSummary]):
    name, command, title = "priors", "priors", "Prior predictive check"

    @property
    def sections(self) -> list[Section]:
        return priors.build_prior_check_sections(self.record)

    @property
    def channels(self) -> pd.DataFrame:
        return build_frame(self.record.channels)
