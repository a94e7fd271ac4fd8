"""How well a model predicts decisions that it was not fitted to."""

import numpy as np

from autodo.dynamics.model import Model
from autodo.problems.logs.records import Records
from autodo.storage import Array

_MOST_STEPS_AHEAD, _MOST_STARTS, _DRAWS = 10, 256, 8


def errors_of(model: Model, records: Records, decisions: Array, rng: np.random.Generator) -> dict[str, float | None]:
    """Root-mean-square errors as shares of a naive predictor's, so that 0 is exact and 1 is no better than it.

    For states that predictor says nothing changes, and for rewards it gives their mean. Parts that follow exactly
    are left out, as they would flatter. The logged actions are replayed.
    """
    known = np.zeros(len(records) + _MOST_STEPS_AHEAD, bool)
    known[decisions] = records.after[decisions] >= 0
    starts = [decisions[known[decisions]]]
    while len(starts) < _MOST_STEPS_AHEAD:
        last = starts[-1] + len(starts)
        if not (goes_on := known[last] & (records.steps[last % len(records)] > 0)).any():
            break
        starts.append(starts[-1][goes_on])
    if not len(starts[0]):
        return {}
    one, reward = _errors(model, records, rng.permutation(starts[0])[: 4 * _MOST_STARTS], 1, rng)
    many, _ = _errors(model, records, rng.permutation(starts[-1])[:_MOST_STARTS], len(starts), rng)
    return {"one_step_error": one, "multi_step_error": many, "steps_ahead": len(starts), "reward_error": reward}


def _errors(
    model: Model, records: Records, starts: Array, steps: int, rng: np.random.Generator
) -> tuple[float | None, float | None]:
    lanes, anatomy = np.tile(starts, _DRAWS), model.anatomy
    world, members = model.world_at(records, lanes), np.arange(_DRAWS).repeat(len(starts))
    for step in range(steps):
        world, rewards, _, _ = model.step(world, records.actions[lanes + step], rng, members)
    first, last = records.states[records.before[starts]], records.states[records.after[starts + steps - 1]]
    drawn = world.situations[:, : last.shape[1]].reshape(_DRAWS, *last.shape)
    ours, naive = _squared_error(drawn, last), ((last - first) ** 2).mean(axis=0)
    # A label is right or wrong, however far apart the two are numbered.
    for column in anatomy.labels:
        labels = np.unique(last[:, column])
        ours[column] = _squared_error(drawn[..., column, None] == labels, last[:, column, None] == labels).sum()
        naive[column] = 2 * np.mean(last[:, column] != first[:, column])
    learnt, paid = np.r_[anatomy.amounts, anatomy.labels], records.rewards[starts + steps - 1, None]
    of_rewards = _squared_error(rewards.reshape(_DRAWS, -1, 1), paid)
    return _share(ours[learnt], naive[learnt]) if len(learnt) else 0.0, _share(of_rewards, paid.var(axis=0))


def _squared_error(drawn: Array, real: Array) -> Array:
    """Of the model's mean, for each column. The noise that a few draws leave in that mean is taken out."""
    squares = (drawn.mean(axis=0) - real) ** 2 - drawn.var(axis=0, ddof=1) / len(drawn)
    return np.asarray(np.maximum(squares.mean(axis=0), 0))


def _share(ours: Array, naive: Array) -> float | None:
    varies = naive > 0
    return round(float(np.sqrt(np.mean(ours[varies] / naive[varies]))), 4) if varies.any() else None
