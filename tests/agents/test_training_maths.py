import numpy as np
import pytest

from autodo.learning.moments import Moments
from autodo.learning.networks import Network
from autodo.policy.inputs import Scaling
from autodo.problems.stream import Transition
from autodo.training import memory
from autodo.training.on_policy import advantages_of


def test_advantage_sums_stop_at_an_ending():
    errors, ended = np.array([[1.0], [2.0], [4.0], [8.0]]), np.array([[False], [True], [False], [False]])
    assert advantages_of(errors, ended, 0.5).ravel().tolist() == [2, 2, 8, 8]


def test_running_moments_equal_those_of_all_rows():
    rows, moments = np.random.default_rng(0).normal(1e4, 3, (90, 2)), Moments(0, 0, 0)
    for part in np.split(rows, [1, 40]):
        moments = moments.including(part)
    np.testing.assert_allclose([moments.mean, moments.variance], [rows.mean(axis=0), rows.var(axis=0)])


def test_rescaling_inputs_keeps_a_networks_outputs():
    rng, network = np.random.default_rng(0), Network((2, 8, 1), "tanh")
    flat, rows = network.init(rng, 1.0), rng.normal(size=(5, 2))
    old, new = (Scaling(rng.normal(size=2), rng.uniform(0.5, 2, 2)) for _ in range(2))
    before = network(flat, (rows - old.shift) * old.factor)
    network.rescale(flat, old, new)
    np.testing.assert_allclose(network(flat, (rows - new.shift) * new.factor), before, atol=1e-5)


@pytest.mark.parametrize("capacity", [1000, 7])
@pytest.mark.parametrize("terminates", [True, False])
def test_n_step_returns_follow_one_episode_and_skip_resets(capacity, terminates, monkeypatch):
    monkeypatch.setattr(memory, "MOST_STEPS", capacity)
    store = memory.Memory(lanes=1, situation=1, choices=1, options=0)
    # A counter pays 1, 2, 4 and ends at 3. The call after that only resets it.
    for count in [0, 1, 2, 3] * 5:
        flags = [np.array([flag]) for flag in (terminates and count == 2, count == 2, count != 3)]
        step = Transition(np.array([[(count + 1) % 4]]), None, np.array([2.0**count]), *flags)
        store.add([(np.array([[count]]), np.zeros((1, 1)), step)])
    sample = store.sample(np.random.default_rng(0), 200, n_step=2, gamma=0.5)
    seen = set(zip(sample.situations[:, 0], sample.rewards, sample.discounts, sample.reached[:, 0]))
    assert seen == {(0, 2, 0.25, 2), (1, 4, 0 if terminates else 0.25, 3), (2, 4, 0 if terminates else 0.5, 3)}
