"""Feedback from demand to spend, the demand index, baseline events and effects of zero."""

import jax
import numpy as np
import pytest
from national_advertiser import simulate_advertiser, with_frame
from numpyro import handlers
from scipy.integrate import cumulative_trapezoid

import gmmm
from gmmm.config.study import read_study
from gmmm.data.build import build_panel
from gmmm.errors import InputError
from gmmm.model.build import build_model
from gmmm.model.demand import compute_log_demand
from gmmm.model.feedback import _decorrelate
from gmmm.model.media_priors import (
    EFFECT_SITE,
    invert_gates,
    sample_media_effects,
    sample_prior_multiples,
)
from gmmm.model.reparameterization import sample_uniform
from gmmm.model.response import standardize_controls
from gmmm.model.time_basis import extend_time_basis
from gmmm.model.transforms import apply_transforms

SHORT_SAMPLER = {"chains": 2, "draws": 400, "max_draws": 400}
WEEKS = np.arange(156)


def build(study, training=None):
    settings = read_study(study)
    return build_model(settings, build_panel(settings), training)


def edit_frame(study, **columns):
    return with_frame(study, study["data"]["file"].assign(**columns))


def simulate_commission(seed):
    """`social` has no effect, and is paid 3% of each week's sales."""
    study, truth = simulate_advertiser(seed, lifts=(0.3, 0.25, 0))
    return edit_frame(study, social=lambda x: 0.03 * x.sales), truth


def fit_channels(study):
    return gmmm.fit(study | {"sampler": SHORT_SAMPLER}, progress=False).summary["channels"]


def test_commission_is_not_credited_and_leaves_other_channels_their_effect():
    study, truth = simulate_commission(1)
    channels = fit_channels(study)
    social = channels["social"]
    assert social["roi"]["lower"] == 0
    assert social["roi"]["mean"] < 0.25 / 0.03  # a regression gives 1 / 0.03
    assert social["status"] == "prior-driven"
    assert "follows-demand" in social["flags"]
    for name in ("tv", "search"):
        estimate = channels[name]["contribution"]
        assert estimate["lower"] < truth[name].sum() < estimate["upper"]
        assert estimate["mean"] == pytest.approx(truth[name].sum(), rel=0.5)


def test_harmful_channel_has_no_material_effect_and_a_negative_signed_roi():
    study, _ = simulate_advertiser(2, lifts=(0.3, 0.25, -0.15))
    channels = fit_channels(study)
    social = channels["social"]
    assert social["roi"]["lower"] == 0
    assert social["material_effect_probability"] < 0.05
    assert social["signed_roi"]["upper"] < 0
    assert social["status"] == "prior-driven"
    assert "possible-harm" in social["flags"]
    assert channels["tv"]["material_effect_probability"] == 1
    assert "possible-harm" not in channels["tv"]["flags"]


@pytest.mark.parametrize("seed", range(4))
def test_feedback_is_detected_only_in_the_channel_that_has_it(seed):
    study, _ = simulate_advertiser(seed, lifts=(0.3, 0.25, 0))
    assert build(study).feedback.probability.max() < 0.5
    rng = np.random.default_rng(seed)
    demand = rng.normal(0, 0.06, len(WEEKS))
    auction = 40 * np.exp(1.2 * demand + rng.normal(0, 0.05, len(WEEKS)))
    study = edit_frame(study, sales=lambda x: x.sales * np.exp(demand), social=auction)
    tv, search, social = build(study).feedback.probability
    assert max(tv, search) < 0.8 < social  # the threshold of the warning


def test_follows_demand_overrides_the_data():
    study, _ = simulate_commission(1)
    stated = {"tv": False, "search": False, "social": True}
    channels = {name: {"spend": name, "follows_demand": x} for name, x in stated.items()}
    feedback = build(study | {"channels": channels}).feedback
    np.testing.assert_allclose(feedback.probability, [0, 0, 1], atol=1e-6)
    assert (feedback.sum_squares > 1e-6).sum() == 4  # the bands of one channel
    channels["social"]["follows_demand"] = False
    assert build(study | {"channels": channels}).feedback is None


def test_flights_at_a_constant_level_have_no_control_function():
    study, _ = simulate_advertiser(1, edit=lambda spend, _: {"tv": 60.0 * (spend["tv"] > 0)})
    assert (build(study).feedback.sum_squares > 1e-6).sum() == 8  # the other channels' bands


def test_terms_of_rounding_errors_do_not_condition_the_sampler():
    def flatten_spend(spend, _):
        return {name: 60.1 * (x > np.median(x)) for name, x in spend.items()}

    feedback = build(simulate_advertiser(1, edit=flatten_spend)[0]).feedback
    assert feedback.estimate_variance.min() > 100


