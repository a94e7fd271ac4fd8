"""Distributions to compare agents on. Each function gives counts and rewards by state, action and next state."""

from collections.abc import Callable
from functools import partial

import numpy as np

from autodo.storage import Array

Tensors = tuple[Array, Array]


def _blank(states: int, actions: int) -> Tensors:
    return np.zeros((states, actions, states)), np.zeros((states, actions, states))


def chain() -> Tensors:
    """Five states in a row. Every step goes on or falls back to the first; the last pays most."""
    counts, rewards = _blank(5, 3)
    for state in range(5):
        counts[state, :, [0, min(state + 1, 4)]] = 1
    rewards[..., 0], rewards[..., 4] = 2, 10
    return counts, rewards


def double_loop() -> Tensors:
    """Two loops through state 0. One is certain and pays 1; the other pays 2, but may be cut short."""
    counts, rewards = _blank(9, 2)
    for state, successors in enumerate([[1, 5], [2], [3], [4], [0], [0, 6], [0, 7], [0, 8], [0]]):
        counts[state, :, successors] = 1
    rewards[4, :, 0], rewards[8, :, 0] = 1, 2
    return counts, rewards


def grid() -> Tensors:
    """Five by five cells, where a move may fail. Reaching the far corner pays 10 and leads back to the first."""
    counts, rewards = _blank(25, 4)
    for state in range(25):
        row, column = divmod(state, 5)
        for action, (down, right) in enumerate([(0, -1), (0, 1), (-1, 0), (1, 0)]):
            target = 5 * min(max(row + down, 0), 4) + min(max(column + right, 0), 4)
            if target == 24 and state != 24:
                target, rewards[state, action, 0] = 0, 10
            counts[state, action, [state, target]] = 1
    return counts, rewards


def offers() -> Tensors:
    """Make one of nine offers (state 0), see it taken (state 1) or refused (state 2), and begin again.

    The usual offer is taken half the time. Four bold ones earn more if taken, but probably never are. Four flat
    ones are even less known, but pay the same either way. So only some uncertainty is worth resolving.
    """
    counts, rewards = _blank(3, 9)
    counts[1:, :, 0] = 1
    counts[0, :, 1:] = [(50, 50), *[(0.2, 0.8)] * 4, *[(0.1, 0.1)] * 4]
    rewards[0, :, 1:] = [(10, 0), *[(18, 0)] * 4, *[(4.5, 4.5)] * 4]
    return counts, rewards


def mine() -> Tensors:
    """Six levels, with a sure wage for working the top one. Each level below probably holds nothing.

    Working one either strikes ore and stays, or fails and leads back to the top. The ladder down is certain, and
    a side passage is unknown but leads nowhere. So the way to what is worth knowing lies through what is known.
    """
    work, descend, stray = range(3)
    counts, rewards = _blank(6, 3)
    counts[0, work, 0], rewards[0, work, 0] = 1, 1
    for level in range(6):
        counts[level, descend, min(level + 1, 5)] = 1
        counts[level, stray, [0, level]] = 0.05
        if level:
            counts[level, work, [0, level]], rewards[level, work, level] = (0.3, 0.1), 2.5 + level / 2
    return counts, rewards


def _uniform(tensors: Callable[[], Tensors]) -> Tensors:
    counts, rewards = tensors()
    return np.ones_like(counts), rewards


_CLASSIC = {"GC": chain, "GDL": double_loop, "Grid": grid}
NAMED: dict[str, Callable[[], Tensors]] = {
    **_CLASSIC,
    **{f"U{name}": partial(_uniform, tensors) for name, tensors in _CLASSIC.items()},
    "Offers": offers,
    "Mine": mine,
}
