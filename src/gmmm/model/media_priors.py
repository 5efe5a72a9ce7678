"""The hierarchical prior on the size of each channel's effect, and all algebra on that prior.

The parameter `media_effect` is a share of the valued outcome where `is_share`, and otherwise the
coefficient itself. It equals `median` × a *multiple*, which a *gate* may take to 0. Completely
pooled channels have one *node*, and so one multiple. Where `is_signed`, `median` is an sd and the
multiple is standard normal.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array

from gmmm.arrays import BoolArray, FloatArray
from gmmm.config.priors import LogNormalPrior
from gmmm.config.study import Study
from gmmm.data.panel import Panel, is_net_outcome
from gmmm.model.pooling import compute_pooling_weights, find_group_members
from gmmm.model.reparameterization import sample_flat, sample_positive_scale, sample_standard_normal
from gmmm.model.spec import ModelSpec, Parameters, pytree_dataclass

EFFECT_SITE = "standardized_media_effect"  # the nodes' logs
_PAID_SHARE = 0.11  # with every ROI at its median; the prior mean is about 0.2
_ORGANIC_SHARE = LogNormalPrior(median=0.015, log_sd=1.0)
_LEVEL_SD = 1.0  # of the log ROI that all paid channels have in common
_GROUP_SD = 0.15
_CHANNEL_SD = 0.8
_LOG_EFFECT = LogNormalPrior(median=0.1, log_sd=0.7)
_HALF_NORMAL_MEDIAN = 0.6745
_WITHIN_GROUP_SD = 0.35
ZERO_PROBABILITY = 0.1  # that a channel with a default prior contributes nothing
_GATE_START, _GATE_WIDTH = NormalDist().inv_cdf(ZERO_PROBABILITY), 0.9  # in sds
_INVERSION_STEPS, _INVERSION_RATE = 300, 0.03
_TOTAL_SHARE = (0.4, 0.07)  # the threshold and sd of a half-normal penalty on the total share


@pytree_dataclass
class MediaEffectPrior:
    median: FloatArray  # (channel,) 0 for a channel that is never on in training
    nodes: FloatArray  # (channel, node) 0 or 1; a channel with a fixed effect has no node
    whitening: FloatArray  # (node, node) maps log-normal nodes' logs to standard normals
    is_half_normal: FloatArray  # (node,)
    is_share: FloatArray  # (channel,)
    is_bounded: FloatArray  # (channel,) whether it counts toward the total share's penalty
    idiosyncratic_sd: FloatArray  # (channel,) of the log multiple, without the shared terms
    pooling_weights: FloatArray  # (channel,)
    within_group_centering: FloatArray | None = None  # (channel, channel)
    is_signed: FloatArray | float = 0.0  # (channel,)
    can_be_zero: FloatArray | float = 0.0  # (node,)


def build_media_prior(
    study: Study,
    spec: ModelSpec,
    panel: Panel,
    mask: BoolArray,
    spend_share: FloatArray,
    is_active: BoolArray,
    geo_sd: float,
) -> MediaEffectPrior:
    """`spend_share` is spend / valued outcome, and `geo_sd` the prior sd of GEO's coefficient."""
    settings, channels = study.model, list(study.media.values())
    count, width = len(channels), settings.prior_width
    groups = [getattr(channel, "group", None) for channel in channels]
    is_state_driven = spec.mask_channels(lambda kind: kind.is_state_driven)
    stated = [x.prior.roi or x.prior.share or x.prior.effect for x in channels]
    is_default = np.array([prior is None for prior in stated])
    has_share_default = spec.link == "identity" or settings.effect_prior == "roi"
    states_share = np.array([bool(x.prior.roi or x.prior.share) for x in channels])
    is_share = np.where(is_default, has_share_default & ~is_state_driven, states_share)
    is_paid = is_share & is_default & (spend_share > 0)

    median, sd = np.zeros((2, count))
    for index, channel in enumerate(channels):
        prior = stated[index] or (_ORGANIC_SHARE if is_share[index] else _LOG_EFFECT)
        median[index] = prior.median * (spend_share[index] if channel.prior.roi else 1)
        sd[index] = prior.log_sd * width
    median[is_paid] = _PAID_SHARE * spend_share[is_paid] / spend_share.sum()
    sd[is_paid] = _CHANNEL_SD * width
    # A positive prior would credit any rise in mentions with sales, offset by the direct effect.
    is_signed = is_default & is_state_driven
    is_half_normal = is_default & ~is_signed & (settings.effect_prior == "halfnormal")
    median[is_signed] = geo_sd
    median[is_signed | is_half_normal] *= width

    pooling, established = np.ones(count), slice(len(panel.channels))
    pooling[established] = compute_pooling_weights(
        groups[established], panel.exposure, panel.spend, mask
    )
    # A prior stated for one channel is used as stated, outside the hierarchy.
    for index, channel in enumerate(study.channels.values()):
        if channel.prior.roi or channel.prior.share or channel.prior.effect:
            groups[index], pooling[index] = None, 1

    correlation, node_index, centering = np.eye(count), np.arange(count), np.zeros((count, count))
    for members in find_group_members(groups):
        weights, block = pooling[members], np.ix_(members, members)
        if settings.effect_level == "group":
            centering[block] = (np.eye(len(members)) - 1 / len(members)) * weights
            centering[members] *= weights[:, None] > 0
            weights = np.zeros(len(members))
        correlation[block] = _compute_group_correlation(weights, median[members])
        node_index[members[weights == 0]] = members[weights.argmin()]
    covariance = np.outer(sd, sd) * correlation
    covariance += np.outer(is_paid, is_paid) * (_LEVEL_SD * width) ** 2
    covariance += _compute_group_shift_covariance(groups, is_paid) * (_GROUP_SD * width) ** 2

    # Unused nodes remain as standard normals, so array shapes do not depend on the pooling.
    is_used = (node_index == np.arange(count)) & (sd > 0)
    is_lognormal = is_used & ~is_half_normal & ~is_signed
    covariance = np.where(np.outer(is_lognormal, is_lognormal), covariance, np.eye(count))
    has_bound = not is_net_outcome(panel.outcome[mask])
    return MediaEffectPrior(
        median=median * is_active,
        nodes=1.0 * ((node_index[:, None] == np.arange(count)) & is_used),
        whitening=np.linalg.inv(np.linalg.cholesky(covariance)) * ~(is_used & is_half_normal),
        is_half_normal=1.0 * (is_used & is_half_normal),
        is_share=1.0 * is_share,
        is_bounded=1.0 * (is_default & ~is_state_driven) * has_bound,
        idiosyncratic_sd=np.where(is_half_normal, np.pi / 8**0.5, sd),
        pooling_weights=pooling,
        within_group_centering=centering if centering.any() else None,
        is_signed=1.0 * is_signed,
        can_be_zero=1.0 * (is_lognormal & is_default & is_share),
    )


