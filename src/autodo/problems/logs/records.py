"""Past decisions as arrays: what every reader of a log produces, and all that learning and scoring see."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from autodo.policy.codec import Description
from autodo.policy.inputs import Inputs, inputs_for
from autodo.storage import Array


@dataclass(frozen=True, eq=False, repr=False)
class Records:
    """Decisions in order, episode after episode. Arrays may be read-only maps of files.

    `ending` fixes the objective:

    - "horizon": the task ends after `length` steps, and policies see the step number.
    - "ends": episodes end by themselves, or some do; the return is taken over at most `length` steps.
    - "cut": all episodes are cut at `length` steps of a task that goes on; the return is taken over those.
    - "endless": one long history, or several cut at unequal lengths; the objective is reward a step.
    """

    observation: Description
    action: Description
    ending: str
    length: int
    discount: float
    history: int
    # (states, observation size) float32, laid out by the codec. Holds each episode's final state too, where known.
    states: Array
    # For each decision, its row of `states`, and the row that it led to or -1 where the log does not say.
    before: Array
    after: Array
    # (decisions, action size) float64 rows, laid out by the codec.
    actions: Array
    rewards: Array
    # True only at a real ending, which the last step of a horizon is.
    terminated: Array
    # Episode e is the decisions from starts[e] up to starts[e + 1].
    starts: Array
    # For each episode, its owner (a patient, a shop), numbered from 0. One owner's episodes are never split up.
    groups: Array
    # (states, options) flags, where the log says which options were open.
    allowed: Array | None = None
    # For each decision, the probability that practice gave to the action it took.
    propensities: Array | None = None

    def __len__(self) -> int:
        return len(self.rewards)

    @cached_property
    def inputs(self) -> Inputs:
        horizon = self.length if self.ending == "horizon" else None
        return inputs_for(self.observation, self.action, horizon, self.history)

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.starts)

    @cached_property
    def steps(self) -> Array:
        """For each decision, how many came before it in its episode."""
        return (np.arange(len(self)) - np.repeat(self.starts[:-1], self.lengths)).astype(np.int32)

    def returns(self) -> Array:
        """For each episode, the discounted sum of its rewards."""
        return np.add.reduceat(self.rewards * self.discount**self.steps, self.starts[:-1])

    def situations(self, decisions: Array) -> Array:
        """What a policy would have seen at these decisions."""
        inputs, steps = self.inputs, self.steps[decisions]
        situations = inputs.begin(self.states[self.before[decisions - np.minimum(steps, self.history - 1)]])
        for back in range(self.history - 1, 0, -1):
            past = steps >= back
            earlier = decisions[past] - back
            reached = self.states[self.before[earlier + 1]]
            situations[past] = inputs.advance(situations[past], self.actions[earlier], reached)
        situations[:, -1] = steps
        return situations

    def reached(self, decisions: Array, situations: Array) -> Array:
        """The situations that followed. Where the log does not say, the state stays as it was."""
        after = self.after[decisions]
        states = self.states[np.where(after < 0, self.before[decisions], after)]
        return self.inputs.advance(situations, self.actions[decisions], states)

    def mask(self, decisions: Array) -> Array | None:
        return None if self.allowed is None else self.allowed[self.before[decisions]]

    def reached_mask(self, decisions: Array) -> Array | None:
        """Where nothing follows, every option counts as open."""
        if self.allowed is None:
            return None
        mask: Array = self.allowed[self.after[decisions]]
        mask[(self.after[decisions] < 0) | self.inputs.actions.stuck(mask)] = True
        return mask

    def parts(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The plain fields and the arrays, which together rebuild it."""
        values = {it.name: getattr(self, it.name) for it in fields(self)}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        return {name: value for name, value in values.items() if name not in arrays}, arrays
