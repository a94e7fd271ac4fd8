"""Tasks whose right answers can be derived. Each isolates one fault."""

import gymnasium
import numpy as np
from gymnasium import spaces

from autodo import Simulator
from autodo.problems.probe import probe
from autodo.training import learner_for
from autodo.training.learner import Slice


class Probe(gymnasium.Env):
    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, discrete=True):
        self.discrete = discrete
        self.action_space = spaces.Discrete(2) if discrete else spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.sign = 0, self.np_random.choice([-1.0, 1.0])
        return np.array([self.sign]), {}

    def push(self, action):
        return 2.0 * action - 1 if self.discrete else float(action[0])


class MatchTheSign(Probe):
    """One step, paying most for a push with the sign shown."""

    def step(self, action):
        return np.zeros(1), self.sign * self.push(action), True, False, {}


class PaidLater(Probe):
    """A push right costs 0.3 now and pays 1 a step later; a push left does the opposite."""

    def step(self, action):
        self.steps += 1
        if self.steps == 1:
            self.first = self.push(action)
            return np.array([0.5 * self.first]), -0.3 * self.first, False, False, {}
        return np.zeros(1), self.first, True, False, {}


class OneForEver(Probe):
    def __init__(self, discrete=True, ends=False):
        super().__init__(discrete)
        self.ends = ends

    def step(self, action):
        return np.array([self.sign]), 1.0, self.ends, False, {}


class MaskedBest(Probe):
    """Action 2 would pay most and is never allowed. Action 1 is the best that is."""

    def __init__(self):
        self.action_space = spaces.Discrete(3)

    def action_masks(self):
        return [1, 1, 0]

    def step(self, action):
        assert action != 2
        return np.zeros(1), float(action), True, False, {}


class TwoParts(Probe):
    def __init__(self):
        self.action_space = spaces.MultiDiscrete([3, 2])

    def step(self, action):
        return np.zeros(1), float(action[0] == 1) + float(action[1] == (self.sign > 0)), True, False, {}


class FarPrize(Probe):
    """The only reward lies 25 net steps to the right, in episodes of 30."""

    def step(self, action):
        self.steps += self.push(action)
        return np.array([self.steps / 30]), float(self.steps >= 25), self.steps >= 25, False, {}


def task_for(agent, env, **options):
    for discrete in (True, False):
        task = probe(Simulator(env, discrete=discrete, **options), None)
        if not agent.unsuitable(task.actions):
            return task


def trained(agent, task, steps, seed=0):
    learner = learner_for(agent, task, np.random.default_rng(seed))
    learner.train(Slice(steps=steps, pace=(1.0, 0.1)))
    return learner
