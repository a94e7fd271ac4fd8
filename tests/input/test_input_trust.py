import numpy as np
import pytest
from gymnasium import spaces
from shortcuts import BriefCMAES, quick_fit
from simulators import Noise, Sign, Sleepy, Toy, sign_rule

import autodo
from autodo import InputError, Simulator
from autodo.agents import PPO


class Glance(BriefCMAES):
    stride = 32


def test_pure_noise_is_no_improvement_after_fifty_trials():
    result = quick_fit(Simulator(Noise, length=20), max_trials=50, agents=[Glance(depth=0, members=4, episodes=1)])
    trials = result.leaderboard.drop_nulls("trial")
    assert trials.height == 50
    assert result.verdict != "improves"
    assert result.score.low < 0 < result.score.high


class Corridor(Toy):
    """Sutton and Barto's short corridor: three cells look alike, and the middle one swaps left and right."""

    def begin(self):
        self.cell = 0

    def step(self, action):
        self.cell = max(0, self.cell + (1 if action != (self.cell == 1) else -1))
        return self.see(), -1.0, self.cell == 3, False, {}


def test_a_policy_that_was_scored_as_random_ships_as_random(tmp_path):
    class BriefPPO(PPO):
        stride = 2_000

    problem = Simulator(Corridor, max_episode_steps=60)
    result = quick_fit(problem, agents=[BriefPPO(rollout=512)], out=tmp_path)
    assert result.score.mean > -15
    assert any(policy.mode == "sampled" for policy in result.policies)
    policy, env, returns = autodo.load_policy(tmp_path), Corridor(), []
    for seed in range(500):
        episode, (observation, _) = policy.start(seed), env.reset()
        while not env.step(episode.act(observation))[2] and episode.step < 60:
            pass
        returns.append(-episode.step)
    assert np.mean(returns) == pytest.approx(result.score.mean, abs=2)


class Insider(Sign):
    """Only `info` shows the cue."""

    def see(self):
        return 0 * super().see()

    def tell(self):
        return {"cue": self.cue}


def test_when_the_users_rule_wins_the_verdict_says_so():
    result = quick_fit(Insider, baselines={"tip-off": lambda _, info: int(info["cue"] > 0)})
    assert result.verdict == "keep_current"
    assert result.baseline == ("tip-off", (4, 4, 4))
    assert "Keep 'tip-off'" in result.reasons[0]
    assert result.score.mean == pytest.approx(2, abs=0.2)


def test_matching_the_users_rule_is_no_improvement():
    result = quick_fit(Sign, baselines={"current": sign_rule})
    assert (result.verdict, result.gain) == ("keep_current", (0, 0, 0))


def test_the_final_score_comes_from_the_test_simulator():
    result = quick_fit(Sign, test=Simulator(Sign, scale=10))
    assert result.leaderboard["score"].max() == 4
    assert result.score == (40, 40, 40)
    assert result.verdict == "improves"
    assert result.gain.mean == pytest.approx(20, abs=2)


def test_a_test_simulator_is_read_like_the_problem():
    problem = Simulator(Sign, length=None, horizon=2, discount=0.5)
    assert quick_fit(problem, test=Simulator(Sign, length=None, scale=10)).score.mean == 15


def test_a_test_simulator_must_have_the_same_spaces():
    with pytest.raises(InputError, match="test simulator's action space differs"):
        quick_fit(Sign, test=Simulator(Sign, action_space=spaces.Discrete(3)))


def test_replayed_history_gets_a_verdict_only_with_later_dates():
    replayed = Simulator(Sign, replays_history=True)
    result = quick_fit(replayed)
    assert result.gain.low > 0
    assert result.verdict == "cannot_tell"
    assert "Pass test=" in result.reasons[0]
    assert quick_fit(replayed, test=Simulator(Sign, replays_history=True, scale=2)).verdict == "improves"


def test_too_few_test_episodes_give_no_verdict():
    test = Simulator(Sleepy, length=4, seconds=0.3)
    result = autodo.fit(Sign, test=test, time_limit=12, max_trials=1, workers=1, agents=["cmaes"])
    assert result.summary["test_episodes"] < 10
    assert result.verdict == "cannot_tell"
