import jax
import numpy as np
import pytest
from option_datasets import OPTIONS, simulate_dataset
from scipy import special, stats

from gmmm.components.likelihoods import _compute_half_step_log_gamma
from gmmm.config.study import read_study
from gmmm.data.build import build_panel
from gmmm.model.build import build_model
from gmmm.model.observation import compute_log_likelihood, simulate_outcome
from gmmm.model.response import apply_inverse_link

KINDS = (
    "default",
    "normal",
    "multiplicative",
    "contaminated",
    "counts",
    "multiplied counts",
    "rate",
)


def build_inputs(name):
    study = read_study(simulate_dataset(**OPTIONS[name], periods=60).study)
    panel = build_panel(study)
    return panel, build_model(study, panel)


def compute_reference_log_likelihood(model, panel, noise, predictor):
    """SciPy's log density, in double precision."""
    scales, spec, y = model.design.scales, model.design.spec, panel.outcome
    linked = float(scales.center[0]) + float(scales.unit[0]) * predictor.astype(float)
    sd, size = noise * float(scales.unit[0]), float(model.outcome.dispersion[0]) / noise**2
    mean = linked if spec.link == "identity" else np.exp(linked)

    def lognormal(sd):
        return stats.lognorm(sd, scale=mean * np.exp(-(sd**2) / 2)).pdf(y)

    match spec.likelihood:
        case "student_t":
            return stats.t(4.5, mean, sd).logpdf(y).sum()
        case "normal":
            return stats.norm(mean, sd).logpdf(y).sum()
        case "lognormal":
            return np.log(lognormal(sd)).sum()
        case "contaminated":
            return np.log(0.95 * lognormal(sd) + 0.05 * lognormal(4 * sd)).sum()
        case "negative_binomial":
            return stats.nbinom(size, size / (size + mean)).logpmf(y).sum()
    rate = special.expit(linked)
    return stats.betabinom(panel.trials.astype(int), size * rate, size * (1 - rate)).logpmf(y).sum()


@pytest.mark.parametrize("name", KINDS)
def test_log_likelihoods_equal_scipys_up_to_a_constant(name):
    panel, model = build_inputs(name)
    rng, actual, gaps = np.random.default_rng(0), jax.jit(compute_log_likelihood), []
    for noise in (0.2, 0.6, 8.0):
        predictor = (model.outcome.standardized + rng.normal(0, 0.3, (1, 60))).astype(np.float32)
        parameters = {"noise": np.float32([noise]), "degrees_of_freedom": 4.5}
        result = actual(model.design, parameters, model.inputs, model.outcome, predictor).sum()
        gaps.append(result - compute_reference_log_likelihood(model, panel, noise, predictor))
    assert np.ptp(gaps) < 0.02


@pytest.mark.parametrize("name", ["default", "contaminated", "multiplied counts", "rate"])
def test_simulated_outcomes_average_to_the_response(name):
    _, model = build_inputs(name)
    predictor = np.zeros((1, 60), np.float32)
    parameters = {"noise": np.float32([1.5]), "degrees_of_freedom": 6.0}
    draw = jax.vmap(
        lambda key: simulate_outcome(
            model.design, parameters, model.inputs, model.outcome, predictor, key
        )
    )
    outcomes = np.asarray(jax.jit(draw)(jax.random.split(jax.random.key(0), 1000)), float)
    error = outcomes.mean() - float(
        apply_inverse_link(model.design, model.inputs, predictor).mean()
    )
    assert abs(error) < 4 * outcomes.std() / np.sqrt(outcomes.size)


def test_the_half_step_of_log_gamma_matches_scipy():
    x = np.geomspace(1, 500, 40)
    expected = special.gammaln(x + 0.5) - special.gammaln(x)
    np.testing.assert_allclose(_compute_half_step_log_gamma(x), expected, atol=2e-6)