def test_held_out_outcomes_do_not_reach_the_model():
    study, _ = simulate_commission(3)
    training = (WEEKS < 130)[None]
    changed = edit_frame(study, sales=lambda x: x.sales * np.where(training[0], 1, 3))
    jax.tree.map(np.testing.assert_array_equal, build(study, training), build(changed, training))


@pytest.mark.parametrize("seed", range(3))
def test_lockdown_is_two_level_shifts_even_if_spend_is_cut_with_it(seed):
    factor = np.where((WEEKS >= 60) & (WEEKS < 88), 0.55, 1)
    study, _ = simulate_advertiser(seed)
    events = build(study).design.time_basis.events
    assert not events.shifts.any()
    assert not events.peaks.any()
    study = edit_frame(study, sales=lambda x: x.sales * factor, search=lambda x: x.search * factor)
    assert {60, 88} <= set(build(study).design.time_basis.events.shifts)


def test_single_launch_is_a_level_shift():
    study, _ = simulate_advertiser(0)
    study = edit_frame(study, social=60.0 * (WEEKS >= 150))
    assert 150 in build(study).design.time_basis.events.shifts


def test_yearly_peak_is_selected_and_repeats_but_a_single_spike_is_not():
    study, _ = simulate_advertiser(0)
    spike = edit_frame(study, sales=lambda x: x.sales * (1 + (WEEKS == 46)))
    assert not build(spike).design.time_basis.events.peaks.any()
    factor = 1 + (WEEKS % 52 == 46)
    study = edit_frame(study, sales=lambda x: x.sales * factor, social=lambda x: 9 + 90 * factor)
    settings = read_study(study)
    grid = build_panel(settings).grid.extend_periods(52)
    time_basis = extend_time_basis(build(study).design.time_basis, settings.model, grid)
    first_peak = time_basis.basis[:, time_basis.variances["peak"].argmax()]
    assert np.flatnonzero(first_peak > 0.1).tolist() == [46, 98, 150, 202]


def test_two_spikes_close_together_are_no_level_shift():
    study, _ = simulate_advertiser(0)
    spikes = edit_frame(study, sales=lambda x: x.sales * (1 + np.isin(WEEKS, (73, 75))))
    assert not build(spikes).design.time_basis.events.shifts.any()


