import os
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from option_datasets import CHANNELS, simulate_dataset

import gmmm
from gmmm.config.study import read_study
from gmmm.data.build import build_panel
from gmmm.model.response import compute_contrast, compute_response


def fit_dataset(dataset, frame=None, **changes):
    return gmmm.fit(dataset.study | changes, data=frame, progress=False)


@pytest.fixture(scope="module")
def dataset():
    dataset = simulate_dataset(markets=3, periods=104, model={"history": "steady"})
    dataset.frame["margin"] = np.random.default_rng(0).uniform(1, 3, len(dataset.frame))
    dataset.study["data"]["value_per_unit"] = "margin"
    return dataset


@pytest.fixture(scope="module")
def fit(dataset):
    return fit_dataset(dataset)


def test_default_fit_converges_and_recovers_contributions(dataset, fit):
    sampler = fit.summary["sampler"]
    assert sampler["passed"] and sampler["chains"] == 4 and sampler["divergences"] == 0
    assert (
        sampler["max_rhat"] <= 1.01 and sampler["min_ess"] >= 200 and sampler["min_roi_ess"] >= 400
    )
    for name, expected in dataset.contribution.items():
        draws = fit.fitted.effects.totals.contribution[..., CHANNELS.index(name)]
        assert abs(draws.mean() - expected) < 3 * draws.std() < 0.5 * expected


def test_roi_times_spend_is_the_valued_contribution_in_every_draw(dataset, fit):
    effects, frame = fit.fitted.effects, dataset.frame
    for index, name in enumerate(CHANNELS):
        expected_roi = (
            fit.fitted.draws["media_effect"][..., index]
            * (frame.y @ frame.margin)
            / frame[name].sum()
        )
        assert effects.compute_roi(name) == pytest.approx(expected_roi, rel=1e-4)
        assert effects.compute_roi(name) * frame[name].sum() == pytest.approx(
            effects.totals.value[..., index]
        )


def test_effects_are_differences_of_the_response(dataset, fit):
    model, effects = fit.fitted.model, fit.fitted.effects
    first = {name: values[0, 0] for name, values in fit.fitted.draws.items()}
    margin, outcome = dataset.frame.margin.to_numpy().reshape(3, -1), jax.jit(compute_response)

    def scale_tv(factor):
        return replace(
            model.inputs, exposure=model.inputs.exposure * np.float32([factor, 1, 1])[:, None, None]
        )

    actual, without, more, double = (
        np.asarray(outcome(model.design, first, scale_tv(x)), float) for x in (1, 0, 1.01, 2)
    )
    assert effects.cell_draws[0, -1] == pytest.approx(actual, rel=1e-5)
    assert effects.cell_draws[0, 0] == pytest.approx(actual - without, abs=0.05)
    alone = jax.jit(compute_contrast)(model.design, first, model.inputs, scale_tv(0))[0]
    assert np.asarray(alone) == pytest.approx(actual - without, abs=0.05)
    marginal = ((more - actual) * margin).sum() / (0.01 * dataset.frame.tv.sum())
    assert effects.compute_marginal_roi("tv")[0, 0] == pytest.approx(marginal, rel=2e-3)
    assert double.sum() - actual.sum() > 0.2 * (actual - without).sum()


def test_row_order_and_the_index_change_nothing(dataset, fit):
    shuffled = dataset.frame.sample(frac=1, random_state=0)
    assert fit_dataset(dataset, shuffled).summary["channels"] == fit.summary["channels"]


def test_units_change_no_conclusion(dataset, fit):
    frame = dataset.frame.assign(y=dataset.frame.y * 1e6, weather=dataset.frame.weather * 1.8 + 32)
    frame[list(CHANNELS)] *= 1e-3
    other = fit_dataset(dataset, frame).summary["channels"]
    for name, channel in fit.summary["channels"].items():
        width = channel["roi"]["upper"] - channel["roi"]["lower"]
        rescaled = {key: value / 1e9 for key, value in other[name]["roi"].items()}
        assert rescaled == pytest.approx(channel["roi"], abs=0.1 * width)
        assert other[name]["status"] == channel["status"]


def test_fixed_priors_hold_in_every_draw_and_are_reported(dataset):
    prior = {"roi": {"fixed": 2.5}, "half_life": "exactly 2 weeks", "source": "A lift study"}
    channels = dataset.study["channels"] | {
        "tv": {"spend": "tv", "prior": prior | {"valid_until": "2022-06-01"}}
    }
    summary = fit_dataset(dataset, channels=channels).summary
    tv = summary["channels"]["tv"]
    assert summary["passed"]
    assert list(tv["roi"].values()) == pytest.approx([2.5] * 3, rel=1e-4)
    assert list(tv["half_life_weeks"].values()) == pytest.approx([2] * 3, rel=1e-4)
    assert tv["prior"]["source"] == "A lift study" and tv["prior"]["expired"]


