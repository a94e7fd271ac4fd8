"""Agents that play the action with the highest value of a formula. The formula is data, so one kernel runs them all."""

import math
from typing import NamedTuple

import numpy as np

from autodo.storage import Array
from autodo.tabular.belief import Belief, count, new_belief, pooled, with_arrays
from autodo.tabular.chance import uniform
from autodo.tabular.formulas import OF_POSTERIOR, Q_VALUES, TOKENS, models_in, tokens_of
from autodo.tabular.jit import inlined, inner, kernel
from autodo.tabular.mind import NO_NOTES, believing, prior_counts
from autodo.tabular.model import NO_ENTRIES, Entries, Model
from autodo.tabular.planning import NO_STATE, iterate, plan, replan
from autodo.tabular.strategy import Knowledge, Turn

_X2, _BONUS, _SPREAD, _LESSON, _PAYS, _ACTION, _NUMBER, _ABS, _LN, _SQRT, _INV, _OPP, _ADD, _SUB, _MUL, _DIV, _MIN = (
    map(TOKENS.index, ("X2", *OF_POSTERIOR, "PAYS", "ACTION", "NUMBER", *TOKENS[TOKENS.index("ABS") : -1]))
)
_NARROW = 10
_TOKEN = np.dtype([("token", "i4"), ("layer", "i2"), ("added", "i2"), ("weight", "f8")])


class Index(NamedTuple):
    """`beliefs` has a leading axis on each array: a layer for each count model that the formula uses.

    `only_best` says that nothing but the order of the first layer's best two Q-values matters.
    """

    memory: Array
    beliefs: Belief
    program: Array
    stack: Array
    pays: Array
    epsilon: float
    temperature: float
    only_best: bool

    @property
    def notes(self) -> Array:
        return NO_NOTES

    def score(self, state: int, turn: Turn) -> None:
        scores = turn.scores
        if self.epsilon > 0 and uniform(turn.stream) < self.epsilon:
            for action in range(len(scores)):
                scores[action] = 0.0
            return
        if not self.beliefs.visits.shape[1]:
            early = self.only_best
            for action in range(len(scores)):
                early &= turn.allowed[action]
            for at in range(len(self.beliefs.rows)):
                iterate(layer(self.beliefs, at), state if early else NO_STATE)
        _evaluate(self, state)
        for action in range(len(scores)):
            scores[action] = self.stack[0, action]
            if self.temperature > 0:
                # The best of scores with Gumbel noise is a draw from their soft-max.
                scores[action] -= self.temperature * math.log(-math.log(uniform(turn.stream)))

    def learn(self, state: int, action: int, successor: int, reward: float) -> None:
        row = state * self.beliefs.actions + action
        for at in range(len(self.beliefs.rows)):
            belief = layer(self.beliefs, at)
            count(belief, row, successor, reward)
            replan(belief, state, row)

    def running(self, formula: str) -> "Index":
        """The same beliefs under another formula, which must use the same count models."""
        tokens, models, steps = tokens_of(formula), models_in(formula), []
        for token in tokens:
            named, place = token in TOKENS, models.index(token) if token in Q_VALUES else 0
            steps.append((TOKENS.index(token) if named else _NUMBER, place, False, 1.0 if named else float(token)))
            # "w X MUL2 ADD2" becomes one step, which makes a weighted sum several times quicker.
            match steps[-4:]:
                case [(first, _, False, weight), (second, place, False, 1.0), (third, *_), (fourth, *_)]:
                    if second < first == _NUMBER and (third, fourth) == (_MUL, _ADD):
                        steps[-4:] = [(second, place, True, weight)]
        program = np.array(steps, _TOKEN)
        only_best = len(tokens) == 1 and tokens[0] in Q_VALUES and not self.temperature
        return self._replace(program=program, stack=np.zeros((len(tokens), len(self.pays))), only_best=only_best)


@inlined
def layer(beliefs: Belief, at: int) -> Belief:
    rows, slots, nodes, visits, actions, discount, precision = beliefs
    return Belief(rows[at], slots[at], nodes[at], visits[at], actions, discount, precision)


@inlined
def _evaluate(mind: Index, state: int) -> None:
    beliefs, stack, top = mind.beliefs, mind.stack, -1
    for at in range(len(mind.program)):
        step = mind.program[at]
        token = step.token
        top += 1 - step.added if token <= _NUMBER else 0 if token <= _OPP else -1
        here = np.uint64(top)
        for action in range(beliefs.actions):
            row = np.uint64(state * beliefs.actions + action)
            if token <= _X2:
                value = beliefs.rows[step.layer, row].q
                # Rounding error must not pass for a value where a formula divides by it.
                value = value if abs(value) > beliefs.precision else 0.0
            elif token == _BONUS:
                value = 1 / (1 + beliefs.rows[0, row].total)
            elif token <= _LESSON:
                value = _spread(layer(beliefs, 0), row)
                if token == _LESSON:
                    revisits = beliefs.visits[0, state, state] if beliefs.visits.shape[1] else 1.0
                    value *= revisits / math.sqrt(1 + beliefs.rows[0, row].total)
            elif token == _PAYS:
                value = mind.pays[action]
            elif token == _NUMBER:
                value = 1.0
            elif token == _ACTION:
                value = float(action)
            else:
                value = _apply(token, stack[here, action], stack[here + np.uint64(token > _OPP), action])
            stack[here, action] = step.weight * value + (stack[here, action] if step.added else 0.0)


