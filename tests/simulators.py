"""Toy simulators whose right answers can be derived."""

import time

import gymnasium
import numpy as np
from gymnasium import spaces


class Toy(gymnasium.Env):
    """Terminates after `length` steps, or never. Subclasses say what is seen and what an action pays."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)
    length = 1

    def __init__(self, **settings):
        vars(self).update(settings)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.begin()
        return self.see(), self.tell()

    def step(self, action):
        reward = self.pay(action)
        self.t += 1
        return self.see(), reward, self.t == self.length, False, self.tell()

    def begin(self):
        pass

    def see(self):
        return np.zeros(1, np.float32)

    def tell(self):
        return {}

    def pay(self, action):
        return float(action)


class Sign(Toy):
    """Pays `scale` for naming the sign of a cue, which is shown around `offset`. Blind play earns half."""

    length, scale, offset = 4, 1.0, 0.0

    def see(self):
        self.cue = self.np_random.choice([-1, 1]) * self.np_random.uniform(0.5, 1)
        return np.array([self.offset + self.cue])

    def pay(self, action):
        return self.scale * (action == (self.cue > 0))


def sign_rule(observation):
    return int(observation[0] > 0)


class Counter(Toy):
    """Shows its own step number."""

    observation_space = spaces.Box(0, np.inf, (1,))
    length = 3

    def see(self):
        return np.array([self.t], np.float32)


class Noise(Toy):
    """Every policy is worth 0."""

    def see(self):
        return self.np_random.uniform(-1, 1, 1)

    def pay(self, action):
        return self.np_random.normal(size=2)[action]


class Sleepy(Toy):
    length, seconds = 5, 0.005

    def pay(self, action):
        time.sleep(self.seconds)
        return float(action)


class Masked(Toy):
    """Action 2 pays most but is masked half the time; the best play earns 1.5 a step. `via` is the convention."""

    action_space = spaces.Discrete(3)
    length = 4

    def __init__(self, via="info"):
        self.via = via
        if via == "observation":
            self.observation_space = spaces.Dict(action_mask=spaces.MultiBinary(3), level=Toy.observation_space)
        if via == "method":
            self.action_masks = self.allowed

    def allowed(self):
        return self.mask

    def see(self):
        self.mask = np.array([1, 1, self.np_random.integers(2)], np.int8)
        return {"action_mask": self.mask, "level": super().see()} if self.via == "observation" else super().see()

    def tell(self):
        return {"action_mask": self.mask} if self.via == "info" else {}

    def pay(self, action):
        assert self.mask[action], "a masked action was played"
        return float(action)
