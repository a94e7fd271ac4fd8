import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodo.agents.agent import tuned
from autodo.agents.domains import LogUniform, Uniform
from autodo.agents.families import ReplayAgent, Replayed, State
from autodo.lazy import jax, jnp
from autodo.learning import critics, optimisers
from autodo.learning.networks import Network, Sizes, split
from autodo.policy.actions import Actions
from autodo.storage import Array


def _draw(outputs: Any, noise: Any, xp: Any) -> tuple[Any, Any]:
    """A sample before its tanh, and the log of its spread."""
    means, raw_spread = split(outputs, [noise.shape[1]] * 2, xp)
    log_spread = 3 * xp.tanh(raw_spread + 0.8) - 2
    return means + xp.exp(log_spread) * noise, log_spread


@dataclass(frozen=True, kw_only=True)
class SAC(ReplayAgent):
    """Soft actor-critic (Haarnoja et al., 2018). The temperature is tuned towards `entropy` nats a quantity."""

    temperature: float = tuned(0.03, LogUniform(3e-3, 0.3), least=1e-9)
    entropy: float = tuned(-1.0, Uniform(-3.0, 0.0), least=-20, most=math.log(2))

    def unsuitable(self, actions: Actions) -> str | None:
        return critics.unsuitable(actions)

    def actor(self, sizes: Sizes) -> Network:
        return self.network(sizes.features, 2 * sizes.quantities)

    def critic(self, sizes: Sizes) -> Network:
        return self.network(sizes.features + sizes.quantities, 1)

    def init(self, sizes: Sizes, rng: np.random.Generator) -> State:
        actor = self.actor(sizes).init(rng)
        return {
            "actor": actor,
            "moments": optimisers.start(optimisers.adam(), actor),
            "critics": critics.start_twins(self.critic(sizes), rng),
            "log_temperature": np.float32(math.log(self.temperature)),
        }

    def explore(self, outputs: Array, noise: Array, chance: Array, steps: int) -> Array:
        return np.tanh(_draw(outputs, noise, np)[0])

    def update(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        actor, critic, temperature = self.actor(sizes), self.critic(sizes), jnp.exp(state["log_temperature"])

        def soft_value(parameters: Any, twins: Any, features: Any, noise: Any) -> tuple[Any, Any]:
            raw, log_spread = _draw(actor(parameters, features, jnp), noise, jnp)
            log_slope = 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))
            log_p = (-0.5 * (noise**2 + math.log(2 * math.pi)) - log_spread - log_slope).sum(axis=1)
            return critics.cautious_value(critic, twins, features, jnp.tanh(raw)) - temperature * log_p, log_p

        later, _ = soft_value(state["actor"], state["critics"]["target"], batch.next_features, batch.noise[:, 0])
        fitted = critics.fit_twins(critic, state["critics"], batch, later, self.learning_rate, self.target_rate)

        def loss(parameters: Any) -> tuple[Any, Any]:
            value, log_p = soft_value(parameters, fitted["twins"], batch.features, batch.noise[:, 1])
            return -value.mean(), -log_p.mean()

        gradient, entropy = jax.grad(loss, has_aux=True)(state["actor"])
        parameters, moments = optimisers.descend(
            optimisers.adam(), state["actor"], state["moments"], gradient, self.learning_rate, critics.MOST_NORM
        )
        shortfall = jnp.clip(self.entropy - entropy / sizes.quantities, -1, 1)
        log_temperature = state["log_temperature"] + self.learning_rate * shortfall
        return {"actor": parameters, "moments": moments, "critics": fitted, "log_temperature": log_temperature}
