"""Expected and simulated outcomes in every period, held-out and future ones included."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import jax
import numpy as np
from jax import Array

from gmmm.arrays import BoolArray, FloatArray, IntArray
from gmmm.data.grid import Grid
from gmmm.estimates import thin_draws
from gmmm.inference.batches import map_draws
from gmmm.model.build import ModelData, to_single_precision
from gmmm.model.forecast import Loadings, add_future_drift, build_drift_loadings
from gmmm.model.inputs import Inputs
from gmmm.model.labels import PARAMETER_DIMS
from gmmm.model.observation import TrainingOutcome, simulate_outcome
from gmmm.model.padding import pad_periods
from gmmm.model.response import Design, apply_inverse_link, compute_features, compute_predictor
from gmmm.model.spec import ModelSpec, Parameters


class Prediction(NamedTuple):
    """Each is (draw, market, period), in outcome units."""

    expected: FloatArray
    simulated: FloatArray  # with observation noise


def thin_parameters(draws: Mapping[str, FloatArray], max_count: int) -> dict[str, FloatArray]:
    """`thin_draws` for each of the (chain, draw, ...) parameters."""
    return {name: thin_draws(values, max_count, axes=2) for name, values in draws.items()}


def predict_outcomes(
    model: ModelData,
    grid: Grid,
    draws: Mapping[str, FloatArray],
    max_draws: int = 400,
    cells: BoolArray | None = None,
) -> Prediction:
    """With a (market, period) mask of `cells`, only those are valid, which can be much faster."""
    thinned, design = thin_parameters(draws, max_draws), model.design
    count, (start, stop) = len(thinned["noise"]), design.time_basis.span
    periods = np.arange(design.period_count) if cells is None else cells.nonzero()[1]
    drift: FloatArray = np.zeros((count, *grid.shape), np.float32)
    if ((periods < start) | (periods >= stop)).any():
        drift = sample_future_drifts(design, grid, thinned, np.arange(count, dtype=np.int32))
    return evaluate_outcomes(design, model.inputs, model.outcome, thinned | {"future_drift": drift})


def sample_future_drifts(
    design: Design, grid: Grid, draws: Parameters, seeds: IntArray, extra_count: int = 0
) -> FloatArray:
    """(draw, market, period) `future_drift` for (draw, ...) `draws`, on the grid of `design`.

    `extra_count` is that of `pad_periods`.
    """
    pad = partial(pad_periods, design=design, extra_count=extra_count)
    loadings = {term: pad(pad(x).T).T for term, x in build_drift_loadings(design, grid).items()}
    # Without the media's settings and parameters, candidate models share one compilation.
    draws = {name: x for name, x in draws.items() if "channel" not in PARAMETER_DIMS[name]}
    shared = replace(pad(design), spec=cast(ModelSpec, None), demand_index=None), loadings
    drifts = map_draws(_sample_future_drift, (draws, seeds), *to_single_precision(shared))
    return drifts[..., : design.period_count]


def _sample_future_drift(
    draw: tuple[Parameters, Array], design: Design, loadings: Loadings
) -> Array:
    parameters, seed = draw
    return add_future_drift(design, parameters, loadings, jax.random.key(seed))["future_drift"]


def evaluate_outcomes(
    design: Design, inputs: Inputs, noise: TrainingOutcome, draws: Mapping[str, FloatArray]
) -> Prediction:
    """For (draw, ...) draws that already have any `future_drift`."""
    seeds = np.arange(len(draws["noise"]), dtype=np.int32)
    shared = to_single_precision((design, inputs, noise))
    return Prediction(*map_draws(_evaluate_draw, (dict(draws), seeds), *shared))


def _evaluate_draw(
    draw: tuple[Parameters, Array], design: Design, inputs: Inputs, noise: TrainingOutcome
) -> tuple[Array, Array]:
    parameters, seed = draw
    predictor = compute_predictor(
        design, parameters, inputs, compute_features(design, parameters, inputs)
    )
    key = jax.random.fold_in(jax.random.key(seed), 99)  # independent of the drift
    simulated = simulate_outcome(design, parameters, inputs, noise, predictor, key)
    return apply_inverse_link(design, inputs, predictor), simulated
