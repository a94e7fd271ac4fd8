"""The forward pass, written once: NumPy acts with the code that JAX trains."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

# (weights, bias) for each layer, in NumPy or JAX.
Layers = Sequence[tuple[Any, Any]]

# NumPy takes longer to convert a Python 0 than to compute a small layer.
_ZERO = np.zeros((), np.float32)

ACTIVATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "tanh": lambda xp, x: xp.tanh(x),
    "relu": lambda xp, x: xp.maximum(x, _ZERO),
}


def forward(layers: Layers, activation: str, features: Any, xp: Any = np) -> Any:
    activate, multiply = ACTIVATIONS[activation], xp.dot if features.ndim == 2 else xp.matmul
    for at, (weights, bias) in enumerate(layers):
        features = multiply(activate(xp, features) if at else features, weights) + bias
    return features
