"""From a command's argument and options to a simulator, a log or a prior."""

import inspect
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

import autodo
from autodo.cli.expressions import keywords, literal
from autodo.errors import InputError

# A log is not read twice to learn that it is no prior.
_LARGEST_TABLE_TO_LOOK_INTO = 2**26
_SEVERAL = "Repeatable."
_COLUMNS = {
    "action": "What was decided. Repeatable.",
    "reward": "What came of it; more is better. Repeatable.",
    "cost": "What came of it; less is better. Repeatable.",
    "state": "What was known when deciding. Default: all other columns. Repeatable.",
    "ignore": "Leave out. Repeatable.",
    "categorical": "Numbers that are labels. Repeatable.",
    "numeric": "Numbers that are amounts. Repeatable.",
    "episode": "Which episode a row belongs to. Repeatable.",
    "time": "The order of rows within an episode.",
    "next_state": "The state that followed, one for each state column. Repeatable.",
    "terminated": "Marks a real ending.",
    "truncated": "Marks a cut in a task that goes on.",
    "propensity": "The probability with which the action was taken.",
    "allowed": "Lists the actions that were open.",
    "group": "Who owns several episodes, such as a patient or a shop.",
}


def with_column_options(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads a command's signature, in which these options take the place of `**columns`."""
    signature = inspect.signature(command)
    *parameters, _ = signature.parameters.values()
    for name, meaning in _COLUMNS.items():
        kind: Any = list[str] | None if meaning.endswith(_SEVERAL) else str | None
        option: Any = Annotated[kind, Option(help=meaning, rich_help_panel="Columns of a table", metavar="COLUMN")]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option))
    vars(command)["__signature__"] = signature.replace(parameters=parameters)
    return command


def problem_from(problem: str, given: dict[str, Any]) -> Any:
    """`given` holds the command's options by name."""
    if names_prior(problem, given):
        return prior_from(problem, given)
    if names_table(problem, given):
        return log_from(problem, given)
    horizon, cut, discount = given["horizon"], given["max_episode_steps"], given["discount"]
    return simulator_from(problem, horizon, cut, discount, given["arg"], given.get("history", 1))


def simulator_from(
    problem: str, horizon: str | None, cut: int | None, discount: float, arguments: list[str] | None, history: int = 1
) -> "autodo.Simulator":
    reading: dict[str, Any] = {"horizon": horizon and literal(horizon), "max_episode_steps": cut, "discount": discount}
    return autodo.Simulator(problem, **reading | {"history": history} | keywords(arguments or []))


def names_table(problem: str, given: dict[str, Any]) -> bool:
    """A table's file, a local Minari dataset, or anything that comes with options for columns."""
    from autodo.problems.logs.episodes import is_local_minari
    from autodo.problems.logs.roles import OPTIONS
    from autodo.problems.tables import SUFFIXES

    return problem.lower().endswith(SUFFIXES) or any(map(given.get, OPTIONS)) or is_local_minari(problem)


def log_from(problem: str, given: dict[str, Any]) -> "autodo.Log":
    from autodo.problems.logs.roles import OPTIONS

    for option in ("max_episode_steps", "arg"):
        if given.get(option):
            raise InputError(f"--{option.replace('_', '-')} is for a simulator, and {problem} is a table.")
    horizon = literal(given["horizon"]) if given.get("horizon") else None
    reading = {name: given[name] for name in ("discount", "history") if name in given}
    columns: dict[str, Any] = {option: given.get(option) or None for option in OPTIONS}
    log = autodo.Log.read(problem, horizon=horizon, **reading, **columns)
    print(*log.summary["notes"], sep="\n", file=sys.stderr)
    return log


def names_prior(problem: str, given: dict[str, Any]) -> bool:
    """A prior's file, a named prior, or a table with a prior's five columns. `given` holds the options by name."""
    from autodo.problems.logs.roles import OPTIONS
    from autodo.problems.priors import prior, table
    from autodo.problems.tables import SUFFIXES

    if any(given.get(option) for option in OPTIONS):
        return False
    if problem.lower().endswith(SUFFIXES) and os.path.isfile(problem):
        return os.path.getsize(problem) <= _LARGEST_TABLE_TO_LOOK_INTO and table.holds_prior(problem)
    return prior.names_prior(problem) or prior.known_name(problem) is not None


def prior_from(problem: str, given: dict[str, Any]) -> Any:
    """The option --discount is 1 unless it was given, and a prior then keeps its own."""
    from autodo.problems.priors.prior import as_prior

    for option, unset in (("max_episode_steps", None), ("history", 1)):
        if given.get(option, unset) != unset:
            raise InputError(f"--{option.replace('_', '-')} does not apply to a prior. Leave it out.")
    discount, horizon = given["discount"], given["horizon"]
    options = {"discount": None if discount == 1 else discount, "horizon": horizon and literal(horizon)}
    return as_prior(problem, **options | keywords(list(given["arg"] or [])))
