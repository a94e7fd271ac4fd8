"""Collect a rollout, estimate advantages, learn from it, and throw it away."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autodo.agents.families import OnPolicyAgent, Rollouts
from autodo.clock import Deadline
from autodo.learning.distributions import imitation_error, log_probability
from autodo.learning.moments import Moments
from autodo.learning.networks import Sizes
from autodo.learning.regression import fit_network
from autodo.policy.network import forward
from autodo.policy.policy import Policy
from autodo.problems.stream import Stream, Transition
from autodo.problems.task import Task
from autodo.storage import Array
from autodo.training.gradient import GradientLearner
from autodo.training.learner import Slice, named, numbered

UPDATES_A_CALL = 8
_LONGEST_STAGGER = 2_000
_REMEMBERED_SHARE = 0.15
_LEAST_NOISE_IN_UNITS = 0.7
_RETURNS_MEMORY = 20_000
_MOST_ROLLOUT_NUMBERS = 2**24
# Short rollouts share one draw of noise and one update of the scaling among this many steps.
_CHORE_STEPS = 256
_IMITATION_UPDATES, _LEAST_IMITATED_SPREAD = 512, 0.02
# One rollout's drift is a noisy measure, so the actor's rate follows it gently.
_PACING_GAIN, _MOST_QUICKENING, _LEAST_ACTORS_SHARE = 0.15, 1.1, 0.01
# A drift of this many times the agent's limit.
_LEAP = 10


def advantages_of(errors: Array, ended: Array, decay: float) -> Array:
    """Generalised advantage estimates from one-step errors, shaped (step, lane). No sum crosses an ending."""
    carried, advantages = decay * ~ended, errors.copy()
    if errors.shape[1] == 1:
        # Python's numbers are far quicker than arrays of one.
        sums, carries = errors.ravel().tolist(), carried.ravel().tolist()
        return np.array(_summed_backwards(sums, carries))[:, None]
    return np.asarray(_summed_backwards(advantages, carried))


def _summed_backwards(sums: Any, carried: Any) -> Any:
    for step in range(len(sums) - 2, -1, -1):
        sums[step] += carried[step] * sums[step + 1]
    return sums


def _rows_of(rollout: Rollouts, rows: Array) -> Rollouts:
    return Rollouts(*(None if part is None else part.take(rows, axis=0) for part in rollout))


@dataclass(frozen=True)
class _ImitationLoss:
    sizes: Sizes

    def __call__(self, outputs: Any, choices: Any, xp: Any) -> Any:
        return imitation_error(self.sizes, outputs, choices, None, False, xp)


class OnPolicyLearner(GradientLearner):
    def __init__(self, agent: OnPolicyAgent, task: Task, rng: np.random.Generator) -> None:
        super().__init__(agent, task, rng, "parameters")
        self.agent = agent
        self.actor, self.critic = agent.networks(self.sizes)
        self.returns = Moments(0.0, 0.0, 0.0)
        self._met: list[Array] = []
        of_actor, of_critic, self._log_spread = agent.parts(self.sizes, self.weights)
        self._actor_layers, self._critic_layers = self.actor.layers(of_actor), self.critic.layers(of_critic)

    def policies(self) -> Iterator[Policy]:
        of_actor, _, log_spread = self.agent.parts(self.sizes, self.averaged.copy())
        greedy = self.task.policy(self.seen.scaling(), self.actor.layers(of_actor), activation=self.agent.activation)
        yield greedy
        yield replace(greedy, mode="sampled", spread=self._spread(log_spread))

    def imitate(self, situations: Array, choices: Array, deadline: Deadline) -> None:
        """Noise starts no wider than practice's own, as nothing is known of what lies beyond it."""
        features, count = self.inputs.encode(situations, self.seen.scaling()), self.sizes.quantities
        of_actor, loss = self.agent.parts(self.sizes, self.weights)[0], _ImitationLoss(self.sizes)
        of_actor[:] = fit_network(self.actor, loss, features, choices, of_actor, self.rng, _IMITATION_UPDATES, deadline)
        spread = (self.actor(of_actor, features)[:, :count] - choices[:, :count]).std(axis=0)
        np.minimum(self._log_spread, np.log(np.maximum(spread, _LEAST_IMITATED_SPREAD)), out=self._log_spread)
        self.averaged[:], self.state = self.weights, self.state | {"parameters": self.weights.copy()}

    def values(self, features: Array) -> Array:
        """The critic's estimates, in the simulator's own units."""
        outputs = forward(self._critic_layers, self.agent.activation, features)[:, 0]
        return self.returns.mean + self.returns.variance**0.5 * outputs.astype(float)

    def _train(self, piece: Slice) -> None:
        rollout, horizon = self._rollout(piece), self.task.reading.horizon or 0
        # Lanes that end together stay in step, so a rollout of part of an episode would be a biased sample.
        whole_episodes = 0 < 4 * horizon <= rollout
        self.lane_count = min(self.lane_count, max(1, rollout // (horizon if whole_episodes else 4)))
        stream = Stream(self.task, self.lane_count, self.rng, piece.deadline)
        if not whole_episodes:
            stream.stagger(min(int(self.task.reading.length), _LONGEST_STAGGER))
        length, earned, endings = max(1, rollout // stream.count), 0.0, 0.0
        if whole_episodes:
            length = length // horizon * (horizon + stream.resets_on_next_step)
        rollouts = max(1, _CHORE_STEPS // (length * stream.count))
        while piece.progress < 1:
            self._scaling = self.seen.scaling()
            taken, self._met = [], []
            for noise in np.split(self._noise(rollouts * length)[0], rollouts):
                steps = self._learn(stream, noise, piece)
                taken.append((steps.rewards, steps.ended))
                if piece.progress >= 1:
                    break
            rewards, ended = map(np.concatenate, zip(*taken))
            self._average_weights()
            self._follow_inputs(np.concatenate(self._met))
            earned, endings = 0.9 * earned + rewards.sum(), 0.9 * endings + ended.sum()
            self.exploring_return = earned / max(endings, 1e-9)

    def _follow_inputs(self, situations: Array) -> None:
        """Early blunders must fade from the scaling, or they would dwarf the range that matters later."""
        self._note_inputs(situations, len(situations), _REMEMBERED_SHARE)
        for parameters in (self.weights, self.averaged):
            for network, part in zip((self.actor, self.critic), self.agent.parts(self.sizes, parameters)):
                network.rescale(part, self._scaling, self.seen.scaling())
        # Noise that rounding swallows explores nothing.
        np.maximum(self._log_spread, np.log(_LEAST_NOISE_IN_UNITS * self.actions.grain + 1e-6), out=self._log_spread)
        self.state = self.state | {"parameters": self.weights.copy()}

    def _rollout(self, piece: Slice) -> int:
        """Fewer steps than asked where memory is short, or a slow simulator would not finish two in a slice."""
        affordable = piece.seconds / 2 / max(self.task.reading.batched_step_seconds, 1e-9)
        affordable = min(affordable, self.task.steps_left / 3)
        rollout = min(self.agent.rollout, _MOST_ROLLOUT_NUMBERS // max(self.sizes.features, self.sizes.outputs))
        while rollout > max(affordable, 8):
            rollout //= 2
        return rollout

    def _spread(self, log_spread: Array) -> Array:
        return np.concatenate([np.exp(log_spread), np.ones(self.actions.options)])

    def _learn(self, stream: Stream, noise: Array, piece: Slice) -> Transition:
        layers, activation, scaling = self._actor_layers, self.agent.activation, self._scaling
        encode, choose, records, outputs = self.inputs.encode, self.actions.choose, [], []
        for jitter in noise * self._spread(self._log_spread) if self.sizes.quantities else noise:
            self._met.append(stream.situations)
            features, mask = encode(stream.situations, scaling), stream.mask
            outputs.append(forward(layers, activation, features))
            choices = choose(outputs[-1] + jitter, mask)
            records.append((features, mask, choices, *stream.step(choices)))
        columns: list[Any] = [None if parts[0] is None else np.concatenate(parts) for parts in zip(*records)]
        (features, mask, choices), steps = columns[:3], Transition(*columns[3:])
        (valid,) = steps.valid.nonzero()
        self._count(piece, len(valid))
        if len(valid):
            parts = (choices, *self._targets(features, steps, valid))
            rollout = Rollouts(features, mask, *(part.astype(np.float32) for part in parts))
            self._fit(rollout, outputs, valid, piece)
        return steps

    def _targets(self, features: Array, steps: Transition, valid: Array) -> tuple[Array, Array]:
        count, total = self.lane_count, len(features)
        # Elsewhere the situation reached is the next step's own, and its value is known already.
        loose = steps.ended.copy()
        loose[-count:] = True
        both = self.values(np.concatenate([features, self.inputs.encode(steps.reached[loose], self._scaling)]))
        values, later = both[:total], both[count : total + count].copy()
        later[loose] = both[total:]
        later[steps.terminated] = 0
        errors = steps.rewards + self.gamma * later - values
        decay = self.gamma * self.agent.gae_lambda
        advantages = advantages_of(errors.reshape(-1, count), steps.ended.reshape(-1, count), decay).ravel()
        returns = advantages + values
        self.returns = Moments(
            *map(float, self.returns.including(returns[valid], min(_RETURNS_MEMORY, self.steps / 4)))
        )
        spread = math.sqrt(self.returns.variance) + 1e-9 * abs(self.returns.mean) or 1.0
        if self.agent.standardises_advantages:
            advantages = (advantages - advantages[valid].mean()) / (advantages[valid].std() + 1e-6 * spread)
        else:
            advantages = advantages / spread
        return advantages, (returns - self.returns.mean) / spread

    def _fit(self, rollout: Rollouts, outputs: list[Array], valid: Array, piece: Slice) -> None:
        size = len(rollout.features)
        epochs, batch = self.agent.passes(size)
        if epochs == 1 and batch == size:
            whole = None if len(valid) == size else np.resize(valid, (1, size))
            self._update(Rollouts(*[None if part is None else part[whole] for part in rollout]), piece)
            self._adopt_weights()
            return
        log_p = log_probability(self.sizes, np.concatenate(outputs), self._log_spread, rollout.choices, rollout.mask)[0]
        rollout = rollout._replace(log_probabilities=log_p.astype(np.float32))
        updates = max(1, round(epochs * size / batch))
        at_once = UPDATES_A_CALL if updates >= UPDATES_A_CALL else 1
        order, needed = valid[:0], at_once * batch
        for _ in range(round(updates / at_once)):
            while len(order) < needed:
                order = np.concatenate([order, self.rng.permutation(valid)])
            rows, order = order[:needed].reshape(at_once, batch), order[needed:]
            self._update(_rows_of(rollout, rows), piece)
        self._adopt_within_drift(_rows_of(rollout, rows[0]), piece)

    def _adopt_within_drift(self, sample: Rollouts, piece: Slice) -> None:
        """Pace the actor by how far it has just moved. A leap is mostly taken back, as the way home would be slow."""
        before = self.weights.copy()
        self._adopt_weights()
        outputs = forward(self._actor_layers, self.agent.activation, sample.features)
        log_p = log_probability(self.sizes, outputs, self._log_spread, sample.choices, sample.mask)[0]
        drift = 0.5 * float(np.mean((log_p - sample.log_probabilities) ** 2))
        room = self.agent.most_drift() * max(piece.rate_share, 1e-3) / (drift + 1e-12)
        share = self.state["actors_share"].item() * min(room**_PACING_GAIN, _MOST_QUICKENING)
        self.state = self.state | {"actors_share": np.float32(min(max(share, _LEAST_ACTORS_SHARE), 1))}
        if drift > _LEAP * self.agent.most_drift():
            self.weights[:] = before + (self.weights - before) * math.sqrt(_LEAP * self.agent.most_drift() / drift)
            self.state["parameters"] = self.weights.copy()

    def _save(self) -> dict[str, Array]:
        return super()._save() | named("returns", self.returns)

    def _restore(self, arrays: dict[str, Array]) -> None:
        super()._restore(arrays)
        self.returns = Moments(*map(float, numbered("returns", arrays)))
