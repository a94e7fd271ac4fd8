"""What the loops share: a slice of training, and a learner that can be paused and continued."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autodo.clock import Deadline, now
from autodo.errors import Diverged, OutOfTime
from autodo.learning.moments import Moments
from autodo.learning.networks import Sizes
from autodo.policy.policy import Policy
from autodo.problems.task import Task
from autodo.storage import Array, pack, unpack

# The probe's picture of the inputs counts as this many steps.
_PROBE_WEIGHT = 100.0


@dataclass
class Slice:
    """Training for so many `seconds` or `steps`, as the learning rate goes from one share of itself to another."""

    seconds: float = math.inf
    steps: float = math.inf
    pace: tuple[float, float] = (1.0, 1.0)
    deadline: Deadline = field(default_factory=Deadline)
    taken: int = 0
    started: float = field(default_factory=now)

    @property
    def progress(self) -> float:
        return max(self.taken / self.steps, (now() - self.started) / self.seconds)

    @property
    def rate_share(self) -> float:
        return self.pace[0] + (self.pace[1] - self.pace[0]) * min(1.0, self.progress)


class Learner(ABC):
    # The mean return of recent training episodes, for an agent whose exploration can itself be shipped.
    exploring_return = -math.inf

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        self.task, self.rng, self.inputs, self.actions = task, rng, task.inputs, task.actions
        self.sizes = Sizes(task.inputs.features, task.actions.quantities, task.actions.heads)
        self.seen = Moments(_PROBE_WEIGHT, np.array(task.reading.mean), np.array(task.reading.variance))
        self.steps = 0

    def train(self, piece: Slice) -> None:
        piece.started = now()
        with suppress(OutOfTime), np.errstate(over="ignore"):
            self._train(piece)

    @abstractmethod
    def policies(self) -> Iterator[Policy]:
        """The policy to ship, then the same with its exploration if that is a choice."""

    def imitate(self, situations: Array, choices: Array, deadline: Deadline) -> None:  # noqa: B027
        """Start from what practice did, if this kind of learner can."""

    def checkpoint(self) -> bytes:
        return pack({"steps": self.steps}, {**named("seen", self.seen), **self._save()})

    def restore(self, checkpoint: bytes) -> None:
        header, arrays = unpack(checkpoint)
        self.steps, self.seen = header["steps"], Moments(*numbered("seen", arrays))
        self._restore(arrays)

    def _note_inputs(self, situations: Array, steps: float, remembered: float = 1.0) -> None:
        """`situations` stand for the last `steps`. The past weighs as a share `remembered` of all steps so far."""
        memory = len(situations) * (_PROBE_WEIGHT + remembered * self.steps) / max(steps, 1)
        self.seen = self.seen._replace(weight=memory).including(self.inputs.raw_numbers(situations))

    def _count(self, piece: Slice, steps: int) -> None:
        piece.taken += steps
        self.steps += steps

    @abstractmethod
    def _train(self, piece: Slice) -> None: ...

    @abstractmethod
    def _save(self) -> dict[str, Array]: ...

    @abstractmethod
    def _restore(self, arrays: dict[str, Array]) -> None: ...


def named(prefix: str, parts: Any) -> dict[str, Array]:
    return {f"{prefix}.{at}": np.asarray(part) for at, part in enumerate(parts)}


def numbered(prefix: str, arrays: dict[str, Array]) -> list[Array]:
    return [arrays[f"{prefix}.{at}"] for at in range(sum(name.startswith(f"{prefix}.") for name in arrays))]


def finite(parameters: Any) -> Array:
    array = np.asarray(parameters)
    if not math.isfinite(array.sum()):
        raise Diverged("the weights are no longer finite")
    return array
