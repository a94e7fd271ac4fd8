"""Fitted Q evaluation (Le et al., 2019) with a linear or tabular Q, so that each backup is solved exactly.

Refitting on resampled episodes would move the estimate by the sum of those episodes' *influence* (Hao et al.,
2021). That is worked out directly here, which gives each episode a term whose spread is the bootstrap's.
"""

import copy
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from autodo.evaluation.offline.basis import Basis
from autodo.evaluation.offline.practice import option_columns
from autodo.evaluation.offline.scene import Plays, Scene
from autodo.evaluation.offline.table import Table
from autodo.lazy import sparse
from autodo.policy.inputs import CLOCK_STAGES
from autodo.storage import Array

# Reward a step is read off the second half of this many steps, by when the start is forgotten.
STEPS_FOR_A_RATE = 200
_MOST_CELLS_AT_ONCE = 2**22
# Errors compound over backups, so the ridge grows with their number.
_RIDGE_A_ROW_AND_BACKUP = 1.5e-5
_LEAST_CHANCE = 0.05
# Nearness falls off over the distance within which these shares of logged amounts lie.
_NEAR_SHARES, _LEAST_WIDTH = (0.25, 0.75), 0.2
# With more, hardly any logged action is near, and aiming only adds noise.
_MOST_AIMED_QUANTITIES = 2
_RIDGES = 10.0 ** np.arange(0, 3.1, 0.5)


class Valued(NamedTuple):
    """`merits` has a term for each unit. `doubt` is a variance beyond theirs, for what these rows cannot show."""

    merits: Array
    doubt: float = 0.0


