from dataclasses import dataclass

import numpy as np

from autodo.agents import skeletons
from autodo.agents.agent import tuned
from autodo.agents.domains import Uniform
from autodo.agents.families import ReplayAgent, Replayed, State
from autodo.learning import critics
from autodo.learning.networks import Sizes
from autodo.policy.actions import Actions
from autodo.storage import Array


@dataclass(frozen=True, kw_only=True)
class TD3(ReplayAgent):
    """Twin delayed deterministic policy gradients (Fujimoto et al., 2018).

    Unlike the paper, the actor's outputs pay a small penalty beyond the linear part of tanh, where their
    gradient would otherwise vanish for good.
    """

    noise: float = tuned(0.2, Uniform(0.05, 0.8))
    smoothing: float = tuned(0.1, Uniform(0.0, 0.3))

    def unsuitable(self, actions: Actions) -> str | None:
        return critics.unsuitable(actions)

    def init(self, sizes: Sizes, rng: np.random.Generator) -> State:
        return skeletons.start_delayed(self, sizes, rng)

    def explore(self, outputs: Array, noise: Array, chance: Array, steps: int) -> Array:
        return np.clip(np.tanh(outputs) + self.noise * noise, -1, 1)

    def update(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        return skeletons.delayed_update(self, sizes, state, batch, self.smoothing, lambda both, _: -both[0].mean())
