"""What users call their states and actions, and the numbers that kernels know them by."""

import difflib
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from autodo.errors import InputError

_SHOWN = 8


class Labels:
    """A label is text or a number, or a mapping of column names to such. `what` is "state" or "action"."""

    def __init__(self, values: Iterable[Any], what: str) -> None:
        self.values, self.what = [_plain(value) for value in values], what
        first = self.values[0] if self.values else None
        self._columns = list(first) if isinstance(first, dict) else None
        self._numbers: dict[Any, int] = {}
        for number, value in enumerate(self.values):
            parts = value.values() if isinstance(value, dict) else [value]
            if not all(
                isinstance(part, str | int) or (isinstance(part, float) and math.isfinite(part)) for part in parts
            ):
                raise InputError(f"The label of {what} {number} is {value!r:.80}. A label must be text or a number.")
            if self._numbers.setdefault(self._key(value), number) != number:
                raise InputError(f"The {what} label {value!r:.80} is used twice. Give each {what} its own.")

    def __len__(self) -> int:
        return len(self.values)

    @property
    def are_numbers(self) -> bool:
        """Whether they are no more than 0, 1, 2..."""
        return self.values == list(range(len(self)))

    def number(self, label: Any, role: str = "") -> int:
        try:
            return self._numbers[self._key(_plain(label))]
        except (KeyError, TypeError):
            pass
        # A command line or a table gives "3" for 3, or 3 for "3".
        spelt = [self._key(value, str) for value in self.values]
        try:
            return spelt.index(self._key(_plain(label), str))
        except (KeyError, TypeError, ValueError):
            raise InputError(f"The {role or self.what} {label!r:.80} is not known. {self._hint(label)}") from None

    def _key(self, label: Any, spell: Any = lambda part: part) -> Any:
        if not self._columns:
            return spell(label)
        row = label if isinstance(label, Mapping) or len(self._columns) > 1 else {self._columns[0]: label}
        return tuple(spell(row[column]) for column in self._columns)

    def _hint(self, label: Any) -> str:
        if self.are_numbers:
            return f"The {self.what}s are the numbers 0 to {len(self) - 1}."
        if not self._columns and (close := difflib.get_close_matches(str(label)[:200], map(str, self.values), 1)):
            return f"Did you mean {close[0]!r}?"
        return self.listing()

    def listing(self) -> str:
        more = f" and {len(self) - _SHOWN:,} more" if len(self) > _SHOWN else ""
        return f"The {self.what}s are {', '.join(map(repr, self.values[:_SHOWN]))}{more}."


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(part) for name, part in value.items()}
    return value.item() if isinstance(value, np.generic | np.ndarray) and value.size == 1 else value
