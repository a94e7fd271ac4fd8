import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector.utils import iterate
from shortcuts import reading_of

import autodo
from autodo import InputError, Simulator
from autodo.envs import BaseStock, EchelonBaseStock, InvManagementEnv, LostSalesEnv, OnlineKnapsackEnv

GOLDEN = Path(__file__).parents[3] / "shared" / "data" / "golden"
IDS = [f"autodo/{name}" for name in ("InvManagement-v0", "InvManagement-v1", "LostSales-v0", "OnlineKnapsack-v0")]
pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")
needs_traces = pytest.mark.skipif(not GOLDEN.is_dir(), reason="OR-Gym's recorded traces are not beside the repository")


def _recorded(name):
    episodes = json.loads((GOLDEN / f"{name}.json").read_text())["episodes"]
    assert episodes
    return episodes


def _replay(env, episode):
    first, _ = env.reset(seed=episode["seed"])
    observations, rewards, ends, cuts, _ = zip(*(env.step(action) for action in episode["actions"]))
    assert (list(rewards), list(ends), any(cuts)) == (episode["rewards"], episode["done"], False)
    return [first, *observations]


@needs_traces
@pytest.mark.parametrize("name", ["InvManagement-v0", "InvManagement-v1"])
def test_the_supply_chain_matches_or_gym_to_the_last_bit(name):
    for episode in _recorded(name):
        assert np.array_equal(_replay(gymnasium.make(f"autodo/{name}").unwrapped, episode), episode["observations"])


@needs_traces
def test_the_knapsack_matches_or_gym():
    optima = []
    for episode in _recorded("Knapsack-v3"):
        env = OnlineKnapsackEnv(**{name: episode[name] for name in ("weights", "values", "frequencies")})
        observations = _replay(env, episode)
        assert np.array_equal([seen["state"] for seen in observations], episode["observations"])
        assert np.array_equal([seen["action_mask"] for seen in observations], episode["action_masks"])
        optima.append(env.dynamics.optimal_value())
    assert optima[0] == pytest.approx(761.17, abs=0.005)


@pytest.mark.parametrize("name", IDS)
def test_gymnasium_accepts_it_and_its_vector_form_is_used(name):
    check_env(gymnasium.make(name).unwrapped, skip_render_check=True)
    reading = reading_of(Simulator(name, render_mode=None))
    assert reading.vector
    assert reading.horizon == {"InvManagement": 30, "LostSales": None, "OnlineKnapsack": 50}[name[7:-3]]


@pytest.mark.parametrize("name", IDS)
def test_plain_equals_batched(name):
    plain, batched = gymnasium.make(name), gymnasium.make_vec(name, 1)
    plain.action_space.seed(0)
    for seed in range(3):
        np.testing.assert_equal(
            plain.reset(seed=seed)[0], *iterate(batched.observation_space, batched.reset(seed=seed)[0])
        )
        outcome = [False]
        while not any(outcome[-2:]):
            action = plain.action_space.sample()
            (observation, *outcome, _), (batch, *outcomes, _) = plain.step(action), batched.step(np.array([action]))
            np.testing.assert_equal(observation, *iterate(batched.observation_space, batch))
            assert outcome == [part[0] for part in outcomes]


class _Recording:
    """A generator whose draws of demand can be replayed to one lane at a time."""

    def __init__(self, draws):
        self._draws = iter(draws)

    def poisson(self, mean, size):
        return np.reshape(next(self._draws), size)


@pytest.mark.parametrize("name", IDS[:3])
def test_lanes_do_not_affect_each_other(name):
    dynamics, rng = gymnasium.make(name).unwrapped.dynamics, np.random.default_rng(0)
    demands, actions = rng.integers(40, size=(30, 4)), rng.integers(120, size=(30, 4, *dynamics.action_space.shape))

    def rewards(lanes):
        state, draws = dynamics.start(len(lanes), None), _Recording(demands[:, lanes])
        return np.array([dynamics.step(state, action[lanes], draws)[0] for action in actions])

    assert np.array_equal(rewards([0, 1, 2, 3]), np.hstack([rewards([lane]) for lane in range(4)]))


