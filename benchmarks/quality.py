"""What `fit` finds with default settings: python benchmarks/quality.py [TASK ...] [--seeds 0 1 2]

Exits with 1 if a floor is missed, a call overruns its limit by 10%, or a worker passes 1 GB.
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from harness import FIRST_SEED, afresh, header, returns_of, row, with_error
from tasks import SlowPendulum

import autodo
from autodo.envs import InvManagementEnv, LostSalesVectorEnv, OnlineKnapsackEnv

# Zipkin (2008), lead time 4 and penalty 19.
OPTIMAL_LOST_SALES_COST = 8.89


def episodes_of(name, episodes=1000):
    return partial(returns_of, make_env=partial(gymnasium.make, name), episodes=episodes)


def lost_sales_shortfall(policy, lanes=1000, burn_in=200, steps=10_000):
    """Minus the per cent by which each lane's long-run cost exceeds the optimum."""
    env = LostSalesVectorEnv(lanes)
    observations, costs = env.reset(seed=FIRST_SEED)[0], np.zeros(lanes)
    for step in range(burn_in + steps):
        observations, rewards, *_ = env.step(policy.act_batch(observations))
        costs -= rewards * (step >= burn_in)
    return 100 * (1 - costs / steps / OPTIMAL_LOST_SALES_COST)


def knapsack_per_cent(policy):
    return 100 * returns_of(policy, OnlineKnapsackEnv, 10_000) / OnlineKnapsackEnv().dynamics.optimal_value()


class Task(NamedTuple):
    problem: Any
    seconds: float
    floor: float | None
    aim: float
    score: Callable | None = None


_INVENTORY = "autodo/InvManagement-v1"
TASKS = {
    "cartpole": Task("CartPole-v1", 30, 500, 500),
    "cartpole-10s": Task("CartPole-v1", 10, None, 500),
    "inventory": Task(_INVENTORY, 60, 510, 527),
    "inventory-plain": Task(InvManagementEnv, 120, 495, 520, episodes_of(_INVENTORY)),
    "lost-sales": Task("autodo/LostSales-v0", 120, -2, -0.2, lost_sales_shortfall),
    "knapsack": Task("autodo/OnlineKnapsack-v0", 60, 97, 99.5, knapsack_per_cent),
    "taxi": Task("Taxi-v4", 60, 7.5, 7.93, episodes_of("Taxi-v4", 5000)),
    "pendulum": Task("Pendulum-v1", 120, -165, -148),
    "mountain-car-continuous": Task("MountainCarContinuous-v0", 120, 90, 97),
    "mountain-car": Task("MountainCar-v0", 300, -115, -100),
    "acrobot": Task("Acrobot-v1", 300, -72, -62.5),
    "pendulum-slow": Task(
        autodo.Simulator(SlowPendulum, max_episode_steps=200), 300, -200, -155, episodes_of("Pendulum-v1")
    ),
}


def measure(task, seed, verbose):
    started = time.monotonic()
    result = autodo.fit(task.problem, time_limit=task.seconds, seed=seed)
    seconds = time.monotonic() - started
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    if verbose:
        for trial in result.leaderboard.head(10).iter_rows():
            print("   ", *(f"{cell:.5g}" if isinstance(cell, float) else cell for cell in trial), file=sys.stderr)
    return (task.score or episodes_of(task.problem))(result.policy), result.policy.about["agent"], seconds, megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=", ".join(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--full", action="store_true", help="five seeds")
    parser.add_argument("--longest", type=int, default=300, help="cut longer time limits down to this")
    parser.add_argument("--verbose", action="store_true", help="show each leaderboard")
    options, held = parser.parse_args(), True
    header("Task", "Limit", "Seed", "Score", "Floor", "Aim", "Agent", "Seconds", "Worker MB", "Holds")
    for name in options.tasks:
        for seed in range(5) if options.full else options.seeds:
            task = TASKS[name]._replace(seconds=min(TASKS[name].seconds, options.longest))
            scores, agent, seconds, megabytes = afresh(measure, task, seed, options.verbose)
            holds = task.floor is None or scores.mean() >= task.floor
            holds &= seconds <= task.seconds + max(3, 0.1 * task.seconds) and megabytes < 1024
            figures = (with_error(scores), task.floor, task.aim, agent, f"{seconds:.1f}", f"{megabytes:.0f}")
            row(name, task.seconds, seed, *figures, "yes" if holds else "NO")
            held &= holds
    sys.exit(not held)


if __name__ == "__main__":
    main()
