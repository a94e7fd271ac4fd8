"""Where things go in a chart. The templates draw them, as SVG and plain boxes.

Importing a plotting library alone would take a tenth of a short run.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autodo.evaluation.estimates import Estimate
from autodo.search.explaining.terms import figure, percent, round_marks

# The plotting area within a drawing of 400 by 212.
LEFT, RIGHT, TOP, BOTTOM = 52, 384, 10, 190
COLOURS = 8
_UNITS = ((1e9, 1e9, "G"), (1e6, 1e6, "M"), (1e4, 1e3, "k"))


class Series(NamedTuple):
    """`style` is "line" (with a dot at each point), "steps", "area" or "level" (dashed)."""

    name: str
    xs: Sequence[float]
    ys: Sequence[float]
    style: str = "line"


class Axis:
    def __init__(self, values: Sequence[float], start: float, stop: float, pad: float = 0.04) -> None:
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        flat = high - low <= 1e-9 * max(abs(low), abs(high))
        room = (abs(high) or 1.0) / 10 if flat else (high - low) * pad
        self.low, self.high, self._start, self._stop = low - room, high + room, start, stop

    def __call__(self, value: float) -> float:
        share = min(max((value - self.low) / (self.high - self.low), 0), 1)
        return round(self._start + share * (self._stop - self._start), 2)

    def ticks(self, shares: bool = False) -> list[tuple[float, str]]:
        largest = max(abs(self.low), abs(self.high))
        marks = round_marks(self.low, self.high, 6).tolist()
        return [(self(mark), percent(mark) if shares else _short(mark, largest)) for mark in marks]


def _short(value: float, largest: float) -> str:
    """In the unit that suits the `largest` on its axis."""
    unit, suffix = next(((unit, it) for least, unit, it in _UNITS if largest >= least and value), (1, ""))
    return f"{value / unit:z.6g}{suffix}"


def plot(
    series: list[Series], x_name: str, *, shares: bool = False, log_x: bool = False, spanning: Sequence[float] = ()
) -> dict[str, Any] | None:
    """Series of one name share a colour."""
    if not series:
        return None
    if log_x:
        series = [it._replace(xs=np.log10(it.xs).tolist()) for it in series]
    x = Axis([value for it in series for value in it.xs], LEFT, RIGHT)
    y = Axis([*(value for it in series for value in it.ys), *spanning, *([0] if shares else [])], BOTTOM, TOP)
    x_ticks = x.ticks()
    if log_x:
        sizes = (1,) if x.high - x.low > 3 else (1, 3) if x.high - x.low > 1 else (1, 2, 3, 5, 7)
        marks = [size * 10.0**power for power in range(int(x.high) + 1) for size in sizes]
        x_ticks = [(x(math.log10(it)), _short(it, it)) for it in marks if x.low <= math.log10(it) <= x.high]
    names = list(dict.fromkeys(it.name for it in series))
    colours = {name: at % COLOURS for at, name in enumerate(names)}
    lines = []
    for it in series:
        points = [(x(a), y(b)) for a, b in zip(it.xs, it.ys)]
        if it.style in ("steps", "area"):
            points = [corner for a, b in zip(points, points[1:] + points[-1:]) for corner in (a, (b[0], a[1]))]
        lines.append({"points": points, "style": it.style, "colour": colours[it.name]})
    y_ticks = y.ticks(shares)
    return {"lines": lines, "legend": colours, "x_name": x_name, "x_ticks": x_ticks, "y_ticks": y_ticks}


def intervals(rows: list[tuple[str, Estimate, str]], through_zero: bool = False) -> dict[str, Any]:
    """Named estimates on one scale, in hundredths of its width. A row's last entry is its role."""
    x = Axis([*(value for _, it, _ in rows for value in it), *([0] if through_zero else [])], 0, 100)
    placed = [
        {"name": name, "estimate": it, "role": role, "at": None if math.isnan(it.mean) else [x(value) for value in it]}
        for name, it, role in rows
    ]
    return {"rows": placed, "zero": x(0) if through_zero else None}


def histogram(samples: dict[str, list[float]], x_name: str) -> dict[str, Any] | None:
    span = Axis([value for values in samples.values() for value in values], 0, 1, pad=0)
    edges = np.linspace(span.low, span.high, 32).tolist()
    series = [
        Series(name, [edges[0], *edges], [0, *(np.histogram(values, edges)[0] / len(values)).tolist(), 0], "area")
        for name, values in samples.items()
    ]
    return plot(series, x_name, shares=True)


def responses(found: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Lines over an amount, on one scale so that a slight response looks slight; a table of text over labels."""

    def drawn(one: dict[str, Any]) -> dict[str, Any] | None:
        if one["labels"]:
            say = percent if one["shares"] else figure
            rows = [(label, *map(say, values)) for label, *values in zip(one["labels"], *one["series"].values())]
            return {"header": [one["input"], *one["series"]], "rows": rows}
        alike = [value for other in found for name in one["series"] for value in other["series"].get(name, ())]
        series = [Series(name, one["values"], ys) for name, ys in one["series"].items()]
        return plot(series, one["input"], shares=one["shares"], spanning=alike)

    return [{"title": "Share of decisions" if it["shares"] else "Mean action", **(drawn(it) or {})} for it in found]
