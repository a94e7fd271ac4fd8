"""A second table, such as one for the final score, read in the columns and labels of a first."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from autodo.errors import InputError
from autodo.policy.codec import Codec, Description
from autodo.policy.column_kinds import Category
from autodo.policy.columns import TableCodec
from autodo.problems.logs.arrays import array_options
from autodo.problems.logs.reader import Reader, sheet_from
from autodo.problems.logs.records import Records
from autodo.problems.logs.roles import OPTIONS
from autodo.problems.logs.writing import column_names


def reader_alike(source: Any, roles: Mapping[str, list[str]], ours: Records, horizon: int | None) -> Reader:
    """A role whose columns the table lacks is looked for by its usual name, as a saved log has them."""
    options: dict[str, Any] = dict.fromkeys(OPTIONS) | dict(roles)
    sheet = sheet_from(source, options)
    for name in {name.rpartition("[")[0] for names in roles.values() for name in names}:
        sheet.spread(name)
    options = {role: its if its and all(map(sheet.find, its)) else None for role, its in options.items()}
    options["ignore"] = [name for name in roles.get("ignore", ()) if sheet.find(name)]
    codecs, labelled = {"state": ours.inputs.observations, "action": ours.inputs.actions}, []
    for role, codec in codecs.items():
        if not (missing := [name for name in column_names(codec) if not sheet.find(name)]):
            options[role] = column_names(codec)
        if isinstance(codec, TableCodec):
            if missing:
                raise InputError(f"The test log has no column {missing[0]!r}, which the log learnt from has.")
            labelled += [column.name for column in codec.columns if isinstance(column, Category)]
    # Labels are matched to the first table's, and so must stay as they are written.
    options["categorical"] = labelled or None
    if options["next_state"] and len(options["next_state"]) != len(options["state"] or ()):
        options["next_state"] = None
    reader = Reader(sheet, array_options(source, options), horizon, screens=False)
    if not column_names(codecs["state"]):
        reader.roles.state = []
    for role, codec in codecs.items():
        if (found := len(getattr(reader.roles, role))) != (wanted := len(column_names(codec))):
            raise InputError(f"The test log has {found} {role} columns, and the log learnt from has {wanted}.")
    return reader


def records_alike(reader: Reader, ours: Records) -> Records:
    """A space is read through plain columns that lay out a row just as it does."""
    states, actions = ours.inputs.observations, ours.inputs.actions
    records = reader.records(_as_columns(states, labelled=False), _as_columns(actions, labelled=True))
    if states.has_categories and not isinstance(states, TableCodec):
        states.refuse(records.states, states.unknown_categories(records.states), "its values are {low:g} to {high:g}")
    return replace(records, actions=records.actions + np.where(actions.kinds == "number", 0, actions.low))


def _as_columns(codec: Codec, labelled: bool) -> Description:
    def column(name: str, kind: str, low: float, high: float) -> Description:
        if kind == "number" or not labelled:
            return {"name": name, "kind": "number", "parts": ["value"], "whole": False}
        return {"name": name, "kind": "category", "parts": ["index"], "labels": [*range(int(low), int(high) + 1)]}

    if isinstance(codec, TableCodec):
        return codec.description
    return {"columns": list(map(column, column_names(codec), codec.kinds, codec.low, codec.high))}
