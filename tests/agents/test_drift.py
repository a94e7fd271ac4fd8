"""PPO where good actions are many, and a small part of their range."""

import gymnasium
import numpy as np

import autodo
from autodo.agents import PPO
from autodo.problems.probe import probe
from autodo.training import learner_for
from autodo.training.learner import Slice


class Echo(gymnasium.Env):
    """The best action repeats the observation and earns 0. Doing nothing earns -1."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (12,))
    action_space = gymnasium.spaces.Box(-50, 50, (12,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wanted = self.np_random.standard_normal(12)
        return self.wanted, {}

    def step(self, action):
        reward, self.wanted = -np.mean((action - self.wanted) ** 2), self.np_random.standard_normal(12)
        return self.wanted, reward, False, False, {}


def earned(**settings):
    simulator = autodo.Simulator(Echo, max_episode_steps=50)
    agent = PPO(gamma=0.0, log_spread=-4.0, **settings)
    learner = learner_for(agent, probe(simulator, None), np.random.default_rng(0))
    learner.train(Slice(steps=40_000))
    return autodo.evaluate(next(learner.policies()), simulator, 20).mean / 50


def test_a_paced_actor_finds_what_an_unpaced_one_jumps_over():
    assert earned() > -0.2 > -2 > earned(drift=1e9)
