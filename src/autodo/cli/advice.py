"""A policy's action for each row of a table."""

import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from autodo.errors import InputError, whole_number
from autodo.policy.codec import Codec
from autodo.policy.column_kinds import Category, folded, listed
from autodo.policy.columns import TableCodec, labels_in
from autodo.policy.names import name_of
from autodo.policy.policy import Policy
from autodo.problems.tables import read_table
from autodo.storage import Array

Columns = dict[str, pl.Series]
_USUAL_MASKS = ("allowed", "mask")


def advise(policy: Any, path: Path, step: str | None, mask: str | None, episode: str | None, seed: int) -> Columns:
    """The action columns, by name. `step`, `mask` and `episode` name columns."""
    seed = whole_number("seed", seed, least=0)
    table = read_table(path, text=[*_text_columns(policy), *([mask] if mask else _USUAL_MASKS)])
    if not isinstance(policy, Policy):
        return _adaptive(policy, table, mask, seed)
    inputs = policy.inputs
    if policy.needs_mask and not policy.mask_columns:
        mask = mask or _usual(table, _USUAL_MASKS, "the allowed actions: name their column with --mask")
    episodes = _column(table, episode) if episode else None
    steps = _steps(table, step, episodes) if policy.needs_step else None
    rows = _rows(inputs.observations, table, [step or "step", mask, episode])
    masks: Any = rows[:, policy.mask_columns] if policy.mask_columns else None
    if mask:
        cells = _column(table, mask).to_list()
        masks = cells if isinstance(inputs.actions, TableCodec) else [_flags(cell) for cell in cells]
    if policy.mode in ("sampled", "uniform"):
        print("This policy draws its actions at random. Another --seed gives other draws.", file=sys.stderr)
    if inputs.history == 1:
        actions = policy.act_rows(rows, steps, masks, np.random.default_rng(seed))
    else:
        actions = _in_order(policy, table, rows, episodes, steps, masks, seed)
    if isinstance(inputs.actions, TableCodec):
        return {name: pl.Series(cells, strict=False) for name, cells in inputs.actions.by_column(actions).items()}
    types = [field.dtype for field in inputs.actions.fields for _ in range(field.columns.start, field.columns.stop)]
    return {name_of(inputs.actions, at): pl.Series(actions[:, at].astype(dtype)) for at, dtype in enumerate(types)}


def _text_columns(policy: Any) -> list[str]:
    """Those whose labels are text, however like numbers they look."""
    codec = policy.inputs.observations if isinstance(policy, Policy) else None
    columns = codec.columns if isinstance(codec, TableCodec) else []
    return [
        it.name for it in columns if isinstance(it, Category) and any(isinstance(label, str) for label in it.labels)
    ]


def _find(table: pl.DataFrame, name: str) -> str | None:
    return name if name in table.columns else next((it for it in table.columns if folded(it) == folded(name)), None)


def _column(table: pl.DataFrame, name: str) -> pl.Series:
    if (found := _find(table, name)) is None:
        raise InputError(f"The column {name!r} is missing; the table has {listed(table.columns)}.")
    return table.get_column(found)


def _usual(table: pl.DataFrame, names: tuple[str, ...], need: str) -> str:
    if found := next(filter(None, (_find(table, name) for name in names)), None):
        return found
    raise InputError(f"This policy needs {need}.")


def _numbers(column: pl.Series) -> Array:
    numbers = column.cast(pl.Float64, strict=False) if not column.dtype.is_nested() else None
    if numbers is None or column.dtype.is_temporal() or numbers.has_nulls():
        row = 0 if numbers is None else numbers.is_null().arg_max() or 0
        raise InputError(f"{column.name!r} is {column[row]!r:.80} in row {row}; it must be a number.")
    return numbers.to_numpy()


def _steps(table: pl.DataFrame, step: str | None, episodes: pl.Series | None) -> Array:
    if step and step.isdecimal() and step not in table.columns:
        return np.full(len(table), float(step))
    if step is None and episodes is not None and not _find(table, "step"):
        return episodes.to_frame("of").select(pl.int_range(pl.len()).over("of")).to_series().to_numpy()
    need = "the step number: give --step a column or a number, or give --episode to count each episode's rows"
    return _numbers(_column(table, step or _usual(table, ("step",), need)))


def _rows(codec: Codec, table: pl.DataFrame, used: list[str | None]) -> Array:
    if isinstance(codec, TableCodec):
        return codec.flatten_batch(table)
    names = [name_of(codec, at) for at in range(codec.size)]
    others = [name for name in table.columns if name not in {_find(table, it) for it in used if it}]
    if codec.is_one_array and len(others) == codec.size and not any(_find(table, name) for name in names):
        print(f"Taking {listed(others)} as the observation, in that order.", file=sys.stderr)
        names = others
    return np.column_stack([_numbers(_column(table, name)) for name in names])


def _flags(cell: Any) -> Any:
    """Text such as "1 0 1" or "[true, false]". Anything else is left for the policy to refuse."""
    words = re.findall(r"[^\s,;|\[\]]+", cell.lower()) if isinstance(cell, str) else []
    return [word in ("1", "true") for word in words] if words and {*words} <= {"0", "1", "true", "false"} else cell


def _in_order(
    policy: Policy, table: pl.DataFrame, rows: Array, episodes: Any, steps: Any, masks: Any, seed: int
) -> Array:
    """Where the table says what was really done in a row, later rows follow from that and not from the advice."""
    inputs, codec = policy.inputs, policy.inputs.actions
    if episodes is None:
        raise InputError(
            f"This policy uses the last {inputs.history} rows of an episode: name its column with --episode."
        )
    names = [name_of(codec, at) for at in range(codec.size)]
    done = table.select(_column(table, it).alias(it) for it in names) if all(_find(table, it) for it in names) else None
    actions, rng = np.empty((len(rows), codec.size)), np.random.default_rng(seed)
    last: dict[Any, tuple[Array, Array]] = {}
    for at, episode in enumerate(episodes.to_list()):
        try:
            row = rows[at : at + 1]
            situation = inputs.advance(*last[episode], row) if episode in last else inputs.begin(row)
            situation[:, -1] = 0 if steps is None else steps[at]
            mask = policy.checked_mask(None if masks is None else masks[at], None)
            actions[at] = taken = policy.checked_decision(situation, mask, rng)
            if done is not None and None not in done.row(at):
                taken = codec.legal_rows(_rows(codec, done[at], []))
            last[episode] = situation, taken
        except InputError as error:
            raise InputError(f"Row {at}: {error}") from None
    return actions


def _adaptive(policy: Any, table: pl.DataFrame, mask: str | None, seed: int) -> Columns:
    """Every row is decided from what the policy knows now, and it learns nothing from them."""
    if isinstance(example := policy.states[0], dict):
        states = pl.DataFrame({name: _column(table, name) for name in example}).to_dicts()
    else:
        states = (table.to_series() if table.width == 1 else _column(table, "state")).to_list()
    labels = Category({"name": "action", "parts": ["index"], "labels": list(map(str, policy.actions))})
    masks = [labels_in(labels, cell) for cell in _column(table, mask).to_list()] if mask else None
    policy.start(seed)
    actions = policy.act_batch(states, mask=masks).tolist()
    if actions and isinstance(actions[0], dict):
        return pl.DataFrame(actions).to_dict()
    return {"action": pl.Series(actions, strict=False)}
