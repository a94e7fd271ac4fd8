from dataclasses import dataclass
from typing import Any

from autodo.agents.agent import tuned
from autodo.agents.domains import Choice, LogUniform
from autodo.agents.families import Replayed, State
from autodo.agents.offline import weighted
from autodo.learning.networks import Sizes


@dataclass(frozen=True, kw_only=True)
class AWAC(weighted.SelfCritical):
    """Advantage-weighted actor-critic (Nair et al., 2020). Advantages over `rivals` draws are standardised."""

    temperature: float = tuned(0.5, LogUniform(0.1, 10), least=1e-6)
    rivals: int = tuned(1, Choice(1, 4), static=True, least=1, most=4)

    def update(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        def weigh(logged: Any, rivals: Any) -> Any:
            # The cap keeps one row from taking the whole batch's weight.
            return weighted.exponential(logged - rivals.mean(axis=1), 1 / self.temperature, 100)

        return self.reweigh(sizes, state, batch, "actor", self.rivals, weigh)
