"""The work that a worker does on a log."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from autodo.agents import FQI, OfflineAgent
from autodo.clock import Deadline, now, watchdog
from autodo.errors import OutOfTime
from autodo.evaluation.offline.assessor import (
    Assessment,
    Assessor,
    Instruments,
    error_of,
    learn_instrument,
)
from autodo.evaluation.offline.fqe import Valued
from autodo.evaluation.offline.parts import Part, Split, split, whole
from autodo.evaluation.offline.survey import Survey
from autodo.evaluation.rules import Rule
from autodo.learning.distributions import one_hot
from autodo.policy.bodies import Dense
from autodo.policy.files import policy_from_bytes
from autodo.policy.policy import Policy
from autodo.search.course import Sample
from autodo.search.host import Host
from autodo.search.lesson import Lesson
from autodo.search.trials import Outcome
from autodo.storage import Array
from autodo.training.fitted import fitted_policy
from autodo.training.learner import Slice
from autodo.training.offline import Experience, OfflineLearner

_MOST_CONSTANTS = 6
_SAMPLED_ROWS = 4000


def _split(host: Host, seed: int) -> Split:
    problems = host.brought.problems
    return split(problems["train"].records, seed, with_test="test" not in problems)


def survey_of(host: Host) -> Survey:
    survey: Survey = host.kept("survey", None, lambda: Survey(_split(host, 0).train))
    return survey


class Learnt(NamedTuple):
    instrument: bytes
    tabular: bool


@dataclass(frozen=True)
class Learn:
    instrument: str
    seconds: float

    def run(self, host: Host) -> Learnt:
        deadline, survey = Deadline(self.seconds), survey_of(host)
        return Learnt(learn_instrument(self.instrument, survey, deadline), bool(survey.table and survey.table.exact))


@dataclass(frozen=True)
class LogBench:
    """One split's training and validation parts. At most `rows` decisions are validated on."""

    instruments: Instruments
    rows: int
    fingerprint: str
    split: int = 0

    def experience(self, host: Host) -> Experience:
        found: Experience = host.kept(
            "train", self.split, lambda: Experience(survey_of(host), _split(host, self.split).train)
        )
        return found

    def assessor(self, host: Host) -> Assessor:
        found: Assessor = host.kept(
            "assessor",
            self.split,
            lambda: assessor_for(survey_of(host), self.instruments, _split(host, self.split).validation, self.rows),
        )
        return found

    def sample(self, host: Host, policy: Policy, deadline: Deadline) -> Sample:
        part = self.assessor(host).scene.part.at_most(_SAMPLED_ROWS)
        records, decisions = part.records, part.decisions
        seen = records.situations(decisions), records.mask(decisions)
        return Sample(*seen, records.actions[decisions], records.rewards[decisions], int(part.lengths[0]))

    def score(
        self, host: Host, policy: Policy | Rule, deadline: Deadline, name: str = "", imitator: bool = False
    ) -> Outcome:
        started = now()
        content = replace(policy, about={"log": self.fingerprint}).to_bytes() if isinstance(policy, Policy) else None
        try:
            outcome = self.outcome(host, self.assessor(host).assess(name, policy, deadline), imitator)
        except OutOfTime:
            outcome = Outcome(np.zeros(0), None, None)
        return outcome._replace(policy=content, seconds=now() - started)

    def outcome(self, host: Host, assessment: Assessment, imitator: bool = False) -> Outcome:
        """Candidates are ranked by a cautious figure, or the search would seek out the estimators' errors."""
        logged = self.assessor(host).logged.valued.merits
        gains, error = assessment.valued.merits - logged, error_of(assessment.valued, logged)
        caution = assessment.discord / 2 + (error if math.isfinite(error) else 0.0)
        if assessment.is_guess:
            caution += max(0, gains.mean() - caution) + max(assessment.unsupported, assessment.lost) * (
                logged.std() + 0.01 * abs(logged.mean()) or 1
            )
        # Every split is measured from the first one's practice, so that none gains by the luck of its episodes.
        level = host.kept("level", None, lambda: _split(host, 0).validation.logged().mean())
        estimate, imitates = float(level + gains.mean()), imitator and assessment.imitates
        details = {"estimate": estimate, "unsupported": assessment.unsupported, "imitates": imitates}
        return Outcome(level + gains - caution, estimate, None, details=details)


def assessor_for(survey: Survey, instruments: Instruments, part: Part, rows: int) -> Assessor:
    """A table is cheap enough to use many more rows."""
    return Assessor(survey, instruments, part.at_most(survey.most_rows(rows) if instruments.basis else 20 * rows))