@inlined
def _apply(token: int, left: float, right: float) -> float:
    if token == _ADD:
        return left + right
    if token == _MUL:
        return left * right
    if token == _SUB:
        return left - right
    if token == _DIV:
        return left / right
    if token == _ABS:
        return abs(left)
    if token == _LN:
        return math.log(left)
    if token == _SQRT:
        return math.sqrt(left)
    if token == _INV:
        return 1 / left
    if token == _OPP:
        return -left
    return left if (left < right) == (token == _MIN) else right


@inlined
def _spread(belief: Belief, at: np.uint64) -> float:
    """The posterior standard deviation of a Q-value, were the values of the next states known."""
    row, mean, square = belief.rows[at], 0.0, 0.0
    origin = belief.slots[row.first].reward + belief.discount * belief.nodes[belief.slots[row.first].successor].value
    for place in range(row.first, row.end):
        slot = belief.slots[place]
        outcome = slot.reward + belief.discount * belief.nodes[slot.successor].value - origin
        mean, square = mean + slot.count * outcome, square + slot.count * outcome * outcome
    return math.sqrt(max(square - mean * mean / row.total, 0.0) / (row.total * (row.total + 1)))


@inner
def score_apart(mind: Index, state: int, turn: Turn) -> None:
    """For minds that build on this one: a call, so that the code is compiled once."""
    mind.score(state, turn)


@inner
def learn_apart(mind: Index, state: int, action: int, successor: int, reward: float) -> None:
    mind.learn(state, action, successor, reward)


@kernel
def solve(belief: Belief, spreads: Array) -> None:
    """Plan, and give the spread of each row as it would be before any count."""
    plan(belief)
    for at in range(len(spreads)):
        spreads[at] = _spread(belief, np.uint64(at)) * math.sqrt(belief.rows[at].total + 1)


def _even_part(model: Model, counts: Entries) -> tuple[Entries, Array | None]:
    """The counts less what their row gives to every state, and that part's total for each row."""
    if not (full := model.widths == model.states).any():
        return counts, None
    least = np.minimum.reduceat(counts.values, model.firsts) * full
    rest = counts.values - least[counts.keys // model.states]
    return Entries(counts.keys[rest > 0], rest[rest > 0]), least * model.states


def _count_model(knowledge: Knowledge, name: str, strength: float) -> Belief:
    model = knowledge.model
    if name == "X0":
        counts = prior_counts(knowledge, strength)
        # In a narrow row, a slot for each state is as cheap, and keeps the spread exact.
        return believing(knowledge, *_even_part(model, counts) if model.states > _NARROW else (counts, None))
    if name == "X2":
        return believing(knowledge, NO_ENTRIES, np.full(model.rows, float(model.states)))
    rows = np.arange(model.rows)
    return believing(knowledge, Entries(rows * model.states + rows // model.actions, np.ones(model.rows)))


def build(
    knowledge: Knowledge,
    formula: str,
    strength: float = 1.0,
    count_bonus: float = 0.0,
    spread_bonus: float = 0.0,
    epsilon: float = 0.0,
    temperature: float = 0.0,
) -> Index:
    """X0 plans on the prior's counts times `strength`, with bonuses added to its rewards.

    These are `count_bonus` / (1 + n), and `spread_bonus` times the spread of outcomes in the prior / sqrt(1 + n).
    """
    model, names = knowledge.model, models_in(" ".join(tokens_of(formula)))
    layers = [_count_model(knowledge, name, strength) for name in names or ["X1"]]
    if "X0" in names:
        spreads = np.zeros(model.rows)
        if spread_bonus:
            solve(new_belief(model, model.counts), spreads)
        layers[0].rows["count_bonus"], layers[0].rows["spread_bonus"] = count_bonus, spread_bonus * spreads
    for belief in layers[: len(names)]:
        solve(belief, NO_NOTES)
    memory, arrays = pooled(*(_stacked(parts)[: len(names)] for parts in zip(*(belief.arrays for belief in layers))))
    beliefs = with_arrays(layers[0], arrays)
    mind = Index(memory, beliefs, NO_NOTES, NO_NOTES, model.action_pay, float(epsilon), float(temperature), False)
    return mind.running(formula)


def _stacked(arrays: tuple[Array, ...]) -> Array:
    stack = np.zeros((len(arrays), *max(array.shape for array in arrays)), arrays[0].dtype)
    for target, array in zip(stack, arrays):
        target[: len(array)] = array
    return stack
