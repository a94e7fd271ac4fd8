"""The kinds of regression from which a transition model and a reward model are chosen."""

from itertools import product
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from autodo.clock import Deadline
from autodo.lazy import jax
from autodo.learning.networks import Network
from autodo.learning.regression import fit_network
from autodo.policy.bodies import Forest
from autodo.storage import Array

_WIDTH = 96
_LEAST_LOG_SPREAD, _MOST_LOG_SPREAD = -4, 2
_MOST_HELD_OUT = 2048
_TREES_A_MEMBER, _LEAF, _ROWS_A_TREE, _ANCHORS = 10, 4, 8000, 256
_PROBES = 32
_WAVES, _ROWS_FOR_TUNING, _MOST_PROCESS_ROWS = 512, 3000, 30_000
_LENGTH_SCALES, _RIDGES = (0.35, 0.7, 1.4, 2.8), (1e-4, 1e-2, 1.0, 30.0)


class Effort(NamedTuple):
    """`updates` are for each member. The deadline is for all of them."""

    members: int
    updates: int
    deadline: Deadline


class Prediction(NamedTuple):
    """`means` and `spreads` are (members, rows, targets). `doubt` says how little is known of each row."""

    means: Array
    spreads: Array
    doubt: Array


class Regressor(Protocol):
    """Inputs and targets are standardised. Its fields are arrays, which is how it is saved."""

    @classmethod
    def fit(cls, inputs: Array, targets: Array, rng: np.random.Generator, effort: Effort) -> Self:
        """Rows come episode by episode, and the last may be held out."""

    def predict(self, inputs: Array) -> Prediction: ...

    def _asdict(self) -> dict[str, Any]: ...


