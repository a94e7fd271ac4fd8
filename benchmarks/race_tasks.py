"""The simulators on which autodo meets its peers. The peers import this too, so it must not need JAX."""

from collections.abc import Callable
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from autodo.envs import InvManagementEnv


class Admissions(gymnasium.Env):
    """One applicant a day for 20 days, and 6 places. 199 figures describe each, on scales from 0.01 to 100.

    An applicant's worth is a weighted sum of 30 of the figures, plus noise that nothing predicts.
    """

    days, places, figures = 20, 6, 199
    observation_space = spaces.Box(-np.inf, np.inf, (figures + 1,))
    action_space = spaces.Discrete(2)

    def __init__(self):
        rng = np.random.default_rng(11)
        self.scales, self.centres = 10 ** rng.uniform(-2, 2, self.figures), rng.normal(0, 3, self.figures)
        weights = rng.normal(size=self.figures) * (rng.permutation(self.figures) < 30)
        self.weights = weights / np.linalg.norm(weights)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.free = 0, self.places
        return self._next_applicant(), {}

    def step(self, action):
        admitted = bool(action) and self.free > 0
        reward = admitted * self.worth
        self.day, self.free = self.day + 1, self.free - admitted
        return self._next_applicant(), reward, self.day == self.days, False, {}

    def _next_applicant(self):
        standard = self.np_random.standard_normal(self.figures)
        self.worth = 1 + self.weights @ standard + 0.5 * self.np_random.standard_normal()
        return np.append((standard + self.centres) * self.scales, self.free).astype(np.float32)

    @classmethod
    def optimum(cls):
        """Backward induction: admit when the expected worth, which is N(1, 1), beats what a place is worth later."""
        normal, values = NormalDist(), np.zeros(cls.places + 1)
        for _ in range(cls.days):
            values[1:] += [margin * normal.cdf(margin) + normal.pdf(margin) for margin in 1 - np.diff(values)]
        return values[-1]


class Zones(gymnasium.Env):
    """Hold 20 rooms in a ring at their set point for 40 steps. Heat spreads, and each unit also blows next door."""

    rooms, steps, effort, draught, first_spread = 20, 40, 0.5, 0.3, 2.0
    observation_space = spaces.Box(-np.inf, np.inf, (rooms,))
    action_space = spaces.Box(-10, 10, (rooms,))
    _own, _next = np.eye(rooms), np.roll(np.eye(rooms), 1, axis=0)
    drift, push = 0.78 * _own + 0.1 * (_next + _next.T), 0.4 * _own + 0.25 * _next

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.errors, self.now = self.np_random.normal(0, self.first_spread, self.rooms), 0
        return self.errors.astype(np.float32), {}

    def step(self, action):
        cost = self.errors @ self.errors + self.effort * float(action @ action)
        self.errors = self.drift @ self.errors + self.push @ action + self.np_random.normal(0, self.draught, self.rooms)
        self.now += 1
        return self.errors.astype(np.float32), -cost / self.rooms, self.now == self.steps, False, {}

    @classmethod
    def optimum(cls):
        """The Riccati recursion. Its actions lie far inside the bounds."""
        to_go, from_noise = np.zeros_like(cls._own), 0.0
        for _ in range(cls.steps):
            from_noise += cls.draught**2 * np.trace(to_go)
            gain = np.linalg.solve(
                cls.effort * cls._own + cls.push.T @ to_go @ cls.push, cls.push.T @ to_go @ cls.drift
            )
            to_go = cls._own + cls.drift.T @ to_go @ (cls.drift - cls.push @ gain)
        return -(cls.first_spread**2 * np.trace(to_go) + from_noise) / cls.rooms


def door_key():
    from minigrid.wrappers import ImgObsWrapper

    return ImgObsWrapper(gymnasium.make("MiniGrid-DoorKey-5x5-v0"))


class Task(NamedTuple):
    make: Callable[[], gymnasium.Env]
    episodes: int
    # The rest is what an expert would tell a peer. autodo is told none of it.
    algorithm: str = "ppo"
    horizon: int | None = None
    zoo_name: str | None = None
    validation_episodes: int = 100
    tuned_seconds: int = 120


TASKS = {
    "inventory": Task(InvManagementEnv, 1000, horizon=30),
    "admissions": Task(Admissions, 2000, horizon=Admissions.days),
    "zones": Task(Zones, 500, horizon=Zones.steps, validation_episodes=50),
    "lander": Task(
        partial(gymnasium.make, "LunarLander-v3"),
        200,
        zoo_name="LunarLander-v3",
        validation_episodes=20,
        tuned_seconds=300,
    ),
    "door-key": Task(door_key, 200, zoo_name="MiniGrid-DoorKey-5x5-v0", validation_episodes=20),
    "pendulum": Task(
        partial(gymnasium.make, "Pendulum-v1"), 500, "sac", zoo_name="Pendulum-v1", validation_episodes=30
    ),
}
OPTIMA = {"admissions": Admissions.optimum, "zones": Zones.optimum}
