"""Bayesian forward search sparse sampling (Asmuth and Littman, 2011): a search guided by bounds on each value."""

import math
from typing import NamedTuple

import numpy as np

from autodo.errors import whole_number
from autodo.storage import Array
from autodo.tabular.belief import STEP, Belief, count, forget, imagine, pick, pooled, with_arrays
from autodo.tabular.chance import uniform, word
from autodo.tabular.jit import inlined, inner
from autodo.tabular.mind import NO_NOTES, believing, check_room, prior_counts
from autodo.tabular.strategy import Knowledge, Turn

# A node's `edges` is 0 until it is expanded. `share` is the part of its parent's draws that led to it.
_NODE = np.dtype([("upper", "f8"), ("lower", "f8"), ("share", "f8"), ("place", "u4"), ("edges", "u4")])
_EDGE = np.dtype([("upper", "f8"), ("lower", "f8"), ("first", "u4"), ("end", "u4")])


class Bounds(NamedTuple):
    """`tally` counts draws by slot, and is all zeros between uses. The path's last step is the one at the root."""

    memory: Array
    belief: Belief
    nodes: Array
    edges: Array
    path: Array
    tally: Array
    trials: int
    branching: int
    highest: float
    lowest: float

    @property
    def notes(self) -> Array:
        return NO_NOTES

    def score(self, state: int, turn: Turn) -> None:
        belief, step = self.belief, self.path[len(self.path) - 1]
        # The first nodes and edges hold the root's own draws. Each draw gets a fresh search.
        root = _expand(self, state, np.uint64(0), np.uint64(0), turn.stream)
        for action in range(belief.actions):
            turn.scores[action] = 0.0
            for child in range(self.edges[action].first, self.edges[action].end if turn.allowed[action] else 0):
                node, slot = self.nodes[child], belief.slots[self.nodes[child].place]
                imagine(belief, state * belief.actions + action, node.place, step)
                for _ in range(int(node.share * self.branching + 0.5)):
                    node.edges = 0
                    _search(self, np.uint64(child), root, turn.stream)
                    turn.scores[action] += (slot.reward + belief.discount * node.upper) / self.branching
                forget(belief, step)

    def learn(self, state: int, action: int, successor: int, reward: float) -> None:
        count(self.belief, state * self.belief.actions + action, successor, reward)


@inlined
def _hits(stream: Array, draws: int, chance: float) -> int:
    """A binomial variate. A word gives three draws of 21 bits."""
    bound, hits = np.int64(chance * 2**21 + 0.5), 0
    for left in range(draws, 0, -3):
        bits = np.int64(word(stream))
        for part in range(3):
            hits += (part < left) & ((bits >> 21 * part) & 0x1FFFFF < bound)  # type: ignore[assignment]
    return hits


@inlined
def _sprout(tree: Bounds, size: np.uint64, place: np.uint64, share: float) -> np.uint64:
    """Add a node, unless nothing led to it. Writing it either way spares a branch."""
    node = tree.nodes[size]
    node.upper, node.lower, node.share, node.place, node.edges = tree.highest, tree.lowest, share, place, 0
    return size + np.uint64(share > 0)


@inlined
def _expand(tree: Bounds, state: int, edges: np.uint64, size: np.uint64, stream: Array) -> np.uint64:
    """Draw each action's successors as new nodes from `size` on. Returns the new number of nodes."""
    belief, tally, each = tree.belief, tree.tally, 1 / tree.branching
    for action in range(belief.actions):
        at, edge = state * belief.actions + action, tree.edges[edges + np.uint64(action)]
        row, reward = belief.rows[np.uint64(at)], 0.0
        edge.first = size
        first, last = np.uint64(row.first), np.uint64(row.end - 1)
        if last - first <= 1:
            # The commonest widths need no tally. A row of one slot is its own last, which then gets no draw.
            hits = _hits(stream, tree.branching, belief.slots[first].count / row.total)
            for place, times in ((first, hits), (last, tree.branching - hits)):
                size = _sprout(tree, size, place, times * each)
                reward += times * each * belief.slots[place].reward
        else:
            for _ in range(tree.branching):
                tally[np.uint64(pick(belief, at, uniform(stream)))] += 1
            for place in range(first, last + np.uint64(1)):  # type: ignore[assignment]
                size = _sprout(tree, size, place, tally[place] * each)
                reward += tally[place] * each * belief.slots[place].reward
                tally[place] = 0
        edge.end = size
        edge.upper, edge.lower = reward + belief.discount * tree.highest, reward + belief.discount * tree.lowest
    return size


@inner
def _search(tree: Bounds, root: np.uint64, size: np.uint64, stream: Array) -> None:
    """Tighten the bounds of one node."""
    belief, nodes, edges, path = tree.belief, tree.nodes, tree.edges, tree.path
    actions, jitter = np.uint64(belief.actions), 1e-11 * (tree.highest - tree.lowest)
    used = actions
    for _ in range(tree.trials):
        here = root
        for depth in range(len(path) - 1):
            node, step = nodes[here], path[np.uint64(depth)]
            state = np.int64(belief.slots[node.place].successor)
            if not node.edges:
                node.edges, size = used, _expand(tree, state, used, size, stream)  # type: ignore[arg-type]
                used += actions
            top, chosen = -math.inf, np.uint64(0)
            for action in range(actions):
                worth = edges[node.edges + action].upper + jitter * uniform(stream)
                chosen = action if worth > top else chosen  # type: ignore[assignment]
                top = worth if worth > top else top
            step.node, step.edge, top = here, node.edges + chosen, -math.inf
            for child in range(edges[step.edge].first, edges[step.edge].end):
                worth = nodes[child].share * (nodes[child].upper - nodes[child].lower) + jitter * uniform(stream)
                here = np.uint64(child) if worth > top else here
                top = worth if worth > top else top
            imagine(belief, state * belief.actions + np.int64(chosen), nodes[here].place, step)  # type: ignore[arg-type]
        for depth in range(len(path) - 2, -1, -1):
            step = path[np.uint64(depth)]
            forget(belief, step)
            node, edge, upper, lower = nodes[step.node], edges[step.edge], 0.0, 0.0
            for child in range(edge.first, edge.end):
                below, reward = nodes[child], belief.slots[nodes[child].place].reward
                upper += below.share * (reward + belief.discount * below.upper)
                lower += below.share * (reward + belief.discount * below.lower)
            edge.upper, edge.lower = upper, lower
            for action in range(actions):
                other = edges[node.edges + action]
                upper, lower = max(upper, other.upper), max(lower, other.lower)
            node.upper, node.lower = upper, lower


def build(knowledge: Knowledge, simulations: int, branching: int, depth: int, strength: float) -> Bounds:
    model, branching, depth = knowledge.model, whole_number("branching", branching), whole_number("depth", depth)
    trials = max(1, whole_number("simulations", simulations) // branching)
    belief = believing(knowledge, prior_counts(knowledge, strength))
    widest = int(np.diff(belief.rows["first"], append=len(belief.slots)).max())
    edges = (trials * depth + 1) * model.actions
    nodes = edges * min(branching, widest) + 1
    check_room("BFS3", nodes, "Use fewer simulations, or less depth.")
    memory, arrays = pooled(belief.rows, belief.slots)
    tree = np.zeros(nodes, _NODE), np.zeros(edges, _EDGE), np.zeros(depth + 1, STEP), np.zeros(len(belief.slots), int)
    lowest, highest = (reward / (1 - model.discount) for reward in model.reward_range)
    return Bounds(memory, with_arrays(belief, arrays), *tree, trials, branching, highest, lowest)
