"""What the benchmarks share: a fresh process for each measurement, and scoring that autodo has no part in."""

import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

# Far from the small seeds that anyone picks, and the same for every policy.
FIRST_SEED = 900_000


def afresh(function, *arguments):
    """Call `function` in a new process whose compilation cache is empty."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(function, *arguments).result()


def returns_of(policy, make_env, episodes=1000, at_once=250, first_seed=FIRST_SEED):
    """Each episode's return, from a plain Gymnasium loop around `policy.act_batch`."""
    from gymnasium.vector.utils import concatenate, create_empty_array

    envs, totals = [make_env() for _ in range(min(at_once, episodes))], np.zeros(episodes)
    space = envs[0].observation_space
    for first in range(0, episodes, at_once):
        live = {at: env.reset(seed=first_seed + at) for at, env in zip(range(first, episodes), envs)}
        step = 0
        while live:
            observations, infos = zip(*live.values())
            batch = concatenate(space, observations, create_empty_array(space, len(live)))
            mask = np.array([info["action_mask"] for info in infos]) if "action_mask" in infos[0] else None
            for at, action in zip(list(live), policy.act_batch(batch, step=step, mask=mask)):
                observation, reward, terminated, truncated, info = envs[at - first].step(action)
                totals[at] += reward
                live[at] = observation, info
                if terminated or truncated:
                    del live[at]
            step += 1
    return totals


def with_error(values):
    return f"{np.mean(values):.4g} ± {1.96 * np.std(values, ddof=1) / np.sqrt(len(values)):.2g}"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    row(*cells)
    print("|" + "---|" * len(cells))
