"""One slice of one trial's training, as every kind of problem sends it to a worker."""

from dataclasses import dataclass

import numpy as np

from autodo.agents import Agent
from autodo.agents.domains import Settings
from autodo.clock import Deadline
from autodo.problems.randomness import Purpose, generator
from autodo.search.host import Host
from autodo.search.strategy import Field
from autodo.search.trials import Order, Trial
from autodo.training.learner import Slice


@dataclass(frozen=True)
class Lesson:
    """`seconds` or `steps` is the length of the training, and `time_left` bounds the whole job.

    `seeds` are the call's, the trial's, and the trial's steps so far. `leading` is the leader's policy, to be
    scored again first: a few episodes can hide a rare failure.
    """

    agent: str
    settings: Settings
    seeds: tuple[int, int, int]
    checkpoint: bytes | None
    seconds: float
    steps: float
    pace: tuple[float, float]
    keeps_checkpoint: bool
    leading: bytes | None
    time_left: float
    patience: float

    @classmethod
    def of(cls, field: Field, trial: Trial, stride: int) -> "Lesson":
        """`stride` is the steps in a unit where there is no clock."""
        schedule, journal, order = field.schedule, field.ledger.journal, trial.order or Order()
        checkpoint = journal.blob(trial.id, "checkpoint")
        return cls(
            trial.agent,
            trial.settings,
            (field.seed, trial.seed, trial.steps),
            checkpoint,
            *schedule.length(order, trial.steps if checkpoint else 0, stride),
            keeps_checkpoint=trial.origin != "nested",
            leading=journal.blob(trial.id, "policy") if order.recheck else None,
            time_left=schedule.left,
            patience=schedule.patience,
        )

    def pupil(self, host: Host) -> Agent:
        return host.brought.agents[self.agent].configured(self.settings)

    def rng(self) -> np.random.Generator:
        return generator(Purpose.TRAINING, *self.seeds)

    def slice(self, room: float) -> Slice:
        """It may overrun, to finish a generation or a rollout, but not without bound."""
        return Slice(self.seconds, self.steps, self.pace, Deadline(min(room, 2 * self.seconds + 3)))
