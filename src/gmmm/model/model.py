"""The NumPyro model. For channel c, market g and period t:

    x[c,g,t] = exposure / typical exposure     (`measurement` constructs it for GEO and GEM)
    H[c,g,t] = D[g,t]^a saturation(Σ_l w[c,l] x[c,g,t-l] / D[g,t-l]^b)        Σ_l w[c,l] = 1
    η[g,t]   = baseline[g,t] + Σ_c β[c,g] H[c,g,t] + Σ_(c,d) β[c,d] H[c,g,t] H[d,g,t]
               + Σ_k γ[k,g] control[k,g,t] + Σ_j δ[j,g] (treatment[j,g,t] - reference[j,g])
    μ[g,t]   = link⁻¹(center[g] + unit[g] (η[g,t] + f[g,t]))
    y[g,t]   ~ likelihood(μ[g,t], σ[g])
    lift[e]  ~ Normal(Σ μ with experiment e - Σ μ without it, sd[e])

D is an index of baseline demand (`demand.py`), and f the demand that spend reveals (`feedback.py`).
Saturation may also precede the sum (`transforms.py`).

Media priors are on each channel's share s[c] of the valued outcome, which is ROI × spend share:

    β[c,g]   = s[c] m[c,g] / Σ_(g,t) value_weight[g,t] m[c,g] H[c,g,t]     log m[c,·] sums to 0

A mediator enters as a control, net of what media drive: see `gmmm.data.mediators`.
Under a nonlinear link, value_weight includes the link's secant slope over the media's joint effect.

`response.py` evaluates H, η and μ, and `gmmm.components` has w, saturation and likelihood.
Arguments named `noise_variance` only condition the sampler's coordinates, never the posterior.
"""

from collections.abc import Sequence
from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array

from gmmm.arrays import TraceableArray
from gmmm.model import measurement
from gmmm.model.baseline import sample_baseline
from gmmm.model.build import ModelData
from gmmm.model.calibration import compute_implied_lifts
from gmmm.model.demand import compute_log_demand, sample_demand_parameters
from gmmm.model.feedback import sample_feedback
from gmmm.model.fused_ops import sum_weighted_rows
from gmmm.model.inputs import add_gem_history
from gmmm.model.media_priors import compute_total_share_log_density, sample_media_effects
from gmmm.model.mediators import sample_mediator_errors
from gmmm.model.observation import (
    compute_log_likelihood,
    compute_mean_shift,
    compute_noise_variance,
    sample_noise,
)
from gmmm.model.regressor_priors import sample_regressors
from gmmm.model.reparameterization import sample_market_deviations, sample_positive_scale
from gmmm.model.response import (
    Design,
    Features,
    InputBlock,
    build_input_blocks,
    compute_baseline,
    compute_input_effects,
    compute_secant_slope,
    get_channel_row,
    select_design_periods,
    standardize_treatments,
    transform_block,
)
from gmmm.model.spec import Parameters
from gmmm.model.transform_priors import sample_transform_parameters

_MARKET_EFFECT_SD = 0.3
_TYPICAL_ELASTICITY = 0.5  # of H to its input
_MAX_TOTAL_SHARE, _MIN_SECANT_RATIO = 0.9, 0.1  # keep β finite in the prior's far tail
_UNINFORMATIVE_VARIANCE = 1e9  # makes every offset non-centered when only the prior is sampled


def sample_joint_model(model: ModelData) -> Parameters:
    """The measurement models, then the response model given their parameters."""
    measured = measurement.sample_measurement_model(model.measurement) if model.measurement else {}
    return sample_response_model(model, measured)


