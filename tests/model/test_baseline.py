import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from jax.scipy.stats import norm
from numpyro import handlers
from option_datasets import simulate_dataset

from gmmm.config.study import read_study
from gmmm.data.build import build_panel
from gmmm.model import baseline
from gmmm.model.build import build_model
from gmmm.model.forecast import add_future_drift, build_drift_loadings
from gmmm.model.time_basis import extend_time_basis


def build_inputs(dataset, training=None):
    study = read_study(dataset.study)
    panel = build_panel(study)
    return study, panel, build_model(study, panel, training)


@pytest.mark.parametrize("clusters", [None, np.array([0, 0, 1])])
def test_sampling_around_the_residuals_leaves_the_prior_exact(clusters):
    study, _, model = build_inputs(simulate_dataset(markets=3, periods=40))
    time_basis, rng = model.design.time_basis, np.random.default_rng(0)
    prior = baseline.build_baseline_prior(study.model, time_basis, 3, clusters)
    arguments = time_basis, prior, rng.normal(size=(3, 40)), rng.uniform(0.1, 1, (3, 1))
    sites = {"shared": "shared", "per_market_baseline": "market_baseline"}
    sites |= {"cluster": "cluster"} if clusters is not None else {}

    def sample(values):
        with handlers.trace() as trace, handlers.seed(rng_seed=0), handlers.substitute(data=values):
            return baseline.sample_baseline(*arguments), trace

    @jax.jit
    def compute_densities():
        offsets, unravel = ravel_pytree({x: sample({})[1][x]["value"] for x in sites})
        jacobian = jax.jacfwd(
            lambda x: ravel_pytree([sample(unravel(x))[0][name] for name in sites.values()])[0]
        )(offsets)
        draw, trace = sample(unravel(offsets))
        sampled = sum(trace[x]["fn"].log_prob(trace[x]["value"]).sum() for x in sites)
        expected = 0
        for name in sites.values():
            level = name.removesuffix("_baseline")
            variance = baseline.compute_column_variances(time_basis, prior, draw, level)
            expected += norm.logpdf(draw[name], 0, variance[: draw[name].shape[-1]] ** 0.5).sum()
        return sampled, jacobian, expected

    with jax.enable_x64():
        sampled, jacobian, expected = jax.device_get(compute_densities())
    assert sampled - np.linalg.slogdet(jacobian)[1] == pytest.approx(expected, abs=1e-3)


def test_nothing_in_the_model_depends_on_a_held_out_outcome():
    dataset = simulate_dataset(markets=3, treatment=True)
    training = np.random.default_rng(0).random((3, 130)) < 0.8
    training[:, 100:] = False
    before = build_inputs(dataset, training)[2]
    dataset.frame.loc[~training.ravel(), "y"] *= 7
    after = build_inputs(dataset, training)[2]
    assert jax.tree.all(jax.tree.map(np.array_equal, before, after))


def test_time_basis_is_orthonormal_and_extrapolates_seasonality():
    study, panel, model = build_inputs(simulate_dataset())
    time_basis = model.design.time_basis
    columns = time_basis.basis[:, time_basis.basis.any(axis=0)]  # unused event columns are 0
    assert columns.T @ columns == pytest.approx(np.eye(columns.shape[1]), abs=1e-4)
    grid = panel.grid.extend_periods(60)
    longer = extend_time_basis(time_basis, study.model, grid).basis[
        :, : time_basis.fixed_column_count
    ]
    day = grid.dates.astype(int)
    path = np.sin(4 * np.pi * day / 365.25) + 0.001 * (day - day[0])
    assert longer @ (longer[:130].T @ path[:130]) == pytest.approx(path, abs=1e-3)


@pytest.mark.parametrize(
    "kind", ["drift", "local_level", "local_slope", "ar", "changepoints", "recent_level"]
)
def test_forecast_intervals_cover_paths_of_the_same_process(kind):
    """Simulate each process in NumPy, condition on its past, and check the forecast's sd."""
    trained, count, rng = 100, 1500, np.random.default_rng(0)
    time = np.arange(130)
    dataset = simulate_dataset(model={"baseline": kind, "yearly": 0})
    _, panel, model = build_inputs(dataset, (time < trained)[None])
    steps = rng.normal(size=(count, 130))
    knots = np.where((time > 0) & (time % 12 == 0), 0.1 / time[:trained].std(), 0)
    paths = {
        "local_slope": 0.05 * steps.cumsum(1)
        + 0.05 * rng.normal(size=steps.shape).cumsum(1).cumsum(1),
        "ar": 0.05 * np.array([np.convolve(row, 0.8**time)[:130] for row in steps]),
        "changepoints": (steps * knots) @ np.maximum(time - time[:, None], 0),
        "recent_level": 0.25 * (steps * np.isin(time, [87, 100, 113, 126])).cumsum(1),
    }.get(kind, 0.05 * steps.cumsum(1))
    design, basis = model.design, model.design.time_basis.basis
    fixed = {"shared_scale": np.full(2, 0.05), **({"persistence": 0.8} if kind == "ar" else {})}

    def forecast(shared, key):
        parameters = add_future_drift(design, fixed | {"shared": shared}, loadings, key)
        return basis @ shared + parameters["future_drift"][0]

    loadings = build_drift_loadings(design, panel.grid)
    keys, ahead = jax.random.split(jax.random.key(0), (2, count)), jax.jit(jax.vmap(forecast))
    one, other = (np.asarray(ahead(paths[:, :trained] @ basis[:trained], k)) for k in keys)
    for period in (trained + 3, 129):
        # A calibrated forecast is as far from the truth as from another forecast.
        ratio = (one - paths)[:, period].std() / (one - other)[:, period].std()
        assert ratio == pytest.approx(1, abs=0.12), period
    assert (one - other)[:, 129].std() > (one - other)[:, trained].std()
