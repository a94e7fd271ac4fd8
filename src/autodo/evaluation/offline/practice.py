"""A model of what was done in each state. It says which actions the log supports, and is the first imitation."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from autodo.clock import Deadline
from autodo.evaluation.offline.survey import Survey
from autodo.learning.distributions import imitation_error, log_shares, masked
from autodo.learning.networks import Network, Sizes, split
from autodo.learning.regression import fit_network
from autodo.policy.bodies import Dense
from autodo.policy.policy import Policy
from autodo.storage import Array

_COMPONENTS = 3
# Of a quantity's spread over the whole log.
_LEAST_SPREAD = 0.03
_RARE = 0.02
# An option that is rare everywhere is supported wherever it is at least this share as likely as usual.
_SHARE_OF_USUAL = 0.25
_UNUSUAL_AMOUNTS = 0.01


def _parts(sizes: Sizes, outputs: Any, xp: Any) -> list[Any]:
    """The usual action, the mean quantities, and a mixture of Gaussians for them: weights, means and spreads."""
    count = sizes.quantities
    return split(outputs, [sizes.outputs, count, _COMPONENTS, _COMPONENTS * count, _COMPONENTS * count], xp)


def _mixture(sizes: Sizes, outputs: Any, xp: Any) -> tuple[Any, Any, Any]:
    _, _, weights, means, spreads = _parts(sizes, outputs, xp)
    shape = (len(outputs), _COMPONENTS, sizes.quantities)
    return weights, means.reshape(shape), _LEAST_SPREAD + xp.exp(xp.clip(spreads.reshape(shape), -8, 3))


def _log_density(sizes: Sizes, outputs: Any, amounts: Any, xp: Any) -> Any:
    weights, means, spreads = _mixture(sizes, outputs, xp)
    distances = (amounts[:, None] - means) / spreads
    terms = log_shares(weights, xp) - (0.5 * distances**2 + xp.log(spreads)).sum(axis=2)
    return (terms - log_shares(terms, xp)).max(axis=1)


@dataclass(frozen=True)
class _Loss:
    """Targets are standardised choices, then any mask."""

    sizes: Sizes

    def __call__(self, outputs: Any, targets: Any, xp: Any) -> Any:
        sizes = self.sizes
        count, parts = sizes.quantities, sizes.quantities + len(sizes.heads)
        mask = targets[:, parts:] > 0 if targets.shape[1] > parts else None
        usual, means, *_ = _parts(sizes, outputs, xp)
        loss = imitation_error(sizes, usual, targets[:, :parts], mask, True, xp)
        if count:
            amounts = targets[:, :count]
            loss += 0.1 * (((means - amounts) ** 2).sum(axis=1) - _log_density(sizes, outputs, amounts, xp))
        return loss


def _network(sizes: Sizes) -> Network:
    return Network(
        (sizes.features, 64, 64, sizes.outputs + _COMPONENTS + (1 + 2 * _COMPONENTS) * sizes.quantities), "relu"
    )


def learn_practice(survey: Survey, rng: np.random.Generator, updates: int, deadline: Deadline) -> Array:
    """The weights of a `Practice`. A table needs none."""
    if survey.table and survey.table.nominal:
        return np.zeros(0, np.float32)
    sizes, network, mask = survey.sizes, _network(survey.sizes), survey.train.records.mask(survey.sample.decisions)
    start = network.init(rng, 0.1)
    # A rare option starts as rare as it is.
    network.layers(start)[-1][1][0, sizes.quantities : sizes.outputs] = np.log(_usual_shares(survey) + 1e-6)
    targets = np.hstack([survey.standardised(survey.choices), *([] if mask is None else [mask])], dtype=np.float32)
    return fit_network(network, _Loss(sizes), survey.encode(survey.situations), targets, start, rng, updates, deadline)


def _usual_shares(survey: Survey, choices: Array | None = None) -> Array:
    options = (survey.choices if choices is None else choices)[:, survey.sizes.quantities :].T.astype(int)
    shares = [np.bincount(taken, minlength=size) / len(taken) for taken, size in zip(options, survey.sizes.heads)]
    return np.concatenate([[], *shares])


class Habit(NamedTuple):
    """What practice would do in some situations: the chance of each option, and the model's raw outputs."""

    chances: Array
    outputs: Array


