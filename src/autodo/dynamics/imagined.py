"""A fitted model as a batched simulator, in which any learner trains and any player plays."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from autodo.clock import Deadline
from autodo.dynamics.env import ModelEnv
from autodo.dynamics.model import World
from autodo.dynamics.replica import Replica
from autodo.learning.moments import Moments
from autodo.problems.lanes import Lanes, Seen, Stepped
from autodo.problems.reading import Reading
from autodo.problems.simulator import Simulator
from autodo.problems.task import Task
from autodo.storage import Array

# No agent looks much further ahead than this in a task that goes on.
_FARTHEST_SIGHT = 100
_MOST_DOUBT = 20.0


class RolloutPlan(NamedTuple):
    """How training rollouts start and stop, and what they are charged. Charges are in spreads of a step's reward.

    A share `branching` start from any real decision, and last at most `length` steps; the rest are whole
    episodes. Doubt above the usual costs `doubt_penalty` a unit (MOPO), and doubt above `doubt_limit` ends the
    episode with the worst return that was still possible (MOReL). An action that `supports` rejects costs
    `stray_penalty`.
    """

    branching: float = 0.0
    length: int = 1
    doubt_penalty: float = 0.0
    doubt_limit: float = np.inf
    stray_penalty: float = 0.0
    supports: Callable[[Array, Array], Array] | None = None


class ModelLanes(Lanes):
    """Without a `plan`, lanes play whole episodes at the model's own rewards, each following one member."""

    restarts_singly = True

    def __init__(self, replica: Replica, count: int, plan: RolloutPlan | None) -> None:
        super().__init__(replica.model.inputs, False, count)
        self._replica, self._plan = replica, plan

    def begin(self, observations: Array) -> Array:
        return self._started

    def raw(self) -> Sequence[tuple[Any, Any]]:
        return [(one, {}) for one in self.inputs.observations.values(self._observations())]

    def _reset(self, seeds: Array) -> Seen:
        self._rng, self._steps_left = np.random.default_rng(seeds[0]), np.zeros(self.count)
        self._world = World(*(np.zeros((self.count, part.shape[1])) for part in self._replica.firsts))
        return self._restart(np.arange(self.count), self._rng)

    def _restart(self, lanes: Array, rng: np.random.Generator) -> Seen:
        replica, plan = self._replica, self._plan or RolloutPlan()
        branches = rng.random(len(lanes)) < plan.branching
        for starts, chosen in ((replica.firsts, lanes[~branches]), (replica.anywhere, lanes[branches])):
            drawn = rng.integers(len(starts.situations), size=len(chosen))
            for ours, theirs in zip(self._world, starts):
                ours[chosen] = theirs[drawn]
        if not self._plan:
            # A player counts steps from 0, wherever in an endless history it starts.
            self._world.situations[lanes, -1] = 0
        self._steps_left[lanes] = np.where(branches, plan.length, np.inf)
        self._started = self._world.situations[lanes]
        return Seen(self._observations()[lanes], None)

    def _step(self, actions: Array, live: Array | None) -> Stepped:
        self.deadline.check()
        plan, rng, before = self._plan, self._rng, self._world.situations
        members = rng.integers(2**16, size=self.count) if plan else np.arange(self.count)
        self._world, rewards, endings, doubt = self._replica.model.step(self._world, actions, rng, members)
        terminated = rng.random(self.count) < endings
        if plan:
            rewards, terminated = self._charged(plan, before, actions, rewards, terminated, doubt)
        self._steps_left -= 1
        return Stepped(self._observations(), None, rewards, terminated, self._steps_left <= 0)

    def _charged(
        self, plan: RolloutPlan, situations: Array, actions: Array, rewards: Array, terminated: Array, doubt: Array
    ) -> tuple[Array, Array]:
        outline = self._replica.outline
        charges = plan.doubt_penalty * (doubt - 1).clip(0, _MOST_DOUBT)
        if plan.supports and plan.stray_penalty:
            charges += plan.stray_penalty * ~plan.supports(situations, actions)
        if (lost := doubt > plan.doubt_limit).any():
            # Where rewards are costs, a stop that cost less than this would be a way out.
            ahead = outline.horizon - situations[:, -1] if outline.horizon else min(outline.length, _FARTHEST_SIGHT)
            rewards = np.where(lost, min(outline.worst_reward, 0) * ahead - outline.reward_spread, rewards)
        return rewards - outline.reward_spread * charges, terminated | lost

    def _observations(self) -> Array:
        return self._world.situations[:, : self.inputs.observations.size].copy()


class ModelTask(Task):
    """`like` is the real simulator's reading, where there is one. `plan` applies to training, and not to `play`."""

    def __init__(self, replica: Replica, plan: RolloutPlan | None = None, like: Reading | None = None) -> None:
        outline, seen = replica.outline, Moments.of(replica.model.inputs.raw_numbers(replica.anywhere.situations))
        reading = Reading(outline.observation, outline.action, False, outline.horizon, outline.length)
        reading = replace(reading, ending="cut", length=outline.length, strict=like.strict if like else True)
        reading = replace(reading, vector=True, mean=seen.mean.tolist(), variance=seen.variance.tolist())
        simulator = Simulator(
            partial(ModelEnv, replica), horizon=outline.horizon, discount=outline.discount, history=outline.history
        )
        super().__init__(simulator, reading)
        self._replica, self._plan = replica, plan

    @property
    def steps_left(self) -> float:
        return np.inf

    def lanes(self, count: int, deadline: Deadline, *, cut: int | None = None, plain: bool = False) -> Lanes:
        # Evolution learns from whole episodes, which are charged but cannot branch.
        plan = self._plan._replace(branching=0.0) if self._plan and cut else self._plan
        lanes = ModelLanes(self._replica, count, plan)
        lanes.deadline = deadline
        return lanes
