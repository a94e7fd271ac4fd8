"""Learn from random draws of a log's training part."""

import math
from functools import cached_property

import numpy as np

from autodo.agents.families import OfflineAgent, Replayed
from autodo.clock import now
from autodo.evaluation.offline.parts import Part
from autodo.evaluation.offline.survey import Survey
from autodo.policy.bodies import Dense
from autodo.policy.policy import Policy
from autodo.storage import Array, pack, unpack
from autodo.training.gradient import Descent
from autodo.training.learner import Slice
from autodo.training.replay import UPDATES_A_CALL, stacked

# A slice goes through a small log at most this often, and makes at least so many updates for each step ahead.
_MOST_PASSES, _UPDATES_A_STEP_AHEAD = 40, 60
# A target copy is replaced at least this often for each step that the agent looks ahead, in a trial's updates so far.
_BACKUPS_A_STEP = 2
_FASTEST_TARGET = 0.1
_SPARE_SECONDS = 0.05


class Experience:
    """Minibatches from a training part. Rewards are scaled so that values have a size near 1."""

    def __init__(self, survey: Survey, part: Part) -> None:
        self.survey, self.part, self.records = survey, part, part.records
        rewards = self.records.rewards[survey.sample.decisions]
        # Where all episodes are equally long, a constant added to every reward changes no preference.
        ends_early = (self.records.terminated & (self.records.steps < self.records.length - 1)).any()
        self.shift = 0.0 if ends_early or self.records.ending == "ends" else float(rewards.mean())
        rewards = rewards - self.shift
        self.typical = float(max(np.sqrt(np.mean(rewards**2)), 0.02 * np.abs(rewards).max())) or 1.0

    def steps_ahead(self, gamma: float) -> float:
        longest = 200 if self.records.ending == "endless" else self.records.length
        return min(longest, 1 / max(1 - gamma, 1e-9))

    def reward_scale(self, gamma: float) -> float:
        return self.typical * math.sqrt(self.steps_ahead(gamma))

    @cached_property
    def complete(self) -> Array:
        """The decisions whose outcome is known: all but the last of an episode cut without its final state."""
        decisions = self.part.decisions
        known = decisions[self.records.terminated[decisions] | (self.records.after[decisions] >= 0)]
        return known if len(known) else decisions

    def best(self, share: float) -> Array:
        """The decisions of the spans in which practice earned most."""
        part = self.part
        earned = np.add.reduceat(self.records.rewards[part.decisions], part.offsets)
        ranked = np.argsort(-earned / (part.lengths if self.records.ending == "endless" else 1), kind="stable")
        return part.where(ranked[: math.ceil(share * len(ranked))]).decisions

    def imitation_batch(self, decisions: Array) -> Replayed:
        records = self.records
        features, choices = self.survey.encode(records.situations(decisions)), self._choices(decisions)
        return Replayed(features, choices, None, None, None, None, None, records.mask(decisions))

    def batch(self, first: Array, n_step: int, gamma: float) -> Replayed:
        records, last = self.records, first
        rewards, discounts = records.rewards[first] - self.shift, np.full(len(first), gamma)
        for _ in range(n_step - 1):
            last = last + (goes_on := self._followed[last])
            rewards += goes_on * discounts * (records.rewards[last] - self.shift)
            discounts[goes_on] *= gamma
        discounts[records.terminated[last]] = 0
        return self.imitation_batch(first)._replace(
            rewards=(rewards / self.reward_scale(gamma)).astype(np.float32),
            discounts=discounts.astype(np.float32),
            next_features=self.survey.encode(records.reached(last, records.situations(last))),
            next_mask=records.reached_mask(last),
            next_choices=self._choices(last + self._followed[last]),
        )

    @cached_property
    def _followed(self) -> Array:
        """For each decision of the log, whether the next is a complete one of the same episode and of this part."""
        followed = np.zeros(len(self.records), bool)
        followed[self.complete[self.records.steps[self.complete] > 0] - 1] = True
        return followed

    def _choices(self, decisions: Array) -> Array:
        return self.records.inputs.actions.choices(self.records.actions[decisions])


class OfflineLearner(Descent):
    """Its steps are updates."""

    def __init__(self, agent: OfflineAgent, experience: Experience, rng: np.random.Generator) -> None:
        super().__init__(agent, experience.survey.sizes, rng, "actor")
        self.agent, self.experience, self.rng = agent, experience, rng
        self.gamma, self.steps = min(agent.gamma, experience.records.discount), 0
        self._imitates = agent.family == "imitation"
        self._decisions = experience.best(getattr(agent, "best_share", 1)) if self._imitates else experience.complete

    def enough(self) -> int:
        """The updates in a unit of training beyond which a small log is only learnt by heart."""
        ahead = 0 if self._imitates else self.experience.steps_ahead(self.gamma) / self.agent.n_step
        return int(max(256, _MOST_PASSES * len(self._decisions) / self.agent.batch, _UPDATES_A_STEP_AHEAD * ahead))

    def train(self, piece: Slice) -> None:
        agent, first_slice, piece.started = self.agent, not self.steps, now()
        backups = _BACKUPS_A_STEP * self.experience.steps_ahead(self.gamma) / agent.n_step
        while (progress := piece.progress) < 1 and piece.deadline.left > _SPARE_SECONDS:
            planned = self.steps - piece.taken + piece.taken / progress if piece.taken else 1
            rate = max(agent.target_rate, min(backups / max(planned, 1), _FASTEST_TARGET))
            self._values[agent.traced().index("target_rate")] = rate
            self._update(self._batches(first_slice and progress < agent.warm_share), piece)
            self._adopt_weights()
            self._average_weights()
            piece.taken += UPDATES_A_CALL
            self.steps += UPDATES_A_CALL

    def policy(self) -> Policy:
        agent, survey = self.agent, self.experience.survey
        layers = agent.shipped(self.sizes, agent.actor(self.sizes).layers(self.averaged.copy()))
        policy = survey.policy(Dense(layers, agent.activation), mode="greedy" if self.sizes.heads else agent.mode)
        return survey.table.tabulated(policy) if survey.table else policy

    def checkpoint(self) -> bytes:
        return pack({"steps": self.steps}, self._save())

    def restore(self, checkpoint: bytes) -> None:
        header, arrays = unpack(checkpoint)
        self.steps = header["steps"]
        self._restore(arrays)

    def _drawn(self, count: int) -> Replayed:
        decisions = self._decisions[self.rng.integers(len(self._decisions), size=count)]
        if self._imitates:
            return self.experience.imitation_batch(decisions)
        return self.experience.batch(decisions, self.agent.n_step, self.gamma)

    def _batches(self, warming: bool) -> Replayed:
        count = UPDATES_A_CALL * self.agent.batch
        batch = self._drawn(count)._replace(warming=np.full(count, warming, np.float32))
        return stacked(batch, self.rng, 0 if self._imitates else self.agent.draws, self.sizes.quantities)
