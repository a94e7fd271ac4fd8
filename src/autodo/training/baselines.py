"""The cheap policies that every search must beat: random actions, and the best constant action."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import numpy as np

from autodo.errors import OutOfTime
from autodo.evaluation.players import Player
from autodo.policy.inputs import Scaling
from autodo.policy.policy import Policy
from autodo.problems.task import Task
from autodo.storage import Array
from autodo.training.evolution import fitness_of
from autodo.training.learner import Slice

_MEMBERS = 16
_MOST_ENUMERATED = 128
_ROUNDS = 12


class _Constants(Player):
    def __init__(self, task: Task, outputs: Array) -> None:
        self.inputs, self._outputs = task.inputs, outputs

    def act(self, situations: Array, mask: Array | None, live: Array) -> Array:
        outputs = np.repeat(self._outputs, len(situations) // len(self._outputs), axis=0)
        return self.inputs.actions.rows(self.inputs.actions.choose(outputs, mask))


def _fixed(task: Task, outputs: Array, mode: str) -> Policy:
    numbers = task.inputs.numbers
    weights = np.zeros((task.inputs.features, len(outputs)), np.float32)
    return task.policy(Scaling(np.zeros(numbers), np.ones(numbers)), [(weights, outputs)], mode=mode)


def random_policy(task: Task) -> Policy:
    return _fixed(task, np.zeros(task.actions.outputs), "uniform")


def best_constant(task: Task, piece: Slice, rng: np.random.Generator) -> Policy:
    """Where the constant is masked, the next best in its fixed order of preference is taken."""
    actions = task.actions
    few = not actions.quantities and math.prod(actions.heads) <= _MOST_ENUMERATED
    best = np.zeros(actions.outputs)
    with suppress(OutOfTime):
        for best in (_halving if few else _cross_entropy)(task, piece, rng):  # noqa: B007
            if piece.progress >= 1:
                break
    return _fixed(task, best, "greedy")


def _ranked(task: Task, members: Array, episodes: int, piece: Slice, rng: np.random.Generator) -> Array:
    fitness, steps = fitness_of(task, members, lambda group: _Constants(task, group), episodes, rng, piece.deadline)
    piece.taken += steps
    return members[np.argsort(-fitness, kind="stable")]


def _halving(task: Task, piece: Slice, rng: np.random.Generator) -> Iterator[Array]:
    """Every action is tried; the better half goes on to twice the episodes."""
    members = np.array([np.concatenate(parts) for parts in product(*map(np.eye, task.actions.heads))])
    episodes = 1 if task.reading.length > 10 or task.reading.slow else 16
    for _ in range(6):
        members = _ranked(task, members, episodes, piece, rng)
        yield members[0]
        members, episodes = members[: max(2, len(members) // 2 + 1)], 2 * episodes


def _cross_entropy(task: Task, piece: Slice, rng: np.random.Generator) -> Iterator[Array]:
    size = 4 if task.reading.slow and not task.reading.waits else _MEMBERS
    members = rng.uniform(-1, 1, (size, task.actions.outputs))
    # The least, the middle and the most are often the best constants, and random draws would miss them.
    members[:3, : task.actions.quantities] = np.array([[-1.0], [0.0], [1.0]])
    episodes = 1 if task.reading.length > 10 or task.reading.slow else 8
    for round_number in range(_ROUNDS):
        elite = _ranked(task, members, episodes * (1 + round_number // 4), piece, rng)[: max(2, size // 4)]
        yield elite[0]
        spread = 0.5 * elite.std(axis=0) + 0.4 * 0.7**round_number
        members = np.concatenate([elite, rng.normal(elite[0], spread, (size - len(elite), len(spread)))])
