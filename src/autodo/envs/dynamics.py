"""Dynamics are written once, over a batch. These classes offer them as a plain and a vector environment."""

from collections.abc import Callable
from typing import Any, Protocol

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from autodo.errors import InputError
from autodo.storage import Array

# Every array has one row a copy.
State = dict[str, Array]
# The legacy generator, so that a seed gives the same draws as the published simulators.
Rng = np.random.RandomState


class Dynamics(Protocol):
    observation_space: gymnasium.Space[Any]
    action_space: gymnasium.Space[Any]

    def start(self, count: int, rng: Rng) -> State: ...

    def step(self, state: State, actions: Array, rng: Rng) -> tuple[Array, Array]:
        """Advance `state` in place and return the rewards and which copies terminated."""

    def observe(self, state: State) -> Any:
        """Fresh arrays, or a dict of them."""


def amounts(name: str, values: Any, length: int | None = None, whole: bool = False) -> Array:
    """A parameter that must be a list of finite numbers, none negative."""
    kind = "whole numbers" if whole else "numbers"
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a list of {kind}, not {values!r:.80}.") from None
    if array.ndim != 1 or not len(array) or len(array) != (length or len(array)):
        raise InputError(f"{name} must be a list of {length or 'one or more'} {kind}, not {values!r:.80}.")
    bad = ~np.isfinite(array) | (array < 0) | (whole & (array != np.floor(array)))
    if bad.any():
        raise InputError(f"{name}[{bad.argmax()}] is {array[bad][0]:g}; it must hold {kind} of 0 or more.")
    return array.astype(np.int64) if whole else array


class PlainEnv(gymnasium.Env[Any, Any]):
    build: Callable[..., Dynamics]

    def __init__(self, render_mode: None = None, **parameters: Any) -> None:
        self.dynamics = type(self).build(**parameters)
        self.observation_space = self.dynamics.observation_space
        self.action_space = self.dynamics.action_space
        self._rng = Rng()
        self._state: State | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._rng.seed(seed % 2**32)
        self._state = self.dynamics.start(1, self._rng)
        return self._observe(self._state), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if (state := self._state) is None:
            raise gymnasium.error.ResetNeeded("No episode is under way: call reset() first.")
        rewards, terminated = self.dynamics.step(state, np.asarray(action).reshape(1, -1), self._rng)
        if terminated[0]:
            self._state = None
        return self._observe(state), float(rewards[0]), bool(terminated[0]), False, {}

    def _observe(self, state: State) -> Any:
        batch = self.dynamics.observe(state)
        return {key: part[0] for key, part in batch.items()} if isinstance(batch, dict) else batch[0]


class BatchedEnv(VectorEnv[Any, Any, Any]):
    build: Callable[..., Dynamics]

    def __init__(
        self, num_envs: int = 1, max_episode_steps: int | None = None, render_mode: None = None, **parameters: Any
    ) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.dynamics = type(self).build(**parameters)
        self.num_envs = num_envs
        self.single_observation_space = self.dynamics.observation_space
        self.single_action_space = self.dynamics.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._cut = max_episode_steps or np.inf
        self._rng = Rng()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._rng.seed(seed % 2**32)
        self._state = self.dynamics.start(self.num_envs, self._rng)
        self._steps = np.zeros(self.num_envs, int)
        self._ended = np.zeros(self.num_envs, bool)
        return self.dynamics.observe(self._state), {}

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        actions = np.asarray(actions).reshape(self.num_envs, -1)
        rewards, terminated = self.dynamics.step(self._state, actions, self._rng)
        self._steps += 1
        if (ended := self._ended).any():
            for name, fresh in self.dynamics.start(int(ended.sum()), self._rng).items():
                self._state[name][ended] = fresh
            rewards[ended], terminated[ended], self._steps[ended] = 0, False, 0
        truncated = self._steps >= self._cut
        self._ended = terminated | truncated
        return self.dynamics.observe(self._state), rewards, terminated, truncated, {}
