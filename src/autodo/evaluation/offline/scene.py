"""Held-out decisions, and what a candidate would have done at them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from autodo.evaluation.offline.parts import Part
from autodo.learning.distributions import log_shares, masked
from autodo.policy.policy import Policy
from autodo.storage import Array

# From situations, any mask and a generator to action rows, as `Policy.decide`.
Decide = Callable[[Array, Array | None, np.random.Generator], Array]

_NEGLIGIBLE_CHANCE = 1e-4
_MOST_AVERAGED_OPTIONS = 16
_CHUNK = 8192


class Plays(NamedTuple):
    """At place `places[i]` of a scene the candidate takes `choices[i]`, with a chance of `chances[i]`."""

    places: Array
    choices: Array
    chances: Array


@dataclass(frozen=True, eq=False)
class Scene:
    """Its *places* are the part's decisions, then the final situation of each span that was cut off."""

    part: Part

    @cached_property
    def _finals(self) -> Array:
        """Among the part's decisions, those that lead to a place of their own."""
        records, lasts = self.part.records, self.part.offsets + self.part.lengths - 1
        decisions = self.part.decisions[lasts]
        return np.asarray(lasts[~records.terminated[decisions] & (records.after[decisions] >= 0)])

    @cached_property
    def situations(self) -> Array:
        records, decisions = self.part.records, self.part.decisions
        situations = records.situations(decisions)
        return np.vstack([situations, records.reached(decisions[self._finals], situations[self._finals])])

    @cached_property
    def mask(self) -> Array | None:
        records, decisions = self.part.records, self.part.decisions
        masks: list[Any] = [records.mask(decisions), records.reached_mask(decisions[self._finals])]
        return None if records.allowed is None else np.vstack(masks)

    @cached_property
    def following(self) -> Array:
        """For each decision, the place that it led to, or -1."""
        following = np.arange(1, len(self.part) + 1)
        following[self.part.offsets + self.part.lengths - 1] = -1
        following[self._finals] = len(self.part) + np.arange(len(self._finals))
        return following

    @cached_property
    def complete(self) -> Array:
        """For each decision, whether its outcome is known."""
        return np.asarray((self.following >= 0) | self.part.records.terminated[self.part.decisions])

    @cached_property
    def rewards(self) -> Array:
        return np.asarray(self.part.records.rewards[self.part.decisions])

    @cached_property
    def choices(self) -> Array:
        records = self.part.records
        return records.inputs.actions.choices(records.actions[self.part.decisions])

    def chunks(self) -> list[tuple[Array, Array | None]]:
        """Situations and masks, few enough at a time that their features take little memory."""
        pieces = [slice(first, first + _CHUNK) for first in range(0, len(self.situations), _CHUNK)]
        return [(self.situations[piece], None if self.mask is None else self.mask[piece]) for piece in pieces]

    def drawn(self, decide: Decide) -> Plays:
        rng = np.random.default_rng(0)
        return self.certain(np.vstack([decide(*chunk, rng) for chunk in self.chunks()]))

    def spread(self, chances: Array) -> Plays:
        """From the chance of each option of a single head, at each place."""
        chances = np.where(chances < _NEGLIGIBLE_CHANCE, 0, chances)
        places, options = np.nonzero(chances)
        return Plays(
            places, options[:, None].astype(np.float32), (chances / chances.sum(axis=1, keepdims=True))[places, options]
        )

    @property
    def has_few_options(self) -> bool:
        actions = self.part.records.inputs.actions
        return actions.size == len(actions.heads) == 1 and actions.options <= _MOST_AVERAGED_OPTIONS

    def plays_of(self, policy: Policy) -> Plays:
        """A policy that draws among a few options is averaged over them; any other is drawn from once."""
        if policy.mode not in ("sampled", "uniform") or not self.has_few_options:
            return self.drawn(policy.decide)
        outputs = np.vstack([policy.body.outputs(policy.inputs, policy.scaling, chunk) for chunk, _ in self.chunks()])
        preferences = outputs / policy.spread if policy.mode == "sampled" else np.zeros(outputs.shape)
        return self.spread(np.exp(log_shares(masked(preferences.astype(float), self.mask, np), np)))

    def certain(self, rows: Array) -> Plays:
        return Plays(np.arange(len(rows)), self.part.records.inputs.actions.choices(rows), np.ones(len(rows)))
