"""Whole episodes, one a lane, and waves of them whose seeds every candidate shares."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from autodo.clock import Deadline, now
from autodo.errors import Diverged, OutOfTime
from autodo.evaluation.players import Player
from autodo.problems.randomness import SEED_LIMIT
from autodo.problems.task import Task
from autodo.storage import Array


class Played(NamedTuple):
    """`returns` stop at the cut. `lasting` includes what came after it, scaled back to the cut's length."""

    returns: Array
    lasting: Array
    steps: int = 0
    # Whether play stayed within the declared categories and the horizon.
    within_bounds: bool = True

    @property
    def merits(self) -> Array:
        """What candidates are ranked by: the worse of the two, so that a collapse after the cut counts."""
        return self.lasting if self.lasting.sum() < self.returns.sum() else self.returns

    def joined(self, later: "Played") -> "Played":
        returns, lasting = np.append(self.returns, later.returns), np.append(self.lasting, later.lasting)
        return Played(returns, lasting, self.steps + later.steps, self.within_bounds and later.within_bounds)


NOTHING_PLAYED = Played(np.zeros(0), np.zeros(0))


class _CannotRunOn(Exception):
    """The simulator failed after its cut, where it never promised to work."""


def run_on_until(cut: int) -> int:
    """Half as long again; a short episode gets up to 100 more steps, as a slow decline needs time to show."""
    return cut + max(cut // 2, min(100, 9 * cut))


def play(task: Task, player: Player, seeds: Array, deadline: Deadline, past_cut: bool, plain: bool = False) -> Played:
    try:
        return _play(task, player, seeds, deadline, past_cut and task.runs_past_cut, plain)
    except _CannotRunOn:
        task.runs_past_cut = False
        return _play(task, player, seeds, deadline, False, plain)


def _play(task: Task, player: Player, seeds: Array, deadline: Deadline, past_cut: bool, plain: bool) -> Played:
    count, limit, inputs = len(seeds), task.reading.limit, player.inputs
    last_step = run_on_until(limit) if past_cut else limit
    lanes = task.lanes(count, deadline, cut=last_step, plain=plain)
    observations, mask = lanes.reset(seeds)
    situations = inputs.begin(observations)
    player.begin(lanes, int(seeds[0]))

    totals, returns, scale = np.zeros(count), np.zeros(count), np.ones(count)
    live, was_cut, stop_at = np.ones(count, bool), np.zeros(count, bool), np.full(count, last_step)
    step, steps, weight, within_bounds, codec = 0, 0, 1.0, True, inputs.observations
    while playing := int(np.count_nonzero(live)):
        if codec.has_categories and within_bounds:
            within_bounds = not codec.unknown_categories(situations[live, : codec.size]).any()
        try:
            actions = player.act(situations, mask, live)
            observations, mask, rewards, terminated, truncated = lanes.step(actions, situations[:, -1], live)
        except (OutOfTime, Diverged):
            raise
        except Exception as error:
            if (was_cut & live).any():
                raise _CannotRunOn from error
            raise
        player.observe(actions, rewards, live)
        totals += np.where(live, weight * rewards, 0)
        step, steps, weight = step + 1, steps + playing, weight * task.discount
        live &= ~terminated
        if (cut_now := live & ~was_cut & (truncated | (step == limit))).any():
            returns[cut_now], was_cut = totals[cut_now], was_cut | cut_now
            until = run_on_until(step) if past_cut else step
            # A vector form resets a lane that it has truncated.
            runs_on = cut_now if lanes.restarts_singly else cut_now & ~truncated
            stop_at[cut_now] = step
            stop_at[runs_on], scale[runs_on] = until, _weight(task, step) / _weight(task, until)
        live &= step < stop_at
        if not lanes.restarts_singly:
            live &= ~truncated
        situations = inputs.advance(situations, actions, observations)
    within_bounds &= step <= (inputs.horizon or step)
    return Played(np.where(was_cut, returns, totals), totals * scale, steps, within_bounds)


def _weight(task: Task, steps: int) -> float:
    return steps if task.discount == 1 else 1 - task.discount**steps


def wave_sizes(task: Task, plain: bool) -> Iterator[int]:
    """The same for every candidate, so that episode n is the same episode for all of them."""
    reading, most = task.reading, task.most_lanes(plain)
    if reading.vector and not plain:
        size, growth, most = (2 if reading.slow else 32), 3, min(most, 1024)
    else:
        size, growth, most = (16 if reading.waits else 1 if reading.slow else 8), 1, min(most, 64)
    total = 0
    while True:
        yield (size := min(size, most))
        total += size
        size = growth * total


def play_waves(
    task: Task,
    player: Player,
    rng: np.random.Generator,
    episodes: int,
    deadline: Deadline,
    *,
    past_cut: bool = False,
    plain: bool = False,
    enough: Callable[[Played], bool] = lambda played: False,
) -> Played:
    """Up to `episodes`. A wave cut short by the deadline is dropped whole, or short episodes would be favoured."""
    played, lane_seconds = NOTHING_PLAYED, 0.0
    for size in wave_sizes(task, plain):
        size = min(size, episodes - len(played.returns), player.most_lanes)
        # Wider waves cost less a lane, so only one that is far too long is not begun.
        if not size or lane_seconds * math.sqrt(size) > deadline.left:
            break
        started = now()
        try:
            played = played.joined(play(task, player, rng.integers(SEED_LIMIT, size=size), deadline, past_cut, plain))
        except OutOfTime:
            break
        lane_seconds = (now() - started) / math.sqrt(size)
        if enough(played):
            break
    return played
