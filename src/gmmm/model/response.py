"""The expected outcome for any inputs, and differences between two whole input sequences.

Nothing here reads an outcome or normalizes by its input. Arrays end in (market, period).
"""

from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gmmm.arrays import FloatArray, IntArray
from gmmm.model import measurement
from gmmm.model.baseline import BaselinePrior, compute_baseline_path
from gmmm.model.demand import DemandIndex, compute_demand_curvature, compute_log_demand
from gmmm.model.fused_ops import scale_by_power, sum_weighted_rows
from gmmm.model.inputs import Inputs
from gmmm.model.scales import Scales
from gmmm.model.spec import ModelSpec, Parameters, pytree_dataclass, select_channels
from gmmm.model.time_basis import TimeBasis
from gmmm.model.transforms import apply_transforms, evaluate_curves, prepend_history

_ALL_ROWS = slice(None)


@pytree_dataclass
class Design:
    """What the response needs besides parameters and inputs. Training fixes all of it."""

    spec: ModelSpec
    scales: Scales
    time_basis: TimeBasis
    baseline_prior: BaselinePrior
    demand_index: DemandIndex | None = None

    @property
    def period_count(self) -> int:
        return len(self.time_basis.basis)


class InputBlock(NamedTuple):
    """The inputs of the channels in `rows`, in typical exposures."""

    rows: slice
    level: Array  # (channel, market, lag + period): see `prepend_history`
    log_demand: Array | None = None  # (market or 1, period), if their effects scale with it


class Features(NamedTuple):
    """The inputs as they enter the predictor."""

    media: Array  # (channel, ...) after carryover and saturation
    treatments: Array  # (linear treatment, ...)


def select_design_periods(design: Design, index: IntArray) -> Design:
    """The design for the inputs that `select_input_periods` gives."""
    basis = design.time_basis
    selected = replace(basis, basis=basis.basis[index], cosines=basis.cosines[index])
    return replace(design, time_basis=selected)


def compute_response(design: Design, parameters: Parameters, inputs: Inputs) -> Array:
    """The expected outcome in each market and period."""
    features = compute_features(design, parameters, inputs)
    predictor = compute_predictor(design, parameters, inputs, features)
    return apply_inverse_link(design, inputs, predictor)


def compute_contrast(
    design: Design, parameters: Parameters, inputs: Inputs, other: Inputs
) -> Array:
    """(contributor, ...) the response minus that with one contributor's input from `other`."""
    factual, counterfactual = (compute_features(design, parameters, x) for x in (inputs, other))
    change = compute_predictor_changes(design, parameters, factual, counterfactual, factual.media)
    predictor = compute_predictor(design, parameters, inputs, factual)
    return compute_outcome_change(design, inputs, predictor, change)


def compute_features(design: Design, parameters: Parameters, inputs: Inputs) -> Features:
    blocks = build_input_blocks(design, parameters, inputs)
    media = jnp.concatenate([transform_block(design, parameters, block) for block in blocks])
    return Features(media, standardize_treatments(design, inputs))


def compute_media_inputs(design: Design, parameters: Parameters, inputs: Inputs) -> Array:
    """`InputBlock.level` of all channels."""
    blocks = build_input_blocks(design, parameters, inputs)
    length = design.spec.max_lag + inputs.exposure.shape[-1]
    # A block of shorter lags has a shorter history.
    levels = (prepend_history(x, x[..., 0], length - x.shape[-1]) for _, x, _ in blocks)
    return jnp.concatenate(list(levels))


