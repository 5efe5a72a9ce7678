"""Contributions and returns, summed over groups of periods and groups of markets."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gmmm.arrays import FloatArray
from gmmm.data.grid import PERIODS_PER_YEAR
from gmmm.data.panel import Panel
from gmmm.effects.contributions import BASELINE_ROW, MARGINAL_STEP, Valuation, attribute_draw
from gmmm.effects.prediction import thin_parameters
from gmmm.effects.windows import select_evaluation_window, select_open_cells
from gmmm.inference.batches import map_draws
from gmmm.model.build import ModelData, to_single_precision
from gmmm.model.inputs import Inputs, scale_media_inputs, select_input_periods, zero_media_inputs
from gmmm.model.response import (
    Design,
    compute_contrast,
    compute_media_inputs,
    select_design_periods,
)
from gmmm.model.spec import Parameters
from gmmm.model.time_basis import round_up_period_count
from gmmm.model.transforms import apply_carryover, prepend_history

MAX_DRAWS = 4000
_MIN_DRAWS = 100
_MAX_RETAINED_VALUES = 12_000_000  # bounds the draws of a very fine breakdown


class GroupedEffects[T](NamedTuple):
    """Each is (draw, contributor, market group, period group).

    The last three belong to the inputs of the group's cells, whenever their effect is realized.
    """

    contribution: T  # the outcome realized in the group's cells
    value: T
    attributed_value: T
    pending_value: T  # the part of `attributed_value` that comes after the last outcome
    marginal_value: T  # the slope in a factor on the group's spend


def compute_grouped_effects(
    model: ModelData,
    panel: Panel,
    draws: Mapping[str, FloatArray],
    valuation: Valuation,
    market_groups: FloatArray,
    period_groups: FloatArray,
    *,
    counts_later_periods: bool = True,
) -> GroupedEffects[FloatArray]:
    """The groups are (group, market) and (group, period) indicator matrices.

    With `counts_later_periods`, returns include the carryover into periods after the window. Past
    the data, media repeat the last year's, as in plans, and the baseline stays at its last level.
    """
    period_count, spec = len(panel.grid.dates), model.design.spec
    time = np.arange(round_up_period_count(period_count) + spec.max_lag)
    cycle = min(PERIODS_PER_YEAR[panel.grid.grain], period_count)
    repeated = np.where(
        time < period_count, time, (time - period_count) % cycle + period_count - cycle
    )
    held = np.minimum(time, period_count - 1)
    window = valuation.window[:, held] * (time < period_count)
    is_later = counts_later_periods & (time > np.flatnonzero(window.any(axis=0))[-1])
    counted = window + is_later * select_open_cells(panel)[:, held]
    is_pending = time > np.flatnonzero(select_evaluation_window(panel)[0])[-1]
    shared = (
        select_design_periods(model.design, held),
        select_input_periods(model.inputs, repeated),
        Valuation(window, valuation.value[:, held], valuation.credit_geo),
        np.stack([counted, counted * is_pending]),
        market_groups,
        np.pad(period_groups, ((0, 0), (0, len(time) - period_count))),
    )
    size = len(spec.contributors) * len(market_groups) * len(period_groups)
    thinned = thin_parameters(
        draws, int(np.clip(_MAX_RETAINED_VALUES // size, _MIN_DRAWS, MAX_DRAWS))
    )
    return map_draws(_compute_draw_grouped_effects, thinned, *to_single_precision(shared))


def _compute_draw_grouped_effects(
    parameters: Parameters,
    design: Design,
    inputs: Inputs,
    valuation: Valuation,
    counted: Array,
    market_groups: Array,
    period_groups: Array,
) -> GroupedEffects[Array]:
    """`counted` is (2, market, period): the cells whose effect counts, and those still to come."""
    spec = design.spec
    contribution = realized = attribute_draw(parameters, design, inputs, valuation)[1][
        :BASELINE_ROW
    ]
    if inputs.gem:  # as in the summary, GEM's ROI is that of its effect
        removed, row = (
            zero_media_inputs(spec, inputs, design.scales.reference),
            spec.channels.index("gem"),
        )
        realized = realized.at[row].set(compute_contrast(design, parameters, inputs, removed)[row])
    increased = scale_media_inputs(spec, inputs, 1 + MARGINAL_STEP)
    marginal = -compute_contrast(design, parameters, inputs, increased) / MARGINAL_STEP
    returns = jnp.stack([realized * counted[0], realized * counted[1], marginal * counted[0]])
    returns *= valuation.value
    by_spend = _attribute_to_spend_periods(
        design, parameters, inputs, returns[:, : len(spec.channels)]
    )
    contribution *= valuation.window
    cells = (
        contribution,
        contribution * valuation.value,
        *returns.at[:, : len(spec.channels)].set(by_spend),
    )
    return GroupedEffects(*(market_groups @ (values @ period_groups.T) for values in cells))


def _attribute_to_spend_periods(
    design: Design, parameters: Parameters, inputs: Inputs, returns: Array
) -> Array:
    """Allocate (kind, channel, market, period) returns to the periods that carried over into them.

    Otherwise a month just after a flight would show a huge ROI on almost no spend.
    """
    spec = design.spec
    level = compute_media_inputs(design, parameters, inputs)[..., spec.max_lag :]
    level *= np.arange(level.shape[-1]) >= spec.first_outcome_period

    def carry_over(level: Array) -> Array:
        extended = prepend_history(level, jnp.zeros(level.shape[:-1]), spec.max_lag)
        return apply_carryover(spec.carryover, spec.lags, parameters, extended)

    adstock, transpose = jax.vjp(carry_over, level)
    is_active = adstock > 1e-12
    per_adstock = jnp.where(is_active, returns / jnp.where(is_active, adstock, 1), 0)
    return level * jax.lax.map(transpose, per_adstock)[0]
