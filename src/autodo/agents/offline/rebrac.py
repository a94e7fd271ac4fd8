from dataclasses import dataclass
from typing import Any

import numpy as np

from autodo.agents import skeletons
from autodo.agents.agent import tuned
from autodo.agents.domains import LogUniform, Uniform
from autodo.agents.families import OfflineAgent, Replayed, State
from autodo.lazy import jnp
from autodo.learning import critics
from autodo.learning.networks import Sizes
from autodo.policy.actions import Actions


@dataclass(frozen=True, kw_only=True)
class ReBRAC(OfflineAgent):
    """TD3 whose actor and critics both pay for leaving the log (Tarasov et al., 2023), here without layer norm."""

    actor_penalty: float = tuned(0.1, LogUniform(1e-3, 3))
    critic_penalty: float = tuned(0.01, LogUniform(1e-4, 0.3))
    smoothing: float = tuned(0.05, Uniform(0.0, 0.2))

    def unsuitable(self, actions: Actions) -> str | None:
        return critics.unsuitable(actions)

    def init(self, sizes: Sizes, rng: np.random.Generator) -> State:
        return skeletons.start_delayed(self, sizes, rng)

    def update(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        def actor_loss(both: list[Any], choices: Any) -> Any:
            distance = ((choices - batch.choices) ** 2).sum(axis=1).mean()
            return self.actor_penalty * distance - skeletons.relative(jnp.minimum(*both))

        def next_penalty(choices: Any) -> Any:
            return self.critic_penalty * ((choices - batch.next_choices) ** 2).sum(axis=1)

        return skeletons.delayed_update(self, sizes, state, batch, self.smoothing, actor_loss, next_penalty)
