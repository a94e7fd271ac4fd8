"""A simulator's side of the common search: reading it, its jobs, and its final test."""

import math
from dataclasses import replace
from typing import Any

from autodo.agents import REGISTRY, Agent, PopulationAgent, named_agents
from autodo.agents.domains import Settings
from autodo.agents.modelled import ModelBased
from autodo.clock import now
from autodo.dynamics.fitting import why_no_model
from autodo.errors import InputError, whole_number
from autodo.evaluation.rules import Rule
from autodo.policy.actions import Actions
from autodo.policy.codec import Codec
from autodo.policy.inputs import inputs_for
from autodo.problems.reading import Reading
from autodo.problems.simulator import as_simulator
from autodo.search.course import Call, Course
from autodo.search.driver import run_jobs
from autodo.search.host import Brought, Job
from autodo.search.ledger import Entrants
from autodo.search.lesson import Lesson
from autodo.search.modelled.choice import ModelChoice, model_choice
from autodo.search.modelled.online import JUDGE, OnlineModels
from autodo.search.modelled.shelf import FitModel, Shelf
from autodo.search.purse import Purse
from autodo.search.schedule import Costs, seconds_to_test
from autodo.search.simulated.jobs import Probe, ScoreBaseline, SimulatorBench, Train, Validation
from autodo.search.simulated.portfolio import portfolio
from autodo.search.simulated.rations import FEWEST_STEPS, SCARCE_STEPS, Rations, probe_steps
from autodo.search.simulated.testing import TEST_EPISODES, Testing, conclude, play_off
from autodo.search.strategy import Field
from autodo.search.trials import Failure, Order, Trial

_PROBE_OVERTIME = 2.0
_SMALL_GENERATION = 16
# Evolution needs generations in proportion to its weights, and gradients do not.
_MOST_EVOLVED_WEIGHTS = 150
_LONGEST_WHOLE_RETURN = 100
_VECTOR_STRIDES = 4
# In less time, fitting models leaves too little for training in them.
_FEWEST_SECONDS_FOR_MODELS = 20
_MODEL_STEP_SECONDS = 1e-5


def simulator_course(
    problem: Any, test: Any, agents: Any, rules: dict[str, Rule], models: Any, max_steps: Any
) -> Course:
    purse = Purse() if max_steps is None else Purse(whole_number("max_steps", max_steps, least=FEWEST_STEPS))
    simulators, choice = {"train": as_simulator(problem)}, model_choice(models)
    if test is not None:
        simulators["test"] = simulators["train"].read_alike(test)
    entered = named_agents(REGISTRY if agents is None else agents)
    # A simulator can always be asked, so no rollout is stopped and no action is out of bounds.
    entered |= choice.wrapped(entered, pessimism="penalty", doubt_limit=0.0, stray_penalty=0.0)
    return SimulatorCourse(Brought(simulators, rules, entered), agents is not None, choice, purse)


