"""Every estimator's opinion of a candidate on one held-out part, and what they come to together."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from autodo.clock import Deadline
from autodo.dynamics.model import Model
from autodo.dynamics.regressors import Effort
from autodo.dynamics.shaping import fit_model
from autodo.evaluation.estimates import Estimate, standard_error
from autodo.evaluation.offline.basis import Basis, learn_basis
from autodo.evaluation.offline.fqe import Linear, Regression, Tabular, Valued
from autodo.evaluation.offline.parts import Part
from autodo.evaluation.offline.practice import Habit, Practice, learn_practice, option_columns
from autodo.evaluation.offline.rollouts import Rollouts
from autodo.evaluation.offline.rules import LoggedRule
from autodo.evaluation.offline.sampling import Weighted
from autodo.evaluation.offline.scene import Decide, Plays, Scene
from autodo.evaluation.offline.survey import Survey
from autodo.evaluation.offline.table import table_of
from autodo.evaluation.rules import Rule
from autodo.lazy import special
from autodo.policy.policy import Policy
from autodo.problems.randomness import Purpose, generator
from autodo.storage import Array

FQE, ROLLOUTS = "Fitted Q evaluation", "Model rollouts"
_MOST_UNSUPPORTED, _MOST_LOST = 0.1, 0.3
# Of two estimators, one whose error is this many times the other's is left out.
_NOISIER = 3.0
# Over more, FQE can be far out for a small error, so it counts only if it is the more precise.
_MOST_STEADY_BACKUPS = 60
# What smoothing may leave wrong even where rewards have no noise, as a share of the spread of returns.
_SMOOTHING_BIAS = 0.01
_FEWEST_ROWS_FOR_A_MODEL = 1500
_MOST_PASSES = 100
# With no deadline to stop it, the model gets about what a search of a minute would give it.
_MOST_MODEL_UPDATES, _UNTIMED_UPDATES = 8000, 3000
_GLANCE = 256


class Instruments(NamedTuple):
    """What is learnt once from a log's training part, as bytes. The first two are weights."""

    practice: bytes = b""
    basis: bytes = b""
    model: bytes = b""


