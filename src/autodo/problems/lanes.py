"""Many episodes side by side, from copies of a plain environment or from its own vector form."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate

from autodo.clock import Deadline
from autodo.errors import Diverged, InputError
from autodo.policy.inputs import Inputs
from autodo.problems.adapter import Adapted, attribute, find_mask
from autodo.problems.randomness import SEED_LIMIT, StrayGenerators
from autodo.storage import Array


class Seen(NamedTuple):
    observations: Array
    mask: Array | None


class Stepped(NamedTuple):
    """What an action led to. Where an episode ended, `observations` holds its true last one."""

    observations: Array
    mask: Array | None
    rewards: Array
    terminated: Array
    truncated: Array


class Lanes(ABC):
    # True where the call after an ending only resets, so that it is no step of any episode.
    resets_on_next_step = False
    # Whether one lane can be started again in the middle of its episode.
    restarts_singly = False

    def __init__(self, inputs: Inputs, masked: bool, count: int) -> None:
        self.inputs, self.masked, self.count = inputs, masked, count
        self.deadline = Deadline()

    def reset(self, seeds: Array) -> Seen:
        return self._checked_start(self._reset(seeds))

    def restart(self, ended: Array, rng: np.random.Generator) -> Seen:
        """The first observations of the episodes that follow those just ended."""
        return self._checked_start(self._restart(np.flatnonzero(ended), rng))

    def begin(self, observations: Array) -> Array:
        """The situations of the lanes that have just started."""
        return self.inputs.begin(observations)

    def step(self, actions: Array, steps: Array, live: Array | None = None) -> Stepped:
        """Advance the `live` lanes; what comes back for others means nothing. `steps` is for messages."""
        self._refuse_diverged(actions)
        stepped = self._step(actions, live)
        # The quickest of NumPy's reductions, and not finite if any number is not.
        if not math.isfinite(
            np.vdot(stepped.observations, stepped.observations) + stepped.rewards.dot(stepped.rewards)
        ):
            if live is not None:
                stepped.observations[~live] = stepped.rewards[~live] = 0
            self._refuse_non_finite(stepped.observations, stepped.rewards, steps + 1)
        if stepped.mask is not None and (stuck := self.inputs.actions.stuck(stepped.mask)).any():
            stepped.mask[stuck] = True
            stuck &= ~(stepped.terminated | stepped.truncated) & (True if live is None else live)
            if stuck.any():
                raise _no_action(f"after step {steps[stuck][0] + 1:.0f}")
        return stepped

    @abstractmethod
    def raw(self) -> Sequence[tuple[Any, Any]]:
        """Each lane's observation and info, as the simulator gave them."""

    @abstractmethod
    def _reset(self, seeds: Array) -> Seen: ...

    @abstractmethod
    def _restart(self, lanes: Array, rng: np.random.Generator) -> Seen: ...

    @abstractmethod
    def _step(self, actions: Array, live: Array | None) -> Stepped: ...

    def _refuse_diverged(self, actions: Array) -> None:
        if self.inputs.actions.quantities and not math.isfinite(np.vdot(actions, actions)):
            raise Diverged("the policy's actions are no longer finite")

    def _checked_start(self, seen: Seen) -> Seen:
        if not math.isfinite(seen.observations.sum()):
            zeros = np.zeros(len(seen.observations))
            self._refuse_non_finite(seen.observations, zeros, zeros)
        if seen.mask is not None and self.inputs.actions.stuck(seen.mask).any():
            raise _no_action("at reset")
        return seen

    def _refuse_non_finite(self, observations: Array, rewards: Array, steps: Array) -> None:
        numbers = np.column_stack([observations, rewards])
        for lane, column in np.argwhere(~np.isfinite(numbers))[:1]:
            codec = self.inputs.observations
            field = "the reward" if column == codec.size else codec.column_name(column)
            when = f"step {steps[lane]:.0f} of an episode" if steps[lane] else "reset"
            raise InputError(
                f"The simulator gave {numbers[lane, column]} for {field} at {when}. Every reading must be a "
                "finite number; look for a division by zero, an overflow or a gap in its data."
            )

    def _mask_rows(self, mask: Any, count: int | None) -> Array:
        if mask is None:
            return np.zeros((count or 1, self.inputs.actions.options), bool)
        return self.inputs.actions.mask_rows(mask, count)


