"""Transition counts laid out for kernels, with the plan that follows from their mean."""

import math
from typing import Any, NamedTuple

import numpy as np

from autodo.storage import Array
from autodo.tabular.chance import log_gamma
from autodo.tabular.jit import inlined, inner
from autodo.tabular.model import Entries, Model

# Up to this many states the plan is exact, at the price of a matrix of states by states.
MOST_FOR_EXACT_PLANS = 100

_ROW = np.dtype(
    [("first", "u4"), ("end", "u4")]
    + [(name, "f8") for name in ("total", "earned", "payoff", "weight", "q", "count_bonus", "spread_bonus")]
)
_SLOT = np.dtype([("successor", "u8"), ("count", "f8"), ("reward", "f8")])
_NODE = np.dtype([("value", "f8"), ("next_value", "f8"), ("row", "i8")])
# One step of an imagined path, and where in its search tree it was taken.
STEP = np.dtype([("row", "u8"), ("place", "u8"), ("count", "f8"), ("total", "f8"), ("node", "u8"), ("edge", "u8")])


class Belief(NamedTuple):
    """A row owns the slots from its `first` to its `end`, and spare ones after them for successors not yet seen.

    The last of the `nodes` stands for "any state, evenly", so that a count spread over all states takes one slot.
    `visits[x, y]` is the discounted number of visits to y from x under the plan; its last row is scratch space.
    A change in value below `precision` is not worth planning for.
    """

    rows: Array
    slots: Array
    nodes: Array
    visits: Array
    actions: int
    discount: float
    precision: float

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.rows, self.slots, self.nodes, self.visits


def new_belief(model: Model, counts: Entries, anywhere: Array | None = None, spare: Array | int = 0) -> Belief:
    """`anywhere` is each row's count spread evenly over all states. The belief is not planned yet."""
    states = model.states
    owners, successors = np.divmod(counts.keys, states)
    columns = [owners, successors, counts.values, model.reward_at(counts.keys)]
    if anywhere is not None:
        wide = np.flatnonzero(anywhere)
        extra = wide, np.full(len(wide), states), anywhere[wide], model.uniform_rewards[wide]
        order = np.argsort(np.concatenate([owners, wide]), kind="stable")
        columns = [np.concatenate(pair)[order] for pair in zip(columns, extra)]
    owners, successors, values, rewards = columns
    widths = np.bincount(owners, minlength=model.rows)
    room = widths + spare
    belief = blank_belief(model, model.actions, room)
    rows, slots = belief.rows, belief.slots
    rows["end"] = rows["first"] + widths
    rows["total"], rows["earned"] = np.bincount(owners, values), np.bincount(owners, values * rewards)
    places = np.arange(len(owners)) + (rows["first"] - (np.cumsum(widths) - widths))[owners]
    slots["successor"][places], slots["count"][places], slots["reward"][places] = successors, values, rewards
    return belief


def blank_belief(model: Model, actions: int, room: Array) -> Belief:
    states, exact = model.states, model.states <= MOST_FOR_EXACT_PLANS
    rows = np.zeros(len(room), _ROW)
    rows["first"] = rows["end"] = np.cumsum(room) - room
    largest_value = (max(map(abs, model.reward_range)) or 1.0) / (1 - model.discount)
    precision = 1e-12 * largest_value / (1 - model.discount) if exact else 1e-4 * model.reward_scale
    visits = np.zeros((states + 2, states) if exact else (0, 0))
    slots, nodes = np.zeros(room.sum(), _SLOT), np.zeros(states + 1, _NODE)
    return Belief(rows, slots, nodes, visits, actions, model.discount, precision)


def pooled(*arrays: Array) -> tuple[Array, list[Array]]:
    """Copies that lie in one block of memory, so that one copy of the block saves or restores them all."""
    memory = np.concatenate([np.frombuffer(array.tobytes(), np.uint64) for array in arrays])
    offsets = np.cumsum([0, *(array.nbytes for array in arrays)])
    return memory, [np.ndarray(array.shape, array.dtype, memory, at) for array, at in zip(arrays, offsets)]


def with_arrays(belief: Belief, arrays: list[Array]) -> Belief:
    """The same belief on other copies of its first arrays."""
    return Belief._make([*arrays, *belief[len(arrays) :]])


@inner
def copy(source: Array, target: Array) -> None:
    for at in range(len(source)):
        target[np.uint64(at)] = source[np.uint64(at)]


@inlined
def reweigh(belief: Belief, at: int) -> None:
    row = belief.rows[at]
    share = 1 / (1 + row.total)
    row.payoff = row.earned / row.total + row.count_bonus * share + row.spread_bonus * math.sqrt(share)
    row.weight = belief.discount / row.total


@inlined
def count(belief: Belief, at: int, successor: int, reward: float) -> None:
    """Add one transition. If its successor is new, the row must have a spare slot."""
    row, slots = belief.rows[at], belief.slots
    place = np.uint64(row.first)
    while place < row.end and slots[place].successor != np.uint64(successor):
        place += np.uint64(1)
    slot = slots[place]
    if place == row.end:
        row.end += 1
        slot.successor, slot.count, slot.reward = successor, 0.0, reward
    slot.count += 1
    row.total += 1
    row.earned += reward
    reweigh(belief, at)


@inlined
def pick(belief: Belief, at: int, share: float) -> int:
    """The slot that lies at `share` of a row's counts."""
    row = belief.rows[np.uint64(at)]
    left, place = share * row.total, np.int64(row.first)
    # Counting, where one might stop early, spares a branch that cannot be predicted.
    for other in range(np.int64(row.first), np.int64(row.end) - 1):
        left -= belief.slots[np.uint64(other)].count
        place += left >= 0
    return place  # type: ignore[return-value]


@inlined
def imagine(belief: Belief, at: int, place: int, step: Any) -> None:
    """Count a transition for the sake of later draws alone. Drawing so is the same as drawing a whole MDP first."""
    row, slot = belief.rows[np.uint64(at)], belief.slots[np.uint64(place)]
    step.row, step.place, step.count, step.total = at, place, slot.count, row.total
    slot.count += 1
    row.total += 1


@inlined
def forget(belief: Belief, step: Any) -> None:
    """Undo the latest imagined step. Subtracting again would round a tiny count away."""
    belief.slots[step.place].count, belief.rows[step.row].total = step.count, step.total


@inner
def draw_row(source: Belief, at: int, target: Belief, to: int, stream: Array) -> None:
    """Fill a row of `target` with chances drawn from the Dirichlet distribution of a row of `source`."""
    first, row = np.int64(source.rows[at].first), target.rows[to]
    width, top = np.int64(source.rows[at].end) - first, -math.inf
    row.end, row.total, row.earned = row.first + width, 0.0, 0.0
    for offset in range(width):
        known, slot = source.slots[first + offset], target.slots[row.first + offset]
        slot.successor, slot.reward = known.successor, known.reward
        slot.count = log_gamma(stream, known.count) if width > 1 else 0.0
        top = max(top, slot.count)
    for offset in range(width):
        slot = target.slots[row.first + offset]
        slot.count = math.exp(slot.count - top)
        row.total += slot.count
        row.earned += slot.count * slot.reward
    reweigh(target, to)