class Regression(ABC):
    """Features of a scene's logged decisions, with rows of zeros where the outcome is unknown."""

    logged: Any
    ridge: Any = 1.0
    # By how much a fit shrinks each decision's own residual.
    slack: Any = 1.0

    def __init__(self, scene: Scene) -> None:
        self.scene, self.records = scene, scene.part.records
        self.endless = self.records.ending == "endless"
        self.backups = STEPS_FOR_A_RATE if self.endless else self.records.length
        self.discount = 1.0 if self.endless else self.records.discount

    @abstractmethod
    def expected(self, plays: Plays, scene: Scene | None = None) -> Any:
        """The mean features of the candidate's action at each place, of this scene or of another."""

    @abstractmethod
    def of_logged(self, scene: Scene) -> Any:
        """The features of another scene's decisions."""

    @abstractmethod
    def solve(self, moments: Array) -> Array: ...

    def aimed(self, plays: Plays, expected: Any, chances: Array) -> tuple[Self, Any]:
        """The regression by which to judge one candidate, and its `expected` features in that."""
        return self, expected

    def guesses(self, plays: Plays, visits: Array) -> float:
        """The sum of squared visits to actions whose value had to be guessed."""
        return 0.0

    def at_following(self, expected: Any) -> Any:
        following = self.scene.following
        return sparse.diags_array((following >= 0) * np.float32(self.discount)) @ expected[following]

    def coefficients(self, expected: Any) -> Array:
        """Column h gives Q with h steps to go."""
        return self._coefficients(self.logged.T @ self.at_following(expected))

    def _coefficients(self, onward: Any) -> Array:
        paid, columns = self.logged.T @ self.scene.rewards, [np.zeros(self.logged.shape[1])]
        for _ in range(self.backups):
            columns.append(self.solve(paid + onward @ columns[-1]))
        return np.column_stack(columns)

    def value(self, plays: Plays, expected: Any) -> Valued:
        part, rewards, later = self.scene.part, self.scene.rewards, self.at_following(expected)
        starts = np.arange(len(part)) if self.endless else part.offsets
        # The value is the start's Q at each number of steps to go, weighted thus.
        shares = np.zeros(self.backups + 1)
        shares[-1] = 2 / self.backups if self.endless else 1
        shares[self.backups // 2] -= self.endless * shares[-1]
        onward = self.logged.T @ later
        coefficients, start = self._coefficients(onward), np.asarray(expected[starts].mean(axis=0)).ravel()
        # Going forward from the start, `logged @ duals[:, h]` is how much each decision's target counts in backup h.
        duals = np.zeros((len(start), self.backups + 2))
        for backup in range(self.backups, 0, -1):
            duals[:, backup] = self.solve(shares[backup] * start + onward.T @ duals[:, backup + 1])

        influence, squares, width = np.zeros(len(part)), 0.0, max(1, _MOST_CELLS_AT_ONCE // len(part))
        for first in range(1, self.backups + 1, width):
            left = np.arange(first, min(first + width, self.backups + 1))
            errors = rewards[:, None] + later @ coefficients[:, left - 1] - self.logged @ coefficients[:, left]
            influence += np.einsum("ij,ij->i", self.logged @ duals[:, left], errors)
            squares += float(np.mean(errors[self.scene.complete] ** 2)) * len(left) / self.backups
        terms = len(starts) * influence / self.slack
        terms[starts] += expected[starts] @ (coefficients @ shares)
        visits = np.zeros(expected.shape[0] + 1)
        visits[starts] = shares.sum() / len(starts)
        visits[self.scene.following] += self.logged @ (dual := duals.sum(axis=1))
        unseen = self._prior(dual) + self.guesses(plays, visits)
        return Valued(part.merits(terms), squares * unseen)

    def _prior(self, dual: Array) -> float:
        """What a ridge leaves unknown, in units of one row's variance."""
        return float(np.sum(self.ridge * dual**2))


class Linear(Regression):
    def __init__(self, scene: Scene, basis: Basis) -> None:
        super().__init__(scene)
        self._basis, inputs = basis, self.records.inputs
        self._features = basis.survey.encode(scene.situations)
        raw = basis(self._features[: len(scene.part)], scene.choices)
        spread = raw.std(axis=0)
        self._shift, self._factor = (
            raw.mean(axis=0),
            1 / np.maximum(spread, 0.2 * np.median(spread[spread > 0]) if spread.any() else 1),
        )
        self.logged = self._scaled(raw) * scene.complete[:, None]
        self._gram = gram = self.logged.T @ self.logged
        # Each step keeps a mean of its own, so that practice itself is valued at what it earned.
        clock = min(inputs.horizon or 0, CLOCK_STAGES + 1) * inputs.needs_step
        penalised = np.ones(len(gram))
        penalised[[0, *range(1 + inputs.features - clock, 1 + inputs.features)]] = 1e-6
        least = max(1, _RIDGE_A_ROW_AND_BACKUP * len(raw) * self.backups)
        self.ridge = penalised * max(least, self._best_ridge(gram, penalised))
        self._inverse = np.linalg.inv(gram + np.diag(self.ridge))
        self.slack = np.maximum(1 - np.einsum("ij,ij->i", self.logged @ self._inverse, self.logged), 0.2)

    def aimed(self, plays: Plays, expected: Array, chances: Array) -> tuple[Self, Array]:
        """With features added that say how near each logged action is to the candidate's (van der Laan and Rubin,
        2006). Smoothing alone would flatten the very peak that a good candidate sits on.

        `chances` are practice's, for each option at each place.
        """
        scene, survey = self.scene, self._basis.survey
        count, quantities = len(scene.part), survey.sizes.quantities
        if quantities > _MOST_AIMED_QUANTITIES:
            return self, expected
        usual = np.prod([chances[plays.places, it] for it in option_columns(survey.sizes, plays.choices)], axis=0)
        ratios, places = plays.chances / np.maximum(usual, _LEAST_CHANCE), plays.places.clip(max=count - 1)
        gaps = survey.standardised(plays.choices) - survey.standardised(scene.choices)[places]
        alike = ratios * (plays.places < count) * ~gaps[:, quantities:].any(axis=1)
        distances = np.linalg.norm(gaps[:, :quantities], axis=1)
        widths = np.maximum(np.quantile(distances, _NEAR_SHARES), _LEAST_WIDTH) if quantities else [1.0]
        nearness = np.column_stack([np.bincount(places, alike * np.exp(-distances / it), count) for it in widths])
        nearness *= scene.complete[:, None]
        own = np.bincount(plays.places, plays.chances * ratios)[:, None].repeat(len(widths), axis=1)

        aimed, shared = copy.copy(self), self.logged.T @ nearness
        aimed.logged, aimed.ridge = np.hstack([self.logged, nearness]), np.r_[self.ridge, [0.3] * len(widths)]
        gram = np.block([[self._gram, shared], [shared.T, nearness.T @ nearness]])
        aimed._inverse = np.linalg.inv(gram + np.diag(aimed.ridge))
        return aimed, np.hstack([expected, own])

    def features(self, encoded: Array, choices: Array) -> Array:
        return self._scaled(self._basis(encoded, choices))

    def expected(self, plays: Plays, scene: Scene | None = None) -> Array:
        encoded = self._features if scene is None else self._basis.survey.encode(scene.situations)
        if len(plays.places) == len(encoded):
            return self.features(encoded, plays.choices)
        expected = np.zeros((len(encoded), self.logged.shape[1]))
        for option in np.unique(plays.choices):
            places, choices, chances = (part[plays.choices[:, 0] == option] for part in plays)
            expected[places] += chances[:, None] * self.features(encoded[places], choices)
        return expected

    def of_logged(self, scene: Scene) -> Array:
        return self.features(self._basis.survey.encode(scene.situations[: len(scene.part)]), scene.choices)

    def solve(self, moments: Array) -> Array:
        return np.asarray(self._inverse @ moments)

    def _scaled(self, raw: Array) -> Array:
        scaled = np.ones((len(raw), 1 + raw.shape[1]))
        scaled[:, 1:] = (raw - self._shift) * self._factor
        return scaled

    def _best_ridge(self, gram: Array, penalised: Array) -> float:
        """By generalised cross-validation, on what practice went on to earn."""
        targets = self.scene.part.returns_to_go(0.8) * self.scene.complete
        moments, rows = self.logged.T @ targets, max(1, self.scene.complete.sum())

        def error(ridge: float) -> float:
            inverse = np.linalg.inv(gram + np.diag(ridge * penalised))
            misses = targets - self.logged @ (inverse @ moments)
            return float(misses @ misses / max(1 - np.sum(inverse * gram) / rows, 1e-3) ** 2)

        return float(min(_RIDGES, key=error))


class Tabular(Regression):
    """Exact in the part's empirical model. An action that the part lacks in a cell is valued as practice is there."""

    def __init__(self, scene: Scene, table: Table) -> None:
        super().__init__(scene)
        self._table = table
        self._pairs, counts = np.unique(table.pairs[scene.part.decisions[scene.complete]], return_counts=True)
        self._inverse = 1 / counts
        cells = self._pairs // table.shape[1]
        shares = counts / np.bincount(cells, counts)[cells]
        # A last row serves the cells that the part lacks altogether.
        self._habits = sparse.vstack(
            [
                sparse.csr_array((shares, (cells, np.arange(len(cells)))), (table.shape[0], len(cells))),
                (counts / counts.sum())[None],
            ],
            "csr",
        )
        self._met = np.isin(np.arange(table.shape[0] + 1), cells)
        self.logged = sparse.diags_array(scene.complete * 1.0) @ self.of_logged(scene)

    def expected(self, plays: Plays, scene: Scene | None = None) -> Any:
        cells, found, seen = self._find(plays, scene or self.scene)
        shape = (len(cells), len(self._pairs))
        known = sparse.csr_array((plays.chances[seen], (plays.places[seen], found[seen])), shape)
        lacking = np.bincount(plays.places[~seen], plays.chances[~seen], len(cells))
        places = np.flatnonzero(lacking)
        rows = np.where(self._met[cells[places]], cells[places], len(self._met) - 1)
        return known + sparse.csr_array((lacking[places], (places, rows)), (len(cells), len(self._met))) @ self._habits

    def of_logged(self, scene: Scene) -> Any:
        count = len(scene.part)
        return self.expected(Plays(np.arange(count), scene.choices, np.ones(count)), scene)[:count]

    def solve(self, moments: Array) -> Array:
        return np.asarray(self._inverse * moments)

    def guesses(self, plays: Plays, visits: Array) -> float:
        cells, _, seen = self._find(plays, self.scene)
        places = plays.places[~seen]
        return float(np.sum(np.bincount(cells[places] + 1, visits[places] * plays.chances[~seen]) ** 2))

    def _find(self, plays: Plays, scene: Scene) -> tuple[Array, Array, Array]:
        """Each place's cell, each play's column, and whether it has one."""
        table, decisions = self._table, scene.part.decisions
        cells = np.r_[table.cells[decisions], table.reached[decisions[scene.following >= len(decisions)]]]
        pairs = cells[plays.places] * table.shape[1] + plays.choices[:, 0].astype(int)
        found = np.searchsorted(self._pairs, pairs).clip(max=len(self._pairs) - 1)
        return cells, found, self._pairs[found] == pairs