def _no_action(when: str) -> InputError:
    return InputError(
        f"The simulator's action mask is missing or allows no action {when}. Give a mask with at least one "
        "allowed action, or end the episode there."
    )


class Copies(Lanes):
    restarts_singly = True

    def __init__(self, inputs: Inputs, masked: bool, envs: Sequence[Adapted], threads: Executor | None) -> None:
        super().__init__(inputs, masked, len(envs))
        self._envs, self._threads = envs, threads
        codec = inputs.observations
        self._is_flat = codec.is_one_array and len(codec.fields[0].shape) <= 1
        self._shape = codec.fields[0].shape

    def raw(self) -> Sequence[tuple[Any, Any]]:
        return [(env.observation, env.info) for env in self._envs]

    def _reset(self, seeds: Array) -> Seen:
        return self._start(self._envs, seeds)

    def _restart(self, lanes: Array, rng: np.random.Generator) -> Seen:
        return self._start([self._envs[lane] for lane in lanes], rng.integers(SEED_LIMIT, size=len(lanes)))

    def _start(self, envs: Sequence[Adapted], seeds: Array) -> Seen:
        seen = self._blank(len(envs))

        def start(lane: int) -> None:
            self.deadline.check()
            envs[lane].reset(int(seeds[lane]))
            self._read(envs[lane], lane, *seen, starting=True)

        self._each(start, range(len(envs)))
        return seen

    def _step(self, actions: Array, live: Array | None) -> Stepped:
        count, values = self.count, self.inputs.actions.values(actions)
        observations, mask = self._blank(count)
        rewards, terminated, truncated = np.zeros(count), np.zeros(count, bool), np.zeros(count, bool)

        def step(lane: int) -> None:
            self.deadline.check()
            env = self._envs[lane]
            outcome = env.step(values[lane])
            try:
                rewards[lane], terminated[lane], truncated[lane] = outcome
            except (TypeError, ValueError):
                rewards[lane], terminated[lane], truncated[lane] = _single_numbers(outcome)
            self._read(env, lane, observations, mask)

        self._each(step, range(count) if live is None else np.flatnonzero(live).tolist())
        return Stepped(observations, mask, rewards, terminated, truncated)

    def _each(self, work: Any, lanes: Sequence[int]) -> None:
        if self._threads and len(lanes) > 1:
            calls = [self._threads.submit(work, lane) for lane in lanes]
            # Every thread finishes before an error is raised, so that none steps a copy in later use.
            for error in [call.exception() for call in calls]:
                if error:
                    raise error
        else:
            for lane in lanes:
                work(lane)

    def _blank(self, count: int) -> Seen:
        mask = np.ones((count, self.inputs.actions.options), bool) if self.masked else None
        return Seen(np.zeros((count, self.inputs.observations.size)), mask)

    def _read(self, env: Adapted, lane: int, observations: Array, mask: Array | None, starting: bool = False) -> None:
        """Copied at once, as a simulator may go on updating the same array. A mask is checked in full at the start."""
        observation = env.observation
        shape = () if type(observation) is int else getattr(observation, "shape", None)
        ready = self._is_flat and shape == self._shape
        observations[lane] = observation if ready else self.inputs.observations.flatten(observation)
        if mask is not None:
            given = env.mask()
            ready = not starting and getattr(given, "shape", None) == mask.shape[1:]
            mask[lane] = given if ready else self._mask_rows(given, None)


