"""Act, remember, and learn from random draws of the memory."""

import math
from collections.abc import Iterator

import numpy as np

from autodo.agents.families import ReplayAgent, Replayed
from autodo.policy.network import forward
from autodo.policy.policy import Policy
from autodo.problems.stream import Stream
from autodo.problems.task import Task
from autodo.storage import Array
from autodo.training.gradient import GradientLearner
from autodo.training.learner import Slice
from autodo.training.memory import Memory

UPDATES_A_CALL = 16
# Scales are read again each time the experience has grown by this factor, so they settle as learning goes on.
_RESCALE_GROWTH = 1.25


def stacked(rows: Replayed, rng: np.random.Generator, draws: int, quantities: int) -> Replayed:
    """Rows as the minibatches of one call, with their noise."""
    if draws and quantities:
        rows = rows._replace(noise=rng.standard_normal((len(rows.features), draws, quantities), np.float32))
    return Replayed(*(None if part is None else part.reshape(UPDATES_A_CALL, -1, *part.shape[1:]) for part in rows))


class ReplayLearner(GradientLearner):
    def __init__(self, agent: ReplayAgent, task: Task, rng: np.random.Generator) -> None:
        super().__init__(agent, task, rng, "actor")
        self.agent, self.actor = agent, agent.actor(self.sizes)
        self._layers = self.actor.layers(self.weights)
        options = self.actions.options if task.reading.masked else 0
        self.memory = Memory(self.lane_count, self.inputs.numbers + 1, self.actions.size, options)
        self.reward_scale, self._rescale_at = 1.0, 0.0

    def policies(self) -> Iterator[Policy]:
        agent = self.agent
        layers = agent.shipped(self.sizes, self.actor.layers(self.averaged.copy()))
        yield self.task.policy(self.seen.scaling(), layers, activation=agent.activation, mode=agent.mode)

    def _train(self, piece: Slice) -> None:
        agent, stream = self.agent, Stream(self.task, self.lane_count, self.rng, piece.deadline)
        self.memory.break_off()
        self._scaling = self.seen.scaling()
        length = math.ceil(UPDATES_A_CALL / (agent.replay_ratio * stream.count))
        length = min(length, self.memory.capacity // stream.count)
        # A slow simulator may not get through the usual warm-up in a whole slice.
        warm_up = min(agent.warm_up, piece.seconds / 3 / max(self.task.reading.batched_step_seconds, 1e-9))
        warm_up, owed = min(warm_up, self.task.steps_left / 2), 0.0
        while piece.progress < 1:
            steps = self._collect(stream, length)
            self._count(piece, steps)
            if self.steps < warm_up:
                continue
            if self.steps >= self._rescale_at:
                self._rescale()
            owed += steps * agent.replay_ratio
            while owed >= UPDATES_A_CALL:
                self._update(self._batches(), piece)
                owed -= UPDATES_A_CALL
            self._adopt_weights()
            self._average_weights()

    def _collect(self, stream: Stream, length: int) -> int:
        agent, layers, records = self.agent, self._layers, []
        encode, choose, learning = self.inputs.encode, self.actions.choose, self._rescale_at > 0
        for noise, chance in zip(*self._noise(length)):
            situations = stream.situations
            if learning:
                outputs = forward(layers, agent.activation, encode(situations, self._scaling))
                choices = choose(agent.explore(outputs, noise, chance, self.steps), stream.mask)
            else:
                choices = choose(noise if self.actions.heads else np.tanh(noise), stream.mask)
            records.append((situations, choices, stream.step(choices)))
        return self.memory.add(records)

    def _rescale(self) -> None:
        self._rescale_at = _RESCALE_GROWTH * self.steps
        recent = self.steps // 2 + 2 * self.lane_count
        self._note_inputs(self.memory.latest("situations", recent), recent)
        self._scaling = self.seen.scaling()
        rewards = self.memory.latest("rewards", recent)
        # A rare large reward sets the scale too, or it would swamp the values.
        typical = max(np.sqrt(np.mean(rewards**2)), 0.1 * np.abs(rewards).max())
        self.reward_scale = 2 * float(typical) or 1.0

    def _batches(self) -> Replayed:
        agent, count = self.agent, UPDATES_A_CALL * self.agent.batch
        sample = self.memory.sample(self.rng, count, agent.n_step, self.gamma)
        batch = Replayed(
            self.inputs.encode(sample.situations, self._scaling),
            sample.choices,
            (sample.rewards / self.reward_scale).astype(np.float32),
            sample.discounts.astype(np.float32),
            self.inputs.encode(sample.reached, self._scaling),
            sample.reached_mask,
            None,
        )
        return stacked(batch, self.rng, agent.draws, self.sizes.quantities)

    def _save(self) -> dict[str, Array]:
        return super()._save() | self.memory.save() | {"scales": np.array([self.reward_scale, self._rescale_at])}

    def _restore(self, arrays: dict[str, Array]) -> None:
        super()._restore(arrays)
        self.memory.restore(arrays)
        self.reward_scale, self._rescale_at = arrays["scales"].tolist()
