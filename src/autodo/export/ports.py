"""The graph's inputs and outputs: between the user's own values and the rows of a codec."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from autodo.export.graph import Graph, Tensor
from autodo.policy.codec import Codec
from autodo.policy.column_kinds import Category, Column, Date
from autodo.policy.columns import TableCodec
from autodo.policy.names import field_name
from autodo.storage import Array


class Ports(ABC):
    """One input or output for each array of a space, or each column of a table."""

    @abstractmethod
    def read(self, graph: Graph, strict: bool) -> list[Tensor]:
        """Add the inputs, and return their parts of a row."""

    @abstractmethod
    def write(self, graph: Graph, rows: Tensor) -> dict[str, tuple[Tensor, tuple[int, ...]]]:
        """Each part's values and shape, by name."""

    @abstractmethod
    def arrays(self, rows: Array) -> list[Array]:
        """What the inputs are given, or the outputs give, for these rows."""


class _OfSpace(Ports):
    def __init__(self, codec: Codec) -> None:
        self._codec = codec

    def read(self, graph: Graph, strict: bool) -> list[Tensor]:
        parts = []
        for field in self._codec.fields:
            name, low, high = field_name(field), self._codec.low[field.columns], self._codec.high[field.columns]
            parts.append(part := graph.input(name, field.dtype, field.shape).astype(float).reshape(len(low)))
            if strict and field.kind == "category":
                graph.refuse((part < low) | (part > high), f"{name} is not one of its categories")
            elif field.dtype.kind == "f":
                graph.refuse(np.isnan(part - part), f"{name} must be finite")
        return parts

    def write(self, graph: Graph, rows: Tensor) -> dict[str, tuple[Tensor, tuple[int, ...]]]:
        return {field_name(it): (rows.columns(it.columns).astype(it.dtype), it.shape) for it in self._codec.fields}

    def arrays(self, rows: Array) -> list[Array]:
        return [rows[:, it.columns].astype(it.dtype).reshape(len(rows), *it.shape) for it in self._codec.fields]


class _OfTable(Ports):
    def __init__(self, codec: TableCodec) -> None:
        self._codec = codec

    def read(self, graph: Graph, strict: bool) -> list[Tensor]:
        return [part for column in self._codec.columns for part in self._read(graph, column)]

    def write(self, graph: Graph, rows: Tensor) -> dict[str, tuple[Tensor, tuple[int, ...]]]:
        def cells(column: Column, numbers: Tensor) -> Tensor:
            if isinstance(column, Category):
                return graph.rows_of(_labels(column), numbers.astype(np.int64))
            return numbers.astype(_dtype(column))

        return {it.name: (cells(it, rows.columns(at)), ()) for it, at in zip(self._codec.columns, self._codec.places)}

    def arrays(self, rows: Array) -> list[Array]:
        def cells(column: Column, block: Array) -> Array:
            if isinstance(column, Category):
                return _labels(column)[block[:, 0].astype(int)]
            return np.array([column.number(value) for value in column.values(block)], _dtype(column))

        return [cells(column, rows[:, at]) for column, at in zip(self._codec.columns, self._codec.places)]

    def _read(self, graph: Graph, column: Column) -> list[Tensor]:
        name = column.name
        if isinstance(column, Category):
            labels = _labels(column)
            given = graph.input(name, labels.dtype, (), f"One of {labels.tolist()}").reshape(1)
            matches: Any = given == labels
            if labels.dtype.kind == "f":
                matches = matches | (np.isnan(given) & np.isnan(labels))
            graph.refuse(matches.sum() < 1, f"{name} is not one of its labels")
            return [matches.astype(np.float32).argmax().astype(float)]
        meaning = ("Seconds since 1970" if isinstance(column, Date) else "A number") + ", or NaN" * (
            column.fill is not None
        )
        numbers = graph.input(name, _dtype(column), (), meaning).astype(float).reshape(1)
        parts = [part.astype(float) for part in column.expand(numbers)]
        graph.refuse(np.isnan(parts[0] - parts[0]), f"{name} must be finite")
        return parts


def _dtype(column: Column) -> type:
    """A state's numbers are float32, as they were in training."""
    if "low" in column.description:
        return np.int64 if column.description["whole"] else np.float64
    return np.float64 if isinstance(column, Date) else np.float32


def _labels(column: Category) -> Array:
    """In one type. A blank is NaN among numbers, and empty among text."""
    labels = column.labels
    if any(isinstance(label, str) for label in labels):
        return np.array(["" if label is None else str(label) for label in labels], object)
    return np.array([math.nan if label is None else label for label in labels])


def ports_for(codec: Codec) -> Ports:
    return _OfTable(codec) if isinstance(codec, TableCodec) else _OfSpace(codec)
