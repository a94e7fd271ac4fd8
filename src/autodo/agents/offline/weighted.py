"""Imitation of logged actions, each with a weight: the actor of BC, IQL, AWAC and CRR."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from autodo.agents import skeletons
from autodo.agents.agent import tuned
from autodo.agents.domains import Choice, LogUniform
from autodo.agents.families import OfflineAgent, Replayed, State
from autodo.lazy import jnp
from autodo.learning import critics
from autodo.learning.distributions import imitation_error
from autodo.learning.networks import Sizes
from autodo.policy.actions import Actions


@dataclass(frozen=True, kw_only=True)
class Imitator(OfflineAgent):
    """`loss` is for quantities. Absolute error finds the usual amount; squared error is pulled by stray ones."""

    mode: ClassVar[str] = "greedy"

    learning_rate: float = tuned(3e-3, LogUniform(3e-4, 1e-2))
    loss: str = tuned("absolute", Choice("absolute", "squared"), static=True)

    def imitate(self, sizes: Sizes, state: State, batch: Replayed, weights: Any) -> State:
        def loss(parameters: Any) -> Any:
            outputs = self.actor(sizes)(parameters, batch.features, jnp)
            errors = imitation_error(sizes, outputs, batch.choices, batch.mask, self.loss == "absolute", jnp)
            return (weights * errors).mean()

        return skeletons.improve_actor(self, state, loss)


def standardised(advantages: Any) -> Any:
    """In units of their spread in the batch, so that a temperature means the same for every log."""
    return advantages / (advantages.std() + 1e-6)


def exponential(advantages: Any, sharpness: Any, most: float) -> Any:
    """Weights with a mean of 1. Before that, none is above `most`."""
    weights = jnp.exp(jnp.clip(sharpness * standardised(advantages), -30, np.log(most)))
    return weights / weights.mean()


@dataclass(frozen=True, kw_only=True)
class SelfCritical(Imitator):
    """Weighs a logged action by how much better its critics find it than the actor's own draws."""

    draws: ClassVar[int] = 5

    def unsuitable(self, actions: Actions) -> str | None:
        return critics.unsuitable(actions)

    def init(self, sizes: Sizes, rng: np.random.Generator) -> State:
        return skeletons.start_actor_critic(self, sizes, rng) | {"spread": np.full(sizes.quantities, 0.3, np.float32)}

    def reweigh(self, sizes: Sizes, state: State, batch: Replayed, drawer: str, count: int, weigh: Any) -> State:
        """`drawer` names the actor that draws next actions. `weigh` takes the logged value and `count` rivals."""
        actor, critic = self.actor(sizes), self.critic(sizes)
        following = actor(state[drawer], batch.next_features, jnp) + state["spread"] * batch.noise[:, 0]
        later = critics.cautious_value(critic, state["critics"]["target"], batch.next_features, following.clip(-1, 1))
        state = skeletons.fit_critics(self, sizes, state, batch, later)

        means = actor(state["actor"], batch.features, jnp)
        rivals = (means[:, None] + state["spread"] * batch.noise[:, 1 : 1 + count]).clip(-1, 1)
        entrants = jnp.concatenate([batch.choices[:, None], rivals], axis=1)
        values = critics.cautious_value(critic, state["critics"]["twins"], batch.features, entrants)
        weights = weigh(values[:, 0], values[:, 1:])
        # The likeliest spread of a Gaussian is known, and needs no gradient.
        variance = (weights[:, None] * (batch.choices - means) ** 2).mean(axis=0)
        spread = jnp.sqrt(0.98 * state["spread"] ** 2 + 0.02 * variance)
        return self.imitate(sizes, state, batch, weights) | {"spread": spread}