@dataclass(frozen=True)
class TrainOnLog:
    """`units` bound the lesson further on a small log."""

    lesson: Lesson
    units: float
    bench: LogBench

    def run(self, host: Host) -> Outcome:
        lesson = self.lesson
        deadline, started = Deadline(lesson.time_left), now()
        agent, experience = lesson.pupil(host), self.bench.experience(host)
        rng, checkpoint, finished = lesson.rng(), None, True
        watchdog.start(lesson.patience)
        if isinstance(agent, FQI):
            try:
                policy, steps = fitted_policy(agent, experience, self.bench.assessor(host).practice, rng, deadline)
            except OutOfTime:
                return Outcome(np.zeros(0), None, None, finished=False)
        else:
            assert isinstance(agent, OfflineAgent)
            learner = OfflineLearner(agent, experience, rng)
            if lesson.checkpoint:
                learner.restore(lesson.checkpoint)
            piece = Slice(lesson.seconds, min(lesson.steps, self.units * learner.enough()), lesson.pace, deadline)
            learner.train(piece)
            policy, steps, finished = learner.policy(), piece.taken, piece.progress >= 1
            checkpoint = learner.checkpoint()
        imitator = agent.family == "imitation" and lesson.settings.get("best_share") == 1
        outcome = self.bench.score(host, policy, deadline, imitator=imitator)
        kept = checkpoint if lesson.keeps_checkpoint or not len(outcome.merits) else None
        return outcome._replace(checkpoint=kept, steps=steps, seconds=now() - started, finished=finished)


@dataclass(frozen=True)
class ScoreLogBaseline:
    """`kind` is "practice", "imitation", "constant", "random" or "rule"."""

    kind: str
    name: str
    bench: LogBench
    time_left: float
    patience: float

    def run(self, host: Host) -> Outcome:
        # Nothing can be advised without an imitation, so that one is scored however late it is.
        bench, deadline = self.bench, Deadline(math.inf if self.kind == "imitation" else self.time_left)
        assessor = bench.assessor(host)
        watchdog.start(self.patience)
        if self.kind == "practice":
            return bench.outcome(host, assessor.logged)
        if self.kind == "imitation":
            for policy in assessor.practice.imitations():
                outcome = bench.score(host, policy, deadline, imitator=True)
                if outcome.details and outcome.details["imitates"]:
                    break
            return outcome._replace(details={**(outcome.details or {}), "imitates": True})
        candidate = host.brought.rules[self.name] if self.kind == "rule" else self._fixed(host, deadline)
        return bench.score(host, candidate, deadline, self.name)

    def _fixed(self, host: Host, deadline: Deadline) -> Policy:
        survey, assessor = survey_of(host), self.bench.assessor(host)
        sizes, count = survey.sizes, survey.sizes.quantities
        # Where a constant is masked, the commonest option that is open stands in.
        usual = np.r_[
            np.median(survey.choices[:, :count], axis=0), one_hot(sizes, survey.choices)[:, count:].mean(axis=0)
        ]

        def constant(outputs: Array) -> Policy:
            policy = survey.policy(Dense([(np.zeros((sizes.features, sizes.outputs), np.float32), outputs)]))
            return survey.table.tabulated(policy) if survey.table else policy

        if self.kind == "random":
            return replace(constant(0 * usual), mode="uniform" if count else "sampled")
        options = count + np.argsort(-usual[count:])[:_MOST_CONSTANTS]
        policies = [constant(usual + (np.arange(sizes.outputs) == option)) for option in options] or [constant(usual)]

        def merit(policy: Policy) -> float:
            return float(self.bench.outcome(host, assessor.assess("", policy, deadline, quickly=True)).merits.mean())

        return max(policies, key=merit) if len(policies) > 1 else policies[0]


class Tested(NamedTuple):
    """`sampled` holds the importance-sampling estimates of the first candidate, and their effective episodes."""

    logged: Assessment
    episodes: int
    assessments: list[Assessment]
    sampled: tuple[dict[str, Valued], float] | None


@dataclass(frozen=True)
class TestOnLog:
    """Each candidate is a policy's bytes, a rule's name, or None for the model of practice."""

    bench: LogBench
    candidates: tuple[bytes | str | None, ...]
    samples: bool
    patience: float

    def run(self, host: Host) -> Tested:
        problems, deadline = host.brought.problems, Deadline()
        part = whole(problems["test"].records) if "test" in problems else _split(host, 0).test
        bench = self.bench
        assessor = host.kept(
            "assessor", "test", lambda: assessor_for(survey_of(host), bench.instruments, part, 2 * bench.rows)
        )
        watchdog.start(self.patience)
        assessments, sampled = [], None
        for candidate in self.candidates:
            if candidate is None:
                assessments.append(assessor.calibration(deadline))
            elif isinstance(candidate, str):
                assessments.append(assessor.assess(candidate, host.brought.rules[candidate], deadline))
            else:
                assessments.append(assessor.assess("", policy := policy_from_bytes(candidate), deadline))
                sampled = assessor.sampled(policy) if self.samples and len(assessments) == 1 else sampled
        return Tested(assessor.logged, len(assessor.scene.part.firsts), assessments, sampled)
