from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from autodo.agents import skeletons
from autodo.agents.agent import tuned
from autodo.agents.domains import Uniform
from autodo.agents.families import Replayed, State
from autodo.agents.offline import latent
from autodo.lazy import jnp
from autodo.learning import critics, optimisers
from autodo.learning.distributions import imitation_error, masked
from autodo.learning.networks import Network, Sizes, split
from autodo.policy.actions import Actions

_MOST_CANDIDATES = 10


@dataclass(frozen=True, kw_only=True)
class BCQ(latent.LatentAgent):
    """Batch-constrained Q-learning (Fujimoto et al., 2019): the best of the actions that practice might take.

    For quantities those are `candidates` decoded actions, each moved by at most `perturbation`. For options they
    are those at least `threshold` times as likely as the likeliest.
    """

    draws: ClassVar[int] = 2 * _MOST_CANDIDATES + 2

    perturbation: float = tuned(0.05, Uniform(0.0, 0.3))
    candidates: int = tuned(5, static=True, least=1, most=_MOST_CANDIDATES)
    threshold: float = tuned(0.3, Uniform(0.01, 0.9), most=1)

    def unsuitable(self, actions: Actions) -> str | None:
        return critics.unsuitable_mix(actions)

    def perturber(self, sizes: Sizes) -> Network:
        return self.network(sizes.features + sizes.quantities, sizes.quantities)

    def init(self, sizes: Sizes, rng: np.random.Generator) -> State:
        if not sizes.heads:
            return super().init(sizes, rng) | {"perturber": optimisers.trainee(self.perturber(sizes).init(rng))}
        values, practice = (skeletons.start_actor(self, sizes, rng, 0.1) for _ in range(2))
        return skeletons.start_actor(self, sizes, rng) | {"values": values, "practice": practice}

    def update(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        return (self._update_for_options if sizes.heads else self._update_for_quantities)(sizes, state, batch)

    def _update_for_options(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        network = self.actor(sizes)

        def plausible(features: Any, mask: Any) -> Any:
            heads = split(masked(network(state["practice"]["actor"], features, jnp), mask, jnp), sizes.heads, jnp)
            least = jnp.log(self.threshold + 1e-30)
            return jnp.concatenate([head - head.max(axis=1, keepdims=True) >= least for head in heads], axis=1)

        def imitate(learner: State, choices: Any) -> State:
            def loss(parameters: Any) -> Any:
                return imitation_error(
                    sizes, network(parameters, batch.features, jnp), choices, batch.mask, False, jnp
                ).mean()

            return skeletons.improve_actor(self, learner, loss)

        constrained = batch._replace(next_mask=plausible(batch.next_features, batch.next_mask))
        per_option = network(state["values"]["actor"], batch.features, jnp)
        best = skeletons.best_options(sizes, per_option, plausible(batch.features, batch.mask))
        return imitate(state, jnp.stack(best, axis=1)) | {
            "values": skeletons.double_q_update(self, sizes, state["values"], constrained),
            "practice": imitate(state["practice"], batch.choices),
        }

    def _update_for_quantities(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        state = self.fit_coders(sizes, state, batch)
        latents = latent.as_latents(batch.noise[:, : 2 * self.candidates]).clip(-0.5, 0.5)

        def propose(perturber: Any, features: Any, latents: Any) -> Any:
            decoded = jnp.tanh(self.decode(sizes, state["coders"]["parameters"], features, latents))
            moves = jnp.tanh(self.perturber(sizes)(perturber, latent.beside(features, decoded), jnp))
            return (decoded + self.perturbation * moves).clip(-1, 1)

        def values(choices: Any) -> Any:
            return critics.twin_values(self.critic(sizes), state["critics"]["twins"], batch.features, choices)[0]

        def loss(perturber: Any) -> Any:
            return -values(propose(perturber, batch.features, latents[:, :1])).mean()

        later = self.best_later(
            sizes, state, batch, propose(state["perturber"]["target"], batch.next_features, latents)
        )
        candidates = propose(state["perturber"]["parameters"], batch.features, latents)
        best = candidates[jnp.arange(len(candidates)), values(candidates).argmax(axis=1)]
        perturber = optimisers.improved(state["perturber"], loss, self.learning_rate, self.target_rate)
        state = skeletons.fit_critics(self, sizes, state | {"perturber": perturber}, batch, later)
        return self.distil(sizes, state, batch.features, best)
