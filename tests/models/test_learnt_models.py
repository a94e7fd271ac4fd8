from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from model_cases import LENGTH, Curve, Fragile, Shop, Tank, random_log, replica_of

import autodo
from autodo.agents import PPO
from autodo.agents.modelled import ModelBased
from autodo.clock import Deadline
from autodo.dynamics.env import ModelEnv
from autodo.dynamics.imagined import ModelTask, RolloutPlan
from autodo.dynamics.quality import errors_of
from autodo.dynamics.regressors import REGRESSORS
from autodo.problems.stream import Stream
from autodo.search.modelled.what_if import what_if
from autodo.training.learner import Slice
from autodo.training.modelled import learner_in_model


def rng():
    return np.random.default_rng(0)


@cache
def tank():
    return random_log(Tank, 400)


@cache
def curve():
    return random_log(Curve, 100, max_episode_steps=20).records


@cache
def of_curve(kind):
    return replica_of(curve(), kind, share=0.8)


def errors(replica, records):
    return errors_of(replica.model, records, np.arange(int(0.8 * len(records)), len(records)), rng())


def stream_of(replica, plan=None, lanes=500):
    return Stream(ModelTask(replica, plan), lanes, rng(), Deadline())


@pytest.mark.parametrize("kind", ["ensemble", "forest", "gp"])
def test_a_flexible_regressor_learns_curves_and_doubts_what_it_never_saw(kind):
    replica = of_curve(kind)
    found = errors(replica, curve())
    assert max(found["one_step_error"], found["multi_step_error"], found["reward_error"]) < 0.15
    near, far = (
        replica.model.step(replica.model.world_without_past(np.full((50, 1), level), 3), np.zeros((50, 1)), rng(), 0)
        for level in (0.5, 5.0)
    )
    assert far.doubt.mean() > 3 * near.doubt.mean()


def test_transition_and_reward_are_chosen_apart():
    # No straight line predicts a square of something symmetric.
    for mixed in (of_curve("gp").with_reward_of(of_curve("linear")), replica_of(curve(), "gp", "linear", 0.8)):
        found = errors(mixed, curve())
        assert found["one_step_error"] < 0.1
        assert found["reward_error"] == pytest.approx(1, abs=0.1)
    found = errors(of_curve("linear").with_reward_of(of_curve("gp")), curve())
    assert found["reward_error"] < 0.1 < 0.3 < found["one_step_error"]


def test_errors_are_shares_of_those_of_predicting_no_change():
    # Noise has variance 0.01 a step and the action 1/3, however many steps are taken.
    found = errors(replica_of(tank().records, share=0.8), tank().records)
    assert found["steps_ahead"] == LENGTH
    assert [found["one_step_error"], found["multi_step_error"]] == pytest.approx([0.17, 0.17], abs=0.04)


@pytest.mark.parametrize("kind", [kind for kind in REGRESSORS if kind != "ensemble"])
def test_states_stay_legal_and_copies_exact(kind):
    env = ModelEnv(replica_of(random_log(Shop, 50, max_episode_steps=30).records, kind))
    assert (env.observation_space, env.action_space) == (Shop.observation_space, Shop.action_space)
    state, repeats = env.reset(seed=0)[0], []
    for order in rng().integers(4, size=(400, 1)):
        reached = env.step(order)[0]
        assert reached in Shop.observation_space
        assert reached["ordered"] == order
        repeats.append(reached["weather"] == state["weather"])
        state = reached
    assert np.mean(repeats) == pytest.approx(0.8, abs=0.08)


@cache
def fragile():
    return replica_of(random_log(Fragile, 600, max_episode_steps=20).records)


def test_endings_are_learnt_as_chances():
    pouring, draining = (stream_of(fragile(), lanes=2000).step(np.full((2000, 1), it)) for it in (0.6, -0.6))
    assert pouring.terminated.mean() == pytest.approx(0.3, abs=0.07)
    assert draining.terminated.mean() < 0.03


