"""The priors on each channel's carryover and saturation."""

import math

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from scipy.special import logit

from gmmm.arrays import FloatArray
from gmmm.components import CARRYOVERS, SATURATION_CURVES
from gmmm.components.saturation import MIDPOINT, SLOPE
from gmmm.components.transform import Parameter
from gmmm.config.channel_kinds import get_channel_kind
from gmmm.config.model import TransformSettings
from gmmm.config.priors import LogNormalPrior, Prior
from gmmm.config.study import Study
from gmmm.data.grid import DAYS_PER_PERIOD, Grain
from gmmm.model.reparameterization import (
    sample_beta,
    sample_positive_scale,
    sample_standard_normal,
    sample_uniform,
    to_zero_sum,
)
from gmmm.model.spec import ModelSpec, Parameters, pytree_dataclass
from gmmm.model.time_basis import COSINE_COUNT

_WEEKLY_RETENTION = (-0.4, 1.2)  # the mean and sd of its logit: about Beta(1.7, 2.2)
_GENERATIVE_SLOPE = LogNormalPrior(median=0.85, log_sd=0.35)  # the paper's curves are concave
_FREQUENCY_PRIORS = {
    MIDPOINT: LogNormalPrior(median=1.0, log_sd=0.5),
    SLOPE: LogNormalPrior(median=2.0, log_sd=0.4),
}
_MARKET_MIDPOINT_SD = 0.3
_MIDPOINT_POWER = (0.5, 0.5)  # the mean and sd of the exponent on a market's relative exposure
_MAX_LOG_RELATIVE_EXPOSURE = 1.0  # prices do not explain larger differences between markets
_TIMING_SD = 0.4
_NEURAL_RATES = (0.3, 0.8, 2.0, 5.0)


@pytree_dataclass
class TransformPrior:
    """Arrays are (channel,), except the last."""

    retention: tuple[FloatArray, ...]  # the two parameters of a Beta
    fixed_retention: FloatArray  # 0 where it is estimated
    lognormal: dict[str, tuple[FloatArray, FloatArray]]  # median and log sd of the others
    log_relative_exposure: FloatArray | None  # (channel, market), with midpoint = "scaled"


def build_transform_prior(
    study: Study, spec: ModelSpec, grain: Grain, level: FloatArray
) -> TransformPrior:
    """`level` is the (channel, market, period) training input, in typical exposures."""
    media, periods_per_week = study.media, 7 / DAYS_PER_PERIOD[grain]
    mean, sd = np.transpose(
        [_get_logit_retention_prior(x.prior, periods_per_week) for x in media.values()]
    )
    precision = 1 / np.where(sd > 0, sd, 1) ** 2
    transforms = [CARRYOVERS[x] for x in spec.carryover]
    transforms += [SATURATION_CURVES[x] for x in spec.saturation]
    lognormal = {}
    for parameter in (MIDPOINT, *(x for transform in transforms for x in transform.parameters)):
        if parameter != SLOPE or spec.has_free_slope:
            priors = [_resolve_prior(study, name, x, parameter) for name, x in media.items()]
            unit = periods_per_week if parameter.is_duration else 1
            median, log_sd = np.transpose([(x.median * unit, x.log_sd) for x in priors])
            lognormal[parameter.name] = median, log_sd
    is_scaled = spec.has_market_midpoints and study.model.midpoint == "scaled"
    return TransformPrior(
        # The Beta whose logit has approximately this mean and sd.
        retention=tuple(0.5 + (1 + np.exp(sign * mean)) * precision for sign in (1, -1)),
        fixed_retention=(sd == 0) / (1 + np.exp(-mean)),
        lognormal=lognormal,
        log_relative_exposure=_compute_log_relative_exposure(spec, level) if is_scaled else None,
    )


