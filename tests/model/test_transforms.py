import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gmmm.components.saturation import hill, logistic
from gmmm.model.transforms import (
    apply_carryover,
    compute_lag_weights,
    evaluate_network,
    prepend_history,
)

FAMILIES = ("geometric", "delayed", "weibull", "none")
LAGS = (8, 6, 8, 0)
LEVELS = np.linspace(0, 8, 161, dtype=np.float32)
quick = settings(max_examples=40, derandomize=True, deadline=None)


def make_parameters(retention=0.6, delay=2.0, shape=1.7):
    values = {"retention": retention, "delay": delay, "shape": shape}
    return {name: jnp.full(4, value, jnp.float32) for name, value in values.items()}


@quick
@given(st.floats(1e-6, 0.999), st.floats(0, 10), st.floats(0.2, 5))
def test_lag_weights_add_up_to_one_within_each_channels_lag(retention, delay, shape):
    weights = np.asarray(
        compute_lag_weights(FAMILIES, LAGS, make_parameters(retention, delay, shape))
    )
    assert weights.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert (weights >= 0).all()
    assert not (weights * (np.arange(9) > np.array(LAGS)[:, None])).any()


def test_lag_weights_have_their_closed_forms():
    geometric, delayed, weibull, none = np.asarray(
        compute_lag_weights(FAMILIES, LAGS, make_parameters(0.5**0.5))
    )
    assert geometric / geometric[0] == pytest.approx(0.5 ** (np.arange(9) / 2), rel=1e-4)
    assert weibull / weibull[0] == pytest.approx(0.5 ** ((np.arange(9) / 2) ** 1.7), rel=1e-4)
    assert delayed.argmax() == 2 and delayed[1] == pytest.approx(delayed[3])
    assert none[0] == 1


def test_carryover_is_a_convolution_that_starts_from_the_history():
    rng = np.random.default_rng(0)
    inputs, history = rng.random((4, 2, 20)), rng.random((4, 2))
    weights = np.asarray(compute_lag_weights(FAMILIES, LAGS, make_parameters()))
    carried = apply_carryover(
        FAMILIES, LAGS, make_parameters(), prepend_history(inputs, history, 8)
    )
    for channel, market in np.ndindex(4, 2):
        whole = np.r_[np.full(8, history[channel, market]), inputs[channel, market]]
        expected = np.convolve(whole, weights[channel], "valid")
        assert np.asarray(carried[channel, market]) == pytest.approx(expected, rel=1e-4)


def test_custom_jvp_equals_automatic_differentiation():
    rng = np.random.default_rng(1)
    inputs, history, mix = rng.random((4, 2, 20)), rng.random((4, 2)), rng.normal(size=(4, 2, 20))

    def plain(shape, inputs, history):
        weights = compute_lag_weights(FAMILIES, LAGS, shape)
        whole = jnp.concatenate([jnp.repeat(history[..., None], 8, -1), inputs], -1)
        return sum(weights[:, k, None, None] * whole[..., 8 - k : 28 - k] for k in range(9))

    def gradients(carry):
        loss = jax.grad(lambda *x: (carry(*x) ** 2 * mix).sum(), (0, 1, 2))
        return jax.tree.leaves(jax.jit(loss)(make_parameters(), inputs, history))

    fast = gradients(
        lambda shape, *x: apply_carryover(FAMILIES, LAGS, shape, prepend_history(*x, 8))
    )
    for actual, expected in zip(fast, gradients(plain), strict=True):
        assert np.asarray(actual) == pytest.approx(np.asarray(expected), abs=1e-4)


@quick
@given(st.floats(0.1, 5), st.floats(0.3, 4))
def test_parametric_curves_rise_from_zero_and_are_half_at_the_midpoint(midpoint, slope):
    for curve in (lambda x: hill(x, midpoint, slope), lambda x: logistic(x, midpoint)):
        values = np.asarray(curve(LEVELS))
        assert values[0] == 0 and (np.diff(values) >= -1e-6).all() and values.max() <= 1
        assert curve(jnp.float32(midpoint)) == pytest.approx(0.5, abs=1e-4)
    exact = LEVELS**slope / (LEVELS**slope + midpoint**slope)
    assert np.asarray(hill(LEVELS, midpoint, slope)) == pytest.approx(exact, abs=1e-3)


@quick
@given(*[st.lists(st.floats(0.02, 20), min_size=4, max_size=4)] * 2)
def test_the_network_is_monotone_concave_zero_at_zero_and_normalised(weights, rates):
    values = np.asarray(
        evaluate_network(LEVELS[None, None], jnp.array([weights]), jnp.array([rates]))
    )[0, 0]
    assert values[0] == 0
    assert values[20] == pytest.approx(1, abs=1e-5)  # at a level of 1
    assert (np.diff(values) >= -1e-5).all()
    assert (np.diff(values, 2) <= 1e-5).all()
