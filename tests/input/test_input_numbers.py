import numpy as np
import pytest
from shortcuts import quick_fit, trained
from simulators import Sign, Toy

import autodo
from autodo import InputError, Simulator
from autodo.agents import CMAES, DQN, PPO


@pytest.mark.parametrize("agent", [CMAES(), PPO(rollout=256, learning_rate=5e-3), DQN()], ids=lambda agent: agent.name)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e6, 0), (1e-6, 0), (1, 1e4)])
def test_policy_quality_does_not_depend_on_units(agent, scale, offset):
    problem = Simulator(Sign, scale=scale, offset=offset)
    assert autodo.evaluate(trained(problem, agent=agent), problem, 50).mean / scale > 3.9


class Glitch(Toy):
    length, reading, reward, at = 600, 0.0, 0.0, 500

    def see(self):
        return np.array([self.reading if self.t == self.at else 0.0])

    def pay(self, action):
        return self.reward if self.t + 1 == self.at else 0.0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reading": np.nan}, r"nan for observation\[0\] at step 500"),
        ({"reading": -np.inf}, r"-inf for observation\[0\] at step 500"),
        ({"reward": np.inf}, "inf for the reward at step 500"),
        ({"reading": np.nan, "at": 0}, r"nan for observation\[0\] at reset"),
    ],
)
def test_a_reading_that_is_not_finite_is_named_with_its_step(settings, message):
    with pytest.raises(InputError, match=message):
        autodo.evaluate(lambda _: 0, Simulator(Glitch, **settings))


def test_finished_trials_outlive_a_bad_reading(tmp_path):
    class Breaks(Sign):
        def __init__(self, flag):
            self.flag = flag

        def begin(self):
            self.broken = self.flag.exists()

        def pay(self, action):
            return np.nan if self.broken and self.t == 2 else super().pay(action)

    def break_after_a_trial(progress):
        if progress.best is not None:
            flag.touch()

    flag, out = tmp_path / "broken", tmp_path / "run"
    with pytest.raises(InputError, match="nan for the reward at step 3"):
        quick_fit(Simulator(Breaks, flag=flag), max_trials=6, out=out, progress=break_after_a_trial)
    kept = autodo.load_run(out)
    assert kept.leaderboard.drop_nulls(["trial", "score"]).height >= 1
    assert autodo.evaluate(kept.policy, Sign, 50).mean > 3.5
