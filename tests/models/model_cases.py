"""Simulators whose models and best policies can be worked out by hand."""

import os
import signal
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

import autodo
from autodo.agents import CMAES
from autodo.clock import Deadline
from autodo.dynamics.regressors import Effort
from autodo.dynamics.replica import Replica
from autodo.dynamics.shaping import fit_model

LENGTH = 5


class Brief(CMAES):
    stride = 1_500


BRIEF = Brief(depth=0, members=16, episodes=1, sigma=0.5)


class Tank(gymnasium.Env):
    """The level moves by the action and some noise, and each step earns the level before it.

    Pouring 1 at every step is best, and earns 0 + 1 + 2 + 3 + 4 = 10 on average. Each step is noted in `tally`,
    and the process is killed at the steps that are `fatal`.
    """

    observation_space = Box(-50, 50, (1,))
    action_space = Box(-1, 1, (1,))

    def __init__(self, tally=None, fatal=()):
        self.tally, self.fatal = tally, fatal

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.steps = self.np_random.uniform(-1, 1), 0
        return np.float32([self.level]), {}

    def step(self, action):
        if self.tally:
            with open(self.tally, "ab", buffering=0) as file:
                file.write(b".")
                if file.tell() in self.fatal:
                    os.kill(os.getpid(), signal.SIGKILL)
        reward, self.steps = self.level, self.steps + 1
        self.level += float(action[0]) + self.np_random.normal(0, 0.1)
        return np.float32([self.level]), reward, self.steps == LENGTH, False, {}


class Shop(gymnasium.Env):
    """A whole stock from 0 to 9, a copy of the last order, and weather that repeats four times in five."""

    observation_space = Dict(stock=Box(0, 9, (1,), np.int64), ordered=Box(0, 3, (1,), np.int64), weather=Discrete(2))
    action_space = Box(0, 3, (1,), np.int64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.ordered, self.weather = 4, 0, int(self.np_random.integers(2))
        return self._seen(), {}

    def step(self, action):
        self.ordered, sold = int(action[0]), min(self.stock, int(self.np_random.integers(4)))
        self.stock = min(9, self.stock - sold + self.ordered)
        self.weather ^= int(self.np_random.random() < 0.2)
        return self._seen(), float(sold), False, False, {}

    def _seen(self):
        return {"stock": np.array([self.stock]), "ordered": np.array([self.ordered]), "weather": self.weather}


class Curve(Tank):
    """Neither the next level nor the reward is linear."""

    def step(self, action):
        reward, self.level = self.level**2, float(np.sin(3 * action[0]))
        return np.float32([self.level]), reward, False, False, {}


class Fragile(Tank):
    """Pouring in, rather than out, ends the episode three times in ten."""

    def step(self, action):
        self.level = self.np_random.uniform(-1, 1)
        return np.float32([self.level]), -1.0, bool(action[0] > 0 and self.np_random.random() < 0.3), False, {}


def random_log(env, episodes=200, **options):
    return autodo.collect(lambda _: [0], autodo.Simulator(env, **options), episodes, epsilon=1.0)


def replica_of(records, kind="linear", reward=None, share=1.0):
    decisions, rng = np.arange(int(share * len(records))), np.random.default_rng(0)
    model = fit_model(records, decisions, (kind, reward or kind), rng, Effort(2, 640, Deadline()))
    return Replica.from_bytes(Replica.of(model, records, decisions, rng).to_bytes())


def counted_fit(folder, fatal=(), **options):
    """The result, and the steps that the simulator itself counted."""
    tally = Path(folder) / "tally"
    tally.write_bytes(b"")
    defaults = {"time_limit": None, "max_trials": 3, "workers": 1, "agents": [BRIEF]}
    result = autodo.fit(autodo.Simulator(Tank, tally=str(tally), fatal=fatal), **defaults | options)
    return result, tally.stat().st_size
