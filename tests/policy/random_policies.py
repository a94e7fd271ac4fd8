"""Hypothesis strategies for any fixed-size space, and for untrained policies over such spaces."""

import numpy as np
from gymnasium import spaces
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from autodo.policy.actions import Actions
from autodo.policy.bodies import Dense
from autodo.policy.codec import Codec, describe_space
from autodo.policy.inputs import Inputs, Scaling
from autodo.policy.policy import Policy

quick = settings(max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)

seeds = st.integers(0, 2**16)
_shapes = st.sampled_from([(), (1,), (3,), (1, 1), (2, 1), (2, 3)])
_array_shapes = _shapes.filter(bool)
_bounds = st.sampled_from([(-1, 1), (0, 100), (3, 3), (-7, -2)])
_open_bounds = st.sampled_from([(-np.inf, np.inf), (0, np.inf), (-np.inf, 5), (0.1, 0.7)])


def _box(bounds, shape, dtype):
    return spaces.Box(*bounds, shape, dtype)


_arrays = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 5), start=st.integers(-3, 10)),
    st.builds(
        lambda shape, n, start: spaces.MultiDiscrete(np.full(shape, n), start=np.full(shape, start)),
        *(_array_shapes, st.integers(1, 4), st.integers(-2, 2)),
    ),
    st.builds(spaces.MultiBinary, _array_shapes),
    st.builds(_box, _bounds, _shapes, st.sampled_from([np.int8, np.int16, np.int64])),
    st.builds(_box, _bounds | _open_bounds, _shapes, st.sampled_from([np.float32, np.float64])),
    st.builds(_box, st.just((0, 255)), _shapes, st.just(np.uint8)),
)
any_space = st.recursive(
    _arrays,
    lambda parts: (
        (st.tuples(parts) | st.tuples(parts, parts)).map(spaces.Tuple) | st.builds(spaces.Dict, kind=parts, é=parts)
    ),
    max_leaves=4,
)


def samples(space, seed, count=3):
    space.seed(seed)
    return [space.sample() for _ in range(count)]


def random_policy(observations, actions, seed=0, horizon=None, history=1, activation="tanh", **details):
    """Weights are float64, so that rounding does not depend on how many rows a product has."""
    codec = Codec(describe_space(observations, "observation"), "observation")
    inputs, rng = (
        Inputs(codec, Actions(describe_space(actions, "action")), horizon, history),
        np.random.default_rng(seed),
    )
    sizes = [inputs.features, 5, inputs.actions.outputs]
    layers = [(rng.normal(size=shape), rng.normal(size=shape[1])) for shape in zip(sizes, sizes[1:])]  # noqa: RUF007
    return Policy(
        inputs,
        Scaling(rng.normal(size=inputs.numbers), rng.random(inputs.numbers)),
        Dense(layers, activation),
        **details,
    )