def learn_instrument(name: str, survey: Survey, deadline: Deadline) -> bytes:
    """Empty where the log has no use for it."""
    rng, records, rows = generator(Purpose.VALIDATION), survey.train.records, len(survey.sample)
    updates = max(768, _MOST_PASSES * rows // 256)
    if name == "practice":
        return learn_practice(survey, rng, min(updates, 4000), deadline).tobytes()
    if survey.table and survey.table.exact:
        return b""
    if name == "basis":
        return learn_basis(survey, rng, min(updates, 3000), deadline).tobytes()
    if rows < _FEWEST_ROWS_FOR_A_MODEL or records.length == 1:
        return b""
    effort = Effort(3, min(updates, _MOST_MODEL_UPDATES if deadline.left < math.inf else _UNTIMED_UPDATES), deadline)
    model = fit_model(records, survey.sample.decisions, ("ensemble", "ensemble"), rng, effort)
    return model.to_bytes() if model else b""


def error_of(valued: Valued, against: Array | float = 0.0) -> float:
    return math.sqrt(standard_error(valued.merits - against) ** 2 + valued.doubt)


def interval(valued: Valued, against: Array | float = 0.0, widened: float = 0.0, tail: float = 0.025) -> Estimate:
    """Student's interval over the units, for the estimate less `against`."""
    mean, count = float(np.mean(valued.merits - against)), len(valued.merits)
    margin = (
        float(special.stdtrit(count - 1, 1 - tail)) * error_of(valued, against) + widened if count > 1 else math.inf
    )
    return Estimate(mean, mean - margin, mean + margin)


class Assessment(NamedTuple):
    """`opinions` holds each estimator's name, its estimate, and whether that counts. `bias` widens intervals.

    `unsupported` is the share of logged states in which the candidate acts unlike practice, and `lost` the share
    of its own steps in the model that lie outside what the log shows.
    """

    valued: Valued
    bias: float = 0.0
    opinions: tuple[tuple[str, Valued, bool], ...] = ()
    unsupported: float = 0.0
    lost: float = 0.0
    imitates: bool = False

    @property
    def is_guess(self) -> bool:
        return self.unsupported > _MOST_UNSUPPORTED or self.lost > _MOST_LOST

    @property
    def estimate(self) -> Estimate:
        return self.gain_over(Assessment(Valued(np.zeros(1))))

    @property
    def discord(self) -> float:
        """How far the estimate is above the lowest opinion that counts."""
        return float(self.valued.merits.mean() - min(valued.merits.mean() for valued in self._counted))

    def gain_over(self, other: "Assessment", tail: float = 0.025) -> Estimate:
        """The interval spans that of every opinion that counts."""
        theirs, bias = other.valued, self.bias + other.bias
        gains = [
            interval(Valued(it.merits, it.doubt + theirs.doubt), theirs.merits, bias, tail) for it in self._counted
        ]
        return Estimate(gains[-1].mean, min(gain.low for gain in gains), max(gain.high for gain in gains))

    @property
    def _counted(self) -> list[Valued]:
        return [valued for _, valued, counts in self.opinions if counts] or [self.valued]


class Assessor:
    def __init__(self, survey: Survey, instruments: Instruments, part: Part) -> None:
        self.survey, self.scene, self._instruments = survey, Scene(part), instruments
        self.practice = Practice(survey, np.frombuffer(instruments.practice, np.float32))
        self.logged = Assessment(Valued(part.logged()))

    def assess(self, name: str, candidate: Policy | Rule, deadline: Deadline, quickly: bool = False) -> Assessment:
        """`quickly` leaves out the model."""
        plays, decide = self._plays(name, candidate)
        assessment = self._assess(plays, decide, deadline, quickly)
        shown = plays.places < len(self.scene.part)
        places, choices, chances = (part[shown] for part in plays)
        supported = self.practice.supports(Habit(*(part[places] for part in self._habit)), choices)
        unsupported = float(chances[~supported].sum() / chances.sum())
        kept = np.random.default_rng(0).random(len(chances)) < chances
        return assessment._replace(
            unsupported=unsupported, imitates=self.practice.resembles(choices[kept], self.scene.choices)
        )

    def calibration(self, deadline: Deadline) -> Assessment:
        """What the estimators make of a model of practice, which should be what practice earned."""
        scene = self.scene
        plays = scene.spread(self._habit.chances) if scene.has_few_options else scene.drawn(self.practice.draw)
        return self._assess(plays, self.practice.draw, deadline)

    def sampled(self, candidate: Policy) -> tuple[dict[str, Valued], float] | None:
        """The importance-sampling estimates and their effective episodes. Quantities have no usable ratio."""
        scene, sizes = self.scene, self.survey.sizes
        records, count = scene.part.records, len(scene.part)
        if sizes.quantities or records.ending == "endless":
            return None
        if records.propensities is None:
            chances = [
                self._habit.chances[np.arange(count), options] for options in option_columns(sizes, scene.choices)
            ]
            propensities = np.maximum(np.prod(chances, axis=0), 1e-3 ** len(chances))
        else:
            propensities = records.propensities[scene.part.decisions]
        weighted = Weighted.of(scene, plays := scene.plays_of(candidate), propensities)
        estimates = {
            "Per-decision importance sampling": weighted.per_decision(),
            "Weighted importance sampling": weighted.weighted(),
        }
        if records is self.survey.train.records:
            other = self._regression_on(Scene(self.survey.train.at_most(max(count, 20_000))))
            with np.errstate(all="ignore"):
                coefficients = other.coefficients(other.expected(other.scene.plays_of(candidate)))
            left = (other.backups - records.steps[scene.part.decisions]).clip(0)
            values = [
                _rowwise(rows[:count], coefficients, left)
                for rows in (other.of_logged(scene), other.expected(plays, scene))
            ]
            estimates["Doubly robust"] = weighted.doubly_robust(
                *(np.nan_to_num(it).clip(*self._feasible) for it in values)
            )
        return estimates, weighted.effective_episodes

    def _plays(self, name: str, candidate: Policy | Rule) -> tuple[Plays, Decide | None]:
        if isinstance(candidate, Policy):
            return self.scene.plays_of(candidate), candidate.decide
        rule = LoggedRule(name, candidate, self.scene.part.records.inputs)
        return rule.plays(self.scene), None if rule.keeps_state else rule.decide

    def _assess(self, plays: Plays, decide: Decide | None, deadline: Deadline, quickly: bool = False) -> Assessment:
        regression, expected, lost = self._regression, self._regression.expected(plays), 0.0
        # One draw from a random candidate is nothing to aim at.
        if (plays.chances < 1).any() or not (decide and self._draws_at_random(decide)):
            regression, expected = regression.aimed(plays, expected, self._habit.chances)
        with np.errstate(all="ignore"):
            opinions = {FQE: regression.value(plays, expected)}
            if decide and not quickly and self._rollouts and isinstance(regression, Linear):
                opinions[ROLLOUTS], lost = self._rollouts.value(decide, regression, expected, deadline)
            opinions = {name: self._bounded(valued) for name, valued in opinions.items()}
        errors = {name: error_of(valued, self.logged.valued.merits) for name, valued in opinions.items()}
        allowed = _NOISIER * max(min(errors.values()), standard_error(self.logged.valued.merits))
        counts = {name: error <= allowed for name, error in errors.items()}
        if regression.backups > _MOST_STEADY_BACKUPS and counts.get(ROLLOUTS):
            counts[FQE] = errors[FQE] <= errors[ROLLOUTS]
        counted = [valued for name, valued in opinions.items() if counts[name]]
        # Where both count the estimate is the model's, which holds up better far from practice.
        bias = _SMOOTHING_BIAS * float(self.logged.valued.merits.std()) * isinstance(regression, Linear)
        listed = tuple((name, valued, counts[name]) for name, valued in opinions.items())
        return Assessment(counted[-1], bias, listed, lost=lost)

    def _draws_at_random(self, decide: Decide) -> bool:
        situations, mask = self.scene.situations[:_GLANCE], self.scene.mask
        twice = [
            decide(situations, None if mask is None else mask[:_GLANCE], np.random.default_rng(it)) for it in (0, 1)
        ]
        return not np.array_equal(twice[0], twice[1])

    def _bounded(self, valued: Valued) -> Valued:
        """An estimate that ran far out of bounds says only that the value is somewhere within them."""
        least, most = self._feasible
        span = most - least
        if least - span <= valued.merits.mean() <= most + span and valued.merits.std() + valued.doubt < math.inf:
            mean = valued.merits.mean()
            return Valued(valued.merits + (np.clip(mean, least, most) - mean), min(valued.doubt, span**2))
        return Valued(self.logged.valued.merits, span**2)

    @cached_property
    def _feasible(self) -> tuple[float, float]:
        records = self.scene.part.records
        least, most = float(records.rewards.min()), float(records.rewards.max())
        steps = 1 if records.ending == "endless" else records.length
        return min(least, steps * least), max(most, steps * most)

    @cached_property
    def _habit(self) -> Habit:
        return Habit(*map(np.vstack, zip(*(self.practice.habit(*chunk) for chunk in self.scene.chunks()))))

    @cached_property
    def _regression(self) -> Regression:
        return self._regression_on(self.scene)

    def _regression_on(self, scene: Scene) -> Regression:
        records = scene.part.records
        if self._instruments.basis:
            return Linear(scene, Basis(self.survey, np.frombuffer(self._instruments.basis, np.float32)))
        table = self.survey.table if records is self.survey.train.records else table_of(records, surely=True)
        assert table
        return Tabular(scene, table)

    @cached_property
    def _rollouts(self) -> Rollouts | None:
        if not self._instruments.model or not isinstance(self._regression, Linear):
            return None
        return Rollouts(
            self.survey, Model.from_bytes(self._instruments.model, self.survey.train.records.inputs), self._regression
        )


def _rowwise(rows: Any, coefficients: Array, columns: Array) -> Array:
    """Each row times its own column."""
    values = np.zeros(len(columns))
    for column in np.unique(columns):
        chosen = np.flatnonzero(columns == column)
        values[chosen] = rows[chosen] @ coefficients[:, column]
    return values
