"""From a network's outputs to legal actions.

Three forms appear. *Outputs* are one number for each quantity, then one preference for each option of
each categorical part (a *head*). *Choices* are the quantities, about -1 to 1, then each head's option
index. *Rows* are actions in the simulator's own units, laid out by the codec.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from autodo.errors import InputError
from autodo.policy.codec import MOST_NUMBERS, Codec, Description
from autodo.storage import Array

# A bound beyond this is a way of writing "no bound".
_FAR = 1e9


def head_slices(heads: tuple[int, ...]) -> list[slice]:
    return [slice(stop - size, stop) for size, stop in zip(heads, accumulate(heads))]


class Actions(Codec):
    def __init__(self, description: Description) -> None:
        super().__init__(description, "action")
        self._divide()
        self.mask_form = f"{self.options} flags with 1 for each allowed action"

    def _divide(self) -> None:
        """Into quantities and heads."""
        self._quantity_columns = np.flatnonzero(self.kinds == "number")
        self._head_columns = np.flatnonzero(self.kinds != "number")
        self.first_options = self.low[self._head_columns]
        self._any_offset = bool(self.first_options.any())
        self.quantities = len(self._quantity_columns)
        self.heads = tuple(int(size) for size in (self.high - self.low + 1)[self._head_columns])
        self.options = sum(self.heads)
        self.outputs = self.quantities + self.options
        if self.options > MOST_NUMBERS:
            raise InputError(
                f"The action has {self.options:,} options; the limit is {MOST_NUMBERS:,}. "
                "Declare a quantity as an integer Box."
            )
        self._slices = head_slices(self.heads)

        self._low, self._high = self.low[self._quantity_columns], self.high[self._quantity_columns]
        self._rounded = self.whole[self._quantity_columns]
        self._any_rounded, self._all_rounded = bool(self._rounded.any()), bool(self._rounded.all())
        no_low, no_high = self._low < -_FAR, self._high > _FAR
        self._open = np.where(self._rounded, no_low | no_high, (self._low < -1e30) | (self._high > 1e30))
        self.bounded = not self._open.any()
        low, high = np.where(self._open, 0, self._low), np.where(self._open, 0, self._high)
        anchor = np.where(no_low, np.where(no_high, 0, self._high - 1), self._low + 1)
        self._centre = np.where(self._open, anchor, (low + high) / 2)
        # The extra half at each end gives the extreme whole numbers their fair share.
        self._reach = np.where(self._open, 1, (high - low + self._rounded) / 2)
        # As rows, since NumPy takes twice as long over one decision if it must broadcast.
        self._centre, self._low, self._high = self._centre[None], self._low[None], self._high[None]
        self._reach_row = self._reach[None]

    @property
    def grain(self) -> Array:
        """For each quantity, the change in its choice that makes one whole unit; 0 if it is not rounded."""
        return np.where(self._rounded, 1 / np.maximum(self._reach * (1 + self._open), 1e-9), 0)

    def noise(self, rng: np.random.Generator, *shape: int) -> Array:
        """Added to outputs, this makes `choose` sample: normal for quantities, Gumbel for options."""
        normal = rng.standard_normal((*shape, self.quantities))
        return np.concatenate([normal, rng.gumbel(size=(*shape, self.options))], axis=-1)

    def choose(self, outputs: Array, mask: Array | None) -> Array:
        if not self.heads:
            return outputs
        preferences = outputs[:, self.quantities :] if self.quantities else outputs
        if mask is not None:
            preferences = np.where(mask, preferences, -np.inf)
        if self.size == 1:
            return preferences.argmax(1, keepdims=True).astype(float)
        choices = np.empty((len(outputs), self.size))
        if self.quantities:
            choices[:, : self.quantities] = outputs[:, : self.quantities]
        for column, options in enumerate(self._slices, self.quantities):
            choices[:, column] = preferences[:, options].argmax(axis=1)
        return choices

    def choose_uniformly(self, rng: np.random.Generator, count: int, mask: Array | None) -> Array:
        return self.choose(rng.uniform(-1, 1, (count, self.outputs)), mask)

    def rows(self, choices: Array) -> Array:
        if not self.quantities:
            return choices + self.first_options if self._any_offset else choices
        if not self.heads:
            return self.amounts(choices)
        rows = np.empty((len(choices), self.size))
        rows[:, self._quantity_columns] = self.amounts(choices[:, : self.quantities])
        rows[:, self._head_columns] = choices[:, self.quantities :] + self.first_options
        return rows

    def amounts(self, units: Any) -> Array:
        """The quantities' part of `rows`."""
        if not self.bounded:
            # Without bounds the scale is unknown; sinh covers 0.1 and 10,000 within a few units.
            units = np.where(self._open, np.sinh(2 * np.clip(units, -10, 10)), units)
        return self._legal(self._centre + self._reach_row * units.astype(np.float64))

    def choices(self, rows: Array) -> Array:
        """The inverse of `rows`."""
        units = (rows[:, self._quantity_columns] - self._centre) / np.maximum(self._reach, 1e-300)
        units = np.where(self._open, np.arcsinh(units) / 2, units)
        return np.hstack([units, rows[:, self._head_columns] - self.first_options], dtype=np.float32)

    def legal_rows(self, rows: Array) -> Array:
        """Actions that a rule gave, with quantities rounded and clipped like a policy's."""
        self.refuse(rows, ~np.isfinite(rows), "it must be finite", name_row=False)
        self.refuse(rows, self.unknown_categories(rows), "the options are {low:g} to {high:g}", name_row=False)
        rows[:, self._quantity_columns] = self._legal(rows[:, self._quantity_columns])
        return rows

    def mask_rows(self, mask: Any, count: int | None = None) -> Array:
        """A mask, or a batch of `count`, as booleans. Heads may come joined or as a sequence of arrays."""
        rows = 1 if count is None else count
        wanted = f"{self.options} flags of 0 or 1" + ("" if count is None else f" in each of {count} rows")
        try:
            if len(self.heads) > 1 and isinstance(mask, tuple | list) and np.ndim(mask[0]) > (rows > 1):
                mask = np.concatenate([np.reshape(part, (rows, -1)) for part in mask], axis=1)
            flags = np.asarray(mask).reshape(rows, self.options)
        except (ValueError, IndexError):
            raise InputError(f"The action mask must be {wanted}, not {mask!r:.80}.") from None
        allowed = flags != 0
        if flags.dtype.kind != "b" and (flags != allowed).any():
            raise InputError(f"The action mask must be {wanted}, not {mask!r:.80}.")
        return allowed

    def mask_values(self, mask: Array) -> Sequence[Any]:
        """The inverse of `mask_rows`: each row's mask as a rule is given it."""
        return list(mask)

    def stuck(self, mask: Array) -> Array:
        """The rows in which some head has no option left."""
        stuck: Any = ~np.logical_or.reduceat(mask, [part.start for part in self._slices], axis=1).all(axis=1)
        return stuck

    def _legal(self, amounts: Array) -> Array:
        if self._any_rounded:
            amounts = np.rint(amounts) if self._all_rounded else np.where(self._rounded, np.rint(amounts), amounts)
        return np.minimum(np.maximum(amounts, self._low), self._high)
