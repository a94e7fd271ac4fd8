"""What a policy does, found by asking it about real decisions and about changed copies of them."""

from typing import Any

import numpy as np

from autodo.clock import Deadline
from autodo.policy.bodies import Forest, Lookup
from autodo.policy.names import name_of
from autodo.policy.policy import Policy
from autodo.search.course import Sample
from autodo.search.explaining.terms import Term, figure, said, say_action, say_actions, terms_of
from autodo.search.explaining.tree import Tree, as_targets
from autodo.storage import Array

_MOST_TERMS = 64
_MOST_POINTS = 15
_MOST_SERIES = 4
EPISODE_STEPS = 30
_DEPARTURES = 6


def decided(policy: Policy, situations: Array, mask: Array | None) -> Array:
    """Every call draws the same noise, so that only a changed input changes an action."""
    return policy.decide(situations, mask, np.random.default_rng(0))


def some_of(sample: Sample, count: int, repeated: bool = False) -> Sample:
    """At most `count` decisions in random order, or with `repeated` exactly so many."""
    rows = np.random.default_rng(0).permutation(len(sample.situations))
    rows = np.resize(rows, count) if repeated else rows[:count]
    return Sample._make([*(None if part is None else part[rows] for part in sample[:-1]), 0])


class Probes:
    def __init__(self, policy: Policy, sample: Sample, deadline: Deadline) -> None:
        self._policy, self._actions, self._deadline = policy, policy.inputs.actions, deadline
        work = policy.inputs.features + (200 * len(policy.body.roots) if isinstance(policy.body, Forest) else 0)
        self._situations, self._mask, *_ = some_of(
            sample, min(max(500_000 // work, 100), 1000), policy.mode == "sampled"
        )
        self._taken = decided(policy, self._situations, self._mask)

    def importance(self) -> list[tuple[Term, float]]:
        """How far the action moves when one input is shuffled, as a share of how far when all are. Largest first."""
        terms = terms_of(self._policy.inputs)
        whole = self._moved_by([column for term in terms for column in term.columns])
        moved = [(term, self._moved_by(term.columns)) for term in self._likeliest(terms)] if whole else []
        return sorted(((term, min(far / whole, 1.0)) for term, far in moved if far), key=lambda pair: -pair[1])

    def response(self, term: Term) -> dict[str, Any] | None:
        """The mean action with this input set to each of a range of values, and the others as they were met."""
        met, actions = self._situations[:, term.columns[0]], self._actions
        values, counts = np.unique(met, return_counts=True)
        if len(values) > _MOST_POINTS and term.is_amount:
            values = np.linspace(np.quantile(met, 0.005), np.quantile(met, 0.995), _MOST_POINTS)
            values = np.unique(np.rint(values) if (met == np.rint(met)).all() else values)
        elif len(values) > _MOST_POINTS:
            values = np.sort(values[np.argsort(-counts, kind="stable")[:_MOST_POINTS]])
        taken = {}
        for value in values.tolist():
            changed = self._situations.copy()
            changed[:, term.columns] += (value - met)[:, None] if term.is_amount else value - changed[:, term.columns]
            changed[:, term.columns[0]] = value
            rows, known = self._ask(changed)
            if known.any():
                taken[value] = rows[known]
        if len(taken) < 2:
            return None
        means = np.array([as_targets(actions, rows).mean(axis=0) for rows in taken.values()])
        moves = np.ptp(means, axis=0)
        of_options = bool(moves.argmax() >= actions.quantities)
        names = self._option_names() if of_options else self._amount_names()
        if of_options:
            means, moves = means[:, actions.quantities :], moves[actions.quantities :]
        else:
            means = np.array([rows[:, actions.kinds == "number"].mean(axis=0) for rows in taken.values()])
            moves = moves[: actions.quantities]
        shown = [1] if of_options and len(names) == 2 else sorted(np.argsort(-moves, kind="stable")[:_MOST_SERIES])
        return {
            "input": term.name,
            "values": list(taken),
            "labels": None if term.is_amount else [term.say(value) for value in taken],
            "shares": of_options,
            "series": {names[at]: means[:, at].tolist() for at in shown},
        }

    def _amount_names(self) -> list[str]:
        return [name_of(self._actions, at) for at in np.flatnonzero(self._actions.kinds == "number").tolist()]

    def _option_names(self) -> list[str]:
        actions = self._actions
        return [
            f"{name_of(actions, at)} = {said(actions, at, option)}"
            for at in np.flatnonzero(actions.kinds != "number").tolist()
            for option in np.arange(actions.low[at], actions.high[at] + 1)
        ]

    def _likeliest(self, terms: list[Term]) -> list[Term]:
        """Of very many inputs, only those that go most closely with the action are tried."""
        if len(terms) <= _MOST_TERMS:
            return terms
        inputs, taken = _standardised(self._situations[:, [term.columns[0] for term in terms]]), self._taken
        closeness = np.abs(inputs.T @ _standardised(taken[:, :_MOST_TERMS])).max(axis=1)
        return [terms[at] for at in np.argsort(-closeness, kind="stable")[:_MOST_TERMS]]

    def _moved_by(self, columns: list[int]) -> float:
        # The rows are in random order, so the next row's values are a shuffle.
        changed = self._situations.copy()
        changed[:, columns] = np.roll(changed[:, columns], 1, axis=0)
        rows, known = self._ask(changed)
        gaps = np.abs(rows - self._taken)[known]
        scaled = np.where(self._actions.kinds == "number", gaps / (self._taken.std(axis=0) + 1e-12), gaps > 0)
        return float(scaled.mean()) if known.any() else 0.0

    def _ask(self, situations: Array) -> tuple[Array, Array]:
        """The actions, and the rows for which the policy has one."""
        self._deadline.check()
        body = self._policy.body
        known = body.find(situations) >= 0 if isinstance(body, Lookup) else np.ones(len(situations), bool)
        return decided(self._policy, situations, self._mask), known


def _standardised(columns: Array) -> Array:
    return np.asarray((columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-12))


def first_episode(policy: Policy, sample: Sample, terms: list[Term], logged: bool) -> dict[str, Any]:
    """The first steps as a table of text. In a log they are practice's, with what the policy would do beside them."""
    actions, count = policy.inputs.actions, min(sample.first_episode, EPISODE_STEPS)
    situations = sample.situations[:count]
    columns = {"Step": [figure(step) for step in situations[:, -1]]}
    inputs = [(term.name, [term.say(it) for it in situations[:, term.columns[0]]]) for term in terms if term.codec]
    after = {"Practice" if logged else "Policy": [say_action(actions, row) for row in sample.actions[:count]]}
    after["Reward"] = [figure(reward) for reward in sample.rewards[:count]]
    if logged:
        advised = decided(policy, situations, None if sample.mask is None else sample.mask[:count])
        after["The policy would take"] = [say_action(actions, row) for row in advised]
    header, cells = zip(*columns.items(), *inputs, *after.items())
    return {"header": header, "rows": list(zip(*cells)), "length": sample.first_episode}


def departures(policy: Policy, sample: Sample, taken: Array, terms: list[Term]) -> dict[str, Any]:
    """The groups of logged decisions in which the policy's actions differ most from practice's, on the whole."""
    actions = policy.inputs.actions
    gaps = as_targets(actions, taken) - as_targets(actions, sample.actions)
    tree = Tree(policy.inputs, terms, sample.situations, gaps, _DEPARTURES, noisy=True)
    groups = [tree.nodes[at] for at in tree.leaves()]
    groups.sort(key=lambda node: -float(np.abs(gaps[node.rows].mean(axis=0)).sum()))
    return {
        "share": 1 - agreement(policy, taken, sample.actions),
        "groups": [
            {
                "when": node.conditions,
                "share": len(node.rows) / len(gaps),
                "practice": say_actions(actions, sample.actions[node.rows]),
                "policy": say_actions(actions, taken[node.rows]),
            }
            for node in groups
        ],
    }


def agreement(policy: Policy, ours: Array, theirs: Array) -> float:
    """The share of decisions with the same options, and amounts within a tenth of their range."""
    slack = np.where(policy.inputs.actions.kinds == "number", np.ptp(np.vstack([ours, theirs]), axis=0) / 10, 0)
    return float((np.abs(ours - theirs) <= slack).all(axis=1).mean())
