"""Models for a log: each split's are fitted to its training part, and are never the one that estimates a policy."""

from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from autodo.agents import OFFLINE, PPO, REGISTRY, Agent, ReplayAgent, named_agents
from autodo.agents.domains import Settings
from autodo.agents.modelled import ModelBased
from autodo.clock import Deadline, now, watchdog
from autodo.dynamics.fitting import Material, why_no_model
from autodo.dynamics.replica import replica_from
from autodo.errors import InputError, as_list
from autodo.problems.logs.records import Records
from autodo.search.host import Host
from autodo.search.lesson import Lesson
from autodo.search.logged.jobs import LogBench, survey_of
from autodo.search.modelled.choice import ModelChoice, first_tries
from autodo.search.modelled.shelf import FitModel, Shelf
from autodo.search.openings import Entries
from autodo.search.trials import Outcome
from autodo.storage import Array
from autodo.training.modelled import learner_in_model

_VARIATIONS: list[Settings] = [
    {"doubt_penalty": 0.3, "stray_penalty": 0.06},
    {"doubt_penalty": 0.15, "stray_penalty": 0.1},
    {"gamma": 0.95, "doubt_penalty": 0.1, "stray_penalty": 0.2},
    {"branching": 0.25, "pessimism": "stop"},
]
# Other agents go on while the first of these has its model fitted.
_TRIALS_WHILE_FITTING = 5
_FITTING_SHARE = 0.14
_MOST_ROWS = 100_000


def agents_for_log(agents: Any, choice: ModelChoice, records: Records) -> dict[str, Agent]:
    """Those that learn from the log itself, and online ones to train in its models."""
    if choice.log:
        raise InputError("A log in models seeds the model of a simulator. For a log, join the two tables.")
    if choice.forced and (obstacle := why_no_model(records.inputs.observations, records.allowed is not None)):
        raise InputError(f"No model can be learnt of this log: {obstacle}. Leave models out.")
    if not choice.forced:
        return _direct(OFFLINE if agents is None else agents) | choice.wrapped({"ppo": PPO()} if agents is None else {})
    if agents is None or not choice.direct:
        direct = _direct(OFFLINE) if choice.direct else {}
        return direct | choice.wrapped(named_agents(REGISTRY if agents is None else agents))
    listed = as_list(agents)
    online = [it for it in listed if _is_agent(it, for_log=False)]
    others = [it for it in listed if it not in online or _is_agent(it, for_log=True)]
    return (_direct(others) if others else {}) | choice.wrapped(named_agents(online or listed))


def with_models(direct: Entries, agents: dict[str, Agent], records: Records) -> Entries:
    modelled = first_tries(agents, records.inputs.horizon, _VARIATIONS)
    later = zip_longest(modelled[1:], direct[_TRIALS_WHILE_FITTING:])
    return [*modelled[:1], *direct[:_TRIALS_WHILE_FITTING], *filter(None, chain(*later))]


def _is_agent(wanted: Any, for_log: bool) -> bool:
    try:
        return bool(named_agents(wanted, for_log))
    except InputError:
        return False


def _direct(agents: Any) -> dict[str, Agent]:
    entered = named_agents(agents, for_log=True)
    return {name: it.pinned(it.exploring) if isinstance(it, ReplayAgent) else it for name, it in entered.items()}


@dataclass(frozen=True)
class _Split:
    bench: LogBench

    def material(self, host: Host, rng: np.random.Generator) -> Material:
        part, assessor = self.bench.experience(host).part, self.bench.assessor(host)
        fitted, held = part.at_most(survey_of(host).most_rows(_MOST_ROWS)), assessor.scene.part
        return Material(
            part.records, fitted.decisions, held.decisions, assessor.practice.draw, float(held.logged().mean())
        )


def models_for(agent: Agent, bench: LogBench, shelf: Shelf, time_limit: float) -> tuple[bytes, ...] | FitModel:
    """Those that a trial trains in, if any, or the errand for one that its split still lacks."""
    kinds = {f"{kind} {bench.split}": kind for kind in agent.kinds} if isinstance(agent, ModelBased) else {}

    def errand(key: str) -> FitModel:
        seconds = _FITTING_SHARE * time_limit
        return FitModel(key, kinds[key], _Split(bench), (bench.split,), seconds, {"split": bench.split})

    return shelf.models(kinds, errand)


@dataclass(frozen=True)
class TrainInLogModel:
    lesson: Lesson
    models: tuple[bytes, ...]
    bench: LogBench

    def run(self, host: Host) -> Outcome:
        lesson = self.lesson
        deadline, started = Deadline(lesson.time_left), now()
        agent, replica = lesson.pupil(host), replica_from(self.models)
        practice, actions = self.bench.assessor(host).practice, replica.model.inputs.actions
        assert isinstance(agent, ModelBased)

        def supports(situations: Array, rows: Array) -> Array:
            return practice.supports(practice.habit(situations, None), actions.choices(rows))

        watchdog.start(lesson.patience)
        learner = learner_in_model(agent, replica, lesson.rng(), lesson.checkpoint, deadline, supports=supports)
        piece = lesson.slice(deadline.left)
        learner.train(piece)
        policy, table = next(learner.policies()), survey_of(host).table
        outcome = self.bench.score(host, table.tabulated(policy) if table else policy, deadline)
        outcome = outcome._replace(details=(outcome.details or {}) | agent.details)
        kept = learner.checkpoint() if lesson.keeps_checkpoint or not len(outcome.merits) else None
        finished = lesson.steps == np.inf or piece.progress >= 1
        return outcome._replace(checkpoint=kept, steps=piece.taken, seconds=now() - started, finished=finished)
