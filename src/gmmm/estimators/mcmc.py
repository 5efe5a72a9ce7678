"""The MCMC estimators. They differ only in which parameters the outcome may update."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from numpyro.handlers import seed

from gmmm.data.checks.generative import assess_geo_design
from gmmm.data.findings import Finding
from gmmm.estimators.cut import pool_conditional_fits
from gmmm.estimators.measurement import (
    MeasurementPosterior,
    check_measurement_convergence,
    sample_measurement_posterior,
)
from gmmm.estimators.posterior import EstimationInputs, Posterior
from gmmm.estimators.sampling import sample_posterior
from gmmm.inference.density import TRACING_LOCK, ModelFunction
from gmmm.inference.sampler import ignore_progress
from gmmm.model.build import ModelData
from gmmm.model.model import sample_joint_model, sample_response_model
from gmmm.model.padding import pad_model
from gmmm.model.spec import Parameters
from gmmm.model.transform_priors import sample_transform_parameters

_PRIOR_DRAWS = 2000
_MAX_STATE_SHIFT = 1.0  # in posterior sds from the measurements alone


class Target(NamedTuple):
    """The response model under one set of priors."""

    data: object
    joint: ModelFunction
    conditional: ModelFunction  # takes (data, conditioning values)
    sample_prior_transforms: Callable[[int, np.random.Generator], Parameters]


def build_default_target(model: ModelData) -> Target:
    sample_transforms = partial(_sample_prior_transforms, model)
    return Target(
        pad_model(model), sample_joint_model, _sample_conditional_model, sample_transforms
    )


def estimate_by_mcmc(inputs: EstimationInputs, target: Target) -> Posterior:
    estimator = inputs.study.generative.estimator
    is_joint = estimator in ("auto", "joint")
    if is_joint and not inputs.panel.geo:
        return sample_posterior(inputs, "joint", target.joint, target.data)
    if is_joint:
        posterior, measurement = _estimate_joint_or_cut(inputs, target)
    else:
        measurement = sample_measurement_posterior(inputs)
        posterior = _estimate_modular(inputs, target, measurement, estimator)
    findings = (*posterior.findings, *check_measurement_convergence(inputs, measurement))
    return replace(posterior, measurement_draws=measurement.draws, findings=findings)


class StateShift(NamedTuple):
    """How far a joint fit moves `geo_state_effect` from its estimate by the answers alone."""

    z_score: float
    needs_cut: bool
    findings: tuple[Finding, ...]


def assess_state_shift(
    inputs: EstimationInputs, joint_draws: Parameters, measurement_draws: Parameters
) -> StateShift:
    reference = measurement_draws["geo_state_effect"]
    z_score = float((joint_draws["geo_state_effect"].mean() - reference.mean()) / reference.std())
    if abs(z_score) <= _MAX_STATE_SHIFT:
        return StateShift(z_score, False, ())
    # With answers from one state and no direct term, a cut would leave the effect at its prior.
    needs_cut = inputs.study.generative.estimator == "auto" and (
        inputs.model.design.spec.has_direct_effect or assess_geo_design(inputs.panel).separable
    )
    message = (
        f"GEO: in a joint fit, the outcome {'raises' if z_score > 0 else 'lowers'} the content "
        f"change's effect on mentions by {abs(z_score):.1f} sds of the answers' own estimate. "
        + ("The results are from the cut posterior, where it cannot. " if needs_cut else "")
        + "Look for another cause of the outcome's change, and collect more answers in both states."
    )
    return StateShift(z_score, needs_cut, (Finding("outcome-moves-visibility", "geo", message),))


def _estimate_joint_or_cut(
    inputs: EstimationInputs, target: Target
) -> tuple[Posterior, MeasurementPosterior]:
    silent_inputs = replace(inputs, start_phase=lambda *_: ignore_progress)
    with ThreadPoolExecutor(1) as pool:  # on another core, while the joint model compiles
        pending = pool.submit(sample_measurement_posterior, silent_inputs)
        posterior = sample_posterior(inputs, "joint", target.joint, target.data)
    measurement = pending.result()
    shift = assess_state_shift(inputs, posterior.draws, measurement.draws)
    if shift.needs_cut:
        posterior = _estimate_modular(inputs, target, measurement, "cut")
    details = posterior.details | {"state_shift": shift.z_score}
    return replace(posterior, details=details, findings=shift.findings), measurement


def _estimate_modular(
    inputs: EstimationInputs, target: Target, measurement: MeasurementPosterior, estimator: str
) -> Posterior:
    point, draws = measurement.point, measurement.draws
    if estimator in ("two-stage", "plug-in-fixed"):
        rng = np.random.default_rng(inputs.study.sampler.seed)
        transforms = target.sample_prior_transforms(_PRIOR_DRAWS, rng)
        point = point | {name: values.mean(axis=0) for name, values in transforms.items()}
        draws = {name: x[np.arange(_PRIOR_DRAWS) % len(x)] for name, x in draws.items()}
        draws |= transforms
    if estimator.startswith("plug-in") or (estimator == "cut" and not measurement.diagnostics):
        return sample_posterior(inputs, estimator, target.conditional, (target.data, point))
    return pool_conditional_fits(inputs, estimator, target.conditional, target.data, point, draws)


def _sample_conditional_model(data: tuple[ModelData, Parameters]) -> Parameters:
    return sample_response_model(*data)


def _sample_prior_transforms(model: ModelData, count: int, rng: np.random.Generator) -> Parameters:
    def sample_draw(key: jax.Array) -> Parameters:
        sample = seed(sample_transform_parameters, key)
        return sample(model.design.spec, model.transform_prior, len(model.outcome.mask))

    keys = jax.random.split(jax.random.key(rng.integers(2**31)), count)
    with TRACING_LOCK:
        draws = jax.device_get(jax.jit(jax.vmap(sample_draw))(keys))
    return {name: values for name, values in draws.items() if name != "timing"}
