"""Untrained policies of every body, over spaces and over a table with every kind of column."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
from sklearn.ensemble import ExtraTreesRegressor

from autodo.policy.bodies import Dense, Forest, Lookup, state_keys
from autodo.policy.inputs import Scaling, inputs_for
from autodo.policy.policy import Policy

STATE = [
    {"name": "wear %", "kind": "number", "parts": ["value"], "whole": False, "fill": None},
    {"name": "age", "kind": "number", "parts": ["value", "missing"], "whole": True, "fill": 4.0},
    {"name": "site", "kind": "category", "parts": ["index"], "labels": ["Köln", "<b>Lyon</b>", "007", None]},
    {"name": "line", "kind": "category", "parts": ["index"], "labels": [10, 20]},
    {"name": "night", "kind": "category", "parts": ["index"], "labels": [False, True]},
    {"name": "seen", "kind": "date", "parts": ["day", "weekday", "season_sin", "season_cos", "second", "clock_cos"]},
]
CHOICE = {"name": "do", "kind": "category", "parts": ["index"], "labels": ["run", "=fix", "swap"]}
AMOUNT = {"name": "order", "kind": "number", "parts": ["value"], "whole": True, "low": 0, "high": 40}


def table_rows(count=200):
    rng = np.random.default_rng(1)
    return pl.DataFrame(
        {
            "wear %": rng.normal(size=count).round(2),
            "age": [None if age == 9 else age for age in rng.integers(10, size=count).tolist()],
            **{
                it["name"]: [it["labels"][at] for at in rng.integers(len(it["labels"]), size=count)]
                for it in STATE[2:5]
            },
            "seen": [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in rng.integers(9000, size=count).tolist()],
        }
    )


def table_policy(actions=(CHOICE,), state=STATE, horizon=None, history=1, **details):
    inputs = inputs_for({"columns": list(state)}, {"columns": list(actions)}, horizon, history)
    rng, sizes = np.random.default_rng(0), [inputs.features, 16, inputs.actions.outputs]
    layers = [(rng.normal(size=(a, b)).astype("f4") / 3, np.zeros(b, "f4")) for a, b in zip(sizes, sizes[1:])]  # noqa: RUF007
    factor = np.where(
        ["second" in inputs.observations.column_name(at) for at in range(inputs.observations.size)], 1e-5, 0.5
    )
    scaling = Scaling(np.zeros(inputs.numbers), np.resize(factor, inputs.numbers))
    return Policy(inputs, scaling, Dense(layers), **details)


def with_body(policy, body, situations):
    """The same policy, with a forest or a table of random outputs for these situations."""
    inputs, rng = policy.inputs, np.random.default_rng(0)
    if body == "forest":
        targets = rng.normal(size=(len(situations), inputs.actions.outputs))
        fitted = ExtraTreesRegressor(3, random_state=0).fit(
            inputs.encode(situations, policy.scaling), targets.squeeze()
        )
        return replace(policy, body=Forest.of_fitted([tree.tree_ for tree in fitted.estimators_]))
    if body == "lookup":
        states = situations[:, : inputs.numbers + inputs.needs_step].astype(np.float32)
        states = states[np.unique(state_keys(states), return_index=True)[1]]
        return replace(
            policy, body=Lookup(states, rng.normal(size=(len(states) + 1, inputs.actions.outputs)).astype("f4"))
        )
    return policy
