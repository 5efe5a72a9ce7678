"""The paper's computation: proposals from the priors, weighted by their marginal likelihood.

A grid has a row for each draw of the measurement parameters and a column for each draw of the
transforms. In a crossed grid every row has all columns; otherwise each row has one of its own.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
from scipy.special import softmax

from gmmm.arrays import FloatArray, IntArray
from gmmm.estimators.conjugate.normal_inverse_gamma import (
    ConjugatePosterior,
    compute_conjugate_posterior,
    sample_coefficients,
)
from gmmm.estimators.conjugate.regression import (
    BETA_MEAN,
    Moments,
    Regression,
    complete_parameters,
    compute_effect_vectors,
    compute_moments,
    scale_transforms,
)
from gmmm.estimators.measurement import MeasurementPosterior, index_draws
from gmmm.inference.batches import iterate_batches, map_draws
from gmmm.model.response import (
    Features,
    compute_media_inputs,
    standardize_treatments,
    transform_media,
)
from gmmm.model.spec import Parameters

_COLUMN_BATCH_SIZE = 10


class ProposalGrid(NamedTuple):
    measurement: Parameters  # (row, ...)
    transforms: Parameters  # (row, column, channel)
    posterior: ConjugatePosterior  # (row, column, ...)

    def halve(self) -> ProposalGrid:
        index = tuple(slice(max(size // 2, 1)) for size in self.posterior.variance.shape)
        rows, cells = index_draws(self.measurement, index[0]), index_draws(self.transforms, index)
        return ProposalGrid(rows, cells, self.posterior.select(index))


class ImportanceSample(NamedTuple):
    parameters: Parameters  # (proposal, ...) the nonlinear parameters of the selected proposals
    proposal_index: IntArray  # (draw,)
    coefficients: FloatArray  # (draw, regressor)
    noise: FloatArray  # (draw,)
    ess: dict[str, float]


@dataclass(frozen=True)
class ProposalCache:
    """Proposals that estimators share. Each grid is evaluated on first use."""

    regression: Regression
    measurement: MeasurementPosterior
    transforms: Parameters  # (proposal, channel)
    is_crossed: bool

    def get_grid(self, estimator: str) -> ProposalGrid:
        if estimator == "plug-in-fixed":
            means = scale_transforms(np.tile(BETA_MEAN, self.transforms["slope"].shape[1]))
            return self._evaluate_at_point(index_draws(means, None))
        return self._plug_in_grid if estimator == "plug-in" else self._full_grid

    def _evaluate_at_point(self, transforms: Parameters) -> ProposalGrid:
        point = index_draws(self.measurement.point, None)
        return _evaluate_grid(self.regression, point, index_draws(transforms, None))

    @cached_property
    def _plug_in_grid(self) -> ProposalGrid:
        return self._evaluate_at_point(self.transforms)

    @cached_property
    def _full_grid(self) -> ProposalGrid:
        draws = self.measurement.draws
        row_count = len(next(iter(draws.values()))) if draws else 1
        transforms = {
            name: np.broadcast_to(x, (row_count, *x.shape)) if self.is_crossed else x[:, None]
            for name, x in self.transforms.items()
        }
        return _evaluate_grid(self.regression, draws, transforms)


def _evaluate_grid(
    regression: Regression, measurement: Parameters, transforms: Parameters
) -> ProposalGrid:
    batch_size = 100 if transforms["slope"].shape[1] == 1 else 1
    rows = (measurement, transforms)
    batches = iterate_batches(_compute_row_moments, rows, regression, batch_size=batch_size)
    moments = jax.tree.map(lambda *parts: np.concatenate(parts), *batches)
    return ProposalGrid(measurement, transforms, compute_conjugate_posterior(regression, moments))


def _compute_row_moments(row: tuple[Parameters, Parameters], regression: Regression) -> Moments:
    """Build the inputs once for all of the row's transforms."""
    design, inputs = regression.model.design, regression.model.inputs
    measurement = complete_parameters(regression, row[0])
    # The barriers keep the transform out of a concatenation, where it would not be vectorized.
    levels = jax.lax.optimization_barrier(compute_media_inputs(design, measurement, inputs))
    treatments = standardize_treatments(design, inputs)

    def compute_cell(transforms: Parameters) -> Moments:
        media = jax.lax.optimization_barrier(transform_media(design, transforms, levels))
        return compute_moments(regression, measurement | transforms, Features(media, treatments))

    batch_size = min(len(row[1]["slope"]), _COLUMN_BATCH_SIZE)
    return jax.lax.map(compute_cell, row[1], batch_size=batch_size)


def compute_importance_weights(estimator: str, log_marginal: FloatArray) -> FloatArray:
    """(row, column). The cut gives every row equal weight, whatever the outcomes."""
    if estimator == "two-stage":
        return np.full(log_marginal.shape, 1 / log_marginal.size)
    if estimator == "cut":
        return softmax(log_marginal, axis=1) / len(log_marginal)
    return softmax(log_marginal)


def resample_proposals(
    regression: Regression, estimator: str, grid: ProposalGrid, count: int, rng: np.random.Generator
) -> ImportanceSample:
    weights = compute_importance_weights(estimator, grid.posterior.log_marginal)
    quantiles = (np.arange(count) + rng.random()) / count  # systematic resampling
    selected = np.searchsorted(np.cumsum(weights)[:-1], rng.permutation(quantiles))
    unique, index = np.unique(selected, return_inverse=True)
    cells = np.divmod(unique, weights.shape[1])
    parameters = index_draws(grid.measurement, cells[0]) | index_draws(grid.transforms, cells)
    values, noise = sample_coefficients(regression, grid.posterior.select(cells).select(index), rng)
    return ImportanceSample(parameters, index, values, noise, compute_effective_sizes(weights))


def compute_effective_sizes(weights: FloatArray) -> dict[str, float]:
    """The ESS of the transforms; for a crossed grid, also of its rows and within them."""
    if 1 in weights.shape:
        return {"candidates": float(1 / (weights**2).sum())}
    rows = weights.sum(axis=1)
    has_weight = rows > 0
    normalized = weights[has_weight] / rows[has_weight, None]
    within = 1 / (normalized**2).sum(axis=1)
    return {
        "candidates": float(1 / (weights.sum(axis=0) ** 2).sum()),
        "measurement": float(1 / (rows**2).sum()),
        "conditional": float(np.median(within)),
        "least_conditional": float(within.min()),
    }


def compute_effect_terms(regression: Regression, sample: ImportanceSample) -> FloatArray:
    """(draw, contributor, regressor) terms whose sum over regressors is each effect."""
    vectors = map_draws(compute_effect_vectors, sample.parameters, regression)
    return vectors[sample.proposal_index] * sample.coefficients[:, None]
