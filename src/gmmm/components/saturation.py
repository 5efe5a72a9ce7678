"""Saturation curves. Each maps an input in typical exposures to a response that is 0 at 0."""

import math

from gmmm.components.lazy import Array, jnp
from gmmm.components.transform import Derivatives, Parameter, Transform

MIDPOINT = Parameter("midpoint", 1.1, 0.7, "Half saturation, in typical exposures.")
SLOPE = Parameter("slope", 1.2, 0.3, "The Hill slope.")
_EPSILON = 1e-5  # keeps the derivative of a power finite at 0


def hill(level: Array, midpoint: Array, slope: Array | None = None) -> Array:
    """level^slope / (level^slope + midpoint^slope). `slope=None` means 1."""
    power = level * (1 / midpoint)
    if slope is not None:
        power *= jnp.exp((slope - 1) * jnp.log(power + _EPSILON))
    return power / (1 + power)


def _differentiate_hill(
    value: Array, level: Array, midpoint: Array, slope: Array | None = None
) -> Derivatives:
    ratio = level * (1 / midpoint)
    if slope is None:
        by_level, by_slope = (1 - value) ** 2 * (1 / midpoint), {}
    else:
        variance, is_positive = value * (1 - value), ratio > 1e-20
        numerator = variance * (slope * ratio + _EPSILON)
        numerator = jnp.where(is_positive, numerator, _EPSILON ** (slope - 1) / midpoint)
        by_level = numerator / jnp.where(is_positive, level * (ratio + _EPSILON), 1)
        by_slope = {"slope": variance * jnp.log(ratio + _EPSILON)}
    return by_level, {"midpoint": -by_level * ratio} | by_slope


def logistic(level: Array, midpoint: Array) -> Array:
    """The upper half of a logistic curve, equal to 1/2 at `midpoint`."""
    return jnp.tanh(level * (math.atanh(0.5) / midpoint))


SATURATION_CURVES = {
    "hill": Transform(hill, (MIDPOINT, SLOPE), _differentiate_hill),
    "logistic": Transform(logistic, (MIDPOINT,)),
    "none": Transform(lambda level: level),
}
