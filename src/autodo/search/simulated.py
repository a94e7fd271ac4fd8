"""The search on a simulator."""

import math
from dataclasses import replace
from typing import Any

from autodo.agents import REGISTRY, Agent, PopulationAgent, named_agents
from autodo.agents.domains import Settings
from autodo.errors import InputError
from autodo.evaluation.players import Rule
from autodo.policy.actions import Actions
from autodo.policy.codec import Codec
from autodo.problems.reading import Reading
from autodo.problems.simulator import as_simulator
from autodo.search.conclusion import TEST_EPISODES, Testing, conclude
from autodo.search.course import Call, Course
from autodo.search.driver import run_jobs
from autodo.search.host import Brought, Job
from autodo.search.jobs import Probe, ScoreBaseline, SimulatorBench, Train, Validation
from autodo.search.ledger import Entrants
from autodo.search.portfolio import portfolio
from autodo.search.schedule import Costs
from autodo.search.strategy import Field
from autodo.search.trials import Failure, Order, Trial
from autodo.storage import Array

_PROBE_OVERTIME = 2.0
_SMALL_GENERATION = 16
_VECTOR_STRIDES = 4


def simulator_course(
    problem: Any, test: Any, agents: Any, rules: dict[str, Rule], models: Any, max_steps: Any
) -> Course:
    simulators = {"train": as_simulator(problem)}
    if test is not None:
        simulators["test"] = simulators["train"].read_alike(test)
    brought = Brought(simulators, rules, named_agents(REGISTRY if agents is None else agents))
    return SimulatorCourse(brought, agents is not None)


class SimulatorCourse(Course):
    reading: Reading

    def read(self, call: Call) -> Costs:
        self.reading = reading = self._read_problem(call)
        self._test_role = "test" if "test" in self.brought.problems else "train"
        self._test_reading = _matched(self._probe(call, "test"), reading) if self._test_role == "test" else reading
        if reading.single or self._test_reading.single:
            call.pool.shrink_to_one()
        limit, test_episode = (
            call.time_limit or 0,
            (1 if call.pool.size > 1 else 2) * self._test_reading.episode_seconds,
        )
        ample, fewest = min(TEST_EPISODES * test_episode, 0.06 * limit), min(20 * test_episode, 0.25 * limit)
        return Costs(reading.episode_seconds, max(ample, fewest), 20 * reading.step_seconds + 5 * reading.start_seconds)

    def agents(self) -> dict[str, Agent]:
        return self._suited_to(Actions(self.reading.action))

    def baselines(self) -> list[tuple[str, str]]:
        return [("random", "random"), ("constant", "constant")]

    def portfolio(self, field: Field) -> list[tuple[str, Settings]]:
        # Evolution learns nothing until a whole generation has played, which a slow simulator may not allow.
        too_slow = _SMALL_GENERATION * self.reading.episode_seconds > 2 * field.schedule.unit
        quick = {name: it for name, it in field.agents.items() if not (too_slow and isinstance(it, PopulationAgent))}
        return portfolio(quick or field.agents, self.reading)

    def job(self, field: Field, trial: Trial) -> tuple[Job, float]:
        schedule, journal, reading, order = field.schedule, field.ledger.journal, self.reading, trial.order or Order()
        validation = self._validation(field, order, None if trial.id < 0 else field.ledger.yardstick)
        if trial.id < 0:
            scoring = ScoreBaseline(trial.origin, trial.agent, validation, schedule.baseline_seconds, schedule.patience)
            return scoring, math.inf
        checkpoint = journal.blob(trial.id, "checkpoint")
        stride = field.agents[trial.agent].stride * (_VECTOR_STRIDES if reading.vector else 1)
        seconds, steps, pace = schedule.length(order, trial.steps if checkpoint else 0, stride)
        job = Train(
            trial.agent,
            trial.settings,
            (field.seed, trial.seed, trial.steps),
            checkpoint,
            seconds,
            steps,
            pace,
            keeps_checkpoint=trial.origin != "nested",
            validation=validation,
            time_left=schedule.left,
            patience=schedule.patience,
            leading=journal.blob(trial.id, "policy") if order.recheck else None,
        )
        return job, schedule.silence(seconds, order.units)

    def conclude(self, call: Call, field: Entrants, patience: float) -> dict[str, Any]:
        seeds = (call.seed, call.journal.fact("calls"))
        testing = Testing(self._test_role, self._test_reading, seeds, call.end, patience)
        return conclude(call.ledger, field, call.pool, testing, call.tick)

    def bench(self, field: Field) -> SimulatorBench:
        return SimulatorBench(self._validation(field, Order(), None))

    def _validation(self, field: Field, order: Order, rival: Array | None) -> Validation:
        schedule, reading = field.schedule, self.reading
        steps = math.inf if schedule.timed else min(max(order.units, 1), 4) * (100_000 if reading.vector else 4_000)
        seed, seconds = field.ledger.journal.fact("seed"), schedule.validation_seconds(order.units)
        return Validation(reading, seed, steps, seconds, rival, order.episodes)

    def _read_problem(self, call: Call) -> Reading:
        """A continued run keeps its first reading, which its policies and scores depend on."""
        journal, simulator = call.journal, self.brought.problems["train"]
        stored = journal.fact("reading") if call.ledger.trials or call.ledger.baselines else None
        reading = Reading(**stored) if stored else self._probe(call, "train")
        if stored and call.time_limit and not reading.step_seconds:
            timed = self._probe(call, "train")
            reading = replace(reading, step_seconds=timed.step_seconds, batched_step_seconds=timed.batched_step_seconds)
        summary = {"kind": "simulator", "problem": simulator.name, **reading.summary(simulator.horizon is not None)}
        summary |= {"discount": simulator.discount, "history": simulator.history}
        with journal.transaction():
            journal.note(reading=vars(reading), summary=summary)
        return reading

    def _probe(self, call: Call, role: str) -> Reading:
        limit, name = call.time_limit, self.brought.problems[role].name
        (reply,) = run_jobs(call.pool, [lambda: Probe(role, limit)], call.end + _PROBE_OVERTIME, call.tick)
        if reply is None and not call.pool.has_started:
            raise InputError(
                f"No worker was ready within time_limit={limit:g}. Give more time, or check whether the cores are "
                "taken by other work."
            )
        if reply is None:
            raise InputError(
                f"{name} did not get through its first steps within time_limit={limit:g}, so one episode needs more "
                f"than {limit:g} seconds. Give it several times that, or check whether it hangs."
            )
        if isinstance(reply, Failure):
            raise InputError(reply.message if reply.kind == "input" else f"{name} failed. {reply.message}")
        assert isinstance(reply, Reading)
        return reply


def _matched(test: Reading, train: Reading) -> Reading:
    for part in ("observation", "action"):
        if Codec(getattr(test, part), part).layout != Codec(getattr(train, part), part).layout:
            raise InputError(f"The test simulator's {part} space differs from the problem's. They must match.")
    if train.masked and not test.masked:
        raise InputError("The problem gives action masks and the test simulator does not. They must match.")
    return replace(test, limit=train.limit) if test.ending == train.ending == "cap" else test
