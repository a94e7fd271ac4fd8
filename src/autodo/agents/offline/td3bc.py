from dataclasses import dataclass
from typing import Any

import numpy as np

from autodo.agents import skeletons
from autodo.agents.agent import tuned
from autodo.agents.domains import LogUniform, Uniform
from autodo.agents.families import OfflineAgent, Replayed, State
from autodo.learning import critics
from autodo.learning.networks import Sizes
from autodo.policy.actions import Actions


@dataclass(frozen=True, kw_only=True)
class TD3BC(OfflineAgent):
    """TD3 with a pull towards the logged action (Fujimoto and Gu, 2021). A larger `alpha` means less imitation."""

    alpha: float = tuned(2.5, LogUniform(0.1, 30))
    smoothing: float = tuned(0.05, Uniform(0.0, 0.2))

    def unsuitable(self, actions: Actions) -> str | None:
        return critics.unsuitable(actions)

    def init(self, sizes: Sizes, rng: np.random.Generator) -> State:
        return skeletons.start_delayed(self, sizes, rng)

    def update(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        def actor_loss(both: list[Any], choices: Any) -> Any:
            return ((choices - batch.choices) ** 2).mean() - self.alpha * skeletons.relative(both[0])

        return skeletons.delayed_update(self, sizes, state, batch, self.smoothing, actor_loss)
