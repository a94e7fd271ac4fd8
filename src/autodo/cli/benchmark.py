"""`benchmark`, which compares agents on a prior."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import autodo
from autodo.cli.expressions import build, callables, listed, literal
from autodo.cli.options import AsJson, Seed, app
from autodo.errors import positive_number


@app.command()
def benchmark(
    prior: Annotated[str, Argument(help="What the agents believe: a prior's file, or a name such as GC.")],
    test: Annotated[str | None, Option(help="What the MDPs are drawn from. Default: the prior.")] = None,
    agent: Annotated[
        list[str] | None, Option("--agent", "--agents", help="beb, 'BEB(beta=2)' or file.py:Name. Repeatable.")
    ] = None,
    mdps: Annotated[int, Option(help="How many MDPs every agent is tested on.")] = 500,
    tune_on: Annotated[str, Option(help="Where settings are picked: prior or test.")] = "prior",
    tuning_mdps: Annotated[int | None, Option(help="How many other MDPs they are picked on. Default: as many.")] = None,
    offline_time: Annotated[float | None, Option(help="Show agents that train within these seconds.")] = None,
    decision_time: Annotated[float | None, Option(help="Show agents that decide within these seconds.")] = None,
    discount: Annotated[float | None, Option(help="Default: the prior's own, or 0.95.")] = None,
    horizon: Annotated[int | None, Option(help="The steps of a try. Default: from the discount.")] = None,
    out: Annotated[
        Path | None, Option(help="The folder for results; an existing one goes on. Default: a new one.")
    ] = None,
    workers: Annotated[str | None, Option(help="A number of processes, or a Ray cluster's address.")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Compare Bayesian agents on the same MDPs, with their offline and online times."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
    from rich.table import Table

    from autodo.problems.priors.prior import as_prior
    from autodo.search.folder import given_or_new

    bounds = [
        None if bound is None else positive_number(name, bound)
        for name, bound in (("--offline-time", offline_time), ("--decision-time", decision_time))
    ]
    with redirect_stdout(sys.stderr):
        believed = as_prior(prior, discount=discount, horizon=horizon)
        truth = test and as_prior(test, discount=believed.discount, horizon=horizon)
        agents = [build(name, callables()) for name in listed(agent)] or None
        options: dict[str, Any] = {"mdps": mdps, "tune_on": tune_on, "tuning_mdps": tuning_mdps, "seed": seed}
        options |= {"agents": agents, "workers": workers and literal(workers)}
    columns = MofNCompleteColumn(), TimeElapsedColumn()
    bar = Progress(TextColumn("Configurations"), *columns, console=Console(stderr=True), transient=True)
    with given_or_new(out, f"benchmark-{believed.name}") as folder, bar:
        task = bar.add_task("")
        options["progress"] = lambda done, total: bar.update(task, completed=done, total=total)
        result = autodo.benchmark(believed, truth, out=folder, **options)
    if as_json:
        print(json.dumps(result.to_dict(*bounds) | {"out": str(folder)}))
        return
    header, *rows = result.cells(*bounds)
    table, console = Table(*header, box=None, pad_edge=False), Console(markup=False, highlight=False, emoji=False)
    for row in rows:
        table.add_row(*row)
    console.print(table)
    console.print(f"\n{result.caption}\nThe tables and the map of winners are in {folder}.", soft_wrap=True)
