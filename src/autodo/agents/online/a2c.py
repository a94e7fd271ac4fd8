from dataclasses import dataclass
from typing import Any, ClassVar

from autodo.agents.agent import tuned
from autodo.agents.domains import Choice
from autodo.agents.families import OnPolicyAgent
from autodo.lazy import optax


@dataclass(frozen=True, kw_only=True)
class A2C(OnPolicyAgent):
    """Synchronous advantage actor-critic (Mnih et al., 2016): one RMSprop step on each short rollout."""

    standardises_advantages: ClassVar[bool] = False

    lanes: int = tuned(16, Choice(8, 16, 32), least=1, most=2048)
    rollout: int = tuned(128, Choice(64, 128, 512), static=True, least=1, most=2**16)

    def optimiser(self) -> Any:
        return optax.scale_by_rms(decay=0.99, eps=1e-5, eps_in_sqrt=False, bias_correction=True)

    def objective(self, log_ratio: Any, advantages: Any) -> Any:
        return log_ratio * advantages
