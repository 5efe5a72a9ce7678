"""Products of a constant matrix and a vector, in the form that XLA's CPU kernels run fastest.

That is a sum over the last axis for `matrix @ vector`, at a third of a dot's time, and a dot for
`vector @ matrix`. The gradient of either is the other, so each tangent is written in the form whose
transpose is fast.
"""

import jax
import jax.numpy as jnp
from jax import Array

from gmmm.arrays import TraceableArray


def _sum_products(matrix: TraceableArray, vector: TraceableArray, axis: int) -> Array:
    """The barriers keep XLA from fusing the sum into a loop that it does not vectorize."""
    factors = jnp.expand_dims(jax.lax.optimization_barrier(vector), 1 - axis)
    return jax.lax.optimization_barrier(jnp.sum(matrix * factors, axis))


@jax.custom_jvp
def matvec(matrix: TraceableArray, vector: TraceableArray) -> Array:
    return _sum_products(matrix, vector, axis=1)


@jax.custom_jvp
def vecmat(vector: TraceableArray, matrix: TraceableArray) -> Array:
    return jnp.matmul(vector, matrix)


matvec.defjvps(
    lambda tangent, _, matrix, vector: tangent @ vector,
    lambda tangent, _, matrix, vector: matrix @ tangent,
)
vecmat.defjvps(
    lambda tangent, _, vector, matrix: _sum_products(matrix, tangent, axis=0),
    lambda tangent, _, vector, matrix: vector @ tangent,
)
