"""`fit` and `evaluate`: each reads its options and calls the library function of the same name.

The search is imported where it is used, so that `--help` and the deploying commands start quickly.
"""

import json
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import autodo
from autodo.cli.benchmark import names_prior, prior_from
from autodo.cli.expressions import build, literal
from autodo.cli.options import (
    Arguments,
    AsJson,
    Cut,
    Discount,
    Horizon,
    PolicyOrRule,
    Seed,
    app,
    policy_or_rule,
    simulator_from,
)
from autodo.cli.tables import log_from, names_table
from autodo.clock import now

Problem = Annotated[
    str,
    Argument(help="A Gymnasium id, file.py:Name, module:Name, a table of decisions, or a prior.", show_default=False),
]


def _column(meaning: str) -> Any:
    return Option(help=meaning, rich_help_panel="Columns of a table", metavar="COLUMN")


Action = Annotated[list[str] | None, _column("What was decided. Repeatable.")]
Reward = Annotated[list[str] | None, _column("What came of it; more is better.")]
Cost = Annotated[list[str] | None, _column("What came of it; less is better.")]
State = Annotated[list[str] | None, _column("What was known when deciding. Default: all other columns. Repeatable.")]
Ignore = Annotated[list[str] | None, _column("Leave out. Repeatable.")]
Categorical = Annotated[list[str] | None, _column("Numbers that are labels. Repeatable.")]
Numeric = Annotated[list[str] | None, _column("Numbers that are amounts. Repeatable.")]
Episode = Annotated[list[str] | None, _column("Which episode a row belongs to. Repeatable.")]
Time = Annotated[str | None, _column("The order of rows within an episode.")]
NextState = Annotated[list[str] | None, _column("The state that followed, one for each state column. Repeatable.")]
Terminated = Annotated[str | None, _column("Marks a real ending.")]
Truncated = Annotated[str | None, _column("Marks a cut in a task that goes on.")]
Propensity = Annotated[str | None, _column("The probability with which the action was taken.")]
Allowed = Annotated[str | None, _column("Lists the actions that were open.")]
Group = Annotated[str | None, _column("Who owns several episodes, such as a patient or a shop.")]


@app.command()
def fit(
    context: Context,
    problem: Problem,
    time_limit: Annotated[str, Option(help="Seconds for the whole call, or 'none' with --max-trials.")] = "60",
    out: Annotated[Path | None, Option(help="The run folder; an existing run goes on. Default: a new one.")] = None,
    max_trials: Annotated[int | None, Option(help="Start no more trials than this.")] = None,
    max_steps: Annotated[int | None, Option(help="Take no more simulator steps than this, scoring included.")] = None,
    search: Annotated[str, Option(help="auto, lds, lds-bo, random, or Nested(...).")] = "auto",
    agent: Annotated[
        list[str] | None, Option("--agent", "--agents", help="ppo, 'PPO(gamma=0.9)' or file.py:Name. Repeatable.")
    ] = None,
    model: Annotated[
        list[str] | None, Option("--model", "--models", help="A learnt model to train in, or none. Repeatable.")
    ] = None,
    baseline: Annotated[list[str] | None, Option(help="Your present rule: NAME=file.py:rule. Repeatable.")] = None,
    decision_time: Annotated[float | None, Option(help="For a prior: the seconds that a decision may take.")] = None,
    test: Annotated[str | None, Option(help="Another problem of the same kind, for the final score.")] = None,
    top_k: Annotated[int, Option(help="How many of the best policies to save.")] = 3,
    workers: Annotated[str | None, Option(help="A number of processes, or a Ray cluster's address.")] = None,
    horizon: Horizon = None,
    max_episode_steps: Cut = None,
    discount: Discount = 1.0,
    history: Annotated[int, Option(help="How many recent observations a policy sees.")] = 1,
    arg: Arguments = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    action: Action = None,
    reward: Reward = None,
    cost: Cost = None,
    state: State = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    numeric: Numeric = None,
    episode: Episode = None,
    time: Time = None,
    next_state: NextState = None,
    terminated: Terminated = None,
    truncated: Truncated = None,
    propensity: Propensity = None,
    allowed: Allowed = None,
    group: Group = None,
) -> None:
    """Find the best policy within a time limit."""
    from autodo.cli.display import progress_display, show_result
    from autodo.search.folder import given_or_new

    names, started = _names(), now()
    with redirect_stdout(sys.stderr):
        brought = _problem(problem, context.params)
        options: dict[str, Any] = {
            "time_limit": None if time_limit.lower() == "none" else literal(time_limit),
            "search": build(search, names),
            "agents": [build(name, names) for name in _listed(agent)] or None,
            "models": _listed(model) or None,
            "baselines": dict(map(_named_rule, baseline or ())),
            "decision_time": decision_time,
            "workers": int(workers) if workers and workers.removeprefix("-").isdecimal() else workers,
            **{"max_trials": max_trials, "max_steps": max_steps, "test": test, "top_k": top_k, "seed": seed},
        }
    if isinstance(brought, autodo.Log) and isinstance(limit := options["time_limit"], int | float) and limit > 0:
        # Reading a large table is part of the call.
        options["time_limit"] = max(limit - round(now() - started), limit / 2)
    with given_or_new(out, problem) as folder, progress_display() as progress:
        result = autodo.fit(brought, out=folder, progress=progress, **options)
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        show_result(result)


