"""The baseline's level, trend, seasons and drift: shared, by cluster, and in each market."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from gmmm.arrays import FloatArray, IntArray
from gmmm.config.model import ModelSettings
from gmmm.inference.products import matvec, vecmat
from gmmm.model.reparameterization import sample_beta, sample_offset_normal, sample_positive_scale
from gmmm.model.spec import Parameters, pytree_dataclass
from gmmm.model.time_basis import TimeBasis

_DYNAMIC_SCALES = {"ar": 0.05, "local_level": 0.04, "local_slope": 0.01, "drift": 0.25}
_FIXED_SCALES = {"intercept": 1.0, "trend": 0.25, "changepoints": 0.1, "recent_level": 0.25}
_EVENT_SCALES = {"shift": 4.0, "peak": 3.0, "occurrence": 1.0}
_SEASON_SCALES = {"fixed": 0.1, "learned": 0.5}
_SHOCK_SCALE = 0.3
_DEVIATION_SCALES = _DYNAMIC_SCALES | {
    **dict.fromkeys(("trend", "yearly", "weekday", "changepoints", "recent_level", "shock"), 0.15),
    "intercept": 0.5,
    "drift": 0.08,
}
_MIN_VARIANCE = 1e-12  # keeps the square root of an unused column's variance differentiable


@pytree_dataclass
class BaselinePrior:
    """For each level ("shared", "cluster", "market"), each term's scale."""

    fixed: dict[str, dict[str, float]]
    learned: dict[str, dict[str, float]]  # the sd of a half-normal prior on the scale
    membership: FloatArray | None  # (cluster, market) 0 or 1, or None without clusters


def build_baseline_prior(
    settings: ModelSettings, time_basis: TimeBasis, market_count: int, cluster: IntArray | None
) -> BaselinePrior:
    seasons = dict.fromkeys(("yearly", "weekday"), _SEASON_SCALES[settings.seasonality])
    fixed, learned = (
        {"shared": _FIXED_SCALES | _EVENT_SCALES},
        {"shared": _DYNAMIC_SCALES | {"shock": _SHOCK_SCALE}},
    )
    scales = fixed if settings.seasonality == "fixed" else learned
    scales["shared"] = scales["shared"] | seasons
    membership = None
    if cluster is not None and 1 < cluster.max() + 1 < market_count:
        membership = 1.0 * (np.arange(cluster.max() + 1)[:, None] == cluster)
        learned["cluster"] = {k: sd for k, sd in _DEVIATION_SCALES.items() if k != "intercept"}
    if market_count > 1:  # a single market's shocks are its noise
        learned["market"] = {k: sd for k, sd in _DEVIATION_SCALES.items() if k != "shock"}

    def select_present_terms(levels: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
        return {
            level: {term: sd for term, sd in scales.items() if term in time_basis.variances}
            for level, scales in levels.items()
        }

    return BaselinePrior(select_present_terms(fixed), select_present_terms(learned), membership)


def get_term_scales(prior: BaselinePrior, parameters: Parameters, level: str) -> Parameters:
    """The scale of each term at one level."""
    learned = {
        term: parameters[f"{level}_scale"][index]
        for index, term in enumerate(sorted(prior.learned[level]))
    }
    return prior.fixed.get(level, {}) | learned


def compute_column_variances(
    time_basis: TimeBasis, prior: BaselinePrior, parameters: Parameters, level: str
) -> Array:
    """(column,) the prior variance of one level's coefficients."""
    spectra = dict(time_basis.variances)
    if "season_decay" in parameters:
        spectra["yearly"] *= jnp.exp(-2 * parameters["season_decay"] * jnp.log(time_basis.harmonic))
    if "persistence" in parameters:
        rho = parameters["persistence"]
        spectra["ar"] /= 1 + rho**2 - 2 * rho * time_basis.autocorrelation
    scales = get_term_scales(prior, parameters, level)
    return sum(
        (scale**2 * spectra[term] for term, scale in scales.items()), jnp.array(_MIN_VARIANCE)
    )


def sample_baseline(
    time_basis: TimeBasis, prior: BaselinePrior, residual: Array, variance: Array
) -> Parameters:
    """Sample the baseline around (market, period) `residual` with (market, 1) noise `variance`.

    An upward pass pools the markets' estimates of each coefficient. A downward pass then samples
    each level as an offset from its conditional mean.
    """
    draw = _sample_scales(time_basis, prior, len(residual))
    variances = {x: compute_column_variances(time_basis, prior, draw, x) for x in prior.learned}
    sample_shared = partial(sample_offset_normal, "shared", jnp.sqrt(variances["shared"]))
    if "market" not in variances:
        return draw | {"shared": sample_shared(vecmat(residual[0], time_basis.basis), variance[0])}
    membership, count = prior.membership, time_basis.market_column_count

    def sum_markets(values: Array) -> Array:
        return values.sum(0, keepdims=True) if membership is None else membership @ values

    slow, fast = jnp.split(time_basis.basis, [count], axis=1)
    market_variance, estimate = variances["market"][:count], residual @ slow
    # Markets have no deviations in the fast columns, so those are pooled before projection.
    weights = sum_markets(1 / (variance + jnp.pad(market_variance, (0, fast.shape[1]))))
    slow_sums = sum_markets(estimate / (variance + market_variance))
    means = jnp.hstack([slow_sums, sum_markets(residual / variance) @ fast]) / weights
    if membership is None:
        draw["shared"] = sample_shared(means[0], 1 / weights[0])
        parent = draw["shared"][:count]
    else:
        cluster_weights = 1 / (variances["cluster"] + 1 / weights)
        total = cluster_weights.sum(axis=0)
        draw["shared"] = sample_shared((cluster_weights * means).sum(axis=0) / total, 1 / total)
        sd = jnp.sqrt(variances["cluster"])
        draw["cluster"] = sample_offset_normal("cluster", sd, means - draw["shared"], 1 / weights)
        parent = membership.T @ (draw["shared"] + draw["cluster"])[:, :count]
    sd = jnp.sqrt(market_variance)
    deviations = sample_offset_normal("per_market_baseline", sd, estimate - parent, variance)
    return draw | {"market_baseline": deviations}


def _sample_scales(time_basis: TimeBasis, prior: BaselinePrior, market_count: int) -> Parameters:
    parameters = {
        f"{level}_scale": sample_positive_scale(
            f"{level}_scale", jnp.stack([sds[k] for k in sorted(sds)]), market_count
        )
        for level, sds in prior.learned.items()
        if sds
    }
    if "yearly" in prior.learned["shared"]:
        parameters["season_decay"] = 1.25 + 0.5 * numpyro.sample("season_decay", dist.Normal())
    if "ar" in time_basis.variances:
        parameters["persistence"] = 0.95 * sample_beta("persistence", 4.0, 2.0)
    return parameters


def compute_baseline_path(
    time_basis: TimeBasis, prior: BaselinePrior, parameters: Parameters
) -> Array:
    """(market, period) the part of the predictor that depends only on time."""
    if prior.membership is not None:
        clusters = (parameters["shared"] + parameters["cluster"]) @ time_basis.basis.T
        path = prior.membership.T @ clusters
    else:
        path = matvec(time_basis.basis, parameters["shared"])[None]
    if "market_baseline" in parameters:
        columns = time_basis.basis[:, : time_basis.market_column_count]
        path += parameters["market_baseline"] @ columns.T
    return path
