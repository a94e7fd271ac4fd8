"""An agent at work: the arrays that it learns in, and the two steps that the benchmark and a policy both call."""

from typing import Any, Protocol

import numpy as np

from autodo.errors import InputError, positive_number
from autodo.storage import Array
from autodo.tabular.belief import Belief, new_belief
from autodo.tabular.chance import best
from autodo.tabular.jit import kernel, method
from autodo.tabular.model import Entries
from autodo.tabular.strategy import Knowledge, Turn

MOST_CELLS = 50_000_000
NO_NOTES = np.zeros(0)


class Mind(Protocol):
    """A named tuple. All that it learns lies in `memory`; `notes` is the part that counts alone cannot restore."""

    @property
    def memory(self) -> Array: ...

    @property
    def notes(self) -> Array: ...

    def score(self, state: int, turn: Turn) -> None:
        """Fill in the turn's scores. The best allowed action is then played."""

    def learn(self, state: int, action: int, successor: int, reward: float) -> None: ...


@method
def score(self: Any, state: int, turn: Turn) -> Any:
    return self.instance_class.score


@method
def learn(self: Any, state: int, action: int, successor: int, reward: float) -> Any:
    return self.instance_class.learn


@kernel
def decide(mind: Mind, state: int, turn: Turn) -> int:
    mind.score(state, turn)
    return best(turn.scores, turn.allowed, turn.stream)


@kernel
def observe(mind: Mind, state: int, action: int, successor: int, reward: float) -> None:
    mind.learn(state, action, successor, reward)


def believing(knowledge: Knowledge, counts: Entries, anywhere: Array | None = None) -> Belief:
    """A belief that starts from `counts`, has seen what was seen, and has room for what is expected."""
    model, seen, expected = knowledge
    counts = counts.plus(seen)
    unplaced = expected.keys[counts.places(expected.keys) < 0]
    return new_belief(model, counts, anywhere, np.bincount(unplaced // model.states, minlength=model.rows))


def prior_counts(knowledge: Knowledge, strength: float) -> Entries:
    keys, values = knowledge.model.counts
    return Entries(keys, values * positive_number("strength", strength))


def check_room(name: str, cells: int, remedy: str) -> None:
    if cells > MOST_CELLS:
        raise InputError(f"{name} would need {cells:,} cells of memory here; the limit is {MOST_CELLS:,}. {remedy}")
