"""A warm-up whose burn-in lets no effect be exactly zero.

A closed gate has no gradient. Far from the posterior, gates close on channels whose effects merely
rise later than the others', and a large data set then takes thousands of transitions to open them.
"""

from dataclasses import replace

import jax

from gmmm.inference.sampler import ProgressCallback, SamplerState
from gmmm.inference.warmup import complete_warmup, run_burn_in, run_warmup
from gmmm.model.media_priors import EFFECT_SITE, MediaEffectPrior, invert_gates


def warm_up_chains(state: SamplerState, progress: ProgressCallback) -> SamplerState:
    count, start = state.config.warmup, dict(state.layout.starts).get(EFFECT_SITE)
    if start is None:
        return run_warmup(state, count, progress)
    leaves, structure = jax.tree.flatten(state.data, lambda x: isinstance(x, MediaEffectPrior))
    [index] = (index for index, x in enumerate(leaves) if isinstance(x, MediaEffectPrior))
    prior = jax.device_get(leaves[index])
    leaves[index] = replace(leaves[index], can_be_zero=0 * prior.can_be_zero)
    ungated = replace(state, data=jax.tree.unflatten(structure, leaves))
    ungated = run_burn_in(ungated, count, progress)
    position, logs = ungated.chains.position.copy(), slice(start, start + len(prior.median))
    position[:, logs] = invert_gates(prior, position[:, logs])
    gated = replace(ungated, data=state.data, chains=ungated.chains._replace(position=position))
    return complete_warmup(gated, count, progress)