@dataclass(frozen=True, eq=False)
class Practice:
    survey: Survey
    weights: Array

    def imitations(self) -> list[Policy]:
        """With the usual quantities, then with the mean ones. Options are drawn as often as practice took them."""
        survey, sizes = self.survey, self.survey.sizes
        if table := None if len(self.weights) else survey.table:
            return [survey.policy(table.lookup(np.log(table.habits(survey.train.decisions) + 1e-30)), mode="sampled")]
        *hidden, (weights, bias) = _network(sizes).layers(self.weights)
        count, (shift, factor) = sizes.quantities, survey.amounts
        spread, policies = (np.arange(sizes.outputs) >= count).astype(float), []
        for first in (0, sizes.outputs)[: 1 + bool(count)]:
            columns = np.r_[first : first + count, count : sizes.outputs]
            last = weights[:, columns], bias[:, columns]
            last[0][:, :count] /= factor
            last[1][:, :count] = last[1][:, :count] / factor + shift
            body = Dense([*hidden, last], "relu")
            policies.append(survey.policy(body, mode="sampled" if sizes.heads else "greedy", spread=spread))
        return policies

    def habit(self, situations: Array, mask: Array | None) -> Habit:
        survey, sizes = self.survey, self.survey.sizes
        if len(self.weights):
            outputs = _network(sizes)(self.weights, survey.encode(situations))
        else:
            outputs = self._table.body.outputs(self._table.inputs, survey.scaling, situations)
        heads = split(masked(outputs[:, sizes.quantities : sizes.outputs], mask, np), sizes.heads, np)
        return Habit(np.hstack([outputs[:, :0], *(np.exp(log_shares(head, np)) for head in heads)]), outputs)

    def draw(self, situations: Array, mask: Array | None, rng: np.random.Generator) -> Array:
        """Action rows such as practice might have taken."""
        sizes, actions, habit = (
            self.survey.sizes,
            self.survey.train.records.inputs.actions,
            self.habit(situations, mask),
        )
        outputs = habit.outputs[:, : sizes.outputs] + actions.noise(rng, len(situations))
        if sizes.quantities:
            weights, means, spreads = _mixture(sizes, habit.outputs, np)
            drawn = np.arange(len(weights)), (weights + rng.gumbel(size=weights.shape)).argmax(axis=1)
            amounts = rng.normal(means[drawn], spreads[drawn])
            outputs[:, : sizes.quantities] = amounts / self.survey.amounts.factor + self.survey.amounts.shift
        return actions.rows(actions.choose(outputs, mask))

    def supports(self, habit: Habit, choices: Array) -> Array:
        """For each row, whether practice did something like this in such situations."""
        sizes, supported = self.survey.sizes, np.ones(len(choices), bool)
        for options in option_columns(sizes, choices):
            supported &= habit.chances[np.arange(len(options)), options] >= self._least_chances[options]
        if sizes.quantities:
            supported &= self._density(habit, choices) >= self._least_density
        return supported

    def resembles(self, choices: Array, logged: Array) -> bool:
        """Whether choices keep practice's rare actions, and take its common ones about as often."""
        ours, theirs, count = (
            _usual_shares(self.survey, choices),
            _usual_shares(self.survey, logged),
            self.survey.sizes.quantities,
        )
        for chosen, taken in zip(choices[:, :count].T, logged[:, :count].T):
            # Where one amount fills most rows, such as an order of nothing, the others are the rare action.
            usual = np.median(taken)
            if np.mean(taken == usual) > 0.75:
                ours, theirs = (
                    np.append(ours, np.abs(chosen - usual).mean()),
                    np.append(theirs, np.abs(taken - usual).mean()),
                )
        return bool((ours >= 0.5 * theirs).all())

    @cached_property
    def _table(self) -> Policy:
        return self.imitations()[0]

    @cached_property
    def _least_chances(self) -> Array:
        shares = _usual_shares(self.survey)
        least = np.minimum(_RARE, _SHARE_OF_USUAL * shares) if len(self.weights) else np.full(len(shares), 1e-12)
        return np.where(shares > 0, least, np.inf)

    @cached_property
    def _least_density(self) -> float:
        # The last rows are the ones that the model was not fitted on.
        last = slice(-min(4096, 1 + len(self.survey.choices) // 7), None)
        densities = self._density(self.habit(self.survey.situations[last], None), self.survey.choices[last])
        return float(np.quantile(densities, _UNUSUAL_AMOUNTS))

    def _density(self, habit: Habit, choices: Array) -> Array:
        sizes = self.survey.sizes
        return np.asarray(
            _log_density(sizes, habit.outputs, self.survey.standardised(choices)[:, : sizes.quantities], np)
        )


def option_columns(sizes: Sizes, choices: Array) -> Array:
    """For each head, where each row's option stands among all options."""
    firsts = np.cumsum(sizes.heads, dtype=int) - sizes.heads
    return (choices[:, sizes.quantities :] + firsts).T.astype(int)
