"""MDPs drawn from a distribution, and the loop that plays them. A seed and a number fix an MDP and its noise."""

from typing import NamedTuple

import numpy as np

from autodo.storage import Array
from autodo.tabular.belief import Belief, copy, draw_row, new_belief, pick
from autodo.tabular.chance import best, restart, uniform, word
from autodo.tabular.jit import inlined, inner, kernel
from autodo.tabular.mind import Mind
from autodo.tabular.model import Model
from autodo.tabular.planning import plan
from autodo.tabular.strategy import Turn


class World(NamedTuple):
    """`mdp` is the latest draw from `distribution`. `believed` is each slot's reward according to the agent's prior.

    Each row has a stream of its own, so all agents see the same outcome of their n-th use of a state and action.
    Likewise `whims` seeds an agent's n-th decision in each state, so that agents who tie alike choose alike.
    """

    distribution: Belief
    mdp: Belief
    believed: Array
    start: Array
    streams: Array
    whims: Array

    @classmethod
    def of(cls, truth: Model, prior: Model) -> "World":
        distribution, mdp = new_belief(truth, truth.counts), new_belief(truth, truth.counts)
        streams = (np.zeros((size, 1), np.uint64) for size in (truth.rows + 1, truth.states))
        return cls(distribution, mdp, prior.reward_at(truth.counts.keys), truth.start, *streams)


@inner
def begin(world: World, seed: int, number: int, solved: bool) -> int:
    """Draw an MDP, and return the state that it starts in."""
    stream = world.streams[-1]
    restart(stream, seed, 2 * number)
    for at in range(len(world.mdp.rows)):
        draw_row(world.distribution, at, world.mdp, at, stream)
        world.streams[at, 0] = word(stream)
    if solved:
        plan(world.mdp)
    left, state = uniform(stream), 0
    while state + 1 < len(world.start) and left >= world.start[state]:
        left -= world.start[state]
        state += 1
    return state


@inlined
def advance(world: World, state: int, action: int, steadied: bool) -> tuple[int, float, float]:
    """The next state, the reward that the agent takes it to pay, and the reward to score.

    A `steadied` reward has the step's luck taken out, as the MDP's optimal values measure it. Its mean is the same.
    """
    mdp = world.mdp
    row = state * mdp.actions + action
    place = pick(mdp, row, uniform(world.streams[row]))
    slot = mdp.slots[place]
    reward = mdp.rows[row].q - mdp.discount * mdp.nodes[slot.successor].value if steadied else slot.reward
    return np.int64(slot.successor), world.believed[place], reward  # type: ignore[return-value]


@kernel
def play(
    mind: Mind, fresh: Array, turn: Turn, world: World, seed: int, first: int, steps: int, steadied: bool, out: Array
) -> None:
    """One return for each MDP from number `first` on. The mind starts each from the memory `fresh`."""
    for at in range(len(out)):
        copy(fresh, mind.memory)
        restart(turn.stream, seed, 2 * (first + at) + 1)
        for state in range(len(world.whims)):
            world.whims[state, 0] = word(turn.stream)
        state, total, weight = begin(world, seed, first + at, steadied), 0.0, 1.0
        for _ in range(steps):
            turn.stream[0] = word(world.whims[state])
            mind.score(state, turn)
            action = best(turn.scores, turn.allowed, turn.stream)
            successor, believed, reward = advance(world, state, action, steadied)
            mind.learn(state, action, successor, believed)
            state, total, weight = successor, total + weight * reward, weight * world.mdp.discount
        out[at] = total
    copy(fresh, mind.memory)


@kernel
def optimal_values(world: World, seed: int, first: int, out: Array) -> None:
    """What each MDP is worth to one who knows it."""
    for at in range(len(out)):
        state = begin(world, seed, first + at, np.bool_(True))  # type: ignore[arg-type]
        out[at] = world.mdp.nodes[state].value


# For an agent that runs in Python.
begin_alone, advance_alone = kernel(begin), kernel(advance)
