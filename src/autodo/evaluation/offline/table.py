"""A log whose states repeat, with one discrete action: every state and action gets a number."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from autodo.policy.bodies import NEVER, Lookup, state_keys
from autodo.policy.policy import Policy
from autodo.problems.logs.records import Records
from autodo.storage import Array

_MOST_CELLS = 5_000_000
_MOST_NUMBERS = 100_000_000
_GLANCE = 20_000
# Of decisions made in a state seen only once, which is about the chance that the next state met is new.
_MOST_SINGLETONS = 0.005
_DENSE_ROWS_A_PAIR = 25


@dataclass(frozen=True, eq=False)
class Table:
    """A *cell* is a state at a step, or the state alone where policies do not see the step.

    `cells` has one entry a decision, as have `reached`, which is -1 where nothing follows or where practice
    never acted, and `options`. `states` holds each state's numbers.
    """

    records: Records
    states: Array
    cells: Array
    reached: Array
    options: Array

    @property
    def stages(self) -> int:
        return _stages(self.records)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.states) * self.stages, self.records.inputs.actions.options

    @cached_property
    def pairs(self) -> Array:
        pairs: Array = self.cells * self.shape[1] + self.options
        return pairs

    @property
    def nominal(self) -> bool:
        """Whether states are only names, so that nothing can be said of one that is new."""
        return bool((self.records.inputs.observations.kinds != "number").all())

    @cached_property
    def exact(self) -> bool:
        """Whether values are best estimated pair by pair."""
        return self.nominal or len(self.records) >= _DENSE_ROWS_A_PAIR * int(np.count_nonzero(self.counts()))

    def counts(self, decisions: Array | slice = slice(None), weights: Array | None = None) -> Array:
        return np.bincount(self.pairs[decisions], weights, self.shape[0] * self.shape[1]).reshape(self.shape)

    def habits(self, decisions: Array) -> Array:
        """How often each option was taken in each cell. A gap is filled from the whole log, then from other steps."""
        counts, overall = self.counts(decisions), self.counts()
        at_any_step = overall.reshape(len(self.states), self.stages, -1).sum(axis=1).repeat(self.stages, axis=0)
        for wider in (overall, at_any_step):
            counts = np.where(counts.any(axis=1, keepdims=True), counts, wider)
        return counts

    def situations(self) -> Array:
        """One for each cell."""
        steps = np.tile(np.arange(self.stages), len(self.states))
        return np.column_stack([self.states.repeat(self.stages, axis=0), steps])

    def lookup(self, outputs: Array) -> Lookup:
        """A row of outputs for each cell. Options never logged in a cell are ruled out."""
        counts = self.habits(np.arange(len(self.records)))
        keys = self.situations()[:, : None if self.stages > 1 else -1].astype(np.float32)
        order = np.argsort(state_keys(keys))
        values = np.where(counts > 0, np.maximum(outputs, NEVER / 2), NEVER)[order]
        return Lookup(keys[order], np.vstack([values, np.log(counts.sum(axis=0) + 1e-9)], dtype=np.float32))

    def tabulated(self, policy: Policy) -> Policy:
        """The policy as a table, if states are only names."""
        if not self.nominal:
            return policy
        chunks = np.array_split(self.situations(), 1 + self.shape[0] // 4096)
        outputs = np.vstack([policy.body.outputs(policy.inputs, policy.scaling, chunk) for chunk in chunks])
        return replace(policy, body=self.lookup(outputs))


def _stages(records: Records) -> int:
    return records.length if records.inputs.needs_step else 1


def _hashes(situations: Array) -> Array:
    words = state_keys(situations[:, :-1]).view(np.uint32).reshape(len(situations), -1).astype(np.uint64)
    hashes: Array = (words ^ (words >> np.uint64(15))) @ np.random.default_rng(0).bit_generator.random_raw(
        words.shape[1]
    )
    return hashes


def table_of(records: Records, surely: bool = False) -> Table | None:
    """None where states do not repeat enough, unless a table is `surely` wanted."""
    inputs, count, stages = records.inputs, len(records), _stages(records)
    if inputs.actions.quantities or len(inputs.actions.heads) > 1 or count * inputs.numbers > _MOST_NUMBERS:
        return None
    glance = _hashes(records.situations(np.arange(min(count, _GLANCE))))
    if not surely and len(np.unique(glance)) > 0.6 * len(glance):
        return None
    met, following = [], []
    for decisions in np.array_split(np.arange(count), 1 + count // 100_000):
        met.append(_hashes(situations := records.situations(decisions)))
        following.append(_hashes(records.reached(decisions, situations)))
    known, examples, states, visits = np.unique(np.concatenate(met), True, True, True)
    too_large = len(known) * stages * inputs.actions.options > _MOST_CELLS
    if not surely and (too_large or (visits == 1).sum() > _MOST_SINGLETONS * count):
        return None
    reached = np.searchsorted(known, hashes := np.concatenate(following)).clip(max=len(known) - 1)
    goes_on = (known[reached] == hashes) & (records.after >= 0) & ~records.terminated
    steps = records.steps * (stages > 1)
    reached = np.where(goes_on, reached * stages + np.minimum(steps + 1, stages - 1), -1)
    options = inputs.actions.choices(records.actions)[:, 0].astype(int)
    return Table(records, records.situations(examples)[:, :-1], states * stages + steps, reached, options)