def sum_outcome_value(panel: Panel, mask: BoolArray) -> float:
    return float(np.abs(panel.outcome * panel.value_per_unit)[mask].sum())


def _compute_group_correlation(weights: FloatArray, size: FloatArray) -> FloatArray:
    """Each deviation is `weights` parts its own, and the rest the group's size-weighted mean."""
    mean = size / size.sum() + 0.05 if size.any() else np.ones(len(size))
    loadings = np.diag(weights) + np.sqrt(1 - weights**2)[:, None] * mean / np.linalg.norm(mean)
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
    return 0.99 * loadings @ loadings.T + 0.01 * np.eye(len(weights))


def _compute_group_shift_covariance(groups: list[str | None], is_paid: BoolArray) -> FloatArray:
    """(channel, channel), for unit-variance group shifts that sum to 0."""
    names = dict.fromkeys(x for x, paid in zip(groups, is_paid, strict=True) if x and paid)
    membership = np.array([[x == name for name in names] for x in groups]) * is_paid[:, None]
    return membership @ (np.eye(len(names)) - 1 / max(len(names), 1)) @ membership.T


def sample_media_effects(prior: MediaEffectPrior) -> Parameters:
    count = len(prior.median)
    logs = sample_flat(EFFECT_SITE, count)
    half_normal = logs - 0.5 * (_HALF_NORMAL_MEDIAN * jnp.exp(logs)) ** 2
    log_density = prior.is_half_normal * half_normal - 0.5 * (prior.whitening @ logs) ** 2
    numpyro.factor("media_effect_prior", log_density.sum())
    log_multiples = prior.nodes @ logs
    if prior.within_group_centering is not None:
        sd = sample_positive_scale("within_spread", _WITHIN_GROUP_SD)
        log_multiples += sd * prior.within_group_centering @ sample_standard_normal("within", count)
    ungated = prior.median * jnp.where(prior.is_signed > 0, log_multiples, jnp.exp(log_multiples))
    return {"media_effect": ungated * _compute_gates(prior, logs), "ungated_effect": ungated}


def _compute_gates[T: (Array, FloatArray)](prior: MediaEffectPrior, logs: T) -> T:
    """(..., channel) factors that take an effect smoothly to 0, from the (..., node) `logs`.

    A node's residual given the others is standard normal under the prior. So each is 0 with
    `ZERO_PROBABILITY`, however large the others are, and needs no discrete parameter.
    """
    precision = prior.whitening.T @ prior.whitening
    residual = logs @ precision / (precision.diagonal() + 1e-9) ** 0.5
    x = ((residual - _GATE_START) / _GATE_WIDTH).clip(0, 1)
    gate = x**3 * (10 - 15 * x + 6 * x**2)
    return 1 - (prior.can_be_zero * (1 - gate.clip(max=1))) @ prior.nodes.T


