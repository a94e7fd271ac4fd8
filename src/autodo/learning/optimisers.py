"""Gradient steps with a traced learning rate, so that a new rate needs no new compilation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autodo.lazy import jax, jnp, optax
from autodo.storage import Array

MOST_NORM = 100.0


def adam() -> Any:
    return optax.scale_by_adam(eps=1e-6)


def start(optimiser: Any, parameters: Array) -> Any:
    """Its state, all zeros. Built in NumPy, as even `zeros` would cost JAX a compilation."""
    shapes = jax.eval_shape(optimiser.init, parameters)
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def descend(optimiser: Any, parameters: Any, moments: Any, gradient: Any, rate: Any, most_norm: float) -> Any:
    gradient = gradient * jnp.minimum(1, most_norm / (jnp.linalg.norm(gradient) + 1e-12))
    direction, moments = optimiser.update(gradient, moments)
    return parameters - rate * direction, moments


def trainee(parameters: Array, name: str = "parameters") -> dict[str, Any]:
    """Parameters with their moments, and a target copy that follows them."""
    return {name: parameters, "target": parameters.copy(), "moments": start(adam(), parameters)}


def improved(
    state: Any,
    loss: Callable[[Any], Any],
    rate: Any,
    follow: Any = 1,
    name: str = "parameters",
    most_norm: float = MOST_NORM,
) -> Any:
    """A trainee after one step of Adam. Its target moves a share `follow` of the way."""
    parameters, moments = descend(adam(), state[name], state["moments"], jax.grad(loss)(state[name]), rate, most_norm)
    return state | {
        name: parameters,
        "moments": moments,
        "target": state["target"] + follow * (parameters - state["target"]),
    }
