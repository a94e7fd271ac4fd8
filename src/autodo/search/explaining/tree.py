"""A small tree of questions that a person can read: round thresholds, and labels by name.

It is grown here because scikit-learn's trees ask neither, and importing them takes longer than a short run can spare.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from autodo.learning.distributions import one_hot
from autodo.learning.networks import Sizes
from autodo.policy.actions import Actions
from autodo.policy.bodies import Forest
from autodo.policy.inputs import Inputs, Scaling
from autodo.policy.policy import Policy
from autodo.search.explaining.terms import Term, figure, round_marks
from autodo.storage import Array

MOST_RULES = 10
_FEWEST_ROWS = 5
# A split must explain this share of all the variation.
_LEAST_GAIN = 0.004
# The best of many questions explains about this many rows' worth of pure noise.
_BY_CHANCE = 12
_MOST_LABELS = 32


class Question(NamedTuple):
    """Whether a feature is at most `threshold`: that `topic` is at most `value`, or is not the label `value`."""

    feature: int
    threshold: float
    topic: str
    value: str
    of_label: bool = False


@dataclass
class Node:
    """`path` holds the questions that lead here, each with its answer."""

    rows: Array
    path: tuple[tuple[Question, bool], ...] = ()
    question: Question | None = None
    children: tuple[int, int] | None = None

    @property
    def conditions(self) -> list[str]:
        """The path in words, one condition for each topic. A later bound is always the tighter."""
        conditions = []
        for topic, of_label in dict.fromkeys((it.topic, it.of_label) for it, _ in self.path):
            yes, no = ([it.value for it, got in self.path if (it.topic, got) == (topic, to)] for to in (True, False))
            if of_label:
                conditions.append(f"{topic} is {no[-1]}" if no else f"{topic} is not {' or '.join(yes)}")
            elif yes:
                conditions.append(f"{no[-1]} < {topic} ≤ {yes[-1]}" if no else f"{topic} ≤ {yes[-1]}")
            else:
                conditions.append(f"{topic} > {no[-1]}")
        return conditions


class Tree:
    """Grown best split first, to predict `targets` from questions about `terms`."""

    def __init__(
        self,
        inputs: Inputs,
        terms: list[Term],
        situations: Array,
        targets: Array,
        leaves: int = MOST_RULES,
        noisy: bool = False,
    ) -> None:
        # Powers of two move no value across a threshold, and these leave ample room before features are clipped.
        reach = np.abs(inputs.raw_numbers(situations)).max(axis=0)
        self.scaling = Scaling(np.zeros(inputs.numbers), 2.0 ** -np.frexp(reach)[1])
        self._questions = [it for term in terms for it in _questions(inputs, self.scaling, term, situations)]
        features, thresholds = [it.feature for it in self._questions], [it.threshold for it in self._questions]
        self._yes = inputs.encode(situations, self.scaling)[:, features] <= np.array(thresholds, np.float32)
        self._targets = targets[:, np.ptp(targets, axis=0) > 0].astype(np.float32)
        self.nodes = [Node(np.arange(len(situations)))]
        least = max(_LEAST_GAIN * len(targets), _BY_CHANCE * noisy) * float(self._targets.var(axis=0).sum())
        splits = {0: self._best_split(self.nodes[0])}
        while len(splits) < leaves and splits[at := max(splits, key=splits.__getitem__)][0] > least:
            self._split(self.nodes[at], splits.pop(at)[1])
            splits |= {child: self._best_split(self.nodes[child]) for child in self.nodes[at].children or ()}

    def leaves(self, at: int = 0) -> Iterator[int]:
        """From low values to high."""
        if children := self.nodes[at].children:
            for child in children:
                yield from self.leaves(child)
        else:
            yield at

    def merge(self, outcomes: Array) -> None:
        """Drop the questions whose answer changes nothing. `outcomes` has a row for each node."""
        for at, node in reversed(list(enumerate(self.nodes))):
            if all((outcomes[leaf] == outcomes[at]).all() for leaf in self.leaves(at)):
                node.question = node.children = None

    def body(self, values: Array) -> Forest:
        return Forest(
            np.zeros(1, np.int32),
            np.array([node.question.feature if node.question else 0 for node in self.nodes], np.int32),
            np.array([node.question.threshold if node.question else 0 for node in self.nodes], np.float32),
            np.array([node.children or (at, at) for at, node in enumerate(self.nodes)], np.int32),
            values.astype(np.float32),
        )

    def _best_split(self, node: Node) -> tuple[float, int]:
        yes, targets = self._yes[node.rows].astype(np.float32), self._targets[node.rows]
        sizes, sums = yes.sum(axis=0), yes.T @ (targets - targets.mean(axis=0))
        rest = len(yes) - sizes
        gains = (sums**2).sum(axis=1) * len(yes) / np.maximum(sizes * rest, 1)
        gains[np.minimum(sizes, rest) < _FEWEST_ROWS] = 0
        return (float(gains.max()), int(gains.argmax())) if len(gains) else (0.0, 0)

    def _split(self, node: Node, asked: int) -> None:
        question, yes = self._questions[asked], self._yes[node.rows, asked]
        node.question, node.children = question, (len(self.nodes), len(self.nodes) + 1)
        self.nodes += [Node(node.rows[yes == answer], (*node.path, (question, answer))) for answer in (True, False)]


def _questions(inputs: Inputs, scaling: Scaling, term: Term, situations: Array) -> Iterator[Question]:
    column, name = term.columns[0], term.name
    values = situations[:, column]
    if term.codec is None:
        steps = _thresholds(values)
        for step, elapsed in zip(steps, inputs.clock(steps[:, None] + 0.5)[1][:, 0]):
            yield Question(inputs.features - 1, elapsed, name, figure(step))
    elif column in inputs.categories:
        at = int(np.searchsorted(inputs.categories, column))
        labels, counts = np.unique(values, return_counts=True)
        for label in labels[np.argsort(-counts, kind="stable")[:_MOST_LABELS]]:
            if 0 <= (index := int(label - inputs.firsts[at])) < inputs.sizes[at]:
                yield Question(int(inputs.offsets[at]) + index, 0.5, name, term.say(label), of_label=True)
    elif not term.is_amount:
        # A flag, or one of so many categories that a policy sees it as a number, which no rule could put into words.
        if term.codec.kinds[term.place] != "category":
            yield Question(column, scaling.factor[column] / 2, name, term.say(1), of_label=True)
    else:
        topics = {column: name}
        if len(term.columns) > 1 and term.codec is inputs.observations:
            topics[term.columns[1]] = f"the fall in {name} since the last step"
        for at, topic in topics.items():
            for mark in _thresholds(inputs.raw_numbers(situations)[:, at]):
                yield Question(at, mark * scaling.factor[at], topic, f"{mark + 0.0:,.12g}")


def _thresholds(values: Array) -> Array:
    """Round numbers across the range, and more where values crowd. The roundest come first, and win ties."""
    low, lower, upper, high = np.quantile(values, [0, 0.1, 0.9, 1])
    marks = np.concatenate([*(round_marks(low, high, count) for count in (8, 16, 40)), round_marks(lower, upper, 60)])
    marks = np.floor(marks) if (values == np.rint(values)).all() else marks
    return marks[np.sort(np.unique(marks, return_index=True)[1])]


def as_targets(actions: Actions, rows: Array) -> Array:
    """Actions laid out as outputs are: each quantity from about -1 to 1, then 1 for each option taken."""
    return np.asarray(one_hot(Sizes(0, actions.quantities, actions.heads), actions.choices(rows)))


def distil(policy: Policy, terms: list[Term], situations: Array, taken: Array) -> tuple[Tree, Policy]:
    """The tree that best predicts the actions `taken`. It draws its options at random if the policy does."""
    actions = policy.inputs.actions
    targets = as_targets(actions, taken)
    tree = Tree(policy.inputs, terms, situations, targets, noisy=policy.mode == "sampled")
    values = np.array([targets[node.rows].mean(axis=0) for node in tree.nodes])
    sampled = policy.mode == "sampled" and bool(actions.heads)
    if sampled:
        values[:, actions.quantities :] = np.log(values[:, actions.quantities :] + 1e-12)
    else:
        tree.merge(actions.rows(actions.choose(values, None)))
    spread = (np.arange(actions.outputs) >= actions.quantities).astype(float)
    mode = "sampled" if sampled else "greedy"
    return tree, replace(policy, scaling=tree.scaling, body=tree.body(values), mode=mode, spread=spread, about={})
