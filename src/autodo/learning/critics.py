"""Twin critics of an action, as SAC, TD3 and their offline relatives use them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autodo.lazy import jnp
from autodo.learning import optimisers
from autodo.learning.networks import Network
from autodo.policy.actions import Actions


def unsuitable(actions: Actions) -> str | None:
    return "it needs actions that are all bounded quantities (a Box)" if actions.heads or not actions.bounded else None


def start_twins(critic: Network, rng: np.random.Generator) -> dict[str, Any]:
    return optimisers.trainee(np.concatenate([critic.init(rng, 0.1) for _ in range(2)]), "twins")


def twin_values(critic: Network, twins: Any, features: Any, choices: Any) -> list[Any]:
    """`choices` may hold several actions for each row of `features`, along its second axis."""
    if choices.ndim == 3:
        flat = twin_values(
            critic, twins, jnp.repeat(features, choices.shape[1], 0), choices.reshape(-1, choices.shape[2])
        )
        return [values.reshape(choices.shape[:2]) for values in flat]
    inputs = jnp.concatenate([features, choices], axis=1)
    return [critic(one, inputs, jnp)[:, 0] for one in jnp.split(twins, 2)]


def cautious_value(critic: Network, twins: Any, features: Any, choices: Any, caution: Any = None) -> Any:
    """The lower of the two values, or with `caution` that share of the lower and the rest of the higher."""
    values = twin_values(critic, twins, features, choices)
    lower = jnp.minimum(*values)
    return lower if caution is None else caution * lower + (1 - caution) * jnp.maximum(*values)


def fit_twins(
    critic: Network,
    state: Any,
    batch: Any,
    later: Any,
    rate: Any,
    follow: Any,
    penalty: Callable[[Any], Any] = lambda twins: 0,
) -> Any:
    """One gradient step towards the rewards plus `later` values. The target moves a share `follow` of the way."""
    goals = batch.rewards + batch.discounts * later

    def loss(twins: Any) -> Any:
        both = twin_values(critic, twins, batch.features, batch.choices)
        return sum(((values - goals) ** 2).mean() for values in both) + penalty(twins)

    return optimisers.improved(state, loss, rate, follow, "twins")


def unsuitable_mix(actions: Actions) -> str | None:
    mixed = actions.quantities and unsuitable(actions)
    return "it needs actions that are all discrete, or all bounded quantities" if mixed else None