def invert_gates(prior: MediaEffectPrior, logs: FloatArray) -> FloatArray:
    """The (..., node) logs that give, with gates, the effects that `logs` give without them."""
    node_prior, result = replace(prior, nodes=np.eye(logs.shape[-1])), logs.astype(float)
    for _ in range(_INVERSION_STEPS):  # damped, because a nearly closed gate is steep
        error = logs - result - np.log(_compute_gates(node_prior, result) + 1e-9)
        result += _INVERSION_RATE * error.clip(-1, 1)
    return result


def compute_total_share_log_density[T: (Array, FloatArray)](share: T) -> T:
    """Make a share above about 60% very improbable for channels without stated priors."""
    threshold, sd = _TOTAL_SHARE
    return -0.5 * ((share - threshold).clip(min=0) / sd) ** 2


def compute_log_multiples(prior: MediaEffectPrior, media_effect: FloatArray) -> FloatArray:
    """(..., channel) log(`media_effect` / prior median); finite for an effect of 0."""
    ones = np.ones_like(media_effect)
    ratio = np.divide(media_effect, prior.median, out=ones, where=prior.median > 0)
    return np.log(np.abs(ratio) + 1e-12)


def compute_log_prior_variances(prior: MediaEffectPrior) -> FloatArray:
    """(channel,) the variance of each log multiple; 0 unless it is log-normal and estimated."""
    loadings = (prior.nodes * (1 - prior.is_half_normal)) @ _compute_node_root(prior)
    return (loadings**2).sum(axis=1) * (prior.median > 0) * (1 - prior.is_signed)


def sample_prior_multiples(
    prior: MediaEffectPrior, count: int, rng: np.random.Generator
) -> FloatArray:
    """(draw, channel) multiples: `count` proposals, less those rejected for their total share."""
    normal = rng.standard_normal((count, len(prior.median)))
    half_normal = np.log(np.abs(normal) / _HALF_NORMAL_MEDIAN)
    logs = np.where(prior.is_half_normal > 0, half_normal, normal @ _compute_node_root(prior).T)
    logs, gates = logs @ prior.nodes.T, _compute_gates(prior, logs)
    if prior.within_group_centering is not None:
        sd = _WITHIN_GROUP_SD * np.abs(rng.standard_normal((count, 1)))
        logs += sd * rng.standard_normal(logs.shape) @ prior.within_group_centering.T
    total_share = gates * np.exp(logs) @ (prior.median * prior.is_share * prior.is_bounded)
    log_density = compute_total_share_log_density(total_share)
    multiples = np.where(prior.is_signed > 0, logs, gates * np.exp(logs))
    return multiples[np.log(rng.random(count)) <= log_density - log_density.max()]


def resample_conditional_prior(
    prior: MediaEffectPrior,
    log_multiples: FloatArray,
    members: Sequence[int],
    count: int,
    rng: np.random.Generator,
) -> tuple[FloatArray, FloatArray]:
    """(`count`, draw, member) new ungated effects over each draw's own, and their gates.

    They are conditional on the other channels' effects. A signed effect is not resampled.
    """
    nodes = prior.nodes.astype(float)
    logs = log_multiples @ nodes / np.maximum(nodes.sum(axis=0), 1)
    is_member = nodes[members].any(axis=0)
    half_normal = is_member & (prior.is_half_normal > 0)
    normal = is_member & ~half_normal
    precision = (prior.whitening.T @ prior.whitening).astype(float)
    covariance = np.linalg.inv(precision[np.ix_(normal, normal)])
    noise = rng.standard_normal((count, *logs.shape))
    steps = np.zeros_like(noise)
    steps[..., normal] = noise[..., normal] @ np.linalg.cholesky(covariance).T
    steps[..., normal] -= logs @ precision[:, normal] @ covariance
    multiples = np.abs(noise[..., half_normal]) / np.median(np.abs(noise))
    steps[..., half_normal] = np.log(multiples) - logs[:, half_normal]
    is_signed = np.broadcast_to(prior.is_signed, len(nodes))[members] > 0
    log_factors = steps @ nodes[members].T
    factors = np.where(is_signed, 1, np.exp(log_factors))
    return factors, _compute_gates(prior, logs + steps)[..., members]


def _compute_node_root(prior: MediaEffectPrior) -> FloatArray:
    """The Cholesky factor of the nodes' log covariance, with 1 for half-normal nodes."""
    return np.linalg.inv(prior.whitening + np.diag(prior.is_half_normal))
