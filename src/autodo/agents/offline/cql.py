from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from autodo.agents import skeletons
from autodo.agents.agent import tuned
from autodo.agents.domains import LogUniform
from autodo.agents.families import OfflineAgent, Replayed, State
from autodo.lazy import jax, jnp
from autodo.learning import critics
from autodo.learning.distributions import imitation_error, log_shares
from autodo.learning.networks import Network, Sizes
from autodo.policy.actions import Actions

# Proposals from each source: the actor here, the actor at the next state, and the whole range.
_PROPOSALS = 3


@dataclass(frozen=True, kw_only=True)
class CQL(OfflineAgent):
    """Conservative Q-learning (Kumar et al., 2020), over double DQN for options and over SAC for quantities.

    `weight` lowers the values of actions that were not logged, and stays fixed. A large one imitates. Unlike
    the paper, the logged action joins the proposals and all are weighed by their joint density, so that a few suffice.
    """

    draws: ClassVar[int] = 2 + 3 * _PROPOSALS

    weight: float = tuned(0.3, LogUniform(0.01, 10))

    def unsuitable(self, actions: Actions) -> str | None:
        return critics.unsuitable_mix(actions)

    def actor(self, sizes: Sizes) -> Network:
        return self.network(sizes.features, sizes.outputs + sizes.quantities)

    def init(self, sizes: Sizes, rng: np.random.Generator) -> State:
        return (
            skeletons.start_actor(self, sizes, rng, 0.1)
            if sizes.heads
            else skeletons.start_soft(self, sizes, rng, 0.01)
        )

    def update(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        if not sizes.heads:
            return self._update_for_quantities(sizes, state, batch)

        def gap(per_option: Any) -> Any:
            # The log-sum-exp of the values less the logged action's is a cross-entropy.
            return self.weight * imitation_error(sizes, per_option, batch.choices, batch.mask, False, jnp).mean()

        return skeletons.double_q_update(self, sizes, state, batch, gap)

    def _update_for_quantities(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        actor, critic, count = self.actor(sizes), self.critic(sizes), sizes.quantities
        here, following = (actor(state["actor"], features, jnp) for features in (batch.features, batch.next_features))
        noises = jnp.split(batch.noise[:, 2:], 3, axis=1)
        drawn = [skeletons.squashed_draw(outputs, noise)[0] for outputs, noise in zip((here, following), noises)]
        proposals = jnp.concatenate([batch.choices[:, None], *drawn, jax.lax.erf(noises[2] / np.sqrt(2))], axis=1)
        of_actor = [skeletons.squashed_density(outputs, proposals) for outputs in (here, following)]
        log_densities = jnp.logaddexp(jnp.logaddexp(*of_actor), -count * np.log(2))

        def gap(twins: Any) -> Any:
            proposed = critics.twin_values(critic, twins, batch.features, proposals)
            return -self.weight * sum(log_shares(values - log_densities, jnp)[:, 0].mean() for values in proposed)

        next_choices = jnp.tanh(following[:, :count])
        later = critics.cautious_value(critic, state["critics"]["target"], batch.next_features, next_choices)
        state = skeletons.fit_critics(self, sizes, state, batch, later, penalty=gap)
        return skeletons.improve_soft_actor(self, sizes, state, batch, -2.0)
