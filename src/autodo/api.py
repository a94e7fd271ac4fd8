"""The library's two verbs: `fit` finds a policy, and `evaluate` says what one is worth."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from autodo.clock import Deadline, now
from autodo.errors import InputError, as_path, positive_number, whole_number
from autodo.evaluation.bayes import returns_on
from autodo.evaluation.episodes import play_waves
from autodo.evaluation.estimates import Estimate, estimate
from autodo.evaluation.rules import Rule, declared
from autodo.evaluation.trying import MOST_EPISODES, as_candidate, can_act, tried_in
from autodo.problems.logs.log import Log
from autodo.problems.priors.prior import as_prior, names_prior
from autodo.problems.randomness import Purpose, generator
from autodo.problems.simulator import as_simulator
from autodo.problems.tables import SUFFIXES
from autodo.search.course import Course
from autodo.search.logged import evaluate_on_log, log_course
from autodo.search.nested import PRESETS, Nested
from autodo.search.priors.course import prior_course
from autodo.search.result import Result
from autodo.search.run import Progress, Request, run
from autodo.search.searchers import Searcher
from autodo.search.simulated.course import simulator_course
from autodo.search.workers import checked_workers


def fit(
    problem: Any,
    *,
    time_limit: float | None = 60,
    max_trials: int | None = None,
    max_steps: int | None = None,
    search: str | Nested | Searcher = "auto",
    agents: Any = None,
    models: Any = None,
    baselines: Mapping[str, Rule] | None = None,
    decision_time: float | None = None,
    test: Any = None,
    top_k: int = 3,
    seed: int = 0,
    workers: int | str | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Result:
    """Search agents and their settings for the best policy that `time_limit` seconds allow.

    `problem` is a `Log`, a `Prior`, a `Simulator` or anything that a `Simulator` accepts. `max_steps` caps the
    simulator's steps, scoring included. `models` are the learnt models to train in: "ensemble", "forest", "gp",
    "linear", a pair such as "gp/forest", "none", or a list, which may hold a `Log` to seed them. `baselines` are your
    present rules, by name. `test` is another problem of the same kind for the final score. `workers` is a number
    of processes or a Ray cluster's address. `out` is the run folder; calling again on it continues the search.
    `decision_time` bounds the seconds that a prior's policy takes over a decision.
    `progress` is called a few times a second. Ctrl-C ends the search early and returns the best policy so far.
    """
    started = now()
    if time_limit is None and max_trials is None:
        raise InputError("time_limit=None needs max_trials, or the search would never end.")
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function that takes a Progress, not {progress!r}.")
    workers = checked_workers(workers)
    request = Request(
        _course(problem, test, agents, _rules(baselines), models, max_steps, decision_time),
        nested=_nested(search),
        time_limit=None if time_limit is None else positive_number("time_limit", time_limit),
        max_trials=None if max_trials is None else whole_number("max_trials", max_trials),
        top_k=whole_number("top_k", top_k),
        seed=whole_number("seed", seed, least=0),
        workers=workers,
        out=None if out is None else as_path("out", out),
        progress=progress,
        started=started,
    )
    return run(request)


def _course(
    problem: Any, test: Any, agents: Any, rules: dict[str, Rule], models: Any, max_steps: Any, decision_time: Any
) -> Course:
    if names_prior(problem):
        return prior_course(problem, test, agents, rules, models, max_steps, decision_time)
    if decision_time is not None:
        raise InputError("decision_time applies only to a prior, whose policies plan as they act. Leave it out.")
    if isinstance(problem := _read(problem), Log):
        return log_course(problem, test, agents, rules, models, max_steps)
    return simulator_course(problem, test, agents, rules, models, max_steps)


def _nested(search: Any) -> Nested | None:
    if isinstance(search, Nested):
        return search
    if isinstance(search, Searcher):
        return Nested(search, search)
    if search not in ("auto", *PRESETS):
        raise InputError(f"search must be 'auto', 'lds', 'lds-bo', 'random' or a searcher object, not {search!r}.")
    return PRESETS.get(search)


def _rules(baselines: Any) -> dict[str, Rule]:
    if baselines is None:
        return {}
    if not isinstance(baselines, Mapping):
        raise InputError('baselines must map names to rules, as in {"current": my_rule}.')
    for name, rule in baselines.items():
        if not isinstance(name, str) or not can_act(rule):
            raise InputError(f"The baseline {name!r} must be a name with a function of the observation, not {rule!r}.")
    return dict(baselines)


def _read(problem: Any) -> Any:
    """A table, or a table's file, is a log whose columns have their usual names."""
    is_file = isinstance(problem, str | os.PathLike) and os.fspath(problem).lower().endswith(SUFFIXES)
    return Log.read(problem) if is_file or type(problem).__name__ == "DataFrame" else problem


def evaluate(policy: Any, problem: Any, episodes: int = 1000, seed: int = 0) -> Estimate:
    """The mean return of a policy, a policy file or a rule, with its 95% interval. Runs in this process."""
    episodes, seed = whole_number("episodes", episodes, most=MOST_EPISODES), whole_number("seed", seed, least=0)
    policy = as_candidate("evaluate", policy, on_prior := names_prior(problem))
    if on_prior:
        return estimate(returns_on(as_prior(problem), policy, episodes, seed))
    if isinstance(problem := _read(problem), Log):
        return evaluate_on_log(policy, problem)
    with tried_in(as_simulator(problem), policy, only_to_score=True) as (task, player):
        rng = generator(Purpose.EVALUATION, seed)
        played = play_waves(task, player, rng, episodes, Deadline(), plain="info" in declared(policy))
    return estimate(played.returns)
