"""A control function for spend that follows demand.

If log spend is u = κ d + ε, for a relative demand d that nothing records, the outcome contains
E[d | u] = κ (var d / var u) u, which a regression credits to the channel. That term enters the
likelihood in each frequency band, with a prior from `feedback_strength`. Pauses and assigned
variation are no part of u, so they remain evidence. The term is no part of the response.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jax import Array
from scipy.fft import dct, idct

from gmmm.arrays import BoolArray, FloatArray, IntArray
from gmmm.config.study import Study
from gmmm.data.panel import Panel
from gmmm.inference.products import matvec, vecmat
from gmmm.model.baseline_events import EVENT_TERMS
from gmmm.model.demand import compute_log_demand, expand_demand_measure
from gmmm.model.feedback_strength import ChannelPrior, FeedbackStrength, estimate_feedback_strength
from gmmm.model.inputs import approximate_media_inputs, stack_media_spend
from gmmm.model.media_priors import MediaEffectPrior, compute_log_prior_variances
from gmmm.model.reparameterization import sample_offset_normal
from gmmm.model.response import Design
from gmmm.model.scales import compute_masked_mean
from gmmm.model.screening import COARSE_CURVES, ScreeningData, solve_ridge
from gmmm.model.spec import pytree_dataclass
from gmmm.model.time_basis import TimeBasis

# The bands are the season and events, then cycles of over 26, 6 to 26, and under 6 periods.
_CYCLE_LIMITS = (26, 6)
_HIGH = slice(2, None)
_BAND_SHARES = np.array([0.12, 0.07, 0.22, 0.59])  # of the degrees of freedom, roughly
_PLANNED_MEAN = np.array([0.3, 0.3, 0, 0])  # κ of budgets that are planned around expected demand
_PLANNED_SD = np.array([0.7, 0.7, 0.15, 0.15])
_ALWAYS_ON_PROBABILITY, _FLIGHTED_PROBABILITY = 0.2, 0.07  # a priori, that spend follows demand
_ALWAYS_ON_SHARE = 0.75
_MIN_ON_LEVEL = 0.05  # of the median nonzero spend; less is a pause
_SD_MULTIPLE = 1.25
# More would span every seasonal pattern, and leave the baseline's own scale in a funnel.
_MAX_SEASONAL_TERMS = 6
_VARIANCE_MULTIPLE = 1.5  # demand is autocorrelated, and the noise that stands in for it is not


@pytree_dataclass
class Feedback:
    """Combinations of the channels' national bands, then of their bands within markets."""

    national: FloatArray  # (term, period) in units of the predictor
    local: FloatArray  # (term, market, period); no terms with one market
    mean: FloatArray  # (term,) of the coefficient's normal prior
    sd: FloatArray  # (term,) 1, or 0 for a fixed coefficient
    estimate_variance: FloatArray  # (term,) of its least-squares estimate, roughly
    sum_squares: FloatArray  # (term,)
    absorbed_variance: FloatArray  # (market,) what the terms remove from the noise
    probability: FloatArray  # (channel,) that spend follows demand from period to period


class _Terms(NamedTuple):
    columns: FloatArray  # (channel, band, market, period) in relative units
    moments: FloatArray  # (3, channel, band) a coefficient's prior mean and sd, and var d
    absorbed: FloatArray  # (market, period) the high-frequency demand that spend reveals
    probability: FloatArray


