from dataclasses import dataclass
from typing import Any

import numpy as np

from autodo.agents.agent import tuned
from autodo.agents.domains import Uniform
from autodo.agents.families import ReplayAgent, Replayed, State
from autodo.lazy import jax, jnp
from autodo.learning import critics, optimisers
from autodo.learning.networks import Network, Sizes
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

    def actor(self, sizes: Sizes) -> Network:
        return self.network(sizes.features, sizes.quantities)

    def critic(self, sizes: Sizes) -> Network:
        return self.network(sizes.features + sizes.quantities, 1)

    def init(self, sizes: Sizes, rng: np.random.Generator) -> State:
        actor = self.actor(sizes).init(rng)
        return {
            "actor": actor,
            "target": actor.copy(),
            "moments": optimisers.start(optimisers.adam(), actor),
            "critics": critics.start_twins(self.critic(sizes), rng),
            "actors_turn": np.bool_(False),
        }

    def explore(self, outputs: Array, noise: Array, chance: Array, steps: int) -> Array:
        return np.clip(np.tanh(outputs) + self.noise * noise, -1, 1)

    def update(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        actor, critic = self.actor(sizes), self.critic(sizes)
        blur = self.smoothing * jnp.clip(batch.noise[:, 0], -2.5, 2.5)
        next_choices = jnp.clip(jnp.tanh(actor(state["target"], batch.next_features, jnp)) + blur, -1, 1)
        later = critics.cautious_value(critic, state["critics"]["target"], batch.next_features, next_choices)
        fitted = critics.fit_twins(critic, state["critics"], batch, later, self.learning_rate, self.target_rate)

        def loss(parameters: Any) -> Any:
            outputs = actor(parameters, batch.features, jnp)
            value = critics.twin_values(critic, fitted["twins"], batch.features, jnp.tanh(outputs))[0]
            return 0.01 * (jnp.maximum(jnp.abs(outputs) - 2.5, 0) ** 2).mean() - value.mean()

        def improve(parameters: Any, moments: Any) -> Any:
            gradient = jax.grad(loss)(parameters)
            return optimisers.descend(
                optimisers.adam(), parameters, moments, gradient, self.learning_rate, critics.MOST_NORM
            )

        turn = state["actors_turn"]
        parameters, moments = jax.lax.cond(turn, improve, lambda *same: same, state["actor"], state["moments"])
        target = state["target"] + self.target_rate * (parameters - state["target"])
        return {"actor": parameters, "target": target, "moments": moments, "critics": fitted, "actors_turn": ~turn}
