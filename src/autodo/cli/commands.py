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
from autodo.cli.expressions import build, callables, listed, literal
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
)
from autodo.cli.problems import problem_from, with_column_options
from autodo.clock import now

Problem = Annotated[
    str,
    Argument(help="A Gymnasium id, file.py:Name, module:Name, a table of decisions, or a prior.", show_default=False),
]


@app.command()
@with_column_options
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
    **columns: Any,
) -> None:
    """Find the best policy within a time limit."""
    from autodo.cli.display import progress_display, show_result
    from autodo.search.folder import given_or_new

    names, started = callables(), now()
    with redirect_stdout(sys.stderr):
        brought = problem_from(problem, context.params)
        options: dict[str, Any] = {
            "time_limit": None if time_limit.lower() == "none" else literal(time_limit),
            "search": build(search, names),
            "agents": [build(name, names) for name in listed(agent)] or None,
            "models": listed(model) or None,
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
@with_column_options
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
    **columns: Any,
) -> None:
    """Estimate what a policy or a rule earns."""
    from autodo.search.result import estimate_json

    with redirect_stdout(sys.stderr):
        candidate, brought = policy_or_rule(policy), problem_from(problem, context.params)
        estimate = autodo.evaluate(candidate, brought, episodes, seed)
    basis = "estimated from the log" if isinstance(brought, autodo.Log) else f"over {episodes:,} episodes"
    print(json.dumps(estimate_json(estimate)) if as_json else f"{estimate}, {basis}")


def _named_rule(text: str) -> tuple[str, Any]:
    """NAME=RULE, or a rule alone, which is named as it is written."""
    name, rule = text.split("=", 1) if re.match(r"[^=(:]+=", text) else (text.rpartition(":")[2], text)
    return name, policy_or_rule(rule)
