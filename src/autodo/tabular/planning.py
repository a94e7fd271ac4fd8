"""The optimal values of a belief's mean model, kept up to date as it learns.

A small model is solved exactly. One transition changes one row of the plan's linear system, so the system's inverse
is corrected (Sherman and Morrison) and the plan improved from there. A large model uses value iteration from the
last values, which needs no matrix.
"""

import math
from typing import Any

import numpy as np

from autodo.tabular.belief import Belief, reweigh
from autodo.tabular.jit import inlined, inner

# Not a Python literal, for which Numba would compile each function a second time.
NO_STATE: Any = np.int64(-1)


@inlined
def back_up(belief: Belief, at: int) -> float:
    row, ahead = belief.rows[np.uint64(at)], 0.0
    for place in range(row.first, row.end):
        slot = belief.slots[place]
        ahead += slot.count * belief.nodes[slot.successor].value
    row.q = row.payoff + row.weight * ahead
    return row.q


@inner
def plan(belief: Belief) -> None:
    """Solve from nothing."""
    states, visits = len(belief.nodes) - 1, belief.visits
    for at in range(len(belief.rows)):
        reweigh(belief, at)
    for state in range(states + 1):
        belief.nodes[state].value, belief.nodes[state].row = 0.0, -1
    if not len(visits):
        iterate(belief, NO_STATE)
        return
    # The plan that stops at once, from which each state's first action is an improvement by decree.
    for state in range(states + 1):
        for other in range(states):
            visits[state, other] = 1 / states if state == states else 1.0 * (state == other)
    _improve(belief, NO_STATE)


@inlined
def replan(belief: Belief, state: int, at: int) -> None:
    """Follow a change to one row of an exact plan. A large model waits until `iterate` is called."""
    node = belief.nodes[state]
    if len(belief.visits) and (back_up(belief, at) > node.value + belief.precision or node.row == at):
        node.row = at
        _improve(belief, state)


@inner
def _improve(belief: Belief, changed: int) -> None:
    """Policy iteration, a state at a time, until a whole round of the states finds nothing better."""
    states, nodes, actions = len(belief.nodes) - 1, belief.nodes, belief.actions
    state, unchanged = max(changed, 0), 0
    while unchanged < states:
        node = nodes[np.uint64(state)]
        top, best = -math.inf, state * actions
        for at in range(state * actions, (state + 1) * actions):
            q = back_up(belief, at)
            best = at if q > top else best
            top = q if q > top else top
        if state == changed or node.row < 0 or (top > node.value + belief.precision and best != node.row):
            _pivot(belief, state, best)
            changed, unchanged = NO_STATE, 0
        else:
            unchanged += 1
        state = state + 1 if state + 1 < states else 0


@inlined
def _pivot(belief: Belief, state: int, at: int) -> None:
    """Make row `at`, whose Q-value is fresh, the plan in `state`."""
    visits, nodes, row = belief.visits, belief.nodes, belief.rows[at]
    states, here = np.uint64(visits.shape[1]), np.uint64(state)
    change = visits[states + np.uint64(1)]
    for other in range(states):
        change[other] = visits[here, other]
    for place in range(row.first, row.end):
        slot = belief.slots[place]
        weight, successor = row.weight * slot.count, slot.successor
        for other in range(states):
            change[other] -= weight * visits[successor, other]
    scale, gain = 1 / change[here], row.q - nodes[here].value
    change[here] -= 1
    for source in range(states + np.uint64(1)):
        reach = visits[source, here] * scale
        nodes[source].value += reach * gain
        for other in range(states):
            visits[source, other] -= reach * change[other]
    nodes[here].row = at


@inner
def iterate(belief: Belief, focus: int) -> None:
    """Value iteration, until the values are known within the precision or the best action at `focus` is certain.

    The least and greatest change of a sweep bound every value's remaining error (MacQueen, 1966).
    """
    states, nodes, actions = len(belief.nodes) - 1, belief.nodes, belief.actions
    reach, doubt, last_doubt = belief.discount / (1 - belief.discount), math.inf, math.inf
    while True:
        least, most, mean = math.inf, -math.inf, 0.0
        for state in range(states):
            top = -math.inf
            for at in range(state * actions, (state + 1) * actions):
                top = max(top, back_up(belief, at))
            nodes[state].next_value = top
            least, most = min(least, top - nodes[state].value), max(most, top - nodes[state].value)
            mean += top / states
        nodes[states].next_value = mean
        last_doubt, doubt, shift = doubt, reach * (most - least), reach * (most + least) / 2
        lead = second = -math.inf
        for action in range(actions if focus != NO_STATE else 0):
            q = belief.rows[focus * actions + action].q
            lead, second = max(lead, q), max(second, min(lead, q))
        # Doubt shrinks at every sweep until rounding error takes over.
        settled = doubt <= belief.precision or not doubt < last_doubt or lead - second > doubt
        for state in range(states + 1):
            nodes[state].value = nodes[state].next_value + (shift if settled else 0.0)
        if settled:
            for at in range(len(belief.rows)):
                belief.rows[at].q += shift
            return
