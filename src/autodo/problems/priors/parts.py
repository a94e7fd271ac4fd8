"""What every reader of a prior gives, and the checks that make a model of it."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from autodo.errors import InputError
from autodo.storage import Array
from autodo.tabular.labels import Labels
from autodo.tabular.model import Entries, Model

MOST_PAIRS = 1_000_000
MOST_ENTRIES = 20_000_000
LARGEST_NUMBER = 1e100


class Parts(NamedTuple):
    """A prior as it was written down, not yet checked. `options` are those of `Prior` that its source sets."""

    states: Labels
    actions: Labels
    counts: Entries
    rewards: Entries
    usual_rewards: Array
    options: Mapping[str, Any]

    def place(self, key: Any) -> str:
        row, successor = divmod(int(key), len(self.states))
        return f"{self.pair(row)}, next state {self.states.values[successor]!r}"

    def pair(self, row: Any) -> str:
        state, action = divmod(int(row), len(self.actions))
        return f"state {self.states.values[state]!r}, action {self.actions.values[action]!r}"

    def model(self, start: Any, discount: float) -> Model:
        size, (keys, counts) = len(self.states), self.counts
        if (bad := ~((counts == 0) | ((counts >= 1 / LARGEST_NUMBER) & (counts <= LARGEST_NUMBER)))).any():
            raise InputError(
                f"The count of {self.place(keys[bad][0])} is {counts[bad][0]:g}. A count must be 0, or a positive "
                f"number from {1 / LARGEST_NUMBER:g} to {LARGEST_NUMBER:g}."
            )
        for values, where in (
            (self.rewards.values, lambda at: self.place(self.rewards.keys[at])),
            (self.usual_rewards, self.pair),
        ):
            if (bad := ~(np.abs(values) <= LARGEST_NUMBER)).any():
                raise InputError(f"The reward of {where(int(bad.argmax()))} is {values[bad][0]:g}. It must be finite.")
        possible = Entries(keys[counts > 0], counts[counts > 0])
        if (empty := np.bincount(possible.keys // size, minlength=size * len(self.actions)) == 0).any():
            others = f" The same goes for {empty.sum() - 1:,} more." if empty.sum() > 1 else ""
            # A misspelt label makes a state or action of its own, with most of its rows missing.
            others += "".join(f" {it.listing()}" for it in (self.states, self.actions) if not it.are_numbers)
            raise InputError(
                f"There is no next state for {self.pair(int(empty.argmax()))}.{others} Give every state and action a "
                "positive count; a final state, or an action that does nothing, leads back to the same state."
            )
        unusual = self.rewards.values != self.usual_rewards[self.rewards.keys // size]
        rewards = Entries(self.rewards.keys[unusual], self.rewards.values[unusual])
        return Model(size, len(self.actions), possible, rewards, self.usual_rewards, self._chances(start), discount)

    def _chances(self, start: Any) -> Array:
        chances, is_list = np.zeros(len(self.states)), isinstance(start, Sequence | np.ndarray)
        if is_list and not isinstance(start, str) and np.ndim(start):
            chances = as_numbers("start", start)
            fits = chances.shape == (len(self.states),) and (chances >= 0).all() and 0 < chances.sum() < np.inf
            if not fits:
                raise InputError(f"start must be a state, or a chance for each of the {len(self.states)} states.")
        elif isinstance(start, numbers.Integral) and start == 0 and 0 not in self.states.values:
            chances[0] = 1
        else:
            chances[self.states.number(start, "start state")] = 1
        return chances / chances.sum()


def check_size(states: int, actions: int, entries: int = 0) -> None:
    if not 0 < states * actions <= MOST_PAIRS:
        raise InputError(
            f"The prior has {states:,} states and {actions:,} actions. It needs from 1 to {MOST_PAIRS:,} such pairs."
        )
    if entries > MOST_ENTRIES:
        raise InputError(f"The prior has {entries:,} entries that are not 0; the limit is {MOST_ENTRIES:,}.")


def labelled(given: Any, size: int, what: str) -> Labels:
    if given is None:
        return Labels(range(size), what)
    if isinstance(given, str | Mapping) or not hasattr(given, "__len__") or len(given) != size:
        raise InputError(f"{what}s must list a label for each of the {size:,} {what}s, not {given!r:.80}.")
    return Labels(given, what)


def as_numbers(name: str, values: Any) -> Array:
    try:
        if (array := np.asarray(values)).dtype.kind in "biufO":
            return array.astype(float, copy=False)
        cells = np.ndenumerate(np.array(values, object))
        place, cell = next(it for it in cells if not isinstance(it[1], numbers.Real))
    except (TypeError, ValueError, OverflowError, StopIteration):
        raise InputError(f"{name} must be an array of numbers whose rows are all of one length.") from None
    raise InputError(f"{name}{list(place) if place else ''} is {cell!r:.80}. It must be a number.")


def from_arrays(counts: Any, rewards: Any, states: Any = None, actions: Any = None) -> Parts:
    """Dense or SciPy sparse, by state, action and next state. Rewards may leave out the next state."""
    counts, rewards = _tensor("counts", counts), _tensor("rewards", rewards)
    shape = counts.shape
    if len(shape) != 3 or shape[0] != shape[2]:
        swap = " Swap its first two axes." if len(shape) == 3 and shape[1] == shape[2] else ""
        raise InputError(f"counts has shape {shape}. It must be (states, actions, states).{swap}")
    if rewards.shape not in (shape, shape[:2]):
        raise InputError(f"rewards has shape {rewards.shape}. To match counts it must be {shape}, or {shape[:2]}.")
    check_size(*shape[:2])
    labels = labelled(states, shape[0], "state"), labelled(actions, shape[1], "action")
    return Parts(*labels, entries_of(counts), *rewards_of(rewards), {})


def _tensor(name: str, values: Any) -> Any:
    return values.tocoo() if hasattr(values, "tocoo") else as_numbers(name, values)


def entries_of(tensor: Any, differing: Array | None = None) -> Entries:
    if not isinstance(tensor, np.ndarray):
        check_size(tensor.shape[0], tensor.shape[1], tensor.nnz)
        return Entries.summed(np.ravel_multi_index(tensor.coords, tensor.shape), tensor.data.astype(float))
    kept = tensor if differing is None else differing
    check_size(len(tensor), tensor.shape[1], int(np.count_nonzero(kept)))
    places = np.nonzero(kept)
    return Entries(np.ravel_multi_index(places, tensor.shape).astype(np.int64), tensor[places])


def rewards_of(tensor: Any) -> tuple[Entries, Array]:
    """What is unusual in each row, and what is usual: its median, which any value of a majority is."""
    if tensor.ndim == 2:
        usual = tensor if isinstance(tensor, np.ndarray) else tensor.toarray()
        return Entries.summed([], 0.0), usual.astype(float).ravel()
    if not isinstance(tensor, np.ndarray):
        return entries_of(tensor), np.zeros(tensor.shape[0] * tensor.shape[1])
    usual = np.nan_to_num([np.sort(rows)[:, len(tensor) // 2].copy() for rows in tensor], posinf=0, neginf=0)
    return entries_of(tensor, tensor != usual[..., None]), usual.ravel()
