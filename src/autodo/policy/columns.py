"""A table's columns as rows of numbers, and back: the codecs of a policy that was learnt from a table.

Their description is {"columns": [...]}, with an entry for each column as `column_kinds` sets out. A row holds the
columns' parts side by side. With no columns at all it holds one 0.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence, Sized
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np

from autodo.errors import InputError
from autodo.lazy import polars
from autodo.policy.actions import Actions, head_slices
from autodo.policy.codec import Codec, Description
from autodo.policy.column_kinds import (
    LARGEST_NUMBER,
    BadCell,
    Category,
    Column,
    Number,
    column_for,
    folded,
    is_blank,
    listed,
    spelling,
)
from autodo.storage import Array


def _as_space(description: Description) -> Description:
    """The Gymnasium space whose rows are laid out alike."""

    def leaf(column: Description, part: str) -> Description:
        options = {"index": len(column.get("labels", ())), "weekday": 7}.get(part)
        low, high = (0, options - 1) if options else (column.get("low", -np.inf), column.get("high", np.inf))
        dtype = "int64" if options or (column.get("whole") and "low" in column) else "float64"
        return {"kind": "category" if options else "number", "shape": [], "dtype": dtype, "low": [low], "high": [high]}

    leaves = [leaf(column, part) for column in description["columns"] for part in column["parts"]]
    return {"tuple": leaves or [leaf({}, "value")]}


class TableCodec(Codec):
    """Values are mappings of column name to value, and batches are DataFrames."""

    def __init__(self, description: Description) -> None:
        super().__init__(_as_space(description), "state")
        self._lay_out(description)

    def _lay_out(self, description: Description) -> None:
        self.description = description
        self.columns = [column_for(column) for column in description["columns"]]
        self.names = [column.name for column in self.columns]
        stops = accumulate(len(column.parts) for column in self.columns)
        self.places = [slice(stop - len(column.parts), stop) for column, stop in zip(self.columns, stops)]
        self._parts = [(column.name, part) for column in self.columns for part in column.parts]
        self.hidden = [at for at, (_, part) in enumerate(self._parts) if part == "day"]
        self.takes_arrays = all(map(_holds_numbers, self.columns))

    @property
    def layout(self) -> list[Any]:
        keys = ("name", "parts", "labels", "fill")
        return [[column.description.get(key) for key in keys] for column in self.columns]

    def flatten(self, value: Any) -> Array:
        row: list[Any] = []
        for column, cell in zip(self.columns, self._cells(value)):
            try:
                number = column.number(cell)
            except BadCell as reason:
                raise column.refusal(cell, reason) from None
            if len(column.parts) == 1:
                row.append(number)
            else:
                row += column.expand(number)
        return np.array(row or [0], float)

    def flatten_batch(self, values: Any) -> Array:
        """A polars or pandas DataFrame, a mapping of name to values, or a sequence of what `flatten` takes."""
        if hasattr(values, "columns") or isinstance(values, Mapping):
            names = list(values.columns if hasattr(values, "columns") else values)
            cells = [values[_name_among(name, names)] for name in self.names]
            count = len(values) if hasattr(values, "columns") else _common_length(cells or list(values.values()))
        elif isinstance(values, np.ndarray) and values.ndim and self.fits(values.size, len(values)):
            cells, count = list(values.reshape(len(values), len(self.names)).T), len(values)
        elif isinstance(values, list | tuple):
            cells, count = list(zip(*map(self._cells, values))), len(values)
        else:
            raise InputError(f"A batch must be a DataFrame with the columns {listed(self.names)}, not {values!r:.80}.")
        rows = np.zeros((count, self.size))
        for column, place, its_cells in zip(self.columns, self.places, cells):
            rows[:, place] = np.column_stack(column.expand(_numbers(column, its_cells)))
        return rows

    def by_column(self, rows: Array) -> dict[str, list[Any]]:
        return {column.name: column.values(rows[:, place]) for column, place in zip(self.columns, self.places)}

    def values(self, rows: Array) -> Sequence[Any]:
        if not self.columns:
            return [{} for _ in rows]
        return [dict(zip(self.names, cells)) for cells in zip(*self.by_column(rows).values())]

    def batch(self, rows: Array) -> Any:
        return polars.DataFrame(self.by_column(rows), strict=False)

    def column_name(self, column: int) -> str:
        name, part = self._parts[column] if self._parts else ("constant", "value")
        return name if part in ("value", "index", "day") else f"{name} ({part.replace('_', ' ')})"

    def fits(self, size: int, count: int = 1) -> bool:
        """Whether so many bare numbers can stand for `count` values, in column order."""
        return self.takes_arrays and size == count * len(self.names)

    def _cells(self, value: Any) -> Sequence[Any]:
        if hasattr(value, "keys"):
            # Asked first, as a defaultdict would make up a value.
            return [value[name if name in value else _name_among(name, list(value.keys()))] for name in self.names]
        with suppress(TypeError, ValueError):
            if value is not None and self.fits((numbers := np.asarray(value, float)).size):
                return list(numbers.ravel().tolist())
        raise InputError(f"Give a mapping with a value for each of {listed(self.names)}, not {value!r:.80}.")


class TableActions(TableCodec, Actions):
    """One column's action is a bare label or number. A mask lists labels, under each name if several columns do."""

    def __init__(self, description: Description) -> None:
        Codec.__init__(self, _as_space(description), "action")
        self._divide()
        self._lay_out(description)
        self.labelled = [column for column in self.columns if isinstance(column, Category)]
        self.mask_form = "a list of the allowed labels" + (" under each action's name" * (len(self.labelled) > 1))

    def values(self, rows: Array) -> Sequence[Any]:
        return self.columns[0].values(rows) if self.size == 1 else super().values(rows)

    def batch(self, rows: Array) -> Any:
        if self.size > 1:
            return super().batch(rows)
        return (
            np.array(self.labelled[0].labels)[rows[:, 0].astype(int)] if self.labelled else np.array(self.values(rows))
        )

    def mask_rows(self, mask: Any, count: int | None = None) -> Array:
        if count is None:
            return self._flags(mask)[None]
        if hasattr(mask, "columns") or isinstance(mask, Mapping):
            names = list(mask.columns if hasattr(mask, "columns") else mask)
            mask = [dict(zip(names, row)) for row in zip(*(_as_list(mask[name]) for name in names))]
        if isinstance(mask, str) or not hasattr(mask, "__len__") or len(mask) != count:
            raise InputError(f"The mask must give {self.mask_form} for each of {count} rows, not {mask!r:.80}.")
        places: dict[str, int] = {}
        distinct: list[Array] = []
        which = []
        for row, one in enumerate(_as_list(mask)):
            which.append(places.setdefault(repr(one.tolist() if isinstance(one, np.ndarray) else one), len(places)))
            if len(distinct) < len(places):
                distinct.append(self._flags(one, f" in row {row}"))
        return np.array(distinct, bool).reshape(-1, self.options)[which]

    def mask_values(self, mask: Array) -> Sequence[Any]:
        def labels(flags: Array) -> Any:
            places = zip(self.labelled, head_slices(self.heads))
            lists = {it.name: [it.labels[at] for at in np.flatnonzero(flags[place])] for it, place in places}
            return lists if len(lists) > 1 else lists[self.labelled[0].name]

        return [labels(flags) for flags in mask]

    def _cells(self, value: Any) -> Sequence[Any]:
        if self.size == 1 and not hasattr(value, "keys"):
            return [value.item() if isinstance(value, np.ndarray) and value.size == 1 else value]
        return super()._cells(value)

    def _flags(self, mask: Any, where: str = "") -> Array:
        if len(self.labelled) == 1 and not isinstance(mask, Mapping):
            return open_options(self.labelled[0], mask, f"The mask{where}")
        if not isinstance(mask, Mapping):
            raise InputError(f"The mask{where} must be {self.mask_form}, not {mask!r:.80}.")
        lists = [mask[_name_among(column.name, list(mask))] for column in self.labelled]
        return np.concatenate([open_options(it, one, f"The mask{where}") for it, one in zip(self.labelled, lists)])


