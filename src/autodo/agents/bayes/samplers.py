"""Agents that spend their time online, on draws from the posterior."""

from dataclasses import dataclass
from typing import Any, ClassVar

from autodo.agents.agent import tuned
from autodo.agents.bayes.base import BayesAgent, Study, prior_strength
from autodo.agents.domains import Choice, LogUniform
from autodo.tabular.strategy import Strategy

MOST_SIMULATIONS = 1_000_000
MOST_DEPTH = 1000


@dataclass(frozen=True, kw_only=True)
class BAMCP(BayesAgent):
    """Bayes-adaptive Monte Carlo planning (Guez et al., 2012). `exploration` is a multiple of the rewards' range."""

    grid: ClassVar[dict[str, tuple[Any, ...]]] = {"simulations": (100, 500)}

    simulations: int = tuned(500, Choice(100, 500, 2500), least=1, most=MOST_SIMULATIONS)
    depth: int = tuned(15, Choice(15, 25, 50), least=1, most=MOST_DEPTH)
    exploration: float = tuned(2.0, LogUniform(0.1, 10.0))
    strength: float = prior_strength()

    def strategy(self, study: Study) -> Strategy:
        return Strategy("bamcp", self.settings() | {"exploration": self.exploration * study.arena.prior.reward_scale})


@dataclass(frozen=True, kw_only=True)
class BFS3(BayesAgent):
    """Bayesian forward search sparse sampling (Asmuth and Littman, 2011), with `branching` draws an action."""

    grid: ClassVar[dict[str, tuple[Any, ...]]] = {"simulations": (100, 500)}

    simulations: int = tuned(500, Choice(100, 500, 2500), least=1, most=MOST_SIMULATIONS)
    branching: int = tuned(5, Choice(2, 5, 10, 15), least=1, most=10_000)
    depth: int = tuned(15, Choice(15, 25, 50), least=1, most=MOST_DEPTH)
    strength: float = prior_strength()

    def strategy(self, study: Study) -> Strategy:
        return Strategy("bfs3", self.settings())


@dataclass(frozen=True, kw_only=True)
class SBOSS(BayesAgent):
    """Smarter best of sampled set (Castro and Precup, 2010).

    A row gets its variance / `epsilon` draws, up to `most_draws`. All are drawn anew when a row's mean has moved
    by `delta` standard deviations.
    """

    grid: ClassVar[dict[str, tuple[Any, ...]]] = {"epsilon": (1.0, 0.03, 0.01), "delta": (1.0, 3.0, 9.0)}

    epsilon: float = tuned(0.03, LogUniform(0.003, 1.0), least=1e-12)
    delta: float = tuned(1.0, LogUniform(0.1, 10.0))
    most_draws: int = tuned(1000, least=1, most=100_000)
    strength: float = prior_strength()

    def strategy(self, study: Study) -> Strategy:
        return Strategy("sboss", self.settings())
