"""One step of policy improvement on top of a formula: try each action in imagined futures, then follow the formula.

The formula goes on learning inside each future, so what an action would teach counts towards its worth.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from autodo.errors import InputError, whole_number
from autodo.storage import Array
from autodo.tabular import index
from autodo.tabular.belief import Belief, copy, count, pick, pooled, with_arrays
from autodo.tabular.chance import best, restart, uniform, word
from autodo.tabular.formulas import models_in
from autodo.tabular.index import Index, learn_apart, score_apart
from autodo.tabular.jit import inlined
from autodo.tabular.mind import NO_NOTES, believing, check_room
from autodo.tabular.strategy import Knowledge, Turn


class Lookahead(NamedTuple):
    """`posterior` is what futures are drawn from, `present` the memory to come back to, and `returns` is by action
    and future. The formula's choice stands unless another leads it by `confidence` standard errors.
    """

    memory: Array
    base: Index
    posterior: Belief
    present: Array
    imagined: Turn
    noise: Array
    returns: Array
    depth: int
    confidence: float

    @property
    def notes(self) -> Array:
        return NO_NOTES

    def score(self, state: int, turn: Turn) -> None:
        score_apart(self.base, state, turn)
        usual, futures = best(turn.scores, turn.allowed, turn.stream), self.returns.shape[1]
        seed = np.int64(word(turn.stream))
        copy(self.memory, self.present)
        for action in range(len(turn.scores)):
            for future in range(futures if turn.allowed[action] else 0):
                restart(self.noise, seed, 2 * future)  # type: ignore[arg-type]
                restart(self.imagined.stream, seed, 2 * future + 1)  # type: ignore[arg-type]
                self.returns[action, future] = _roll_out(self, state, action)
                copy(self.present, self.memory)
        for action in range(len(turn.scores)):
            mean = square = 0.0
            for future in range(futures):
                gain = self.returns[action, future] - self.returns[usual, future]
                mean, square = mean + gain / futures, square + gain * gain / futures
            lead = mean - self.confidence * math.sqrt(max(square - mean * mean, 0.0) / (futures - 1))
            turn.scores[action] = 0.0 if action == usual else lead if lead > self.posterior.precision else -1.0

    def learn(self, state: int, action: int, successor: int, reward: float) -> None:
        count(self.posterior, state * self.posterior.actions + action, successor, reward)
        learn_apart(self.base, state, action, successor, reward)


@inlined
def _roll_out(mind: Lookahead, state: int, action: int) -> float:
    """Each step's luck, as the formula's own values measure it, is taken out. The mean stays; most noise goes."""
    posterior, values, turn = mind.posterior, mind.base.beliefs.nodes[0], mind.imagined
    total, weight = 0.0, 1.0
    for _ in range(mind.depth):
        at, expected = state * posterior.actions + action, 0.0
        row = posterior.rows[at]
        for place in range(row.first, row.end):
            slot = posterior.slots[place]
            expected += slot.count * (slot.reward + posterior.discount * values[slot.successor].value)
        slot = posterior.slots[pick(posterior, at, uniform(mind.noise))]
        successor: Any = np.int64(slot.successor)
        total += weight * (expected / row.total - posterior.discount * values[successor].value)
        mind.learn(state, action, successor, slot.reward)
        state, weight = successor, weight * posterior.discount
        score_apart(mind.base, state, turn)
        action = best(turn.scores, turn.allowed, turn.stream)
    return total + weight * values[state].value


def build(knowledge: Knowledge, simulations: int, depth: int, confidence: float, **formula: Any) -> Lookahead:
    """There are `simulations` futures for each action."""
    model, futures = knowledge.model, whole_number("simulations", simulations, least=2)
    check_room("The look-ahead", futures * model.actions, "Use fewer simulations.")
    base = index.build(
        knowledge._replace(expected=model.counts.plus(knowledge.seen).plus(knowledge.expected)), **formula
    )
    if "X0" not in models_in(formula["formula"]):
        raise InputError("A look-ahead needs a formula that uses X0, whose values end each future.")
    posterior = believing(knowledge, model.counts)
    memory, (rows, slots, *arrays) = pooled(posterior.rows, posterior.slots, *base.beliefs.arrays)
    base, posterior = base._replace(beliefs=with_arrays(base.beliefs, arrays)), with_arrays(posterior, [rows, slots])
    scratch = memory.copy(), Turn.among(model.actions), np.zeros(1, np.uint64), np.zeros((model.actions, futures))
    return Lookahead(memory, base, posterior, *scratch, whole_number("depth", depth), float(confidence))
