"""What a policy sees.

A *situation* is a float64 row: the latest observation, earlier observations, earlier actions, and the step
number. *Features* are what a network takes: the situation's numbers standardised, its categories one-hot,
and a clock.
"""

from typing import Any, NamedTuple

import numpy as np

from autodo.errors import InputError
from autodo.policy.actions import Actions
from autodo.policy.codec import MOST_NUMBERS, Codec, Description
from autodo.policy.columns import TableActions, TableCodec
from autodo.storage import Array

# A category with more values than this is seen as a number only.
MOST_ONE_HOT = 4096
CLOCK_STAGES = 32
# Arrays, because NumPy converts a Python number afresh at every call.
_ONE = np.ones(())
_LEAST_FEATURE, _MOST_FEATURE = np.array(-10, np.float32), np.array(10, np.float32)


class Scaling(NamedTuple):
    shift: Array
    factor: Array

    def standardised(self, numbers: Any) -> Any:
        scaled = ((numbers - self.shift) * self.factor).astype(np.float32)
        return np.minimum(np.maximum(scaled, _LEAST_FEATURE), _MOST_FEATURE)


class Inputs:
    def __init__(self, observations: Codec, actions: Actions, horizon: int | None, history: int) -> None:
        self.observations, self.actions = observations, actions
        self.horizon, self.history = horizon, history
        self.needs_step = horizon is not None and horizon > 1
        self._seen = history * observations.size
        self.numbers = self._seen + (history - 1) * actions.size

        def per_number(of_observation: Array, of_action: Array) -> Array:
            return np.concatenate([of_observation] * history + [of_action] * (history - 1))

        self.hidden = [at + past * observations.size for past in range(history) for at in observations.hidden]
        low = per_number(observations.low, actions.low)
        high = per_number(observations.high, actions.high)
        categories = np.flatnonzero(per_number(observations.kinds, actions.kinds) == "category")
        # The columns that are seen one-hot; for each, its first value, its count of values, and its first feature.
        self.categories = categories[high[categories] - low[categories] < MOST_ONE_HOT]
        self.firsts = low[self.categories]
        self.sizes = (high[self.categories] - self.firsts + 1).astype(int)
        self.offsets = self.numbers + np.cumsum(self.sizes) - self.sizes
        # One of many categories must stand out beside the standardised numbers.
        self.heights = np.clip(np.sqrt(self.sizes) / 2, 1, 3)
        self._clock_start = self.numbers + int(self.sizes.sum())
        self._stages = min(horizon - 1, CLOCK_STAGES) if horizon else 0
        self.features = self._clock_start + (self._stages + 1 if self.needs_step else 0)
        if self.features > MOST_NUMBERS:
            raise InputError(f"The policy would have {self.features:,} inputs; the limit is {MOST_NUMBERS:,}.")

    def begin(self, observations: Array, step: Array | int = 0) -> Array:
        """Situations with no past: it is filled with the present and with zero actions."""
        situations = np.zeros((len(observations), self.numbers + 1))
        past = np.tile(observations, self.history) if self.history > 1 else observations
        situations[:, : self._seen] = past
        situations[:, -1] = step
        return situations

    def advance(self, situations: Array, actions: Array, observations: Array) -> Array:
        advanced, size = situations + _ONE, self.observations.size
        advanced[:, :size] = observations
        if self.history > 1:
            older_actions = situations[:, self._seen : self.numbers - self.actions.size]
            advanced[:, size:-1] = np.hstack([situations[:, : self._seen - size], actions, older_actions])
        return advanced

    def raw_numbers(self, situations: Array) -> Array:
        """Earlier observations count as changes, which scaling then magnifies into usable velocities."""
        numbers = situations[:, :-1]
        if self.history > 1 or self.hidden:
            size = self.observations.size
            numbers = numbers.copy()
            numbers[:, size : self._seen] -= situations[:, : self._seen - size]
            numbers[:, self.hidden] = 0
        return numbers

    def encode(self, situations: Array, scaling: Scaling) -> Array:
        numbers: Array = scaling.standardised(self.raw_numbers(situations))
        if self.features == self.numbers:
            return numbers
        features = np.zeros((len(situations), self.features), np.float32)
        features[:, : self.numbers] = numbers
        if len(self.categories):
            index = (situations[:, self.categories] - self.firsts).astype(int)
            known = (index >= 0) & (index < self.sizes)
            features[np.arange(len(situations))[:, None], self.offsets + index * known] = known * self.heights
        if self.needs_step:
            features[:, self._clock_start : -1], features[:, -1:] = self.clock(situations[:, -1:])
        return features

    def clock(self, steps: Any) -> tuple[Any, Any]:
        """Ramps that switch on in turn, which make "stop from step 10" a linear rule, and the fraction elapsed."""
        elapsed = np.minimum(steps / ((self.horizon or 0) - 1), 1).astype(np.float32)
        ramps = elapsed * self._stages - np.arange(self._stages, dtype=np.float32)
        return np.minimum(np.maximum(ramps, 0), 1) - 0.5, 3 * elapsed - 1.5


def inputs_for(observation: Description, action: Description, horizon: int | None, history: int) -> Inputs:
    observations = TableCodec(observation) if "columns" in observation else Codec(observation, "observation")
    return Inputs(observations, TableActions(action) if "columns" in action else Actions(action), horizon, history)
