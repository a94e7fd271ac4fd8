from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from autodo.agents import skeletons
from autodo.agents.agent import tuned
from autodo.agents.domains import Choice
from autodo.agents.families import Replayed, State
from autodo.agents.offline import weighted
from autodo.learning.networks import Sizes


@dataclass(frozen=True, kw_only=True)
class BC(weighted.Imitator):
    """Behaviour cloning: imitation of the `best_share` of episodes with the highest returns."""

    family: ClassVar[str] = "imitation"

    best_share: float = tuned(1.0, Choice(0.1, 0.25, 0.5, 1.0), least=1e-6, most=1)
    gamma: float = tuned(1.0, most=1)
    n_step: int = tuned(1, least=1, most=1)
    target_rate: float = tuned(1.0, most=1)

    def init(self, sizes: Sizes, rng: np.random.Generator) -> State:
        return skeletons.start_actor(self, sizes, rng)

    def update(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        return self.imitate(sizes, state, batch, 1.0)
