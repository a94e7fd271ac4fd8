"""A model of what follows a decision: the next observation, the reward and the chance of an ending."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from autodo.clock import Deadline
from autodo.dynamics.anatomy import Anatomy
from autodo.dynamics.regressors import REGRESSORS, Effort, Prediction, Regressor, held_out
from autodo.learning.distributions import one_hot
from autodo.learning.moments import Moments
from autodo.learning.networks import Network, Sizes
from autodo.learning.regression import fit_network
from autodo.policy.inputs import Inputs, Scaling
from autodo.problems.logs.records import Records
from autodo.storage import Array, pack, unpack

_MOST_LAGS, _MOST_REMEMBERED = 10, 96
# A memory is tried where this share of some change is left unexplained, and kept if it cuts that by this factor.
_UNEXPLAINED, _MEMORY_GAIN = 0.01, 0.7
_USUAL_MISS, _PRICE_GAIN = 0.07, 0.7
MOST_LABELS = 256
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
        causes = _causes(world.situations, actions)
        observations = self.anatomy.reached(causes, (mean + noise)[:, :count], mean[:, count:-1], rng)
        situations = self.inputs.advance(world.situations, actions, observations)
        memory = np.hstack([self._noted(world.situations, actions), world.memory])[:, : world.memory.shape[1]]
        endings = np.zeros(len(lanes))
        if self.ending is not None:
            seen = self._ending_inputs(encoded, situations)
            endings = 0.5 + 0.5 * np.tanh(_ending_network(seen)(self.ending, seen)[:, 0] / 2)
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

    def _ending_inputs(self, encoded: Array, reached: Array) -> Array:
        return (
            np.hstack([encoded, self.inputs.encode(reached, self.of_situations)]) if self.ending_sees_next else encoded
        )


def _causes(situations: Array, actions: Array) -> Array:
    return np.column_stack([situations, actions, np.ones(len(actions))])


def _ending_network(inputs: Array) -> Network:
    return Network((inputs.shape[1], _ENDING_WIDTH, _ENDING_WIDTH, 1), "relu")


def _logistic_loss(outputs: Any, targets: Any, xp: Any) -> Any:
    return xp.logaddexp(0, outputs[:, 0]) - outputs[:, 0] * targets[:, 0]


def _share(effort: Effort, share: float, members: int | None = None) -> Effort:
    return Effort(members or effort.members, effort.updates, Deadline(share * effort.deadline.left))


def fit_model(
    records: Records, decisions: Array, kinds: tuple[str, str], rng: np.random.Generator, effort: Effort
) -> Model | None:
    """`decisions` come episode by episode. `kinds` name the transition's regressor and the reward's.

    None where no model can be made: the log has masks, or states with very many labels.
    """
    inputs, codec = records.inputs, records.inputs.observations
    # An episode's last reward is known even where its final state is not, and may be the only one it has.
    known = decisions[(records.after[decisions] >= 0) | records.terminated[decisions]]
    followed = records.after[known] >= 0
    if records.allowed is not None or followed.sum() < 2:
        return None
    situations, actions = records.situations(known), records.actions[known]
    reached = records.states[records.after[known]].astype(float)
    causes = _causes(situations, actions)
    anatomy = Anatomy.of(codec, causes[followed], reached[followed])
    if anatomy.label_counts.sum() > MOST_LABELS:
        return None
    # What the observation copies from the past needs no remembering.
    uncopied = ~anatomy.rule[situations.shape[1] : -1].any(axis=1)
    remembered = np.r_[anatomy.amounts, codec.size + np.flatnonzero(uncopied)]
    lags = min(_MOST_LAGS, records.length - 1, _MOST_REMEMBERED // max(1, len(remembered)))
    scaling = Moments.of(inputs.raw_numbers(situations)).scaling()
    model = Model(inputs, kinds, anatomy, scaling, scaling, remembered, np.zeros(0), lags)
    amounts = inputs.actions.choices(actions)[:, : inputs.actions.quantities]
    model = replace(model, of_others=Moments.of(np.hstack([amounts, model.world_at(records, known).memory])).scaling())
    targets = np.column_stack([anatomy.targets(situations[:, : codec.size], reached), records.rewards[known]])
    if not followed.all():
        guess = np.linalg.lstsq(causes[followed], targets[followed, :-1], rcond=1e-10)[0]
        targets[~followed, :-1] = causes[~followed] @ guess
    model = _shaped(model, model.encode(model.world_at(records, known), actions), targets, rng, effort)
    targets[:, -1] -= targets[:, : len(model.prices)] @ model.prices

    encoded = model.encode(model.world_at(records, known), actions)
    model = _with_ending(model, records, decisions, rng, _share(effort, 0.2))
    distinct = dict.fromkeys(kinds)
    forecasters = tuple(
        Forecaster.fit(kind, encoded, targets, rng, _share(effort, 1 / (len(distinct) - at)))
        for at, kind in enumerate(distinct)
    )
    return replace(model, forecasters=forecasters)


def _trial_misses(kind: str, inputs: Array, targets: Array, rng: np.random.Generator, effort: Effort) -> Array:
    """Those of a brief fit, on the rows that it held out."""
    brief, held = (
        _share(effort, 0.15, members=1)._replace(updates=effort.updates // 2),
        slice(-held_out(len(inputs)), None),
    )
    means = Forecaster.fit(kind, inputs, targets, rng, brief).predict(inputs[held]).means
    return np.asarray(targets[held] - means.mean(axis=0))


def _shaped(model: Model, encoded: Array, targets: Array, rng: np.random.Generator, effort: Effort) -> Model:
    """With a memory and prices, where brief fits show that they help.

    An observation may leave out something that the recent past reveals, such as what is on its way.
    """
    width, count = model.lags * len(model.remembered), len(model.anatomy.amounts)
    misses = _trial_misses(model.kinds[0], encoded[:, : encoded.shape[1] - width], targets, rng, effort)
    errors, lags = (misses**2).mean(axis=0), 0
    unexplained = errors > _UNEXPLAINED * targets.var(axis=0)
    # A few large misses, as at a kink that is seldom reached, are not the mark of something hidden.
    unexplained &= np.abs(misses).mean(axis=0) > _USUAL_MISS * targets.std(axis=0)
    if width and unexplained.any():
        remembering = _trial_misses(model.kinds[0], encoded, targets, rng, effort)
        if ((remembering**2).mean(axis=0) < _MEMORY_GAIN * errors)[unexplained].any():
            misses, lags = remembering, model.lags
    prices, noisy = np.zeros(count), np.flatnonzero(unexplained[:count])
    if unexplained[-1] and len(misses) > 20 * len(noisy):
        prices[noisy] = np.linalg.lstsq(misses[:, noisy], misses[:, -1])[0]
        prices *= np.var(misses[:, -1] - misses[:, :count] @ prices) < _PRICE_GAIN * misses[:, -1].var()
    return replace(model, lags=lags, prices=prices)


def _with_ending(model: Model, records: Records, decisions: Array, rng: np.random.Generator, effort: Effort) -> Model:
    if horizon := model.inputs.horizon:
        decisions = decisions[records.steps[decisions] < horizon - 1]
    ended = records.terminated[decisions]
    if not ended.any():
        return model
    # A final state that is missing would give the ending away.
    model = replace(model, ending_sees_next=bool((records.after[decisions[ended]] >= 0).all()))
    world = model.world_at(records, decisions)
    encoded = model.encode(world, records.actions[decisions])
    seen = model._ending_inputs(encoded, records.reached(decisions, world.situations))
    network = _ending_network(seen)
    start = network.init(rng, 0.1)
    start[-1] = np.log(ended.mean() / (1 - ended.mean() + 1e-6))
    labels = ended[:, None].astype(np.float32)
    return replace(
        model,
        ending=fit_network(network, _logistic_loss, seen, labels, start, rng, effort.updates // 2, effort.deadline),
    )
