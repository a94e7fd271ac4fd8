"""Take or leave items offered one at a time: OR-Gym's Knapsack-v3, with a fixed catalogue."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from autodo.envs.dynamics import BatchedEnv, PlainEnv, Rng, State, amounts
from autodo.errors import InputError, whole_number
from autodo.storage import Array


class OnlineKnapsack:
    """`state` is the load, then the offered item's index, weight and value. Action 1 takes the item.

    Without `weights`, `values` and `frequencies`, a catalogue of 200 items is drawn from `catalogue_seed`.
    With `mask=False` the observation is `state` alone.
    """

    def __init__(
        self,
        weights: Sequence[int] | None = None,
        values: Sequence[int] | None = None,
        frequencies: Sequence[float] | None = None,
        capacity: int = 200,
        offers: int = 50,
        catalogue_seed: int = 0,
        mask: bool = True,
    ) -> None:
        if weights is None and values is None and frequencies is None:
            draw = np.random.RandomState(catalogue_seed).randint
            weights, values, frequencies = (draw(*span, 200).tolist() for span in ((1, 100), (0, 100), (1, 10)))
        self.weights = amounts("weights", weights, whole=True)
        items = len(self.weights)
        self.values = amounts("values", values, items, whole=True)
        counts = np.ones(items) if frequencies is None else amounts("frequencies", frequencies, items)
        if not counts.any():
            raise InputError("frequencies are all 0; at least one item must be on offer.")
        self.probabilities = counts / counts.sum()
        self._cumulative = self.probabilities.cumsum()[:-1]
        self.capacity, self.offers = whole_number("capacity", capacity), whole_number("offers", offers)
        self.mask = mask

        state = spaces.Box(0, max(capacity, items, self.weights.max(), self.values.max()), (4,), np.int32)
        flags = spaces.Box(0, 1, (2,), np.uint8)
        self.observation_space: Space[Any] = (
            spaces.Dict(action_mask=flags, avail_actions=flags, state=state) if mask else state
        )
        self.action_space: Space[Any] = spaces.Discrete(2)

    def start(self, count: int, rng: Rng) -> State:
        return {"load": np.zeros(count, int), "offers": np.zeros(count, int), "item": self._offer(count, rng)}

    def step(self, state: State, actions: Array, rng: Rng) -> tuple[Array, Array]:
        wanted, fits = actions[:, 0] != 0, self._fits(state)
        taken = wanted & fits
        rewards = np.where(taken, self.values[state["item"]], 0.0)
        state["load"] += self.weights[state["item"]] * taken
        state["offers"] += 1
        state["item"] = self._offer(len(rewards), rng)
        return rewards, (wanted & ~fits) | (state["load"] == self.capacity) | (state["offers"] >= self.offers)

    def observe(self, state: State) -> Any:
        item = state["item"]
        numbers = np.stack([state["load"], item, self.weights[item], self.values[item]], axis=1, dtype=np.int32)
        if not self.mask:
            return numbers
        available = np.ones((len(item), 2), np.uint8)
        allowed = available.copy()
        allowed[:, 1] = self._fits(state)
        return {"action_mask": allowed, "avail_actions": available, "state": numbers}

    def optimal_value(self) -> float:
        """The best possible mean return, by backward induction over the offer and the load."""
        loaded = np.arange(self.capacity + 1)[:, None] + self.weights
        worth = np.zeros(self.capacity + 1)
        for _ in range(self.offers):
            taking = np.where(loaded <= self.capacity, self.values + worth[np.minimum(loaded, self.capacity)], 0)
            worth = np.maximum(taking, worth[:, None]) @ self.probabilities
            worth[-1] = 0
        return float(worth[0])

    def _fits(self, state: State) -> Array:
        return state["load"] + self.weights[state["item"]] <= self.capacity

    def _offer(self, count: int, rng: Rng) -> Array:
        return self._cumulative.searchsorted(rng.random_sample(count), side="right")


class OnlineKnapsackEnv(PlainEnv):
    build = OnlineKnapsack


class OnlineKnapsackVectorEnv(BatchedEnv):
    build = OnlineKnapsack
