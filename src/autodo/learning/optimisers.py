"""Gradient steps with a traced learning rate, so that a new rate needs no new compilation."""

from typing import Any

import numpy as np

from autodo.lazy import jax, jnp, optax
from autodo.storage import Array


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
