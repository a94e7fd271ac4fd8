"""A log's side of the common search: its instruments, its jobs, and its one look at the test."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from autodo.agents import Agent, OfflineAgent
from autodo.agents.domains import Settings
from autodo.agents.modelled import ModelBased
from autodo.clock import Deadline, now
from autodo.errors import InputError
from autodo.evaluation.estimates import UNKNOWN, Estimate, Verdict
from autodo.evaluation.offline.assessor import Instruments, learn_instrument
from autodo.evaluation.offline.parts import split, whole
from autodo.evaluation.offline.survey import Survey
from autodo.evaluation.rules import Rule, name_of
from autodo.policy.policy import Policy
from autodo.problems.logs.log import Log
from autodo.search.conclusion import findings
from autodo.search.course import Call, Course
from autodo.search.driver import run_jobs
from autodo.search.host import Brought, Job
from autodo.search.ledger import Entrants
from autodo.search.lesson import Lesson
from autodo.search.logged.jobs import Learn, LogBench, ScoreLogBaseline, Tested, TestOnLog, TrainOnLog, assessor_for
from autodo.search.logged.modelled import TrainInLogModel, agents_for_log, models_for, with_models
from autodo.search.logged.portfolio import portfolio
from autodo.search.logged.sharing import shared
from autodo.search.logged.verdict import PRACTICE, Hearing, evidence_of, verdict_of
from autodo.search.modelled.choice import model_choice
from autodo.search.modelled.shelf import FitModel, Shelf
from autodo.search.schedule import Costs
from autodo.search.strategy import Field
from autodo.search.trials import Failure, Order, Outcome, Trial

# The share of the time limit that each instrument may take, slowest first.
_LEARNING_SHARES = {"model": 0.14, "practice": 0.07, "basis": 0.07}
# Instruments are kept in the journal beside the first baseline.
_KEEPER = -1
_ROWS_A_SECOND, _FEWEST_ROWS, _MOST_ROWS = 250, 8000, 30_000
# Measured, for one candidate on one core.
_SECONDS_A_ROW, _SECONDS_FOR_ROLLOUTS = 1.5e-5, 0.4
# The test is what makes a result, so it may run late rather than be lost.
_OVERTIME = 10.0
# With less, only agents that need no model enter, unless models are named.
_SECONDS_FOR_MODELS = 30


def log_course(log: Log, test: Any, agents: Any, rules: dict[str, Rule], models: Any, max_steps: Any) -> Course:
    if max_steps is not None:
        raise InputError("max_steps caps a simulator's steps, and a log has none. Leave it out.")
    logs = {"train": log} | ({} if test is None else {"test": log.read_alike(test)})
    choice = model_choice(models)
    return LogCourse(
        Brought(logs, rules, agents_for_log(agents, choice, log.records)), agents is not None, choice.forced
    )


class LogCourse(Course):
    def __init__(self, brought: Brought, agents_named: bool, models_named: bool = False) -> None:
        super().__init__(brought, agents_named)
        self._modelled = models_named

    @cached_property
    def _mark(self) -> str:
        return super().fingerprint()

    def fingerprint(self) -> str:
        # A test log frees the episodes that would be set aside, so a search cannot go on without it, or gain one.
        return self._mark + "+test" * ("test" in self.brought.problems)

    @contextmanager
    def sent(self, on_cluster: bool) -> Iterator[Brought]:
        with ExitStack() as files:
            logs = {
                role: files.enter_context(shared(log.records, on_cluster))
                for role, log in self.brought.problems.items()
            }
            yield self.brought._replace(problems=logs)

    def read(self, call: Call) -> Costs:
        log, journal, limit = self.brought.problems["train"], call.journal, call.time_limit or math.inf
        self.agents()
        (shelf := Shelf(journal)).clear_if_stale()
        if not (journal.fact("reading") and journal.blob(_KEEPER, "practice") is not None):
            self._learn_instruments(call)
        reading, self._limit = journal.fact("reading"), limit
        instruments = Instruments(*(journal.blob(_KEEPER, name) or b"" for name in Instruments._fields))
        self._bench, self._tabular = LogBench(instruments, reading["rows"], self._mark), reading["tabular"]
        with journal.transaction():
            journal.note(summary={**log.summary, "kind": "log", "problem": log.name})
            shelf.list(shelf.qualities)
        self._modelled |= bool(instruments.model) and _SECONDS_FOR_MODELS <= limit < math.inf

        def seconds(most_rows: int) -> float:
            rows = min(len(log.records) / 5, most_rows if instruments.basis else 20 * most_rows)
            return rows * _SECONDS_A_ROW * (1 if instruments.basis else 0.2) + _SECONDS_FOR_ROLLOUTS * bool(
                instruments.model
            )

        turns = 4 if call.pool.size > 1 else 6
        return Costs(seconds(reading["rows"]), min(0.3 + turns * seconds(2 * reading["rows"]), 0.3 * limit), 10.0)

    def agents(self) -> dict[str, Agent]:
        suited = self._suited_to(self.brought.problems["train"].records.inputs.actions)
        return {name: it for name, it in suited.items() if self._modelled or not isinstance(it, ModelBased)}

    def baselines(self) -> list[tuple[str, str]]:
        return [("imitation", "imitation"), (PRACTICE, "practice"), ("constant", "constant"), ("random", "random")]

    def portfolio(self, field: Field) -> list[tuple[str, Settings]]:
        records = self.brought.problems["train"].records
        direct = {name: it for name, it in field.agents.items() if not isinstance(it, ModelBased)}
        entries = portfolio(direct, self.agents_named, records, self._tabular, self._limit)
        return with_models(entries, field.agents, records)

    def job(self, field: Field, trial: Trial) -> tuple[Job, float]:
        schedule, order = field.schedule, trial.order or Order()
        if trial.id < 0:
            return ScoreLogBaseline(
                trial.origin, trial.agent, self._bench, schedule.baseline_seconds, schedule.patience
            ), math.inf
        # A pipeline's seed is its split. "auto" compares all its trials on the same episodes instead.
        bench = replace(self._bench, split=trial.seed if trial.origin == "nested" else 0)
        agent = field.agents[trial.agent]
        models = models_for(agent.configured(trial.settings), bench, Shelf(field.ledger.journal), self._limit)
        if isinstance(models, FitModel):
            return models, math.inf
        lesson = Lesson.of(field, trial, agent.stride if models else OfflineAgent.stride)
        units = math.inf if order.steps else order.units
        job: Job = TrainInLogModel(lesson, models, bench) if models else TrainOnLog(lesson, units, bench)
        return job, schedule.silence(lesson.seconds, order.units)

    def bench(self, field: Field) -> LogBench:
        return self._bench

    def conclude(self, call: Call, field: Entrants, patience: float) -> dict[str, Any]:
        ledger, winner = call.ledger, field.shipped
        imitation = ledger.imitation() or self._late_imitation(call, patience)
        rivals = [it for it in ledger.ranked_baselines() if it.origin in ("rule", "practice")]
        rule = rivals[0].agent if rivals and rivals[0].origin == "rule" else None
        ours, stand_in = (call.journal.blob(trial.id, "policy") or b"" for trial in (winner, imitation))
        others = (None, stand_in, *([rule] if rule else []))
        jobs: Any = [
            partial(TestOnLog, self._bench, (ours,), True, patience),
            partial(TestOnLog, self._bench, others, False, patience),
        ]
        look = self._look(call, ours)
        first, second = run_jobs(call.pool, jobs, call.end + _OVERTIME, call.tick)
        if not isinstance(first, Tested) or not isinstance(second, Tested):
            why = next(
                (reply.message for reply in (first, second) if isinstance(reply, Failure)), "It ran out of time."
            )
            verdict = Verdict(
                "cannot_tell", [f"The final test failed. {why} The policy file imitates current practice."]
            )
            return findings(imitation, np.zeros(0), rule or PRACTICE, np.zeros(0), UNKNOWN, verdict)
        calibration, imitated, *of_rule = second.assessments
        reference = of_rule[0] if rule else first.logged
        hearing = Hearing(first.assessments[0], first.logged, reference, rule, calibration, first.sampled, look)
        verdict = verdict_of(hearing)
        shipped, assessed = (winner, hearing.winner) if verdict == "improves" else (imitation, imitated)
        found = findings(
            shipped, assessed.valued.merits, rule or PRACTICE, reference.valued.merits, hearing.gain, verdict
        )
        found["evidence"] |= evidence_of(hearing)
        return found | {
            "score": assessed.estimate,
            "baseline": (rule or PRACTICE, reference.estimate),
            "test_episodes": first.episodes,
        }

    def _late_imitation(self, call: Call, patience: float) -> Trial:
        """For a search that ended before its first baseline came back."""
        job = partial(ScoreLogBaseline, "imitation", "imitation", self._bench, math.inf, patience)
        (reply,) = run_jobs(call.pool, [job], max(call.end, now()) + _OVERTIME, call.tick)
        if not isinstance(reply, Outcome):
            why = reply.message if isinstance(reply, Failure) else "Give more time."
            raise InputError(f"Current practice could not be imitated, so nothing can be advised. {why}")
        call.ledger.record_baseline(trial := Trial(_KEEPER, "imitation", origin="imitation"), reply)
        return trial

    def _look(self, call: Call, policy: bytes) -> int:
        """Counted before the test, so that a killed call cannot look for free. The same winner is no new look."""
        problems, looks = self.brought.problems, call.journal.fact("looks", {})
        seen = looks.setdefault(problems["test"].fingerprint() if "test" in problems else "own", [])
        if (mark := hashlib.sha256(policy).hexdigest()) not in seen:
            seen.append(mark)
            call.journal.note(looks=looks)
        return int(seen.index(mark)) + 1

    def _learn_instruments(self, call: Call) -> None:
        """Once for a run folder, since scores from different instruments could not be compared."""
        limit = call.time_limit or math.inf
        share = 1 if call.pool.size > 1 else 0.7
        jobs: Any = [partial(Learn, name, share * part * limit) for name, part in _LEARNING_SHARES.items()]
        replies = run_jobs(call.pool, jobs, max(call.end, now()) + _OVERTIME, call.tick)
        for reply in replies:
            if reply is None:
                raise InputError(f"The log could not be surveyed within time_limit={limit:g}. Give more time.")
            if isinstance(reply, Failure):
                raise InputError(f"The log could not be surveyed. {reply.message}")
        with call.journal.transaction():
            for name, reply in zip(_LEARNING_SHARES, replies):
                call.journal.keep(_KEEPER, name, reply.instrument)
            rows = int(np.clip(_ROWS_A_SECOND * limit, _FEWEST_ROWS, _MOST_ROWS))
            call.journal.note(reading={"rows": rows, "tabular": replies[0].tabular})


def evaluate_on_log(candidate: Policy | Rule, log: Log) -> Estimate:
    """A policy that was fitted on this very log is judged on the episodes that its search set aside."""
    records, name = log.records, name_of(candidate)
    parts, fitted_here = split(records, 0), False
    if isinstance(candidate, Policy):
        ours, theirs = candidate.inputs, records.inputs
        if (ours.observations.layout, ours.actions.layout, ours.history) != (
            theirs.observations.layout,
            theirs.actions.layout,
            theirs.history,
        ):
            raise InputError(f"This policy was trained on other columns, values or history than {log.name} has.")
        fitted_here = candidate.about.get("log") == log.fingerprint()
    survey = Survey(parts.train)
    instruments = Instruments(*(learn_instrument(it, survey, Deadline()) for it in Instruments._fields))
    assessor = assessor_for(survey, instruments, parts.test if fitted_here else whole(records), 4 * _MOST_ROWS)
    assessment = assessor.assess(name, candidate, Deadline())
    if assessment.is_guess:
        # The log says nothing of such actions, so no finite interval would be honest.
        return UNKNOWN._replace(mean=assessment.estimate.mean)
    return assessment.estimate