def build_feedback(
    study: Study, panel: Panel, design: Design, data: ScreeningData, media_prior: MediaEffectPrior
) -> Feedback | None:
    log_spend, is_on = _compute_log_spend(panel, data.mask)
    priors = _build_channel_priors(study, media_prior, is_on, data.mask)
    spec, time_basis, index = design.spec, design.time_basis, design.demand_index
    if study.generative.is_conjugate or not (index and any(x.probability for x in priors)):
        return None
    demand = np.exp(compute_log_demand(index, spec, time_basis, data.regressors, np))
    demand /= demand.mean(where=data.mask.any(axis=0))
    scale = data.predictor_scale * demand
    # An effect that does not scale with demand is a smaller part of a larger outcome.
    curves = np.concatenate([data.curves, data.curves[:, COARSE_CURVES] / demand], axis=1)
    curves /= np.maximum(compute_masked_mean(curves, data.mask).mean(axis=-1), 1e-9)[
        ..., None, None
    ]
    hinges = expand_demand_measure(spec, data.regressors, np)[1:]
    data = replace(data, curves=curves, regressors=np.concatenate([data.regressors, hinges]))

    average = data.average_markets()
    average_spend = compute_masked_mean(log_spend.swapaxes(1, 2), is_on.swapaxes(1, 2))[:, None]
    terms = _build_terms(average, average_spend, is_on.any(1, keepdims=True), time_basis, priors)
    national, moments = _decorrelate(terms.columns[:, :, 0], terms.moments, scale.mean(axis=0))
    probability = terms.probability
    local: FloatArray = np.zeros((0, *scale.shape))
    if len(data.mask) > 1:
        fields = ("outcome", "curves", "regressors")
        deviations = replace(data, **{x: getattr(data, x) - getattr(average, x) for x in fields})
        terms = _build_terms(deviations, log_spend - average_spend, is_on, time_basis, priors)
        merged = terms.columns.reshape(len(priors), 2, 2, *scale.shape).sum(axis=2)  # low and high
        local, local_moments = _decorrelate(merged, terms.moments[..., 1::2], scale)
        moments = np.hstack([moments, local_moments])
        probability = np.maximum(probability, terms.probability)
    absorbed = _VARIANCE_MULTIPLE * compute_masked_mean((terms.absorbed * scale) ** 2, data.mask)
    mean, variance, sum_squares = moments
    sd = np.ones_like(mean)
    sd[: max(len(priors) - _MAX_SEASONAL_TERMS, 0)] = 0  # the smallest of the first band
    return Feedback(national, local, mean, sd, variance, sum_squares, absorbed, probability)


