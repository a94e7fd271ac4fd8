"""Quicker ways to a network's outputs, for a single observation and for very many."""

import math
from typing import Any

import numpy as np

from autodo.policy.bodies import Dense
from autodo.policy.inputs import Inputs, Scaling
from autodo.policy.network import forward
from autodo.storage import Array

_MOST_KEPT_NUMBERS = 2**20
# BLAS does products of this many rows and weights in one thread. Its threads gain little, and crawl on busy cores.
_BLOCK, _SMALL = 32, 8192


class _Bulk:
    """The namespace for `forward` on many rows. Through exp, tanh is a quarter quicker, and right to 2e-7."""

    dot, matmul, maximum = staticmethod(np.dot), np.matmul, np.maximum

    @staticmethod
    def tanh(sums: Array) -> Array:
        sums *= 2
        with np.errstate(over="ignore"):
            np.exp(sums, out=sums)
        sums += 1
        return np.subtract(1, np.divide(2, sums, out=sums), out=sums)


class Shortcut:
    """The features that follow from categories and the step are worked out once, where `Dense` does so for each row."""

    def __init__(self, inputs: Inputs, scaling: Scaling, body: Dense) -> None:
        self._inputs, self._activation = inputs, body.activation
        # NumPy adds arrays of one shape twice as fast as it broadcasts.
        self._scaling = Scaling(*(part.reshape(1, -1) for part in scaling))
        self._layers = [(weights, bias.reshape(1, -1)) for weights, bias in body.layers]
        self._shown = ~np.isin(np.arange(inputs.numbers), inputs.hidden) if inputs.hidden else None
        self._categories = np.flatnonzero(inputs.observations.kinds == "category").tolist()
        self._kept: dict[Any, Array] = {}

    def many(self, situations: Array) -> Array:
        inputs, layers, steps = self._inputs, list(self._layers), situations[:, -1]
        if inputs.needs_step and not self._categories and (steps == steps[0]).all():
            (weights, bias), clock = layers[0], inputs.encode(situations[:1], self._scaling)[:, inputs.numbers :]
            layers[0] = weights[: inputs.numbers], bias + clock @ weights[inputs.numbers :]
            features = self._scaling.standardised(inputs.raw_numbers(situations))
        else:
            features = inputs.encode(situations, self._scaling)
        if len(features) % _BLOCK == 0 and all(weights.size <= _SMALL for weights, _ in layers):
            features = features.reshape(-1, _BLOCK, features.shape[1])
        outputs: Array = forward(layers, self._activation, features, _Bulk)
        return outputs.reshape(len(situations), -1)

    def one(self, row: Array, step: Any) -> Array | None:
        """None unless the row is finite, and one with its categories and step has been checked and kept."""
        numbers = row.tolist()
        rest = self._kept.get(self._key(numbers, step))
        if rest is None or not math.isfinite(sum(numbers)):
            return None
        features = self._scaling.standardised((row if self._shown is None else row * self._shown)[None])
        if rest.size:
            features = np.concatenate((features, rest), axis=1)
        outputs: Array = forward(self._layers, self._activation, features)
        return outputs

    def keep(self, situation: Array, step: Any) -> None:
        inputs, key = self._inputs, self._key(situation[0].tolist(), step)
        if key is not None and len(self._kept) * (inputs.features + 64) < _MOST_KEPT_NUMBERS:
            self._kept[key] = inputs.encode(situation, self._scaling)[:, inputs.numbers :]

    def _key(self, numbers: list[float], step: Any) -> Any:
        if not self._inputs.needs_step:
            step = 0
        elif type(step) is not int and not isinstance(step, np.integer):
            return None
        return (step, *map(numbers.__getitem__, self._categories))
