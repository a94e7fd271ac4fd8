"""The replay memory: recent steps of every lane, in order, so that n-step returns can be read off."""

from typing import NamedTuple

import numpy as np

from autodo.problems.stream import Transition
from autodo.storage import Array

MOST_STEPS = 200_000
# The memory travels inside every checkpoint.
MOST_BYTES = 32 * 2**20


class Sample(NamedTuple):
    situations: Array
    choices: Array
    rewards: Array
    discounts: Array
    reached: Array
    reached_mask: Array | None


class Memory:
    """Row `t * lanes + lane` of each column is one step. The oldest are overwritten."""

    def __init__(self, lanes: int, situation: int, choices: int, options: int) -> None:
        """`options` is 0 without masks."""
        steps = min(MOST_STEPS, MOST_BYTES // (16 * situation + 4 * choices + options + 11))
        self.lanes, self.capacity = lanes, max(2, steps // lanes) * lanes
        self.written = 0
        kinds = {
            "situations": ((situation,), float),
            "choices": ((choices,), np.float32),
            "reached": ((situation,), float),
            "reached_mask": ((options,), bool),
            "rewards": ((), float),
            **dict.fromkeys(("terminated", "ended", "valid"), ((), bool)),
        }
        self.columns = {name: np.zeros((self.capacity, *shape), kind) for name, (shape, kind) in kinds.items()}

    def __len__(self) -> int:
        return min(self.written, self.capacity)

    def add(self, steps: list[tuple[Array, Array, Transition]]) -> int:
        """Each entry is one step of every lane: situations, choices and what followed. Returns how many were real."""
        situations, choices, transitions = zip(*steps)
        rows = (self.written + np.arange(len(steps) * self.lanes)) % self.capacity
        for column, parts in zip(self.columns.values(), (situations, choices, *zip(*transitions))):
            if parts[0] is not None:
                column[rows] = np.concatenate(parts)
        self.written += len(rows)
        return int(self.columns["valid"][rows].sum())

    def latest(self, name: str, count: int) -> Array:
        rows = np.arange(self.written - min(count, len(self)), self.written) % self.capacity
        return self.columns[name][rows[self.columns["valid"][rows]]]

    def break_off(self) -> None:
        """Say that the next steps do not follow on from the latest."""
        self.columns["ended"][(self.written - 1 - np.arange(self.lanes)) % self.capacity] = True

    def sample(self, rng: np.random.Generator, count: int, n_step: int, gamma: float) -> Sample:
        columns, oldest = self.columns, self.written - len(self)
        times = rng.integers(oldest, self.written, count)
        # The row before a lane's reset-only step is the end of an episode, and so a real step.
        skipped = ~columns["valid"][times % self.capacity]
        times[skipped] += np.where(times[skipped] - self.lanes < oldest, self.lanes, -self.lanes)
        first = last = times % self.capacity
        rewards, discounts = columns["rewards"][first], np.full(count, gamma)
        for _ in range(n_step - 1):
            goes_on = ~columns["ended"][last] & (times + self.lanes < self.written)
            times = times + self.lanes * goes_on
            last = times % self.capacity
            rewards += goes_on * discounts * columns["rewards"][last]
            discounts[goes_on] *= gamma
        discounts[columns["terminated"][last]] = 0
        situations, choices = (columns[name].take(first, axis=0) for name in ("situations", "choices"))
        reached, mask = (columns[name].take(last, axis=0) for name in ("reached", "reached_mask"))
        return Sample(situations, choices, rewards, discounts, reached, mask if mask.size else None)

    def save(self) -> dict[str, Array]:
        used = {f"memory-{name}": column[: len(self)] for name, column in self.columns.items()}
        return used | {"memory-written": np.asarray(self.written)}

    def restore(self, arrays: dict[str, Array]) -> None:
        self.written = int(arrays["memory-written"])
        for name, column in self.columns.items():
            column[: len(self)] = arrays[f"memory-{name}"]
