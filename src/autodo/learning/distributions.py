"""The policy's distribution over choices: a Gaussian for quantities and a softmax for each head."""

from typing import Any

import numpy as np

from autodo.learning.networks import Sizes, split

_NEVER = -1e9


def masked(preferences: Any, mask: Any, xp: Any) -> Any:
    return preferences if mask is None else xp.where(mask, preferences, _NEVER)


def picked(per_option: Any, choice: Any, xp: Any) -> Any:
    """Each row's entry for its choice. A product, because a gather is slow to differentiate."""
    return (per_option * (xp.arange(per_option.shape[-1]) == choice[:, None])).sum(axis=-1)


def log_shares(preferences: Any, xp: Any) -> Any:
    """The log of a softmax over the last axis."""
    lowered = preferences - preferences.max(axis=-1, keepdims=True)
    return lowered - xp.log(xp.exp(lowered).sum(axis=-1, keepdims=True))


def one_hot(sizes: Sizes, choices: Any, xp: Any = np) -> Any:
    """Choices laid out as outputs are: the quantities, then a flag for each option."""
    flags = [xp.arange(size) == choices[:, at, None] for at, size in enumerate(sizes.heads, sizes.quantities)]
    return xp.concatenate([choices[:, : sizes.quantities], *flags], axis=1, dtype=np.float32)


def imitation_error(sizes: Sizes, outputs: Any, choices: Any, mask: Any, absolute: bool, xp: Any) -> Any:
    """For each row: cross-entropy for its options, plus absolute or squared error for its quantities."""
    count, error = sizes.quantities, 0.0
    if count:
        misses = outputs[:, :count] - choices[:, :count]
        error = (xp.abs(misses) if absolute else misses**2).sum(axis=1)
    if sizes.heads:
        options = sizes._replace(quantities=0)
        error = error - log_probability(options, outputs[:, count:], None, choices[:, count:], mask, xp)[0]
    return error


def log_probability(sizes: Sizes, outputs: Any, log_spread: Any, choices: Any, mask: Any, xp: Any = np) -> Any:
    """The log-probability of `choices` and the entropy, each up to a constant."""
    count = sizes.quantities
    means, preferences = outputs[:, :count], outputs[:, count:]
    log_p = entropy = 0.0
    if count:
        entropy = log_spread.sum()
        log_p = -0.5 * (((choices[:, :count] - means) * xp.exp(-log_spread)) ** 2).sum(axis=1) - entropy
    if sizes.heads:
        for column, head in enumerate(split(masked(preferences, mask, xp), sizes.heads, xp), count):
            head = log_shares(head, xp)
            log_p = log_p + picked(head, choices[:, column], xp)
            entropy = entropy - (xp.exp(head) * head).sum(axis=1)
    return log_p, entropy
