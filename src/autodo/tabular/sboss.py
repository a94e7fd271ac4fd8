"""Smarter best of sampled set (Castro and Precup, 2010): plan on several posterior draws of each row at once."""

import math
from typing import NamedTuple

import numpy as np

from autodo.errors import positive_number, whole_number
from autodo.storage import Array
from autodo.tabular.belief import Belief, blank_belief, count, draw_row, pooled, with_arrays
from autodo.tabular.jit import inlined
from autodo.tabular.mind import believing, check_room, prior_counts
from autodo.tabular.planning import plan
from autodo.tabular.strategy import Knowledge, Turn


class Sampler(NamedTuple):
    """`merged` has a row for each draw. `then` holds each slot's count when they were drawn.

    `q` is the best Q-value among each row's draws, and NaN at its start when new draws are due.
    """

    memory: Array
    belief: Belief
    merged: Belief
    then: Array
    q: Array
    epsilon: float
    delta: float

    @property
    def notes(self) -> Array:
        """Draws are not kept: a policy that is loaded draws anew from all that it has seen."""
        return self.q[:0]

    def score(self, state: int, turn: Turn) -> None:
        if math.isnan(self.q[0]):
            _resample(self, turn.stream)
        for action in range(len(turn.scores)):
            turn.scores[action] = self.q[state * self.belief.actions + action]

    def learn(self, state: int, action: int, successor: int, reward: float) -> None:
        belief = self.belief
        row = belief.rows[state * belief.actions + action]
        count(belief, state * belief.actions + action, successor, reward)
        total = deviation = 0.0
        for place in range(row.first, row.end):
            total += self.then[place]
        for place in range(row.first, row.end):
            moved = abs(belief.slots[place].count / row.total - self.then[place] / total)
            # A chance that was certain and has not moved gives 0 / 0; one that has moved is infinitely far off.
            if moved > 0:
                deviation += moved / math.sqrt(_variance(self.then[place], total))
        if deviation > self.delta:
            self.q[0] = math.nan


@inlined
def _variance(part: float, total: float) -> float:
    return part * (total - part) / (total * total * (total + 1))


@inlined
def _resample(mind: Sampler, stream: Array) -> None:
    belief, merged = mind.belief, mind.merged
    most = merged.actions // belief.actions
    for at in range(len(belief.rows)):
        row, variance = belief.rows[at], 0.0
        for place in range(row.first, row.end):
            mind.then[place] = belief.slots[place].count
            variance = max(variance, _variance(belief.slots[place].count, row.total))
        for draw in range(most):
            if draw == 0 or draw < variance / mind.epsilon:
                draw_row(belief, at, merged, at * most + draw, stream)
            else:
                spare = merged.rows[at * most + draw]
                spare.end, spare.total, spare.earned = spare.first, 1.0, -math.inf
    plan(merged)
    for at in range(len(belief.rows)):
        mind.q[at] = -math.inf
        for draw in range(most):
            mind.q[at] = max(mind.q[at], merged.rows[at * most + draw].q)


def build(knowledge: Knowledge, epsilon: float, delta: float, most_draws: int, strength: float) -> Sampler:
    model, epsilon = knowledge.model, positive_number("epsilon", epsilon)
    belief = believing(knowledge, prior_counts(knowledge, strength))
    # No count, now or later, has a variance above this.
    variance = 0.25 / (belief.rows["total"].min() + 1)
    most = min(whole_number("most_draws", most_draws), math.ceil(variance / epsilon))
    check_room("SBOSS", most * len(belief.slots), "Raise its epsilon.")
    room = np.diff(belief.rows["first"], append=len(belief.slots))
    merged = blank_belief(model, model.actions * most, np.repeat(room, most))
    unplanned = np.full(model.rows, math.nan)
    memory, (then, q, *arrays) = pooled(np.zeros(len(belief.slots)), unplanned, belief.rows, belief.slots)
    return Sampler(memory, with_arrays(belief, arrays), merged, then, q, epsilon, float(delta))