def test_a_peak_has_its_own_size_in_each_year():
    study, _ = simulate_advertiser(0)
    peak = (WEEKS % 52 == 46) * np.array([0.6, 1.5, 1.0])[WEEKS // 52]
    time_basis = build(edit_frame(study, sales=lambda x: x.sales * (1 + peak))).design.time_basis
    fixed = time_basis.basis[:, : time_basis.fixed_column_count]
    assert fixed @ (fixed.T @ peak) == pytest.approx(peak, abs=1e-4)


def test_irregular_spikes_in_the_same_weeks_leave_the_basis_full_rank():
    study, _ = simulate_advertiser(0)
    for seed in range(8):
        rng = np.random.default_rng(seed)
        factor = 1 + (abs(WEEKS % 52 - 44) < 3) * rng.exponential(1, len(WEEKS)) ** 2
        time_basis = build(
            edit_frame(study, sales=study["data"]["file"].sales * factor)
        ).design.time_basis
        peaks = time_basis.events.peaks[time_basis.events.peaks[:, 1] > 0]
        assert len(np.unique(peaks, axis=0)) == len(peaks)
        assert np.abs(time_basis.basis).max() <= 1


def test_demand_index_follows_the_measure():
    study, _ = simulate_advertiser(0, lifts=(0.05, 0.05, 0.05), noise=0.005)
    queries = np.random.default_rng(0).lognormal(0, 0.2, len(WEEKS))
    study = edit_frame(study, sales=1000 * queries, queries=queries)
    study["data"] |= {"demand": "queries"}
    model = build(study)
    design, controls = model.design, standardize_controls(model.design, model.inputs)
    index = compute_log_demand(design.demand_index, design.spec, design.time_basis, controls, np)
    np.testing.assert_allclose(index[0], np.log(queries) - np.log(queries).mean(), atol=0.05)


def test_check_does_not_advise_removing_the_demand_measure():
    study, _ = simulate_advertiser(0)
    study = edit_frame(study, queries=lambda x: 7 * x.sales)

    def list_codes(**keys):
        findings = gmmm.check(study | {"data": study["data"] | keys}).findings
        return [finding.code for finding in findings]

    assert "control-follows-outcome" in list_codes(controls=["queries"])
    assert "control-follows-outcome" not in list_codes(demand="queries")


@pytest.mark.parametrize(
    ("order", "weight", "is_saturation_first"),
    [
        ("carryover_first", None, False),
        ("saturation_first", None, True),
        (None, 0.0, False),
        (None, 1.0, True),
    ],
)
def test_transform_orders_match_numpy(order, weight, is_saturation_first):
    study, _ = simulate_advertiser(0)
    spec = build(study | {"model": {"transform_order": order}}).design.spec
    level = np.random.default_rng(0).gamma(0.5, 2, (3, 1, 40))
    values = {"retention": 0.6, "midpoint": 0.8, "slope": 1.0, "order_weight": weight or 0.0}
    parameters = {name: np.full(3, value) for name, value in values.items()}
    weights = 0.6 ** np.arange(13) / (0.6 ** np.arange(13)).sum()
    steps = [lambda x: np.convolve(x, weights)[:40], lambda x: x / (x + 0.8)]
    first, second = steps[::-1] if is_saturation_first else steps
    actual = apply_transforms(spec, parameters, np.pad(level, ((0, 0), (0, 0), (12, 0))))
    np.testing.assert_allclose(actual[:, 0], [second(first(x)) for x in level[:, 0]], atol=1e-5)


def test_default_effects_are_zero_a_tenth_of_the_time_and_stated_ones_never():
    study, _ = simulate_advertiser(0)
    study["channels"]["social"]["prior"] = {"roi": [1, 3]}
    multiples = sample_prior_multiples(build(study).media_prior, 20_000, np.random.default_rng(0))
    np.testing.assert_allclose((multiples == 0).mean(axis=0), [0.1, 0.1, 0], atol=0.02)


def test_demand_scaling_needs_the_additive_form():
    study, _ = simulate_advertiser(0)
    with pytest.raises(InputError, match="demand_scaling"):
        read_study(study | {"model": {"form": "multiplicative", "demand_scaling": 0.5}})


def test_inverting_the_gates_keeps_effects_that_lie_far_below_the_others():
    prior = build(simulate_advertiser(0)[0]).media_prior
    logs = np.array([[2.0, -1.5, 1.0], [0.0, 0.0, 0.0], [-3.0, 0.5, 0.2]], np.float32)

    def compute_effects(logs):
        values = {EFFECT_SITE: logs.astype(np.float32)}
        return handlers.substitute(handlers.seed(sample_media_effects, 0), values)(prior)[
            "media_effect"
        ]

    assert compute_effects(logs[0])[1] == 0
    for original, inverted in zip(logs, invert_gates(prior, logs), strict=True):
        expected = prior.median * np.exp(original)
        np.testing.assert_allclose(compute_effects(inverted), expected, rtol=0.01)


def test_decorrelated_terms_are_orthogonal_and_give_their_sum_the_same_prior():
    rng = np.random.default_rng(0)
    columns, moments = rng.normal(size=(3, 2, 12)) + 2, rng.uniform(0.2, 2, (3, 3, 2))
    terms, (mean, _, sum_squares) = _decorrelate(columns, moments, 1.0)
    scaled = (columns * moments[1, ..., None]).reshape(6, 12)
    np.testing.assert_allclose(mean @ terms, np.tensordot(moments[0], columns, 2))
    np.testing.assert_allclose(terms.T @ terms, scaled.T @ scaled)
    np.testing.assert_allclose(terms[:3] @ terms[:3].T, np.diag(sum_squares[:3]), atol=1e-8)


def test_the_map_to_the_unit_interval_has_a_uniform_prior():
    def evaluate(position):
        with handlers.trace() as trace, handlers.substitute(data={"x": position}):
            value = sample_uniform("x")
        return value, trace["x_prior"]["fn"].log_factor

    values, log_density = jax.jit(jax.vmap(evaluate))(np.linspace(-6, 6, 2001, dtype=np.float32))
    cumulative = cumulative_trapezoid(np.exp(log_density), initial=0)
    np.testing.assert_allclose(values, cumulative / cumulative[-1], atol=1e-4)


def test_many_channels_leave_the_baseline_some_seasonal_patterns():
    study, _ = simulate_advertiser(0)
    spend = {f"c{k}": x for k, x in enumerate(np.random.default_rng(0).gamma(4, 9, (9, 156)))}
    study = edit_frame(study, **spend) | {"channels": {name: {"spend": name} for name in spend}}
    feedback = build(study).feedback
    is_free, sizes = feedback.sd.reshape(4, 9) > 0, feedback.sum_squares[:9]
    assert is_free.sum(axis=1).tolist() == [6, 9, 9, 9]
    assert sizes[is_free[0]].min() > sizes[~is_free[0]].max()
