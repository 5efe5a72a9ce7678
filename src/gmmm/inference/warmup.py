"""Adaptation of the mass matrix, integration time and step size, pooled over chains."""

import math
from dataclasses import replace

import numpy as np

from gmmm.arrays import FloatArray
from gmmm.inference.mass_matrix import (
    compute_max_whitened_sd,
    estimate_mass_matrix,
    unwhiten_gradients,
)
from gmmm.inference.sampler import (
    MIN_INTEGRATION_TIME,
    ProgressCallback,
    SamplerState,
    ignore_progress,
    run_chunks,
)

# Fractions of the warm-up. The mass matrix is re-estimated after each window but the last.
_BURN_IN_WINDOWS = (0.04, 0.04, 0.06, 0.09)
_ADAPTATION_WINDOWS = (0.12, 0.18, 0.27)
_STEP_SIZE_WINDOW = 0.20
_MAX_EXTRA_WINDOWS = 4
_MAX_ADAPTED_INTEGRATION_TIME = 6.0  # above this, another window costs less than it saves
_MAX_WARMUP_STEPS = 12  # long trajectories are wasted until the mass matrix is adapted
_WARMUP_TARGET_ACCEPT = 0.75
_MAX_INTEGRATION_TIME = 16.0
_INTEGRATION_TIME_IN_SDS = 2.0  # of the coordinate with the largest whitened sd


def run_warmup(
    state: SamplerState, transition_count: int, progress: ProgressCallback = ignore_progress
) -> SamplerState:
    """Adapt the mass matrix and step size from scratch. Earlier draws are discarded."""
    state = run_burn_in(state, transition_count, progress)
    return complete_warmup(state, transition_count, progress)


def run_burn_in(
    state: SamplerState, transition_count: int, progress: ProgressCallback
) -> SamplerState:
    """The first windows of a warm-up of `transition_count`, which approach the typical set."""
    for fraction in _BURN_IN_WINDOWS:
        state = _run_window(state, fraction * transition_count, progress)
    return state


def complete_warmup(
    state: SamplerState, transition_count: int, progress: ProgressCallback
) -> SamplerState:
    """The other windows. The longest repeats while the mass matrix fits the draws badly."""
    for fraction in _ADAPTATION_WINDOWS:
        state = _run_window(state, fraction * transition_count, progress)
    longest = max(_ADAPTATION_WINDOWS) * transition_count
    for _ in range(_MAX_EXTRA_WINDOWS):
        if state.integration_time > _MAX_ADAPTED_INTEGRATION_TIME:
            state = _run_window(state, longest, ignore_progress)
    return adapt_step_size(state, max(3, round(_STEP_SIZE_WINDOW * transition_count)), progress)


def _run_window(state: SamplerState, length: float, progress: ProgressCallback) -> SamplerState:
    count = max(3, round(length))
    return adapt_mass_matrix(state, count, _WARMUP_TARGET_ACCEPT, progress, _MAX_WARMUP_STEPS)


def adapt_mass_matrix(
    state: SamplerState,
    transition_count: int,
    target_accept: float,
    progress: ProgressCallback,
    max_steps: float = math.inf,
) -> SamplerState:
    """Advance the chains, and estimate one mass matrix and integration time from all of them."""
    gains, layout = _compute_gains(transition_count), state.layout
    state, info = run_chunks(state, gains, target_accept, progress, max_steps)
    positions, whitened_gradients = (
        rows[:, transition_count // 4 :].reshape(-1, layout.size)
        for rows in (info.position, info.gradient)
    )
    gradients = unwhiten_gradients(state.mass_matrix, whitened_gradients)
    mass_matrix = estimate_mass_matrix(positions, gradients, layout.dense_size)
    # In whitened coordinates the optimal step size depends mostly on the dimension.
    expected = math.log(1.2 * layout.size**-0.125)
    log_step_size = np.clip(state.chains.log_step_size, expected - 1, expected + 1)
    integration_time = _INTEGRATION_TIME_IN_SDS * compute_max_whitened_sd(mass_matrix, positions)
    return replace(
        state,
        mass_matrix=mass_matrix,
        chains=state.chains._replace(log_step_size=log_step_size),
        integration_time=min(max(integration_time, MIN_INTEGRATION_TIME), _MAX_INTEGRATION_TIME),
    )


def adapt_step_size(
    state: SamplerState, transition_count: int, progress: ProgressCallback
) -> SamplerState:
    """Adapt one step size for all chains to `target_accept`. Earlier draws are discarded."""
    gains = _compute_gains(transition_count)
    state, info = run_chunks(state, gains, state.config.target_accept, progress)
    mean = info.log_step_size[:, transition_count // 3 :].mean()
    chains = state.chains._replace(log_step_size=np.full_like(state.chains.log_step_size, mean))
    return replace(state, chains=chains, draws={}, stats={})


def _compute_gains(transition_count: int) -> FloatArray:
    """Robbins-Monro gains for the log step size."""
    return 2 / np.sqrt(np.arange(transition_count) + 2)
