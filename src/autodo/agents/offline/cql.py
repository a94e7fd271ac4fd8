from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from autodo.agents import skeletons
from autodo.agents.agent import tuned
from autodo.agents.domains import LogUniform
from autodo.agents.families import OfflineAgent, Replayed, State
from autodo.lazy import jax, jnp
from autodo.learning import critics
from autodo.learning.distributions import imitation_error
from autodo.learning.networks import Network, Sizes
from autodo.policy.actions import Actions

# Proposals from each source: the actor here, the actor at the next state, and the whole range.
_PROPOSALS = 3


@dataclass(frozen=True, kw_only=True)
class CQL(OfflineAgent):
    """Conservative Q-learning (Kumar et al., 2020), over double DQN for options and over SAC for quantities.

    `weight` lowers the values of actions that were not logged, and stays fixed. A large one imitates.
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
        anywhere = jax.lax.erf(noises[2] / np.sqrt(2)), jnp.full(noises[2].shape[:2], -count * np.log(2))
        sources = skeletons.squashed_draw(here, noises[0]), skeletons.squashed_draw(following, noises[1]), anywhere
        proposals, log_densities = (jnp.concatenate(parts, axis=1) for parts in zip(*sources))

        def gap(twins: Any, logged: list[Any]) -> Any:
            proposed = critics.twin_values(critic, twins, batch.features, proposals)
            soft_maxima = [jax.nn.logsumexp(values - log_densities, axis=1) for values in proposed]
            return self.weight * sum((maxima - values).mean() for maxima, values in zip(soft_maxima, logged))

        next_choices = jnp.tanh(following[:, :count])
        later = critics.cautious_value(critic, state["critics"]["target"], batch.next_features, next_choices)
        state = skeletons.fit_critics(self, sizes, state, batch, later, penalty=gap)
        return skeletons.improve_soft_actor(self, sizes, state, batch, -2.0)
