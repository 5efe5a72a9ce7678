"""Simulated studies with known truth, and comparisons of estimators over many of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from gmmm.errors import InputError, suggest_name
from gmmm.formatting import to_json, to_plain_data, write_json
from gmmm.options import check_level, to_list
from gmmm.replication.runner import ReplicationConfig, ReplicationSummary, run_comparison
from gmmm.replication.studies import MEASUREMENT_DRAWS, PANEL_METHODS, choose_study
from gmmm.reporting.blocks import Block, Code, Section
from gmmm.reporting.notebook import NotebookDisplay
from gmmm.reporting.pages.replication import build_replication_summary
from gmmm.simulation.dataset import simulate_dataset
from gmmm.simulation.designs import AnswerCounts, choose_design
from gmmm.simulation.tables import build_study, build_tables, build_truth
from gmmm.storage.output_directory import require_replaceable, write_output, write_outputs
from gmmm.tables import Source, read_table, write_csv

_MAX_REPLICATIONS, _MAX_MEASUREMENT_DRAWS = 10_000, 1000


@dataclass(frozen=True)
class Simulation(NotebookDisplay):
    study: dict[str, Any]  # with its tables inside, ready for `gmmm.fit`
    truth: dict[str, Any]  # totals over all markets and periods
    file: Path | None  # the study file, if one was written

    def build_blocks(self) -> Iterable[Section | Block]:
        return [Code(to_json(self.truth), "The simulated true effects")]


@dataclass(frozen=True, repr=False)
class Replication(NotebookDisplay):
    record: ReplicationSummary

    @property
    def summary(self) -> dict[str, Any]:
        """The output of `--json`."""
        return to_plain_data(self.record)

    @property
    def table(self) -> pd.DataFrame:
        """The GEO effect's metrics, with a row for each condition and method."""
        return self.record.tabulate_effects()

    def __repr__(self) -> str:
        return self.table.to_string()

    def build_blocks(self) -> Iterable[Section | Block]:
        return build_replication_summary(self.record)


def simulate(
    design: str = "controlled",
    out: str | Path | None = None,
    *,
    answers: int | None = None,
    noise: float | None = None,
    collected: Source | None = None,
    paper: bool = False,
    seed: int = 0,
) -> Simulation:
    """Simulate one dataset. With `out`, write its tables, study.toml and truth.json there.

    `collected` is a table of your own answers to draw mention rates from. With `paper`, the study
    asks for the paper's measurement models, baseline and priors in place of the defaults.
    """
    _check_range("seed", seed, 0, 2**63)
    chosen = choose_design(design, answers, noise)
    if collected is not None:
        chosen = replace(chosen, collected=True, counts=_read_counts(collected))
    dataset = simulate_dataset(chosen, seed)
    tables, truth = build_tables(dataset), to_plain_data(build_truth(dataset))
    study = build_study(dataset, tables, paper)
    if out is None:
        return Simulation(study, truth, None)
    names = {name: f"{name}.csv" for name in tables}
    with write_outputs(out, "simulate") as staging:
        study_text = tomli_w.dumps(build_study(dataset, names, paper))
        (staging / "study.toml").write_text(study_text, encoding="utf-8")
        write_json(truth, staging / "truth.json")
        for name, table in tables.items():
            write_csv(table, staging / names[name])
    return Simulation(study, truth, Path(out, "study.toml"))


def replicate(
    study: str = "transforms",
    out: str | Path | None = None,
    *,
    replications: int | None = None,
    conditions: Sequence[str] | str = (),
    methods: Sequence[str] | str = (),
    measurement_draws: int | None = None,
    collected: Source | None = None,
    quick: bool = False,
    seed: int = 0,
    interval: float = 0.95,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Replication:
    """Compare estimators over synthetic datasets. `docs/replication.md` lists the studies.

    With `out`, finished replications are kept there, and a second call resumes from them.
    `quick` gives each sampled fit two short chains that are not extended on a convergence failure.
    """
    comparison = choose_study(study)
    count = comparison.replications if replications is None else replications
    check_level(interval)
    _check_range("replications", count, 2, _MAX_REPLICATIONS)
    _check_range("seed", seed, 0, 2**63)
    if methods and not comparison.methods:
        raise InputError(f"the study {study!r} has its own methods; leave them out")
    chosen = _validate_names("method", methods, PANEL_METHODS) or list(comparison.methods)
    crossed = comparison.crossed or "cut" in chosen or "cut-doubled" in chosen
    draw_count = MEASUREMENT_DRAWS if measurement_draws is None and crossed else measurement_draws
    if draw_count is not None:
        _check_range("measurement_draws", draw_count, 2, _MAX_MEASUREMENT_DRAWS)
    names = _validate_names("condition", conditions, comparison.conditions) or list(
        comparison.conditions
    )
    counts = None if collected is None else _read_counts(collected)
    summary_name = f"{study}.replication.json"
    if out is not None:
        require_replaceable(out, "replicate", [summary_name])
    summary = run_comparison(
        ReplicationConfig(study, tuple(chosen), draw_count, counts, quick, seed, interval),
        names,
        count,
        None if out is None else Path(out, f"{study}.jobs.jsonl"),
        workers=workers,
        scheduler=scheduler,
        progress=progress,
    )
    if out is not None:
        with write_output(Path(out, summary_name), "replicate") as path:
            write_json(summary, path)
    return Replication(summary)


def _check_range(name: str, value: int, minimum: int, maximum: int) -> None:
    if not minimum <= value <= maximum:
        raise InputError(f"{name} is {value}; give a whole number from {minimum} to {maximum:,}")


def _validate_names(kind: str, names: Sequence[str] | str, known: Iterable[str]) -> list[str]:
    chosen = list(dict.fromkeys(to_list(names)))
    for name in chosen:
        if name not in known:
            raise InputError(f"there is no {kind} {name!r}. {suggest_name(name, known)}")
    return chosen


def _read_counts(source: Source) -> AnswerCounts:
    """Read each question's answers and mentions on the two systems with the most answers."""
    table = read_table(source, name="collected", expect=["question", "system", "mentions"])
    kinds: Any = dict.fromkeys(("question", "system", "language"), "label")
    rows = table.select(kinds | {"answers": "number", "mentions": "number"}, optional=["language"])
    if (is_invalid := ~rows["mentions"].between(0, rows["answers"])).any():
        cause = "mentions are not between 0 and the number of answers"
        raise InputError(table.format_error(rows.index[is_invalid], cause, "Correct the counts."))
    rows["group"] = pd.factorize(rows["language"], sort=True)[0] if "language" in rows else 0
    totals = rows.groupby(["group", "question", "system"])[["answers", "mentions"]].sum()
    systems = sorted(rows.groupby("system")["answers"].sum().nlargest(2).index)
    paired = pd.concat([totals.xs(name, level="system") for name in systems], axis=1, join="inner")
    if len(systems) < 2 or paired.empty:
        raise InputError("collected: no question was answered by two systems. Collect from both.")
    flat = paired.reset_index("group").to_numpy(int).tolist()
    return tuple((group, a, b, c, d) for group, a, b, c, d in flat)
