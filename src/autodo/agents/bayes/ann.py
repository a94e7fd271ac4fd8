import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar

import numpy as np

from autodo.agents.agent import tuned
from autodo.agents.bayes.base import BayesAgent, Learner, Study
from autodo.agents.domains import Choice, LogUniform, Settings
from autodo.problems.randomness import SEED_LIMIT
from autodo.storage import Array
from autodo.tabular.strategy import Strategy, Turn

_RESAMPLED = 10_000
_EPOCHS = 8
_MOST_FEATURE_VALUES = 50_000_000
_HISTORIES_FOR_PCA = 2000


@dataclass(frozen=True, kw_only=True)
class ANNBRL(BayesAgent):
    """Boosted classifiers that imitate the optimal action of MDPs drawn from the prior (Castronovo et al., 2017).

    `features` are the posterior's Q-values or the transition counters; more than `components` counters are reduced
    by PCA. A `weak` learner is a network of `width` units or a tree of `leaves`. SAMME runs for `rounds`, on
    resamples of `trajectories` demonstrations. A step starts with its discount as its weight. `shrinkage` scales
    each vote; at SAMME's own 1, later rounds chase what no history could predict, and outvote the first.

    The demonstrations' share of random actions rises from `least_epsilon` to 1. Below 1, the actions in a history
    give the optimal one away, and the classifiers learn to repeat whatever they began with.
    """

    title: ClassVar[str] = "ANN-BRL"
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {"features": ("q", "counters"), "weak": ("network", "tree")}

    features: str = tuned("q", Choice("q", "counters"))
    weak: str = tuned("network", Choice("network", "tree"))
    width: int = tuned(25, Choice(10, 25, 50), least=1, most=1024)
    leaves: int = tuned(32, Choice(8, 32, 128), least=2, most=10_000)
    rounds: int = tuned(10, Choice(3, 10, 20), least=1, most=1000)
    shrinkage: float = tuned(0.1, LogUniform(0.03, 1.0), least=1e-6, most=1)
    least_epsilon: float = tuned(0.5, Choice(0.0, 0.5, 1.0), most=1)
    trajectories: int = tuned(1000, least=2, most=1_000_000)
    components: int = tuned(64, least=1, most=2048)

    def learner(self, study: Study, state: dict[str, Array]) -> Learner:
        return _Boosting(self, study, state)

    def openings(self) -> list[Settings]:
        return [{"rounds": 3}]


def samme(weights: Array, wrong: Array, classes: int, shrinkage: float = 1.0) -> tuple[float, Array]:
    """A classifier's vote and the samples' new weights (Zhu et al., 2009). One no better than chance gets no vote."""
    error = min(max(float(weights[wrong].sum() / weights.sum()), 1e-12), 1 - 1e-12)
    vote = shrinkage * max(0.0, math.log((1 - error) / error) + math.log(max(classes - 1, 1)))
    weights = weights * np.exp(vote * wrong)
    return vote, weights / weights.sum()


