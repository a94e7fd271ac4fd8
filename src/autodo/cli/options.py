"""The command itself, and the options that several of its verbs share. Nothing here is slow to import."""

import os
from typing import Annotated, Any

import typer
from typer import Argument, Option

import autodo
from autodo.cli.expressions import build

app = typer.Typer(help=autodo.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

PolicyOrRule = Annotated[
    str, Argument(help="A policy file, a run folder, or a rule as file.py:Name.", show_default=False)
]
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


def policy_or_rule(text: str) -> Any:
    return build(text, {}) if ":" in text and not os.path.exists(text) else autodo.load_policy(text)
