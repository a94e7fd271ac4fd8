"""Bayes-adaptive Monte Carlo planning (Guez et al., 2012): UCT over histories, in a new tree for every decision."""

import math
from typing import NamedTuple

import numpy as np

from autodo.errors import whole_number
from autodo.storage import Array
from autodo.tabular.belief import STEP, Belief, count, forget, imagine, pick, pooled, with_arrays
from autodo.tabular.chance import uniform, word
from autodo.tabular.jit import inlined
from autodo.tabular.mind import believing, check_room, prior_counts
from autodo.tabular.strategy import Knowledge, Turn

_ROLLOUT_LEARNING_RATE = 0.2
_NODE = np.dtype([("visits", "u4"), ("sibling", "u4"), ("place", "u8")])
_EDGE = np.dtype([("mean", "f8"), ("doubt", "f8"), ("tries", "u4"), ("child", "u4")])


class Tree(NamedTuple):
    """`notes` are the rollouts' Q-values. `habits[x, 0]` lists all actions and `habits[x, 1]` those best by them;
    each list has its length last. `urges[m]` scales an action's doubt at a node visited m times.
    """

    memory: Array
    notes: Array
    belief: Belief
    nodes: Array
    edges: Array
    path: Array
    habits: Array
    urges: Array
    jitter: float

    def score(self, state: int, turn: Turn) -> None:
        _list_habits(self)
        _clear(self, 0)
        size = 1
        for _ in range(len(self.nodes) - 1):
            size = _simulate(self, state, size, turn)
        for action in range(len(turn.scores)):
            edge = self.edges[0, action]
            turn.scores[action] = edge.mean if edge.tries else -math.inf

    def learn(self, state: int, action: int, successor: int, reward: float) -> None:
        actions, ahead = self.belief.actions, -math.inf
        row = state * actions + action
        count(self.belief, row, successor, reward)
        for other in range(actions):
            ahead = max(ahead, self.notes[successor * actions + other])
        self.notes[row] += _ROLLOUT_LEARNING_RATE * (reward + self.belief.discount * ahead - self.notes[row])


@inlined
def _list_habits(tree: Tree) -> None:
    actions = tree.belief.actions
    for state in range(len(tree.habits)):
        top, tied = -math.inf, 0
        for action in range(actions):
            value = tree.notes[state * actions + action]
            if value >= top:
                top, tied = value, tied if value == top else 0
                tree.habits[state, 1, tied] = action
                tied += 1
        tree.habits[state, 1, actions] = max(tied, 1)


@inlined
def _clear(tree: Tree, node: int) -> None:
    tree.nodes[node].visits = 0
    for action in range(tree.belief.actions):
        edge = tree.edges[node, action]
        edge.mean, edge.doubt, edge.tries, edge.child = 0.0, 0.0, 0, 0


@inlined
def _simulate(tree: Tree, state: int, size: int, turn: Turn) -> int:
    """Descend, roll out and back up once. Returns the tree's new number of nodes."""
    belief, stream, actions, path = tree.belief, turn.stream, tree.belief.actions, tree.path
    node, inside = np.uint64(0), 0
    while inside < len(path):
        urge, top, chosen = tree.urges[tree.nodes[node].visits], -math.inf, 0
        for action in range(actions):
            edge, luck = tree.edges[node, np.uint64(action)], uniform(stream)
            worth = edge.mean + urge * edge.doubt + tree.jitter * luck if edge.tries else 1e300 * (1 + luck)
            worth = worth if inside or turn.allowed[np.uint64(action)] else -math.inf
            chosen = action if worth > top else chosen
            top = worth if worth > top else top
        step, edge, row = path[np.uint64(inside)], tree.edges[node, np.uint64(chosen)], state * actions + chosen
        imagine(belief, row, pick(belief, row, uniform(stream)), step)
        step.node, step.edge, state = node, chosen, np.int64(belief.slots[step.place].successor)  # type: ignore[assignment]
        inside += 1
        if not edge.tries:
            break
        node = np.uint64(edge.child)
        while node and tree.nodes[node].place != step.place:
            node = np.uint64(tree.nodes[node].sibling)
        if not node:
            node = np.uint64(size)
            _clear(tree, size)
            tree.nodes[node].place, tree.nodes[node].sibling, edge.child = step.place, edge.child, size
            size += 1
    for depth in range(inside, len(path)):
        # One word gives the coin, the place in the list of actions, and the outcome.
        bits, here = word(stream), np.uint64(state)
        coin, share = bits & np.uint64(1), (bits >> np.uint64(1)) & np.uint64(0x7FFFFF)
        listed = (share * tree.habits[here, coin, np.uint64(actions)]) >> np.uint64(23)
        row, step = state * actions + np.int64(tree.habits[here, coin, listed]), path[np.uint64(depth)]  # type: ignore[assignment]
        imagine(belief, row, pick(belief, row, float(np.int64(bits >> np.uint64(24))) * 2.0**-40), step)
        state = np.int64(belief.slots[step.place].successor)  # type: ignore[assignment]
    value = 0.0
    for depth in range(len(path) - 1, -1, -1):
        step = path[np.uint64(depth)]
        forget(belief, step)
        value = belief.slots[step.place].reward + belief.discount * value
        if depth < inside:
            edge = tree.edges[step.node, step.edge]
            tree.nodes[step.node].visits += 1
            edge.tries += 1
            weight = 1 / edge.tries
            edge.mean, edge.doubt = edge.mean + (value - edge.mean) * weight, math.sqrt(weight)
    return size


def build(knowledge: Knowledge, simulations: int, depth: int, exploration: float, strength: float) -> Tree:
    """`exploration` is in the rewards' own units."""
    model, actions = knowledge.model, knowledge.model.actions
    size, depth = whole_number("simulations", simulations) + 1, whole_number("depth", depth)
    check_room("BAMCP", size * actions + depth, "Use fewer simulations.")
    belief = believing(knowledge, prior_counts(knowledge, strength))
    memory, (notes, *arrays) = pooled(np.zeros(model.rows), belief.rows, belief.slots)
    habits = np.tile(np.arange(actions + 1, dtype=np.uint64), (model.states, 2, 1))
    urges = float(exploration) * np.sqrt(np.log1p(np.arange(size)))
    tree = np.zeros(size, _NODE), np.zeros((size, actions), _EDGE), np.zeros(depth, STEP)
    return Tree(memory, notes, with_arrays(belief, arrays), *tree, habits, urges, 1e-10 * model.reward_scale)
