"""`act`, `export`, `serve` and `report`: from a run folder to a decision in use."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import autodo
from autodo.cli.options import Seed, app
from autodo.errors import InputError

PolicyFile = Annotated[Path, Argument(help="A policy file, or a run folder.", show_default=False)]


@app.command()
def act(
    policy: PolicyFile,
    table: Annotated[
        Path, Argument(help="A CSV, TSV, Parquet or xlsx file with a row a decision.", show_default=False)
    ],
    out: Annotated[Path | None, Option(help="A new CSV, TSV or Parquet file. Default: standard output.")] = None,
    step: Annotated[str | None, Option(help="The column that counts steps from 0, or one step for all rows.")] = None,
    mask: Annotated[str | None, Option("--mask", "--allowed", help="The column of allowed actions.")] = None,
    episode: Annotated[str | None, Option(help="The column that names each row's episode; rows are in order.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace --out if it exists.")] = False,
    seed: Seed = 0,
) -> None:
    """Add the recommended actions to a copy of a table."""
    from autodo.cli.advice import advise
    from autodo.cli.sheets import check_destination, write_beside

    check_destination(table, out, overwrite)
    write_beside(table, advise(autodo.load_policy(policy), table, step, mask, episode, seed), out)


@app.command()
def export(
    policy: PolicyFile,
    out: Annotated[Path | None, Option(help="The ONNX file. Default: beside the policy, ending in .onnx.")] = None,
) -> None:
    """Write a policy as an ONNX file, checked in onnxruntime."""
    from autodo.policy.files import policy_file

    loaded, file = autodo.load_policy(policy), policy_file(policy)
    out = out or file.with_suffix(".onnx")
    if out.exists() and out.samefile(file):
        raise InputError(f"{out} is the policy itself. Give --out another name, ending in .onnx.")
    loaded.export_onnx(out)
    print(out)


@app.command()
def serve(
    policy: PolicyFile,
    host: Annotated[str, Option(help="The address to listen on. The server has no authentication.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port; 0 takes any that is free.")] = 8000,
    state: Annotated[
        Path | None, Option(help="Where an adaptive policy keeps what it learns. Default: beside the policy.")
    ] = None,
) -> None:
    """Answer HTTP requests with a policy's actions."""
    from autodo.lazy import with_extra

    with_extra("autodo.serve", "serve").serve(policy, host, port, state)


@app.command()
def report(
    run: Annotated[Path, Argument(help="A run folder, finished or not.", show_default=False)],
    out: Annotated[Path | None, Option(help="The page. Default: report.html in the run folder.")] = None,
) -> None:
    """Write a run's report as one self-contained page."""
    from autodo.search.folder import REPORT

    print(autodo.load_run(run).report(out or run / REPORT))