class Solo(Copies):
    """One copy without masks. Arrays of one entry would cost several times what a light simulator does."""

    # Shared by every step, and so read-only.
    _FLAGS = (np.frombuffer(b"\0", bool), np.frombuffer(b"\1", bool))

    def step(self, actions: Array, steps: Array, live: Array | None = None) -> Stepped:
        self.deadline.check()
        self._refuse_diverged(actions)
        env, observations = self._envs[0], np.empty((1, self.inputs.observations.size))
        reward, terminated, truncated = outcome = env.step(self.inputs.actions.values(actions)[0])
        if not (isinstance(reward, float) and type(terminated) is type(truncated) is bool):
            reward, terminated, truncated = _single_numbers(outcome)
        self._read(env, 0, observations, None)
        rewards = np.array((reward,))
        if not math.isfinite(reward + float(np.vdot(observations, observations))):
            self._refuse_non_finite(observations, rewards, steps + 1)
        return Stepped(observations, None, rewards, self._FLAGS[bool(terminated)], self._FLAGS[bool(truncated)])


def _single_numbers(outcome: Sequence[Any]) -> list[float]:
    numbers = []
    for name, value in zip(("reward", "terminated flag", "truncated flag"), outcome):
        try:
            numbers.append(float(np.asarray(value, float).item()))
        except (TypeError, ValueError):
            raise InputError(f"The simulator's {name} must be one number, not {value!r:.80}.") from None
    return numbers


class Vectorised(Lanes):
    # The lanes that the latest step both ended and reset, and the rows that hold their last observations.
    _before_reset: tuple[Array, Array] | None

    def __init__(self, inputs: Inputs, masked: bool, env: Any) -> None:
        super().__init__(inputs, masked, env.num_envs)
        self.env = env
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self.resets_on_next_step = self._mode is AutoresetMode.NEXT_STEP
        self._mask_method = attribute(env, "action_masks")
        self._strays = StrayGenerators(env)

    def raw(self) -> Sequence[tuple[Any, Any]]:
        observations = list(iterate(self.env.observation_space, self._observations))
        if self._before_reset:
            ended, rows = self._before_reset
            for lane, last in zip(np.flatnonzero(ended), self.inputs.observations.values(rows[ended])):
                observations[lane] = last
        return [(one, {}) for one in observations]

    def _reset(self, seeds: Array) -> Seen:
        seed = int(seeds[0])
        self._strays.reseed(seed ^ 0x5555_5555)
        return self._read(*self.env.reset(seed=seed))

    def _restart(self, lanes: Array, rng: np.random.Generator) -> Seen:
        observations, mask = self._fresh
        return Seen(observations[lanes], None if mask is None else mask[lanes])

    def _step(self, actions: Array, live: Array | None) -> Stepped:
        self.deadline.check()
        raw, rewards, terminated, truncated, info = self.env.step(self.inputs.actions.batch(actions))
        rewards, terminated, truncated = (
            np.array(rewards, float),
            np.array(terminated, bool),
            np.array(truncated, bool),
        )
        observations, mask = self._read(raw, info)
        if not self.resets_on_next_step and (ended := terminated | truncated).any():
            if self._mode is AutoresetMode.DISABLED:
                self._fresh = self._read(*self.env.reset(options={"reset_mask": ended}))
            else:
                self._fresh = Seen(observations.copy(), None if mask is None else mask.copy())
                self._put_back_last(info, np.flatnonzero(ended), observations, mask)
            self._before_reset = ended, observations
        return Stepped(observations, mask, rewards, terminated, truncated)

    def _put_back_last(self, info: Any, lanes: Array, observations: Array, mask: Array | None) -> None:
        final_masks = find_mask(None, info.get("final_info"))
        for lane in lanes:
            last = info["final_obs"][lane]
            observations[lane] = self.inputs.observations.flatten(last)
            if mask is not None:
                mask[lane] = self._mask_rows(find_mask(last, None) if final_masks is None else final_masks[lane], None)

    def _read(self, observations: Any, info: Any) -> Seen:
        self._observations, self._before_reset = observations, None
        found = find_mask(observations, info, self._mask_method) if self.masked else None
        mask = self._mask_rows(found, self.count) if self.masked else None
        return Seen(self.inputs.observations.flatten_batch(observations), mask)
