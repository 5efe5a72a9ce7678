"""Plan a budget and choose the next experiment, from a saved fit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gmmm.api.results import FitSource, Names, TableResult, check_margin, resolve_fit, to_names
from gmmm.data.units import get_units
from gmmm.errors import InputError, format_list
from gmmm.estimates import flatten_estimates
from gmmm.formatting import to_plain_data, write_json
from gmmm.options import check_level
from gmmm.planning.comparison import PlanComparison
from gmmm.planning.constraints import PlanConstraints, parse_amount
from gmmm.planning.horizon import DEFAULT_DRAW_COUNT, Horizon, build_horizon
from gmmm.planning.optimizer import Objective, ObjectiveKind
from gmmm.planning.planner import optimize_plan, score_plan
from gmmm.planning.proposal import read_proposal
from gmmm.planning.rollout import evaluate_rollout
from gmmm.planning.summary import PlanSummary, summarize_plan
from gmmm.reporting.blocks import Block, DataTable, Section
from gmmm.reporting.notebook import NotebookDisplay
from gmmm.reporting.pages.plan_text import build_plan_blocks
from gmmm.storage.output_directory import require_replaceable, write_outputs
from gmmm.tables import Source, write_csv

if TYPE_CHECKING:
    from gmmm.planning.experiment_ranking import ExperimentRanking


@dataclass(frozen=True, eq=False, repr=False)
class Plan(NotebookDisplay):
    """A plan compared with the current one."""

    record: PlanSummary
    comparison: PlanComparison

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        return to_plain_data(self.record)

    @property
    def channels(self) -> pd.DataFrame:
        """Current and planned spend, ROI and marginal ROI, with a row for each paid channel."""
        table = _tabulate_channels(self.record.channels)
        for name, frequency in table.pop("frequency").dropna().items():
            table.loc[name, ["frequency_current", "frequency_planned"]] = [
                *vars(frequency).values()
            ]
        return table

    @property
    def spend(self) -> pd.DataFrame:
        """Current and planned spend by period, market and channel."""
        return self.comparison.build_spend_table()

    @property
    def forecast(self) -> pd.DataFrame:
        """For each period, the spend on each channel, and the outcome, revenue and profit."""
        return self.comparison.build_forecast_table()

    def save(self, out: str | Path) -> Path:
        """Write plan.html, plan.xlsx, plan.json, plan-spend.csv and plan-forecast.csv."""
        from gmmm.reporting.excel import write_workbook  # these are slow to import
        from gmmm.reporting.pages.plan import write_plan_page

        channels, spend, forecast = self.channels.reset_index(), self.spend, self.forecast
        with write_outputs(out, "plan") as staging:
            write_csv(spend, staging / "plan-spend.csv")
            write_csv(forecast, staging / "plan-forecast.csv")
            write_json(self.summary, staging / "plan.json")
            write_plan_page(staging / "plan.html", self.record, spend, forecast)
            sheets = DataTable(channels, "Channels"), DataTable(forecast, "Forecast")
            write_workbook(staging / "plan.xlsx", sheets)
        return Path(out)

    def __repr__(self) -> str:
        return self.channels[["current", "planned", "change", "marginal_roi", "status"]].to_string()

    def build_blocks(self) -> Iterable[Section | Block]:
        return build_plan_blocks(self.record)


class RankingResult(TableResult["ExperimentRanking"]):
    record: ExperimentRanking

    def build_blocks(self) -> Iterable[Block]:
        from gmmm.reporting.pages.experiment_ranking import build_ranking_blocks

        return build_ranking_blocks(self.record)


def plan(
    fit: FitSource,
    *,
    budget: float | str | None = None,
    target_outcome: float | None = None,
    target_roi: float | None = None,
    target_marginal_roi: float | None = None,
    target_cpa: float | None = None,
    target_marginal_cpa: float | None = None,
    score: Source | None = None,
    period: Any = None,
    future: Source | None = None,
    bounds: float = 0.3,
    by: Names = (),
    limits: Mapping[str, Any] | None = None,
    fix: Names = (),
    free: Names = (),
    costs: Mapping[str, float | str] | None = None,
    frequency: bool = False,
    quantile: float | None = None,
    rollout: Names = (),
    rollout_cost: float | None = None,
    margin: float | None = None,
    interval: float = 0.95,
    draws: int = DEFAULT_DRAW_COUNT,
    out: str | Path | None = None,
) -> Plan:
    """The best split of a budget, by default of the last year's spend over the same periods.

    Give at most one of `budget`, a target, and `score`, a table of your own plan. `period` is
    "FROM:TO" or a pair of dates. `limits` maps a channel, group or market to (low, high), where
    an end is an amount, a change such as "+10%", or None. `costs` maps a channel to a factor.
    """
    check_level(interval)
    check_margin(margin)
    if out is not None:
        require_replaceable(out, "plan", ["plan.html"])
    targets: dict[ObjectiveKind, Any] = {
        "budget": budget,
        "outcome": target_outcome,
        "roi": target_roi,
        "marginal_roi": target_marginal_roi,
        "cpa": target_cpa,
        "marginal_cpa": target_marginal_cpa,
    }
    stated = {aim: target for aim, target in targets.items() if target is not None}
    if len(stated) + (score is not None) > 1:
        raise InputError("Give only one of --budget, a --target, and --score.")
    if rollout_cost is not None and not rollout:
        raise InputError("--rollout-cost needs --rollout, with the markets to launch in, or all.")
    splits = tuple(name.strip().lower() for name in to_names(by))
    constraints = PlanConstraints(bounds, splits, limits or {}, to_names(fix), to_names(free))
    fitted = resolve_fit(fit)
    if margin and get_units(fitted.study, fitted.panel).is_count:
        raise InputError(
            f"--margin needs an outcome in money, and {fitted.study.data.outcome} is a count. Set "
            "data.value_per_unit or data.outcome_type, or use --target-marginal-cpa."
        )
    if score is None:
        horizon = build_horizon(fitted, period, future, costs, draws)
        objective = _build_objective(horizon, stated, quantile)
        decision = optimize_plan(horizon, constraints, objective, frequency)
    else:
        options: dict[str, object] = {"--by": by, "--limit": limits, "--fix": fix, "--free": free}
        options |= {"--frequency": frequency, "--quantile": quantile}
        if unused := [option for option, value in options.items() if value]:
            raise InputError(f"--score takes a plan as it is. Leave out {format_list(unused)}.")
        proposal = read_proposal(fitted, score)
        horizon = build_horizon(fitted, period or proposal.period, future, costs, draws)
        objective, decision = Objective("score", None), score_plan(horizon, proposal)

    comparison = PlanComparison(horizon, decision.horizon, decision.spend, margin, interval)
    launch = None
    if markets := to_names(rollout):
        launch = evaluate_rollout(
            decision.horizon, decision.spend, markets, rollout_cost, margin, interval
        )
    result = Plan(summarize_plan(comparison, decision, objective, launch), comparison)
    if out is not None:
        result.save(out)
    return result


def next_test(
    fit: FitSource,
    *,
    test: int | None = None,
    cooldown: int | None = None,
    fraction: float = 0.5,
    spend_change: float | None = None,
    standard_error: float | None = None,
    bounds: float = 0.3,
    interval: float = 0.95,
) -> RankingResult:
    """Rank the paid channels by what a test of each would be worth to the budget plan.

    The test pauses a channel, or adds `spend_change` to it, in a `fraction` of the markets.
    Lengths count periods. `test` defaults to the shortest of 4, 8 and 13 weeks that can detect an
    effect, and `cooldown` to 2 weeks. The `standard_error` of the total lift is predicted from
    the data unless given. `bounds` is that of the later plan.
    """
    from gmmm.planning.experiment_forecast import ExperimentSettings
    from gmmm.planning.experiment_ranking import rank_experiments

    check_level(interval)
    settings = ExperimentSettings(test, cooldown, fraction, spend_change, standard_error)
    horizon = build_horizon(resolve_fit(fit))
    ranking = rank_experiments(horizon, settings, PlanConstraints(bounds).bounds, interval)
    return RankingResult(ranking, _tabulate_channels(ranking.channels), "experiment next")


def _build_objective(
    horizon: Horizon, stated: Mapping[ObjectiveKind, Any], quantile: float | None
) -> Objective:
    current = float(horizon.sum_over_window(horizon.inputs.spend).sum())
    aim: ObjectiveKind = next(iter(stated), "budget")
    target = stated.get(aim, current)
    target = parse_amount(target, current, "--budget") if aim == "budget" else target
    return Objective(aim, target, quantile)


def _tabulate_channels(channels: Mapping[str, Any]) -> pd.DataFrame:
    return flatten_estimates(channels.values()).set_axis(pd.Index(list(channels), name="channel"))
