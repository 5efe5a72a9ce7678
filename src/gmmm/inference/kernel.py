"""The loop over a chunk of transitions, compiled once for warm-up and sampling."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gmmm.arrays import TraceableArray
from gmmm.inference.compilation import jit_with_cache
from gmmm.inference.density import ModelFunction, ParameterLayout, evaluate_log_density
from gmmm.inference.integrator import IntegratorState, ProposalFunction, RandomInputs
from gmmm.inference.mass_matrix import MassMatrix
from gmmm.inference.products import matvec

CHUNK_SIZE = 25  # transitions in one call; the host adapts and handles interrupts between calls
_INITIAL_ENERGY = 1e30
_MAX_ONE_HOT_SIZE = 1000


class KernelParameters(NamedTuple):
    """The settings of one call. All are traced values, so that changing one recompiles nothing."""

    transition_count: ArrayLike  # at most CHUNK_SIZE
    length_limits: TraceableArray  # (CHUNK_SIZE,) HMC's step count, or NUTS's maximum tree depth
    target_accept: ArrayLike
    adaptation_gain: TraceableArray  # (CHUNK_SIZE,) on the log step size; zero after warm-up
    mass_matrix: MassMatrix


class ChainState(NamedTuple):
    position: TraceableArray
    log_step_size: TraceableArray


class TransitionInfo(NamedTuple):
    """One row for each transition."""

    position: TraceableArray
    output: TraceableArray  # the model's return values, flattened
    gradient: TraceableArray  # of the potential, in whitened coordinates
    potential: TraceableArray
    energy: TraceableArray
    log_step_size: TraceableArray
    accept_probability: TraceableArray
    diverging: TraceableArray
    gradient_count: TraceableArray


def run_transitions(
    propose: ProposalFunction,
    model: ModelFunction,
    layout: ParameterLayout,
    data: Any,
    parameters: KernelParameters,
    chain: ChainState,
    random_inputs: RandomInputs,
) -> tuple[ChainState, TransitionInfo]:
    """Run transitions in the precision of `chain`, in whitened coordinates relative to it."""
    mass_matrix, dtype = parameters.mass_matrix, chain.position.dtype
    data, random_inputs = jax.tree.map(
        lambda x: x.astype(dtype) if x.dtype.kind == "f" else x, (data, random_inputs)
    )

    def to_position(whitened: Array) -> Array:
        head, tail = jnp.split(whitened, [layout.dense_size])
        head_step = matvec(mass_matrix.dense, head)
        if layout.size <= _MAX_ONE_HOT_SIZE:  # a gather's derivative would prevent a single kernel
            parents = jax.nn.one_hot(mass_matrix.parent_index, layout.dense_size)
            parent_step = matvec(parents, head_step)
        else:
            parent_step = head_step.at[mass_matrix.parent_index].get(mode="promise_in_bounds")
        tail_step = mass_matrix.diagonal * tail + mass_matrix.regression_slope * parent_step
        return chain.position + jnp.concatenate([head_step, tail_step])

    def compute_potential(whitened: Array) -> tuple[Array, Array]:
        # Returning the output here is cheaper than compiling the model again to evaluate draws.
        log_density, outputs = evaluate_log_density(model, layout, to_position(whitened), data)
        return -log_density, layout.flatten_outputs(outputs).astype(jnp.float32)

    def run_transition(index: Array, carry: Any) -> Any:
        previous, log_step_size, info = carry
        # Transition -1 is one step of length zero, which computes the initial energy and gradient
        # without compiling a second copy of the model.
        is_transition, row = index >= 0, jnp.maximum(index, 0)
        random_row = jax.tree.map(lambda x: x[row], random_inputs)
        start = previous._replace(momentum=random_row.momentum)
        length_limit = jnp.where(is_transition, parameters.length_limits[row], 1)
        step_size = is_transition * jnp.exp(log_step_size)
        state, accept, *counts = propose(
            compute_potential, start, step_size, length_limit, random_row
        )
        gain = is_transition * parameters.adaptation_gain[row]
        log_step_size += gain * (accept - parameters.target_accept)
        new = TransitionInfo(
            to_position(state.position),
            state.output,
            state.gradient,
            state.potential,
            start.energy,
            log_step_size,
            accept,
            *counts,
        )
        set_row = partial(jax.lax.dynamic_update_index_in_dim, index=row, axis=0)
        return state, log_step_size, jax.tree.map(set_row, info, new)

    zeros, output = jnp.zeros(layout.size), jnp.zeros(layout.output_size, jnp.float32)
    rows = jax.tree.map(
        lambda x: jnp.zeros((CHUNK_SIZE, *jnp.shape(x)), jnp.result_type(x)),
        TransitionInfo(zeros, output, zeros, 0.0, 0.0, 0.0, 0.0, False, 0),
    )
    initial_state = IntegratorState(zeros, zeros, jnp.array(_INITIAL_ENERGY, dtype), zeros, output)
    _, log_step_size, info = jax.lax.fori_loop(
        -1, parameters.transition_count, run_transition, (initial_state, chain.log_step_size, rows)
    )
    return ChainState(info.position[parameters.transition_count - 1], log_step_size), info


advance_chain = jit_with_cache(run_transitions, static_count=3)


@partial(jit_with_cache, static_count=3)
def advance_chains(*arguments: Any) -> tuple[ChainState, TransitionInfo]:
    """`run_transitions` vectorised over chains, for accelerators."""
    return jax.vmap(partial(run_transitions, *arguments[:-2]))(*arguments[-2:])
