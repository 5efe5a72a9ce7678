"""Given its inputs and transforms, the response is linear. This projects out its baseline."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gmmm.arrays import FloatArray
from gmmm.data.grid import Grid
from gmmm.errors import InputError
from gmmm.model.build import ModelData, to_single_precision
from gmmm.model.calibration import compute_implied_lifts
from gmmm.model.inputs import add_gem_history, zero_media_inputs
from gmmm.model.response import (
    Features,
    compute_features,
    compute_media_inputs,
    standardize_controls,
    standardize_treatments,
    transform_media,
)
from gmmm.model.spec import ModelSpec, Parameters, pytree_dataclass

# Each transform parameter is minimum + range × Beta(a, b).
TRANSFORM_NAMES = ("retention", "midpoint", "slope")
_MINIMUM, _RANGE = np.array([[0.0], [0.25], [0.25]]), np.array([[0.9], [1.25], [0.75]])
BETA_PRIOR = np.array([[2.0], [2.5], [3.0]]), np.array([[2.0], [2.5], [2.0]])
BETA_MEAN = BETA_PRIOR[0] / sum(BETA_PRIOR)
NOISE_PRIOR = (2.5, 2.0)  # inverse gamma, for the variance of the standardized outcome
_GEO_SD, _CHANNEL_SD, _TREATMENT_SD, _INTERACTION_SD = 5.0, 4.0, 2.5, 1.5  # in noise sds
_MAX_MATRIX_SIZE = 50_000_000


@pytree_dataclass
class Regression:
    """The regressors are the channels (non-negative), the treatments and the interactions."""

    model: ModelData
    market_dummies: FloatArray  # (market, level) one-hot in each market column
    basis: FloatArray  # (column, cell) orthonormal or zero rows that span the baseline's terms
    to_terms: FloatArray  # (term, column) to the dummies', time basis' and controls' coefficients
    residuals: FloatArray  # (cell,) the outcome minus its projection on `basis`
    degrees_of_freedom: float
    prior_sd: FloatArray  # (regressor,)


class Moments(NamedTuple):
    """The sufficient statistics of the outcomes and lift tests for the coefficients."""

    gram: Array  # (regressor, regressor)
    cross: Array  # (regressor,)
    lifts: Array  # (test, regressor) the implied lift per unit of each coefficient


def build_regression(model: ModelData, grid: Grid) -> Regression:
    spec, time_basis, mask = model.design.spec, model.design.time_basis, model.outcome.mask
    labels = np.array([market or ("",) for market in grid.markets])
    dummies = 1.0 * np.hstack([column[:, None] == np.unique(column) for column in labels.T])
    controls = standardize_controls(model.design, model.inputs)
    controls = controls + _get_control_means(model)[..., None]
    time_terms = time_basis.basis[:, : time_basis.fixed_column_count].T
    if (dummies.shape[1] + len(time_terms) + len(controls)) * mask.size > _MAX_MATRIX_SIZE:
        raise InputError("this panel is too large for the paper's regression; use the defaults")
    parts = (dummies.T[..., None], time_terms[:, None], controls)
    terms = np.concatenate([part * mask for part in parts], dtype=float).reshape(-1, mask.size)
    to_terms, singular_values, basis = np.linalg.svd(terms, full_matrices=False)
    is_kept = singular_values > 1e-5 * singular_values[0]
    basis, outcome = basis * is_kept[:, None], model.outcome.standardized.ravel()
    sd = [*np.where(spec.mask_channels(lambda kind: kind.is_state_driven), _GEO_SD, _CHANNEL_SD)]
    sd += [_TREATMENT_SD] * len(spec.linear_treatments) + [_INTERACTION_SD] * len(spec.interactions)
    if (degrees_of_freedom := mask.sum() - is_kept.sum()) <= len(sd):
        raise InputError("there are too few outcomes for the paper's regression; use the defaults")
    to_terms = to_terms * is_kept / np.where(is_kept, singular_values, 1)
    residuals = outcome - basis @ outcome @ basis
    return to_single_precision(
        Regression(model, dummies, basis, to_terms, residuals, degrees_of_freedom, np.array(sd))
    )


def scale_transforms(fractions: Array | FloatArray) -> Parameters:
    """The transform parameters at (..., 3, channel) `fractions` of their prior ranges."""
    values = (_MINIMUM + _RANGE * fractions).astype(np.float32)
    return {name: values[..., index, :] for index, name in enumerate(TRANSFORM_NAMES)}


def sample_prior_transforms(channel_count: int, count: int, rng: np.random.Generator) -> Parameters:
    return scale_transforms(rng.beta(*BETA_PRIOR, (count, len(TRANSFORM_NAMES), channel_count)))


def complete_parameters(regression: Regression, parameters: Parameters) -> Parameters:
    return add_gem_history(regression.model.design.spec, parameters, regression.model.inputs)


def stack_regressors(spec: ModelSpec, features: Features) -> Array:
    """(regressor, market, period)"""
    products = [(features.media[a] * features.media[b])[None] for a, b in spec.interactions]
    return jnp.concatenate([features.media, features.treatments, *products])


def residualize[T: (Array, FloatArray)](regression: Regression, values: T) -> T:
    """(regressor, cell) residuals of (regressor, market, period) `values` on the baseline."""
    rows = (values * regression.model.outcome.mask).reshape(len(values), -1)
    return rows - rows @ regression.basis.T @ regression.basis


def compute_moments(regression: Regression, parameters: Parameters, features: Features) -> Moments:
    rows = residualize(regression, stack_regressors(regression.model.design.spec, features))
    lifts = compute_lift_vectors(regression, parameters, features)
    return Moments(rows @ rows.T, rows @ regression.residuals, lifts)


def compute_lift_vectors(
    regression: Regression, parameters: Parameters, features: Features
) -> Array:
    model = regression.model
    if not (tests := model.lift_tests):
        return jnp.zeros((0, len(regression.prior_sd)))

    def compute_lifts(coefficients: Array) -> Array:
        draw, zero = parameters | _split_coefficients(regression, coefficients), jnp.zeros(())
        return compute_implied_lifts(model.design, draw, model.inputs, features, zero, tests)

    return jax.jacfwd(compute_lifts)(jnp.zeros_like(regression.prior_sd))


def compute_effect_vectors(parameters: Parameters, regression: Regression) -> Array:
    """(contributor, regressor) the effect on the training outcomes per unit of a coefficient."""
    model, parameters = regression.model, complete_parameters(regression, parameters)
    design, spec = model.design, model.design.spec
    zeroed = zero_media_inputs(spec, model.inputs, design.scales.reference)
    levels = [compute_media_inputs(design, parameters, x) for x in (model.inputs, zeroed)]
    # Fused into a concatenation, a transform is not vectorized and takes ten times as long.
    media = [transform_media(design, parameters, x) for x in jax.lax.optimization_barrier(levels)]
    factual, counterfactual = jax.lax.optimization_barrier(media)
    weight = model.outcome.mask * design.scales.unit[:, None]
    change = (factual - counterfactual) * weight
    treated, untreated = (standardize_treatments(design, x) for x in (model.inputs, zeroed))
    totals = [change.sum(axis=(1, 2)), ((treated - untreated) * weight).sum(axis=(1, 2))]
    owners = np.array(spec.channels + spec.linear_treatments)
    main_effects = (np.array(spec.contributors)[:, None] == owners) * jnp.concatenate(totals)
    one_hot = np.eye(len(spec.contributors))[..., None]
    interactions = (
        one_hot[a] * jnp.vdot(change[a], factual[b]) + one_hot[b] * jnp.vdot(change[b], factual[a])
        for a, b in spec.interactions
    )
    return jnp.hstack([main_effects, *interactions])


def expand_draw(draw: tuple[Parameters, Array, Array, Array], regression: Regression) -> Parameters:
    """All parameters, from (nonlinear parameters, coefficients, noise sd, baseline errors)."""
    parameters, coefficients, noise, errors = draw
    model, parameters = regression.model, complete_parameters(regression, parameters)
    design, time_basis, dummies = model.design, model.design.time_basis, regression.market_dummies
    features = compute_features(design, parameters, model.inputs)
    fitted = jnp.tensordot(coefficients, stack_regressors(design.spec, features), 1)
    projection = regression.basis @ (model.outcome.standardized - fitted).ravel()
    ends = np.cumsum([dummies.shape[1], time_basis.fixed_column_count])
    level, shared, control = jnp.split(regression.to_terms @ (projection + errors), ends)
    column_count, market_count = time_basis.basis.shape[1], len(dummies)
    membership, scales = design.baseline_prior.membership, design.baseline_prior.learned
    unit_share = (features.media * model.value_weights).sum(axis=(1, 2))
    effect_unit = jnp.where(model.media_prior.is_share > 0, unit_share, 1)
    lifts = compute_lift_vectors(regression, parameters, features) @ coefficients
    expanded = {
        **_split_coefficients(regression, coefficients),
        "media_effect": coefficients[: len(effect_unit)] * effect_unit,
        "noise": jnp.full(market_count, noise),
        "offset": dummies @ level + control @ _get_control_means(model),
        "shared": jnp.pad(shared, (0, column_count - len(shared))),
        "control": jnp.broadcast_to(control[:, None], (len(control), market_count)),
        "test_lift": lifts[: model.lift_tests.test_count] if model.lift_tests else lifts,
        # The baseline has no drift, in training or in a forecast.
        "market_baseline": jnp.zeros(
            (market_count * (market_count > 1), time_basis.market_column_count)
        ),
        "cluster": jnp.zeros((0 if membership is None else len(membership), column_count)),
        **{f"{level}_scale": jnp.zeros(len(terms)) for level, terms in scales.items()},
    }
    return parameters | {name: values for name, values in expanded.items() if values.size}


def _get_control_means(model: ModelData) -> FloatArray:
    """(control, market) the means that centering removed, which market dummies cannot absorb."""
    means = model.design.scales.control_center * model.design.scales.control_weight
    return means - means.mean(axis=1, keepdims=True)


def _split_coefficients(regression: Regression, coefficients: Array) -> Parameters:
    spec, shape = regression.model.design.spec, (len(coefficients), len(regression.market_dummies))
    ends = np.cumsum([len(spec.channels), len(spec.linear_treatments)])
    media, treatment, interaction = jnp.split(jnp.broadcast_to(coefficients[:, None], shape), ends)
    return {"coefficient": media, "treatment": treatment, "interaction": interaction[:, 0]}