def _decorrelate(
    columns: FloatArray, moments: FloatArray, scale: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Orthogonal terms that give the sum of the (channel, band, ...) `columns` the same prior.

    Channels share seasons, so their own coefficients are collinear and would be sampled slowly.
    Returns the terms × `scale`, by band and then by size, and their `Feedback.mean`,
    `estimate_variance` and `sum_squares`.
    """
    mean, sd, variance = moments.swapaxes(1, 2)
    scaled = (columns * scale).swapaxes(0, 1).reshape(*sd.shape, -1) * sd[..., None]
    sum_squares, axes = np.linalg.eigh(scaled @ scaled.mT)
    sum_squares = sum_squares.clip(min=0) + 1e-9
    noise = variance.mean(axis=1, keepdims=True) * np.mean(scale**2)
    rows = np.array([np.vecmat(mean / sd, axes), noise / sum_squares, sum_squares])
    return (axes.mT @ scaled).reshape(-1, *columns.shape[2:]), rows.reshape(3, -1)


def sample_feedback(feedback: Feedback, residual: Array, extra_variance: Array | float) -> Array:
    """(market or 1, period) the control function. `residual` only conditions the sampler."""
    count = len(feedback.national)
    local = feedback.local.reshape(len(feedback.local), residual.size)

    def sample_term(name: str, rows: slice, columns: FloatArray, values: Array) -> Array:
        mean, variance = feedback.mean[rows], feedback.estimate_variance[rows] + extra_variance
        estimate = matvec(columns, values) / feedback.sum_squares[rows] - mean
        offsets = sample_offset_normal(
            name, feedback.sd[rows], estimate, variance, dense=name == "feedback"
        )
        return vecmat(mean + offsets, columns)

    term = sample_term("feedback", slice(count), feedback.national, residual.mean(axis=0))[None]
    if len(local):
        by_cell = sample_term("market_feedback", slice(count, None), local, residual.ravel())
        term += by_cell.reshape(residual.shape)
    return term


def _build_channel_priors(
    study: Study, media_prior: MediaEffectPrior, is_on: BoolArray, mask: BoolArray
) -> list[ChannelPrior]:
    cell_count = is_on.any(axis=2) @ mask.sum(axis=1)  # in the markets where it ever runs
    is_always_on = is_on.sum(axis=(1, 2)) > _ALWAYS_ON_SHARE * cell_count
    probabilities = np.where(is_always_on, _ALWAYS_ON_PROBABILITY, _FLIGHTED_PROBABILITY)
    for index, channel in enumerate(study.media.values()):
        if (stated := getattr(channel, "follows_demand", False)) is not None:
            probabilities[index] = stated
    log_sds = np.sqrt(compute_log_prior_variances(media_prior))
    return list(map(ChannelPrior, probabilities, media_prior.median, log_sds, strict=True))


def _compute_log_spend(panel: Panel, mask: BoolArray) -> tuple[FloatArray, BoolArray]:
    """(channel, market, period) u, centered in each market, and the cells where it is defined."""
    spend = stack_media_spend(panel)
    spend = np.where(spend.any(axis=(1, 2), keepdims=True), spend, approximate_media_inputs(panel))
    median = np.ma.median(np.ma.masked_less_equal(spend * mask, 0), axis=-1).filled(1)[..., None]
    is_on = (spend > _MIN_ON_LEVEL * median) & mask
    log_spend = np.log(np.where(is_on, spend / median, 1))
    if (assigned := panel.exogenous_log_spend) is not None:  # it has no row for GEO
        log_spend -= np.insert(assigned, [len(panel.channels)] * bool(panel.geo), 0, axis=0)
    return log_spend - compute_masked_mean(log_spend, is_on)[..., None], is_on


def _build_terms(
    data: ScreeningData,
    log_spend: FloatArray,
    is_on: BoolArray,
    time_basis: TimeBasis,
    priors: list[ChannelPrior],
) -> _Terms:
    mask, channels = data.mask, np.arange(len(priors))
    outcome = _split_bands(_interpolate(data.outcome, mask), time_basis)
    spend = _split_bands(_interpolate(log_spend, is_on), time_basis)[_HIGH]
    curves, controls = (_split_bands(x, time_basis)[_HIGH] for x in (data.curves, data.regressors))
    strengths = [
        estimate_feedback_strength(
            prior,
            np.concatenate([spend[:, [index]], outcome[_HIGH, None], curves[:, index]], axis=1),
            _stack_regressors(curves[:, channels != index, COARSE_CURVES], controls),
            _BAND_SHARES[_HIGH],
            mask,
            is_on[index],
        )
        for index, prior in enumerate(priors)
    ]
    probability = np.array([strength.probability for strength in strengths])
    is_follower = probability >= 0.5
    high_outcome, curves, controls = (x.sum(axis=0) for x in (outcome[_HIGH], curves, controls))

    weights = np.array([strength.curve_weights for strength in strengths])[..., None, None]
    effects, high_effects = ((weights * x).sum(axis=1) for x in (data.curves, curves))

    # Spend may follow the sales that other channels cause. Left in u, those would be absorbed too.
    planned = channels[~is_follower]
    best = _select_curves(high_outcome[mask], curves[planned][..., mask], controls[:, mask])
    regressors = np.concatenate([data.curves[planned, best], data.regressors])
    high = np.concatenate([curves[planned, best], controls])
    columns, moments = np.zeros((len(priors), *outcome.shape)), []
    for index, (strength, cells) in enumerate(zip(strengths, is_on, strict=True)):
        rows = np.delete(np.arange(len(high)), np.flatnonzero(planned == index))[: cells.sum() // 3]
        series = np.stack([high_outcome - high_effects[index], spend[:, index].sum(axis=0)])
        slopes = solve_ridge(high[rows][:, cells], series[:, cells])
        used_regressors = regressors[rows]
        explained = np.tensordot(slopes, used_regressors, 1)
        residual = log_spend[index] - strength.probability * explained[1]
        columns[index] = _split_bands(_interpolate(residual, cells), time_basis)
        columns[index, -1] *= cells  # slower demand persists through a pause
        demand = outcome - _split_bands(explained[0] + effects[index], time_basis)
        moments.append(_compute_moments(strength, demand[:, cells], columns[index][:, cells]))

    revealing = columns[is_follower, _HIGH]
    x = _stack_regressors(revealing, high)
    high_demand = high_outcome - high_effects[is_follower].sum(axis=0)
    slopes = solve_ridge(x[:, mask], high_demand[mask])[: 2 * len(revealing)].reshape(-1, 2)
    absorbed = np.tensordot(slopes * (2 * probability[is_follower, None] - 1), revealing, 2)
    columns *= np.array([prior.probability > 0 for prior in priors])[:, None, None, None]
    return _Terms(columns, np.swapaxes(moments, 0, 1), absorbed, probability)


def _select_curves(outcome: FloatArray, curves: FloatArray, controls: FloatArray) -> IntArray:
    """The index of each channel's best curve in (channel, curve, cell), by backfitting."""
    best = np.zeros(len(curves), int)
    for index in [*range(len(curves))] * 2:
        x = np.concatenate([curves[np.arange(len(curves)), best], controls])
        residual = outcome - np.delete(solve_ridge(x, outcome), index) @ np.delete(x, index, 0)
        norms = np.linalg.norm(curves[index], axis=1) + 1e-12
        best[index] = np.argmax(curves[index] @ residual / norms)
    return best


def _stack_regressors(curves: FloatArray, controls: FloatArray) -> FloatArray:
    """(..., regressor, market, period) from (..., channel, curve, market, period) `curves`."""
    rows = curves.reshape(*curves.shape[:-4], -1, *curves.shape[-2:])
    return np.concatenate([rows, controls], axis=-3)


def _compute_moments(
    strength: FeedbackStrength, demand: FloatArray, spend: FloatArray
) -> FloatArray:
    """`_Terms.moments` of one channel, from (band, cell) d and u."""
    ratio = (demand**2).sum(axis=1) / ((spend**2).sum(axis=1) + 1e-6)
    bound = np.sqrt(ratio)  # the coefficient at a correlation of 1
    mean = np.maximum(strength.mean, _PLANNED_MEAN) * ratio
    max_mean = np.maximum(strength.probability, _PLANNED_MEAN) * bound
    mean = np.minimum(mean, max_mean)
    unbounded_sd = np.sqrt(strength.mean_square + _PLANNED_SD**2) * ratio
    sd = _SD_MULTIPLE * np.minimum(unbounded_sd, bound)
    variance = (demand**2).sum(axis=1) / np.maximum(_BAND_SHARES * spend.shape[1], 1)
    return np.array([mean, sd + 1e-6, variance + 1e-9])


def _interpolate(values: FloatArray, is_known: BoolArray) -> FloatArray:
    """Fill the unknown periods linearly, and with 0 where none is known."""
    time, filled = np.arange(values.shape[-1]), np.zeros(values.shape)
    for index in zip(*np.nonzero(is_known.any(axis=-1)), strict=True):
        known = is_known[index]
        known_time, known_values = time[known], values[index][known]
        filled[index] = np.interp(time, known_time, known_values)
    return filled


def _split_bands(values: FloatArray, time_basis: TimeBasis) -> FloatArray:
    """(band, ...) parts that sum to the centered `values` in the training span; 0 outside it."""
    span, bands = slice(*time_basis.span), np.zeros((len(_BAND_SHARES), *values.shape))
    terms = (time_basis.variances.get(x, 0) for x in ("yearly", "weekday", *EVENT_TERMS))
    season = time_basis.basis[span, sum(terms, np.zeros(time_basis.basis.shape[1])) > 0]
    centered = values[..., span] - values[..., span].mean(axis=-1, keepdims=True)
    bands[0, ..., span] = centered @ season @ season.T
    spectrum = dct(centered - bands[0, ..., span], norm="ortho")
    cycles_per_period = np.arange(len(season)) / (2 * len(season))
    band_index = 1 + np.digitize(cycles_per_period, 1 / np.array(_CYCLE_LIMITS))
    for index in range(1, len(bands)):
        bands[index, ..., span] = idct(spectrum * (band_index == index), norm="ortho")
    return bands
