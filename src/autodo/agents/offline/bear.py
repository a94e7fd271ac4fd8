from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from autodo.agents import skeletons
from autodo.agents.agent import tuned
from autodo.agents.domains import LogUniform
from autodo.agents.families import Replayed, State
from autodo.agents.offline import latent
from autodo.lazy import jnp
from autodo.learning import critics
from autodo.learning.networks import Network, Sizes

_SAMPLES = 4


@dataclass(frozen=True, kw_only=True)
class BEAR(latent.LatentAgent):
    """Bootstrapping error accumulation reduction (Kumar et al., 2019). The actor's mean action ships.

    The maximum mean discrepancy between the actor's draws and the autoencoder's, under a Laplacian kernel of
    size `bandwidth`, is held near `tolerance`. During the warm-up the actor only lowers it.
    """

    draws: ClassVar[int] = 3 * _SAMPLES + 2
    warm_share: ClassVar[float] = 0.2

    tolerance: float = tuned(0.1, LogUniform(0.01, 0.3))
    bandwidth: float = tuned(20.0, LogUniform(1, 50), least=1e-3)

    def actor(self, sizes: Sizes) -> Network:
        return self.network(sizes.features, 2 * sizes.quantities)

    def init(self, sizes: Sizes, rng: np.random.Generator) -> State:
        return super().init(sizes, rng) | {"log_weight": np.float32(2)}

    def update(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        actor, noise, warming = self.actor(sizes), batch.noise[:, :_SAMPLES], batch.warming[0]
        state = self.fit_coders(sizes, state, batch)
        following, _ = skeletons.squashed_draw(actor(state["target"], batch.next_features, jnp), noise)
        state = skeletons.fit_critics(self, sizes, state, batch, self.best_later(sizes, state, batch, following))
        latents = latent.as_latents(batch.noise[:, _SAMPLES:-2])
        plausible = self.decode(sizes, state["coders"]["parameters"], batch.features, latents)

        def likeness(ours: Any, theirs: Any) -> Any:
            distances = jnp.abs(ours[:, :, None] - theirs[:, None]).sum(axis=3)
            return jnp.exp(-distances / (2 * self.bandwidth)).mean(axis=(1, 2))

        def terms(parameters: Any) -> tuple[Any, Any]:
            raw, _ = skeletons.gaussian_draw(actor(parameters, batch.features, jnp), noise, jnp)
            square = likeness(raw, raw) + likeness(plausible, plausible) - 2 * likeness(raw, plausible)
            return jnp.sqrt(jnp.maximum(square, 0) + 1e-6).mean(), jnp.tanh(raw[:, 0])

        def loss(parameters: Any) -> Any:
            discrepancy, choices = terms(parameters)
            value = critics.cautious_value(self.critic(sizes), state["critics"]["twins"], batch.features, choices)
            return jnp.exp(state["log_weight"]) * discrepancy - (1 - warming) * value.mean()

        excess = jnp.clip(terms(state["actor"])[0] / (self.tolerance + 1e-9) - 1, -1, 1)
        log_weight = jnp.clip(state["log_weight"] + 0.01 * (1 - warming) * excess, -5, 10)
        return skeletons.improve_actor(self, state, loss) | {"log_weight": log_weight}
