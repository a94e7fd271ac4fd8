"""Choose the settings that "auto" starts from, and check them on tasks they were not chosen on.

    python benchmarks/build_portfolio.py build    # rewrites src/autodo/search/simulated/portfolio.json
    python benchmarks/build_portfolio.py check

Every candidate trains on every task it suits: for equal CPU time in the "fast" regime, and for equal steps in the
"slow" one. Entries are then picked one by one, each the one that most lowers the regret left by those before it.
"""

import argparse
import json
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from tasks import held_out_tasks, training_tasks

from autodo.agents import REGISTRY
from autodo.clock import Deadline
from autodo.errors import Diverged
from autodo.evaluation.episodes import play_waves
from autodo.evaluation.players import PolicyPlayer
from autodo.problems.probe import probe
from autodo.search.local import usable_cores
from autodo.search.pool import WORKER_ENVIRONMENT
from autodo.training import learner_for
from autodo.training.learner import Slice

FILE = Path(__file__).parent.parent / "src/autodo/search/simulated/portfolio.json"
CPU_SECONDS, SLOW_STEPS = 2.5, 3000
SIZES = {"fast": 10, "slow": 6}
CHECKED = 4

_PPO = {"learning_rate": 3e-3, "width": 32, "lanes": 128, "log_spread": -1.0}
_REPLAY = {"learning_rate": 2e-3}
DESIGNED = {
    "fast": [
        ("ppo", _PPO | {"gamma": 1.0, "gae_lambda": 1.0}),
        ("ppo", _PPO | {"gamma": 0.9, "gae_lambda": 0.9}),
        ("ppo", _PPO | {"gamma": 0.99, "gae_lambda": 0.7, "lanes": 64, "entropy": 0.01}),
        ("ppo", _PPO | {"gamma": 0.99, "lanes": 32, "width": 64, "rollout": 1024, "log_spread": -0.5}),
        ("ppo", _PPO | {"gamma": 0.995, "lanes": 32, "rollout": 1024, "hold": 16, "log_spread": 0.0}),
        ("a2c", {"learning_rate": 2e-3, "width": 32, "lanes": 32, "gamma": 0.95}),
        ("dqn", _REPLAY | {"replay_ratio": 0.06, "lanes": 32, "gamma": 0.98, "n_step": 1, "epsilon": 0.1}),
        ("dqn", _REPLAY | {"replay_ratio": 0.125, "lanes": 32, "exploration": 5000.0, "gamma": 0.95, "width": 32}),
        ("dqn", _REPLAY | {"replay_ratio": 0.125, "gamma": 0.99, "hold": 16, "n_step": 5}),
        ("sac", _REPLAY | {"gamma": 0.98}),
        ("td3", _REPLAY | {"gamma": 0.95, "lanes": 32, "width": 32}),
        ("sac", _REPLAY | {"gamma": 0.995, "hold": 48, "replay_ratio": 0.06, "entropy": 0.0, "n_step": 5}),
        ("td3", _REPLAY | {"gamma": 0.995, "hold": 48, "replay_ratio": 0.125, "noise": 0.7, "n_step": 5}),
        ("cmaes", {"sigma": 1.5, "episodes": 1, "members": 32}),
        ("cmaes", {"sigma": 0.1}),
        ("cmaes", {"sigma": 0.7, "depth": 1, "width": 4, "members": 32}),
    ],
    "slow": [
        ("ppo", {"learning_rate": 3e-3, "width": 32, "rollout": 512, "batch": 64, "epochs": 8, "lanes": 16}),
        ("dqn", _REPLAY | {"replay_ratio": 1.0, "exploration": 1000.0, "gamma": 0.98}),
        ("dqn", _REPLAY | {"replay_ratio": 1.0, "exploration": 3000.0, "gamma": 0.99, "hold": 16, "n_step": 5}),
        ("dqn", {"replay_ratio": 0.5, "exploration": 1000.0, "gamma": 0.95, "n_step": 1}),
        ("sac", _REPLAY | {"replay_ratio": 1.5, "gamma": 0.98}),
        ("sac", _REPLAY | {"replay_ratio": 1.0, "gamma": 0.995, "hold": 48, "entropy": 0.0, "n_step": 5}),
        ("td3", _REPLAY | {"replay_ratio": 1.5, "gamma": 0.95}),
        ("td3", _REPLAY | {"replay_ratio": 1.0, "gamma": 0.995, "hold": 48, "noise": 0.7, "n_step": 5}),
    ],
}


