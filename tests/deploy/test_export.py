"""Exported files, run in onnxruntime as their user would run them."""

from dataclasses import replace

import numpy as np
import pytest
from explained import Tank
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from hypothesis import given, settings
from hypothesis import strategies as st
from made_policies import AMOUNT, CHOICE, STATE, table_policy, table_rows, with_body
from random_policies import any_space, quick, random_policy, samples, seeds
from shortcuts import trained

from autodo import InputError

onnxruntime = pytest.importorskip("onnxruntime")
onnxruntime.set_default_logger_severity(4)
BOX = spaces.Box(-3, 3, (3,))


@pytest.fixture
def exported(tmp_path):
    def export(policy):
        policy.export_onnx(tmp_path / "policy.onnx")
        return onnxruntime.InferenceSession(tmp_path / "policy.onnx")

    return export


def leaves(value):
    if isinstance(value, dict | tuple):
        return [leaf for part in (value.values() if isinstance(value, dict) else value) for leaf in leaves(part)]
    return [value]


def batch_of(space, count, seed=0):
    return samples(batch_space(space, count), seed, 1)[0]


def table_feed(rows):
    return {
        **{name: rows[name].cast(float).to_numpy().astype("f4") for name in ("wear %", "age")},
        "site": rows["site"].fill_null("").to_numpy(),
        **{name: rows[name].to_numpy() for name in ("line", "night")},
        "seen": rows["seen"].dt.epoch("s").cast(float).to_numpy(),
    }


