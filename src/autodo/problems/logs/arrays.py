"""A dict of arrays, such as observations, actions, rewards and terminals. Its policies take and give arrays."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from autodo.policy.codec import Description
from autodo.problems.logs.records import Records
from autodo.storage import Array

_OBSERVATIONS = ("observations", "observation", "obs", "states", "state")
_ACTIONS = ("actions", "action")


def array_options(source: Any, options: dict[str, Any]) -> dict[str, Any]:
    """An array of observations is the whole state, and one of fractional actions holds quantities."""
    options = dict(options)
    if (key := _array_in(source, _OBSERVATIONS)) and options["state"] is None:
        options["state"] = key
    key = _array_in(source, _ACTIONS)
    if key and source[key].dtype.kind == "f" and options["numeric"] is None and options["categorical"] is None:
        options["numeric"] = key
    return options


def with_array_spaces(records: Records, source: Any) -> Records:
    """Columns that are just one array's entries get the space of that array."""
    observation, action, actions = records.observation, records.action, records.actions
    if (key := _array_in(source, _OBSERVATIONS)) and _are_entries(observation, key, source[key], "value"):
        observation = _space(source[key], "number", -np.inf, np.inf)
    if (key := _array_in(source, _ACTIONS)) and _are_entries(action, key, source[key], "value"):
        action = _space(source[key], "number", actions.min(axis=0), actions.max(axis=0))
    elif key and _are_entries(action, key, source[key], "index"):
        labels = [column["labels"] for column in action["columns"]]
        # With a gap among the labels, a space would let a policy play what was never logged.
        if all(its == list(range(len(its))) for its in labels):
            action = _space(source[key], "category", 0, actions.max(axis=0))
    return replace(records, observation=observation, action=action)


def _array_in(source: Any, keys: tuple[str, ...]) -> str | None:
    if not isinstance(source, Mapping):
        return None
    return next((key for key in keys if isinstance(source.get(key), np.ndarray) and source[key].ndim > 1), None)


def _are_entries(description: Description, key: str, array: Array, part: str) -> bool:
    found = [(column["name"], column["parts"]) for column in description["columns"]]
    return found == [(f"{key}[{at}]", [part]) for at in range(array[0].size)]


def _space(array: Array, kind: str, low: Any, high: Any) -> Description:
    lows, highs = (np.broadcast_to(bound, array[0].size).astype(float).tolist() for bound in (low, high))
    dtype = "int64" if kind == "category" else array.dtype.name if array.dtype.kind in "iuf" else "float64"
    return {"kind": kind, "shape": list(array.shape[1:]), "dtype": dtype, "low": lows, "high": highs}