class CpuSlice(Slice):
    """Counted in CPU time, so that other work on the machine does not favour some candidates."""

    def __init__(self):
        super().__init__(pace=(1.0, 0.2), deadline=Deadline(3 * CPU_SECONDS))
        self.cpu_started = time.process_time()

    @property
    def progress(self):
        return (time.process_time() - self.cpu_started) / CPU_SECONDS


@cache
def task_named(name):
    return probe((training_tasks() | held_out_tasks())[name], None)


def merit(regime, task_name, name, settings):
    task, agent = task_named(task_name), REGISTRY[name](**settings)
    if agent.unsuitable(task.actions):
        return np.nan
    learner = learner_for(agent, task, np.random.default_rng(0))
    try:
        if regime == "fast":
            # Gets the import and the compilation out of the way.
            learner.train(Slice(steps=600, deadline=Deadline(1.5)))
        learner.train(CpuSlice() if regime == "fast" else Slice(steps=SLOW_STEPS, pace=(1.0, 0.2)))
        if regime == "slow" and learner.steps > 1.5 * SLOW_STEPS:
            # A whole generation took far more steps than the others were given.
            return np.nan
        player, steps = PolicyPlayer(next(learner.policies())), 200_000 if task.reading.vector else 12_000
        played = play_waves(
            task, player, np.random.default_rng(1), 4096, Deadline(), enough=lambda so_far: so_far.steps > steps
        )
    except Diverged:
        return np.nan
    return played.merits.mean()


def drawn(names, rng):
    return [(name, {key: it.sample(rng) for key, it in REGISTRY[name]().space().items()}) for name in names]


def picks(merits, best, count):
    """Regret is 0 at each task's `best` and 1 at its worst. The root keeps small gaps at the top in view."""
    worst = np.nanmin(merits, axis=1, keepdims=True)
    regrets = np.nan_to_num(np.sqrt((best - merits) / np.maximum(best - worst, 1e-12)), nan=1.0)
    left, chosen = np.ones((len(merits), 1)), []
    while len(chosen) < count:
        # The second term breaks ties, once every task has its best, towards all-rounders.
        costs = np.minimum(left, regrets).mean(axis=0) + 0.05 * regrets.mean(axis=0)
        costs[chosen] = np.inf
        chosen.append(int(costs.argmin()))
        left = np.minimum(left, regrets[:, chosen[-1:]])
    return chosen


def candidates_of(regime, extra):
    return DESIGNED[regime] + drawn(list(REGISTRY) * extra, np.random.default_rng(0))


def measure(pool, regime, extra):
    rows = [[pool.submit(merit, regime, task, *it) for it in candidates_of(regime, extra)] for task in training_tasks()]
    return np.array([[call.result() for call in row] for row in rows])


def write(merits, extra):
    # The best of either regime, so that a task that no candidate solves in few steps favours none of them.
    best, portfolio = np.nanmax(np.hstack(list(merits.values())), axis=1, keepdims=True), {}
    for regime, table in merits.items():
        chosen = [candidates_of(regime, extra)[at] for at in picks(table, best, SIZES[regime])]
        portfolio[regime] = [{"agent": agent, "settings": settings} for agent, settings in chosen]
    FILE.write_text(json.dumps(portfolio, indent=1) + "\n")


def check(pool):
    entries, rng = json.loads(FILE.read_text())["fast"], np.random.default_rng(1)
    print(f"| Task | Best of the first {CHECKED} entries | Best of {CHECKED} random settings |\n|---|---|---|")
    for task in held_out_tasks():
        suitable = [name for name, kind in REGISTRY.items() if not kind().unsuitable(task_named(task).actions)]
        ours = [(entry["agent"], entry["settings"]) for entry in entries if entry["agent"] in suitable][:CHECKED]
        calls = [pool.submit(merit, "fast", task, *it) for it in ours + drawn(rng.choice(suitable, CHECKED), rng)]
        merits = [call.result() for call in calls]
        print(f"| {task} | {np.nanmax(merits[:CHECKED]):.4g} | {np.nanmax(merits[CHECKED:]):.4g} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["build", "check"])
    parser.add_argument("--full", action="store_true", help="ten random candidates for each agent, not one")
    options = parser.parse_args()
    os.environ.update(WORKER_ENVIRONMENT)
    with ProcessPoolExecutor(usable_cores(), get_context("spawn")) as workers:
        if options.action == "build":
            extra = 10 if options.full else 1
            write({regime: measure(workers, regime, extra) for regime in DESIGNED}, extra)
        else:
            check(workers)
