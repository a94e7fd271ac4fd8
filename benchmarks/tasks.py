"""Small simulators of varied kinds, for building the portfolio and comparing searches."""

import math
import time

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control import PendulumEnv

from autodo import Simulator


class Maintenance(gymnasium.Env):
    """Three machines wear at random. One can be serviced a day, and a breakdown is dear."""

    observation_space = spaces.Box(0, 2, (3,))
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wear = self.np_random.uniform(0, 0.5, 3)
        return self.wear, {}

    def step(self, action):
        if action:
            self.wear[action - 1] = 0
        self.wear += self.np_random.exponential((0.03, 0.06, 0.1))
        broken = self.wear > 1
        self.wear[broken] = 0
        return self.wear, -1.0 * (action > 0) - 8 * broken.sum(), False, False, {}


class Pricing(gymnasium.Env):
    """Sell 40 seats in 20 days to customers who grow less price-shy."""

    observation_space = spaces.Box(0, 40, (1,))
    action_space = spaces.Box(20, 300, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seats, self.day = 40, 0
        return np.array([40.0]), {}

    def step(self, action):
        price = float(action[0])
        sold = min(self.seats, self.np_random.poisson(12 * math.exp(-price / (30 + 4 * self.day))))
        self.seats, self.day = self.seats - sold, self.day + 1
        return np.array([float(self.seats)]), price * sold, self.day == 20, False, {}


class Reach(gymnasium.Env):
    """Push a puck to the origin against a steady wind."""

    observation_space = spaces.Box(-5, 5, (6,))
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-1, 1, 6) * (2, 2, 0, 0, 0.5, 0.5)
        return self.state, {}

    def step(self, action):
        place, speed, wind = self.state.reshape(3, 2)
        speed += 0.1 * (action + wind - 0.3 * speed)
        place += 0.2 * speed
        return self.state, -math.hypot(*place) - 0.05 * float(action @ action), False, False, {}


class Swing(gymnasium.Env):
    """Pump a spring until it rings a far bell. Pushing costs a little, and only the bell pays."""

    observation_space = spaces.Box(-5, 5, (2,))

    def __init__(self, discrete=False):
        self.discrete = discrete
        self.action_space = spaces.Discrete(3) if discrete else spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.speed = self.np_random.uniform(-0.1, 0.1), 0.0
        return np.array([self.place, self.speed]), {}

    def step(self, action):
        push = action - 1 if self.discrete else float(action[0])
        self.speed += 0.08 * (0.25 * push - self.place - 0.02 * self.speed)
        self.place += 0.08 * self.speed
        rang = self.place > 1.3
        return np.array([self.place, self.speed]), 10.0 * rang - 0.01 * push**2, rang, False, {}


class Warehouse(gymnasium.Env):
    """Walk to the loading bay of a 12 x 12 floor whose cells have tolls, knowing only the cell's number."""

    observation_space = spaces.Discrete(144)
    action_space = spaces.Discrete(4)
    tolls = np.random.default_rng(0).choice([1.0, 1.0, 4.0], 144)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = int(self.np_random.integers(144))
        return self.cell, {}

    def step(self, action):
        aisle, bay = divmod(self.cell, 12)
        aisle, bay = aisle + (action == 0) - (action == 1), bay + (action == 2) - (action == 3)
        self.cell = 12 * min(max(aisle, 0), 11) + min(max(bay, 0), 11)
        return self.cell, -self.tolls[self.cell], self.cell == 40, False, {}


class SlowPendulum(PendulumEnv):
    def step(self, action):
        until = time.process_time() + 0.005
        while time.process_time() < until:
            pass
        return super().step(action)


def training_tasks():
    chain = {"initial_stock": (60, 80), "lead_times": (2, 6), "capacities": (70, 60), "periods": 40}
    chain |= {"unit_costs": (1.4, 0.9, 0.5), "penalties": (0.1, 0.05, 0.02), "holding_costs": (0.12, 0.06)}
    return {
        "two-stage chain": Simulator("autodo/InvManagement-v0", mean_demand=15, **chain),
        "short lead time": Simulator("autodo/LostSales-v0", lead_time=2, penalty=9, mean_demand=8),
        "small knapsack": Simulator("autodo/OnlineKnapsack-v0", catalogue_seed=5, capacity=120, offers=25),
        "frozen lake": Simulator("FrozenLake-v1"),
        "maintenance": Simulator(Maintenance, max_episode_steps=100),
        "warehouse": Simulator(Warehouse, max_episode_steps=100),
        "pricing": Simulator(Pricing),
        "reach": Simulator(Reach, max_episode_steps=60),
        "swing": Simulator(Swing, max_episode_steps=400),
        "discrete swing": Simulator(Swing, max_episode_steps=400, discrete=True),
    }


def held_out_tasks():
    names = ("CartPole-v1", "Acrobot-v1", "Pendulum-v1", "MountainCarContinuous-v0", "Blackjack-v1", "CliffWalking-v1")
    return {name: Simulator(name) for name in names}
