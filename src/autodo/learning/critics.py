"""Twin critics for continuous actions, as SAC and TD3 use them."""

from typing import Any

import numpy as np

from autodo.lazy import jax, jnp
from autodo.learning import optimisers
from autodo.learning.networks import Network
from autodo.policy.actions import Actions

MOST_NORM = 100.0


def unsuitable(actions: Actions) -> str | None:
    return "it needs actions that are all bounded quantities (a Box)" if actions.heads or not actions.bounded else None


def start_twins(critic: Network, rng: np.random.Generator) -> dict[str, Any]:
    twins = np.concatenate([critic.init(rng, 0.1) for _ in range(2)])
    return {"twins": twins, "target": twins.copy(), "moments": optimisers.start(optimisers.adam(), twins)}


def twin_values(critic: Network, twins: Any, features: Any, choices: Any) -> list[Any]:
    inputs = jnp.concatenate([features, choices], axis=1)
    return [critic(one, inputs, jnp)[:, 0] for one in jnp.split(twins, 2)]


def cautious_value(critic: Network, twins: Any, features: Any, choices: Any) -> Any:
    return jnp.minimum(*twin_values(critic, twins, features, choices))


def fit_twins(critic: Network, state: Any, batch: Any, later: Any, rate: Any, follow: Any) -> Any:
    """One gradient step towards the rewards plus `later` values. The target moves a share `follow` of the way."""
    features, choices, goals = batch.features, batch.choices, batch.rewards + batch.discounts * later

    def loss(twins: Any) -> Any:
        return sum(((values - goals) ** 2).mean() for values in twin_values(critic, twins, features, choices))

    gradient = jax.grad(loss)(state["twins"])
    twins, moments = optimisers.descend(optimisers.adam(), state["twins"], state["moments"], gradient, rate, MOST_NORM)
    return {"twins": twins, "target": state["target"] + follow * (twins - state["target"]), "moments": moments}
