"""MDPs drawn from a distribution, and the loop that plays them. MDP number n, and its noise, depend on the seed alone."""

from typing import NamedTuple

import numpy as np

from autodo.storage import Array
from autodo.tabular.belief import Belief, copy, draw_row, new_belief, pick
from autodo.tabular.chance import best, restart, uniform
from autodo.tabular.jit import inlined, inner, kernel
from autodo.tabular.mind import Mind
from autodo.tabular.model import Model
from autodo.tabular.planning import plan
from autodo.tabular.strategy import Turn


class World(NamedTuple):
    """`mdp` is the latest draw from `distribution`. `believed` is each slot's reward according to the agent's prior."""

    distribution: Belief
    mdp: Belief
    believed: Array
    start: Array
    stream: Array

    @classmethod
    def of(cls, truth: Model, prior: Model) -> "World":
        distribution, mdp = new_belief(truth, truth.counts), new_belief(truth, truth.counts)
        return cls(distribution, mdp, prior.reward_at(truth.counts.keys), truth.start, np.zeros(1, np.uint64))


@inner
def begin(world: World, seed: int, number: int, solved: bool) -> int:
    """Draw an MDP, and return the state that it starts in. The stream then holds its noise, a draw a step."""
    restart(world.stream, seed, 2 * number)
    for at in range(len(world.mdp.rows)):
        draw_row(world.distribution, at, world.mdp, at, world.stream)
    if solved:
        plan(world.mdp)
    left, state = uniform(world.stream), 0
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
    place = pick(mdp, row, uniform(world.stream))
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
        state, total, weight = begin(world, seed, first + at, steadied), 0.0, 1.0
        for _ in range(steps):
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