def test_degenerate_channels_and_outcomes_give_finite_results(dataset, capsys):
    frame = dataset.frame.assign(
        social=0.0, weather=1.0, y=dataset.frame.y - dataset.frame.y.median()
    )
    frame.loc[frame.market == 0, "search"] = 0
    frame.loc[[5, 6, 150], "y"] = np.nan
    fit = gmmm.fit(dataset.study | {"sampler": {"max_draws": 300}}, data=frame)
    warnings = capsys.readouterr().err
    assert "social" in warnings and "weather" in warnings
    social = fit.summary["channels"]["social"]
    assert (social["status"], social["roi"], social["contribution"]["upper"]) == (
        "not-identified",
        None,
        0,
    )
    table = fit.contributions
    assert np.isfinite(table[["mean", "lower", "upper"]]).all(axis=None)
    assert not table.query("channel == 'search' and market == '0'")["upper"].any()


def test_zeros_before_a_market_opened_are_not_credited_to_its_launch(dataset, fit):
    frame = dataset.frame.copy()
    frame.loc[:39, ["y", *CHANNELS]] = 0
    late = fit_dataset(dataset, frame)
    assert "not-trading" in [finding["code"] for finding in late.summary["findings"]]
    assert late.channels.roi.to_numpy() == pytest.approx(fit.channels.roi.to_numpy(), rel=0.25)
    assert late.contributions.query("market == '0'").date.min() == frame.date[40]
    assert late.summary["totals"]["fitted"]["mean"] == pytest.approx(frame.y.sum(), rel=0.01)
    quarters = late.breakdown(by="quarter").table.query("channel == 'tv'")
    assert quarters.contribution.sum() == pytest.approx(late.channels.contribution["tv"], rel=0.05)


def test_scattered_zeros_are_outcomes(dataset):
    frame = dataset.frame.copy()
    frame.loc[frame.index % 5 < 3, "y"] = 0
    assert build_panel(
        read_study(dataset.study | {"data": dataset.study["data"] | {"file": frame}})
    ).observed.all()


def test_a_net_outcome_has_the_same_roi(dataset, fit):
    net = dataset.frame.y - dataset.frame.groupby("market").y.transform("mean")
    actual = fit_dataset(dataset, dataset.frame.assign(y=net)).channels.roi
    assert actual.to_numpy() == pytest.approx(fit.channels.roi.to_numpy(), rel=0.2)


def test_leading_rows_are_history_and_their_carryover_is_baseline():
    dataset = simulate_dataset()
    frame = dataset.frame.copy()
    frame.loc[:9, "y"], frame.loc[9, "tv"], frame.loc[10:, "tv"] = (
        np.nan,
        5e3,
        frame.tv.where(frame.index > 29, 0),
    )
    fit = fit_dataset(dataset, frame, sampler={"max_draws": 300})
    tv = fit.contributions.query("channel == 'tv'")
    assert tv.date.iloc[0] == pd.Timestamp(frame.date[10])
    assert tv.upper.iloc[:20].abs().max() < 1e-6 * tv.upper.max()  # float32 rounding
    assert fit.summary["channels"]["tv"]["spend"] == pytest.approx(frame.tv[10:].sum())
    expected_value = fit.fitted.draws["media_effect"][..., 0] * frame.y.sum()
    assert fit.fitted.effects.totals.value[..., 0] == pytest.approx(expected_value, rel=1e-4)


def test_a_window_limits_the_results_and_not_the_fit(dataset, fit):
    part = fit_dataset(dataset, model=dataset.study["model"] | {"window": "2023-01-02:2023-06-25"})
    inside = fit.contributions.query("'2023-01-02' <= date <= '2023-06-25' and channel == 'tv'")
    assert part.summary["window"]["periods"] == 25
    assert part.summary["channels"]["tv"]["contribution"]["mean"] == pytest.approx(
        inside["mean"].sum(), rel=0.01
    )


def test_a_public_dataset_passes_with_default_settings(monkeypatch):
    if not os.environ.get("GMMM_REFERENCE_DATA"):
        pytest.skip("GMMM_REFERENCE_DATA is not set")
    monkeypatch.setattr(sys, "path", [str(Path(__file__).parents[2] / "benchmarks"), *sys.path])
    from datasets import build_study

    summary = gmmm.fit(build_study("robyn_dt_simulated_weekly"), progress=False).summary
    assert summary["passed"] and summary["totals"]["media_share"]["upper"] < 0.65
