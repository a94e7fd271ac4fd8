"""Fitting a model to decisions, and finding out whether it needs a memory, prices or an ending."""

from dataclasses import replace
from typing import Any

import numpy as np

from autodo.clock import Deadline
from autodo.dynamics.anatomy import Anatomy
from autodo.dynamics.model import Forecaster, Model, causes_of, ending_network
from autodo.dynamics.regressors import Effort, held_out
from autodo.learning.moments import Moments
from autodo.learning.regression import fit_network
from autodo.problems.logs.records import Records
from autodo.storage import Array

_MOST_LAGS, _MOST_REMEMBERED = 10, 96
# A memory is tried where this share of some change is left unexplained, and kept if it cuts that by this factor.
_UNEXPLAINED, _MEMORY_GAIN = 0.01, 0.7
_USUAL_MISS, _PRICE_GAIN = 0.07, 0.7
MOST_LABELS = 256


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
    causes = causes_of(situations, actions)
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
    seen = model.ending_inputs(encoded, records.reached(decisions, world.situations))
    network = ending_network(seen)
    start = network.init(rng, 0.1)
    start[-1] = np.log(ended.mean() / (1 - ended.mean() + 1e-6))
    labels = ended[:, None].astype(np.float32)
    return replace(
        model,
        ending=fit_network(network, _logistic_loss, seen, labels, start, rng, effort.updates // 2, effort.deadline),
    )
