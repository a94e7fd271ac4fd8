"""Small tables whose right reading is known."""

import numpy as np
import polars as pl

from autodo.policy.bodies import Dense
from autodo.policy.inputs import Scaling
from autodo.policy.policy import Policy


def shop(lengths=(6,) * 40, seed=0, orders=(0, 2, 3)):
    """A stock that is topped up at random and sold down. Rows are sorted by episode and step."""
    rng, rows = np.random.default_rng(seed), []
    for episode, length in enumerate(lengths):
        stock = int(rng.integers(0, 10))
        for step in range(length):
            order, price = orders[rng.integers(len(orders))], round(float(rng.uniform(2, 5)), 2)
            sold = min(stock + order, int(rng.integers(0, 4)))
            rows.append((episode, step, stock, price, order, round(price * sold - order, 2)))
            stock += order - sold
    return pl.DataFrame(rows, schema=["episode", "step", "stock", "price", "action", "reward"], orient="row")


def shuffled(table, seed=0):
    return table.sample(fraction=1, shuffle=True, seed=seed)


def is_last():
    return pl.col("step") == pl.col("step").max().over("episode")


def seen(log):
    """The state at each decision, in the user's terms."""
    records = log.records
    return records.inputs.observations.values(records.states[records.before])


def random_policy(log, seed=0, **details):
    inputs, rng = log.records.inputs, np.random.default_rng(seed)
    numbers = inputs.raw_numbers(log.records.situations(np.arange(len(log.records))))
    scaling = Scaling(numbers.mean(axis=0), 1 / (numbers.std(axis=0) + 1e-9))
    shape = (inputs.features, inputs.actions.outputs)
    layers = [(rng.normal(size=shape).astype(np.float32), np.zeros(shape[1], np.float32))]
    return Policy(inputs, scaling, Dense(layers), needs_mask=log.records.allowed is not None, **details)
