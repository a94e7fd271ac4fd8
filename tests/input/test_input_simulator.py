import random
import threading
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import simulators
from shortcuts import python, quick_fit, reading_of, trained
from simulators import Sign, Sleepy, Toy, sign_rule

import autodo
from autodo import InputError, Simulator
from autodo.clock import Deadline
from autodo.evaluation.episodes import play_waves
from autodo.evaluation.players import player_for
from autodo.problems.probe import probe
from autodo.problems.randomness import Purpose, generator
from autodo.problems.stream import Stream


class Discrete:
    """With `Box`, what the old `gym` package's spaces offer."""

    n, shape, dtype = 2, (), np.int64


class Box:
    low, high, shape, dtype = np.array([-1.0]), np.array([1.0]), (1,), np.float32


class OldGym:
    observation_space, action_space = Box(), Discrete()

    def __init__(self, last_info=None):
        self.last_info = last_info or {}

    def seed(self, seed):
        self.rng = np.random.RandomState(seed)

    def reset(self):
        self.t, self.cue = 0, self.rng.choice([-1.0, 1.0], 1)
        return self.cue

    def step(self, action):
        reward = action == (self.cue[0] > 0)
        self.t, self.cue = self.t + 1, self.rng.choice([-1.0, 1.0], 1)
        return self.cue, reward, self.t >= 4, self.last_info if self.t >= 4 else {}


def test_old_gym_style_works():
    assert autodo.evaluate(trained(OldGym), OldGym, episodes=20).mean == 4


def test_an_old_gym_time_limit_is_a_cut():
    assert reading_of(OldGym).horizon == 4
    cut = reading_of(Simulator(OldGym, last_info={"TimeLimit.truncated": True}))
    assert (cut.horizon, cut.ending, cut.limit) == (None, "cut", 4)


class InPlace(Sign):
    def see(self):
        array = vars(self).setdefault("array", np.zeros(1))
        array[:] = super().see()
        return array


def test_an_array_updated_in_place_gives_the_same_policy():
    reused, fresh = (trained(Simulator(kind, history=2), 1000).to_bytes() for kind in (InPlace, Sign))
    assert reused == fresh


MODULE_RNG = np.random.default_rng(0)


class Unseeded(Toy):
    """Never passes its seed on. Its one reward is a uniform draw, which identifies the episode."""

    def __init__(self, draw, when_built=None, when_reset=None):
        self.draw, self.when_reset = draw, when_reset
        if when_built:
            when_built(self)

    def reset(self, *, seed=None, options=None):
        if self.when_reset:
            self.when_reset(self)
        self.t = 0
        return self.see(), {}

    def step(self, action):
        return self.see(), MODULE_RNG.random() if self.draw is None else self.draw(self), True, False, {}


def _own(env):
    return env.np_random.random()


UNSEEDED = {
    "numpy global": (lambda env: np.random.rand(),),
    "python global": (lambda env: random.random(),),
    "global, fixed when built": (lambda env: np.random.rand(), lambda env: np.random.seed(0)),
    "global, fixed at reset": (lambda env: np.random.rand(), None, lambda env: np.random.seed(0)),
    "module generator": (None,),
    "attribute": (lambda env: env.rng.random(), lambda env: setattr(env, "rng", np.random.default_rng(0))),
    "np_random": (_own,),
    "np_random, fixed when built": (_own, lambda env: gymnasium.Env.reset(env, seed=0)),
    "np_random, fixed at reset": (_own, None, lambda env: gymnasium.Env.reset(env, seed=0)),
    "np_random, legacy": (
        lambda env: env.np_random.rand(),
        lambda env: setattr(env, "np_random", np.random.RandomState(0)),
    ),
}


@pytest.mark.parametrize("habits", UNSEEDED.values(), ids=UNSEEDED)
def test_episodes_differ_even_if_the_seed_is_ignored(habits):
    def fresh_task():
        return closing(probe(Simulator(lambda: Unseeded(*habits)), None))

    def test_returns():
        with fresh_task() as task:
            return play_waves(task, player_for("", lambda _: 0, task), generator(Purpose.TEST), 20, Deadline()).returns

    with fresh_task() as task:
        stream = Stream(task, 1, generator(Purpose.TRAINING), Deadline())
        training = [stream.step(np.zeros((1, 1))).rewards[0] for _ in range(60)]
    tested = test_returns()
    assert len({*training, *tested}) == 80
    assert np.array_equal(tested, test_returns()), "candidates must meet the same episodes"


SCRIPT = """
import gymnasium, numpy as np, autodo
print("started")
PRIZE = 3.0

class Mine(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        return 0, {}
    def step(self, action):
        return 0, PRIZE * action, True, False, {}

gymnasium.register("Mine-v0", entry_point="__main__:Mine")
agent = autodo.agents.CMAES(depth=0)
print(autodo.fit(%s, time_limit=None, max_trials=1, workers=1, agents=[type("Brief", (type(agent),), {"stride": 200})])
      .score.mean)
"""


def test_a_simulator_registered_in_a_script_without_a_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT % "'Mine-v0'")
    assert python(tmp_path / "script.py").split() == ["started", "3.0"]


def test_a_simulator_that_has_no_source_file_as_in_a_notebook():
    assert python("-c", SCRIPT % "Mine()").split() == ["started", "3.0"]


class Licensed(Sign):
    in_use = False

    def __init__(self, **settings):
        if Licensed.in_use:
            raise RuntimeError("the licence is in use")
        Licensed.in_use = True
        super().__init__(**settings)

    def close(self):
        Licensed.in_use = False


