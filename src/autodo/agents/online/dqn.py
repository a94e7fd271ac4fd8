from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from autodo.agents import skeletons
from autodo.agents.agent import tuned
from autodo.agents.domains import LogUniform
from autodo.agents.families import ReplayAgent, Replayed, State
from autodo.learning.networks import Sizes
from autodo.policy.actions import Actions
from autodo.storage import Array


@dataclass(frozen=True, kw_only=True)
class DQN(ReplayAgent):
    """Double Q-learning (van Hasselt et al., 2016) on n-step returns, with a target that moves every update.

    An action of several parts is valued as the sum of one value a part. The share of random actions falls
    from 1 to `epsilon` over the first `exploration` steps.
    """

    stride: ClassVar[int] = 8_192
    mode: ClassVar[str] = "greedy"

    epsilon: float = tuned(0.05, LogUniform(0.01, 0.3), most=1)
    exploration: float = tuned(10_000.0, LogUniform(1e3, 1e5), least=1)

    def unsuitable(self, actions: Actions) -> str | None:
        return "it needs actions that are all discrete" if actions.quantities else None

    def init(self, sizes: Sizes, rng: np.random.Generator) -> State:
        return skeletons.start_actor(self, sizes, rng, 0.1)

    def explore(self, outputs: Array, noise: Array, chance: Array, steps: int) -> Array:
        epsilon = max(self.epsilon, 1 - steps / self.exploration)
        if len(chance) == 1:
            return noise if chance.item() < epsilon else outputs
        return np.where(chance < epsilon, noise, outputs)

    def update(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        return skeletons.double_q_update(self, sizes, state, batch)
