"""Slow imports put off until first use. The driver reads agents' settings without ever loading JAX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(import_module(self._module), name)


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
    import optax
    import optuna
    import polars
else:
    jax, jnp, optax = _Deferred("jax"), _Deferred("jax.numpy"), _Deferred("optax")
    optuna, polars = _Deferred("optuna"), _Deferred("polars")

__all__ = ["jax", "jnp", "optax", "optuna", "polars"]
