"""Fit one network to rows of targets, and keep the weights that do best on rows held out."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from autodo.clock import Deadline, now
from autodo.lazy import jax, jnp
from autodo.learning import optimisers
from autodo.learning.networks import Network
from autodo.storage import Array

# From a batch's outputs and targets to each row's loss. Equal values share one compiled program.
Loss = Callable[[Any, Any, Any], Any]

_BATCH = 256
_UPDATES_A_CALL = 16
_HELD_OUT_SHARE = 0.15
_MOST_HELD_OUT = 4096
_CHECKS = 24
# Made however late it is: a network that has hardly begun misleads whatever relies on it.
_FEWEST_CALLS = 40
_PATIENCE = 6


@lru_cache(8)
def _program(network: Network, loss: Loss) -> Any:
    def update(carried: Any, batch: Any) -> Any:
        state, rate = carried
        return (
            optimisers.improved(state, lambda it: loss(network(it, batch[0], jnp), batch[1], jnp).mean(), rate),
            rate,
        ), 0

    return jax.jit(lambda state, rate, batches: jax.lax.scan(update, (state, rate), batches)[0][0])


def fit_network(
    network: Network,
    loss: Loss,
    features: Array,
    targets: Array,
    start: Array,
    rng: np.random.Generator,
    updates: int,
    deadline: Deadline,
    rate: float = 5e-3,
) -> Array:
    """`loss(outputs, targets, xp)` works in NumPy and JAX. The last rows are held out, so keep episodes together.

    The learning rate falls to nothing by the end of `updates` or by the deadline, whichever comes first. The first
    call, which compiles, does not count against that.
    """
    seconds, held = max(deadline.left, 1e-9), min(int(_HELD_OUT_SHARE * len(features)), _MOST_HELD_OUT)
    program, state, rows = _program(network, loss), optimisers.trainee(start), len(features) - held

    def held_out_loss(parameters: Array) -> float:
        return float(loss(network(parameters, features[-held:]), targets[-held:], np).mean())

    best, least, worse, progress, checks = start, held_out_loss(start), 0, 0.0, 0
    started, calls = now(), max(1, updates // _UPDATES_A_CALL)
    for call in range(1, calls + 1):
        drawn = rng.integers(rows, size=(_UPDATES_A_CALL, _BATCH))
        state = program(state, np.float32(rate * min(1, 2 * (1 - progress))), (features[drawn], targets[drawn]))
        parameters = np.asarray(state["parameters"])
        started = now() if call == 1 else started
        progress = max(call / calls, min((now() - started) / seconds, call / _FEWEST_CALLS))
        if progress * _CHECKS >= checks + 1 or progress >= 1:
            checks, worse = checks + 1, worse + 1
            if (found := held_out_loss(parameters)) < least:
                best, least, worse = parameters, found, 0
            if progress >= 1 or (worse >= _PATIENCE and call * _UPDATES_A_CALL * _BATCH > 10 * rows):
                break
    return best
