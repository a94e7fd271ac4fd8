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
            head = head - head.max(axis=1, keepdims=True)
            head = head - xp.log(xp.exp(head).sum(axis=1, keepdims=True))
            log_p = log_p + picked(head, choices[:, column], xp)
            entropy = entropy - (xp.exp(head) * head).sum(axis=1)
    return log_p, entropy
