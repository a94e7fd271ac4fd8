"""Small priors whose answers can be worked out, and plain NumPy to check kernels against."""

from pathlib import Path

import numpy as np
import pytest

from autodo import Prior
from autodo.clock import Deadline
from autodo.evaluation.bayes import Arena

SHARED = Path(__file__).parents[3] / "shared" / "data" / "bayes"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference data is not here")
# What the gamble is worth to one who tries risky once, and stays with it only if it wins.
TRYING_ONCE = 22.5 / 4 + 9 * 3 / 4


def optimal_q(counts, rewards, discount):
    chances = counts / counts.sum(axis=2, keepdims=True)
    q = np.zeros(counts.shape[:2])
    for _ in range(700):
        q = (chances * (rewards + discount * q.max(axis=1))).sum(axis=2)
    return q


def random_prior(states=6, actions=3, width=3, seed=0, **options):
    rng, counts = np.random.default_rng(seed), np.zeros((states, actions, states))
    for row in counts.reshape(-1, states):
        row[rng.choice(states, width, replace=False)] = rng.uniform(0.2, 2, width)
    return Prior(counts, rng.normal(size=counts.shape), **options)


def gamble(**options):
    """Safe pays 1 a step, for 10 in all. Risky almost surely wins always, with chance 1/4, or else never.

    Winning always is worth (3.375 + 0.9) / (1 - 0.81) = 22.5. Greedy sees a mean of 0.84 a step and stays safe.
    """
    counts, rewards = np.zeros((2, 2, 2, 2))
    counts[0, 0, 0], rewards[0, 0, 0] = 1000, 1
    counts[0, 1], rewards[0, 1, 1] = (0.75e-6, 0.25e-6), 3.375
    counts[1, :, 0], rewards[1, :, 0] = 1000, 1
    return Prior(counts, rewards, discount=0.9, states=["poor", "rich"], actions=["safe", "risky"], **options)


def detour(**options):
    """Action 1 pays nothing now and 5 next; action 0 pays 1 at once. Nothing is uncertain."""
    counts, rewards = np.zeros((2, 2, 2, 2))
    counts[0, 0, 0] = counts[0, 1, 1] = counts[1, :, 0] = 1
    rewards[0, 0, 0], rewards[1, 0, 0], rewards[1, 1, 0] = 1, 5, -5
    return Prior(counts, rewards, discount=0.8, **options)


def returns(strategy, prior, count, truth=None, steadied=False, seed=1):
    arena = Arena.of(prior, truth)
    return arena.player(strategy).play(seed, 0, count, arena.horizon, steadied, Deadline())


def assert_mean(values, expected, slack=0.0):
    assert abs(values.mean() - expected) <= 4 * values.std() / np.sqrt(len(values)) + slack
