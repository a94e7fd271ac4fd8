from dataclasses import dataclass
from typing import Any

import numpy as np

from autodo.agents import skeletons
from autodo.agents.agent import tuned
from autodo.agents.domains import LogUniform, Uniform
from autodo.agents.families import Replayed, State
from autodo.agents.offline import weighted
from autodo.lazy import jnp
from autodo.learning import critics, optimisers
from autodo.learning.distributions import one_hot
from autodo.learning.networks import Sizes


@dataclass(frozen=True, kw_only=True)
class IQL(weighted.Imitator):
    """Implicit Q-learning (Kostrikov et al., 2022), for any kind of action. No unlogged action is ever valued.

    Unlike the paper, advantages are standardised before `sharpness` multiplies them; at 0 it imitates.
    """

    expectile: float = tuned(0.7, Uniform(0.5, 0.9), most=1)
    sharpness: float = tuned(2.0, LogUniform(0.3, 10))

    def init(self, sizes: Sizes, rng: np.random.Generator) -> State:
        value = optimisers.trainee(self.network(sizes.features, 1).init(rng, 0.1))
        return skeletons.start_actor_critic(self, sizes, rng) | {"value": value}

    def update(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        value, laid_out = self.network(sizes.features, 1), batch._replace(choices=one_hot(sizes, batch.choices, jnp))
        logged = critics.cautious_value(self.critic(sizes), state["critics"]["target"], *laid_out[:2])

        def advantages(parameters: Any) -> Any:
            return logged - value(parameters, batch.features, jnp)[:, 0]

        def loss(parameters: Any) -> Any:
            gaps = advantages(parameters)
            return (jnp.abs(self.expectile - (gaps < 0)) * gaps**2).mean()

        weights = weighted.exponential(advantages(state["value"]["parameters"]), self.sharpness, 100)
        state = state | {"value": optimisers.improved(state["value"], loss, self.learning_rate)}
        later = value(state["value"]["parameters"], batch.next_features, jnp)[:, 0]
        return self.imitate(sizes, skeletons.fit_critics(self, sizes, state, laid_out, later), batch, weights)
