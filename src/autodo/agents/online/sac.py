import math
from dataclasses import dataclass

import numpy as np

from autodo.agents import skeletons
from autodo.agents.agent import tuned
from autodo.agents.domains import LogUniform, Uniform
from autodo.agents.families import ReplayAgent, Replayed, State
from autodo.learning import critics
from autodo.learning.networks import Network, Sizes
from autodo.policy.actions import Actions
from autodo.storage import Array


@dataclass(frozen=True, kw_only=True)
class SAC(ReplayAgent):
    """Soft actor-critic (Haarnoja et al., 2018). The temperature is tuned towards `entropy` nats a quantity."""

    temperature: float = tuned(0.03, LogUniform(3e-3, 0.3), least=1e-9)
    entropy: float = tuned(-1.0, Uniform(-3.0, 0.0), least=-20, most=math.log(2))

    def unsuitable(self, actions: Actions) -> str | None:
        return critics.unsuitable(actions)

    def actor(self, sizes: Sizes) -> Network:
        return self.network(sizes.features, 2 * sizes.quantities)

    def init(self, sizes: Sizes, rng: np.random.Generator) -> State:
        return skeletons.start_soft(self, sizes, rng, self.temperature)

    def explore(self, outputs: Array, noise: Array, chance: Array, steps: int) -> Array:
        return np.tanh(skeletons.gaussian_draw(outputs, noise, np)[0])

    def update(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        target, noise = state["critics"]["target"], batch.noise[:, 0]
        later, _ = skeletons.soft_value(self, sizes, state, state["actor"], target, batch.next_features, noise)
        state = skeletons.fit_critics(self, sizes, state, batch, later)
        return skeletons.improve_soft_actor(self, sizes, state, batch, self.entropy)
