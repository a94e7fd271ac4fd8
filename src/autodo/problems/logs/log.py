"""A table of past decisions, with how it was understood."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from autodo.errors import InputError, as_path, positive_number, whole_number
from autodo.policy.column_kinds import listed
from autodo.problems.logs.alike import reader_alike, records_alike
from autodo.problems.logs.arrays import array_options, with_array_spaces
from autodo.problems.logs.endings import with_ending
from autodo.problems.logs.episodes import is_minari, read_minari
from autodo.problems.logs.reader import Reader, sheet_from
from autodo.problems.logs.records import Records
from autodo.problems.logs.roles import OPTIONS
from autodo.problems.logs.summary import summarise
from autodo.problems.logs.writing import as_table, read_options, write_table
from autodo.problems.simulator import LONGEST_EPISODE, LONGEST_HISTORY

Names = str | Sequence[str] | None


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """`summary` is plain JSON; its "notes" say in sentences what was understood and what was flagged."""

    name: str
    records: Records
    summary: dict[str, Any]
    # As the user gave it: steps, False or None.
    given_horizon: int | None = field(default=None, kw_only=True)

    @classmethod
    def read(
        cls,
        path_or_frame: Any,
        *,
        action: Names = None,
        reward: Names = None,
        cost: Names = None,
        state: Names = None,
        ignore: Names = None,
        categorical: Names = None,
        numeric: Names = None,
        episode: Names = None,
        time: str | None = None,
        next_state: Names = None,
        terminated: str | None = None,
        truncated: str | None = None,
        propensity: str | None = None,
        allowed: Names = None,
        group: Names = None,
        horizon: int | None = None,
        discount: float = 1.0,
        history: int = 1,
    ) -> Self:
        """Read a CSV, TSV, Parquet or xlsx file, a DataFrame, a dict of arrays, or a Minari dataset or its id.

        The options up to `group` name columns; those with usual names are found without. `state` is what was known
        when deciding: by default every other column, except ids, free text and what gives away the future.
        `categorical` and `numeric` say whether numbers are labels or amounts. `horizon` is the number of decisions
        after which the task really ends: 1 for rows that stand alone, and `False` if it never does.
        """
        given = locals()
        options = {option: given[option] for option in OPTIONS}
        if horizon is not None and horizon is not False:
            horizon = whole_number("horizon", horizon, most=LONGEST_EPISODE)
        discount = positive_number("discount", discount, most=1)
        history = whole_number("history", history, most=LONGEST_HISTORY)
        name, reader = _name_of(path_or_frame), None
        if is_minari(path_or_frame):
            if named := [option for option, names in options.items() if names is not None]:
                raise InputError(f"A Minari dataset has no columns to name. Leave out {named[0]}=.")
            name, records = read_minari(path_or_frame)
        else:
            options = array_options(path_or_frame, options)
            reader = Reader(sheet_from(path_or_frame, options), options, horizon)
            records = with_array_spaces(reader.records(), path_or_frame)
        return cls.of(name, replace(records, discount=discount, history=history), horizon, [], reader)

    @classmethod
    def of(
        cls, name: str, records: Records, horizon: int | None, notes: list[str], reader: Reader | None = None
    ) -> Self:
        """From records whose ending is still to be settled."""
        records, ending = with_ending(records, horizon)
        return cls(name, records, summarise(records, [*notes, ending], reader), given_horizon=horizon)

    def read_alike(self, other: Any) -> "Log":
        """Another log, or anything that `read` takes, in this log's columns, labels, horizon and discount."""
        ours = self.records
        horizon = ours.length if ours.ending == "horizon" else self.given_horizon
        if is_minari(other):
            other = Log.read(other, horizon=horizon)
        name, reader = other.name if isinstance(other, Log) else _name_of(other), None
        if isinstance(other, Log) and _layouts(other.records) == _layouts(ours):
            records = other.records
        else:
            source, roles = as_table(other.records) if isinstance(other, Log) else (other, self.summary["roles"])
            reader = reader_alike(source, roles, ours, self.given_horizon)
            records = records_alike(reader, ours)
        if ours.allowed is not None and records.allowed is None:
            raise InputError(f"{self.name} says which actions were allowed, and {name} must too.")
        alike = {part: getattr(ours, part) for part in ("observation", "action", "discount", "history")}
        records = replace(records, **alike)
        if ours.ending != "horizon" and with_ending(records, horizon)[0].ending == "horizon":
            horizon = False
        return Log.of(name, records, horizon, [], reader)

    def fingerprint(self) -> str:
        """A hash of the decisions and of how they were read."""
        plain, arrays = self.records.parts()
        digest = hashlib.sha256(json.dumps([plain, list(arrays)], sort_keys=True).encode())
        for array in arrays.values():
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def to_frame(self) -> pl.DataFrame:
        """A row for each decision: episode, step, state, action, reward, next state, and whether it ended there."""
        return as_table(self.records)[0]

    def save(self, path: str | os.PathLike[str]) -> dict[str, Any]:
        """Write `to_frame()` as Parquet, CSV or TSV. Returns the options, often none, with which `read` restores it."""
        table, roles = as_table(self.records)
        write_table(table, as_path("The log's file", path))
        return read_options(self.records, table, roles)

    def __repr__(self) -> str:
        facts = self.summary
        return (
            f"Log({self.name}: {facts['rows']:,} decisions in {facts['episodes']:,} episodes, "
            f"ending={facts['ending']!r}, action=[{listed(list(facts['action']))}], "
            f"state=[{listed(list(facts['state']))}])"
        )


def _name_of(source: Any) -> str:
    return Path(source).name if isinstance(source, str | os.PathLike) else "table"


def _layouts(records: Records) -> list[Any]:
    return [records.inputs.observations.layout, records.inputs.actions.layout]