def held_out(rows: int) -> int:
    """How many of the last rows show how a regressor misses."""
    return min(_MOST_HELD_OUT, 1 + rows // 7)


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

    def predict(self, inputs: Array) -> Prediction:
        outputs = Network(tuple(self.widths.tolist()), "relu")(self.weights, inputs[None])
        means, log_spread = np.split(outputs, 2, axis=2)
        spreads = np.exp(log_spread.clip(_LEAST_LOG_SPREAD, _MOST_LOG_SPREAD))
        return Prediction(means, spreads, means.std(axis=0).mean(axis=1))


class RandomForest(NamedTuple):
    """Each member is a few trees, whose leaves hold the means of the targets and of their squares.

    Trees are flat beyond the data and agree there, so doubt is the distance to the nearest of some logged rows.
    """

    roots: Array
    feature: Array
    threshold: Array
    children: Array
    values: Array
    anchors: Array

    @classmethod
    def fit(cls, inputs: Array, targets: Array, rng: np.random.Generator, effort: Effort) -> "RandomForest":
        from sklearn.tree import DecisionTreeRegressor

        rows, trees = max(1, len(inputs) - held_out(len(inputs))), list[Any]()
        while len(trees) < effort.members * _TREES_A_MEMBER:
            drawn, seed = rng.integers(rows, size=min(rows, _ROWS_A_TREE)), int(rng.integers(2**31))
            tree = DecisionTreeRegressor(min_samples_leaf=_LEAF, max_features=0.5, max_depth=20, random_state=seed)
            # The squares are too small to sway a split.
            trees.append(tree.fit(inputs[drawn], np.hstack([targets[drawn], targets[drawn] ** 2 / 1024])).tree_)
            if effort.deadline.left < 0 and not len(trees) % _TREES_A_MEMBER:
                break
        return cls(**Forest.of_fitted(trees).parts()[1], anchors=inputs[rng.integers(rows, size=_ANCHORS)])

    def predict(self, inputs: Array) -> Prediction:
        leaves = Forest(*self[:-1]).leaves(inputs).T.reshape(-1, _TREES_A_MEMBER, len(inputs))
        means, squares = np.split(self.values[leaves].mean(axis=1), 2, axis=2)
        spreads = np.sqrt(np.maximum(1024 * squares - means**2, 0)) + np.exp(_LEAST_LOG_SPREAD)
        distances = (inputs**2).sum(axis=1) + ((self.anchors**2).sum(axis=1) - 2 * inputs @ self.anchors.T).min(axis=1)
        return Prediction(means, spreads, np.sqrt(np.maximum(distances, 0) + 1e-2))


class Linear(NamedTuple):
    """Bayesian linear regression. Its members are draws of the weights, in pairs either side of their mean.

    `probes` are more draws, whose spread at a row is its doubt.
    """

    weights: Array
    spreads: Array
    probes: Array

    @classmethod
    def fit(cls, inputs: Array, targets: Array, rng: np.random.Generator, effort: Effort) -> "Linear":
        return cls.with_ridge(inputs, targets, 1.0, rng, effort.members)

    @classmethod
    def with_ridge(
        cls, inputs: Array, targets: Array, ridge: float, rng: np.random.Generator, members: int
    ) -> "Linear":
        inputs = inputs.astype(float)
        precision = inputs.T @ inputs + ridge * np.eye(inputs.shape[1])
        mean = np.linalg.solve(precision, inputs.T @ targets)
        spreads = (targets - inputs @ mean).std(axis=0) + 1e-6
        root = np.linalg.inv(np.linalg.cholesky(precision).T)
        draws = spreads * (root @ rng.standard_normal(((members + 1) // 2, *mean.shape)))
        probes = (root @ rng.standard_normal((len(root), _PROBES))).astype(np.float32)
        return cls(np.concatenate([mean + draws, mean - draws], dtype=np.float32), spreads, probes)

    def predict(self, inputs: Array) -> Prediction:
        means = inputs @ self.weights
        return Prediction(means, np.broadcast_to(self.spreads, means.shape), (inputs @ self.probes).std(axis=1))


class GaussianProcess(NamedTuple):
    """A Matérn-5/2 process with a length scale for each input, as random features (Rahimi and Recht, 2007).

    An exact process would take the cube of the rows to fit, and their number to step.
    """

    frequencies: Array
    phases: Array
    weights: Array
    spreads: Array
    probes: Array

    @classmethod
    def fit(cls, inputs: Array, targets: Array, rng: np.random.Generator, effort: Effort) -> "GaussianProcess":
        width, held = inputs.shape[1], held_out(len(inputs))
        spectrum = rng.standard_normal((width, _WAVES)) / np.sqrt(rng.chisquare(5, _WAVES) / 5)
        phases, tuning = rng.uniform(0, 2 * np.pi, _WAVES).astype(np.float32), slice(_ROWS_FOR_TUNING)
        ours, theirs = inputs[:-held][tuning], targets[:-held][tuning]
        relevance, tried = np.full(width, width**-0.5), []
        for _ in range(3):
            for scale in _LENGTH_SCALES:
                frequencies = (spectrum * relevance[:, None] / scale).astype(np.float32)
                seen, unseen = (_waves(rows, frequencies, phases) for rows in (ours, inputs[-held:]))
                for ridge, gram in product(_RIDGES, [(seen.T @ seen).astype(float)]):
                    weights = np.linalg.solve(gram + ridge * np.eye(_WAVES), seen.T @ theirs)
                    tried.append((np.mean((unseen @ weights - targets[-held:]) ** 2), ridge, frequencies, weights))
            _, ridge, frequencies, weights = min(tried, key=lambda entry: entry[0])
            if effort.deadline.left < 0:
                break
            # An input that the best fit so far turns on gets a shorter length scale.
            turns = np.sin(inputs[:256] @ frequencies + phases)
            slopes = np.sqrt(np.mean([((turns * column) @ frequencies.T) ** 2 for column in weights.T], axis=(0, 1)))
            relevance = (slopes + 1e-12) / np.linalg.norm(slopes + 1e-12)
        features = _waves(inputs[:_MOST_PROCESS_ROWS], frequencies, phases)
        return cls(
            frequencies, phases, *Linear.with_ridge(features, targets[:_MOST_PROCESS_ROWS], ridge, rng, effort.members)
        )

    def predict(self, inputs: Array) -> Prediction:
        return Linear(*self[2:]).predict(_waves(inputs, self.frequencies, self.phases))


def _waves(inputs: Array, frequencies: Array, phases: Array) -> Array:
    return np.asarray(np.cos(inputs @ frequencies + phases) * (2 / _WAVES) ** 0.5)


REGRESSORS: dict[str, type[Regressor]] = {
    "ensemble": Ensemble,
    "forest": RandomForest,
    "gp": GaussianProcess,
    "linear": Linear,
}
