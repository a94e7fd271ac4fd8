import math
import random
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats
from shortcuts import trained
from simulators import Counter, Masked, Noise, Sign, Toy, sign_rule

import autodo
from autodo import Estimate, InputError, Simulator
from autodo.clock import Deadline
from autodo.evaluation.episodes import play
from autodo.evaluation.estimates import differences, estimate, judge
from autodo.evaluation.players import player_for
from autodo.problems.probe import probe


def test_the_interval_is_students():
    returns = np.array([1.0, 4.0, 2.0, 8.0, 3.0])
    assert estimate(returns) == pytest.approx((3.6, *stats.ttest_1samp(returns, 0).confidence_interval()))
    assert estimate(returns[:1]) == (1, -math.inf, math.inf)


def test_intervals_cover_the_truth_as_often_as_they_claim():
    scores = [autodo.evaluate(lambda _: 0, Noise, 12, seed) for seed in range(200)]
    assert 180 <= sum(score.low < 0 < score.high for score in scores) < 200


@pytest.mark.parametrize(
    ("low", "high", "episodes", "doubts", "word"),
    [
        (0.1, 2, 10, [], "improves"),
        (0.1, 2, 9, [], "cannot_tell"),
        (0.1, 2, 99, ["stale data"], "cannot_tell"),
        (0, 2, 99, [], "cannot_tell"),
        (-2, 0, 99, [], "keep_current"),
        (-2, -1, 9, [], "cannot_tell"),
    ],
)
def test_the_verdict_follows_the_gain(low, high, episodes, doubts, word):
    verdict = judge(Estimate((low + high) / 2, low, high), episodes, "current", doubts)
    assert verdict == word
    assert verdict.reasons


def test_rounding_error_is_not_a_gain():
    assert differences(np.array([0.1 + 0.2, 2e-9, 5]), np.array([0.3, 1e-9])).tolist() == [0, 1e-9]


def test_the_seed_alone_decides_the_episodes():
    first, again, other = (autodo.evaluate(lambda _: 0, Noise, 20, seed) for seed in (1, 1, 2))
    assert first == again != other


def test_the_callers_global_generators_are_left_alone():
    draws = []
    for between in (lambda: None, lambda: autodo.evaluate(sign_rule, Sign, 2)):
        np.random.seed(5)
        random.seed(5)
        between()
        draws.append((np.random.rand(), random.random()))
    assert draws[0] == draws[1]


def test_rewards_are_discounted():
    assert autodo.evaluate(lambda _: 1, Simulator(Counter, discount=0.5), 2).mean == 1.75


@pytest.mark.parametrize("episodes", [1, 9, 100])
def test_exactly_the_episodes_asked_for_are_played(episodes):
    calls = []
    autodo.evaluate(lambda observation: calls.append(observation) or 0, Toy, episodes)
    assert len(calls) == episodes


def test_a_rule_gets_the_step_mask_and_info_it_declares():
    steps = []

    def rule(observation, info, step, *, mask):
        assert np.array_equal(mask, info["action_mask"])
        steps.append(step)
        return 1

    assert autodo.evaluate(rule, Masked, 1).mean == 4
    assert steps == [0, 1, 2, 3]


def test_a_rule_gets_info_from_a_simulator_that_has_a_vector_form():
    def vector(num_envs):
        return gymnasium.vector.SyncVectorEnv([Masked] * num_envs)

    spec = gymnasium.envs.registration.EnvSpec("Masked-v0", entry_point=Masked, vector_entry_point=vector)
    by_info = autodo.evaluate(lambda _, info: 1 + info["action_mask"][2], spec, 100)
    by_mask = autodo.evaluate(lambda _, mask: 1 + mask[2], spec, 100)
    assert (by_info.mean, by_mask.mean) == pytest.approx((6, 6), abs=0.4)


class Diarist:
    """Plays 1 on an episode's first step only, which it knows from what it has observed."""

    def reset(self):
        self.entries = []

    def __call__(self, observation):
        return int(not self.entries)

    def observe(self, observation, action, next_observation, reward):
        self.entries.append((*observation, action, *next_observation, reward))


def test_a_rule_is_reset_and_told_each_outcome():
    rule = Diarist()
    assert autodo.evaluate(rule, Counter, 5) == (1, 1, 1)
    assert rule.entries == [(0, 1, 1, 1), (1, 0, 2, 0), (2, 0, 3, 0)]


def test_side_by_side_episodes_each_get_their_own_copy_of_a_rule():
    with closing(probe(Simulator(Counter), None)) as task:
        played = play(task, player_for("diarist", Diarist(), task), np.arange(5), Deadline(), False)
    assert played.returns.tolist() == [1] * 5


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda _: 1 / 0, r"rule '<lambda>' failed: ZeroDivisionError.*test_evaluate.py"),
        (lambda: 0, "failed: TypeError"),
        (lambda _: 2, "action is 2; the options are 0 to 1"),
        (lambda _: 0.5, "action is 0.5; the options"),
        (lambda _: None, "action is nan; it must be finite"),
        (lambda _: [0, 1], r"action has shape \(2,\)"),
        (Diarist, "takes a policy, a policy file or a function"),
        ("missing.autodo", "Cannot read the policy file"),
    ],
)
def test_a_faulty_rule_is_named(rule, message):
    with pytest.raises(InputError, match=message):
        autodo.evaluate(rule, Sign)


@pytest.mark.parametrize("options", [{"episodes": 0}, {"episodes": 1.5}, {"seed": -1}])
def test_bad_arguments_are_named(options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be a whole number"):
        autodo.evaluate(sign_rule, Sign, **options)


def test_a_policy_scores_as_its_file_and_as_its_act_method(tmp_path):
    policy = trained(Noise, 200)
    policy.save(tmp_path / "policy.autodo")
    assert len({autodo.evaluate(form, Noise, 40) for form in (policy, tmp_path, policy.act)}) == 1


def test_a_policy_for_another_problem_is_refused():
    policy = trained(Masked, 200)
    with pytest.raises(InputError, match="trained on other actions than Sign has"):
        autodo.evaluate(policy, Sign)
    with pytest.raises(InputError, match="needs action masks, and Sign gives none"):
        autodo.evaluate(policy, Simulator(Sign, action_space=spaces.Discrete(3)))
