"""AutoDO's joint optimiser: a search over pipelines, each scored by a search over its settings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autodo.agents.domains import Choice, Settings, Space
from autodo.errors import InputError, whole_number
from autodo.problems.randomness import Purpose, generator
from autodo.search.searchers import LDS, TPE, History, Random, Searcher
from autodo.search.strategy import Field
from autodo.search.trials import Order, Trial

_SEARCHERS = {"lds": LDS(), "tpe": TPE(), "bo": TPE(), "random": Random()}
_ORIGIN = "nested"
_UNITS_A_TRIAL = 2
_MOST_REPEATS = 100


@dataclass(frozen=True)
class Nested:
    """`outer` chooses a pipeline, which is a seed and an agent; `inner` chooses that agent's settings.

    Each is "lds", "tpe", "random" or a `Searcher`. `seeds` is how many seeds there are, and `first` the
    pipeline to start from, such as {"agent": "ppo", "seed": 0}; what it leaves out is drawn. A pipeline gets
    at most `iterations` trials. Each trains for `steps` and is scored on `episodes`; by default, both are
    fitted to the time limit.
    """

    outer: str | Searcher = "lds"
    inner: str | Searcher = "lds"
    seeds: int = 10
    first: Mapping[str, Any] = field(default_factory=dict)
    iterations: int | None = 12
    steps: int | None = None
    episodes: int | None = None

    def __post_init__(self) -> None:
        whole_number("seeds", self.seeds, most=100_000)
        for name in ("iterations", "steps", "episodes"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name))
        if not isinstance(self.first, Mapping):
            raise InputError(f"first must be a mapping such as {{'agent': 'ppo'}}, not {self.first!r}.")
        for level in (self.outer, self.inner):
            _searcher(level)


def _searcher(level: Any) -> Searcher:
    found = _SEARCHERS.get(level) if isinstance(level, str) else level
    if not isinstance(found, Searcher) or isinstance(found, type):
        raise InputError(f"A level of the search takes 'lds', 'tpe', 'random' or a searcher object, not {level!r}.")
    return found


PRESETS = {
    "lds": Nested(iterations=None),
    "lds-bo": Nested(inner="tpe"),
    "random": Nested("random", "random", seeds=10_000, iterations=1),
}


class NestedStrategy:
    def __init__(self, plan: Nested, field: Field) -> None:
        self._plan, self._field = plan, field
        self._outer, self._inner = _searcher(plan.outer), _searcher(plan.inner)
        space: Space = {"seed": Choice(*range(plan.seeds)), "agent": Choice(*field.agents)}
        rng = generator(Purpose.SEARCH, field.seed)
        first = {name: domain.sample(rng) for name, domain in space.items()} | dict(plan.first)
        self._pipelines = History(space, _checked(first, space, "first"))
        self._open: dict[tuple[int, str], History] = {}
        for trial in field.ledger.trials.values():
            if trial.origin == _ORIGIN and field.admits(trial) and trial.seed < plan.seeds:
                self._history_of(trial.seed, trial.agent).add(trial.settings)
                self.tell(trial)

    def ask(self) -> tuple[Trial, Order] | None:
        """Older pipelines come first. A new one opens only when they all wait for results."""
        if not self._field.has_room:
            return None
        rng = self._field.rng()
        while True:
            for (seed, agent), history in list(self._open.items()):
                has_room = len(history) < (self._plan.iterations or math.inf)
                if has_room and (point := _new_point(self._inner, history, rng)) is not None:
                    history.add(point)
                    return self._trial(seed, agent, point)
                if not history.pending:
                    score = max((score for _, score in history.scored), default=-math.inf)
                    self._pipelines.tell({"seed": seed, "agent": agent}, score)
                    del self._open[seed, agent]
            named_first = self._plan.first and self._pipelines.start not in self._pipelines
            pipeline = self._pipelines.start if named_first else _new_point(self._outer, self._pipelines, rng)
            if pipeline is None:
                return None
            self._history_of(pipeline["seed"], pipeline["agent"])

    def tell(self, trial: Trial) -> None:
        if trial.origin == _ORIGIN and not trial.order and (trial.seed, trial.agent) in self._open:
            self._open[trial.seed, trial.agent].tell(trial.settings, trial.curve[-1] if trial.curve else -math.inf)

    def _history_of(self, seed: int, name: str) -> History:
        if (seed, name) not in self._open:
            self._open[seed, name] = self._field.new_history(name)
            self._pipelines.add({"seed": seed, "agent": name})
        return self._open[seed, name]

    def _trial(self, seed: int, agent: str, point: Settings) -> tuple[Trial, Order]:
        trial = self._field.ledger.new_trial(agent, self._field.agents[agent].settings(point), seed, _ORIGIN)
        return trial, Order(_UNITS_A_TRIAL, self._plan.steps, (1.0, 0.0), self._plan.episodes, last=True)


def _new_point(searcher: Searcher, history: History, rng: np.random.Generator) -> Settings | None:
    """A searcher that repeats a point is asked again, since no point is trained twice."""
    for _ in range(_MOST_REPEATS):
        if (point := searcher.ask(history, rng)) is None:
            break
        if (point := _checked(point, history.space, "A searcher's point")) not in history:
            return point
    return None


def _checked(point: Any, space: Space, what: str) -> Settings:
    """The point in its domains' own types, which the journal gives back unchanged."""
    if not isinstance(point, Mapping) or set(point) != set(space):
        raise InputError(f"{what} must set {', '.join(space)} and nothing else, not {point!r:.200}.")
    for name, domain in space.items():
        try:
            inside = point[name] in domain
        except (TypeError, ValueError):
            inside = False
        if not inside:
            raise InputError(f"{what} has {name}={point[name]!r}, which is outside {domain!r:.200}.")
    return {name: domain.nearest(point[name]) for name, domain in space.items()}