def build_input_blocks(design: Design, parameters: Parameters, inputs: Inputs) -> list[InputBlock]:
    """The established channels, then the generative ones; only the latter need input gradients."""
    scales, count = design.scales, len(inputs.exposure)

    def build_block(rows: slice, exposure: Array, history: Array) -> InputBlock:
        typical = scales.media[rows]
        level, history = exposure * (1 / typical[..., None]), history / typical
        spec, selected = select_channels(design.spec, parameters, rows)
        if any(spec.reach):
            families = ["hill" if has_reach else "none" for has_reach in spec.reach]
            has_reach = np.array(spec.reach)[:, None, None]
            assert inputs.frequency is not None
            frequency = inputs.frequency / scales.frequency[rows, None, None]
            level *= jnp.where(has_reach, evaluate_curves(families, selected, frequency), 1)
            history *= evaluate_curves(families, selected, jnp.ones((1, 1, 1)))[..., 0]
        return InputBlock(rows, prepend_history(level, history, spec.max_lag))

    levels, histories = [], []
    if inputs.geo:
        # The barrier stops XLA from recomputing the carryover's gradient for every question.
        level = jax.lax.optimization_barrier(measurement.compute_geo_input(parameters, inputs.geo))
        levels.append(level)
        histories.append(level[..., 0] * design.spec.steady_history)  # in the same content state
    if inputs.gem:
        levels.append(measurement.compute_gem_input(parameters, inputs.gem))
        histories.append(parameters["gem_history"])
    blocks = [build_block(slice(count), inputs.exposure, inputs.history)] if count else []
    if design.demand_index and design.spec.demand_scaling != 0:
        controls = standardize_controls(design, inputs)
        log_demand = compute_log_demand(
            design.demand_index, design.spec, design.time_basis, controls
        )
        rows, level, _ = blocks[0]
        lag = level.shape[-1] - log_demand.shape[-1]
        extended = prepend_history(log_demand, log_demand[:, 0], lag)
        level = scale_by_power(level, extended, -parameters["midpoint_scaling"])
        blocks[0] = InputBlock(rows, level, log_demand)
    if levels:
        blocks.append(build_block(slice(count, None), jnp.stack(levels), jnp.stack(histories)))
    return blocks


def transform_block(design: Design, parameters: Parameters, block: InputBlock) -> Array:
    """H of the block's channels."""
    media = transform_media(design, parameters, block.level, block.rows)
    if block.log_demand is None:
        return media
    return scale_by_power(media, block.log_demand, parameters["demand_scaling"])


def transform_media(
    design: Design, parameters: Parameters, level: Array, rows: slice = _ALL_ROWS
) -> Array:
    """Carryover and saturation, then the time-varying multiplier."""
    spec, selected = select_channels(design.spec, parameters, rows)
    media = apply_transforms(spec, selected, level)
    if any(spec.varying):
        cosines = design.time_basis.cosines[: media.shape[-1]]
        media *= jnp.exp(selected["timing"] @ cosines.T)[:, None]
    return media


def get_channel_row(blocks: Sequence[Array], index: int) -> Array:
    """`concatenate(blocks)[index]`, without the concatenation."""
    first, *rest = blocks
    return first[index] if index < len(first) else get_channel_row(rest, index - len(first))


def standardize_regressors(spec: ModelSpec, scales: Scales, inputs: Inputs) -> FloatArray:
    """The controls and then the treatments, before there is a `Design`."""
    treatments = _standardize_treatments(spec, scales, inputs, np)
    return np.concatenate([_standardize_controls(scales, inputs), treatments])


def standardize_controls(design: Design, inputs: Inputs) -> Array:
    return _standardize_controls(design.scales, inputs)


def _standardize_controls(scales: Scales, inputs: Inputs) -> Array:
    return (inputs.controls - scales.control_center[..., None]) * scales.control_weight[..., None]


def standardize_treatments(design: Design, inputs: Inputs, xp: ModuleType = jnp) -> Array:
    """The treatments relative to their references, then GEO's content state and its spillover."""
    return _standardize_treatments(design.spec, design.scales, inputs, xp)


def _standardize_treatments(
    spec: ModelSpec, scales: Scales, inputs: Inputs, xp: ModuleType
) -> Array:
    rows = [inputs.treatments - scales.reference[..., None]]
    if inputs.geo and spec.has_direct_effect:
        rows.append(inputs.geo.state[None])
    if inputs.geo and scales.spillover is not None:
        rows.append((scales.spillover @ inputs.geo.state)[None])
    return xp.concatenate(rows) * scales.treatment_weight[..., None]


