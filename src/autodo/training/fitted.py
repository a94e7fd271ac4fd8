"""Fitted Q iteration, on a table or on trees. It learns in one go, so there is nothing to continue."""

from typing import Any

import numpy as np

from autodo.agents import FQI
from autodo.clock import Deadline
from autodo.evaluation.offline.practice import Practice
from autodo.evaluation.offline.table import Table
from autodo.learning.distributions import one_hot
from autodo.policy.bodies import NEVER, Forest
from autodo.policy.policy import Policy
from autodo.storage import Array
from autodo.training.offline import Experience

_MOST_BACKUPS = 300
_TREES = 16
_REFITS = 3
_MOST_ACTIONS = 24
_MOST_PAIRS = 60_000


def fitted_policy(
    agent: FQI, experience: Experience, practice: Practice, rng: np.random.Generator, deadline: Deadline
) -> tuple[Policy, int]:
    """The policy, and the backups made."""
    records, survey = experience.records, experience.survey
    # Reward a step has no end to back up from, and needs a discount.
    gamma = min(agent.gamma, records.discount, 0.995 if records.ending in ("endless", "cut") else 1)
    backups = int(min(_MOST_BACKUPS, records.length if records.ending != "endless" else np.inf, 4 / (1.0001 - gamma)))
    if (table := survey.table) and table.exact:
        values = _table_values(agent, experience, table, gamma, backups)
        if table.nominal:
            return survey.policy(table.lookup(values)), backups
        # A full tree is the table in every logged state, and carries on from its neighbours in a new one.
        met = table.counts(experience.part.decisions).any(axis=1)
        return survey.policy(_forest(survey.encode(table.situations()[met]), _ranks(values[met]), rng, 1, 1)), backups
    return _tree_policy(agent, experience, practice, gamma, backups, rng, deadline), backups


def _table_values(agent: FQI, experience: Experience, table: Table, gamma: float, backups: int) -> Array:
    decisions = experience.complete
    # Rows with the same pair and successor are backed up as one.
    links, kinds, weights = np.unique(
        table.pairs[decisions] * (table.shape[0] + 1) + table.reached[decisions] + 1, False, True, True
    )
    pairs, reached = np.divmod(links, table.shape[0] + 1)
    rewards = experience.records.rewards[decisions] - experience.shift
    paid, squares = np.bincount(kinds, rewards) / weights, np.bincount(kinds, rewards**2) / weights
    counts = np.bincount(pairs, weights, table.shape[0] * table.shape[1])
    worth, values, tried = np.zeros(table.shape[0] + 1), counts, counts > 0
    for _ in range(backups):
        later = gamma * worth[reached]
        means = np.bincount(pairs, weights * (paid + later), len(counts)) / np.maximum(counts, 1)
        spread = squares - paid**2 + (paid + later - means[pairs]) ** 2
        # A pair's own spread says little until it has a few rows, so that of all pairs counts as one more.
        variances = (
            np.bincount(pairs, weights * spread, len(counts)) + np.average(spread, weights=weights)
        ) / np.maximum(counts, 1)
        values = np.where(
            tried, means - agent.caution * np.sqrt(variances.clip(0) / np.maximum(counts, 1)), -np.inf
        ).reshape(table.shape)
        worth[1:] = np.where(tried.reshape(table.shape).any(axis=1), values.max(axis=1), means[tried].mean())
    # Options that training never saw in a cell follow the others, in the order of how often they were logged.
    habits = table.habits(decisions)
    return np.where(np.isfinite(values), _ranks(values), habits / (1 + habits) - 2)


def _ranks(values: Array) -> Array:
    """Each option's place in its row, from 0 for the worst up to 1, which keeps outputs free of the reward's units."""
    return np.asarray(values.argsort(axis=1, kind="stable").argsort(axis=1) / max(1, values.shape[1] - 1))


def _forest(features: Array, targets: Array, rng: np.random.Generator, trees: int, leaf: int) -> Forest:
    return Forest.of_fitted([tree.tree_ for tree in _trees(features, targets, rng, trees, leaf).estimators_])


