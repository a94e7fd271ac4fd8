"""Slow imports put off until first use. The driver reads agents' settings without ever loading JAX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from autodo.errors import InputError


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(import_module(self._module), name)


def with_extra(module: str, extra: str) -> Any:
    """A module of ours that needs packages which are not always installed."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs the package {error.name}. Install autodo with its {extra} extra: in its source folder, "
            f"pip install '.[{extra}]'."
        ) from error


if TYPE_CHECKING:
    import cmaes
    import jax
    import jax.numpy as jnp
    import optax
    import optuna
    import polars
    from scipy import sparse, special
else:
    jax, jnp, optax = _Deferred("jax"), _Deferred("jax.numpy"), _Deferred("optax")
    cmaes, optuna = _Deferred("cmaes"), _Deferred("optuna")
    polars, sparse, special = _Deferred("polars"), _Deferred("scipy.sparse"), _Deferred("scipy.special")

__all__ = ["cmaes", "jax", "jnp", "optax", "optuna", "polars", "sparse", "special", "with_extra"]