@settings(quick, max_examples=40)
@given(
    any_space,
    any_space,
    seeds,
    st.sampled_from([None, 7]),
    st.sampled_from(["dense", "forest", "lookup"]),
    st.booleans(),
)
def test_any_spaces_and_body_give_the_actions_of_act_batch(exported, seen, done, seed, horizon, body, squashed):
    policy = random_policy(seen, done, seed, horizon, mode="squashed" if squashed else "greedy")
    inputs, rng, observations = policy.inputs, np.random.default_rng(seed), batch_of(seen, 20, seed)
    steps, mask = rng.integers(7, size=20), None
    policy = with_body(
        policy, body, inputs.begin(inputs.observations.flatten_batch(observations), steps * bool(horizon))
    )
    if inputs.actions.heads:
        policy, mask = replace(policy, needs_mask=True), rng.random((20, inputs.actions.options)) < 0.6
        mask[inputs.actions.stuck(mask)] = True
    session = exported(policy)
    feed = {port.name: array for port, array in zip(session.get_inputs(), leaves(observations))}
    feed |= ({"step": steps} if horizon else {}) | ({} if mask is None else {"mask": mask})
    expected, found = leaves(policy.act_batch(observations, steps, mask)), session.run(None, feed)
    assert session.get_outputs()[0].name == "action"
    for ours, theirs in zip(expected, found[-len(expected) :], strict=True):
        assert (theirs.dtype, theirs.shape) == (ours.dtype, ours.shape)
        np.testing.assert_allclose(theirs, ours, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("body", ["dense", "forest"])
def test_a_table_policy_takes_its_columns_and_gives_its_labels(exported, body):
    policy, rows = table_policy(needs_mask=True), table_rows()
    policy = with_body(policy, body, policy.inputs.begin(policy.inputs.observations.flatten_batch(rows)))
    mask = np.tile([[True, True, True], [False, True, True]], (100, 1))
    (actions,) = exported(policy).run(["action"], table_feed(rows) | {"mask": mask})
    assert actions.tolist() == policy.act_batch(rows, mask=[["run", "=fix", "swap"], ["=fix", "swap"]] * 100).tolist()
    assert len(set(actions)) == 3


def test_a_trained_policy_exports(exported):
    policy, observations = trained(Tank, steps=500), batch_of(Tank.observation_space, 100)
    assert (exported(policy).run(None, observations)[0] == policy.act_batch(observations)).all()


def test_several_action_columns_each_have_an_output(exported):
    policy, rows = table_policy([CHOICE, AMOUNT]), table_rows()
    choices, amounts = exported(policy).run(["action.do", "action.order"], table_feed(rows))
    assert {"do": choices.tolist(), "order": amounts.tolist()} == policy.act_batch(rows).to_dict(as_series=False)


def test_columns_named_like_our_own_inputs_keep_their_names(exported):
    policy = table_policy(state=[STATE[0] | {"name": name} for name in ("step", "action")], horizon=5)
    session = exported(policy)
    assert [port.name for port in (*session.get_inputs(), *session.get_outputs())] == [
        "step",
        "action",
        "step_",
        "action_",
    ]


def test_a_table_with_no_state_exports(exported):
    policy = table_policy(state=[], horizon=4)
    (actions,) = exported(policy).run(None, {"observation": np.zeros(4, "f4"), "step": np.arange(4)})
    assert actions.tolist() == [policy.act({}, step) for step in range(4)]


def test_a_mask_in_the_observation_is_obeyed(exported):
    seen = spaces.Dict(action_mask=spaces.MultiBinary(4), level=BOX)
    session = exported(random_policy(seen, spaces.Discrete(4), needs_mask=True))
    (actions,) = session.run(None, {"action_mask": np.eye(4, dtype=np.int8), "level": batch_of(BOX, 4)})
    assert actions.tolist() == [0, 1, 2, 3]


def test_a_policy_with_history_carries_a_memory_through_an_episode(exported):
    policy = random_policy(BOX, spaces.Box(-1, 1, (2,)), horizon=9, history=3)
    session, episode = exported(policy), policy.start()
    memory = np.zeros((1, session.get_inputs()[-1].shape[1]))
    for step, observation in enumerate(samples(BOX, 0, 9)):
        action, memory = session.run(None, {"observation": observation[None], "step": [step], "memory": memory})
        np.testing.assert_allclose(action[0], episode.act(observation), atol=1e-4)


@pytest.mark.parametrize("mode", ["sampled", "uniform"])
def test_a_random_policy_draws_afresh_and_as_often_as_in_python(exported, mode):
    done = spaces.Tuple([spaces.Discrete(3), spaces.Box(-5, 5, ())])
    policy = random_policy(BOX, done, mode=mode, spread=np.array([0.3, 2, 2, 2]))
    session, observations = exported(policy), np.zeros((20_000, 3), "f4")
    first, second = (session.run(["action"], {"observation": observations})[0] for _ in range(2))
    options, amounts = policy.act_batch(observations)
    assert (first != second).any()
    np.testing.assert_allclose(np.bincount(first[:, 0].astype(int)), np.bincount(options), atol=600)
    np.testing.assert_allclose([first[:, 1].mean(), first[:, 1].std()], [amounts.mean(), amounts.std()], atol=0.2)


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("wear %", np.float32([np.nan]), "wear % must be finite"),
        ("age", np.float32([np.inf]), "age must be finite"),
        ("site", np.array(["Paris"], object), "site is not one of its labels"),
        ("step", np.array([5]), "step is outside the horizon"),
        ("mask", np.zeros((1, 3), bool), "The mask allows no action"),
    ],
)
def test_what_act_refuses_the_graph_refuses_by_name(exported, name, value, reason):
    session = exported(table_policy(horizon=5, needs_mask=True))
    feed = table_feed(table_rows(1)) | {"step": np.array([4]), "mask": np.ones((1, 3), bool)}
    session.run(None, feed)
    with pytest.raises(Exception, match=reason):
        session.run(None, feed | {name: value})


def test_a_state_new_to_a_tabular_policy_is_an_error_and_no_guess(exported):
    seen = spaces.MultiDiscrete([300, 300])
    policy, states = random_policy(seen, spaces.Discrete(5)), batch_of(seen, 20_000)
    policy = with_body(policy, "lookup", policy.inputs.begin(states))
    session = exported(policy)
    assert (session.run(None, {"observation": states})[0] == policy.act_batch(states)).all()
    new = next(state for state in batch_of(seen, 50, seed=1) if not policy.knows(state))
    with pytest.raises(Exception, match="new to this tabular policy"):
        session.run(None, {"observation": new[None]})


def test_a_graph_that_acts_differently_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setitem(pytest.importorskip("autodo.export.graph")._ARITHMETIC, "tanh", "Sigmoid")
    with pytest.raises(InputError, match="acts differently"):
        random_policy(BOX, spaces.Box(-1, 1, (2,))).export_onnx(tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())
