"""Rollouts in a learnt model, corrected by how the model misses on held-out decisions.

The correction is doubly robust. Each held-out decision's miss is valued by what the rollouts went on to earn
from such states, and weighted by how often they visit its like. It also gives each episode its own term.
"""

import numpy as np

from autodo.clock import Deadline
from autodo.dynamics.model import Model
from autodo.evaluation.offline.fqe import Linear, Valued
from autodo.evaluation.offline.scene import Decide
from autodo.evaluation.offline.survey import Survey
from autodo.storage import Array

_STEPS = 30_000
_FEWEST_LANES, _MOST_LANES = 96, 2048
_MOST_FITTED = 12_000
_CHECKED, _NEIGHBOURS, _MOST_NUMBERS_FOR_NEIGHBOURS = 128, 10, 12
# Neighbours are counted by state alone, and the candidate's action may weigh this much more than the others.
_LEEWAY = 4.0
# The error left after the correction grows with the distance from practice. This share of the gain stands for it.
_MODEL_BIAS = 0.04
_MOST_CORRECTED = 16_000
# A rollout has left what the log shows where members disagree this much more than on most held-out decisions.
_LOST, _MOST = 1.5, 0.95


class Rollouts:
    def __init__(self, survey: Survey, model: Model, linear: Linear) -> None:
        self._survey, self._model, self._linear = survey, model, linear
        self._scene, self._records = linear.scene, linear.records
        decisions = linear.scene.part.decisions[:_MOST_FITTED]
        world, actions = model.world_at(self._records, decisions), self._records.actions[decisions]
        usual = model.step(world, actions, np.random.default_rng(0), np.arange(len(decisions))).doubt
        self._lost_above = _LOST * np.quantile(usual, _MOST)

    def value(self, decide: Decide, aimed: Linear, expected: Array, deadline: Deadline) -> tuple[Valued, float]:
        """The estimate, and the share of its steps at which the model was lost. All candidates meet one noise."""
        linear, part, rng = self._linear, self._scene.part, np.random.default_rng(0)
        length, discount = linear.backups, linear.discount
        lanes = int(np.clip(_STEPS // length, _FEWEST_LANES, _MOST_LANES))
        anywhere = rng.integers(len(part), size=2 * lanes)
        starts = anywhere[lanes:] if linear.endless else np.resize(rng.permutation(part.offsets), lanes)
        # The lanes that start anywhere show what states off the candidate's path are worth.
        world = self._model.world_at(self._records, part.decisions[np.r_[starts, anywhere[:lanes]]])
        members, alive, path = np.arange(2 * lanes), np.ones(2 * lanes), []
        for _ in range(length):
            deadline.check()
            actions = decide(world.situations, None, rng)
            following, rewards, endings, doubt = self._model.step(world, actions, rng, members)
            path.append((world.situations, actions, rewards, endings, alive, doubt))
            world, alive = following, alive * discount * (1 - endings)
        situations, actions, rewards, endings, weights, doubt = map(np.stack, zip(*path))
        shares = (np.arange(length) >= length // 2) * 2 / length if linear.endless else np.ones(length)
        counted = weights[:, :lanes] * shares[:, None]
        returns = (counted * rewards[:, :lanes]).sum(axis=0)

        def features(cells: Array) -> Array:
            at = np.unravel_index(cells, weights.shape)
            return linear.features(
                self._survey.encode(situations[at]), self._records.inputs.actions.choices(actions[at])
            )

        to_go = np.zeros((length + 1, 2 * lanes))
        for step in reversed(range(length)):
            to_go[step] = rewards[step] + discount * (1 - endings[step]) * to_go[step + 1]
        # Without a clock, states are compared over equally many steps ahead.
        fitted = length if self._records.inputs.horizon else (length + 1) // 2
        if not self._records.inputs.horizon:
            ahead = length - fitted + 1
            lasting = np.vstack([weights, alive])[ahead:] / np.maximum(weights[:fitted], 1e-300)
            to_go = to_go[:fitted] - lasting * to_go[ahead:]
        cells = _drawn(weights[:fitted], _MOST_FITTED, rng)
        design = features(cells)
        worth = np.linalg.solve(design.T @ design + np.diag(linear.ridge), design.T @ to_go[:fitted].ravel()[cells])
        on_path = _drawn(np.hstack([counted, 0 * counted]), _MOST_FITTED, rng)
        visited = features(on_path).mean(axis=0)
        expected, own = np.hsplit(expected, [len(visited)])
        dual = aimed.solve(np.r_[visited, own.mean(axis=0)] * counted.sum() / lanes)
        # Negative weights would match the rollouts' features exactly, but bring in the misses of states never visited.
        likeness = np.maximum(aimed.logged @ dual, 0)
        likeness *= counted.sum() / lanes / max(likeness.sum(), 1e-300)

        misses = self._misses(decide, expected, worth, rng)
        likeness = self._capped(likeness, misses, situations[np.unravel_index(on_path, weights.shape)])
        unexplained = float(np.average(misses**2, weights=likeness**2 + 1e-300))
        terms = likeness * misses / linear.slack
        firsts = np.arange(len(part)) if linear.endless else part.offsets
        terms *= len(firsts)
        # Starts differ in worth, which the rollouts from each have already averaged.
        worth_at_start = (expected[firsts] @ worth) * (not linear.endless)
        terms[firsts] += returns.mean() + worth_at_start - worth_at_start.mean()
        doubt_of_mean = returns.var() / lanes + unexplained * float(np.sum(aimed.ridge * dual**2))
        doubt_of_mean += (_MODEL_BIAS * (returns.mean() - part.logged().mean())) ** 2
        lost = float((counted * (doubt[:, :lanes] > self._lost_above)).sum() / max(counted.sum(), 1e-300))
        return Valued(part.merits(terms), doubt_of_mean), lost

    def _capped(self, likeness: Array, misses: Array, visited: Array) -> Array:
        """A weight that is linear in the features can be large where no rollout went, such as at a rare failure.

        So the decisions that matter most are checked against a count of the visits near them.
        """
        if self._records.inputs.numbers > _MOST_NUMBERS_FOR_NEIGHBOURS:
            return likeness
        checked, capped = np.argsort(-np.abs(likeness * misses))[:_CHECKED], likeness.copy()
        logged, visited = (self._survey.encode(it) for it in (self._scene.situations[: len(likeness)], visited))
        neighbours = min(_NEIGHBOURS, len(logged))

        def distances(others: Array) -> Array:
            """Squared, less each checked decision's own square."""
            return np.asarray((others**2).sum(axis=1) - 2 * logged[checked] @ others.T)

        reach = np.partition(distances(logged), neighbours - 1, axis=1)[:, neighbours - 1, None]
        near = (distances(visited) <= reach).mean(axis=1) * likeness.sum() / neighbours
        capped[checked] = np.minimum(likeness[checked], _LEEWAY * near)
        return capped

    def _misses(self, decide: Decide, expected: Array, worth: Array, rng: np.random.Generator) -> Array:
        """For each decision, what really followed less what the model has follow it."""
        scene, linear, records = self._scene, self._linear, self._records
        decisions, actions = scene.part.decisions, records.inputs.actions
        real = scene.rewards + linear.at_following(expected @ worth)
        world = self._model.world_at(records, decisions)
        # A large part has its misses averaged out by their number, and a small one by more draws.
        draws, imagined = int(np.clip(_MOST_CORRECTED // len(decisions), 1, 4)), np.zeros(len(decisions))
        for draw in range(draws):
            members = np.arange(len(decisions)) + draw
            (reached, _), rewards, endings, _ = self._model.step(world, records.actions[decisions], rng, members)
            later = linear.features(self._survey.encode(reached), actions.choices(decide(reached, None, rng))) @ worth
            imagined += (rewards + linear.discount * (1 - endings) * later) / draws
        return np.asarray((real - imagined) * scene.complete)


def _drawn(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Flat indices in proportion to the weights, by systematic sampling."""
    totals = np.cumsum(weights)
    return np.searchsorted(totals, (np.arange(count) + rng.random()) / count * totals[-1])
