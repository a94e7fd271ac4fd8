"""A Dirichlet distribution over MDPs as plain sparse arrays. Row `state * actions + action` is one pair."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from autodo.storage import Array


class Entries(NamedTuple):
    """A sparse table of rows by next states. A key is `row * states + next state`; keys ascend."""

    keys: Array
    values: Array

    @classmethod
    def summed(cls, keys: Any, values: Any) -> "Entries":
        distinct, place = np.unique(np.asarray(keys, np.int64), return_inverse=True)
        return cls(distinct, np.bincount(place, np.broadcast_to(values, place.shape), len(distinct)).astype(float))

    def plus(self, other: "Entries") -> "Entries":
        if not len(other.keys):
            return self
        return self.summed(np.concatenate([self.keys, other.keys]), np.concatenate([self.values, other.values]))

    def places(self, keys: Array) -> Array:
        """Where each key is, or -1."""
        if not len(self.keys):
            return np.full(np.shape(keys), -1)
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[places] == keys, places, -1)

    def at(self, keys: Array, otherwise: Any = 0.0) -> Array:
        places = self.places(keys)
        return np.where(places >= 0, self.values[places] if len(self.keys) else 0.0, otherwise)

    def check(self, size: int) -> None:
        keys, values = self
        shaped = keys.dtype == np.int64 and values.dtype == float and keys.ndim == 1 and keys.shape == values.shape
        if not (shaped and (np.diff(keys, prepend=-1, append=size) > 0).all() and np.isfinite(values).all()):
            raise ValueError("a sparse table is malformed")


NO_ENTRIES = Entries(np.zeros(0, np.int64), np.zeros(0))


@dataclass(frozen=True, eq=False)
class Model:
    """A transition pays its entry in `rewards`, or else its row's `usual_rewards`. `start` is a chance a state."""

    states: int
    actions: int
    counts: Entries
    rewards: Entries
    usual_rewards: Array
    start: Array
    discount: float

    def __post_init__(self) -> None:
        """Kernels check no index, so nothing malformed may reach them."""
        for table in (self.counts, self.rewards):
            table.check(self.rows * self.states)
        shaped = self.usual_rewards.shape == (self.rows,) and self.start.shape == (self.states,)
        if not (shaped and self.rows > 0 and 0 < self.discount < 1 and np.isfinite(self.usual_rewards).all()):
            raise ValueError("its sizes or discount do not fit")
        if not ((self.counts.values > 0).all() and self.widths.all() and np.isclose(self.start.sum(), 1)):
            raise ValueError("its counts or start are not a distribution")

    @property
    def rows(self) -> int:
        return self.states * self.actions

    @cached_property
    def widths(self) -> Array:
        """How many successors each row has."""
        return np.bincount(self.counts.keys // self.states, minlength=self.rows)

    @cached_property
    def firsts(self) -> Array:
        """Where each row's successors begin among the counts."""
        return np.cumsum(self.widths) - self.widths

    def row_sums(self, keys: Array, values: Array) -> Array:
        return np.bincount(keys // self.states, values, self.rows)

    def reward_at(self, keys: Array) -> Array:
        return self.rewards.at(keys, self.usual_rewards[keys // self.states])

    @cached_property
    def uniform_rewards(self) -> Array:
        """What each row would pay if every next state were equally likely."""
        keys, values = self.rewards
        return self.usual_rewards + self.row_sums(keys, values - self.usual_rewards[keys // self.states]) / self.states

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        """Over the transitions that can happen."""
        possible = self.reward_at(self.counts.keys)
        return float(possible.min()), float(possible.max())

    @property
    def reward_scale(self) -> float:
        low, high = self.reward_range
        return high - low or abs(high) or 1.0

    @cached_property
    def action_pay(self) -> Array:
        """Each action's expected reward, averaged over the states, less the mean of all actions'."""
        keys, counts = self.counts
        expected = self.row_sums(keys, counts * self.reward_at(keys)) / self.row_sums(keys, counts)
        pay = expected.reshape(self.states, self.actions).mean(axis=0)
        return np.where(np.isclose(pay, pay.mean(), rtol=1e-12, atol=0), 0.0, pay - pay.mean())

    def steps_until(self, weight: float) -> int:
        """The first step whose discount is at most `weight`."""
        return max(1, math.ceil(math.log(weight) / math.log(self.discount)))

    def parts(self) -> tuple[dict[str, Any], dict[str, Array]]:
        arrays = dict(zip(_ARRAYS, (*self.counts, *self.rewards, self.usual_rewards, self.start)))
        return {"states": self.states, "actions": self.actions, "discount": self.discount}, arrays

    @classmethod
    def from_parts(cls, header: dict[str, Any], arrays: dict[str, Array]) -> Self:
        keys, counts, reward_keys, rewards, usual, start = (arrays[name] for name in _ARRAYS)
        sizes = int(header["states"]), int(header["actions"])
        tables = Entries(keys, counts), Entries(reward_keys, rewards)
        return cls(*sizes, *tables, usual.astype(float), start.astype(float), float(header["discount"]))


_ARRAYS = ("count_keys", "counts", "reward_keys", "rewards", "usual_rewards", "start")
