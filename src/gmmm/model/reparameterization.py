"""Exact reparameterizations of priors that remove ridges and funnels from the posterior."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import constraints

from gmmm.arrays import TraceableArray
from gmmm.inference.density import DIAGONAL_MASS

_SOFTPLUS_SCALE = 0.2  # in prior sds: the map is exponential below it and linear above
_UNIFORM_WIDTH = 10.0  # of the linear part of `sample_uniform`'s map, in scales of its tails


class _SoftplusHalfNormal(dist.HalfNormal):
    support = constraints.softplus_positive


class _UnnormalizedBeta(dist.Beta):
    def log_prob(self, value: Array) -> Array:
        alpha, beta = self.concentration1, self.concentration0
        return (alpha - 1) * jnp.log(value) + (beta - 1) * jnp.log1p(-value)


def sample_beta(name: str, alpha: ArrayLike, beta: ArrayLike) -> Array:
    """For constant `alpha` and `beta`, whose normalizing constant would cost a library call."""
    return numpyro.sample(name, _UnnormalizedBeta(alpha, beta))


def sample_uniform(name: str, *shape: int) -> Array:
    """Uniform(0, 1) through a map that is linear except near its ends.

    Under a logit, a narrow peak near 0 would have a tail many times as wide as itself.
    """
    value = sample_flat(name, *shape) * _UNIFORM_WIDTH / 4
    above, below = value + _UNIFORM_WIDTH / 2, value - _UNIFORM_WIDTH / 2
    rise, fall = jax.nn.softplus(above), jax.nn.softplus(below)
    numpyro.factor(f"{name}_prior", (above - rise - fall).sum())  # the map's log derivative
    return (rise - fall) / _UNIFORM_WIDTH


def sample_standard_normal(name: str, *shape: int, diagonal: bool = False) -> Array:
    """`diagonal` keeps a large site out of the dense mass matrix."""
    infer = DIAGONAL_MASS if diagonal else {}
    return numpyro.sample(name, dist.Normal(jnp.zeros(shape)), infer=infer)


def sample_flat(name: str, *shape: int) -> Array:
    """An unconstrained site whose density the caller adds with `numpyro.factor`."""
    return numpyro.sample(name, dist.Normal(jnp.zeros(shape)).mask(False))


def sample_positive_scale(name: str, prior_sd: ArrayLike, group_count: int = 1) -> Array:
    """HalfNormal(`prior_sd`) through softplus, which has bounded curvature in the upper tail.

    More groups identify a scale more precisely, so the exponential part narrows with `group_count`.
    """
    sd, scale = jnp.asarray(prior_sd), _SOFTPLUS_SCALE / group_count ** (1 / 3)
    return sd * scale * numpyro.sample(name, _SoftplusHalfNormal(jnp.full(sd.shape, 1 / scale)))


def sample_offset_normal(
    name: str, prior_sd: ArrayLike, estimate: ArrayLike, variance: ArrayLike, dense: bool = False
) -> Array:
    """Normal(0, `prior_sd`), sampled as a standardized offset from its conditional posterior mean.

    `estimate` and `variance` approximate the likelihood, and may depend on earlier sites. Errors in
    them slow the sampler and leave the posterior unchanged.
    """
    prior_sd, variance = jnp.asarray(prior_sd), jnp.asarray(variance)
    sd_ratio = jnp.sqrt(1 + prior_sd**2 / variance)  # prior over conditional posterior
    mean = estimate * prior_sd / (variance * sd_ratio)
    infer = {} if dense else DIAGONAL_MASS
    offset = numpyro.sample(name, dist.Normal(-mean, sd_ratio), infer=infer)
    return prior_sd / sd_ratio * (mean + offset)


def sample_market_deviations(name: str, sd: TraceableArray, variance: Array) -> Array:
    """(row, market) zero-sum normal deviations, non-centered where `variance` is large."""
    return to_zero_sum(sample_offset_normal(name, sd[:, None], 0.0, variance[:, :-1]))


def to_zero_sum(free: Array) -> Array:
    """The isometry from n - 1 values on the last axis to n values that sum to 0."""
    n = free.shape[-1] + 1
    total = free.sum(-1, keepdims=True)
    return jnp.concatenate([free - total / (n + n**0.5), -total / n**0.5], axis=-1)
