import itertools
import time
from contextlib import closing

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit
from shortcuts import quick_fit, reading_of, trained
from simulators import Counter, Sleepy, Toy

import autodo
from autodo import InputError, Simulator
from autodo.clock import Deadline
from autodo.evaluation.episodes import play
from autodo.evaluation.players import player_for
from autodo.problems.probe import probe
from autodo.problems.stream import Stream


class EndsByChance(Counter):
    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward, terminated or self.np_random.random() < 0.1, truncated, info


READINGS = {
    "common end": (Counter, 3, "horizon", None),
    "common longest end": (Simulator(EndsByChance, length=8), 8, "horizon", None),
    "chance ends only": (Simulator(EndsByChance, length=None), None, "cap", 1000),
    "given": (Simulator(Counter, length=None, horizon=7), 7, "horizon", 7),
    "given, beyond the registered cut": (Simulator("Pendulum-v1", horizon=300), 300, "horizon", 300),
    "denied": (Simulator(Counter, horizon=False), None, "cap", 1000),
    "wrapper's cut": (TimeLimit(Counter(length=None), 6), None, "cut", 6),
    "user's cut": (Simulator(Counter, length=None, max_episode_steps=6), None, "cut", 6),
    "registered cut": ("CartPole-v1", None, "cut", 500),
}


@pytest.mark.parametrize(("problem", "horizon", "ending", "limit"), READINGS.values(), ids=READINGS)
def test_how_endings_are_read(problem, horizon, ending, limit):
    reading = reading_of(problem)
    assert (reading.horizon, reading.ending) == (horizon, ending)
    assert limit is None or reading.limit == limit


def test_a_horizon_beyond_the_simulators_own_cut_is_refused():
    with pytest.raises(InputError, match="cuts its episodes at 6 steps, before horizon=9"):
        reading_of(Simulator(TimeLimit(Counter(length=None), 6), horizon=9))


def test_one_early_end_of_a_slow_simulator_is_not_taken_for_a_horizon(monkeypatch):
    steps, lengths = [], itertools.count(4)
    monkeypatch.setattr("autodo.problems.probe.now", lambda: 0.2 * len(steps))

    class Slow(Toy):
        def begin(self):
            self.length = next(lengths)

        def pay(self, action):
            steps.append(action)
            return 0.0

    assert reading_of(Simulator(Slow, max_episode_steps=50), time_limit=60).horizon is None


class LastStep(Toy):
    """Action 1 is right on the last step only, and nothing observed says when that is."""

    length = 3

    def pay(self, action):
        return float(action == (self.t == 2))


@pytest.mark.parametrize(
    ("settings", "best"),
    [({}, 3), ({"length": None, "horizon": 3}, 3), ({"horizon": False}, 2), ({"max_episode_steps": 3, "length": 0}, 2)],
    ids=["detected", "given", "denied", "cut"],
)
def test_the_step_is_an_input_only_where_the_task_ends(settings, best):
    problem = Simulator(LastStep, **settings)
    policy = trained(problem)
    assert policy.needs_step == (best == 3)
    assert autodo.evaluate(policy, problem, 4).mean == best


def test_a_simulator_that_never_ends_is_capped_and_the_time_limit_holds():
    started = time.monotonic()
    result = autodo.fit(Simulator(Toy, length=None), time_limit=6, workers=1, agents=["cmaes"])
    assert time.monotonic() - started < 6 + 5
    cap = result.summary["max_episode_steps"]
    assert result.summary["capped"]
    assert f"capped at {cap} steps" in result.summary["notes"][0]
    assert autodo.evaluate(result.policy, Simulator(Toy, length=None), 2).mean == cap


def test_when_no_episode_fits_the_error_names_the_time_needed():
    with pytest.raises(InputError, match=r"Not even one episode fits in time_limit=4.* at least \d{3,} seconds"):
        reading_of(Simulator(Sleepy, length=None, horizon=1000, seconds=0.02), time_limit=4)


def test_a_step_longer_than_the_time_limit_is_reported_in_time():
    started = time.monotonic()
    with pytest.raises(InputError, match="one episode needs more than 1 seconds"):
        autodo.fit(Simulator(Sleepy, seconds=3600), time_limit=1, workers=1)
    assert time.monotonic() - started < 1 + 7