def test_a_batched_lane_starts_afresh_on_the_step_after_its_end():
    env = gymnasium.make_vec("autodo/InvManagement-v0", 2, periods=2)
    first, _ = env.reset(seed=0)
    steps = [env.step(np.full((2, 3), 200)) for _ in range(5)]
    assert [step[2].all() for step in steps] == [False, True, False, False, True]
    assert np.array_equal(steps[2][0], first)
    assert not steps[2][1].any()


def test_a_step_after_the_end_is_an_error():
    env = InvManagementEnv(periods=1)
    env.reset(seed=0)
    env.step([0, 0, 0])
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0, 0, 0])


def test_a_chain_of_one_stage():
    costs = {"price": 3, "unit_costs": [2, 1], "penalties": [0.5, 0], "holding_costs": [0]}
    env = InvManagementEnv(initial_stock=[0], lead_times=[0], capacities=[4], mean_demand=100, **costs)
    env.reset(seed=0)
    unmet = np.random.RandomState(0).poisson(100) - 4
    assert env.step([9])[1] == (3 - 1) * 4 - 0.5 * unmet


def _stopping_in_time(rule):
    return lambda observation, step: rule(observation) * (step < np.array([30, 21, 10]))


@pytest.mark.parametrize(
    ("rule", "known"),
    [
        (lambda _: (0, 0, 0), -271.40),
        (lambda _: (17, 17, 0), 432.40),
        (EchelonBaseStock(), 451.65),
        (_stopping_in_time(EchelonBaseStock((96, 215, 420), caps=(22, 20, 18))), 528.36),
    ],
    ids=["never order", "constant", "base-stock", "capped base-stock that stops"],
)
def test_known_returns_of_the_supply_chain(rule, known):
    score = autodo.evaluate(rule, "autodo/InvManagement-v1", 1000)
    assert score.mean == pytest.approx(known, abs=score.high - score.low)


@pytest.mark.parametrize(
    ("lead_time", "penalty", "rule", "cost"),
    [(1, 4, BaseStock(12, cap=6), 4.065), (2, 9, BaseStock(19), 6.32), (4, 19, BaseStock(31, cap=6), 8.954)],
)
def test_known_long_run_costs_of_lost_sales(lead_time, penalty, rule, cost):
    problem = Simulator("autodo/LostSales-v0", lead_time=lead_time, penalty=penalty, max_episode_steps=2000)
    assert -autodo.evaluate(rule, problem, 64).mean / 2000 == pytest.approx(cost, rel=0.015)


def test_lost_sales_replays_a_history_and_says_so():
    env = LostSalesEnv(lead_time=1, penalty=1, demand_history=[3, 4, 5])
    env.reset(seed=0)
    unmet = [-env.step([0])[1] for _ in range(8)][2:]
    assert unmet in [[3, 4, 5] * 2, [4, 5, 3] * 2, [5, 3, 4] * 2]
    assert reading_of(Simulator("autodo/LostSales-v0", demand_history=[3, 4, 5])).replays_history
    assert not LostSalesEnv().replays_history


def test_the_knapsack_optimum_of_a_small_catalogue():
    env = OnlineKnapsackEnv(weights=[1, 1], values=[2, 10], capacity=1, offers=2)
    # Take a 10 at once; otherwise wait for the last offer, worth 6 on average.
    assert env.dynamics.optimal_value() == (10 + 6) / 2


@pytest.mark.parametrize(
    ("kind", "parameters", "message"),
    [
        (InvManagementEnv, {"lead_times": [1, 2]}, "lead_times must be a list of 3 whole numbers"),
        (InvManagementEnv, {"capacities": [1, 2.5, 3]}, r"capacities\[1\] is 2.5"),
        (LostSalesEnv, {"demand_history": [4, np.nan]}, r"demand_history\[1\] is nan"),
        (LostSalesEnv, {"lead_time": 0}, "lead_time must be a whole number"),
        (OnlineKnapsackEnv, {"weights": [1, 2]}, "values must be a list of 2"),
        (BaseStock, {"level": "high"}, "level must be a number"),
    ],
)
def test_bad_parameters_are_named(kind, parameters, message):
    with pytest.raises(InputError, match=message):
        kind(**parameters)
