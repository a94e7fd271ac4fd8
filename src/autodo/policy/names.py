"""A policy's inputs and actions as its user names and writes them."""

from collections.abc import Callable
from datetime import date
from typing import Any

import numpy as np

from autodo.policy.codec import Codec, Field
from autodo.policy.columns import TableCodec


def field_name(field: Field) -> str:
    """A part of a `Dict` goes by its key."""
    return ".".join(map(str, field.path)) if field.path and isinstance(field.path[0], str) else field.name


def name_of(codec: Codec, column: int) -> str:
    """The name of one number in a row."""
    if isinstance(codec, TableCodec):
        return codec.column_name(column)
    field = next(field for field in codec.fields if column < field.columns.stop)
    alone = field.columns.stop - field.columns.start == 1
    return field_name(field) + ("" if alone else codec.column_name(column).removeprefix(field.name))


def plain(value: Any, number: Callable[[float], float] = float) -> Any:
    """An observation or action without arrays or dates, as JSON or a line of code can hold it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(part, number) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part, number) for part in value]
    if isinstance(value, date):
        return value.isoformat()
    return number(value) if isinstance(value, float) else value