def sample_response_model(model: ModelData, conditioning_values: Parameters) -> Parameters:
    """`conditioning_values` holds the measurement parameters, and may fix the transforms too."""
    design, inputs, outcome = model.design, model.inputs, model.outcome
    spec = design.spec

    # σ, the parameters of carryover and saturation, and the exponents a and b
    parameters = sample_noise(spec, outcome)
    parameters |= sample_transform_parameters(spec, model.transform_prior, len(outcome.mask))
    parameters |= sample_demand_parameters(spec)
    parameters |= conditioning_values
    noise_variance = compute_noise_variance(spec, parameters, outcome)
    noise_variance += (1 - model.likelihood_weight) * _UNINFORMATIVE_VARIANCE

    # x and H
    parameters = add_gem_history(spec, parameters, inputs)
    blocks = build_input_blocks(design, parameters, inputs)
    treatments = standardize_treatments(design, inputs)
    media, early = zip(
        *(_transform_with_history(design, parameters, x) for x in blocks), strict=True
    )
    history_carryover = jnp.concatenate(early)

    # β, γ and δ
    parameters |= sample_media_effects(model.media_prior)
    media_effect = parameters["media_effect"]
    value_weights = _compute_value_weights(model, media_effect, media, history_carryover)
    unit_share = _compute_unit_share(media, history_carryover, value_weights)
    parameters |= _sample_coefficients(model, parameters, unit_share, noise_variance)
    collinear_effect = _compute_collinear_indirect_effect(model, parameters, media)
    parameters |= sample_regressors(spec, model.regressor_prior, noise_variance, collinear_effect)
    parameters["coefficient"] = _subtract_interactions(
        model, parameters, media, history_carryover, value_weights
    )

    # f, the baseline, and η
    input_effects = compute_input_effects(design, parameters, inputs, media, treatments)
    baseline_shift = _cancel_scaling_main_effect(model, parameters, media[0])
    baseline_shift += _sample_feedback(model, input_effects + baseline_shift)
    input_effects += baseline_shift
    if model.mediator_errors:
        errors, term = sample_mediator_errors(model.mediator_errors, parameters["control"])
        parameters, input_effects = parameters | errors, input_effects + term
    parameters |= _sample_baseline(model, parameters, input_effects, noise_variance)
    predictor = input_effects + compute_baseline(design, parameters)
    # f is demand. Results count its smooth part as baseline, and the rest as noise.
    parameters["shared"] += baseline_shift.mean(axis=0) @ design.time_basis.basis

    # y and the experiments' lifts
    log_density = compute_log_likelihood(design, parameters, inputs, outcome, predictor)
    log_likelihood = (outcome.mask * log_density).sum()
    if model.feedback:
        # Keep what f absorbs in σ. Otherwise spend that mirrors the outcome leaves no noise.
        absorbed = outcome.mask.sum(axis=1) * model.feedback.absorbed_variance
        log_likelihood -= 0.5 * (absorbed / noise_variance).sum()
    if tests := model.lift_tests:
        features = Features(jnp.concatenate(media), treatments)
        lifts = compute_implied_lifts(design, parameters, inputs, features, predictor, tests)
        parameters["test_lift"] = lifts[: tests.test_count]
        log_likelihood -= 0.5 * (((lifts - tests.lift) / tests.sd) ** 2).sum()
    numpyro.factor("likelihood", model.likelihood_weight * log_likelihood)
    return parameters


def _transform_with_history(
    design: Design, parameters: Parameters, block: InputBlock
) -> tuple[Array, Array]:
    """H, and in the early periods the H from media history alone, which counts as baseline.

    The history follows the data as further periods, so that the transforms are compiled once.
    """
    spec, first, period_count = design.spec, design.spec.first_outcome_period, design.period_count
    if not (spec.steady_history or first):
        media = transform_block(design, parameters, block)
        return media, media[..., :0]
    lag, count = max(spec.lags[block.rows]), min(first + spec.max_lag, period_count)
    history = block.level[..., : lag + count] * (np.arange(lag + count) < lag + first)
    periods = np.r_[:period_count, [0] * lag, :count].astype(int)
    extended = InputBlock(
        block.rows,
        jnp.concatenate([block.level, history], axis=-1),
        None if block.log_demand is None else block.log_demand[:, periods],
    )
    media = transform_block(select_design_periods(design, periods), parameters, extended)
    media, _, early = jnp.split(media, [period_count, period_count + lag], axis=-1)
    return media, early


