from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from autodo.agents.agent import tuned
from autodo.agents.domains import LogUniform
from autodo.agents.families import ReplayAgent, Replayed, State
from autodo.lazy import jax, jnp, optax
from autodo.learning import optimisers
from autodo.learning.distributions import masked, picked
from autodo.learning.networks import Network, Sizes, split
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

    def actor(self, sizes: Sizes) -> Network:
        return self.network(sizes.features, sizes.outputs)

    def init(self, sizes: Sizes, rng: np.random.Generator) -> State:
        values = self.actor(sizes).init(rng, 0.1)
        return {"actor": values, "target": values.copy(), "moments": optimisers.start(optimisers.adam(), values)}

    def explore(self, outputs: Array, noise: Array, chance: Array, steps: int) -> Array:
        epsilon = max(self.epsilon, 1 - steps / self.exploration)
        if len(chance) == 1:
            return noise if chance.item() < epsilon else outputs
        return np.where(chance < epsilon, noise, outputs)

    def update(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        network = self.actor(sizes)

        def value(per_option: Any, choices: Any) -> Any:
            return sum(picked(head, choice, jnp) for head, choice in zip(split(per_option, sizes.heads, jnp), choices))

        favoured = masked(network(state["actor"], batch.next_features, jnp), batch.next_mask, jnp)
        best = [head.argmax(axis=1) for head in split(favoured, sizes.heads, jnp)]
        goals = batch.rewards + batch.discounts * value(network(state["target"], batch.next_features, jnp), best)

        def loss(parameters: Any) -> Any:
            # A wide quadratic zone: a narrow one would fit the median of a skewed reward, not its mean.
            values = value(network(parameters, batch.features, jnp), batch.choices.T)
            return optax.huber_loss(values, goals, delta=10.0).mean()

        gradient = jax.grad(loss)(state["actor"])
        actor, moments = optimisers.descend(
            optimisers.adam(), state["actor"], state["moments"], gradient, self.learning_rate, 10.0
        )
        target = state["target"] + self.target_rate * (actor - state["target"])
        return {"actor": actor, "target": target, "moments": moments}
