"""A variational autoencoder of logged actions, from which BCQ, PLAS and BEAR draw plausible ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from autodo.agents import skeletons
from autodo.agents.agent import tuned
from autodo.agents.domains import Uniform
from autodo.agents.families import OfflineAgent, Replayed, State
from autodo.lazy import jnp
from autodo.learning import critics, optimisers
from autodo.learning.networks import Network, Sizes
from autodo.policy.actions import Actions


@dataclass(frozen=True, kw_only=True)
class LatentAgent(OfflineAgent):
    """The latent has two numbers a quantity. `caution` is the weight of the lower of the two critics.

    The reconstruction error is measured against its own running size. At a fixed weight, the decoder would
    ignore the latent wherever logged actions vary by little of their range.
    """

    caution: float = tuned(0.75, Uniform(0.5, 1.0), most=1)

    def unsuitable(self, actions: Actions) -> str | None:
        return critics.unsuitable(actions)

    def coders(self, sizes: Sizes) -> tuple[Network, Network]:
        features, count = sizes.features, sizes.quantities
        return self.network(features + count, 4 * count), self.network(features + 2 * count, count)

    def init(self, sizes: Sizes, rng: np.random.Generator) -> State:
        coders = optimisers.trainee(np.concatenate([coder.init(rng, 0.3) for coder in self.coders(sizes)]))
        return skeletons.start_actor_critic(self, sizes, rng) | {"coders": coders, "error": np.float32(0.01)}

    def decode(self, sizes: Sizes, coders: Any, features: Any, latents: Any) -> Any:
        """Actions before their tanh. `latents` has several for each row of `features`."""
        encoder, decoder = self.coders(sizes)
        return decoder(coders[encoder.size :], beside(features, latents), jnp)

    def fit_coders(self, sizes: Sizes, state: State, batch: Replayed, share: Any = 1.0) -> State:
        """One step at a `share` of the learning rate. Uses the batch's last two draws."""
        encoder, noise = self.coders(sizes)[0], as_latents(batch.noise[:, -2:])

        def terms(coders: Any) -> tuple[Any, Any]:
            encoded = encoder(coders[: encoder.size], beside(batch.features, batch.choices[:, None]), jnp)
            means, log_spread = jnp.split(encoded, 2, axis=2)
            log_spread = log_spread.clip(-4, 4)
            rebuilt = jnp.tanh(self.decode(sizes, coders, batch.features, means + jnp.exp(log_spread) * noise))
            divergence = 0.5 * (means**2 + jnp.exp(2 * log_spread) - 1) - log_spread
            return ((rebuilt[:, 0] - batch.choices) ** 2).mean(), divergence.mean()

        def loss(coders: Any) -> Any:
            error, divergence = terms(coders)
            return error / (state["error"] + 1e-5) + 2 * divergence

        error = 0.99 * state["error"] + 0.01 * terms(state["coders"]["parameters"])[0]
        return state | {
            "coders": optimisers.improved(state["coders"], loss, share * self.learning_rate),
            "error": error,
        }

    def best_later(self, sizes: Sizes, state: State, batch: Replayed, candidates: Any) -> Any:
        target = state["critics"]["target"]
        return critics.cautious_value(self.critic(sizes), target, batch.next_features, candidates, self.caution).max(1)

    def distil(self, sizes: Sizes, state: State, features: Any, choices: Any) -> State:
        """The actor that ships copies what the agent would do, so that a policy file holds one plain network."""

        def loss(parameters: Any) -> Any:
            outputs = self.actor(sizes)(parameters, features, jnp)
            return ((jnp.tanh(outputs) - choices) ** 2).mean() + 0.01 * skeletons.unsaturated(outputs)

        return skeletons.improve_actor(self, state, loss)


def beside(features: Any, several: Any) -> Any:
    return jnp.concatenate([jnp.repeat(features[:, None], several.shape[1], axis=1), several], axis=2)


def as_latents(noise: Any) -> Any:
    """Two draws make one latent."""
    return noise.reshape(len(noise), -1, 2 * noise.shape[2])
