"""A policy's inputs and actions as JSON Schema. They describe; the checking is the policy's own."""

import math
from typing import Any, NamedTuple

import numpy as np

from autodo.policy.codec import Description
from autodo.policy.names import plain
from autodo.policy.policy import Policy

Schema = dict[str, Any]


class Schemas(NamedTuple):
    observation: Schema
    action: Schema
    mask: Schema


def schemas_of(policy: Any) -> Schemas:
    if not isinstance(policy, Policy):
        return Schemas({"enum": policy.states}, {"enum": policy.actions}, _list_of({"enum": policy.actions}))
    actions = policy.inputs.actions
    action = _of_values(actions.description)
    mask = _list_of({"enum": [0, 1]}, actions.options)
    if "columns" in actions.description:
        action = next(iter(action["properties"].values())) if actions.size == 1 else action
        labels = plain(actions.mask_values(np.ones((1, actions.options), bool))[0]) if actions.heads else []
        if isinstance(labels, dict):
            mask = _object({name: _list_of({"enum": options}) for name, options in labels.items()})
        else:
            mask = _list_of({"enum": labels})
    return Schemas(_of_values(policy.inputs.observations.description), action, mask)


def _of_values(node: Description) -> Schema:
    if "columns" in node:
        return _object({column["name"]: _of_column(column) for column in node["columns"]})
    if "dict" in node:
        return _object({key: _of_values(part) for key, part in node["dict"]})
    if "tuple" in node:
        return _list_of({}, len(node["tuple"])) | {"prefixItems": [_of_values(part) for part in node["tuple"]]}
    kind = {"f": "number", "b": "boolean"}.get(np.dtype(node["dtype"]).kind, "integer")
    schema = {"type": kind} | _bounds(min(node["low"]), max(node["high"]))
    for length in reversed(node["shape"]):
        schema = _list_of(schema, length)
    return schema


def _of_column(column: Description) -> Schema:
    if column["kind"] == "category":
        return {"enum": column["labels"]}
    schema: Schema = {"type": "number"} | _bounds(column.get("low", -math.inf), column.get("high", math.inf))
    if column["kind"] == "date":
        schema = {"type": "string", "format": "date-time" if "second" in column["parts"] else "date"}
    return schema if column.get("fill") is None else {"anyOf": [schema, {"type": "null"}]}


def _bounds(low: float, high: float) -> Schema:
    return {name: bound for name, bound in (("minimum", low), ("maximum", high)) if abs(bound) < 1e30}


def _list_of(items: Schema, length: int | None = None) -> Schema:
    return {"type": "array", "items": items} | ({} if length is None else {"minItems": length, "maxItems": length})


def _object(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}
