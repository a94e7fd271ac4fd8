"""Logs that keep a simulator's spaces: from `collect`, from Minari and from arrays."""

import json
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from log_samples import random_policy
from typer.testing import CliRunner

import autodo
from autodo import InputError, Log
from autodo.cli.options import app
from autodo.cli.problems import log_from, names_table


class Ladder(gymnasium.Env):
    """Climb by -1, 0 or 1 for four steps, and earn the height. Nobody may go below the ground."""

    observation_space = spaces.Dict({"height": spaces.Discrete(9), "wind": spaces.Box(0, 1, (2,))})
    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.height = self.steps = 0
        return self._look()

    def step(self, action):
        assert self.height + action >= 0
        self.height, self.steps = self.height + action, self.steps + 1
        observation, info = self._look()
        return observation, float(self.height), self.steps == 4, False, info

    def _look(self):
        observation = {"height": self.height, "wind": self.np_random.random(2, np.float32)}
        return observation, {"action_mask": np.array([self.height > 0, 1, 1], np.int8)}


def climb(observation):
    return 1


def test_a_log_holds_what_happened():
    log = autodo.collect(climb, autodo.Simulator(Ladder, discount=0.5), episodes=300, epsilon=0.3)
    records = log.records
    heights, moves = records.states[:, 0], records.actions[:, 0]
    assert (records.ending, records.length, records.discount, len(records)) == ("horizon", 4, 0.5, 1200)
    assert (heights[records.after] == heights[records.before] + moves).all()
    assert (records.rewards == heights[records.after]).all()
    assert (records.allowed[:, 0] == (heights > 0)).all()
    options = records.allowed[records.before].sum(axis=1)
    assert records.propensities == pytest.approx(0.7 * (moves == 1) + 0.3 / options)
    assert (moves == 1).mean() == pytest.approx((0.7 + 0.3 / options).mean(), abs=0.04)
    assert random_policy(log).act({"height": 0, "wind": [0, 1]}, step=0, mask=[1, 0, 0]) == -1
    prints = [autodo.collect(climb, Ladder, 20, seed=seed).fingerprint() for seed in (0, 0, 1)]
    assert prints[0] == prints[1] != prints[2]


def test_propensities_are_exact_or_absent():
    policy = random_policy(autodo.collect(climb, Ladder, 50), mode="sampled", spread=np.full(1, 3.0))
    records = autodo.collect(policy, Ladder, 1000, epsilon=0.2).records
    for move in (0, 1):
        assert ((records.actions[:, 0] == move) / records.propensities).mean() == pytest.approx(1, abs=0.1)
    rng = np.random.default_rng(0)
    assert autodo.collect(lambda _: rng.integers(2), Ladder, 50).records.propensities is None


def test_a_vector_form_keeps_final_states():
    cut = autodo.Simulator("CartPole-v1", max_episode_steps=20)
    records = autodo.collect(lambda _: 0, cut, episodes=200, epsilon=0.9).records
    last = records.starts[1:] - 1
    fallen = np.abs(records.states[records.after[last], 2]) > np.radians(12)
    assert (records.ending, records.length) == ("ends", 20)
    assert records.terminated[last].tolist() == fallen.tolist()
    assert 0 < fallen.mean() < 1


@pytest.mark.parametrize("history", [1, 2])
def test_a_policy_from_a_saved_table_plays_in_the_simulator(tmp_path, history):
    log = autodo.collect(climb, Ladder, 100, epsilon=0.5)
    options = log.save(tmp_path / "log.csv")
    assert log.read_alike(tmp_path / "log.csv").fingerprint() == log.fingerprint()
    table = Log.read(tmp_path / "log.csv", history=history, **options)
    assert table.records.returns().tolist() == log.records.returns().tolist()
    policy = random_policy(table, seed=1)

    class Through:
        def reset(self):
            self.episode = policy.start()

        def __call__(self, observation, mask):
            return self.episode.act([observation["height"], *observation["wind"]], mask=np.flatnonzero(mask) - 1)

    assert autodo.evaluate(policy, Ladder, 8) == autodo.evaluate(Through(), Ladder, 8)


@pytest.mark.parametrize("options", [{"epsilon": 1.5}, {"epsilon": "0.1"}, {"episodes": 0}, {"policy": 3}])
def test_bad_arguments(options):
    with pytest.raises(InputError, match=next(iter(options))):
        autodo.collect(**{"policy": climb, "simulator": Ladder} | options)


def test_the_command(tmp_path, capsys):
    out = str(tmp_path / "log.csv")
    words = ["collect", f"{__file__}:climb", "CartPole-v1", "--episodes", "30", "--out", out, "--json"]
    printed = json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)
    with pytest.raises(InputError, match="exists"):
        CliRunner().invoke(app, words, catch_exceptions=False)
    given = {"action": (), "ignore": ("propensity",), "horizon": "false", "discount": 1.0}
    assert names_table(out, {})
    assert not names_table("CartPole-v1", {"action": (), "horizon": "3"})
    log = log_from(out, given)
    assert (log.summary["logged_return"], log.records.propensities) == (printed["logged_return"], None)
    assert "30 episodes" in capsys.readouterr().err


def test_arrays():
    rng = np.random.default_rng(0)
    arrays = {
        "observations": rng.normal(size=(12, 2, 2)).astype(np.float32),
        "actions": rng.uniform(-1, 1, (12, 2)).astype(np.float32),
        "rewards": np.arange(12.0),
        "terminals": np.arange(12) == 4,
        "timeouts": np.arange(12) == 7,
    }
    log = Log.read(arrays)
    assert (log.records.lengths.tolist(), log.records.ending) == ([5, 3, 4], "ends")
    assert log.records.states.tolist() == arrays["observations"].reshape(12, 4).tolist()
    action = random_policy(log).act(arrays["observations"][0])
    assert (action.shape, action.dtype) == ((2,), np.float32)
    assert log.read_alike(arrays).fingerprint() == log.fingerprint()
    columns = {name: values[:, None] if values.ndim == 1 else values for name, values in arrays.items()}
    assert Log.read(columns).fingerprint() == log.fingerprint()


def test_minari(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    episodes = [
        minari.data_collector.EpisodeBuffer(
            observations=np.arange(length + 1.0, dtype=np.float32)[:, None],
            actions=np.full(length, 6),
            rewards=[1.0] * length,
            terminations=[False] * (length - 1) + [length == 2],
            truncations=[False] * (length - 1) + [length == 3],
        )
        for length in (2, 3)
    ]
    with warnings.catch_warnings(action="ignore"):
        both = {"observation_space": spaces.Box(0, 9, (1,)), "action_space": spaces.Discrete(2, start=5)}
        dataset = minari.create_dataset_from_buffers("own/steps-v0", episodes, **both)
    records = Log.read("own/steps-v0").records
    assert Log.read(dataset).fingerprint() == Log.read("own/steps-v0").fingerprint()
    assert records.states[records.after, 0].tolist() == [1, 2, 1, 2, 3]
    assert records.terminated.tolist() == [False, True, False, False, False]
    assert records.inputs.actions.values(records.actions) == [6] * 5
    assert names_table("own/steps-v0", {})
    with pytest.raises(InputError, match="minari download"):
        Log.read("own/other-v0")
