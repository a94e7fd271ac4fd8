"""A weighted vote of small classifiers over features of the history, and the demonstrations that they learn from."""

import math
from typing import NamedTuple

import numpy as np

from autodo.storage import Array
from autodo.tabular import index
from autodo.tabular.belief import copy, pooled, with_arrays
from autodo.tabular.chance import best, restart, uniform
from autodo.tabular.index import Index, learn_apart, score_apart
from autodo.tabular.jit import inlined, kernel
from autodo.tabular.mind import NO_NOTES
from autodo.tabular.strategy import Knowledge, Turn
from autodo.tabular.world import World, advance, begin


class Committee(NamedTuple):
    """Features are the Q-values of `base`, if it has any, or else a sum: each transition seen, if it is among
    `keys`, adds its row of `embedding`. They are then shifted by `scaling[0]` and multiplied by `scaling[1]`.

    A member is a network or a tree. A network's layers have their biases last. A row of a tree is a node: the
    feature and threshold that it tests and its two children, or else -1 and the action that it votes for.
    """

    memory: Array
    base: Index
    states: int
    keys: Array
    embedding: Array
    sums: Array
    scaling: Array
    features: Array
    outputs: Array
    votes: Array
    hidden: Array
    output: Array
    trees: Array

    @property
    def notes(self) -> Array:
        return NO_NOTES

    def score(self, state: int, turn: Turn) -> None:
        _describe(self, state, turn)
        for action in range(len(turn.scores)):
            turn.scores[action] = 0.0
        for member in range(len(self.votes)):
            action = _tree_vote(self, member) if len(self.trees) else _network_vote(self, member, turn)
            turn.scores[action] += self.votes[member]

    def learn(self, state: int, action: int, successor: int, reward: float) -> None:
        learn_apart(self.base, state, action, successor, reward)
        place = _place(self, state, action, successor)
        for feature in range(len(self.sums) if place >= 0 else 0):
            self.sums[feature] += self.embedding[place, feature]


@inlined
def _place(mind: Committee, state: int, action: int, successor: int) -> int:
    key, low, high = (state * len(mind.outputs) + action) * mind.states + successor, 0, len(mind.keys)
    while low < high:
        middle = (low + high) // 2
        if mind.keys[middle] == key:
            return middle
        low, high = (middle + 1, high) if mind.keys[middle] < key else (low, middle)
    return -1


@inlined
def _describe(mind: Committee, state: int, turn: Turn) -> None:
    features, actions = mind.features, len(turn.scores)
    if len(mind.base.beliefs.rows):
        # Q-values differ far less among actions than among states, so they are given as the best and the gaps to it.
        score_apart(mind.base, state, turn)
        features[actions] = -math.inf
        for action in range(actions):
            features[actions] = max(features[actions], turn.scores[action])
        for action in range(actions):
            features[action] = features[actions] - turn.scores[action]
    else:
        copy(mind.sums, features)
    for feature in range(len(features)):
        features[feature] = (features[feature] - mind.scaling[0, feature]) * mind.scaling[1, feature]


@inlined
def _network_vote(mind: Committee, member: int, turn: Turn) -> int:
    hidden, output, features, outputs = mind.hidden[member], mind.output[member], mind.features, mind.outputs
    for action in range(len(outputs)):
        outputs[action] = output[len(hidden), action]
    for unit in range(len(hidden)):
        drive = hidden[unit, len(features)]
        for feature in range(len(features)):
            drive += hidden[unit, np.uint64(feature)] * features[np.uint64(feature)]
        drive = 1 - 2 / (1 + math.exp(2 * drive))
        for action in range(len(outputs)):
            outputs[action] += drive * output[unit, action]
    return best(outputs, turn.allowed, turn.stream)


@inlined
def _tree_vote(mind: Committee, member: int) -> int:
    nodes, at = mind.trees[member], 0
    while nodes[at, 0] >= 0:
        at = int(nodes[at, 2 if mind.features[int(nodes[at, 0])] <= nodes[at, 1] else 3])
    return int(nodes[at, 1])


class Lessons(NamedTuple):
    """By trajectory and step: the features, which actions were optimal, and the place of the transition made."""

    features: Array
    optimal: Array
    places: Array


@kernel
def demonstrate(
    mind: Committee, fresh: Array, turn: Turn, world: World, seed: int, number: int, epsilon: float, lessons: Lessons
) -> None:
    """Play one MDP by its optimal policy, but with chance `epsilon` any action."""
    _, steps, actions = lessons.optimal.shape
    copy(fresh, mind.memory)
    restart(turn.stream, seed, 2 * number + 1)
    state = begin(world, seed, number, steps > 0)
    for step in range(steps):
        _describe(mind, state, turn)
        copy(mind.features, lessons.features[number, step])
        wanders = uniform(turn.stream) < epsilon
        for action in range(actions):
            regret = world.mdp.nodes[state].value - world.mdp.rows[state * actions + action].q
            lessons.optimal[number, step, action] = regret <= 4 * world.mdp.precision
            turn.scores[action] = 0.0 if wanders else -regret
        action = best(turn.scores, turn.allowed, turn.stream)
        successor, believed, _ = advance(world, state, action, steps < 0)
        lessons.places[number, step] = _place(mind, state, action, successor)
        mind.learn(state, action, successor, believed)
        state = successor


def build(knowledge: Knowledge, features: str, **given: Array) -> Committee:
    """Any array left out is empty, and the scaling is then none."""
    model, actions = knowledge.model, knowledge.model.actions

    def array(name: str, *empty: int) -> Array:
        return np.ascontiguousarray(given.get(name, np.zeros(empty)), float)

    embedding, keys = array("embedding", len(model.counts.keys), 0), model.counts.keys
    width = actions + 1 if features == "q" else embedding.shape[1]
    scaling = array("scaling") if "scaling" in given else np.stack([np.zeros(width), np.ones(width)])
    members = (
        array("votes", 0),
        array("hidden", 0, 0, width + 1),
        array("output", 0, 1, actions),
        array("trees", 0, 0, 4),
    )
    if embedding.shape[:-1] != keys.shape or scaling.shape != (2, width) or not _sound(width, actions, *members):
        raise ValueError("its classifiers do not fit together")
    base = index.build(knowledge, "X0" if features == "q" else "0")._replace(only_best=False)
    places = model.counts.places(knowledge.seen.keys)
    sums = knowledge.seen.values[places >= 0] @ embedding[places[places >= 0]]
    memory, (sums, *arrays) = pooled(sums, *base.beliefs.arrays)
    base = base._replace(beliefs=with_arrays(base.beliefs, arrays))
    scratch = np.zeros(width), np.zeros(actions)
    return Committee(memory, base, model.states, keys, embedding, sums, scaling, *scratch, *members)


def _sound(width: int, actions: int, votes: Array, hidden: Array, output: Array, trees: Array) -> bool:
    """Whether every index that a vote follows stays inside its array."""
    if not len(trees):
        units = hidden.shape[1]
        shapes = (len(votes),), (len(votes), units, width + 1), (len(votes), units + 1, actions)
        return (votes.shape, hidden.shape, output.shape) == shapes
    if trees.ndim != 3 or trees.shape[::2] != (*votes.shape, 4) or not trees.shape[1]:
        return False
    feature, value, children = trees[..., 0], trees[..., 1], trees[..., 2:]
    onward = ((children >= np.arange(1, trees.shape[1] + 1)[:, None]) & (children < trees.shape[1])).all(axis=-1)
    return bool(np.where(feature >= 0, (feature < width) & onward, (value >= 0) & (value < actions)).all())
