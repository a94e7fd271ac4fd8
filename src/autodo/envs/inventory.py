"""A serial supply chain that behaves exactly as OR-Gym's InvManagement (Hubbs et al., 2020)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from autodo.envs.dynamics import BatchedEnv, PlainEnv, Rng, State, amounts
from autodo.errors import positive_number, whole_number
from autodo.storage import Array

LEAD_TIMES = (3, 5, 10)
CAPACITIES = (100, 90, 80)


class SupplyChain:
    """Stage 0 is the shop. The last stage makes goods and stores none, so it has prices but no stock.

    The observation is each stage's stock, then the latest requests, oldest first. `backlog` carries unmet
    demand forward; without it the sale is lost.
    """

    def __init__(
        self,
        backlog: bool = False,
        periods: int = 30,
        mean_demand: float = 20,
        discount: float = 0.97,
        initial_stock: Sequence[int] = (100, 100, 200),
        lead_times: Sequence[int] = LEAD_TIMES,
        capacities: Sequence[int] = CAPACITIES,
        price: float = 2.0,
        unit_costs: Sequence[float] = (1.5, 1.0, 0.75, 0.5),
        penalties: Sequence[float] = (0.1, 0.075, 0.05, 0.025),
        holding_costs: Sequence[float] = (0.15, 0.1, 0.05),
    ) -> None:
        self.backlog, self.periods = backlog, whole_number("periods", periods)
        self.mean_demand = positive_number("mean_demand", mean_demand)
        self.initial_stock = amounts("initial_stock", initial_stock, whole=True)
        stages = self.stages = len(self.initial_stock)
        self.lead_times = amounts("lead_times", lead_times, stages, whole=True)
        self.capacities = amounts("capacities", capacities, stages, whole=True)
        self.unit_costs = amounts("unit_costs", unit_costs, stages + 1)
        self.prices = np.append(positive_number("price", price), self.unit_costs[:-1])
        self.penalties = amounts("penalties", penalties, stages + 1)
        self.holding_costs = amounts("holding_costs", holding_costs, stages)
        discount = positive_number("discount", discount, most=1)
        self._weights = np.array([discount**period for period in range(periods + 1)])
        self._memory = max(1, int(self.lead_times.max())) * stages
        # Where each stage's arrival stands among past shipments followed by today's.
        self._due = self._memory - self.lead_times * stages + np.arange(stages)
        self._bought = np.minimum(np.arange(stages + 1), stages - 1)

        most = int(self.capacities.max()) * periods
        self.observation_space: Space[Any] = spaces.Box(
            -10 * most if backlog else 0, max(most, self.initial_stock.max()), (stages + self._memory,), np.int32
        )
        action_type = np.int16 if self.capacities.max() < 2**15 else np.int32
        self.action_space: Space[Any] = spaces.Box(np.zeros(stages), self.capacities, dtype=action_type)

    def start(self, count: int, rng: Rng) -> State:
        return {
            "period": np.zeros(count, int),
            "stock": np.tile(self.initial_stock, (count, 1)),
            "owed": np.zeros((count, self.stages + 1), int),
            "requests": np.zeros((count, self._memory), np.int32),
            "shipments": np.zeros((count, self._memory), np.int32),
        }

    def step(self, state: State, actions: Array, rng: Rng) -> tuple[Array, Array]:
        stock, stages = state["stock"], self.stages
        requests = np.maximum(actions, 0).astype(np.int32)
        demand = rng.poisson(self.mean_demand, (len(stock), 1))
        wanted = np.concatenate([demand, requests], axis=1) + state["owed"]

        sold = np.empty_like(wanted)
        shipped = sold[:, 1:]
        np.minimum(wanted[:, 1:], self.capacities, out=shipped)
        np.minimum(shipped[:, :-1], stock[:, 1:], out=shipped[:, :-1])
        shipments = np.concatenate([state["shipments"], shipped], axis=1, dtype=np.int32)
        stock += shipments.take(self._due, axis=1)
        np.minimum(stock[:, 0], wanted[:, 0], out=sold[:, 0])
        stock -= sold[:, :-1]
        short = wanted - sold

        # The order of these sums reproduces the published rewards to the last bit.
        costs = self.unit_costs * shipped.take(self._bought, axis=1) + self.penalties * short
        costs[:, :-1] += self.holding_costs * stock
        profit = (self.prices * sold - costs).cumsum(axis=1)[:, -1]
        rewards = self._weights[state["period"]] * profit

        if self.backlog:
            state["owed"] = short
        state["shipments"] = shipments[:, stages:]
        state["requests"] = np.concatenate([state["requests"][:, stages:], requests], axis=1)
        state["period"] += 1
        return rewards, state["period"] >= self.periods

    def observe(self, state: State) -> Array:
        return np.concatenate([state["stock"], state["requests"]], axis=1, dtype=np.int32)


class InvManagementEnv(PlainEnv):
    build = SupplyChain


class InvManagementVectorEnv(BatchedEnv):
    build = SupplyChain


class EchelonBaseStock:
    """Each stage orders up to its level, counting all stock and shipments from it down to the shop.

    `caps` makes it the capped rule. The default levels are the best known for the default chain. It never
    asks for more than can be shipped, so the observed requests are what is in transit. Customers' backlog
    is not observed and so not counted.
    """

    def __init__(
        self,
        levels: Sequence[int] = (94, 212, 0),
        caps: Sequence[int] | None = None,
        lead_times: Sequence[int] = LEAD_TIMES,
        capacities: Sequence[int] = CAPACITIES,
    ) -> None:
        self.levels = amounts("levels", levels)
        stages = len(self.levels)
        self.caps = amounts("capacities", capacities, stages)
        if caps is not None:
            self.caps = np.minimum(self.caps, amounts("caps", caps, stages))
        leads = amounts("lead_times", lead_times, stages, whole=True)
        self._in_transit = np.arange(max(1, leads.max()), 0, -1)[:, None] <= leads

    def __call__(self, observation: Array) -> Array:
        stages = len(self.levels)
        stock, requests = observation[:stages], observation[stages:].reshape(-1, stages)
        positions = (stock + (requests * self._in_transit).sum(axis=0)).cumsum()
        orders = np.minimum(self.levels - positions, self.caps)
        orders[:-1] = np.minimum(orders[:-1], stock[1:])
        return np.maximum(orders, 0)
