"""Networks whose parameters are one flat vector, so that an optimiser step is one fused loop."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from autodo.policy.inputs import Scaling
from autodo.policy.network import Layers, forward
from autodo.storage import Array


class Sizes(NamedTuple):
    """All that an agent knows of a problem. `heads` counts the options of each categorical part."""

    features: int
    quantities: int
    heads: tuple[int, ...]

    @property
    def outputs(self) -> int:
        return self.quantities + sum(self.heads)


def split(flat: Any, lengths: Sequence[int], xp: Any) -> list[Any]:
    """Along the last axis. JAX differentiates its own split into one concatenation, far cheaper than slices."""
    stops = list(accumulate(lengths))
    if xp is np:
        return [flat[..., stop - length : stop] for length, stop in zip(lengths, stops)]
    return list(xp.split(flat, stops[:-1], axis=-1))


class Network(NamedTuple):
    widths: tuple[int, ...]
    activation: str

    @property
    def size(self) -> int:
        return sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(self.widths))

    def init(self, rng: np.random.Generator, last_gain: float = 0.01) -> Array:
        gains = [1.4 if self.activation == "relu" else 1.0] * (len(self.widths) - 2) + [last_gain]
        # With zero biases a tanh network starts as an odd function, and is slow to learn any other.
        offsets, parts = [0.3] * (len(gains) - 1) + [0.0], []
        for gain, offset, (fan_in, fan_out) in zip(gains, offsets, pairwise(self.widths)):
            parts += [rng.normal(0, gain / np.sqrt(fan_in), fan_in * fan_out), rng.normal(0, offset, fan_out)]
        return np.concatenate(parts, dtype=np.float32)

    def layers(self, flat: Any, xp: Any = np) -> Layers:
        """Rows of parameters give stacked layers, which act on a batch of features for each row."""
        shapes, lead = list(pairwise(self.widths)), flat.shape[:-1]
        parts = split(flat, [n for fan_in, fan_out in shapes for n in (fan_in * fan_out, fan_out)], xp)
        return [
            (weights.reshape(*lead, *shape), bias[..., None, :])
            for shape, weights, bias in zip(shapes, parts[::2], parts[1::2])
        ]

    def rescale(self, flat: Array, old: Scaling, new: Scaling) -> None:
        """Change the first layer in place, so that inputs scaled the `new` way give the same outputs as before."""
        weights, bias = self.layers(flat)[0]
        of_numbers = weights[: old.shift.size]
        bias += ((new.shift - old.shift) * old.factor) @ of_numbers
        of_numbers *= (old.factor / new.factor).reshape(-1, 1)

    def __call__(self, flat: Any, features: Any, xp: Any = np) -> Any:
        return forward(self.layers(flat, xp), self.activation, features, xp)
