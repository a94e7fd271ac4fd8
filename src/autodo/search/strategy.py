"""What a way of searching is given, and what it must answer."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from autodo.agents import Agent
from autodo.problems.randomness import Purpose, generator
from autodo.search.course import Course
from autodo.search.ledger import Ledger
from autodo.search.schedule import Schedule
from autodo.search.searchers import History
from autodo.search.trials import Order, Trial


@dataclass(frozen=True)
class Field:
    ledger: Ledger
    agents: dict[str, Agent]
    course: Course
    schedule: Schedule
    workers: int
    max_trials: int | None
    seed: int

    @property
    def has_room(self) -> bool:
        return self.max_trials is None or len(self.ledger.trials) < self.max_trials

    def rng(self) -> np.random.Generator:
        """Depends on the number of trials, so that a continued run does not repeat its draws."""
        return generator(Purpose.SEARCH, self.seed, len(self.ledger.trials))

    def new_history(self, name: str) -> History:
        """An agent's open settings, starting from their defaults."""
        space, defaults = self.agents[name].space(), self.agents[name].settings()
        return History(space, {setting: defaults[setting] for setting in space})

    def admits(self, trial: Trial) -> bool:
        """Whether a trial, perhaps from an earlier call, keeps to today's agents, pins and ranges."""
        agent = self.agents.get(trial.agent)
        return agent is not None and agent.settings(trial.settings) == trial.settings


class Strategy(Protocol):
    def ask(self) -> tuple[Trial, Order] | None:
        """The next slice to train. None with nothing running ends the search."""

    def tell(self, trial: Trial) -> None:
        """A slice has been recorded, or the trial has failed."""
