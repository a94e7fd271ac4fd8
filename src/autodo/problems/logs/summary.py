"""What was understood of a log, as plain JSON and in sentences."""

import re
from typing import Any

import numpy as np

from autodo.policy.codec import Codec
from autodo.policy.column_kinds import Category, listed
from autodo.policy.columns import TableCodec
from autodo.problems.logs.reader import Reader
from autodo.problems.logs.records import Records
from autodo.problems.logs.roles import USUAL_NAMES


def summarise(records: Records, notes: list[str], reader: Reader | None = None) -> dict[str, Any]:
    inputs, episodes, endless = records.inputs, len(records.lengths), records.ending == "endless"
    logged = float(np.mean(records.rewards if endless else records.returns()))
    earned = f"{logged:.6g} {'a step' if endless else 'an episode'}"
    earned += f", at a discount of {records.discount:g}" * (records.discount < 1 and not endless)
    counted = (
        f"{len(records):,} decisions in {episodes:,} episode{'s' * (episodes > 1)}; the logged return is {earned}."
    )
    states, actions = _kinds(inputs.observations, "number"), _kinds(inputs.actions, "quantity")
    return {
        "episodes": episodes,
        "rows": len(records),
        "ending": records.ending,
        "horizon": inputs.horizon,
        "length": records.length,
        "discount": records.discount,
        "logged_return": logged,
        "state": states,
        "action": actions,
        "roles": _roles(reader) if reader else {},
        "masks": records.allowed is not None,
        "propensities": records.propensities is not None,
        "flagged": reader.flagged if reader else {},
        "left_out": reader.left_out if reader else [],
        "notes": [counted, *notes, *(_column_notes(records, reader, states) + reader.notes if reader else [])],
    }


def _kinds(codec: Codec, of_numbers: str) -> dict[str, str]:
    if isinstance(codec, TableCodec):
        kinds = {column.name: column.description["kind"] for column in codec.columns}
    else:
        kinds = {field.name: field.kind for field in codec.fields}
    return {name: of_numbers if kind == "number" else kind for name, kind in kinds.items()}


def _roles(reader: Reader) -> dict[str, list[str]]:
    roles = {role: getattr(reader.roles, role) for role in (*USUAL_NAMES, "state", "ignore")}
    return {role: names for role, names in (roles | {"next_state": [*reader.roles.pairs().values()]}).items() if names}


def _column_notes(records: Records, reader: Reader, states: dict[str, str]) -> list[str]:
    roles, actions, observations = reader.roles, records.inputs.actions, records.inputs.observations
    guessed = [*roles.guessed, *["next_state"] * (not roles.next_state)]
    found = [f"{role}={_brief(it)}" for role, it in _roles(reader).items() if role in guessed and role != "state"]
    notes = [f"Found by name: {'; '.join(found)}. Name a column yourself to change that."] if found else []
    if roles.cost:
        notes.append(f"Less of {listed(roles.cost)} is better, so it counts as a negative reward.")
    for column in actions.columns if isinstance(actions, TableCodec) else ():
        if isinstance(column, Category):
            override = " If values between them are possible, name it in numeric=." * _are_amounts(column.labels)
            notes.append(f"The action {column.name!r} is a category: one of {listed(column.labels)}.{override}")
        else:
            low, high, whole = (column.description[key] for key in ("low", "high", "whole"))
            notes.append(
                f"The action {column.name!r} is a quantity from {low:g} to {high:g}{', in whole numbers' * whole}. "
                "If only the logged values are possible, name it in categorical=."
            )
    kinds = {kind: [name for name in states if states[name] == kind] for kind in dict.fromkeys(states.values())}
    seen = "; ".join(f"as {kind}, {_brief(names)}" for kind, names in kinds.items())
    notes.append(f"Policies see: {seen}." if seen else "There is no state column, so policies see none.")
    if isinstance(observations, TableCodec) and (
        gaps := [it.name for it in observations.columns if it.fill is not None]
    ):
        notes.append(f"Blanks in {listed(gaps)} count as the median, with a flag that says so.")
    if roles.time and roles.time[0] not in roles.state:
        notes.append(f"{roles.time[0]!r} orders the rows and is no input. To make it one too, name it in state=.")
    elif not roles.time and not roles.pairs() and records.length > 1:
        notes.append("No column orders the rows, so they count in the table's order. Name one with time=.")
    return notes


def _brief(names: list[str]) -> str:
    """The entries of an array go by its name."""
    return listed(list(dict.fromkeys(re.sub(r"(\[\d+\])+$", "[...]", name) for name in names)))


def _are_amounts(labels: list[Any]) -> bool:
    """Numbers, other than a plain no and yes."""
    if any(isinstance(label, str | bool) for label in labels):
        return False
    return labels != [0, 1]
