"""Agents that plan on the posterior mean after every step, and one that does not plan at all."""

from dataclasses import dataclass
from typing import Any, ClassVar

from autodo.agents.agent import tuned
from autodo.agents.bayes.base import BayesAgent, Study, prior_strength
from autodo.agents.domains import LogUniform, Settings, Uniform
from autodo.tabular.formulas import tokens_of
from autodo.tabular.strategy import RANDOM, Strategy, by_formula


@dataclass(frozen=True, kw_only=True)
class Random(BayesAgent):
    """Any action, evenly."""

    def strategy(self, study: Study) -> Strategy:
        return RANDOM

    def openings(self) -> list[Settings]:
        return []


@dataclass(frozen=True, kw_only=True)
class EGreedy(BayesAgent):
    """The best action under the posterior mean, or with chance `epsilon` any action."""

    title: ClassVar[str] = "e-Greedy"
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {"epsilon": tuple(tenths / 10 for tenths in range(11))}

    epsilon: float = tuned(0.0, Uniform(0.0, 0.3), most=1)
    strength: float = prior_strength()

    def strategy(self, study: Study) -> Strategy:
        return by_formula("X0", epsilon=self.epsilon, strength=self.strength)


@dataclass(frozen=True, kw_only=True)
class SoftMax(BayesAgent):
    """Each action with a chance in proportion to exp(Q / `temperature`), under the posterior mean."""

    title: ClassVar[str] = "Soft-max"
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {"temperature": (0.05, 0.1, 0.2, 0.33, 0.5, 1.0, 2.0, 3.0, 5.0, 25.0)}

    temperature: float = tuned(0.1, LogUniform(0.003, 25.0))
    strength: float = prior_strength()

    def strategy(self, study: Study) -> Strategy:
        return by_formula("X0", temperature=self.temperature, strength=self.strength)


@dataclass(frozen=True, kw_only=True)
class BEB(BayesAgent):
    """Bayesian exploration bonus (Kolter and Ng, 2009): plans with `beta` / (1 + count) added to each reward."""

    grid: ClassVar[dict[str, tuple[Any, ...]]] = {"beta": (0.25, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 8.0, 16.0)}

    beta: float = tuned(1.0, LogUniform(0.003, 100.0))
    strength: float = prior_strength()

    def strategy(self, study: Study) -> Strategy:
        return by_formula("X0", count_bonus=self.beta, strength=self.strength)

    def openings(self) -> list[Settings]:
        return [{"beta": beta} for beta in (1.0, 0.1, 4.0)]


@dataclass(frozen=True, kw_only=True)
class Formula(BayesAgent):
    """The action with the highest value of a formula of your own, in postfix."""

    formula: str = tuned("X0")
    strength: float = prior_strength()

    def check(self) -> None:
        super().check()
        for formula in getattr(self.formula, "options", [self.formula]):
            tokens_of(formula)

    def strategy(self, study: Study) -> Strategy:
        return by_formula(self.formula, strength=self.strength)
