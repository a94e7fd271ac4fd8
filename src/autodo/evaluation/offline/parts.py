"""A log's episodes shared out for training, validation and the final test."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from autodo.problems.logs.records import Records
from autodo.problems.randomness import Purpose, generator
from autodo.storage import Array

_HELD_OUT = 0.2
# A history with fewer owners than this is split by time, into blocks that then count as independent.
_FEWEST_OWNERS = 50
_BLOCKS, _LONGEST_BLOCK = 100, 1000


@dataclass(frozen=True, eq=False)
class Part:
    """Spans of consecutive decisions: episodes, or blocks of a long one. Spans of one owner make one *unit*."""

    records: Records
    firsts: Array
    lengths: Array
    owners: Array

    def __len__(self) -> int:
        return int(self.lengths.sum())

    @cached_property
    def offsets(self) -> Array:
        """Where each span begins among `decisions`."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def decisions(self) -> Array:
        return np.arange(len(self)) + np.repeat(self.firsts - self.offsets, self.lengths)

    @cached_property
    def units(self) -> Array:
        return np.unique(self.owners, return_inverse=True)[1]

    def where(self, spans: Array) -> "Part":
        return Part(self.records, self.firsts[spans], self.lengths[spans], self.owners[spans])

    def at_most(self, rows: int) -> "Part":
        """A fixed sample of whole spans, in random order."""
        order = generator(Purpose.VALIDATION).permutation(len(self.firsts))
        return self.where(order[: max(1, np.searchsorted(np.cumsum(self.lengths[order]), rows, "right"))])

    def merits(self, terms: Array) -> Array:
        """From a term for each decision to one for each unit, whose mean and spread are the objective's.

        The objective is the sum of an episode's terms, or for an endless log their mean.
        """
        totals = np.bincount(self.units, np.add.reduceat(terms, self.offsets))
        sizes = np.bincount(self.units, self.lengths if self.records.ending == "endless" else None)
        mean = totals.sum() / sizes.sum()
        merits: Array = mean + (totals - mean * sizes) / sizes.mean()
        return merits

    def logged(self) -> Array:
        """What practice earned, for each unit."""
        records, decisions = self.records, self.decisions
        discount = 1 if records.ending == "endless" else records.discount
        return self.merits(records.rewards[decisions] * discount ** records.steps[decisions])

    def returns_to_go(self, discount: float) -> Array:
        """For each decision, what practice went on to earn within its span."""
        totals = np.array(self.records.rewards[self.decisions])
        left = np.repeat(self.offsets + self.lengths, self.lengths) - np.arange(len(totals))
        reach = 1
        while reach < self.lengths.max():
            totals[:-reach] += discount**reach * np.where(left[:-reach] > reach, totals[reach:], 0)
            reach *= 2
        return totals


class Split(NamedTuple):
    train: Part
    validation: Part
    test: Part


def whole(records: Records) -> Part:
    part = Part(records, records.starts[:-1], records.lengths, records.groups)
    if not _by_time(records):
        return part
    block = int(np.clip(len(records) // _BLOCKS, 1, _LONGEST_BLOCK))
    firsts = np.flatnonzero(records.steps % block == 0)
    return Part(records, firsts, np.diff(firsts, append=len(records)), np.arange(len(firsts)))


def split(records: Records, seed: int, with_test: bool = True) -> Split:
    """The test part depends on the log alone. `seed` redraws only which of the rest are for validation."""
    part, rng = whole(records), generator(Purpose.VALIDATION, seed)
    if _by_time(records):
        episodes = np.searchsorted(records.starts, part.firsts, "right") - 1
        places = (records.steps[part.firsts] + part.lengths / 2) / records.lengths[episodes]
        test = with_test & (places > 1 - _HELD_OUT)
        last = 1 - _HELD_OUT * with_test
        end = rng.uniform(_HELD_OUT, last) if seed else last
        validation = (end - _HELD_OUT < places) & (places <= end)
    else:
        count = int(part.units.max()) + 1
        held, order = max(1, round(_HELD_OUT * count)), generator(Purpose.TEST).permutation(count)
        test = np.isin(part.units, order[: held * with_test])
        validation = np.isin(part.units, rng.permutation(order[held * with_test :])[:held])
    # A log too small to share out lends itself whole to each part, and earns no verdict.
    return Split(*(part.where(spans) if spans.any() else part for spans in (~test & ~validation, validation, test)))


def _by_time(records: Records) -> bool:
    return records.ending == "endless" and len(np.unique(records.groups)) < _FEWEST_OWNERS
