"""How much of one column's variance others explain. Shares are corrected for the number of terms fitted."""

from typing import Any

import numpy as np

from autodo.storage import Array

_BINS = 32
_MOST_TERMS = 200
_TREE_ROWS = 3000


def linear_share(first: Array, second: Array) -> Any:
    """The squared correlation of two columns, or of each pair from two stacks of them. It is 0 for a constant."""
    return (_unit(first) @ _unit(second).T) ** 2


def explained(target: Array, values: Array) -> float:
    """By a line, or by the mean at each value or in each of some bins, whichever does better."""
    distinct, bins = np.unique(values, return_inverse=True)
    if len(distinct) > len(values) / 4:
        bins = bins * min(_BINS, len(values) // 4) // len(distinct)
    counts = np.bincount(bins)
    missed = _unit(target) - (np.bincount(bins, _unit(target)) / np.maximum(counts, 1))[bins]
    by_bins = 1 - missed @ missed * (len(values) - 1) / (len(values) - len(counts)) if np.ptp(target) else 0
    return float(max(by_bins, linear_share(target, values)))


def indicators(values: Array) -> list[Array]:
    """One for each value but the first, if there are few."""
    distinct = np.unique(values)
    return [values == value for value in distinct[1:]] if len(distinct) <= min(_BINS, len(values) // 8) else []


def extra_share(target: Array, added: list[Array], controls: list[Array]) -> float:
    """Of what an additive fit to `controls` leaves, the share that `added` explains beyond what chance would."""
    if len(target) < 8:
        return 0.0
    known = _terms(controls)[: min(_MOST_TERMS, len(target) // 4)]
    (before, rank), (after, new_rank) = _misfit(target, known), _misfit(target, known + _terms(added))
    if before < 1e-12 or new_rank >= len(target):
        return 0.0
    return float(1 - after / before * (1 + 3 * (new_rank - rank) / (len(target) - new_rank)))


def carries_over(target: Array, past: list[Array], present: list[Array]) -> bool:
    """Whether the past predicts the target clearly better than the present alone does."""
    from sklearn.ensemble import ExtraTreesRegressor

    rows = np.random.default_rng(0).permutation(len(target))[:_TREE_ROWS]
    scaled = _unit(target[rows])

    def error(columns: list[Array]) -> float:
        if not columns:
            return 1.0
        trees = ExtraTreesRegressor(40, min_samples_leaf=3, bootstrap=True, oob_score=True, random_state=0)
        trees.fit(np.sqrt(len(rows)) * _unit(np.array(columns)[:, rows]).T, scaled * np.sqrt(len(rows)))
        return float(1 - trees.oob_score_)

    alone = min(error(present), 1)
    return error(present + past) < 0.9 * alone - 0.01


def _unit(columns: Array) -> Array:
    centred = columns - columns.mean(axis=-1, keepdims=True)
    varies = np.ptp(columns.astype(float), axis=-1, keepdims=True) > 1e-12 * np.abs(columns).max(axis=-1, keepdims=True)
    return np.asarray(varies * centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), 1e-300))


def _terms(columns: list[Array]) -> list[Array]:
    return [*columns, *(flags for values in columns if values.dtype != bool for flags in indicators(values))]


def _misfit(target: Array, terms: list[Array]) -> tuple[float, int]:
    missed, rank = _unit(target), 0
    if terms:
        design = _unit(np.array(terms, float)).T
        weights, _, found, _ = np.linalg.lstsq(design, missed, rcond=1e-9)
        missed, rank = missed - design @ weights, int(found)
    return float(missed @ missed), rank + 1
