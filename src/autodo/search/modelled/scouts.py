"""One round of MBPO: fit a model to the real steps so far, train in it, and take more steps with that policy."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from autodo.agents.domains import Settings
from autodo.agents.modelled import ModelBased
from autodo.clock import Deadline, watchdog
from autodo.dynamics.fitting import fit_replica
from autodo.policy.actions import Actions
from autodo.policy.policy import Policy
from autodo.problems.randomness import Purpose, generator
from autodo.problems.reading import Reading
from autodo.search.host import Host
from autodo.search.modelled.steps import Pooled, Steps, take_steps
from autodo.storage import Array
from autodo.training.learner import Slice
from autodo.training.modelled import learner_in_model

_FITTING_SHARE = 0.5
_STRIDES_WITHOUT_CLOCK = 2
# Of exploration: a quantity's noise in half-ranges, which is also the chance of a random option.
_LEAST_NOISE, _MOST_NOISE = 0.05, 0.3
_MEAN_MOOD_STEPS = 30


class Explorer:
    """Noise around a policy, or without one around an action that is held. Each lane's mood changes now and then."""

    def __init__(self, actions: Actions, policy: Policy | None, rng: np.random.Generator) -> None:
        self._actions, self._policy, self._rng = actions, policy, rng
        self._moods: Array | None = None

    def __call__(self, situations: Array) -> Array:
        actions, rng, lanes, count = self._actions, self._rng, len(situations), self._actions.quantities
        fresh = np.column_stack([rng.random(lanes), actions.choose_uniformly(rng, lanes, None)])
        changes = rng.random((lanes, 1)) < 1 / _MEAN_MOOD_STEPS
        self._moods = moods = fresh if self._moods is None else np.where(changes, fresh, self._moods)
        if self._policy:
            usual = actions.choices(self._policy.decide(situations, None, rng))
            noise = _LEAST_NOISE * (_MOST_NOISE / _LEAST_NOISE) ** moods[:, :1]
            # A lasting shift shows effects that take many steps to arrive, which dithering would average away.
            usual[:, :count] += 1.5 * noise * moods[:, 1 : 1 + count]
        else:
            usual, noise = moods[:, 1:], moods[:, :1]
        amounts = usual[:, :count] + np.maximum(noise, actions.grain / 2) * rng.standard_normal((lanes, count))
        # Noise beyond a bound is turned back, or an action at its bound would hardly be explored.
        amounts = np.where(actions.bounded & (np.abs(amounts) > 1), 2 * np.sign(amounts) - amounts, amounts)
        options = np.where(rng.random((lanes, 1)) < noise, fresh[:, 1 + count :], usual[:, count:])
        return np.hstack([amounts, options])


class Scouted(NamedTuple):
    steps: Steps | None
    checkpoint: bytes | None


@dataclass(frozen=True)
class Scout:
    """`seconds` are for fitting and training. With nothing `known` yet, it only takes steps."""

    agent: str
    settings: Settings
    checkpoint: bytes | None
    known: Steps | None
    reading: Reading
    seeds: tuple[int, ...]
    seconds: float
    real_steps: int
    time_left: float
    patience: float

    def run(self, host: Host) -> Scouted:
        deadline, rng = Deadline(self.time_left), generator(Purpose.TRAINING, *self.seeds)
        task, policy, checkpoint = host.task("train", self.reading), None, None
        if self.known:
            agent, learning = host.brought.agents[self.agent].configured(self.settings), Deadline(self.seconds)
            assert isinstance(agent, ModelBased)
            material, kinds = Pooled(self.known, self.reading).material(host, rng), agent.kinds
            replica = fit_replica(material, (kinds[0], kinds[-1]), rng, Deadline(_FITTING_SHARE * self.seconds))
            watchdog.start(self.patience)
            learner = learner_in_model(agent, replica, rng, self.checkpoint, deadline, self.reading)
            seconds = max(learning.left, self.seconds / 4)
            steps = np.inf if seconds < np.inf else _STRIDES_WITHOUT_CLOCK * agent.stride
            learner.train(Slice(seconds, steps, (1.0, 0.3), Deadline(min(2 * seconds, deadline.left))))
            policy, checkpoint = next(learner.policies()), learner.checkpoint()
        watchdog.start(self.patience)
        return Scouted(
            take_steps(task, Explorer(task.actions, policy, rng), self.real_steps, rng, deadline), checkpoint
        )