def _trees(features: Array, targets: Array, rng: np.random.Generator, trees: int, leaf: int) -> Any:
    from sklearn.ensemble import ExtraTreesRegressor

    fitted = ExtraTreesRegressor(trees, min_samples_leaf=leaf, random_state=int(rng.integers(2**31)))
    return fitted.fit(features, targets[:, 0] if targets.shape[1] == 1 else targets)


def _tree_policy(
    agent: FQI,
    experience: Experience,
    practice: Practice,
    gamma: float,
    backups: int,
    rng: np.random.Generator,
    deadline: Deadline,
) -> Policy:
    """The trees are grown a few times. Between, backups only average their leaves afresh, which is far cheaper."""
    survey, records, sizes = experience.survey, experience.records, experience.survey.sizes
    menu = _menu(survey.choices, rng)
    decisions = rng.permutation(experience.complete)[: _MOST_PAIRS // len(menu)]
    batch, situations = experience.batch(decisions, 1, gamma), records.situations(decisions)

    def offers(at: Array, mask: Array | None) -> tuple[Array, Array]:
        """Every action of the menu at each situation, and whether it is open and supported there."""
        habit, choices = (
            practice.habit(at.repeat(len(menu), axis=0), None if mask is None else mask.repeat(len(menu), axis=0)),
            np.tile(menu, (len(at), 1)),
        )
        supported = practice.supports(habit, choices).reshape(len(at), -1)
        supported |= ~supported.any(axis=1, keepdims=True)
        return np.hstack([survey.encode(at).repeat(len(menu), axis=0), one_hot(sizes, choices)]), supported

    logged, targets = np.hstack([batch.features, one_hot(sizes, batch.choices)]), batch.rewards.astype(float)
    ahead, open_ahead = offers(records.reached(decisions, situations), batch.next_mask)
    for _ in range(_REFITS if backups > 1 else 1):
        deadline.check()
        trees = _trees(logged, targets[:, None], rng, _TREES, agent.leaf)
        firsts = np.cumsum([0] + [tree.tree_.node_count for tree in trees.estimators_])
        leaves, later_leaves = (trees.apply(rows) + firsts[:-1] for rows in (logged, ahead))
        counts = np.maximum(np.bincount(leaves.ravel(), minlength=firsts[-1]), 1)
        for _ in range(-(-backups // _REFITS)):
            means = np.bincount(leaves.ravel(), targets.repeat(_TREES), firsts[-1]) / counts
            worth = (means - agent.caution * (targets - means[leaves].mean(axis=1)).std() / np.sqrt(counts)).astype(
                np.float32
            )
            later = worth[later_leaves].mean(axis=1).reshape(open_ahead.shape)
            targets = batch.rewards + batch.discounts * np.where(open_ahead, later, NEVER).max(axis=1)

    here, open_here = offers(situations, batch.mask)
    values = np.where(open_here, worth[trees.apply(here) + firsts[:-1]].mean(axis=1).reshape(open_here.shape), NEVER)
    outputs = one_hot(sizes, menu)[values.argmax(axis=1)]
    if not sizes.quantities:
        # The others follow in order, for when the best is masked.
        outputs += 0.01 * _ranks(values) @ one_hot(sizes, menu)
    return survey.policy(_forest(batch.features, outputs, rng, _TREES, 3))


def _menu(choices: Array, rng: np.random.Generator) -> Array:
    """The logged actions if they are few, or else some that are spread over them."""
    actions, counts = np.unique(choices, axis=0, return_counts=True)
    if len(actions) <= _MOST_ACTIONS:
        return np.asarray(actions)
    drawn = choices[rng.integers(len(choices), size=500)]
    scaled, chosen = drawn / (drawn.std(axis=0) + 1e-9), [0]
    while len(chosen) < _MOST_ACTIONS // 2:
        chosen.append(int(((scaled[:, None] - scaled[chosen]) ** 2).sum(axis=2).min(axis=1).argmax()))
    return np.unique(np.vstack([drawn[chosen], actions[counts.argmax()]]), axis=0)