def _resolve_prior(
    study: Study, name: str, channel: TransformSettings, parameter: Parameter
) -> LogNormalPrior | Parameter:
    """The stated prior of channel `name`, or the default for its kind of input."""
    if stated := channel.prior.get(parameter.name):
        return stated
    if getattr(channel, "reach", None):
        return _FREQUENCY_PRIORS.get(parameter, parameter)
    if parameter == SLOPE:
        is_generative = get_channel_kind(name).is_generative
        return study.model.slope or (_GENERATIVE_SLOPE if is_generative else SLOPE)
    return parameter


def _get_logit_retention_prior(prior: Prior, periods_per_week: float) -> tuple[float, float]:
    if stated := prior.retention:
        return logit(stated.median), stated.log_sd / (1 - stated.median)
    if stated := prior.half_life:
        rate = min(math.log(2) / (stated.median * periods_per_week), 20)
        return -math.log(math.expm1(rate)), min(stated.log_sd * rate / -math.expm1(-rate), 2)
    # The odds of retention equal the mean lag, which this keeps constant across grains.
    return _WEEKLY_RETENTION[0] + math.log(periods_per_week), _WEEKLY_RETENTION[1]


def _compute_log_relative_exposure(spec: ModelSpec, level: FloatArray) -> FloatArray:
    """Each market's log mean nonzero input minus the median over markets.

    It is 0 for reach and generative channels, whose inputs are comparable between markets.
    """
    log_mean = np.ma.log(np.ma.masked_less_equal(level, 0).mean(axis=-1))
    relative = (log_mean - np.ma.median(log_mean, axis=1, keepdims=True)).filled(0)
    is_scaled = ~np.array(spec.reach) & ~spec.mask_channels(lambda kind: kind.is_generative)
    limit = _MAX_LOG_RELATIVE_EXPOSURE
    return relative.clip(-limit, limit) * is_scaled[:, None]


def sample_transform_parameters(
    spec: ModelSpec, prior: TransformPrior, market_count: int
) -> Parameters:
    count = len(spec.channels)
    free = jnp.clip(sample_beta("retention", *prior.retention), 1e-9, 1 - 1e-6)
    parameters: Parameters = {
        "retention": jnp.where(prior.fixed_retention > 0, prior.fixed_retention, free)
    }
    for name, (median, log_sd) in prior.lognormal.items():
        parameters[name] = median * jnp.exp(log_sd * sample_standard_normal(name, count))
    if spec.has_market_midpoints:
        deviation = _sample_midpoint_deviations(prior, count, market_count)
        parameters["market_midpoint"] = parameters["midpoint"][:, None] * jnp.exp(deviation)
    if "estimated" in spec.transform_order:
        weight = sample_uniform("order_weight", count) ** 2  # Beta(½, 1): mostly carryover first
        order = np.array(spec.transform_order)
        parameters["order_weight"] = jnp.where(
            order == "estimated", weight, order == "saturation_first"
        )
    if any(spec.neural):
        shape = count, len(_NEURAL_RATES)
        parameters["neural_blend"] = sample_beta("neural_blend", np.full(count, 2.0), 6.0)
        parameters["neural_weight"] = jnp.exp(sample_standard_normal("neural_weight", *shape))
        log_rate = 0.4 * sample_standard_normal("rate", *shape)
        parameters["neural_rate"] = np.array(_NEURAL_RATES) * jnp.exp(log_rate)
    if any(spec.varying):
        rows = np.flatnonzero(spec.varying)
        weights = _TIMING_SD * sample_standard_normal("timing", len(rows), COSINE_COUNT)
        parameters["timing"] = jnp.zeros((count, COSINE_COUNT)).at[rows].set(weights)
    return parameters


def _sample_midpoint_deviations(prior: TransformPrior, count: int, market_count: int) -> Array:
    if prior.log_relative_exposure is not None:
        power = numpyro.sample("midpoint_power", dist.Normal(*_MIDPOINT_POWER))
        return power * prior.log_relative_exposure
    sd = sample_positive_scale("midpoint_spread", np.full((count, 1), _MARKET_MIDPOINT_SD))
    free = sample_standard_normal("market_midpoint", count, market_count - 1, diagonal=True)
    return sd * to_zero_sum(free)
