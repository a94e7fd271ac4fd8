"""Any fixed-size Gymnasium space as rows of numbers, and back."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodo.errors import InputError
from autodo.storage import Array

MOST_NUMBERS = 20_000

# A description is plain JSON: {"tuple": [...]}, {"dict": [[key, ...], ...]} or the fields of one array.
# That of a table is {"columns": [...]}, and has codecs of its own.
Description = dict[str, Any]


def describe_space(space: Any, name: str) -> Description:
    """Kinds are told by class name, so that spaces of the old `gym` package work without importing it."""
    kinds = {base.__name__ for base in type(space).__mro__}
    if "Tuple" in kinds:
        return {"tuple": [describe_space(part, f"{name}[{at}]") for at, part in enumerate(space.spaces)]}
    if "Dict" in kinds:
        return {"dict": [[key, describe_space(part, f"{name}[{key!r}]")] for key, part in space.spaces.items()]}
    if not kinds & {"Box", "Discrete", "MultiDiscrete", "MultiBinary"}:
        raise InputError(
            f"The {name} space is {space!r}, which is not a space of fixed size. Use Box, Discrete, "
            "MultiDiscrete or MultiBinary, or a Tuple or Dict of them."
        )
    shape, dtype = tuple(space.shape), np.dtype(space.dtype)
    if math.prod(shape) > MOST_NUMBERS:
        raise InputError(f"The {name} has {math.prod(shape):,} numbers; the limit is {MOST_NUMBERS:,}.")
    high: Any
    if "MultiBinary" in kinds or dtype.kind == "b":
        kind, low, high = "flag", 0, 1
    elif "Box" in kinds:
        kind, low, high = "number", space.low, space.high
    else:
        kind, low = "category", getattr(space, "start", 0)
        high = low + np.asarray(space.n if "Discrete" in kinds else space.nvec, np.int64) - 1
    lows, highs = (np.broadcast_to(np.asarray(bound, float), shape).ravel().tolist() for bound in (low, high))
    return {"kind": kind, "shape": list(shape), "dtype": dtype.name, "low": lows, "high": highs}


@dataclass(frozen=True)
class Field:
    """One array of a space, and the columns it takes in a row."""

    name: str
    path: tuple[Any, ...]
    kind: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    columns: slice

    def numbers_in(self, value: Any) -> Array:
        try:
            for key in self.path:
                value = value[key]
        except (LookupError, TypeError):
            raise InputError(f"{self.name} is missing.") from None
        try:
            return np.asarray(value, np.float64)
        except (ValueError, TypeError):
            raise InputError(f"{self.name} must be numbers of shape {self.shape}, not {value!r:.80}.") from None

    def wrong_shape(self, found: Array, batch: bool = False) -> InputError:
        wanted = f"a batch of rows of shape {self.shape}" if batch else f"shape {self.shape}"
        return InputError(f"{self.name} has shape {found.shape}, but its space declares {wanted}.")


class Codec:
    """Lays the arrays of one space side by side in float64 rows."""

    def __init__(self, description: Description, name: str) -> None:
        self.description = description
        self.fields: list[Field] = []
        low: list[float] = []
        high: list[float] = []
        for path, leaf in _leaves(description, ()):
            columns = slice(len(low), len(low) + math.prod(leaf["shape"]))
            label = name + "".join(f"[{key!r}]" for key in path)
            shape, dtype = tuple(leaf["shape"]), np.dtype(leaf["dtype"])
            self.fields.append(Field(label, path, leaf["kind"], shape, dtype, columns))
            low += leaf["low"]
            high += leaf["high"]
        self.low, self.high, self.size = np.array(low), np.array(high), len(low)
        if not 0 < self.size <= MOST_NUMBERS:
            raise InputError(f"The {name} has {self.size:,} numbers; it needs from 1 to {MOST_NUMBERS:,}.")
        widths = [field.columns.stop - field.columns.start for field in self.fields]
        self.kinds = np.repeat([field.kind for field in self.fields], widths)
        self.whole = np.repeat([field.dtype.kind != "f" for field in self.fields], widths)
        self.is_one_array = "kind" in description
        self._is_discrete = description.get("kind") == "category" and not description["shape"]
        # Columns that only serve to rebuild a value, and that no policy is shown.
        self.hidden: list[int] = []
        self.has_categories = bool((self.kinds == "category").any())

    @property
    def layout(self) -> list[Any]:
        """What two spaces must share for one policy to serve both. Bounds of numbers may differ."""
        is_category = self.kinds == "category"
        arrays = [(field.path, field.kind, _long_axes(field.shape)) for field in self.fields]
        return [arrays, self.low[is_category].tolist(), self.high[is_category].tolist()]

    def flatten(self, value: Any) -> Array:
        """One value as a row. Axes of length 1 may come and go; any other change of shape is an error."""
        row = np.empty(self.size)
        for field in self.fields:
            numbers = field.numbers_in(value)
            if numbers.shape != field.shape and _long_axes(numbers.shape) != _long_axes(field.shape):
                raise field.wrong_shape(numbers)
            row[field.columns] = numbers.ravel()
        return row

    def flatten_batch(self, values: Any) -> Array:
        """Values batched as a vector environment batches them, as rows."""
        blocks: list[Array] = []
        for field in self.fields:
            numbers = field.numbers_in(values)
            if not numbers.ndim or _long_axes(numbers.shape[1:]) != _long_axes(field.shape):
                raise field.wrong_shape(numbers, batch=True)
            if blocks and len(numbers) != len(blocks[0]):
                raise InputError(f"{field.name} has {len(numbers)} rows; other fields have {len(blocks[0])}.")
            blocks.append(numbers.reshape(len(numbers), math.prod(field.shape)))
        # Converting from another type has made a copy already.
        copied = self.is_one_array and isinstance(values, np.ndarray) and values.dtype != np.float64
        return np.ascontiguousarray(blocks[0]) if copied else np.concatenate(blocks, axis=1)

    def batch(self, rows: Array) -> Any:
        """Rows as one batched value, typed as the space declares."""
        return _assemble(self.description, iter(self._arrays(rows)))

    def values(self, rows: Array) -> Sequence[Any]:
        """Rows as separate values. A `Discrete` part becomes a Python int."""
        if self._is_discrete:
            return [int(number) for (number,) in rows.tolist()]
        if self.is_one_array:
            return _separate(self.fields[0], rows.astype(self.fields[0].dtype).reshape(-1, *self.fields[0].shape))
        parts = [_separate(field, array) for field, array in zip(self.fields, self._arrays(rows))]
        return [_assemble(self.description, iter(leaves)) for leaves in zip(*parts)]

    def column_name(self, column: int) -> str:
        field = next(field for field in self.fields if column < field.columns.stop)
        index = np.unravel_index(column - field.columns.start, field.shape)
        return field.name + "".join(f"[{int(at)}]" for at in index)

    def unknown_categories(self, rows: Array) -> Array:
        outside = (rows < self.low) | (rows > self.high) | (rows != np.rint(rows))
        return outside & (self.kinds == "category")

    def refuse(self, rows: Array, bad: Array, reason: str, name_row: bool = True) -> None:
        """Raise for the first entry of `rows` that `bad` marks, if there is one."""
        if bad.any():
            row, column = np.argwhere(bad)[0]
            where = f" in row {row}" if name_row and len(rows) > 1 else ""
            reason = reason.format(low=self.low[column], high=self.high[column])
            raise InputError(f"{self.column_name(column)} is {rows[row, column]:g}{where}; {reason}.")

    def _arrays(self, rows: Array) -> list[Array]:
        return [rows[:, field.columns].astype(field.dtype).reshape((len(rows), *field.shape)) for field in self.fields]


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]


def _separate(field: Field, array: Array) -> Any:
    if field.shape:
        return array
    return array.tolist() if field.kind == "category" else [np.asarray(number) for number in array]


def _leaves(node: Description, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Description]]:
    if "kind" in node:
        yield path, node
    else:
        for key, part in node["dict"] if "dict" in node else enumerate(node["tuple"]):
            yield from _leaves(part, (*path, key))


def _assemble(node: Description, leaves: Iterator[Any]) -> Any:
    if "kind" in node:
        return next(leaves)
    if "dict" in node:
        return {key: _assemble(part, leaves) for key, part in node["dict"]}
    return tuple(_assemble(part, leaves) for part in node["tuple"])
