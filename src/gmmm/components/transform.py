"""The record types of the carryover and saturation tables."""

from collections.abc import Callable
from dataclasses import dataclass

from gmmm.components.lazy import Array

type Derivatives = tuple[Array, dict[str, Array]]


@dataclass(frozen=True)
class Parameter:
    """A positive per-channel parameter with the default prior LogNormal(`median`, `log_sd`).

    `name` is its key under `[channels.NAME.prior]` and its variable in `posterior.nc`.
    """

    name: str
    median: float
    log_sd: float
    description: str
    is_duration: bool = False  # stated in weeks; the formula receives periods
    may_be_zero: bool = False


@dataclass(frozen=True)
class Transform:
    """`formula` receives each of `parameters` as a keyword argument.

    A curve's `derivatives` only make it faster. They receive its value and then its arguments, and
    return the derivative by the input, and those by the parameters.
    """

    formula: Callable[..., Array]
    parameters: tuple[Parameter, ...] = ()
    derivatives: Callable[..., Derivatives] | None = None