@app.command()
def evaluate(
    context: Context,
    policy: PolicyOrRule,
    problem: Problem,
    episodes: Annotated[int, Option(help="How many episodes to play.")] = 1000,
    horizon: Horizon = None,
    max_episode_steps: Cut = None,
    discount: Discount = 1.0,
    arg: Arguments = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    action: Action = None,
    reward: Reward = None,
    cost: Cost = None,
    state: State = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    numeric: Numeric = None,
    episode: Episode = None,
    time: Time = None,
    next_state: NextState = None,
    terminated: Terminated = None,
    truncated: Truncated = None,
    propensity: Propensity = None,
    allowed: Allowed = None,
    group: Group = None,
) -> None:
    """Estimate what a policy or a rule earns."""
    from autodo.search.result import estimate_json

    with redirect_stdout(sys.stderr):
        candidate, brought = policy_or_rule(policy), _problem(problem, context.params)
        estimate = autodo.evaluate(candidate, brought, episodes, seed)
    basis = "estimated from the log" if isinstance(brought, autodo.Log) else f"over {episodes:,} episodes"
    print(json.dumps(estimate_json(estimate)) if as_json else f"{estimate}, {basis}")


def _problem(problem: str, given: dict[str, Any]) -> Any:
    """`given` holds the command's options by name."""
    if names_prior(problem, given):
        return prior_from(problem, given)
    if names_table(problem, given):
        return log_from(problem, given)
    horizon, cut, discount = given["horizon"], given["max_episode_steps"], given["discount"]
    return simulator_from(problem, horizon, cut, discount, given["arg"], given.get("history", 1))


def _names() -> dict[str, Any]:
    """What an option's value may call."""
    from autodo.agents import BAYES, OFFLINE, REGISTRY, Choice, LogUniform, Uniform, bayes
    from autodo.search import LDS, TPE, Nested, Random

    parts = (bayes.Formula, Choice, LogUniform, Uniform, LDS, TPE, Random, Nested)
    return REGISTRY | OFFLINE | BAYES | {kind.__name__.lower(): kind for kind in parts}


def _listed(texts: list[str] | None) -> list[str]:
    return [name.strip() for text in texts or () for name in ([text] if "(" in text else text.split(","))]


def _named_rule(text: str) -> tuple[str, Any]:
    """NAME=RULE, or a rule alone, which is named as it is written."""
    name, rule = text.split("=", 1) if re.match(r"[^=(:]+=", text) else (text.rpartition(":")[2], text)
    return name, policy_or_rule(rule)
