"""A log made by playing a policy or a rule in a simulator, with some random actions mixed in."""

import numbers
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from autodo.clock import Deadline
from autodo.errors import InputError, whole_number
from autodo.evaluation.episodes import wave_sizes
from autodo.evaluation.players import Player
from autodo.evaluation.rules import declared
from autodo.evaluation.trying import MOST_EPISODES, as_candidate, tried_in
from autodo.policy.actions import Actions, head_slices
from autodo.problems.logs.episodes import Episodes, records_of
from autodo.problems.logs.log import Log
from autodo.problems.randomness import SEED_LIMIT, Purpose, generator
from autodo.problems.simulator import as_simulator
from autodo.problems.tables import MOST_CELLS
from autodo.problems.task import Task
from autodo.storage import Array


def collect(policy: Any, simulator: Any, episodes: int = 10_000, epsilon: float = 0.1, seed: int = 0) -> Log:
    """A log of a policy, a policy file or a rule, whose action is replaced by a random one at rate `epsilon`.

    The log keeps the simulator's spaces, masks, horizon and discount. Where the actions are discrete and the
    chance of each is known exactly, it keeps that too.
    """
    episodes, seed = whole_number("episodes", episodes, most=MOST_EPISODES), whole_number("seed", seed, least=0)
    if isinstance(epsilon, bool) or not isinstance(epsilon, numbers.Real) or not 0 <= float(epsilon) <= 1:
        raise InputError(f"epsilon must be a number from 0 to 1, not {epsilon!r}.")
    policy, simulator = as_candidate("collect", policy), as_simulator(simulator)
    with tried_in(simulator, policy) as (task, player):
        # A stream of its own, so that `evaluate` with the same seed plays other episodes.
        rng = generator(Purpose.EVALUATION, seed, 1)
        waves = _waves(task, player, episodes, float(epsilon), rng, plain="info" in declared(policy))
        records = records_of(waves, task.reading.observation, task.reading.action)
    horizon = task.reading.horizon
    if not horizon or records.lengths.max() > horizon:
        horizon = False if simulator.continuing else None
    records = replace(records, discount=simulator.discount, history=simulator.history)
    note = f"It was collected in {simulator.name}, with random actions at rate {epsilon:g}."
    return Log.of(simulator.name, records, horizon, [note])


def _waves(
    task: Task, player: Player, episodes: int, epsilon: float, rng: np.random.Generator, plain: bool
) -> Iterator[Episodes]:
    played = cells = 0
    for size in wave_sizes(task, plain):
        if not (size := min(size, episodes - played, player.most_lanes)):
            return
        wave = _wave(task, player, size, epsilon, rng, plain)
        played, cells = played + size, cells + wave.states.size + wave.actions.size
        if cells / played * episodes > MOST_CELLS:
            raise InputError(
                f"{episodes:,} episodes would hold more than {MOST_CELLS:,} numbers, which is the limit. "
                "Collect fewer, or cut them with max_episode_steps."
            )
        yield wave


def _wave(task: Task, player: Player, count: int, epsilon: float, rng: np.random.Generator, plain: bool) -> Episodes:
    actions, inputs, seeds = task.actions, player.inputs, rng.integers(SEED_LIMIT, size=count)
    lanes = task.lanes(count, Deadline(), plain=plain)
    observations, mask = lanes.reset(seeds)
    situations = inputs.begin(observations)
    player.begin(lanes, int(seeds[0]))
    live, ended = np.ones(count, bool), np.zeros(count, bool)
    seen: list[tuple[Any, ...]] = [(np.arange(count), observations.astype(np.float32), _of(mask, live))]
    done: list[tuple[Any, ...]] = []
    while live.any() and len(done) < task.reading.limit:
        intended = player.act(situations, mask, live)
        random = actions.rows(actions.choose_uniformly(rng, count, mask))
        taken = np.where(rng.random((count, 1)) < epsilon, random, intended)
        chances = None
        if not actions.quantities:
            own = np.zeros(count) if epsilon == 1 else player.chances(situations, mask, live, intended, taken)
            chances = None if own is None else (1 - epsilon) * own + epsilon / _open_actions(actions, mask)
        observations, mask, rewards, terminated, truncated = lanes.step(taken, situations[:, -1], live)
        player.observe(taken, rewards, live)
        playing = np.flatnonzero(live)
        done.append((playing, taken[live], rewards[live], _of(chances, live)))
        seen.append((playing, observations[live].astype(np.float32), _of(mask, live)))
        ended |= live & terminated
        live = live & ~(terminated | truncated)
        situations = inputs.advance(situations, taken, observations)
    (_, states, allowed), (lane, taken, rewards, chances) = _by_lane(seen), _by_lane(done)
    return Episodes(np.bincount(lane), ended, states, taken, rewards, allowed, chances)


def _of(rows: Array | None, live: Array) -> Array | None:
    return None if rows is None else rows[live]


def _by_lane(steps: list[tuple[Any, ...]]) -> list[Any]:
    """From step after step to lane after lane. The first part of a step says which lanes it holds."""
    order = np.argsort(np.concatenate([step[0] for step in steps]), kind="stable")
    return [None if any(it is None for it in part) else np.concatenate(part)[order] for part in zip(*steps)]


def _open_actions(actions: Actions, mask: Array | None) -> Any:
    counts = actions.heads if mask is None else [mask[:, head].sum(axis=1) for head in head_slices(actions.heads)]
    return np.prod(counts, axis=0, dtype=float)
