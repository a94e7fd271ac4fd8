"""What every Bayesian agent is: settings, and an offline phase that ends in a strategy."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from autodo.agents.agent import Agent, tuned
from autodo.agents.domains import LogUniform, Settings
from autodo.clock import Deadline
from autodo.errors import whole_number
from autodo.evaluation.bayes import Arena, KernelPlayer, mdp_seed
from autodo.policy.adaptive import AdaptivePolicy
from autodo.problems.priors.prior import as_prior
from autodo.problems.randomness import Purpose
from autodo.storage import Array
from autodo.tabular.strategy import Strategy

# Training stops a try where the discount has fallen this far: what follows hardly ever changes a ranking.
_WEIGHT_WORTH_TRAINING_ON = 0.01
_ENTRY_STEPS_A_PIECE = 8_000_000


def prior_strength() -> Any:
    """The setting that multiplies the prior's counts. Below 1, experience overrules them sooner."""
    return tuned(1.0, LogUniform(0.003, 3.0), least=1e-9, most=1e9)


@dataclass(frozen=True)
class Study:
    """An offline phase learns from MDPs of the prior, in `arena`. Settings are tuned on those of `tuning`."""

    arena: Arena
    tuning: Arena
    seed: int

    @classmethod
    def of(cls, arena: Arena, *seeds: int, tuning: Arena | None = None) -> "Study":
        return cls(arena, tuning or arena, mdp_seed(Purpose.TRAINING, *seeds))

    @property
    def steps(self) -> int:
        return min(self.arena.horizon, self.arena.prior.steps_until(_WEIGHT_WORTH_TRAINING_ON))

    @property
    def batch(self) -> int:
        """The most tries in one piece of work, which no deadline can cut short."""
        return min(max(_ENTRY_STEPS_A_PIECE // (len(self.tuning.truth.counts.keys) * self.steps), 1), 256)

    def tries(self, player: KernelPlayer, first: int, count: int) -> Array:
        """Steadied returns. Players given the same numbers meet the same MDPs and noise."""
        return player.play(self.seed, first, count, self.steps, True, Deadline())

    def rng(self, *keys: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *keys])


class Learner(ABC):
    """An offline phase, done in small pieces. `state` is all that it needs to go on, in another process too."""

    state: dict[str, Array]

    @abstractmethod
    def work(self) -> int:
        """Do one piece, and return the number of tries that it took or was worth."""

    @property
    @abstractmethod
    def finished(self) -> bool: ...

    @abstractmethod
    def strategy(self) -> Strategy:
        """The best so far."""


@dataclass(frozen=True, kw_only=True)
class BayesAgent(Agent):
    """An agent with no offline phase has `strategy`; one with such a phase has `learner`.

    `grid` lists the values that `autodo.benchmark` tries for settings that are not pinned.
    """

    family: ClassVar[str] = "bayes"
    stride: ClassVar[int] = 500_000
    title: ClassVar[str] = ""
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {}
    # What an offline phase with no budget of its own spends, outside a search.
    usual_tries: ClassVar[float] = math.inf

    def strategy(self, study: Study) -> Strategy:
        """Runs the whole offline phase."""
        learner, tries = self.learner(study, {}), 0
        if learner is None:
            raise NotImplementedError(f"{type(self).__name__} must define strategy or learner.")
        most = self.settings().get("tries") or self.usual_tries
        while not learner.finished and tries < most:
            tries += learner.work()
        return learner.strategy()

    def learner(self, study: Study, state: dict[str, Array]) -> Learner | None:
        """`state` is empty at first, and later that of an earlier learner."""
        return None

    @property
    def trains(self) -> bool:
        return type(self).learner is not BayesAgent.learner

    def openings(self) -> list[Settings]:
        """The settings that a search should try first."""
        return [{}]

    def policy(self, prior: Any, seed: int = 0) -> AdaptivePolicy:
        """This agent, with its present settings, ready for its try at a system that `prior` describes."""
        self.check()
        prior, settings = as_prior(prior), self.settings()
        strategy = self.configured(settings).strategy(Study.of(Arena.of(prior), whole_number("seed", seed, least=0)))
        about = {"agent": self.name, "settings": settings, "problem": prior.name}
        return AdaptivePolicy(prior.model, strategy, prior.state_labels, prior.action_labels, about)
