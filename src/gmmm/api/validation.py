"""Validate a study, select its model, and check its priors."""

from dataclasses import replace
from pathlib import Path

from gmmm.api.fitting import Fit, StudySource, load, load_study, save_fit
from gmmm.api.report import report
from gmmm.api.validation_results import (
    PriorCheck,
    Recovery,
    Selection,
    Validation,
)
from gmmm.config.study import Study
from gmmm.config.validation import ValidationSettings
from gmmm.data.build import build_panel
from gmmm.data.checks.result import check_panel
from gmmm.data.panel import Panel
from gmmm.errors import InputError, format_list
from gmmm.formatting import write_json
from gmmm.options import check_level
from gmmm.storage.output_directory import (
    SELECTION_FILE,
    SUMMARY_FILE,
    VALIDATION_FILE,
    contains_fit,
    require_replaceable_fit,
    update_fit,
)
from gmmm.tables import Source, read_settings
from gmmm.validation.changes import has_same_data, list_changed_settings
from gmmm.validation.priors import check_priors
from gmmm.validation.records import RecoverySummary
from gmmm.validation.refits import JobRunner, make_refit_study, refit_panel
from gmmm.validation.selection import select_model
from gmmm.validation.statuses import apply_failures
from gmmm.validation.validate import run_recovery_tests, validate_panel

Subject = StudySource | Fit  # a path may be a study's file or a fit's directory


def validate(
    study: Subject,
    out: str | Path | None = None,
    *,
    data: Source | None = None,
    replications: int | None = None,
    interval: float = 0.95,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Validation:
    """Backtest a study or a fit, and check its attribution.

    If `out` holds a fit of the same study, its statuses and its report are updated.
    """
    settings, panel, fit = _load_subject(study, data, seed, interval, replications)
    is_fit_directory = out is not None and contains_fit(Path(out))
    if out is not None and is_fit_directory:
        fit = load(out)
        _require_same_study(fit, out, settings, panel)
    elif out is not None:
        Validation.require_savable(out)
    runner = JobRunner(workers, scheduler, progress)
    summary = validate_panel(settings, panel, interval, runner)
    result = Validation(summary, _update_statuses(fit, summary))
    if out is not None and is_fit_directory and result.fit:
        with update_fit(Path(out)) as staging:
            write_json(result.fit.summary, staging / SUMMARY_FILE)
            write_json(result.summary, staging / VALIDATION_FILE)
        report(out)
    elif out is not None:
        result.save(out)
    return result


def plant_effects(
    study: Subject,
    out: str | Path | None = None,
    *,
    data: Source | None = None,
    replications: int | None = None,
    interval: float = 0.95,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Recovery:
    """Run only the parameter recovery and placebo test of `validate`, on all the data."""
    settings, panel, fit = _load_subject(study, data, seed, interval, replications)
    if out is not None:
        Recovery.require_savable(out)
    base = refit_panel(make_refit_study(settings), panel, interval)
    summary = run_recovery_tests(base, interval, JobRunner(workers, scheduler, progress))
    return Recovery(summary, _update_statuses(fit, summary)).save_if_requested(out)


def select(
    study: Subject,
    out: str | Path | None = None,
    *,
    data: Source | None = None,
    interval: float = 0.95,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Selection:
    """Select among candidate models, and refit the winner to all the data.

    The winner's fit is saved in `out`. If no candidate passes, nothing is written.
    """
    if out is not None:
        require_replaceable_fit(Path(out))
    settings, panel, _ = _load_subject(study, data, seed, interval)
    summary, fitted = select_model(
        settings, panel, interval, JobRunner(workers, scheduler, progress)
    )
    fit = Fit(fitted) if fitted else None
    result = Selection(summary, fit)
    if fit and out is not None:
        save_fit(fit, Path(out), {SELECTION_FILE: result.summary}, result.sections)
    return result


def prior_predictive(
    study: Subject,
    out: str | Path | None = None,
    *,
    data: Source | None = None,
    interval: float = 0.95,
    seed: int | None = None,
) -> PriorCheck:
    """Draw ROIs, shares and outcomes from the priors alone."""
    if out is not None:
        PriorCheck.require_savable(out)
    settings, panel, _ = _load_subject(study, data, seed, interval)
    summary = check_priors(settings, panel, interval)
    return PriorCheck(summary).save_if_requested(out)


def _load_subject(
    subject: Subject,
    data: Source | None,
    seed: int | None,
    interval: float,
    replications: int | None = None,
) -> tuple[Study, Panel, Fit | None]:
    check_level(interval)
    if isinstance(subject, str | Path) and Path(subject).is_dir():
        subject = load(subject)
    if isinstance(subject, Fit):
        if data is not None:
            raise InputError("A fit holds its own data. Give the study to use other data.")
        study, panel = load_study(subject.fitted.study, seed=seed), subject.fitted.panel
    else:
        study = load_study(subject, data, seed)
        panel = build_panel(study)
    if failures := [
        x.message for x in check_panel(study, panel).findings if x.severity == "failure"
    ]:
        raise InputError("\n".join(failures))
    if replications is not None:
        values = dict(study.validation) | {"replications": replications}
        study = study.model_copy(update={"validation": read_settings(values, ValidationSettings)})
    return study, panel, subject if isinstance(subject, Fit) else None


def _update_statuses(fit: Fit | None, results: RecoverySummary) -> Fit | None:
    if fit is None:
        return None
    summary = apply_failures(fit.fitted.summary, results.failed_channels)
    return Fit(replace(fit.fitted, summary=summary))


def _require_same_study(fit: Fit, directory: str | Path, study: Study, panel: Panel) -> None:
    """Refuse to attach one model's validation to another model's fit."""
    fitted = fit.fitted
    changes = [x.key for x in list_changed_settings(fitted.study, study)]
    changes = [key for key in changes if not key.startswith("sampler.")]
    if not has_same_data(fitted.panel, panel):
        changes.append("the data")
    if changes:
        raise InputError(
            f"{directory}: its fit differs from this study in {format_list(changes)}. Fit the "
            f"study again, run `gmmm validate {directory}`, or name another directory."
        )
