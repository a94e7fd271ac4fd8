"""A simulator made ready for use in one process: its reading, and the copies built so far."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from autodo.clock import Deadline
from autodo.policy.bodies import Dense
from autodo.policy.inputs import Scaling, inputs_for
from autodo.policy.network import Layers
from autodo.policy.policy import Policy
from autodo.problems.adapter import Adapted
from autodo.problems.allowance import allowance
from autodo.problems.lanes import Copies, Lanes, Solo, Vectorised
from autodo.problems.randomness import seed_globals
from autodo.problems.reading import Reading
from autodo.problems.simulator import Simulator

# A vector form has fixed costs a call, which only this many lanes repay.
FEWEST_VECTOR_LANES = 4
MOST_VECTOR_LANES = 2048
MOST_THREADS = 64
_MOST_FEATURES_AT_ONCE = 2**21
_KEPT_VECTORS = 16


class Task:
    def __init__(self, simulator: Simulator, reading: Reading, envs: list[Adapted] | None = None) -> None:
        self.simulator, self.reading, self.discount = simulator, reading, simulator.discount
        self.inputs = inputs_for(reading.observation, reading.action, reading.horizon, simulator.history)
        self.actions = self.inputs.actions
        self.runs_past_cut = reading.horizon is None
        self.envs = [] if envs is None else envs
        self._vectors: dict[tuple[int, int], Vectorised] = {}
        self._threads = ThreadPoolExecutor(MOST_THREADS) if reading.waits else None

    @property
    def steps_left(self) -> float:
        return allowance.left

    def most_lanes(self, plain: bool = False) -> int:
        most = MOST_VECTOR_LANES if self.reading.vector and not plain else self.reading.most_lanes
        return min(most, _MOST_FEATURES_AT_ONCE // self.inputs.features)

    def lanes(self, count: int, deadline: Deadline, *, cut: int | None = None, plain: bool = False) -> Lanes:
        """Copies are shared: only the lanes last asked for may be stepped."""
        lanes: Lanes
        if self.reading.vector and not plain and count >= FEWEST_VECTOR_LANES:
            lanes = self._vector(count, cut or self.reading.limit)
        else:
            while len(self.envs) < count:
                deadline.check()
                self.envs.append(Adapted(self.simulator))
            kind = Solo if count == 1 and not self.reading.masked else Copies
            lanes = kind(self.inputs, self.reading.masked, self.envs[:count], self._threads)
        lanes.deadline = deadline
        return lanes

    def policy(self, scaling: Scaling, layers: Layers, activation: str = "tanh", **details: Any) -> Policy:
        reading, body = self.reading, Dense(layers, activation)
        return Policy(self.inputs, scaling, body, needs_mask=reading.masked, strict=reading.strict, **details)

    def close(self) -> None:
        for env in (*self.envs, *(lanes.env for lanes in self._vectors.values())):
            env.close()
        self.envs.clear()
        self._vectors.clear()
        if self._threads:
            self._threads.shutdown()

    def _vector(self, count: int, cut: int) -> Vectorised:
        if (count, cut) not in self._vectors:
            if len(self._vectors) == _KEPT_VECTORS:
                self._vectors.pop(next(iter(self._vectors))).env.close()
            seed_globals(0)
            env = self.simulator.build_vector(count, cut)
            self._vectors[count, cut] = Vectorised(self.inputs, self.reading.masked, env)
        return self._vectors[count, cut]
