"""Evaluate the response function on a (channel, market, period) spend, for each draw."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from gmmm.arrays import FloatArray, TraceableArray
from gmmm.effects.contributions import MARGINAL_STEP
from gmmm.inference.batches import BATCH_SIZE, iterate_batches
from gmmm.model.build import to_single_precision
from gmmm.model.inputs import Inputs
from gmmm.model.observation import TrainingOutcome, simulate_outcome
from gmmm.model.response import (
    Design,
    compute_contrast,
    compute_features,
    compute_predictor,
    compute_response,
)
from gmmm.model.spec import Parameters
from gmmm.planning.decision_variables import SpendAllocation
from gmmm.planning.horizon import Horizon
from gmmm.planning.inputs import PlanInputs

GRADIENT_BATCH_SIZE = 25


class OutcomeSeries(NamedTuple):
    """(draw, period) totals over the markets."""

    outcome: FloatArray
    value: FloatArray


class PlanEvaluation(NamedTuple):
    """The value of the window's spend, summed over the whole horizon."""

    series: OutcomeSeries
    incremental_value: FloatArray  # (draw, contributor) lost by removing one channel's spend
    total_incremental_value: FloatArray  # (draw,) lost by removing all spend, with interactions
    marginal_value: FloatArray  # (draw, contributor) derivative by the log of a channel's spend


def compare_inputs(
    horizon: Horizon, inputs: Inputs, counterfactual: Inputs, weight: FloatArray | None = None
) -> tuple[OutcomeSeries, FloatArray]:
    """The series under `inputs`, and (draw, contributor) changes to each `counterfactual` input.

    Changes are summed with a (contributor | 1, market, period) `weight`, by default their value.
    """
    value = horizon.inputs.value
    shape = len(horizon.design.spec.contributors), *value.shape  # one shape, and so one compilation
    weight = np.broadcast_to(value if weight is None else weight, shape)
    shared = inputs, counterfactual, value, weight
    outcome, total_value, losses = _map_over_draws(_compare_draw, horizon, *shared)
    return OutcomeSeries(outcome, total_value), -losses


def compute_channel_gains(
    horizon: Horizon, spend: FloatArray, weight: FloatArray | None = None
) -> FloatArray:
    """(draw, contributor) the gain from moving one channel alone from current spend to `spend`."""
    current, changed = map(horizon.inputs.to_model_inputs, (horizon.inputs.spend, spend))
    return compare_inputs(horizon, current, changed, weight)[1]


def evaluate_plan(horizon: Horizon, spend: FloatArray) -> PlanEvaluation:
    inputs, zero, increased = (
        horizon.inputs.to_model_inputs(spend * np.where(horizon.inputs.window, factor, 1))
        for factor in (1, 0, 1 + MARGINAL_STEP)
    )
    series, changes = compare_inputs(horizon, inputs, zero)
    total = (series.value - compare_inputs(horizon, zero, zero)[0].value).sum(axis=1)
    marginal = compare_inputs(horizon, inputs, increased)[1] / MARGINAL_STEP
    return PlanEvaluation(series, -changes, total, marginal)


def simulate_plan(horizon: Horizon, spend: FloatArray) -> OutcomeSeries:
    """Posterior predictive outcomes, which include observation noise."""
    noise = replace(horizon.fit.model.outcome, mask=None, standardized=None, counts=None)
    seeds = {"seed": np.arange(len(horizon.draws["noise"]), dtype=np.int32)}
    seeded = replace(horizon, draws=horizon.draws | seeds)
    shared = horizon.inputs.to_model_inputs(spend), noise, horizon.inputs.value
    return OutcomeSeries(*_map_over_draws(_simulate_draw, seeded, *shared))


def compute_mean_changes(horizon: Horizon, spend: FloatArray) -> FloatArray:
    """(contributor, market, period) the terms of `compute_channel_gains`, as a batch mean."""
    draws = {name: x[:GRADIENT_BATCH_SIZE] for name, x in horizon.draws.items()}
    inputs = map(horizon.inputs.to_model_inputs, (horizon.inputs.spend, spend))
    subsample = replace(horizon, draws=draws)
    return -_map_over_draws(_contrast_draw, subsample, *inputs, batch_size=GRADIENT_BATCH_SIZE)[
        0
    ].mean(0)


def compute_gradients(
    horizon: Horizon, allocation: SpendAllocation, slots: FloatArray, weight: FloatArray
) -> list[FloatArray]:
    """Each draw's weighted outcome, and its gradient with respect to `slots`."""
    shared = horizon.inputs, allocation, slots, weight
    return _map_over_draws(_compute_draw_gradient, horizon, *shared, batch_size=GRADIENT_BATCH_SIZE)


def _map_over_draws(
    function: Any, horizon: Horizon, *shared: Any, batch_size: int = BATCH_SIZE
) -> list[FloatArray]:
    batches = iterate_batches(
        function, horizon.draws, horizon.design, *to_single_precision(shared), batch_size=batch_size
    )
    return [np.concatenate(parts, dtype=float) for parts in zip(*batches, strict=True)]


def _compare_draw(
    parameters: Parameters,
    design: Design,
    inputs: Inputs,
    other: Inputs,
    value: TraceableArray,
    weight: TraceableArray,
) -> tuple[Array, Array, Array]:
    outcome = compute_response(design, parameters, inputs)
    losses = compute_contrast(design, parameters, inputs, other) * weight
    return outcome.sum(axis=0), (outcome * value).sum(axis=0), losses.sum(axis=(1, 2))


def _contrast_draw(parameters: Parameters, design: Design, *inputs: Inputs) -> tuple[Array]:
    return (compute_contrast(design, parameters, *inputs),)


def _simulate_draw(
    parameters: Parameters,
    design: Design,
    inputs: Inputs,
    noise: TrainingOutcome,
    value: TraceableArray,
) -> tuple[Array, Array]:
    features = compute_features(design, parameters, inputs)
    linear = compute_predictor(design, parameters, inputs, features)
    key = jax.random.fold_in(jax.random.key(parameters["seed"]), 99)  # independent of the drift
    outcome = simulate_outcome(design, parameters, inputs, noise, linear, key)
    return outcome.sum(axis=0), (outcome * value).sum(axis=0)


def _compute_draw_gradient(
    parameters: Parameters,
    design: Design,
    plan_inputs: PlanInputs,
    allocation: SpendAllocation,
    slots: TraceableArray,
    weight: TraceableArray,
) -> tuple[Array, Array]:
    def compute_total(slots: Array) -> Array:
        inputs = plan_inputs.to_model_inputs(allocation.allocate_spend(slots))
        return (compute_response(design, parameters, inputs) * weight).sum()

    return jax.value_and_grad(compute_total)(slots)
