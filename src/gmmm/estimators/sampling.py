"""Run the sampler with a study's settings until the parameters and effects pass its gates."""

from collections.abc import Iterator

import numpy as np

from gmmm.config.model import SamplerSettings
from gmmm.config.study import Study
from gmmm.effects.contributions import Effects
from gmmm.estimators.posterior import EstimationInputs, Posterior
from gmmm.estimators.warmup import warm_up_chains
from gmmm.inference.adaptive_sampling import (
    AdaptiveRun,
    StoppingRule,
    extend_sampling,
    fall_back_to_nuts,
    sample_until_converged,
)
from gmmm.inference.batches import iterate_in_background
from gmmm.inference.density import ModelFunction
from gmmm.inference.diagnostics import Draws, compute_tail_ess
from gmmm.inference.sampler import SamplerConfig, initialize_sampler, make_dummy_draws

_DEFAULT_MAX_DRAW_RATIO = 20


def build_sampler_config(study: Study) -> SamplerConfig:
    settings = study.sampler.model_dump(exclude={"gates", "max_draws"})
    if study.generative.engine == "nuts":
        settings["algorithm"] = "nuts"
    return SamplerConfig(**settings)


def get_max_draws(settings: SamplerSettings) -> int:
    return settings.max_draws or _DEFAULT_MAX_DRAW_RATIO * settings.draws


def run_sampler(
    inputs: EstimationInputs, model: ModelFunction, data: object, precompile: bool = True
) -> AdaptiveRun:
    """Warm up, and sample until the parameters of `model(data)` pass the gates."""
    settings = inputs.study.sampler
    initial = initialize_sampler(model, data, build_sampler_config(inputs.study))
    steps = _precompile(inputs, make_dummy_draws(initial)) if precompile else ()
    with iterate_in_background(steps):  # on another core, while the sampler compiles
        state = warm_up_chains(initial, inputs.start_phase("Warming up", settings.warmup))
        rule = StoppingRule(settings.gates, get_max_draws(settings), inputs.start_phase)
        return fall_back_to_nuts(sample_until_converged(state, rule))


def _precompile(inputs: EstimationInputs, draws: Draws) -> Iterator[object]:
    yield inputs.compute_effects(draws)
    yield from inputs.precompile(draws)


def sample_posterior(
    inputs: EstimationInputs, estimator: str, model: ModelFunction, data: object
) -> Posterior:
    """Sample a `model` that returns the response's parameters, until the effects converge too."""
    run = run_sampler(inputs, model, data)
    effects = inputs.compute_effects(run.state.draws)
    while run.can_extend and (ratio := inputs.compute_required_draw_ratio(effects)) > 1:
        del effects  # large; free it before computing the next
        run = extend_sampling(run, ratio)
        effects = inputs.compute_effects(run.state.draws)
    state, details = run.state, describe_run(run, effects)
    return Posterior(estimator, state.draws, state.stats, run.diagnostics, effects, details)


def describe_run(run: AdaptiveRun, effects: Effects) -> dict[str, float | str]:
    """The entries of the summary's `sampler` that only MCMC has."""
    config, tail_ess = run.state.config, compute_tail_ess(effects.totals.value)
    return {
        "algorithm": config.algorithm,
        "precision": "float64" if config.double_precision else "float32",
        "target_accept": config.target_accept,
        "restarts": run.restarts.restart_count,
        "discarded_divergences": run.restarts.discarded_divergences,
        "min_tail_ess": float(np.fmin.reduce(tail_ess, axis=None)),
    }
