import io
import json
import os
import pickle
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given
from hypothesis import strategies as st
from random_policies import any_space, quick, random_policy, samples, seeds
from shortcuts import python

from autodo import InputError, load_policy
from autodo.policy.files import policy_from_bytes
from autodo.policy.policy import FORMAT_VERSION, MODES
from autodo.storage import pack, unpack

SHOP = spaces.Dict(day=spaces.Discrete(7), stock=spaces.Box(0, 100, (2,)))
POLICY = random_policy(SHOP, spaces.Discrete(3), horizon=5)
CONTENT = POLICY.to_bytes()
SEEN = {"day": 1, "stock": [5, 5]}
horizons = st.sampled_from([None, 3, 40])


@quick
@given(any_space, any_space, seeds, horizons, st.integers(1, 3), st.sampled_from(MODES))
def test_a_saved_policy_takes_the_same_legal_actions(observations, actions, seed, horizon, history, mode):
    policy = random_policy(observations, actions, seed, horizon, history, mode=mode, activation="relu")
    loaded = policy_from_bytes(policy.to_bytes())
    assert loaded.to_bytes() == policy.to_bytes()
    ours, theirs = policy.start(seed), loaded.start(seed)
    for observation in samples(observations, seed):
        action = ours.act(observation)
        assert actions.contains(action)
        np.testing.assert_equal(theirs.act(observation), action)


@quick
@given(any_space, any_space, seeds, horizons)
def test_the_three_ways_of_acting_agree(observations, actions, seed, horizon):
    policy, seen = random_policy(observations, actions, seed, horizon), samples(observations, seed)
    codec, episode = policy.inputs.actions, policy.start()
    singly = [codec.flatten(policy.act(observation, step=step)) for step, observation in enumerate(seen)]
    batch = concatenate(observations, seen, create_empty_array(observations, 3))
    assert np.array_equal([codec.flatten(episode.act(observation)) for observation in seen], singly)
    assert np.allclose(codec.flatten_batch(policy.act_batch(batch, step=[0, 1, 2])), singly, rtol=1e-6)


@quick
@given(st.integers(0, len(CONTENT) - 1))
def test_a_file_cut_short_is_refused(length):
    with pytest.raises(InputError, match="damaged"):
        policy_from_bytes(CONTENT[:length])


def test_a_changed_byte_never_gives_another_policy():
    for at in range(0, len(CONTENT), 3):
        with suppress(InputError):
            damaged = CONTENT[:at] + bytes([CONTENT[at] ^ 1 << at % 8]) + CONTENT[at + 1 :]
            assert policy_from_bytes(damaged).to_bytes() == CONTENT


@pytest.mark.parametrize(
    ("header", "arrays", "message"),
    [
        ({"version": FORMAT_VERSION + 1, "layers": "new"}, {}, "newer autodo.*Upgrade"),
        ({"format": "checkpoint"}, {}, "not a policy file"),
        ({"mode": "psychic"}, {}, "damaged"),
        ({"activation": "exec"}, {}, "damaged"),
        ({"layers": 1}, {}, "damaged"),
        ({}, {"bias1": np.full(3, np.nan)}, "damaged"),
        ({"mode": "sampled"}, {"spread": np.ones(2)}, "damaged"),
    ],
)
def test_parts_that_do_not_fit_are_refused(header, arrays, message):
    good_header, good_arrays = unpack(CONTENT)
    with pytest.raises(InputError, match=message):
        policy_from_bytes(pack(good_header | header, good_arrays | arrays))


def test_a_file_of_version_1_still_opens():
    header, arrays = unpack(CONTENT)
    del header["body"]
    assert policy_from_bytes(pack(header | {"version": 1}, arrays)).to_bytes() == CONTENT


def test_a_pickle_is_never_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    header, arrays = unpack(CONTENT)
    del arrays["spread"]
    inside = io.BytesIO(pack(header, arrays))
    with zipfile.ZipFile(inside, "a") as archive, archive.open("spread.npy", "w") as member:
        np.save(member, np.array([Marker()]), allow_pickle=True)
    for content in (inside.getvalue(), pickle.dumps(Marker())):
        with pytest.raises(InputError, match="not a policy file"):
            policy_from_bytes(content)
    assert not (tmp_path / "ran").exists()


def test_paths_that_cannot_be_used_are_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"Cannot read the policy file .*policy\.autodo"):
        load_policy(tmp_path)
    with pytest.raises(InputError, match="must be a path, not None"):
        load_policy(None)
    for path in (tmp_path / "file" / "policy.autodo", tmp_path, ""):
        with pytest.raises(InputError, match="Cannot write"):
            POLICY.save(path)
    assert os.listdir(tmp_path) == ["file"]


def test_a_home_folder_is_understood(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    POLICY.save("~/run/policy.autodo")
    assert load_policy("~/run").to_bytes() == (tmp_path / "run" / "policy.autodo").read_bytes()


@pytest.mark.parametrize(
    ("observation", "step", "message"),
    [
        (SEEN, None, "needs the step number"),
        (SEEN, 5, "step is 5.*from 0 to 4"),
        (SEEN, -1, "step is -1"),
        (SEEN, 1.5, "step must be a whole number"),
        ({"day": 1}, 0, r"observation\['stock'\] is missing"),
        ([1, 5, 5], 0, r"observation\['day'\] is missing"),
        (SEEN | {"day": 7}, 0, r"observation\['day'\] is 7; its values are 0 to 6"),
        (SEEN | {"day": "Monday"}, 0, r"observation\['day'\] must be numbers"),
        (SEEN | {"stock": [5]}, 0, r"observation\['stock'\] has shape \(1,\)"),
        (SEEN | {"stock": [5, None]}, 0, r"observation\['stock'\]\[1\] is nan"),
    ],
)
def test_bad_input_when_acting_is_named(observation, step, message):
    with pytest.raises(InputError, match=message):
        POLICY.act(observation, step=step)


def test_a_refused_observation_is_not_counted_as_a_step():
    episode = POLICY.start()
    with pytest.raises(InputError):
        episode.act(SEEN | {"day": 9})
    assert [episode.act(SEEN) for _ in range(5)] == [POLICY.act(SEEN, step=step) for step in range(5)]
    with pytest.raises(InputError, match="Start a new episode"):
        episode.act(SEEN)


def test_acting_imports_nothing_heavier_than_numpy(tmp_path):
    POLICY.save(tmp_path / "policy.autodo")
    code = f"""
import json, sys
before = set(sys.modules)
import autodo
autodo.load_policy(sys.argv[1]).act({SEEN}, step=0)
new = {{name.partition(".")[0] for name in set(sys.modules) - before if hasattr(sys.modules[name], "__file__")}}
print(json.dumps(sorted(new - sys.stdlib_module_names)))
"""
    assert json.loads(python("-c", code, tmp_path)) == ["autodo", "numpy"]
