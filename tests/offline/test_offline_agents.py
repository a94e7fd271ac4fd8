"""The contract that every offline agent keeps."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from log_shortcuts import fit_log, learner_on, table

import autodo
from autodo.agents import BC, FQI, OFFLINE
from autodo.learning import critics
from autodo.policy.files import policy_from_bytes
from autodo.training import gradient
from autodo.training.learner import Slice

QUICK = {"width": 32, "batch": 64, "learning_rate": 3e-3, "n_step": 1}
FOR_OPTIONS = ["iql", "cql", "bcq", "dqn"]
FOR_AMOUNTS = ["iql", "td3bc", "rebrac", "crr", "awac", "cql", "plas", "bcq", "bear", "td3"]
CASES = [(name, True) for name in FOR_OPTIONS] + [(name, False) for name in FOR_AMOUNTS]
BOLD = {"iql": {"sharpness": 5.0}, "td3bc": {"alpha": 10.0}, "cql": {"weight": 0.05}, "bear": {"tolerance": 0.3}}
BOLD["bcq"] = {"perturbation": 0.3}
# Binary CRR and the unconstrained TD3 and DQN have no such dial.
CONSERVATIVE = {
    **{"iql": {"sharpness": 0.0}, "td3bc": {"alpha": 0.0}, "rebrac": {"actor_penalty": 1e3}, "cql": {"weight": 50.0}},
    **{"crr": {"temperature": 1e6}, "awac": {"temperature": 1e6}, "plas": {"reach": 0.0}, "bear": {"tolerance": 0.0}},
    "bcq": {"threshold": 1.0, "perturbation": 0.0, "candidates": 1},
}
SIGNS = pl.DataFrame({"sign": [-1.0, 1.0]})


def quick(name, **settings):
    return OFFLINE[name](**QUICK | settings)


@cache
def paid_later(discrete, scale=1.0):
    """Pushing the way of the sign costs a little now and pays more a step later. Practice leans the other way."""
    rng, count = np.random.default_rng(0), 3000
    sign = rng.choice([-1.0, 1.0], count) + rng.normal(0, 0.01, count)
    push = (
        np.where(rng.random(count) < 0.7, -1, 1) * np.sign(sign)
        if discrete
        else rng.normal(-0.3 * sign, 0.3).clip(-1, 1)
    )
    rows = table(
        count,
        2,
        sign=np.column_stack([sign, push * sign]).ravel(),
        action=np.column_stack([push, rng.permutation(push)]).ravel(),
        reward=scale * np.column_stack([-0.2 * push * sign, push * sign]).ravel(),
    )
    return autodo.Log.read(rows, state="sign", horizon=2)


def first_push(policy):
    """The mean push along the sign, which is also 1.25 times the return."""
    return float(np.mean(policy.act_batch(SIGNS, step=0) * SIGNS["sign"].to_numpy()))


def test_every_registered_agent_is_under_contract():
    assert {*FOR_OPTIONS, *FOR_AMOUNTS, "bc", "fqi"} == set(OFFLINE)


@pytest.mark.parametrize(("name", "discrete"), CASES)
def test_it_beats_cloning_on_a_broad_log_from_a_poor_policy(name, discrete):
    log = paid_later(discrete)
    cloned = first_push(learner_on(log, quick("bc"), 400).policy())
    assert cloned == pytest.approx(-1 if discrete else -0.3, abs=0.06)
    assert first_push(learner_on(log, quick(name, **BOLD.get(name, {})), 1200).policy()) > cloned + 0.25


@pytest.mark.parametrize(("name", "discrete"), [case for case in CASES if case[0] in CONSERVATIVE])
def test_it_clones_at_full_conservatism(name, discrete):
    policy = learner_on(paid_later(discrete), quick(name, **CONSERVATIVE[name]), 1200).policy()
    assert first_push(policy) == pytest.approx(-1 if discrete else -0.3, abs=0.1)


@pytest.mark.parametrize(("name", "discrete"), [*CASES, ("bc", False)])
def test_it_repeats_continues_and_saves_without_compiling_again(name, discrete):
    log = paid_later(discrete)
    first = learner_on(log, quick(name), 32)
    programs = set(gradient._programs)
    assert learner_on(log, quick(name), 32).policy().to_bytes() == first.policy().to_bytes()
    other = learner_on(log, quick(name, learning_rate=1e-4), 32, seed=1)
    assert set(gradient._programs) == programs
    assert not np.array_equal(other.weights, first.weights)
    other.restore(first.checkpoint())
    assert np.array_equal(other.weights, first.weights)
    other.train(Slice(steps=16))
    assert other.steps == 48
    singly = [policy_from_bytes(first.policy().to_bytes()).act(seen, step=0) for seen in SIGNS.to_dicts()]
    assert singly == pytest.approx(first.policy().act_batch(SIGNS, step=0), abs=1e-5)


def test_the_units_of_the_reward_change_nothing():
    plain, large = (learner_on(paid_later(False, scale), quick("iql"), 200).policy() for scale in (1.0, 1e6))
    assert first_push(large) == pytest.approx(first_push(plain), abs=0.01)


@pytest.mark.parametrize(("terminal", "value"), [(False, 10), (True, 1)])
def test_a_cut_is_not_an_ending(terminal, value):
    # Reward 1 for ever is worth 1 / (1 - 0.9). One episode that ends keeps the rewards from being centred.
    rng, steps = np.random.default_rng(0), 1 if terminal else 5
    rows = table(400, steps, x=0.0, next_x=0.0, action=rng.uniform(-1, 1, 400 * steps), reward=1.0, done=terminal)
    ended = table(1, 2, x=5.0, next_x=5.0, action=0.0, reward=1.0, done=[False, True]).with_columns(
        episode=pl.lit(-1, int)
    )
    learner = learner_on(
        autodo.Log.read(pl.concat([rows, ended]), horizon=False), quick("td3", gamma=0.9, target_rate=0.05), 1200
    )
    batch = learner.experience.batch(np.array([10]), 1, 0.9)
    found = critics.cautious_value(learner.agent.critic(learner.sizes), learner.state["critics"]["twins"], *batch[:2])
    assert float(found[0]) * learner.experience.reward_scale(0.9) == pytest.approx(value, rel=0.15)


def test_absolute_error_ignores_stray_actions_that_pull_squared_error():
    rng = np.random.default_rng(0)
    orders = np.where(rng.random(2000) < 0.3, rng.uniform(0, 100, 2000), 10)
    log = autodo.Log.read(table(2000, 1, x=rng.normal(size=2000), action=orders, reward=0.0))
    absolute, squared = (
        learner_on(log, BC(loss=loss, **QUICK), 600).policy().act({"x": 0}) for loss in ("absolute", "squared")
    )
    assert (absolute, squared) == pytest.approx((10, 0.7 * 10 + 0.3 * 50), abs=3)


def test_cloning_the_best_episodes_copies_them_alone():
    assert first_push(learner_on(paid_later(True), BC(best_share=0.25, **QUICK), 400).policy()) == 1


@pytest.mark.parametrize("discrete", [True, False])
def test_fitted_q_iteration_on_trees_pays_now_for_more_later(discrete):
    assert first_push(fit_log(paid_later(discrete), agents=[FQI()], models="none").policy) > 0


@pytest.mark.parametrize(("problem", "agent"), [("CartPole-v1", "iql"), (paid_later, "ppo")])
def test_an_agent_for_another_kind_of_problem_is_refused(problem, agent):
    with pytest.raises(autodo.InputError, match=f"'{agent}' is not an agent for a"):
        autodo.fit(problem if isinstance(problem, str) else problem(True), agents=[agent])