def _counters(mode, kind=Counter, **settings):
    def vector(num_envs, **kwargs):
        return SyncVectorEnv([lambda: kind(**kwargs)] * num_envs, autoreset_mode=mode)

    return Simulator(EnvSpec("Counter-v0", entry_point=kind, vector_entry_point=mode and vector), **settings)


EVERY_MODE = pytest.mark.parametrize("mode", [None, *AutoresetMode], ids=lambda mode: mode.name if mode else "plain")


@EVERY_MODE
@pytest.mark.parametrize(
    ("settings", "terminates"),
    [({}, True), ({"length": None, "horizon": 3}, True), ({"length": None, "max_episode_steps": 3}, False)],
    ids=["own end", "horizon", "cut"],
)
def test_no_step_leads_from_one_episode_into_the_next(mode, settings, terminates):
    steps = set()
    with closing(probe(_counters(mode, **settings), None)) as task:
        assert task.reading.vector == bool(mode)
        stream = Stream(task, 4, np.random.default_rng(0), Deadline())
        for _ in range(12):
            before, step = stream.situations.copy(), stream.step(np.zeros((4, 1)))
            rows = np.column_stack([before[:, 0], step.reached[:, 0], step.terminated, step.ended])
            steps |= set(map(tuple, rows[step.valid].tolist()))
    assert steps == {(0, 1, False, False), (1, 2, False, False), (2, 3, terminates, True)}


@EVERY_MODE
def test_lanes_that_end_at_different_times_keep_their_own_step_numbers(mode):
    with closing(probe(_counters(mode, EndsByChance, length=None, max_episode_steps=9), None)) as task:
        stream = Stream(task, 6, np.random.default_rng(0), Deadline())
        reached = np.concatenate([stream.step(np.zeros((6, 1))).reached for _ in range(60)])
    assert np.array_equal(reached[:, 0], reached[:, -1])
    assert reached.max() == 9


@EVERY_MODE
def test_a_rule_observes_the_true_last_observation(mode):
    class Watcher:
        def __call__(self, observation):
            return 0

        def observe(self, before, action, after):
            assert after[0] == before[0] + 1

    assert quick_play(_counters(mode), Watcher()).steps == 4 * 3


def quick_play(simulator, rule, past_cut=False):
    with closing(probe(simulator, None)) as task:
        return play(task, player_for("rule", rule, task), np.arange(4), Deadline(), past_cut)


class Forest(Toy):
    """Regrows 20% a step. Action 0 waits, 1 takes the growth, and 2 takes everything."""

    action_space, length = spaces.Discrete(3), None

    def begin(self):
        self.stock = 1.0

    def see(self):
        return np.array([self.stock])

    def pay(self, action):
        grown = min(1.2 * self.stock, 2.0)
        self.stock = [grown, self.stock, 0.0][action]
        return grown - self.stock


def sustain(observation):
    return int(observation[0] > 1.3)


def empty_by_the_cut(observation, step):
    return 2 if step == 9 else sustain(observation)


def test_a_sustainable_rule_beats_one_that_empties_the_stock_by_the_cut():
    problem = TimeLimit(Forest(), 10)
    assert autodo.evaluate(empty_by_the_cut, problem, 2).mean > autodo.evaluate(sustain, problem, 2).mean
    result = quick_fit(problem, baselines={"empty": empty_by_the_cut, "sustain": sustain})
    assert result.baseline.name == "sustain"
    assert result.summary["horizon"] is None
    assert "horizon=10" in result.summary["notes"][0]
    assert autodo.evaluate(result.policy, Simulator(Forest, max_episode_steps=100), 2).mean > 15


def test_a_simulator_that_fails_past_its_cut_is_scored_up_to_it():
    problem = Simulator(TimeLimit(Toy(length=None), 5))
    assert quick_play(problem, lambda _: 1, past_cut=True).steps > 4 * 5

    class FiveDays(Toy):
        def pay(self, action):
            return [1, 2, 3, 4, 5][self.t]

    played = quick_play(Simulator(TimeLimit(FiveDays(length=None), 5)), lambda _: 1, past_cut=True)
    assert played.merits.tolist() == [15] * 4