def test_a_last_reward_is_learnt_without_the_final_state():
    records = tank().records
    last = records.terminated
    records = replace(records, after=np.where(last, -1, records.after), rewards=100.0 * last)
    stream = stream_of(replica_of(records))
    earned = [stream.step(np.zeros((500, 1))).rewards.mean() for _ in range(LENGTH)]
    assert earned == pytest.approx([0, 0, 0, 0, 100], abs=1)


def test_branches_start_at_real_decisions_and_are_cut_not_ended():
    stream = stream_of(replica_of(tank().records), RolloutPlan(branching=1.0, length=1))
    assert set(steps := stream.situations[:, -1].copy()) == set(range(LENGTH))
    step = stream.step(np.zeros((500, 1)))
    assert step.ended.all()
    assert (step.terminated == (steps == LENGTH - 1)).all()


def test_doubt_and_straying_are_charged_in_spreads_of_the_reward():
    replica, pouring = replica_of(tank().records), np.ones((500, 1))
    doubt = replica.model.step(replica.firsts, np.ones((400, 1)), rng(), 0).doubt
    plans = [
        RolloutPlan(),
        RolloutPlan(doubt_penalty=2.0),
        RolloutPlan(stray_penalty=3.0, supports=lambda situations, actions: actions[:, 0] < 0),
    ]
    plain, doubted, strayed = (stream_of(replica, plan).step(pouring).rewards for plan in plans)
    spread = tank().records.rewards.std()
    assert plain - strayed == pytest.approx(3 * spread)
    assert 0 < (plain - doubted).mean() == pytest.approx(2 * spread * (doubt - 1).clip(0).mean(), rel=0.25)


def test_a_stop_is_no_way_out_of_costs():
    step = stream_of(fragile(), RolloutPlan(doubt_limit=0.0)).step(np.zeros((500, 1)))
    assert step.terminated.all()
    # Staying costs 1 for each of at most 20 steps.
    assert (step.rewards < -20).all()


def test_an_online_learner_learns_the_real_task_in_a_model():
    agent = ModelBased(agent=PPO(width=32, depth=1, rollout=512))
    learner = learner_in_model(agent.configured(agent.settings()), replica_of(tank().records), rng(), None, Deadline())
    learner.train(Slice(steps=12_000))
    assert autodo.evaluate(next(learner.policies()), Tank, 300).mean == pytest.approx(10, abs=0.7)


@pytest.mark.filterwarnings("ignore:.*WARN")
def test_a_log_gives_a_gymnasium_environment():
    env = what_if(tank(), "linear")
    check_env(env, skip_render_check=True)
    env.reset(seed=0, options={"state": [2.0], "step": LENGTH - 1})
    level, reward, terminated, truncated, _ = env.step([-1.0])
    assert (level[0], reward, terminated, truncated) == (
        pytest.approx(1, abs=0.4),
        pytest.approx(2, abs=0.01),
        True,
        False,
    )
    (quality,) = env.quality
    assert quality["practice_in_model"] == pytest.approx(quality["practice_logged"], abs=1.5)
    for options in ({"state": [np.nan]}, {"state": [0.0], "step": LENGTH}, {"start": 1}):
        with pytest.raises(autodo.InputError):
            env.reset(options=options)


def test_a_tables_model_speaks_the_tables_terms():
    taps, steps = rng().choice(["open", "shut"], (100, 6)), np.tile(np.arange(6), 100)
    levels = (np.cumsum(taps == "open", axis=1) - (taps == "open") + rng().random((100, 1))).ravel()
    table = {"episode": np.arange(600) // 6, "step": steps, "level": levels, "tap": taps.ravel().tolist()}
    log = autodo.Log.read(table | {"reward": rng().random(600)}, action="tap", state="level", time="step")
    env = what_if(log, "linear")
    env.reset(seed=0, options={"state": {"level": 1.5}})
    assert env.step("open")[0] == {"level": pytest.approx(2.5, abs=0.01)}
    assert env.action_space.sample() in ("open", "shut")