def labels_in(column: Category, cell: Any) -> list[Any]:
    """A list as it is, or as a table's cell holds one: JSON, or labels between bars, semicolons, commas or spaces."""
    if not isinstance(cell, str):
        if isinstance(cell, Iterable) and getattr(cell, "shape", None) != ():
            return _as_list(cell)
        return [] if is_blank(cell) else [cell]
    if column.index(cell) is not None:
        return [cell]
    with suppress(ValueError, RecursionError):
        if isinstance(labels := json.loads(cell), list):
            return labels
    text = re.sub(r"^[\[({](.*)[\])}]$", r"\1", cell.strip())
    separator = next((mark for mark in "|;," if mark in text), None)
    whole = separator is None and column.index(text.strip("'\"")) is not None
    return [label for part in ([text] if whole else text.split(separator)) if (label := part.strip(" '\""))]


def open_options(column: Category, cell: Any, what: str) -> Array:
    """A flag for each of the column's labels. `what` begins any message."""
    flags, labels = np.zeros(len(column.labels), bool), labels_in(column, cell)
    if len(set(map(spelling, labels))) < len(labels) and set(map(spelling, labels)) <= {"0", "1", "true", "false"}:
        raise InputError(f"{what} must list the allowed labels of {column.name!r}, not flags such as {cell!r:.80}.")
    for label in labels:
        if (at := column.index(label)) is not None:
            flags[at] = True
        elif spelling(label) not in column.description.get("unplayed", ()):
            raise InputError(f"{what} lists {label!r:.80}, but {column.name!r} has only {listed(column.labels)}.")
    return flags


