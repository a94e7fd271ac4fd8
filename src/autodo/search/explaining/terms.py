"""Inputs, actions and numbers in the user's own words."""

import math
from typing import NamedTuple

import numpy as np

from autodo.policy.actions import Actions
from autodo.policy.codec import Codec
from autodo.policy.column_kinds import Category, Column
from autodo.policy.columns import TableCodec
from autodo.policy.inputs import Inputs
from autodo.policy.names import name_of
from autodo.storage import Array

_MOST_PARTS_SAID = 6
_RARE = 0.005
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def figure(value: float) -> str:
    """Four significant digits, or every digit of a whole part that is longer."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"


def percent(share: float) -> str:
    """Whole percent, but for a share close to none or all."""
    return f"{100 * share:.0f}%" if 0.095 <= share < 0.995 else f"{round(100 * share, 1):g}%"


def round_marks(low: float, high: float, count: int) -> Array:
    """At most about `count` round numbers, evenly spaced, from `low` to `high`."""
    if not high > low:
        return np.array([low])
    power = math.floor(math.log10((high - low) / count))
    step = next(size * 10.0**power for size in (1, 2, 5, 10) if size * 10.0**power * count >= high - low)
    return np.round(np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step, -power)


def _part(codec: Codec, place: int) -> tuple[Column | None, str]:
    """The table's column that a number in a row comes from, and which part of it that is."""
    for column, places in zip(codec.columns, codec.places) if isinstance(codec, TableCodec) else ():
        if place < places.stop:
            return column, column.parts[place - places.start]
    return None, "value"


def said(codec: Codec, place: int, value: float) -> str:
    column, part = _part(codec, place)
    if isinstance(column, Category):
        return "blank" if (label := column.labels[round(value)]) is None else str(label)
    if part == "missing":
        return "true" if value else "false"
    return _WEEKDAYS[round(value)] if part == "weekday" else figure(value)


class Term(NamedTuple):
    """One input. `columns` are its places in a situation, latest first. The step number has no codec."""

    name: str
    columns: list[int]
    codec: Codec | None = None
    place: int = 0

    @property
    def is_amount(self) -> bool:
        if self.codec is None:
            return True
        return self.codec.kinds[self.place] == "number" and _part(self.codec, self.place)[1] != "missing"

    def say(self, value: float) -> str:
        return said(self.codec, self.place, value) if self.codec else figure(value)


def terms_of(inputs: Inputs) -> list[Term]:
    observations, actions = inputs.observations, inputs.actions
    seen = inputs.history * observations.size
    terms = [
        Term(name_of(observations, at), list(range(at, seen, observations.size)), observations, at)
        for at in range(observations.size)
        if at not in observations.hidden
    ]
    if inputs.history > 1:
        terms += [
            Term(f"last {name_of(actions, at)}", list(range(seen + at, inputs.numbers, actions.size)), actions, at)
            for at in range(actions.size)
        ]
    return [*terms, Term("step number", [inputs.numbers])] if inputs.needs_step else terms


def say_action(actions: Actions, row: Array) -> str:
    return _joined(actions, [said(actions, at, value) for at, value in enumerate(row[:_MOST_PARTS_SAID])])


def say_actions(actions: Actions, rows: Array) -> str:
    """The mean of each amount, and how often each of the commonest options is taken."""
    parts = []
    for at, column in enumerate(rows.T[:_MOST_PARTS_SAID]):
        if actions.kinds[at] == "number":
            parts.append(figure(column.mean()))
            continue
        options, counts = np.unique(column, return_counts=True)
        common = [it for it in np.argsort(-counts, kind="stable")[:3] if counts[it] >= _RARE * len(rows)]
        shares = [f"{said(actions, at, options[it])} ({percent(counts[it] / len(rows))})" for it in common]
        parts.append(said(actions, at, options[0]) if len(options) == 1 else ", ".join(shares) or "many")
    return _joined(actions, parts)


def _joined(actions: Actions, parts: list[str]) -> str:
    named = "; ".join(f"{name_of(actions, at)} = {part}" for at, part in enumerate(parts))
    return named + ("; …" if actions.size > len(parts) else "")
