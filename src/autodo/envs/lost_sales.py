"""One product with a lead time and lost sales: Zipkin's (2008) testbed."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from autodo.envs.dynamics import BatchedEnv, PlainEnv, Rng, State, amounts
from autodo.errors import positive_number, whole_number
from autodo.storage import Array


class LostSales:
    """The observation is the stock after today's delivery, then the outstanding orders, soonest first.

    Demand is Poisson, or replays `demand_history` from a random day, wrapping round at its end.
    """

    def __init__(
        self,
        lead_time: int = 4,
        penalty: float = 19,
        holding_cost: float = 1,
        mean_demand: float = 5,
        max_order: int | None = None,
        demand_history: Sequence[float] | None = None,
    ) -> None:
        self.lead_time = whole_number("lead_time", lead_time, most=1000)
        self.penalty = positive_number("penalty", penalty)
        self.holding_cost = positive_number("holding_cost", holding_cost)
        self.history = None if demand_history is None else amounts("demand_history", demand_history)
        if self.history is None:
            self.mean_demand = positive_number("mean_demand", mean_demand)
            highest = mean_demand + 4 * math.sqrt(mean_demand)
        else:
            self.mean_demand, highest = float(self.history.mean()), max(1, self.history.max())
        self.max_order = math.ceil(highest) if max_order is None else whole_number("max_order", max_order)
        self.observation_space: Space[Any] = spaces.Box(0, np.inf, (lead_time,), np.float64)
        self.action_space: Space[Any] = spaces.Box(0, self.max_order, (1,), np.int64)

    def start(self, count: int, rng: Rng) -> State:
        # A pipeline of average orders keeps the start close to the long run.
        state: State = {"pipeline": np.full((count, self.lead_time), float(round(self.mean_demand)))}
        if self.history is not None:
            state["day"] = rng.randint(len(self.history), size=count)
        return state

    def step(self, state: State, actions: Array, rng: Rng) -> tuple[Array, Array]:
        pipeline = state["pipeline"]
        if self.history is None:
            demand = rng.poisson(self.mean_demand, len(pipeline))
        else:
            demand = self.history[state["day"] % len(self.history)]
            state["day"] += 1
        surplus = pipeline[:, 0] - demand
        left = np.maximum(surplus, 0)
        state["pipeline"] = np.concatenate([pipeline[:, 1:], np.floor(np.maximum(actions, 0))], axis=1)
        state["pipeline"][:, 0] += left
        return -(self.holding_cost * left + self.penalty * (left - surplus)), np.zeros(len(left), bool)

    def observe(self, state: State) -> Array:
        return state["pipeline"].copy()


class LostSalesEnv(PlainEnv):
    build = LostSales

    @property
    def replays_history(self) -> bool:
        return isinstance(self.dynamics, LostSales) and self.dynamics.history is not None


class LostSalesVectorEnv(BatchedEnv):
    build = LostSales


class BaseStock:
    """Order up to `level`, counting stock and outstanding orders. `cap` makes it the capped rule (Xin, 2021)."""

    def __init__(self, level: float, cap: float = math.inf) -> None:
        self.level = positive_number("level", level)
        self.cap = cap if cap == math.inf else positive_number("cap", cap)

    def __call__(self, observation: Array) -> float:
        return min(self.cap, max(0, self.level - sum(observation.tolist())))
