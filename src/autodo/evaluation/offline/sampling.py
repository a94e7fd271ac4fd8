"""Importance sampling: logged episodes, weighted by how much likelier the candidate was to act as they did."""

from typing import NamedTuple

import numpy as np

from autodo.evaluation.offline.fqe import Valued
from autodo.evaluation.offline.scene import Plays, Scene
from autodo.storage import Array

_MOST_LOG_WEIGHT = 200.0


class Weighted(NamedTuple):
    """`weights` are the running products of ratios. `totals` are their means at each step, over all episodes."""

    scene: Scene
    weights: Array
    earlier: Array
    totals: Array

    @classmethod
    def of(cls, scene: Scene, plays: Plays, propensities: Array) -> "Weighted":
        part, count = scene.part, len(scene.part)
        places = plays.places.clip(max=count - 1)
        same = (plays.places < count) & (plays.choices == scene.choices[places]).all(axis=1)
        ratios = np.bincount(places[same], plays.chances[same], count) / propensities

        def running(values: Array) -> Array:
            sums = np.cumsum(values)
            return np.asarray(sums - np.repeat((sums - values)[part.offsets], part.lengths))

        logs = running(np.log(np.where(ratios > 0, ratios, 1)))
        weights = np.exp(np.minimum(logs, _MOST_LOG_WEIGHT)) * (running(ratios == 0) == 0)
        earlier = np.roll(weights, 1)
        earlier[part.offsets] = 1
        # An episode that has ended stays in the mean with its last weight.
        steps, longest = part.records.steps[part.decisions], part.lengths.max()
        ended = np.cumsum(np.bincount(part.lengths, weights[part.offsets + part.lengths - 1]))[:longest]
        return cls(scene, weights, earlier, (np.bincount(steps, weights) + ended) / len(part.lengths))

    @property
    def effective_episodes(self) -> float:
        last = self.weights[self.scene.part.offsets + self.scene.part.lengths - 1]
        return float(last.sum() ** 2 / (last @ last)) if last.any() else 0.0

    def per_decision(self) -> Valued:
        return self._valued(self.weights * self.scene.rewards)

    def weighted(self) -> Valued:
        return self._valued(self._normalised(self.weights, self.totals, self.scene.rewards))

    def doubly_robust(self, of_logged: Array, of_candidate: Array) -> Valued:
        """Given each decision's Q for the logged action and for the candidate's, fitted on other episodes."""
        before = np.r_[1, self.totals[:-1]]
        corrections = self._normalised(self.weights, self.totals, self.scene.rewards - of_logged)
        return self._valued(corrections + self._normalised(self.earlier, before, of_candidate))

    def _normalised(self, weights: Array, totals: Array, values: Array) -> Array:
        """Terms with the mean of `weights * values / totals`, and a spread that allows for `totals` being estimated."""
        part = self.scene.part
        steps = part.records.steps[part.decisions]
        shares = weights / np.where(totals > 0, totals, 1)[steps]
        means = (np.bincount(steps, shares * values) / np.maximum(np.bincount(steps, shares), 1e-300))[steps]
        mean_shares = (np.bincount(steps, shares) / np.bincount(steps))[steps]
        return np.asarray(shares * (values - means) + mean_shares * means)

    def _valued(self, terms: Array) -> Valued:
        part = self.scene.part
        return Valued(part.merits(terms * part.records.discount ** part.records.steps[part.decisions]))