def _sum_weighted(values: Array, weights: Array) -> Array:
    """Sum over the periods of `values`, which may end before those of `weights`."""
    return (values * weights[:, : values.shape[-1]]).sum(axis=-1)


def _compute_unit_share(media: Sequence[Array], history_carryover: Array, weights: Array) -> Array:
    """(channel, market) the share of the valued outcome at β = 1."""
    total = jnp.concatenate([(block * weights).sum(axis=-1) for block in media])
    return total - _sum_weighted(history_carryover, weights)


def _solve_coefficients(model: ModelData, media_effect: Array, unit_share: Array) -> Array:
    """(channel,) the β that gives the share s, or the rescaled `media_effect` unless `is_share`."""
    unit = 1 if model.design.spec.link == "identity" else model.design.scales.unit[0]
    share = jnp.maximum(unit_share.sum(axis=1), 1e-12)
    return media_effect / jnp.where(model.media_prior.is_share > 0, share, unit)


def _compute_value_weights(
    model: ModelData, media_effect: Array, media: Sequence[Array], history_carryover: Array
) -> Array:
    """`model.value_weights`, with the link's tangent replaced by its secant over the media effect.

    The secant depends on β, which is approximated here as if that effect were equal in all cells.
    """
    design, tangent_weights = model.design, jnp.asarray(model.value_weights)
    if design.spec.link == "identity":
        return tangent_weights
    total_share = jnp.clip(model.media_prior.is_share @ media_effect, 1e-4, _MAX_TOTAL_SHARE)
    unit_share = _compute_unit_share(media, history_carryover, tangent_weights)
    uniform_secant = -total_share / jnp.log1p(-total_share)
    coefficients = _solve_coefficients(model, media_effect, uniform_secant * unit_share)
    coefficients *= design.spec.mask_channels(lambda kind: not kind.is_state_driven)
    effect = sum_weighted_rows(coefficients[:, None], jnp.concatenate(media))
    compute_slope = partial(compute_secant_slope, design, model.inputs, model.outcome.standardized)
    ratio = compute_slope(effect) / jnp.maximum(compute_slope(jnp.zeros(())), 1e-30)
    return tangent_weights * jnp.maximum(ratio, _MIN_SECANT_RATIO)


def _sample_coefficients(
    model: ModelData, draw: Parameters, unit_share: Array, noise_variance: Array
) -> Parameters:
    """β from s and the market multipliers m."""
    (channel_count, market_count), media_effect = unit_share.shape, draw["media_effect"]
    parameters, multiplier = {}, jnp.ones((channel_count, 1))
    if market_count > 1:
        prior_sd = np.full(channel_count, _MARKET_EFFECT_SD)
        sd = sample_positive_scale("market_spread", prior_sd, market_count)
        common = _solve_coefficients(model, media_effect, unit_share)[:, None]
        information = jnp.asarray(model.information)
        if "slope" in draw:  # H varies about in proportion to a Hill slope
            is_hill = np.array(model.design.spec.saturation) == "hill"
            information *= jnp.where(is_hill, draw["slope"] ** 2 / 1.5 + 0.03, 1)[:, None]
        variance = noise_variance / ((common * unit_share) ** 2 * information + 1e-9)
        multiplier = jnp.exp(sample_market_deviations("market_effect", sd, variance))
        multiplier /= multiplier.mean(axis=1, keepdims=True)
        parameters["market_spread"] = sd
    common = _solve_coefficients(model, media_effect, unit_share * multiplier)[:, None]
    parameters["coefficient"] = common * multiplier
    total_share: TraceableArray = (
        model.media_prior.is_bounded[:, None] * common * multiplier * unit_share
    ).sum()
    numpyro.factor("total_share", compute_total_share_log_density(total_share))
    return parameters


def _compute_collinear_indirect_effect(
    model: ModelData, parameters: Parameters, media: Sequence[Array]
) -> Array | None:
    """The projection of GEO's effect through answers onto its content state."""
    if model.state_contrast is None:
        return None
    row = model.design.spec.channels.index("geo")
    projection = (get_channel_row(media, row) * model.state_contrast).sum(axis=-1)
    return parameters["coefficient"][row] @ projection


