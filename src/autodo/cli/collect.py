"""`collect`, which writes a table of past decisions."""

import json
import os
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import autodo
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
from autodo.cli.problems import simulator_from
from autodo.errors import InputError


@app.command()
def collect(
    policy: PolicyOrRule,
    simulator: Annotated[str, Argument(help="A Gymnasium id, file.py:Name or module:Name.", show_default=False)],
    out: Annotated[Path, Option(help="The table to write: .parquet, .csv, .tsv, .csv.gz or .tsv.gz.")],
    episodes: Annotated[int, Option(help="How many episodes to play.")] = 10_000,
    epsilon: Annotated[float, Option(help="The share of actions that are random instead.")] = 0.1,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the table if it exists.")] = False,
    horizon: Horizon = None,
    max_episode_steps: Cut = None,
    discount: Discount = 1.0,
    arg: Arguments = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Write a table of a policy's or a rule's decisions in a simulator."""
    from autodo.problems.logs.writing import check_writable

    check_writable(out)
    if os.path.lexists(out) and not overwrite:
        raise InputError(f"{out} exists. Name another file, or add --overwrite.")
    with redirect_stdout(sys.stderr):
        player, problem = policy_or_rule(policy), simulator_from(simulator, horizon, max_episode_steps, discount, arg)
        log = autodo.collect(player, problem, episodes, epsilon, seed)
    options = log.save(out)
    if as_json:
        print(json.dumps(log.summary | {"out": str(out), "read_options": options}))
        return
    words = ["autodo", "fit", str(out)]
    for option, values in options.items():
        for value in values if isinstance(values, list) else [values]:
            words += [f"--{option.replace('_', '-')}", str(value)]
    print(*log.summary["notes"], f"To learn from it: {shlex.join(words)}", sep="\n")
