"""The quick ways of acting give what the plain one gives, and refuse what it refuses."""

import numpy as np
import pytest
from explained import Tank
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from random_policies import any_space, quick, random_policy, samples, seeds
from shortcuts import python, trained

from autodo import InputError

SEEN = spaces.Tuple([spaces.Box(-3, 3, (2,)), spaces.Discrete(3)])


@settings(quick, max_examples=30)
@given(any_space, any_space, seeds, st.sampled_from([None, 5]))
def test_a_second_call_gives_the_scored_action(seen, done, seed, horizon):
    policy = random_policy(seen, done, seed, horizon)
    inputs = policy.inputs
    for at, observation in enumerate(samples(seen, seed, 4) * 3):
        scored = policy.decide(inputs.begin(inputs.observations.flatten(observation)[None], at % 2), None, None)
        assert (
            inputs.actions.flatten(policy.act(observation, at % 2))
            == inputs.actions.flatten(inputs.actions.values(scored)[0])
        ).all()


@pytest.mark.parametrize("steps", [3, np.arange(2500) % 5], ids=["one step", "a step a row"])
def test_a_long_batch_gives_the_actions_of_short_ones(steps):
    policy = random_policy(spaces.Box(-3, 3, (4,)), spaces.Box(-9, 9, (2,)), horizon=5)
    rows, each = np.random.default_rng(0).normal(size=(2500, 4)), np.broadcast_to(steps, 2500)
    short = [policy.act_batch(rows[at : at + 500], each[at : at + 500]) for at in range(0, 2500, 500)]
    np.testing.assert_allclose(policy.act_batch(rows, steps), np.concatenate(short), atol=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        *({"observation": it} for it in (([np.nan, 0], 1), ([np.inf, -np.inf], 1), ([0, 0], 3), ([0, 0], 1.5))),
        *({"step": it} for it in (None, True, -1, 5, [1, 1])),
        *({"mask": it} for it in (None, [0, 0], [1, 2], [1], "11")),
    ],
    ids=str,
)
def test_bad_input_is_refused_after_good(change):
    policy = random_policy(SEEN, spaces.Discrete(2), horizon=5, needs_mask=True)
    good = {"observation": ([0, 0], 1), "step": 1, "mask": [1, 1]}
    policy.act(**good)
    with pytest.raises(InputError):
        policy.act(**good | change)


def test_a_trained_policy_acts_the_same_at_its_second_call():
    policy, observation = trained(Tank, steps=500), Tank().reset(seed=0)[0]
    assert policy.act(observation) == policy.act(observation)


def test_a_mask_changed_in_place_is_read_again():
    policy, mask = random_policy(SEEN, spaces.Discrete(2)), np.array([1, 0])
    assert policy.act(([0, 0], 1), mask=mask) == 0
    mask[:] = 0, 1
    assert policy.act(([0, 0], 1), mask=mask) == 1


def test_help_imports_nothing_heavy():
    code = "import sys, autodo.cli; print(*{'numpy', 'polars', 'jinja2', 'fastapi', 'onnx'} & set(sys.modules))"
    assert python("-c", code).strip() == ""
