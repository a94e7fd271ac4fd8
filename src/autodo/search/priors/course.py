"""A prior's side of the common search: its jobs, and its final test."""

import math
from functools import partial
from typing import Any

import numpy as np

from autodo.agents import BAYES, Agent, named_agents
from autodo.agents.bayes import BayesAgent
from autodo.agents.domains import Settings
from autodo.clock import now
from autodo.errors import InputError, positive_number
from autodo.evaluation.bayes import mdp_seed
from autodo.evaluation.estimates import differences, estimate
from autodo.evaluation.rules import Rule
from autodo.problems.priors.prior import as_prior, as_truth
from autodo.problems.randomness import Purpose
from autodo.search.conclusion import OVERTIME, doubts_of, findings, to_test, verdict_on
from autodo.search.course import Call, Course
from autodo.search.driver import run_jobs
from autodo.search.host import Brought, Job
from autodo.search.ledger import Entrants
from autodo.search.lesson import Lesson
from autodo.search.openings import distinct
from autodo.search.priors.jobs import TEST_MDPS, ScoreBaseline, Test, Train, Validation, WarmUp
from autodo.search.schedule import Costs, seconds_to_test
from autodo.search.strategy import Field
from autodo.search.trials import Failure, Order, Trial

_BASELINES = ("greedy", "random", "constant")
_FEWEST_VALIDATION_MDPS = 8
# The gains to be told apart are small beside the noise, so validation gets more time than on a simulator.
_VALIDATION_FACTOR = 2
# The usual winner costs this many times what greedy does.
_WINNERS_COST = 4
_COMPILING_SECONDS = 60.0


def prior_course(
    problem: Any, test: Any, agents: Any, rules: dict[str, Rule], models: Any, max_steps: Any, decision_time: Any
) -> Course:
    for name, given in (("models", models), ("max_steps", max_steps)):
        if given is not None:
            raise InputError(f"{name} does not apply to a prior, whose MDPs cost nothing to play. Leave it out.")
    priors = {"train": as_prior(problem)}
    if test is not None:
        priors["test"] = as_truth(test, priors["train"])
    brought = Brought(priors, rules, named_agents(BAYES if agents is None else agents, for_prior=True))
    limit = None if decision_time is None else positive_number("decision_time", decision_time)
    return PriorCourse(brought, agents is not None, limit)


class PriorCourse(Course):
    def __init__(self, brought: Brought, agents_named: bool, decision_time: float | None) -> None:
        super().__init__(brought, agents_named)
        self._decision_time = decision_time

    def fingerprint(self) -> str:
        """Trials admitted under one bound on a decision's time may break another."""
        return f"{super().fingerprint()} {self._decision_time}"

    def read(self, call: Call) -> Costs:
        priors, limit = self.brought.problems, call.time_limit or 0
        summary = priors["train"].summary() | {"decision_time": self._decision_time}
        if "test" in priors:
            summary["notes"].append(
                f"The search draws from the prior; the final score draws from {priors['test'].name}."
            )
        call.journal.note(summary=summary)
        replies = run_jobs(call.pool, [WarmUp] * call.pool.size, call.end, call.tick)
        if failure := next((reply for reply in replies if isinstance(reply, Failure)), None):
            raise InputError(failure.message)
        if not any(reply is not None for reply in replies):
            raise InputError(
                f"No worker was ready within time_limit={limit:g}. The first use of a prior on a machine compiles "
                "for some seconds, and later ones do not. Give it 20 seconds or more."
            )
        one_try = min(reply for reply in replies if reply is not None)
        testing = seconds_to_test(limit, call.pool.size, _WINNERS_COST * one_try, TEST_MDPS)
        return Costs(min(_FEWEST_VALIDATION_MDPS * one_try, limit / 20), testing, 5 * one_try)

    def agents(self) -> dict[str, Agent]:
        return self.brought.agents

    def baselines(self) -> list[tuple[str, str]]:
        return [(name, name) for name in _BASELINES]

    def portfolio(self, field: Field) -> list[tuple[str, Settings]]:
        entries = [
            (name, agent.settings(wanted))
            for name, agent in field.agents.items()
            if isinstance(agent, BayesAgent)
            for wanted in agent.openings() or [{}] * self.agents_named
        ]
        return distinct(entries)

    def job(self, field: Field, trial: Trial) -> tuple[Job, float]:
        schedule, order = field.schedule, trial.order or Order()
        validation = self._validation(field, trial, order)
        if trial.id < 0:
            scoring = ScoreBaseline(trial.origin, trial.agent, validation, schedule.baseline_seconds, schedule.patience)
            return scoring, math.inf
        agent = field.agents[trial.agent]
        if isinstance(agent, BayesAgent) and not agent.trains:
            trial.order = order._replace(last=True)
        lesson = Lesson.of(field, trial, agent.stride)
        return Train(lesson, validation), schedule.silence(lesson.seconds, order.units) + _COMPILING_SECONDS

    def _validation(self, field: Field, trial: Trial, order: Order) -> Validation:
        """Until a trial leads, the rival is the first baseline."""
        ledger, schedule = field.ledger, field.schedule
        seconds = schedule.validation_seconds(order.units) * (1 if trial.id < 0 else _VALIDATION_FACTOR)
        rival = ledger.yardstick if ledger.leader else ledger.merits.get(-1)
        longest = math.inf if trial.id < 0 else min(schedule.left / 2, 2 * seconds if ledger.leader else math.inf)
        seed = mdp_seed(Purpose.VALIDATION, ledger.journal.fact("seed"))
        return Validation(seed, seconds, None if trial.id < 0 else rival, order.episodes, self._decision_time, longest)

    def conclude(self, call: Call, field: Entrants, patience: float) -> dict[str, Any]:
        (winner, baseline, shipped), tested = field, to_test(field)
        role, seed = (
            "test" if "test" in self.brought.problems else "train",
            mdp_seed(Purpose.TEST, call.seed, call.journal.fact("calls")),
        )

        def job(at: int) -> Job:
            turns = math.ceil((len(tested) - at) / call.pool.size)
            candidate = call.journal.blob(tested[at].id, "policy") or tested[at].agent
            return Test(role, candidate, seed, max((call.end - now()) / turns, 0.25), patience)

        replies = run_jobs(call.pool, [partial(job, at) for at in range(len(tested))], call.end + OVERTIME, call.tick)
        results = {trial.id: reply for trial, reply in zip(tested, replies) if isinstance(reply, np.ndarray)}
        ours, theirs, deployed = (results.get(trial.id, np.zeros(0)) if trial else np.zeros(0) for trial in field)
        gains, name = differences(ours, theirs), baseline.agent if baseline else "none"
        verdict = verdict_on(field, gains, doubts_of(field, replies))
        if shipped is winner and (formula := shipped.details.get("formula")):
            verdict.reasons.append(f"The policy's formula is {formula}.")
        return findings(shipped, deployed, name, theirs, estimate(gains), verdict)
