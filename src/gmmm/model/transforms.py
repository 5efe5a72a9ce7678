"""Apply each channel's entry of the carryover and saturation tables."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from gmmm.components import CARRYOVERS, SATURATION_CURVES
from gmmm.components.transform import Derivatives, Transform
from gmmm.model.fused_ops import KernelParameters, apply_elementwise, convolve_parametric
from gmmm.model.spec import ModelSpec, Parameters


def apply_transforms(spec: ModelSpec, parameters: Parameters, level: Array) -> Array:
    """Carryover and saturation, in each channel's order, of a `level` from `prepend_history`.

    An estimated order carries over g(x) = x / (1 + w x / midpoint) and then inverts g, so that a
    steady input has the same response for every w. w = 0 is carryover first, and w = 1 saturation
    first (exactly so for a Hill slope of 1), for the cost of one convolution.
    """
    order = np.array(spec.transform_order, str)[:, None, None]
    is_estimated, is_reversed = order == "estimated", order == "saturation_first"
    if is_estimated.any():
        weight = parameters["order_weight"][:, None, None] * is_estimated
        curvature = weight / _get_midpoints(parameters)[..., None]
        level = _compress(level, curvature)
    if is_reversed.any():
        level = jnp.where(is_reversed, apply_saturation(spec, parameters, level), level)
    carried = apply_carryover(spec.carryover, spec.lags, parameters, level)
    if is_estimated.any():
        carried = _compress(carried, -curvature)
    media = apply_saturation(spec, parameters, carried)
    return jnp.where(is_reversed, carried, media) if is_reversed.any() else media


def _compress(level: Array, curvature: Array) -> Array:
    """x / (1 + `curvature` x). Its inverse has the opposite curvature."""

    def compress(level: Array, curvature: Array) -> Array:
        return level / jnp.maximum(1 + curvature * level, 1e-5)

    def differentiate(value: Array, _: Array, curvature: Array) -> Derivatives:
        return (1 - curvature * value) ** 2, {"curvature": -(value**2)}

    return apply_elementwise(compress, differentiate, level, {"curvature": curvature})


def prepend_history(level: Array, history: Array, lag: int) -> Array:
    """(channel, market, `lag` + period) `level`, after a constant (channel, market) `history`."""
    return jnp.concatenate([jnp.broadcast_to(history[..., None], (*history.shape, lag)), level], -1)


def compute_lag_weights(
    families: tuple[str, ...], lags: tuple[int, ...], parameters: KernelParameters
) -> Array:
    """(channel, lag) weights that sum to 1. `retention` sets the half-life in every family."""
    lag = np.arange(max(lags) + 1, dtype=np.float32)
    half_life = -math.log(2) / jnp.log(parameters["retention"])[:, None]
    halvings = _evaluate_by_family(CARRYOVERS, families, parameters, lag, half_life)
    return jax.nn.softmax(jnp.where(lag <= np.array(lags)[:, None], -math.log(2) * halvings, -1e9))


def apply_carryover(
    families: tuple[str, ...], lags: tuple[int, ...], parameters: KernelParameters, level: Array
) -> Array:
    """Convolve a `level` from `prepend_history`. The result has no history."""
    names = ["retention", *(x.name for family in families for x in CARRYOVERS[family].parameters)]
    return convolve_parametric(
        partial(compute_lag_weights, families, lags),
        {name: parameters[name] for name in names},
        level,
    )


def apply_saturation(spec: ModelSpec, parameters: Parameters, level: Array) -> Array:
    """Each channel's curve at (channel, market, period) `level`."""
    # A reach channel saturates in frequency, before carryover.
    families = np.where(spec.reach, "none", spec.saturation).tolist()
    curve = evaluate_curves(families, parameters, level)
    if not any(spec.neural):
        return curve
    blend = (parameters["neural_blend"] * np.array(spec.neural))[:, None, None]
    network = evaluate_network(level, parameters["neural_weight"], parameters["neural_rate"])
    at_one = evaluate_curves(families, parameters, jnp.ones_like(level[..., :1]))
    return (1 - blend) * curve + blend * at_one * network


def evaluate_curves(families: Sequence[str], parameters: Parameters, level: Array) -> Array:
    """The parametric curves named by `families`, one per channel."""
    parameters = parameters | {"midpoint": _get_midpoints(parameters)}
    return _evaluate_by_family(SATURATION_CURVES, families, parameters, level)


def _get_midpoints(parameters: Parameters) -> Array:
    """(channel, market or 1)."""
    midpoint = parameters["market_midpoint" if "market_midpoint" in parameters else "midpoint"]
    return midpoint.reshape(len(midpoint), -1)


def evaluate_network(level: Array, weights: Array, rates: Array) -> Array:
    """One tanh layer with positive (channel, unit) `weights`: monotone, concave, and 1 at 1."""
    shares = weights / (weights * jnp.tanh(rates)).sum(axis=1, keepdims=True)
    first, *rest = (
        shares[:, unit, None, None] * jnp.tanh(rates[:, unit, None, None] * level)
        for unit in range(rates.shape[1])
    )
    return sum(rest, first)


def _evaluate_by_family(
    table: Mapping[str, Transform],
    families: Sequence[str],
    parameters: Mapping[str, Array],
    *arguments: ArrayLike,
) -> Array:
    """Evaluate every family in use on all channels, and keep each channel's own result."""
    rank = np.ndim(arguments[-1])

    def expand(values: Array) -> Array:
        return values.reshape(values.shape + (1,) * (rank - values.ndim))

    def evaluate(family: str) -> Array:
        entry = table[family]
        own = {x.name: expand(parameters[x.name]) for x in entry.parameters if x.name in parameters}
        if entry.derivatives:
            [level] = map(jnp.asarray, arguments)
            return apply_elementwise(entry.formula, entry.derivatives, level, own)
        return entry.formula(*arguments, **own)

    first, *rest = (family for family in table if family in families)
    result = evaluate(first)
    for family in rest:
        is_family = np.reshape(np.array(families) == family, (-1,) + (1,) * (rank - 1))
        result = jnp.where(is_family, evaluate(family), result)
    return result