def compute_predictor(
    design: Design, parameters: Parameters, inputs: Inputs, features: Features
) -> Array:
    media, treatments = features
    input_effects = compute_input_effects(design, parameters, inputs, [media], treatments)
    return input_effects + compute_baseline(design, parameters)


def compute_input_effects(
    design: Design,
    parameters: Parameters,
    inputs: Inputs,
    media: Sequence[Array],
    treatments: Array,
) -> Array:
    """The predictor without the baseline. `media` is one or more blocks of channels."""
    block_ends = np.cumsum([len(block) for block in media])[:-1]
    controls = standardize_controls(design, inputs)
    terms = [
        *zip(jnp.split(parameters["coefficient"], block_ends), media, strict=True),
        (parameters.get("treatment"), treatments),
        (parameters.get("control"), controls),
    ]
    first, *rest = (sum_weighted_rows(weights, rows) for weights, rows in terms if len(rows))
    if design.spec.demand_row is not None:
        rest.append(compute_demand_curvature(design.spec, parameters, controls))
    for index, (a, b) in enumerate(design.spec.interactions):
        coefficient = parameters["interaction"][index]
        rest.append(coefficient * get_channel_row(media, a) * get_channel_row(media, b))
    return sum(rest, first)


def compute_baseline(design: Design, parameters: Parameters) -> Array:
    """The predictor without inputs. `forecast.add_future_drift` supplies `future_drift`."""
    path = compute_baseline_path(design.time_basis, design.baseline_prior, parameters)
    return path + parameters["offset"][:, None] + parameters.get("future_drift", 0)


def unstandardize_predictor(design: Design, predictor: Array) -> Array:
    return design.scales.center[:, None] + design.scales.unit[:, None] * predictor


def apply_inverse_link(design: Design, inputs: Inputs, predictor: Array) -> Array:
    """The expected outcome, in its own units."""
    link_value = unstandardize_predictor(design, predictor)
    if design.spec.link == "logit":
        assert inputs.trials is not None
        return inputs.trials * jax.nn.sigmoid(link_value)
    return jnp.exp(link_value) if design.spec.link == "log" else link_value


def compute_predictor_changes(
    design: Design,
    parameters: Parameters,
    factual: Features,
    counterfactual: Features,
    partner_media: Array,
) -> Array:
    """(contributor, ...) each one's own part of factual minus counterfactual, in the predictor.

    A channel's interactions are evaluated with the other channel at `partner_media`.
    """
    spec = design.spec
    difference = factual.media - counterfactual.media
    change = parameters["coefficient"][..., None] * difference
    for index, pair in enumerate(spec.interactions):
        for row, partner in (pair, pair[::-1]):
            change = change.at[row].add(
                parameters["interaction"][index] * difference[row] * partner_media[partner]
            )
    change = jnp.pad(change, ((0, len(spec.contributors) - len(spec.channels)), (0, 0), (0, 0)))
    for index, name in enumerate(spec.linear_treatments):
        difference = (factual.treatments - counterfactual.treatments)[index]
        term = parameters["treatment"][index, :, None] * difference
        change = change.at[spec.contributors.index(name)].add(term)
    return change


def compute_outcome_change(
    design: Design, inputs: Inputs, predictor: Array, change: Array
) -> Array:
    """The expected outcome at `predictor` minus that at `predictor - change`, at full precision."""
    return compute_secant_slope(design, inputs, predictor, change) * change


def compute_secant_slope(design: Design, inputs: Inputs, predictor: Array, change: Array) -> Array:
    """The slope of `apply_inverse_link` from `predictor - change` to `predictor`."""
    unit = design.scales.unit[:, None]
    if design.spec.link == "identity":
        return unit
    step = unit * change
    is_small = jnp.abs(step) < 1e-4
    safe_step = jnp.where(is_small, 1, step)
    curvature = jnp.where(is_small, 1, -jnp.expm1(-safe_step) / safe_step)
    slope = unit * apply_inverse_link(design, inputs, predictor) * curvature
    if design.spec.link == "logit":
        slope *= jax.nn.sigmoid(step - unstandardize_predictor(design, predictor))
    return slope
