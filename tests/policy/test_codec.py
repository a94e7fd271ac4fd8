import json

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given
from hypothesis import strategies as st
from random_policies import any_space, quick, samples, seeds

from autodo.policy.actions import Actions
from autodo.policy.codec import Codec, describe_space


def _codec(space):
    return Codec(json.loads(json.dumps(describe_space(space, "value"))), "value")


@quick
@given(any_space, seeds)
def test_values_survive_a_round_trip(space, seed):
    codec, values = _codec(space), samples(space, seed)
    back = codec.values(np.array([codec.flatten(value) for value in values]))
    assert all(space.contains(value) for value in back)
    np.testing.assert_equal(list(back), values)


@quick
@given(any_space, seeds)
def test_batches_are_laid_out_as_gymnasium_lays_them_out(space, seed):
    codec, values = _codec(space), samples(space, seed)
    batch = concatenate(space, values, create_empty_array(space, len(values)))
    rows = codec.flatten_batch(batch)
    assert np.array_equal(rows, [codec.flatten(value) for value in values])
    assert data_equivalence(codec.batch(rows), batch, exact=True)


@quick
@given(any_space, seeds, st.sampled_from([0, 1, 1e3, 1e30]))
def test_any_outputs_become_a_legal_action(space, seed, size):
    actions = Actions(describe_space(space, "action"))
    rows = actions.rows(actions.choose(size * np.random.default_rng(seed).normal(size=(4, actions.outputs)), None))
    assert np.isfinite(rows).all()
    assert all(space.contains(action) for action in actions.values(rows))


@quick
@given(any_space.filter(lambda space: Actions(describe_space(space, "")).heads), seeds)
def test_the_only_allowed_options_are_chosen(space, seed):
    actions, rng = Actions(describe_space(space, "action")), np.random.default_rng(seed)
    allowed = rng.integers(actions.heads)
    mask = actions.mask_rows([np.eye(size)[option] for size, option in zip(actions.heads, allowed)])
    choices = actions.choose(rng.normal(size=(1, actions.outputs)), mask)
    assert np.array_equal(choices[0, actions.quantities :], allowed)
