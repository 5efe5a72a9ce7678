"""posterior.nc: the draws, and the other groups that ArviZ uses."""

from pathlib import Path

import jax
import numpy as np
from jax import Array

from gmmm.arrays import FloatArray
from gmmm.components import LIKELIHOODS
from gmmm.fitting.result import FitResult
from gmmm.inference.batches import map_draws
from gmmm.model.build import ModelData
from gmmm.model.inputs import Inputs
from gmmm.model.labels import PARAMETER_DIMS, build_coordinates
from gmmm.model.media_priors import sample_prior_multiples
from gmmm.model.observation import (
    TrainingOutcome,
    compute_normalized_log_likelihood,
    simulate_outcome,
)
from gmmm.model.padding import pad_periods
from gmmm.model.response import Design, compute_features, compute_predictor
from gmmm.model.spec import Parameters
from gmmm.storage.netcdf import Group, write_groups

# Written for other readers of the file. A loaded fit computes them again.
DERIVED_DIMS = {"contribution": ("contributor",), "roi": ("paid_channel",)}
_MAX_DEFAULT_POINTWISE_VALUES = 2_000_000  # draws × observations
_PRIOR_DRAWS = 2000


def write_inference_data(fitted: FitResult, path: Path, pointwise: bool | None = None) -> None:
    """`pointwise` adds `log_likelihood` and `posterior_predictive`; by default, if small."""
    effects, panel, mask = fitted.effects, fitted.panel, fitted.model.outcome.mask > 0
    contributions = np.moveaxis(effects.totals.contribution, -1, 0)
    columns: dict[str, dict[str, FloatArray]] = {
        "contribution": {x: contributions[effects.contributors.index(x)] for x in effects.credited},
        "roi": {x: roi for x in effects.credited if (roi := effects.compute_roi(x)) is not None},
    }
    derived = {key: np.stack([*x.values()], axis=-1) for key, x in columns.items() if x}
    labels = build_coordinates(fitted.design, panel)
    labels |= {DERIVED_DIMS[key][0]: list(x) for key, x in columns.items()}
    markets = [f" {name}" * (len(mask) > 1) for name in panel.grid.market_names]
    dates = panel.grid.dates.astype(str).tolist()
    labels["observation"] = [
        dates[period] + markets[market] for market, period in np.argwhere(mask)
    ]
    groups: dict[str, Group] = {
        "posterior": fitted.draws | derived,
        "sample_stats": fitted.stats,
        "observed_data": {"outcome": panel.outcome[mask]},
    }
    if not fitted.study.generative.is_conjugate:  # that regression has its own priors
        groups["prior"] = _sample_prior(fitted)
    if pointwise is None:
        pointwise = has_pointwise_groups(fitted.model, fitted.draws["noise"][..., 0].size)
    if pointwise:
        groups |= compute_pointwise_groups(fitted)
    write_groups(
        path, groups, PARAMETER_DIMS | DERIVED_DIMS | {"outcome": ("observation",)}, labels
    )


def has_pointwise_groups(model: ModelData, draw_count: int) -> bool:
    """Whether they are small enough to be written by default."""
    return draw_count * int(model.outcome.mask.sum()) <= _MAX_DEFAULT_POINTWISE_VALUES


def _sample_prior(fitted: FitResult) -> Group:
    """The channels' effects and transforms, as one chain."""
    rng, media, transforms = (
        np.random.default_rng(0),
        fitted.model.media_prior,
        fitted.model.transform_prior,
    )
    effects = media.median * sample_prior_multiples(media, _PRIOR_DRAWS, rng)
    alpha, beta = transforms.retention
    fixed, retention = transforms.fixed_retention, rng.beta(alpha, beta, effects.shape)
    draws = {"media_effect": effects, "retention": np.where(fixed > 0, fixed, retention)}
    for name, (median, log_sd) in transforms.lognormal.items():
        draws[name] = median * np.exp(log_sd * rng.standard_normal(effects.shape))
    return {name: values[None].astype(np.float32) for name, values in draws.items()}


def compute_pointwise_groups(fitted: FitResult) -> dict[str, Group]:
    model, shape = fitted.model, fitted.draws["noise"].shape[:2]
    seeds = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    shared = pad_periods((model.design, model.inputs, model.outcome), model.design)
    results = map_draws(_evaluate_draw, (fitted.draws, seeds), *shared, axes=2)
    return {
        group: {"outcome": values[..., *np.nonzero(model.outcome.mask)]}
        for group, values in zip(("log_likelihood", "posterior_predictive"), results, strict=True)
    }


def _evaluate_draw(
    draw: tuple[Parameters, Array], design: Design, inputs: Inputs, outcome: TrainingOutcome
) -> tuple[Array, Array]:
    parameters, seed = draw
    features = compute_features(design, parameters, inputs)
    predictor = compute_predictor(design, parameters, inputs, features)
    arguments = design, parameters, inputs, outcome, predictor
    # Philox compiles a second sooner, but JAX's Poisson sampler requires Threefry.
    generator = "threefry2x32" if LIKELIHOODS[design.spec.likelihood].is_count else "philox2x32"
    simulated = simulate_outcome(*arguments, jax.random.key(seed, impl=generator))
    return compute_normalized_log_likelihood(*arguments), simulated