def test_a_simulator_of_which_only_one_may_exist():
    result = quick_fit(Licensed, test=Licensed)
    assert result.score.mean == 4
    assert "the licence is in use" in " ".join(result.summary["notes"])


def test_a_simulator_that_fails_its_check_is_closed():
    with pytest.raises(InputError, match="nan for observation"):
        autodo.evaluate(sign_rule, Simulator(Licensed, offset=np.nan))
    assert not Licensed.in_use


class SharedState(Toy):
    length, total = 5, [0]

    def begin(self):
        self.total[0] = 0

    def pay(self, action):
        self.total[0] += 1
        return self.total[0]


def test_copies_that_share_state_run_one_at_a_time():
    assert autodo.evaluate(lambda _: 0, SharedState, episodes=8) == (15, 15, 15)


class Meeting(Sleepy):
    """Once `barrier` is set, a step returns only if other copies are in theirs."""

    barrier = None

    def pay(self, action):
        if self.barrier:
            self.barrier.wait(timeout=10)
        return super().pay(action)


def test_a_waiting_simulator_is_stepped_concurrently(monkeypatch):
    with closing(probe(Simulator(Meeting), 20)) as task:
        assert task.reading.waits
        monkeypatch.setattr(Meeting, "barrier", threading.Barrier(8))
        actions = np.arange(8.0)[:, None] % 2
        step = Stream(task, 8, np.random.default_rng(0), Deadline()).step(actions)
    assert step.rewards.tolist() == [0, 1] * 4


class Drifting(Toy):
    """Pays for naming the direction of travel, which only two positions in a row reveal."""

    length = 6

    def begin(self):
        self.position, self.velocity = self.np_random.uniform(-10, 10), self.np_random.choice([-0.1, 0.1])

    def see(self):
        return np.array([self.position + self.t * self.velocity])

    def pay(self, action):
        return float(self.t > 0 and action == (self.velocity > 0))


def test_history_reveals_a_hidden_velocity(tmp_path):
    assert autodo.evaluate(trained(Drifting, 8_000), Drifting, 200).mean < 3.2
    trained(Simulator(Drifting, history=2), 8_000).save(tmp_path / "policy.autodo")
    policy = autodo.load_policy(tmp_path)
    assert autodo.evaluate(policy, Drifting, 200).mean > 4.7
    for velocity, direction in ((-0.1, 0), (0.1, 1)):
        episode = policy.start()
        assert [episode.act([1 + velocity * step]) for step in range(6)][1:] == [direction] * 5
    with pytest.raises(InputError, match=r"last 2 observations.*policy.start\(\)"):
        policy.act([1.0], step=0)


@pytest.mark.parametrize(
    "problem",
    [
        Sign,
        Sign(),
        lambda: Sign(),
        gymnasium.wrappers.RecordEpisodeStatistics(Sign()),
        "simulators:Sign",
        f"{simulators.__file__}:Sign",
        Path(f"{simulators.__file__}:Sign"),
    ],
    ids=["class", "instance", "factory", "wrapped", "module", "file", "path"],
)
def test_every_way_of_naming_a_simulator_gives_the_same_episodes(problem):
    assert autodo.evaluate(lambda _: 1, problem, 30) == autodo.evaluate(lambda _: 1, Simulator(Sign), 30)


def test_workers_build_a_file_that_imports_its_neighbour(tmp_path):
    (tmp_path / "shop_prices.py").write_text("PRICE = 7")
    source = "import shop_prices, simulators\ndef build(length): return simulators.Sign(length=length, scale=%s)"
    (tmp_path / "queue.py").write_text(source % "shop_prices.PRICE")
    assert quick_fit(Simulator(f"{tmp_path}/queue.py:build", length=2)).score.mean == 14


def test_changes_made_to_a_registered_instance_are_kept():
    env = gymnasium.make("CartPole-v1")
    assert Simulator(env).has_vector
    env.unwrapped.theta_threshold_radians = 0.0
    assert autodo.evaluate(lambda _: 0, env, 10).mean == 1


PRICE = 1.0


class Priced(Toy):
    def __init__(self):
        self.steps_taken = lambda: self.t

    def pay(self, action):
        return PRICE + self.steps_taken()


def test_copying_an_instance_leaves_it_and_its_class_alone(monkeypatch):
    env = Priced()
    assert autodo.evaluate(lambda _: 0, env, 2).mean == 1
    assert not hasattr(env, "t")
    monkeypatch.setitem(globals(), "PRICE", 2.0)
    assert autodo.evaluate(lambda _: 0, Priced, 2).mean == 2


class ThreeValues(Toy):
    def step(self, action):
        return self.see(), 0.0, True


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (ThreeValues, r"step\(\) must return \(observation, reward"),
        (Simulator(Toy, pay=lambda _: [1, 2]), r"reward must be one number, not \[1, 2\]"),
        (Simulator(Toy, pay=lambda _: 1 / 0), r"ZeroDivisionError.*test_input_simulator.py, line \d+"),
        (Simulator("CartPole-v1", colour="red"), "CartPole-v1 failed.*colour"),
        (lambda: None, "has no reset"),
        (lambda: gymnasium.make_vec("CartPole-v1"), "builds a vector environment"),
    ],
)
def test_a_faulty_simulator_is_told_what_to_change(problem, message):
    with pytest.raises(InputError, match=message):
        autodo.evaluate(lambda _: 0, problem)