def _holds_numbers(column: Column) -> bool:
    if isinstance(column, Category):
        return not any(isinstance(label, str) for label in column.labels)
    return isinstance(column, Number)


def _name_among(name: str, names: list[Any]) -> Any:
    found = [name] if name in names else [other for other in names if folded(str(other)) == folded(name)]
    if len(found) != 1:
        raise InputError(f"The column {name!r} is missing; there {'are ' + listed(names) if names else 'are none'}.")
    return found[0]


def _common_length(columns: list[Any]) -> int:
    lengths = {len(cells) if isinstance(cells, Sized) and not isinstance(cells, str) else None for cells in columns}
    if len(lengths) != 1 or (length := lengths.pop()) is None:
        raise InputError("Each column of a batch must be a sequence, and all of one length.")
    return length


def _as_list(cells: Any) -> list[Any]:
    if hasattr(cells, "to_list"):
        return list(cells.to_list())
    return list(cells.tolist() if isinstance(cells, np.ndarray) and cells.dtype.kind != "M" else cells)


def _numbers(column: Column, cells: Any) -> Array:
    if isinstance(column, Number) and hasattr(cells, "dtype"):
        numbers = np.asarray(cells)
        if numbers.dtype.kind in "biuf" and numbers.ndim == 1:
            numbers = numbers.astype(float)
            if not (np.abs(numbers) > LARGEST_NUMBER).any() and (
                column.fill is not None or not np.isnan(numbers).any()
            ):
                return numbers
    cells = _as_list(cells)
    # Labels and dates repeat, so each is converted once. After a failure, the loop below finds its row.
    with suppress(TypeError, BadCell):
        known = {cell: column.number(cell) for cell in set(cells)}
        return np.fromiter(map(known.__getitem__, cells), float, len(cells))
    found: list[float] = []
    for cell in cells:
        try:
            found.append(column.number(cell))
        except BadCell as reason:
            raise column.refusal(cell, reason, f" in row {len(found)}") from None
    return np.array(found, float)