class _Boosting(Learner):
    """Demonstrations follow from the seed, so they are made again rather than kept."""

    def __init__(self, agent: ANNBRL, study: Study, state: dict[str, Array]) -> None:
        self._agent, self._study, self.state = agent, study, state or {"round": np.array(0)}
        self._lessons: Any = None
        self._mind: Any = None
        self._shown = 0
        self._library = import_module("sklearn.tree" if agent.weak == "tree" else "sklearn.neural_network")

    @property
    def finished(self) -> bool:
        return bool(self.state["round"] >= self._agent.rounds)

    def work(self) -> int:
        if self._lessons is None or self._shown < len(self._lessons.optimal):
            self._demonstrate()
            return 1
        if self._agent.features == "counters" and "embedding" not in self.state:
            self.state["embedding"], self._lessons = self._embedding(), None
            return 0
        self._boost()
        return _RESAMPLED // self._study.steps

    def strategy(self) -> Strategy:
        kept = ("embedding", "scaling", "votes", "hidden", "output", "trees")
        arrays = {name: self.state[name] for name in kept if name in self.state}
        return Strategy("committee", {"features": self._agent.features}, arrays)

    def _demonstrate(self) -> None:
        agent, study, kernels = self._agent, self._study, import_module("autodo.tabular.committee")
        model = study.arena.prior
        if self._lessons is None:
            embedding = {name: array for name, array in self.state.items() if name == "embedding"}
            self._mind = Strategy("committee", {"features": agent.features}, embedding).mind(study.arena.knowledge)
            widest = agent.components if agent.features == "counters" else model.actions + 1
            shape = min(agent.trajectories, max(2, _MOST_FEATURE_VALUES // (study.steps * widest))), study.steps
            features, optimal = np.zeros((*shape, len(self._mind.features))), np.zeros((*shape, model.actions), bool)
            self._lessons, self._shown = kernels.Lessons(features, optimal, np.zeros(shape, int)), 0
            self._fresh, self._turn = self._mind.memory.copy(), Turn.among(model.actions)
        world, share = study.arena.world, (self._shown + 1) / len(self._lessons.optimal)
        epsilon = agent.least_epsilon + (1 - agent.least_epsilon) * share
        kernels.demonstrate(self._mind, self._fresh, self._turn, world, study.seed, self._shown, epsilon, self._lessons)
        self._shown += 1

    def _embedding(self) -> Array:
        """What each transition adds to the features: 1 to its own counter, or its part in each principal component."""
        counters, places = len(self._study.arena.prior.counts.keys), self._lessons.places
        if counters <= self._agent.components:
            return np.eye(counters)
        rng, chances = self._study.rng(), self._discounts / self._discounts.sum()
        lengths = 1 + rng.choice(len(chances), _HISTORIES_FOR_PCA, p=chances)
        histories = [places[at, :length] for at, length in zip(rng.integers(len(places), size=len(lengths)), lengths)]
        cells = np.repeat(np.arange(len(lengths)), lengths), np.concatenate(histories)
        counts = import_module("scipy.sparse").csr_array((np.ones(lengths.sum()), cells), (len(lengths), counters))
        components = min(self._agent.components, len(lengths) - 1)
        pca = import_module("sklearn.decomposition").PCA(components, svd_solver="arpack", random_state=0)
        return np.ascontiguousarray(pca.fit(counts).components_.T)

    @cached_property
    def _discounts(self) -> Array:
        return self._study.arena.prior.discount ** np.arange(self._study.steps)

    @cached_property
    def _samples(self) -> tuple[Array, Array]:
        features, optimal = (part.reshape(-1, part.shape[-1]) for part in self._lessons[:2])
        weights = np.resize(self._discounts, len(features))
        mean = np.average(features, axis=0, weights=weights)
        spread = np.sqrt(np.average((features - mean) ** 2, axis=0, weights=weights))
        varies = spread > 1e-9 * np.abs(features).max()
        self.state["scaling"] = np.stack([mean, varies / np.where(varies, spread, 1)])
        self.state.setdefault("weights", weights / weights.sum())
        return (features - mean) * self.state["scaling"][1], optimal

    def _boost(self) -> None:
        (features, optimal), state = self._samples, self.state
        rng = self._study.rng(int(state["round"]))
        drawn = rng.choice(len(features), min(len(features), _RESAMPLED), p=state["weights"])
        fit = _fit_tree if self._agent.weak == "tree" else _fit_network
        regressor, member = fit(
            self._library, self._agent, features[drawn], 2.0 * optimal[drawn] - 1, int(rng.integers(SEED_LIMIT))
        )
        wrong = ~optimal[np.arange(len(optimal)), regressor.predict(features).reshape(optimal.shape).argmax(axis=1)]
        vote, state["weights"] = samme(state["weights"], wrong, optimal.shape[1], self._agent.shrinkage)
        for name, part in (member | {"votes": np.array(vote)}).items() if vote else ():
            state[name] = np.concatenate([state[name], part[None]]) if name in state else part[None]
        state["round"] = state["round"] + 1 if wrong.any() else np.array(self._agent.rounds)


def _fit_network(
    library: Any, agent: ANNBRL, features: Array, targets: Array, seed: int
) -> tuple[Any, dict[str, Array]]:
    network = library.MLPRegressor(
        hidden_layer_sizes=[agent.width],
        activation="tanh",
        learning_rate_init=0.01,
        max_iter=_EPOCHS,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore"):
        # A weak learner is meant to stop before it has converged.
        network.fit(features, targets)
    hidden, output = (np.vstack(layer) for layer in zip(network.coefs_, network.intercepts_))
    return network, {"hidden": hidden.T, "output": output}


def _fit_tree(library: Any, agent: ANNBRL, features: Array, targets: Array, seed: int) -> tuple[Any, dict[str, Array]]:
    regressor = library.DecisionTreeRegressor(max_leaf_nodes=agent.leaves, random_state=seed)
    tree, nodes = regressor.fit(features, targets).tree_, np.zeros((2 * agent.leaves - 1, 4))
    nodes[:, 0], is_leaf = -1, tree.children_left < 0
    test = np.where(is_leaf, -1, tree.feature), np.where(is_leaf, tree.value[..., 0].argmax(axis=1), tree.threshold)
    nodes[: tree.node_count] = np.column_stack([*test, tree.children_left, tree.children_right])
    return regressor, {"trees": nodes}
