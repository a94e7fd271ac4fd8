"""A model of what follows a decision: the next observation, the reward and the chance of an ending."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from autodo.dynamics.anatomy import Anatomy
from autodo.dynamics.regressors import REGRESSORS, Effort, Prediction, Regressor, held_out
from autodo.learning.distributions import one_hot
from autodo.learning.networks import Network, Sizes
from autodo.policy.inputs import Inputs, Scaling
from autodo.problems.logs.records import Records
from autodo.storage import Array, pack, unpack

_ENDING_WIDTH = 48


class World(NamedTuple):
    """Where some rollouts stand. `memory` holds recent observations and actions, latest first."""

    situations: Array
    memory: Array


class Imagined(NamedTuple):
    """`endings` are chances. `doubt` is how far the members disagree, where 1 is usual for logged decisions."""

    world: World
    rewards: Array
    endings: Array
    doubt: Array


class Forecaster(NamedTuple):
    """A linear map, and a regressor of what that leaves. `residuals` are real misses, in units of the spread."""

    linear: Array
    size: Array
    residuals: Array
    usual_doubt: Array
    regressor: Regressor

    @classmethod
    def fit(cls, kind: str, inputs: Array, targets: Array, rng: np.random.Generator, effort: Effort) -> "Forecaster":
        wide = np.column_stack([inputs, np.ones(len(inputs))])
        linear = np.linalg.solve(wide.T @ wide + np.diag([0.1] * inputs.shape[1] + [0]), wide.T @ targets)
        left = targets - wide @ linear
        size = left.std(axis=0) + 1e-300
        left = (left / size).astype(np.float32)
        regressor = REGRESSORS[kind].fit(inputs, left, rng, effort)
        last = slice(-held_out(len(inputs)), None)
        means, spreads, doubt = regressor.predict(inputs[last])
        residuals = (left[last] - means[0]) / spreads[0]
        return cls(linear, size, residuals - residuals.mean(axis=0), np.asarray(np.median(doubt) or 1.0), regressor)

    def predict(self, inputs: Array) -> Prediction:
        """One that was fitted without a memory ignores it."""
        inputs = inputs[:, : len(self.linear) - 1]
        means, spreads, doubt = self.regressor.predict(inputs)
        linear = inputs @ self.linear[:-1] + self.linear[-1]
        return Prediction(linear + self.size * means, self.size * spreads, doubt / self.usual_doubt)


@dataclass(frozen=True, eq=False)
class Model:
    """`forecasters` give the anatomy's targets and then the reward. Of two, the second has the say on rewards."""

    inputs: Inputs
    kinds: tuple[str, str]
    anatomy: Anatomy
    of_situations: Scaling
    # For an action's quantities, then for the memory.
    of_others: Scaling
    remembered: Array
    # What a unit more of each amount adds to the reward. Only the rest is regressed, which is far less noisy: a
    # sale lowers the stock and raises the reward together, so the model cannot make money from nothing.
    prices: Array
    lags: int = 0
    forecasters: tuple[Forecaster, ...] = ()
    # The weights of a classifier, which are none where episodes end only by the clock.
    ending: Array | None = None
    ending_sees_next: bool = False

    def world_at(self, records: Records, decisions: Array) -> World:
        """Before an episode's start, its first observation is remembered, with no action."""
        steps, past = records.steps[decisions], [np.zeros((len(decisions), 0))]
        for lag in range(1, self.lags + 1):
            earlier = decisions - np.minimum(steps, lag)
            past.append(
                self._noted(records.states[records.before[earlier]], records.actions[earlier] * (steps >= lag)[:, None])
            )
        return World(records.situations(decisions), np.hstack(past))

    def world_without_past(self, observations: Array, step: int) -> World:
        noted = self._noted(observations, np.zeros((len(observations), self.inputs.actions.size)))
        return World(self.inputs.begin(observations, step), np.tile(noted, self.lags))

    def step(self, world: World, actions: Array, rng: np.random.Generator, members: Array) -> Imagined:
        """`actions` are rows. `members` says which member each row follows, and wraps around."""
        encoded, lanes = self.encode(world, actions), np.arange(len(actions))
        drawn = rng.integers(len(self.forecasters[0].residuals), size=len(lanes))
        means, noises, doubt = [], [], np.zeros(len(lanes))
        for forecaster in self.forecasters:
            of_members, spreads, its_doubt = forecaster.predict(encoded)
            followed = members % len(of_members), lanes
            means.append(of_members[followed])
            # One real row's misses for all parts, so that a demand which lowers the stock also raises the reward.
            noises.append(spreads[followed] * forecaster.residuals[drawn])
            doubt += its_doubt / len(self.forecasters)
        mean, noise, count = means[0], noises[0], len(self.anatomy.amounts)
        causes = causes_of(world.situations, actions)
        observations = self.anatomy.reached(causes, (mean + noise)[:, :count], mean[:, count:-1], rng)
        situations = self.inputs.advance(world.situations, actions, observations)
        memory = np.hstack([self._noted(world.situations, actions), world.memory])[:, : world.memory.shape[1]]
        endings = np.zeros(len(lanes))
        if self.ending is not None:
            seen = self.ending_inputs(encoded, situations)
            endings = 0.5 + 0.5 * np.tanh(ending_network(seen)(self.ending, seen)[:, 0] / 2)
        if self.inputs.horizon:
            endings[situations[:, -1] >= self.inputs.horizon] = 1
        changes = observations[:, self.anatomy.amounts] - world.situations[:, self.anatomy.amounts]
        rewards = means[-1][:, -1] + noises[-1][:, -1] + changes @ self.prices
        return Imagined(World(situations, memory), rewards, endings, doubt)

    def with_reward_of(self, other: "Model") -> "Model":
        """Both were fitted to the same decisions, so their residuals belong to the same rows."""
        kinds, forecasters = (self.kinds[0], other.kinds[1]), (self.forecasters[0], other.forecasters[-1])
        return replace(
            max(self, other, key=lambda it: it.lags), kinds=kinds, forecasters=forecasters, prices=other.prices
        )

    def encode(self, world: World, actions: Array) -> Array:
        codec = self.inputs.actions
        laid_out = one_hot(Sizes(0, codec.quantities, codec.heads), codec.choices(actions))
        others = np.hstack([laid_out[:, : codec.quantities], world.memory])
        shift, factor = (part[:, : others.shape[1]] for part in self.of_others)
        features = self.inputs.encode(world.situations, self.of_situations)
        return np.hstack([features, laid_out[:, codec.quantities :], (others - shift) * factor], dtype=np.float32)

    def to_bytes(self) -> bytes:
        groups: dict[str, Any] = {
            name: getattr(self, name)._asdict() for name in ("anatomy", "of_situations", "of_others")
        }
        for at, forecaster in enumerate(self.forecasters):
            groups[f"regressor{at}"] = forecaster.regressor._asdict()
            groups[f"forecaster{at}"] = dict(zip(Forecaster._fields[:-1], forecaster))
        groups["model"] = {"remembered": self.remembered, "prices": self.prices}
        groups["model"] |= {} if self.ending is None else {"ending": self.ending}
        header = {name: getattr(self, name) for name in ("kinds", "lags", "ending_sees_next")}
        return pack(
            header, {f"{group}.{name}": array for group, arrays in groups.items() for name, array in arrays.items()}
        )

    @classmethod
    def from_bytes(cls, content: bytes, inputs: Inputs) -> "Model":
        header, arrays = unpack(content)
        groups: dict[str, dict[str, Any]] = {}
        for key, array in arrays.items():
            groups.setdefault(key.split(".")[0], {})[key.split(".")[1]] = array
        forecasters = tuple(
            Forecaster(**groups[f"forecaster{at}"], regressor=REGRESSORS[kind](**groups[f"regressor{at}"]))
            for at, kind in enumerate(dict.fromkeys(header["kinds"]))
        )
        scalings = {name: Scaling(**groups[name]) for name in ("of_situations", "of_others")}
        fields: dict[str, Any] = header | scalings | groups["model"] | {"kinds": tuple(header["kinds"])}
        return cls(inputs, anatomy=Anatomy(**groups["anatomy"]), forecasters=forecasters, **fields)

    def _noted(self, observations: Array, actions: Array) -> Array:
        return np.hstack([observations[:, : len(self.anatomy.low)], actions])[:, self.remembered]

    def ending_inputs(self, encoded: Array, reached: Array) -> Array:
        return (
            np.hstack([encoded, self.inputs.encode(reached, self.of_situations)]) if self.ending_sees_next else encoded
        )


def causes_of(situations: Array, actions: Array) -> Array:
    return np.column_stack([situations, actions, np.ones(len(actions))])


def ending_network(inputs: Array) -> Network:
    return Network((inputs.shape[1], _ENDING_WIDTH, _ENDING_WIDTH, 1), "relu")
