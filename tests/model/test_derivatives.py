"""Every custom derivative against finite differences in float64."""

import jax
import numpy as np
import pytest
from jax.test_util import check_grads

from gmmm.components import SATURATION_CURVES
from gmmm.inference.products import matvec, vecmat
from gmmm.model.fused_ops import scale_by_power
from gmmm.model.spec import ModelSpec
from gmmm.model.transforms import apply_transforms

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64():
        yield


def check_derivatives(function, *arguments):
    check_grads(jax.jit(function), arguments, 1, ["rev"], eps=1e-6, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("slope", [None, 0.3, 1.0, 2.5])
def test_hill_derivatives_equal_automatic_ones_down_to_zero(slope):
    hill, level = SATURATION_CURVES["hill"], np.array([0, 1e-25, 1e-7, 1e-3, 0.8, 40])
    parameters = {"midpoint": np.full(6, 1.3)} | ({"slope": np.full(6, slope)} if slope else {})
    expected = jax.grad(lambda x, own: hill.formula(x, **own).sum(), (0, 1))(level, parameters)
    actual = hill.derivatives(hill.formula(level, **parameters), level, **parameters)
    jax.tree.map(lambda *x: np.testing.assert_allclose(*x, 1e-6, 1e-12), actual, expected)


def test_transforms_in_every_order():
    spec = ModelSpec(
        *(("a", "b", "c"), (), False, ("geometric",) * 3, (3, 2, 3), ("hill",) * 3),
        *[(False,) * 3] * 3,
        *(True, True, (), "identity", "normal", True, 0),
        transform_order=("estimated", "carryover_first", "saturation_first"),
    )
    parameters = {name: RNG.uniform(0.2, 0.9, 3) for name in ("retention", "slope", "order_weight")}
    parameters["market_midpoint"] = RNG.uniform(0.5, 2, (3, 2))
    check_derivatives(lambda *x: apply_transforms(spec, *x), parameters, RNG.gamma(2, 1, (3, 2, 9)))


def test_scaling_by_a_power():
    check_derivatives(scale_by_power, RNG.normal(size=(3, 2, 5)), RNG.normal(size=(1, 5)), 0.6)


def test_matrix_vector_products():
    matrix, row, column = RNG.normal(size=(3, 4)), RNG.normal(size=3), RNG.normal(size=4)
    np.testing.assert_allclose(matvec(matrix, column), matrix @ column)
    np.testing.assert_allclose(vecmat(row, matrix), row @ matrix)
    check_derivatives(matvec, matrix, column)
    check_derivatives(vecmat, row, matrix)
