"""The kinds of regression from which a transition model and a reward model are chosen."""

from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from autodo.clock import Deadline
from autodo.lazy import jax
from autodo.learning.networks import Network
from autodo.learning.regression import fit_network
from autodo.storage import Array

_WIDTH = 96
_LEAST_LOG_SPREAD, _MOST_LOG_SPREAD = -4, 2


class Effort(NamedTuple):
    """`updates` are for each member. The deadline is for all of them."""

    members: int
    updates: int
    deadline: Deadline


class Regressor(Protocol):
    """Inputs and targets are standardised. Its fields are arrays, which is how it is saved."""

    @classmethod
    def fit(cls, inputs: Array, targets: Array, rng: np.random.Generator, effort: Effort) -> Self:
        """Rows come episode by episode, and the last may be held out."""

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """The mean and the spread of each target, as (members, rows, targets)."""

    def _asdict(self) -> dict[str, Any]: ...


def _gaussian_loss(outputs: Any, targets: Any, xp: Any) -> Any:
    count = targets.shape[1]
    log_spread = xp.clip(outputs[:, count:], _LEAST_LOG_SPREAD, _MOST_LOG_SPREAD)
    terms = 0.5 * ((outputs[:, :count] - targets) * xp.exp(-log_spread)) ** 2 + log_spread
    if xp is np:
        return terms.mean(axis=1)
    # Weighted by the spread (Seitzer et al., 2022), or rows that are hard to fit would be given up as noise.
    return (terms * jax.lax.stop_gradient(xp.exp(log_spread))).mean(axis=1)


class Ensemble(NamedTuple):
    """Networks that each give a Gaussian for every target."""

    weights: Array
    widths: Array

    @classmethod
    def fit(cls, inputs: Array, targets: Array, rng: np.random.Generator, effort: Effort) -> "Ensemble":
        network, members = Network((inputs.shape[1], _WIDTH, _WIDTH, 2 * targets.shape[1]), "relu"), []
        for left in range(effort.members, 0, -1):
            start, deadline = network.init(rng, 0.1), Deadline(effort.deadline.left / left)
            members.append(fit_network(network, _gaussian_loss, inputs, targets, start, rng, effort.updates, deadline))
        return cls(np.stack(members), np.array(network.widths))

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        network = Network(tuple(self.widths.tolist()), "relu")
        means, log_spread = np.split(np.stack([network(member, inputs) for member in self.weights]), 2, axis=2)
        return means, np.exp(log_spread.clip(_LEAST_LOG_SPREAD, _MOST_LOG_SPREAD))


REGRESSORS: dict[str, type[Regressor]] = {"ensemble": Ensemble}
