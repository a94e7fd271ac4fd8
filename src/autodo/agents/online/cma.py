from dataclasses import dataclass

import numpy as np

from autodo.agents.agent import tuned
from autodo.agents.domains import Choice, LogUniform
from autodo.agents.families import Population, PopulationAgent
from autodo.lazy import cmaes
from autodo.storage import Array

# Drawing one member costs the cube of this with a full covariance; larger policies get a diagonal one.
MOST_FOR_FULL_COVARIANCE = 100


@dataclass(frozen=True, kw_only=True)
class CMAES(PopulationAgent):
    """The covariance matrix adaptation evolution strategy (Hansen, 2016), on a linear or tiny policy."""

    width: int = tuned(8, Choice(4, 8, 16), static=True, least=1, most=256)
    depth: int = tuned(0, Choice(0, 1), static=True, most=4)
    members: int = tuned(16, Choice(16, 32, 64), least=4, most=1024)
    sigma: float = tuned(0.5, LogUniform(0.03, 2.0), least=1e-9)

    def population(self, mean: Array, seed: int) -> Population:
        return _Strategy(mean, self.sigma, self.members, seed)


class _Strategy:
    def __init__(self, mean: Array, sigma: float, members: int, seed: int) -> None:
        kind = cmaes.CMA if len(mean) <= MOST_FOR_FULL_COVARIANCE else cmaes.SepCMA
        self._strategy = kind(mean.astype(float), sigma, seed=seed, population_size=members)

    @property
    def mean(self) -> Array:
        return np.asarray(self._strategy.mean)

    def ask(self) -> Array:
        return np.array([self._strategy.ask() for _ in range(self._strategy.population_size)])

    def tell(self, members: Array, fitness: Array) -> None:
        self._strategy.tell(list(zip(members, -fitness)))

    def save(self) -> dict[str, Array]:
        """The library's own way is pickle, which a run folder never holds."""
        return {name: np.asarray(getattr(self._strategy, name)) for name in _ADAPTED}

    def restore(self, arrays: dict[str, Array]) -> None:
        for name in _ADAPTED:
            setattr(self._strategy, name, arrays[name][()])


_ADAPTED = ("_mean", "_sigma", "_C", "_p_sigma", "_pc", "_g")
