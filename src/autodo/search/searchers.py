"""Ways to pick the next point of a space. Any of them serves at either level of the nested search."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any, Protocol, runtime_checkable

import numpy as np

from autodo.agents.domains import Domain, LogUniform, Settings, Space, Uniform
from autodo.errors import whole_number
from autodo.lazy import optuna

_DRAWS = 50
# TPE's cost grows with what it is shown, so it sees the best points and the latest.
_TPE_BEST, _TPE_LATEST = 8, 24


@dataclass
class History:
    """What has been asked at one level. `scored` is in the order of finishing; a failed point scores -inf."""

    space: Space
    start: Settings
    scored: list[tuple[Settings, float]] = field(default_factory=list)
    _asked: set[tuple[Any, ...]] = field(default_factory=set)

    def __contains__(self, point: Settings) -> bool:
        return self.key(point) in self._asked

    def __len__(self) -> int:
        return len(self._asked)

    @property
    def pending(self) -> int:
        return len(self._asked) - len(self.scored)

    @property
    def best(self) -> Settings | None:
        """The first point to have reached the best score."""
        return max(self.scored, key=lambda entry: entry[1])[0] if self.scored else None

    def key(self, point: Settings) -> tuple[Any, ...]:
        return tuple(point[name] for name in self.space)

    def add(self, point: Settings) -> None:
        self._asked.add(self.key(point))

    def tell(self, point: Settings, score: float) -> None:
        self.add(point)
        self.scored.append(({name: point[name] for name in self.space}, score))


@runtime_checkable
class Searcher(Protocol):
    """Keeps no state of its own, so a search goes on from its journal alone."""

    def ask(self, history: History, rng: np.random.Generator) -> Settings | None:
        """A point of `history.space` not yet in `history`, or None if there is none to try just now."""


@dataclass(frozen=True)
class LDS:
    """Limited discrepancy search: Algorithm 2 of Marinescu et al.

    It tries the points that differ from the best so far in one variable, then two, up to `discrepancies`,
    depth first, and starts over from any that scores better. Continuous ranges are cut into `bins`. While
    points are pending it goes on down the same list, which keeps every worker busy.
    """

    discrepancies: int = 1
    bins: int = 5

    def __post_init__(self) -> None:
        whole_number("discrepancies", self.discrepancies, least=0)
        whole_number("bins", self.bins, most=1000)

    def ask(self, history: History, rng: np.random.Generator) -> Settings | None:
        names = list(history.space)
        domains = [history.space[name].bins(self.bins) for name in names]
        centre = history.best or {name: self._binned(history.space[name], history.start[name]) for name in names}
        for name, options in zip(names, domains):
            # An earlier call, with other bins or another searcher, may have left the best point off the grid.
            if centre[name] not in options:
                options.append(centre[name])
        for allowed in range(min(self.discrepancies, len(names)) + 1):
            for values in _within(domains, history.key(centre), allowed):
                if (point := dict(zip(names, values))) not in history:
                    return point
        return None

    def _binned(self, domain: Domain, value: Any) -> Any:
        if not isinstance(domain, Uniform):
            return value
        return domain.bins(self.bins)[sum(domain.at(edge / self.bins) <= value for edge in range(1, self.bins))]


def _within(domains: list[list[Any]], centre: tuple[Any, ...], allowed: int) -> Iterator[tuple[Any, ...]]:
    if not allowed or not domains:
        yield centre
        return
    for value in domains[0]:
        for rest in _within(domains[1:], centre[1:], allowed - (value != centre[0])):
            yield (value, *rest)


@dataclass(frozen=True)
class Random:
    """Uniform draws, never the same point twice."""

    def ask(self, history: History, rng: np.random.Generator) -> Settings | None:
        for _ in range(_DRAWS):
            if (point := {name: domain.sample(rng) for name, domain in history.space.items()}) not in history:
                return point
        # Only a small discrete space can be this full.
        options = [domain.bins(_DRAWS) for domain in history.space.values()]
        if prod(map(len, options)) <= len(history):
            return None
        points = (dict(zip(history.space, values)) for values in product(*options))
        return next((point for point in points if point not in history), None)


@dataclass(frozen=True)
class TPE:
    """The tree-structured Parzen estimator (Bergstra et al., 2011), after the start and `warm_up` draws."""

    warm_up: int = 3

    def __post_init__(self) -> None:
        whole_number("warm_up", self.warm_up, least=0)

    def ask(self, history: History, rng: np.random.Generator) -> Settings | None:
        if history.start not in history:
            return history.start
        if len(history.scored) > self.warm_up and history.space:
            point = self._propose(history, int(rng.integers(2**31)))
            if point not in history:
                return point
        return Random().ask(history, rng)

    def _propose(self, history: History, seed: int) -> Settings:
        scored, space = history.scored, history.space
        best = sorted(scored[:-_TPE_LATEST], key=lambda entry: -entry[1])[:_TPE_BEST]
        distributions = {name: _distribution(domain) for name, domain in space.items()}
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            sampler = optuna.samplers.TPESampler(n_startup_trials=0, multivariate=True, seed=seed)
            study = optuna.create_study(direction="maximize", sampler=sampler)
        finally:
            optuna.logging.set_verbosity(verbosity)
        for point, score in best + scored[-_TPE_LATEST:]:
            study.add_trial(optuna.trial.create_trial(params=point, distributions=distributions, value=score))
        return dict(study.ask(distributions).params)


def _distribution(domain: Domain) -> Any:
    if isinstance(domain, Uniform):
        return optuna.distributions.FloatDistribution(domain.low, domain.high, log=isinstance(domain, LogUniform))
    return optuna.distributions.CategoricalDistribution(domain.bins(1))
