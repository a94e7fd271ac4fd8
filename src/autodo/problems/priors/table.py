"""A prior written as a table, with a row for each transition that can happen."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from autodo.errors import InputError
from autodo.policy.column_kinds import folded
from autodo.problems.priors.parts import Parts, check_size
from autodo.problems.tables import read_table
from autodo.storage import Array
from autodo.tabular.labels import Labels
from autodo.tabular.model import Entries

_COLUMNS = ("state", "action", "next state", "count", "reward")


def _columns(names: Iterable[str]) -> dict[str, str]:
    """By the role that a name spells, whatever its case and separators."""
    spelt = {folded(name): name for name in names}
    return {role: spelt[key] for role in (*_COLUMNS, "cost") if (key := folded(role)) in spelt}


def holds_prior(source: Any) -> bool:
    """Whether a table has a prior's five columns and no others."""
    try:
        names = read_table(source).columns
    except InputError:
        return False
    return len(names) == len(roles := _columns(names)) == len(_COLUMNS) and set(_COLUMNS[:-1]) <= set(roles)


def from_table(source: Any) -> Parts:
    """States are numbered as they first appear. A transition with no row pays its state and action's mean reward."""
    table = read_table(source)
    names = _columns(table.columns)
    sign, names["reward"] = (
        (-1, names["cost"]) if "cost" in names and "reward" not in names else (1, names.get("reward", ""))
    )
    if missing := [role for role in _COLUMNS if not names.get(role)]:
        raise InputError(
            f"The table has no column {missing[0]!r}. A prior needs {', '.join(_COLUMNS)} (or cost); "
            f"this has {', '.join(table.columns):.300}."
        )
    if table.is_empty():
        raise InputError("The table has no rows.")
    state, action, successor, count, reward = (_filled(table[names[role]]) for role in _COLUMNS)
    if state.dtype != successor.dtype and not (state.dtype.is_numeric() and successor.dtype.is_numeric()):
        state, successor = state.cast(str), successor.cast(str)
    states, numbers = _numbered([*_plain(state), *_plain(successor)], "state")
    actions, chosen = _numbered(_plain(action), "action")
    check_size(len(states), len(actions), len(table))
    rows = numbers[: len(table)] * len(actions) + chosen
    keys, counts, rewards = rows * len(states) + numbers[len(table) :], _amounts(count), sign * _amounts(reward)
    order, size = np.argsort(keys, kind="stable"), len(states) * len(actions)
    weights = np.where(np.isfinite(counts), np.abs(counts), 0)
    usual = np.bincount(rows, weights * np.nan_to_num(rewards), size) / np.maximum(
        np.bincount(rows, weights, size), 1e-300
    )
    tables = Entries(keys[order], counts[order]), Entries(keys[order], rewards[order])
    parts = Parts(states, actions, *tables, usual, {"start": states.values[numbers[0]]})
    if (twice := np.flatnonzero(np.diff(keys[order]) == 0)).size:
        first, second = order[twice[0] : twice[0] + 2]
        raise InputError(f"Rows {first + 1} and {second + 1} are both for {parts.place(keys[first])}. Merge them.")
    return parts


def _filled(column: pl.Series) -> pl.Series:
    if column.null_count():
        raise InputError(f"{column.name!r} is blank in row {column.is_null().arg_true()[0] + 1}. Fill it in.")
    return column


def _plain(column: pl.Series) -> list[Any]:
    if column.dtype.is_float() and (column.is_finite() & (column % 1 == 0) & (column.abs() < 2**53)).all():
        column = column.cast(int)
    return (column if column.dtype.is_numeric() or column.dtype == pl.Boolean else column.cast(str)).to_list()


def _numbered(values: list[Any], what: str) -> tuple[Labels, Array]:
    distinct = list(dict.fromkeys(values))
    numbers = {value: at for at, value in enumerate(distinct if isinstance(values[0], str) else sorted(distinct))}
    return Labels(numbers, what), np.array([numbers[value] for value in values], np.int64)


def _amounts(column: pl.Series) -> Array:
    if not column.dtype.is_numeric():
        bad = column.cast(str).cast(float, strict=False).is_null().arg_max() or 0
        raise InputError(f"{column.name!r} is {column[bad]!r:.80} in row {bad + 1}. It must be a number.")
    return column.cast(float).to_numpy()
