from dataclasses import dataclass
from typing import Any

from autodo.agents.agent import tuned
from autodo.agents.domains import Choice, LogUniform, Uniform
from autodo.agents.families import OnPolicyAgent
from autodo.lazy import jnp


@dataclass(frozen=True, kw_only=True)
class PPO(OnPolicyAgent):
    """Proximal policy optimisation with the clipped objective (Schulman et al., 2017).

    Unlike in the paper, the actor is slowed while a rollout moves it by a KL divergence of more than `drift`.
    Clipping alone lets it run far where there are many actions, or good ones lie in a small part of their range.
    """

    learning_rate: float = tuned(3e-3, LogUniform(3e-4, 1e-2))
    lanes: int = tuned(32, Choice(16, 32, 64, 128, 256), least=1, most=2048)
    rollout: int = tuned(1024, Choice(512, 1024, 2048, 4096, 8192), least=1, most=2**20)
    batch: int = tuned(256, Choice(64, 256, 512), static=True, least=1, most=2**14)
    epochs: int = tuned(4, Choice(2, 4, 8), least=1)
    clip: float = tuned(0.2, Uniform(0.1, 0.4))
    drift: float = tuned(0.02, LogUniform(0.005, 0.1), least=1e-9)

    def passes(self, rollout: int) -> tuple[int, int]:
        return self.epochs, self.batch

    def most_drift(self) -> float:
        return self.drift

    def objective(self, log_ratio: Any, advantages: Any) -> Any:
        ratio = jnp.exp(jnp.minimum(log_ratio, 10))
        return jnp.minimum(ratio * advantages, jnp.clip(ratio, 1 - self.clip, 1 + self.clip) * advantages)
