"""The logs that the offline benchmarks learn from, each with the simulator that says what a policy really earns."""

from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np

import autodo
from autodo.agents import PPO
from autodo.problems.probe import probe
from autodo.training import learner_for
from autodo.training.learner import Slice

INVENTORY = "autodo/InvManagement-v1"


def true_return(policy, problem, episodes=1000):
    return autodo.evaluate(policy, problem, episodes, seed=900_000).mean


@cache
def trained_to(problem, level, stride, **settings):
    """PPO, stopped as soon as it earns `level`."""
    agent = PPO(**settings)
    with closing(probe(autodo.Simulator(problem), None)) as task:
        learner = learner_for(agent.configured(agent.settings()), task, np.random.default_rng(0))
        while True:
            learner.train(Slice(steps=stride))
            policy = next(learner.policies())
            if autodo.evaluate(policy, problem, 1000 if problem == INVENTORY else 40).mean >= level:
                return policy


def expert():
    return trained_to(INVENTORY, 487, 4096, learning_rate=3e-3, gamma=1.0, log_spread=-1.0)


def expert_log(epsilon, episodes=10_000, seed=0):
    return autodo.collect(expert(), INVENTORY, episodes, epsilon, seed)


def noisy_orders(episodes=2000, seed=0):
    rng = np.random.default_rng(seed)
    return autodo.collect(lambda observation: rng.normal(20, 8, 3), INVENTORY, episodes, 0, seed)


def half_trained_cartpole(seed=0):
    policy = trained_to("CartPole-v1", 200, 256, learning_rate=1e-4, rollout=256, lanes=8)
    return autodo.collect(policy, "CartPole-v1", 200, 0.3, seed)


def half_trained_pendulum(seed=0):
    policy = trained_to("Pendulum-v1", -700, 2048, gamma=0.95)
    return autodo.collect(replace(policy, mode="sampled", spread=np.array([0.4])), "Pendulum-v1", 200, 0, seed)