def _subtract_interactions(
    model: ModelData,
    parameters: Parameters,
    media: Sequence[Array],
    history_carryover: Array,
    value_weights: Array,
) -> Array:
    """Adjust β so that s is a channel's total effect, its interactions included."""
    spec, coefficient = model.design.spec, parameters["coefficient"]
    is_state_driven = spec.mask_channels(lambda kind: kind.is_state_driven)
    unit_share = _compute_unit_share(media, history_carryover, value_weights)
    for index, pair in enumerate(spec.interactions):
        for row, partner in (pair, pair[::-1]):
            if not is_state_driven[row]:
                weights = value_weights * get_channel_row(media, partner)
                share = _sum_weighted(get_channel_row(media, row), weights)
                share -= _sum_weighted(history_carryover[row], weights)
                mean_partner = share / (unit_share[row] + 1e-12)
                adjustment = -parameters["interaction"][index] * mean_partner
                # `.at[row].add` is a scatter, which would prevent a single kernel.
                coefficient += np.eye(len(coefficient), dtype=np.float32)[:, [row]] * adjustment
    return coefficient


def _cancel_scaling_main_effect(model: ModelData, parameters: Parameters, media: Array) -> Array:
    """(1, period) minus the first-order change in the mean media effect that D causes.

    D is fitted to the outcome, so large effects that scale with it would explain the trend and the
    seasons at no prior cost. This puts the baseline's prior on their total, as `offset` does for
    the level. A demand measure needs none, because its own coefficient has a wide prior.
    """
    design, spec = model.design, model.design.spec
    if not design.demand_index or spec.demand_scaling == 0 or spec.demand_row is not None:
        return jnp.zeros_like(model.outcome.mask[:1])
    log_demand = compute_log_demand(design.demand_index, spec, design.time_basis, media[:0])
    mask = model.outcome.mask
    media_means = (media * mask).sum(axis=-1) / jnp.maximum(mask.sum(axis=-1), 1)
    mean_effect = (parameters["coefficient"][: len(media)] * media_means).sum(axis=0).mean()
    power = parameters["demand_scaling"] - _TYPICAL_ELASTICITY * parameters["midpoint_scaling"]
    start, stop = design.time_basis.span
    time = np.arange(media.shape[-1])
    return -mean_effect * power * log_demand * ((time >= start) & (time < stop))


def _sample_feedback(model: ModelData, input_effects: Array) -> Array:
    """f, which is 0 when only the prior is sampled: its scale comes from the outcomes."""
    mask, weight = model.outcome.mask, model.likelihood_weight
    if not model.feedback:
        return jnp.zeros_like(mask[:1])
    residual = mask * (model.outcome.standardized - model.outliers - input_effects)
    residual -= mask * (residual.sum(axis=1) / jnp.maximum(mask.sum(axis=1), 1))[:, None]
    return weight * sample_feedback(
        model.feedback, residual, (1 - weight) * _UNINFORMATIVE_VARIANCE
    )


def _sample_baseline(
    model: ModelData, parameters: Parameters, input_effects: Array, noise_variance: Array
) -> Parameters:
    """Sample the baseline around the residuals of `input_effects`.

    `offset` cancels their mean, so the intercept's prior is on each market's total level. On the
    baseline alone it would limit the media's share, and credit media with market differences.
    """
    design, mask = model.design, model.outcome.mask
    input_effects -= compute_mean_shift(design, parameters)
    cell_count, (start, stop) = mask.sum(axis=1), design.time_basis.span
    offset = -(input_effects * mask).sum(axis=1) / jnp.maximum(cell_count, 1)
    residual = model.outcome.standardized - model.outliers - input_effects - offset[:, None]
    coverage = (jnp.maximum(cell_count, 1e-3) / (stop - start))[:, None]
    estimate, variance = mask * residual / coverage, noise_variance[:, None] / coverage
    baseline = sample_baseline(design.time_basis, design.baseline_prior, estimate, variance)
    return baseline | {"offset": offset}
