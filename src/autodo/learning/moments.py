"""Running means and variances, for scaling inputs and returns."""

from typing import Any, NamedTuple

import numpy as np

from autodo.policy.inputs import Scaling
from autodo.storage import Array


class Moments(NamedTuple):
    weight: Any
    mean: Any
    variance: Any

    @classmethod
    def of(cls, rows: Array) -> "Moments":
        return cls(len(rows), rows.mean(axis=0, dtype=float), rows.var(axis=0, dtype=float))

    def including(self, rows: Array, memory: float = np.inf) -> "Moments":
        """The past counts as at most `memory` rows."""
        weight = min(float(self.weight), memory) + len(rows)
        share, mean = len(rows) / weight, np.add.reduce(rows) / len(rows)
        variance, shift = np.add.reduce(np.square(rows - mean)) / len(rows), mean - self.mean
        blended = (1 - share) * (self.variance + share * shift**2) + share * variance
        return Moments(weight, self.mean + share * shift, blended)

    @property
    def spread(self) -> Any:
        """The standard deviation; for a constant, its size or else 1."""
        deviation, size = np.sqrt(self.variance), np.abs(self.mean)
        return np.where(deviation > 1e-9 * size, deviation, np.where(size > 0, size, 1.0))

    def scaling(self) -> Scaling:
        """As rows, which NumPy applies to a single observation without broadcasting."""
        return Scaling(self.mean[None], 1 / self.spread[None])
