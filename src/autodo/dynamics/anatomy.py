"""Which parts of the next observation follow exactly from the present, and what is legal for the others."""

from typing import NamedTuple

import numpy as np

from autodo.policy.codec import Codec
from autodo.storage import Array

_MOST_ROWS = 20_000
_EXACT = 1e-5
# A bound is real if this share of rows lie on it.
_ON_BOUND = 0.002


class Anatomy(NamedTuple):
    """`exact` columns are `causes @ rule`. Of the rest, `amounts` change by a number and `labels` are drawn."""

    exact: Array
    rule: Array
    amounts: Array
    labels: Array
    first_labels: Array
    label_counts: Array
    whole: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, codec: Codec, causes: Array, reached: Array) -> "Anatomy":
        """`causes` hold a row's situation, its action and a 1."""
        rule, is_exact = _exact_rule(causes[:_MOST_ROWS], reached[:_MOST_ROWS])
        is_exact &= _follows(causes, rule, reached)
        least, most, is_label = reached.min(axis=0), reached.max(axis=0), codec.kinds != "number"
        # Other amounts may stray as far again as they range, which keeps a rollout finite.
        low = np.where((reached == least).mean(axis=0) > _ON_BOUND, least, 2 * least - most)
        high = np.where((reached == most).mean(axis=0) > _ON_BOUND, most, 2 * most - least)
        low, high = np.maximum(low, np.minimum(codec.low, least)), np.minimum(high, np.maximum(codec.high, most))
        exact, labels = np.flatnonzero(is_exact), np.flatnonzero(is_label & ~is_exact)
        # A copy or a clock goes wherever its source does.
        low[is_exact & ~is_label], high[is_exact & ~is_label] = -np.inf, np.inf
        amounts, whole = np.flatnonzero(~is_label & ~is_exact), (reached == np.rint(reached)).all(axis=0)
        counts = (most - least + 1)[labels].astype(int)
        return cls(exact, rule[:, exact], amounts, labels, least[labels], counts, whole, low, high)

    def targets(self, observations: Array, reached: Array) -> Array:
        """The change in each amount, then a flag for each value of each label."""
        labelled = zip(reached[:, self.labels].T - self.first_labels[:, None], self.label_counts)
        flags = [np.arange(count) == labels[:, None] for labels, count in labelled]
        return np.hstack([(reached - observations)[:, self.amounts], *flags])

    def reached(self, causes: Array, changes: Array, chances: Array, rng: np.random.Generator) -> Array:
        reached = np.empty((len(causes), len(self.low)))
        reached[:, self.exact] = causes @ self.rule
        reached[:, self.amounts] = causes[:, self.amounts] + changes
        for column, first, odds in zip(
            self.labels, self.first_labels, np.split(chances, np.cumsum(self.label_counts), 1)
        ):
            # Regression leaves a little on every impossible label, which would add up over an episode.
            totals = np.cumsum(np.where(odds > 0.05 * odds.max(axis=1, keepdims=True), odds, 0) + 1e-12, axis=1)
            reached[:, column] = first + (totals < rng.random((len(odds), 1)) * totals[:, -1:]).sum(axis=1)
        return np.clip(np.where(self.whole, np.rint(reached), reached), self.low, self.high)


def _follows(causes: Array, rule: Array, reached: Array) -> Array:
    tolerance = _EXACT * reached.std(axis=0) + 1e-6 * np.abs(reached).max(axis=0)
    return np.asarray(np.abs(causes @ rule - reached).max(axis=0) <= tolerance)


def _exact_rule(causes: Array, reached: Array) -> tuple[Array, Array]:
    """A linear rule for each column, and whether it holds in every row. A plain copy is preferred to any other."""
    sizes = np.abs(causes).max(axis=0)[:, None] + 1e-300
    rule = np.linalg.lstsq(causes / sizes.T, reached, rcond=1e-10)[0] / sizes
    # With few rows, any column can be fitted exactly.
    is_exact = _follows(causes, rule, reached) & (len(causes) > 3 * causes.shape[1])
    for column in np.flatnonzero(is_exact):
        gaps = reached[:, column, None] - causes
        if len(sources := np.flatnonzero(np.ptp(gaps, axis=0) == 0)):
            rule[:, column] = 0
            rule[sources[0], column] = 1
            rule[-1, column] += gaps[0, sources[0]]
    return rule, is_exact
