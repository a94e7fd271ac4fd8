"""Each command reads its options and calls the library function of the same name."""

import json
import os
import re
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import autodo
from autodo.agents import REGISTRY, Choice, LogUniform, Uniform
from autodo.cli.display import progress_display, show_result
from autodo.cli.expressions import build, keywords, literal
from autodo.search import LDS, TPE, Nested, Random
from autodo.search.folder import new_folder
from autodo.search.result import estimate_json

app = typer.Typer(help=autodo.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_NAMES = REGISTRY | {kind.__name__.lower(): kind for kind in (Choice, LogUniform, Uniform, LDS, TPE, Random, Nested)}

Problem = Annotated[str, Argument(help="A Gymnasium id, file.py:Name or module:Name.", show_default=False)]
Horizon = Annotated[str | None, Option(help="The steps after which the task really ends, or 'false' if it never does.")]
Cut = Annotated[int | None, Option(help="Cut episodes after this many steps, without ending the task.")]
Discount = Annotated[float, Option(help="The weight of each next step's reward in a score.")]
Arguments = Annotated[list[str] | None, Option("--arg", help="NAME=VALUE for the simulator. Repeatable.")]
Seed = Annotated[int, Option(help="Seeds every random draw.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def _version(asked: bool) -> None:
    if asked:
        print(autodo.__version__)
        raise typer.Exit


@app.callback()
def _options(version: Annotated[bool, Option("--version", callback=_version, is_eager=True)] = False) -> None:
    pass


@app.command()
def fit(
    problem: Problem,
    time_limit: Annotated[str, Option(help="Seconds for the whole call, or 'none' with --max-trials.")] = "60",
    out: Annotated[Path | None, Option(help="The run folder; an existing run goes on. Default: a new one.")] = None,
    max_trials: Annotated[int | None, Option(help="Start no more trials than this.")] = None,
    search: Annotated[str, Option(help="auto, lds, lds-bo, random, or Nested(...).")] = "auto",
    agent: Annotated[
        list[str] | None, Option("--agent", "--agents", help="ppo, 'PPO(gamma=0.9)' or file.py:Name. Repeatable.")
    ] = None,
    baseline: Annotated[list[str] | None, Option(help="Your present rule: NAME=file.py:rule. Repeatable.")] = None,
    test: Annotated[str | None, Option(help="Another simulator, for the final score.")] = None,
    top_k: Annotated[int, Option(help="How many of the best policies to save.")] = 3,
    workers: Annotated[str | None, Option(help="A number of processes, or a Ray cluster's address.")] = None,
    horizon: Horizon = None,
    max_episode_steps: Cut = None,
    discount: Discount = 1.0,
    history: Annotated[int, Option(help="How many recent observations a policy sees.")] = 1,
    arg: Arguments = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Find the best policy for a simulator within a time limit."""
    with redirect_stdout(sys.stderr):
        simulator = _simulator(problem, horizon, max_episode_steps, discount, arg, history)
        listed = [name for text in agent or () for name in ([text] if "(" in text else text.split(","))]
        options: dict[str, Any] = {
            "time_limit": None if time_limit.lower() == "none" else literal(time_limit),
            "search": build(search, _NAMES),
            "agents": [build(name.strip(), _NAMES) for name in listed] or None,
            "baselines": dict(map(_named_rule, baseline or ())),
            "workers": int(workers) if workers and workers.removeprefix("-").isdecimal() else workers,
            **{"max_trials": max_trials, "test": test, "top_k": top_k, "seed": seed},
        }
    folder = out or new_folder(problem)
    try:
        with progress_display() as progress:
            result = autodo.fit(simulator, out=folder, progress=progress, **options)
    finally:
        if not out:
            with suppress(OSError):
                folder.rmdir()
                folder.parent.rmdir()
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        show_result(result)


@app.command()
def evaluate(
    policy: Annotated[
        str, Argument(help="A policy file, a run folder, or a rule as file.py:Name.", show_default=False)
    ],
    problem: Problem,
    episodes: Annotated[int, Option(help="How many episodes to play.")] = 1000,
    horizon: Horizon = None,
    max_episode_steps: Cut = None,
    discount: Discount = 1.0,
    arg: Arguments = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Estimate what a policy or a rule earns in a simulator."""
    with redirect_stdout(sys.stderr):
        candidate = _policy_or_rule(policy)
        simulator = _simulator(problem, horizon, max_episode_steps, discount, arg)
        estimate = autodo.evaluate(candidate, simulator, episodes, seed)
    print(json.dumps(estimate_json(estimate)) if as_json else f"{estimate}, over {episodes:,} episodes")


def _simulator(
    problem: str, horizon: str | None, cut: int | None, discount: float, arguments: list[str] | None, history: int = 1
) -> autodo.Simulator:
    reading: dict[str, Any] = {"horizon": horizon and literal(horizon), "max_episode_steps": cut, "discount": discount}
    return autodo.Simulator(problem, **reading | {"history": history} | keywords(arguments or []))


def _named_rule(text: str) -> tuple[str, Any]:
    """NAME=RULE, or a rule alone, which is named as it is written."""
    name, rule = text.split("=", 1) if re.match(r"[^=(:]+=", text) else (text.rpartition(":")[2], text)
    return name, _policy_or_rule(rule)


def _policy_or_rule(text: str) -> Any:
    return build(text, {}) if ":" in text and not os.path.exists(text) else autodo.load_policy(text)