class SimulatorCourse(Course):
    reading: Reading

    def __init__(self, brought: Brought, agents_named: bool, choice: ModelChoice, purse: Purse) -> None:
        super().__init__(brought, agents_named)
        self._choice, self._purse = choice, purse

    def read(self, call: Call) -> Costs:
        shelf = Shelf(call.journal)
        shelf.clear_if_stale()
        self.reading = reading = self._read_problem(call)
        self._test_role = "test" if "test" in self.brought.problems else "train"
        self._test_reading = _matched(self._probe(call, "test"), reading) if self._test_role == "test" else reading
        if reading.single or self._test_reading.single:
            call.pool.shrink_to_one()
        self._choose_pipelines(call, shelf)
        self._rations = Rations(self._purse, reading, self._test_reading, bool(self.brought.rules), self._judged)
        self._models = OnlineModels(call, reading, self.agents(), self._choice.log)
        if self._modelled:
            self._models.gather(self._purse, self._rations.for_models(self._direct))
        self._rations.open_search()
        shelf.list(shelf.qualities)

        testing = seconds_to_test(call.time_limit, call.pool.size, self._test_reading.episode_seconds, TEST_EPISODES)
        scoring = _MODEL_STEP_SECONDS * reading.episode_steps if self._judged else reading.episode_seconds
        return Costs(scoring, testing, 20 * reading.step_seconds + 5 * reading.start_seconds, self._purse)

    def agents(self) -> dict[str, Agent]:
        suited = self._suited_to(Actions(self.reading.action)).items()
        return {name: it for name, it in suited if (self._modelled if isinstance(it, ModelBased) else self._direct)}

    def baselines(self) -> list[tuple[str, str]]:
        return [("random", "random"), ("constant", "constant")]

    def portfolio(self, field: Field) -> list[tuple[str, Settings]]:
        reading, purse = self.reading, self._purse
        direct = {name: it for name, it in field.agents.items() if not isinstance(it, ModelBased)}
        # Evolution learns nothing until a whole generation has played, which a slow simulator may not allow.
        units = max(reading.episode_seconds / field.schedule.unit, reading.episode_steps / purse.unit)
        too_slow = _SMALL_GENERATION * units > 2
        inputs = inputs_for(reading.observation, reading.action, reading.horizon, 1)
        too_large = inputs.features * inputs.actions.outputs > _MOST_EVOLVED_WEIGHTS and not self.agents_named
        hopeless = (PopulationAgent,) if too_slow or too_large else ()
        quick = {name: it for name, it in direct.items() if not isinstance(it, hopeless)}
        # A step that is counted costs the time that it buys.
        step_seconds = math.inf if purse.total <= SCARCE_STEPS else field.schedule.unit / purse.unit
        if purse.capped and step_seconds > reading.batched_step_seconds:
            reading = replace(reading, batched_step_seconds=step_seconds)
        modelled, others = self._models.first_tries, portfolio(quick or direct, reading)
        return modelled[:2] + others[:2] + modelled[2:] + others[2:]

    def job(self, field: Field, trial: Trial) -> tuple[Job, float]:
        agent = field.agents[trial.agent].configured(trial.settings) if trial.id >= 0 else None
        kinds = agent.kinds if isinstance(agent, ModelBased) else ()
        # A rule may look at what no model shows, so it always plays in the simulator.
        judged = self._judged and trial.origin != "rule"
        models = self._models.shelf.models([*kinds, *[JUDGE] * judged], self._models.errand)
        if isinstance(models, FitModel):
            return models, math.inf
        schedule, order = field.schedule, trial.order or Order()
        validation = self._validation(field, order, models[-1] if judged else None)
        if agent is None:
            scoring = ScoreBaseline(trial.origin, trial.agent, validation, schedule.baseline_seconds, schedule.patience)
            searching = self._rations.for_constant() if trial.origin == "constant" and not judged else 0
            return self._purse.pay(scoring, validation.real_steps + searching), math.inf
        lesson = Lesson.of(field, trial, agent.stride * (_VECTOR_STRIDES if self.reading.vector else 1))
        steps, real_steps, scoring_steps = lesson.steps, 0.0, validation.real_steps * (1 + order.recheck)
        if not kinds:
            steps, real_steps = self._rations.for_training(order, steps, scoring_steps)
        checkpoint = lesson.checkpoint or self._models.head_start(trial.agent, trial.settings)
        lesson = replace(lesson, steps=steps, checkpoint=checkpoint)
        job = Train(lesson, replace(validation, rival=field.ledger.yardstick), models[: len(kinds)])
        return self._purse.pay(job, real_steps + scoring_steps), schedule.silence(lesson.seconds, order.units)

    def conclude(self, call: Call, field: Entrants, patience: float) -> dict[str, Any]:
        seeds, purse, ledger = (call.seed, call.journal.fact("calls")), self._purse, call.ledger
        if self._judged:
            # A rule was not scored in the model, so no other baseline can be said to beat it.
            rules = [trial for trial in ledger.ranked_baselines() if trial.origin == "rule"]
            field = field._replace(baseline=rules[0] if rules else field.baseline)
            if self._rations.open_play_off():
                testing = Testing("train", self.reading, seeds, (2 * now() + call.end) / 3, patience, purse)
                field = play_off(ledger, field, call.pool, testing, call.tick)
        self._rations.open_test()
        testing = Testing(self._test_role, self._test_reading, seeds, call.end, patience, purse)
        found = conclude(ledger, field, call.pool, testing, call.tick)
        if purse.capped:
            spent = {"max_steps": purse.total, "real_steps": int(purse.total - purse.left)}
            call.journal.note(summary=call.journal.fact("summary") | spent)
        return found

    def blooms_late(self, trial: Trial) -> bool:
        """Whole returns are noisy, but a discount or a critic can hide what an action pays many steps later."""
        whole_returns = trial.settings.get("gamma") == trial.settings.get("gae_lambda") == 1
        return whole_returns and 1 < (self.reading.horizon or math.inf) <= _LONGEST_WHOLE_RETURN

    def bench(self, field: Field) -> SimulatorBench | None:
        """Under a cap, no real step goes to explaining."""
        judge = self._models.shelf.get(JUDGE)
        return None if self._purse.capped and not judge else SimulatorBench(self._validation(field, Order(), judge))

    def _choose_pipelines(self, call: Call, shelf: Shelf) -> None:
        """A continued run is scored where it was before, since other scores could not be compared."""
        choice, scarce = self._choice, self._purse.total <= SCARCE_STEPS
        obstacle = why_no_model(Codec(self.reading.observation, "observation"), self.reading.masked)
        if choice.forced and obstacle:
            raise InputError(f"No model can be learnt of this simulator: {obstacle}. Leave models out.")
        scored = bool(call.ledger.merits)
        worthwhile = scarce and (call.time_limit or math.inf) >= _FEWEST_SECONDS_FOR_MODELS and not obstacle
        wanted = scarce if choice.forced else worthwhile and bool(choice.reward)
        self._judged = bool(shelf.get(JUDGE)) if scored else wanted
        self._modelled = choice.forced or (self._judged and bool(choice.reward))
        self._direct = choice.direct if choice.forced else not self._modelled
        if self._judged:
            note = "Steps are scarce, so trials are ranked in a learnt model. The final score is from the simulator."
            summary = call.journal.fact("summary")
            call.journal.note(summary=summary | {"notes": [*summary["notes"], note]})

    def _validation(self, field: Field, order: Order, judge: bytes | None) -> Validation:
        schedule, reading = field.schedule, self.reading
        steps = math.inf if schedule.timed else min(max(order.units, 1), 4) * (100_000 if reading.vector else 4_000)
        seed, seconds = field.ledger.journal.fact("seed"), schedule.validation_seconds(order.units)
        steps, real_steps = (steps, 0.0) if judge else self._rations.for_scoring(order, steps)
        return Validation(reading, seed, steps, seconds, None, order.episodes, judge, real_steps)

    def _read_problem(self, call: Call) -> Reading:
        """A continued run keeps its first reading, which its policies and scores depend on."""
        journal, simulator = call.journal, self.brought.problems["train"]
        stored = journal.fact("reading") if call.ledger.trials or call.ledger.baselines else None
        reading = Reading(**stored) if stored else self._probe(call, "train")
        if stored and call.time_limit and not reading.step_seconds:
            timed = self._probe(call, "train")
            reading = replace(reading, step_seconds=timed.step_seconds, batched_step_seconds=timed.batched_step_seconds)
        reading = replace(reading, vector=reading.vector and not self._purse.capped)
        summary = {"kind": "simulator", "problem": simulator.name, **reading.summary(simulator.horizon is not None)}
        summary |= {"discount": simulator.discount, "history": simulator.history}
        with journal.transaction():
            journal.note(reading=vars(reading), summary=summary)
        return reading

    def _probe(self, call: Call, role: str) -> Reading:
        limit, name = call.time_limit, self.brought.problems[role].name
        purse = self._purse

        def job() -> Job:
            return purse.pay(Probe(role, limit, purse.total), probe_steps(purse))

        (reply,) = run_jobs(call.pool, [job], call.end + _PROBE_OVERTIME, call.tick, purse)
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
