from dataclasses import dataclass
from typing import Any

from autodo.agents.agent import tuned
from autodo.agents.domains import Choice, LogUniform
from autodo.agents.families import Replayed, State
from autodo.agents.offline import weighted
from autodo.learning.networks import Sizes


@dataclass(frozen=True, kw_only=True)
class CRR(weighted.SelfCritical):
    """Critic-regularised regression (Wang et al., 2020). Advantages are standardised; the mean action ships."""

    temperature: float = tuned(0.5, LogUniform(0.1, 10), least=1e-6)
    weights: str = tuned("exponential", Choice("exponential", "binary"), static=True)
    baseline: str = tuned("mean", Choice("mean", "max"), static=True)

    def update(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        def weigh(logged: Any, rivals: Any) -> Any:
            advantages = logged - (rivals.mean(axis=1) if self.baseline == "mean" else rivals.max(axis=1))
            if self.weights == "binary":
                return (advantages > 0) / ((advantages > 0).mean() + 1e-3)
            return weighted.exponential(advantages, 1 / self.temperature, 20)

        return self.reweigh(sizes, state, batch, "target", 4, weigh)
