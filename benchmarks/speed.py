"""Training speed on one core, beside Stable-Baselines3: python benchmarks/speed.py"""

import argparse
import os
import time
from functools import partial

import gymnasium
import numpy as np
from harness import afresh, header, returns_of, row
from peers import launch

from autodo import Simulator
from autodo.agents import A2C, DQN, PPO, SAC
from autodo.problems.probe import probe
from autodo.search.pool import WORKER_ENVIRONMENT
from autodo.training import learner_for
from autodo.training.learner import Slice

# The peer's default networks, batches, single environment and updates a step, with steps for the peer to take.
_REPLAY = {"lanes": 1, "n_step": 1, "gamma": 0.99, "warm_up": 100}
AT_PEER_DEFAULTS = [
    (PPO(lanes=1, rollout=2048, batch=64, epochs=10, learning_rate=3e-4), "CartPole-v1", 16_384, 8),
    (A2C(lanes=1, rollout=5, gae_lambda=1.0, learning_rate=7e-4), "CartPole-v1", 15_000, 8),
    (DQN(batch=32, replay_ratio=0.25, learning_rate=1e-4, **_REPLAY), "CartPole-v1", 20_000, 8),
    (SAC(width=256, batch=256, replay_ratio=1.0, learning_rate=3e-4, **_REPLAY), "Pendulum-v1", 1_000, 1.3),
]
PENDULUM_GOAL = -200


def steps_a_second(agent, task):
    learner = learner_for(agent, probe(Simulator(task), None), np.random.default_rng(0))
    learner.train(Slice(steps=600))
    piece, started = Slice(seconds=8), time.monotonic()
    learner.train(piece)
    return piece.taken / (time.monotonic() - started)


def seconds_to_reach(seed):
    """Counts importing JAX and compiling, and not the scoring in between."""
    started = time.monotonic()
    learner = learner_for(SAC(learning_rate=2e-3), probe(Simulator("Pendulum-v1"), 60), np.random.default_rng(seed))
    seconds = time.monotonic() - started
    while learner.steps < 100_000:
        started = time.monotonic()
        learner.train(Slice(steps=1600))
        seconds += time.monotonic() - started
        returns = returns_of(next(learner.policies()), partial(gymnasium.make, "Pendulum-v1"), 100, 100)
        if returns.mean() >= PENDULUM_GOAL:
            return seconds
    return float("inf")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="five seeds for the race on Pendulum")
    options = parser.parse_args()
    os.environ.update(WORKER_ENVIRONMENT)
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    def peer(*arguments):
        return float(launch.run(launch.python_of("sb3"), "sb3_speed", *arguments))

    header("Measure", "autodo", "Stable-Baselines3", "Ratio", "Floor")
    wide = afresh(steps_a_second, PPO(lanes=32, rollout=2048, epochs=4), "CartPole-v1")
    row("PPO, vector CartPole, 32 lanes x 64 steps, 4 epochs: steps/s", f"{wide:,.0f}", "", "", "60,000")
    for agent, task, steps, floor in AT_PEER_DEFAULTS:
        name = type(agent).__name__
        ours, theirs = afresh(steps_a_second, agent, task), peer("steps_a_second", name, task, steps)
        row(f"{name}, {task}: steps/s", f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}", floor)
    for seed in range(5 if options.full else 1):
        ours, theirs = afresh(seconds_to_reach, seed), peer("seconds_to_reach", PENDULUM_GOAL, seed)
        row(f"SAC, seconds to {PENDULUM_GOAL} on Pendulum", f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}", 5)


if __name__ == "__main__":
    main()
