"""Custom derivatives that XLA compiles to fast CPU kernels. They change no value."""

from collections.abc import Callable, Mapping
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from gmmm.components.transform import Derivatives

type KernelParameters = Mapping[str, Array]  # each is (channel,)


@jax.custom_jvp
def sum_weighted_rows(coefficients: Array, rows: Array) -> Array:
    """Σ_r coefficients[r, :, None] × rows[r], unrolled: XLA does not vectorize a sum on axis 0."""
    first, *rest = map(
        jnp.multiply, jnp.unstack(coefficients[..., None]), jnp.unstack(rows), strict=True
    )
    return jax.lax.optimization_barrier(sum(rest, first))


@sum_weighted_rows.defjvp
def _sum_weighted_rows_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    (coefficients, rows), (coefficient_tangent, row_tangent) = primals, tangents
    tangent = (coefficient_tangent[..., None] * rows + coefficients[..., None] * row_tangent).sum(0)
    # The barrier stops XLA from recomputing the likelihood's gradient for every row.
    return sum_weighted_rows(coefficients, rows), jax.lax.optimization_barrier(tangent)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def apply_elementwise(
    formula: Callable[..., Array],
    derivatives: Callable[..., Derivatives],
    values: Array,
    parameters: Mapping[str, Array],
) -> Array:
    """`formula(values, **parameters)`, with the `derivatives` of a `Transform`.

    Automatic derivatives of a quotient have more quotients, and XLA stores each in its own array.
    """
    return formula(values, **parameters)


@apply_elementwise.defjvp
def _apply_elementwise_jvp(
    formula: Callable[..., Array],
    derivatives: Callable[..., Derivatives],
    primals: tuple[Array, Mapping[str, Array]],
    tangents: tuple[Array, Mapping[str, Array]],
) -> tuple[Array, Array]:
    (values, parameters), (value_tangent, parameter_tangents) = primals, tangents
    result = formula(values, **parameters)
    by_value, by_parameter = derivatives(result, values, **parameters)
    tangent = by_value * value_tangent
    for name, derivative in by_parameter.items():
        # The gradient then sums over the last axis alone first, which XLA vectorizes.
        rows = parameter_tangents[name] * jnp.ones((*result.shape[:-1], 1), result.dtype)
        tangent += derivative * jax.lax.optimization_barrier(rows)
    return result, tangent


def scale_by_power(values: Array, log_base: Array, exponent: Array) -> Array:
    """`values` × base^`exponent`, for a (market or 1, period) base and a scalar exponent."""

    def scale(values: Array, log_base: Array, exponent: Array) -> Array:
        return values * jnp.exp(exponent * log_base)

    def differentiate(result: Array, _: Array, log_base: Array, exponent: Array) -> Derivatives:
        by_parameter = {"log_base": result * exponent, "exponent": result * log_base}
        return jnp.exp(exponent * log_base), by_parameter

    parameters = {"log_base": log_base, "exponent": exponent}
    return apply_elementwise(scale, differentiate, values, parameters)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def convolve_parametric(
    compute_weights: Callable[[KernelParameters], Array],
    parameters: KernelParameters,
    padded: Array,
) -> Array:
    """Convolve (channel, market, lag + period) values with (channel, lag + 1) weights."""
    return _convolve(compute_weights(parameters), padded)


@convolve_parametric.defjvp
def _convolve_parametric_jvp(
    compute_weights: Callable[[KernelParameters], Array],
    primals: tuple[KernelParameters, Array],
    tangents: tuple[KernelParameters, Array],
) -> tuple[Array, Array]:
    """Differentiate by the few kernel parameters, which is several times faster than by lag."""
    (parameters, padded), (parameter_tangents, padded_tangent) = primals, tangents
    weights, differentiate = jax.linearize(compute_weights, parameters)
    tangent = _convolve_by_padding(weights, jax.lax.optimization_barrier(padded_tangent))
    for name in parameters:
        one_hot = {key: jnp.full_like(value, key == name) for key, value in parameters.items()}
        derivative = _convolve(differentiate(one_hot), padded)
        rows = parameter_tangents[name][:, None, None] * jnp.ones_like(padded[..., :1])
        tangent += derivative * jax.lax.optimization_barrier(rows)
    return _convolve(weights, padded), jax.lax.optimization_barrier(tangent)


@partial(jax.jit, inline=True)
def _convolve(weights: Array, padded: Array) -> Array:
    lag, length = weights.shape[1] - 1, padded.shape[-1]
    first, *rest = (
        column * jax.lax.slice_in_dim(padded, lag - k, length - k, axis=2)
        for k, column in enumerate(jnp.unstack(weights[..., None, None], axis=1))
    )
    return sum(rest, first)


@partial(jax.jit, inline=True)
def _convolve_by_padding(weights: Array, padded: Array) -> Array:
    """`_convolve` in the form whose transpose is one fused sum of slices."""
    lag = weights.shape[1] - 1
    first, *rest = (
        jax.lax.pad(column * padded, 0.0, ((0, 0, 0), (0, 0, 0), (k, lag - k, 0)))
        for k, column in enumerate(jnp.unstack(weights[..., None, None], axis=1))
    )
    total = jax.lax.optimization_barrier(sum(rest, first))
    return jnp.split(total, [lag, padded.shape[-1]], axis=-1)[1]
