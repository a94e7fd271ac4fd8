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
from autodo.learning.networks import Network, Sizes


@dataclass(frozen=True, kw_only=True)
class PLAS(latent.LatentAgent):
    """Policy in the latent action space (Zhou et al., 2020). The autoencoder is frozen after the warm-up.

    `reach` is how far the latent may go, in standard deviations; at 0 it imitates.
    """

    warm_share: ClassVar[float] = 0.4

    reach: float = tuned(1.5, Uniform(0.5, 3.0))

    def chooser(self, sizes: Sizes) -> Network:
        return self.network(sizes.features, 2 * sizes.quantities)

    def init(self, sizes: Sizes, rng: np.random.Generator) -> State:
        return super().init(sizes, rng) | {"chooser": optimisers.trainee(self.chooser(sizes).init(rng))}

    def update(self, sizes: Sizes, state: State, batch: Replayed) -> State:
        warming = batch.warming[0]
        state = self.fit_coders(sizes, state, batch, warming)

        def act(chooser: Any, features: Any) -> Any:
            latents = self.reach * jnp.tanh(self.chooser(sizes)(chooser, features, jnp))
            return jnp.tanh(self.decode(sizes, state["coders"]["parameters"], features, latents[:, None]))

        later = self.best_later(sizes, state, batch, act(state["chooser"]["target"], batch.next_features))
        state = skeletons.fit_critics(self, sizes, state, batch, later)

        def loss(chooser: Any) -> Any:
            choices, twins = act(chooser, batch.features), state["critics"]["twins"]
            saturation = skeletons.unsaturated(self.chooser(sizes)(chooser, batch.features, jnp))
            return saturation - critics.twin_values(self.critic(sizes), twins, batch.features, choices)[0].mean()

        choices = act(state["chooser"]["parameters"], batch.features)[:, 0]
        chooser = optimisers.improved(state["chooser"], loss, (1 - warming) * self.learning_rate, self.target_rate)
        return self.distil(sizes, state | {"chooser": chooser}, batch.features, choices)
