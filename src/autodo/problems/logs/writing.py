"""Records as a table of (state, action, reward, next state) rows, and that table as a file."""

import gzip
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from autodo.errors import InputError
from autodo.policy.actions import head_slices
from autodo.policy.codec import Codec
from autodo.policy.column_kinds import Category, Number, as_written, folded
from autodo.policy.columns import TableCodec
from autodo.problems.logs.endings import with_ending
from autodo.problems.logs.kinds import are_plain_labels, is_choice
from autodo.problems.logs.records import Records
from autodo.problems.logs.roles import USUAL_NAMES
from autodo.problems.tables.delimited import FORMULA
from autodo.storage import Array, write_whole


def column_names(codec: Codec) -> list[str]:
    return codec.names if isinstance(codec, TableCodec) else [codec.column_name(at) for at in range(codec.size)]


def as_table(records: Records) -> tuple[pl.DataFrame, dict[str, Any]]:
    """The table, and the column options that name all its roles."""
    inputs, table = records.inputs, {}
    states, actions = column_names(inputs.observations), column_names(inputs.actions)
    options: dict[str, Any] = {"state": states, "action": actions}
    taken = {*map(folded, states + actions)}

    def add(role: str, name: str, values: Any) -> str:
        while folded(name) in taken:
            name = f"{name}_{role}"
        taken.add(folded(name))
        table[name] = values
        options.setdefault(role, []).append(name)
        return name

    def reached(column: pl.Series) -> pl.Series:
        return column.gather(pl.Series(records.after).replace(-1, None))

    episodes = np.repeat(np.arange(len(records.lengths)), records.lengths)
    add("episode", "episode", episodes)
    add("time", "step", records.steps)
    if (records.groups != np.arange(len(records.groups))).any():
        add("group", "episode_group", records.groups[episodes])
    seen = _series(inputs.observations, records.states)
    table |= {name: column.gather(records.before) for name, column in zip(states, seen)}
    table |= dict(zip(actions, _series(inputs.actions, records.actions)))
    add("reward", "reward", records.rewards)
    for name, column in zip(states, seen):
        add("next_state", f"next_{name}", reached(column))
    add("terminated", "terminated", records.terminated)
    if records.propensities is not None:
        add("propensity", "propensity", records.propensities)
    for action, lists in _allowed_lists(records, actions).items():
        name = "allowed" if len(actions) == 1 else f"allowed_{action}"
        table[f"next_{add('allowed', name, lists.gather(records.before))}"] = reached(lists)
    return pl.DataFrame(table), options


def read_options(records: Records, table: pl.DataFrame, roles: dict[str, list[str]]) -> dict[str, Any]:
    """What reading the result of `as_table` would not find by itself."""
    usual, actions = {name for names in USUAL_NAMES.values() for name in names} - {"action"}, roles["action"]
    options: dict[str, Any] = (
        {"action": actions} if {folded(it).partition("[")[0] for it in actions} != {"action"} else {}
    )
    misleading = [name for name in map(folded, roles["state"]) if name.startswith("action")]
    if misleading or any(name in usual or "next" in name for name in map(folded, roles["state"] + actions)):
        options = {role: names for role, names in roles.items() if names}
    for codec in (records.inputs.observations, records.inputs.actions):
        kinds = [it.description["kind"] for it in codec.columns] if isinstance(codec, TableCodec) else codec.kinds
        for name, kind in zip(column_names(codec), kinds):
            cells = table.get_column(name).alias("")
            choice = name in actions and is_choice(name, cells)
            if kind == "category" and not (choice or are_plain_labels(cells)):
                options.setdefault("categorical", []).append(name)
            elif kind == "number" and choice:
                options.setdefault("numeric", []).append(name)
    options = {role: names[0] if len(names) == 1 else names for role, names in options.items()}
    unaided = with_ending(records, None)[0]
    if (unaided.ending, unaided.length) != (records.ending, records.length):
        options["horizon"] = records.ending == "horizon" and records.length
    return options | {name: value for name in ("discount", "history") if (value := getattr(records, name)) != 1}


def _series(codec: Codec, rows: Array) -> list[pl.Series]:
    if not isinstance(codec, TableCodec):
        return [_numbers(rows[:, at]) for at in range(codec.size)]
    series = []
    for column, place in zip(codec.columns, codec.places):
        if isinstance(column, Category):
            series.append(pl.Series(column.labels, strict=False).gather(rows[:, place.start].astype(int)))
        elif isinstance(column, Number) and column.fill is None:
            series.append(_numbers(rows[:, place.start]))
        else:
            series.append(pl.Series(column.values(rows[:, place]), strict=False))
    return series


def _numbers(numbers: Array) -> pl.Series:
    if (numbers == np.rint(numbers)).all() and np.abs(numbers).max() < 2**53:
        return pl.Series(numbers.astype(np.int64))
    return pl.Series(as_written(numbers) if numbers.dtype == np.float32 else numbers)


def _allowed_lists(records: Records, names: list[str]) -> dict[str, pl.Series]:
    """For each discrete action, each state's open labels as JSON."""
    actions, lists = records.inputs.actions, {}
    for at, head in zip(np.flatnonzero(actions.kinds != "number"), head_slices(actions.heads)):
        if records.allowed is not None:
            labels = list(range(int(actions.low[at]), int(actions.high[at]) + 1))
            labels = actions.columns[at].description["labels"] if isinstance(actions, TableCodec) else labels
            distinct, which = np.unique(records.allowed[:, head], axis=0, return_inverse=True)
            texts = [json.dumps([labels[it] for it in np.flatnonzero(flags)], ensure_ascii=False) for flags in distinct]
            lists[names[at]] = pl.Series(texts).gather(which.ravel())
    return lists


def write_table(table: pl.DataFrame, path: Path) -> None:
    name, buffer = path.name.lower(), io.BytesIO()
    if name.endswith((".parquet", ".pq")):
        table.write_parquet(buffer)
    else:
        check_writable(path)
        names = _as_text(pl.Series(table.columns, dtype=pl.String))
        cells = (_as_text(it.alias("")) if it.dtype == pl.String else it for it in table)
        pl.DataFrame(dict(zip(names, cells))).write_csv(buffer, separator="\t" if ".tsv" in name else ",")
    content = buffer.getvalue()
    write_whole(path, gzip.compress(content, compresslevel=3, mtime=0) if name.endswith(".gz") else content)


def check_writable(path: Path) -> None:
    if not path.name.lower().endswith((".parquet", ".pq", ".csv", ".tsv", ".csv.gz", ".tsv.gz")):
        raise InputError(f"Cannot save a log as {path}. End the name in .parquet, .csv, .tsv, .csv.gz or .tsv.gz.")


def _as_text(cells: pl.Series) -> pl.Series:
    """A spreadsheet would run a cell that looks like a formula. Reading takes the apostrophe off again."""
    return cells.str.replace(f"^({FORMULA})", "'$1")
