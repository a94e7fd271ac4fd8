"""Endless experience for training: lanes whose episodes start again as they end."""

from typing import NamedTuple

import numpy as np

from autodo.clock import Deadline
from autodo.problems.randomness import SEED_LIMIT
from autodo.problems.task import Task
from autodo.storage import Array


class Transition(NamedTuple):
    """`reached` is the true next situation, also at an ending. Lanes not `valid` only reset, and are to be skipped."""

    reached: Array
    reached_mask: Array | None
    rewards: Array
    terminated: Array
    ended: Array
    valid: Array


class Stream:
    situations: Array
    mask: Array | None
    _resetting: Array | None
    _until_limit: int

    def __init__(self, task: Task, count: int, rng: np.random.Generator, deadline: Deadline) -> None:
        self._lanes, self._inputs, self._rng = task.lanes(count, deadline), task.inputs, rng
        self._limit, self._limit_terminates = task.reading.limit, task.simulator.horizon is not None
        self.count, self.resets_on_next_step = count, self._lanes.resets_on_next_step
        self._everywhere = np.ones(count, bool)
        self._early_cuts: list[Array] = []
        self._start_all()

    def stagger(self, length: int) -> None:
        """Cut each lane once at a step of its own, so that episodes of one `length` do not run in step."""
        if self._lanes.restarts_singly:
            cut_at = np.arange(self.count) * length // self.count
            self._early_cuts = [cut_at == step for step in range(cut_at.max(), 0, -1)]

    def step(self, choices: Array) -> Transition:
        inputs, lanes, resetting = self._inputs, self._lanes, self._resetting
        actions = inputs.actions.rows(choices)
        observations, mask, rewards, terminated, truncated = lanes.step(actions, self.situations[:, -1])
        reached = inputs.advance(self.situations, actions, observations)
        ended, valid = terminated | truncated, self._everywhere
        if resetting is not None:
            reached[resetting] = inputs.begin(observations[resetting])
            valid, self._resetting = ~resetting, None
        self.situations, self.mask = reached, mask

        self._until_limit -= 1
        if self._until_limit <= 0:
            over = reached[:, -1] >= self._limit
            self._until_limit = self._limit - int(reached[~over, -1].max(initial=0))
            if self._limit_terminates:
                terminated = terminated | over
            if not lanes.restarts_singly and (over & ~ended).any():
                self._start_all()
                return Transition(reached, mask, rewards, terminated, self._everywhere, valid)
            ended |= over
        if self._early_cuts:
            ended |= self._early_cuts.pop()
        # As `ended.any()`, in a tenth of the time.
        if 1 in ended.tobytes():
            self._restart(ended)
        return Transition(reached, mask, rewards, terminated, ended, valid)

    def _start_all(self) -> None:
        observations, self.mask = self._lanes.reset(self._rng.integers(SEED_LIMIT, size=self.count))
        self.situations = self._lanes.begin(observations)
        self._resetting = None
        self._until_limit = self._limit

    def _restart(self, ended: Array) -> None:
        if self._lanes.resets_on_next_step:
            self._resetting = ended
            return
        observations, mask = self._lanes.restart(ended, self._rng)
        self.situations = self.situations.copy()
        self.situations[ended] = self._lanes.begin(observations)
        if self.mask is not None:
            self.mask = self.mask.copy()
            self.mask[ended] = mask
