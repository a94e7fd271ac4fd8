"""The forward pass, written once: NumPy acts with the code that JAX trains."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

# (weights, bias) for each layer, in NumPy or JAX.
Layers = Sequence[tuple[Any, Any]]

ACTIVATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "tanh": lambda xp, x: xp.tanh(x),
    "relu": lambda xp, x: xp.maximum(x, 0),
}


def forward(layers: Layers, activation: str, features: Any, xp: Any = np) -> Any:
    activate = ACTIVATIONS[activation]
    for weights, bias in layers[:-1]:
        features = activate(xp, features @ weights + bias)
    weights, bias = layers[-1]
    return features @ weights + bias
