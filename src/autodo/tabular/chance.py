"""Random numbers whose whole state is one word (SplitMix64), so that a stream is cheap to start and to replay."""

import math

import numpy as np

from autodo.storage import Array
from autodo.tabular.jit import inlined, inner

_STEP, _FIRST, _SECOND = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


@inlined
def word(stream: Array) -> np.uint64:
    stream[0] = mixed = stream[0] + _STEP
    mixed = (mixed ^ (mixed >> np.uint64(30))) * _FIRST
    mixed = (mixed ^ (mixed >> np.uint64(27))) * _SECOND
    return mixed ^ (mixed >> np.uint64(31))


@inner
def restart(stream: Array, seed: int, number: int) -> None:
    """Begin the stream that has this number among those of `seed`."""
    stream[0] = np.uint64(seed) + np.uint64(number) * _STEP
    stream[0] = word(stream)


@inlined
def uniform(stream: Array) -> float:
    """Strictly between 0 and 1."""
    return (float(np.int64(word(stream) >> np.uint64(12))) + 0.5) * 2.0**-52


@inner
def log_gamma(stream: Array, shape: float) -> float:
    """The logarithm of a gamma variate (Marsaglia and Tsang, 2000). The variate underflows for tiny shapes."""
    if shape == 1:
        return math.log(-math.log(uniform(stream)))
    shrink = math.log(uniform(stream)) / shape if shape < 1 else 0.0
    centre = shape + (2 / 3 if shape < 1 else -1 / 3)
    while True:
        normal = math.sqrt(-2 * math.log(uniform(stream))) * math.cos(2 * math.pi * uniform(stream))
        root = 1 + normal / math.sqrt(9 * centre)
        if root > 0:
            cube = root * root * root
            if math.log(uniform(stream)) < normal * normal / 2 + centre * (1 - cube + math.log(cube)):
                return math.log(centre * cube) + shrink


@inlined
def best(scores: Array, allowed: Array, stream: Array) -> int:
    """The allowed action with the highest score. Scores equal but for rounding tie, and ties fall at random."""
    top = -math.inf
    for action in range(len(scores)):
        if allowed[action] and scores[action] > top:
            top = scores[action]
    least = top - 1e-11 * abs(top) if top < math.inf else top
    chosen = tied = 0
    for action in range(len(scores)):
        # A formula's undefined value ranks last.
        if allowed[action] and (scores[action] >= least or top == -math.inf):
            tied += 1
            if tied == 1 or uniform(stream) * tied < 1:
                chosen = action
    return chosen
