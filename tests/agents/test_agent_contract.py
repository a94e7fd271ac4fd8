"""What every registered agent must do."""

import numpy as np
import pytest
from probe_tasks import FarPrize, MaskedBest, MatchTheSign, OneForEver, PaidLater, TwoParts, task_for, trained

from autodo import Simulator
from autodo.agents import DQN, PPO, REGISTRY, GradientAgent, OnPolicyAgent, PopulationAgent
from autodo.errors import Diverged
from autodo.learning import critics
from autodo.policy.files import policy_from_bytes
from autodo.problems.probe import probe
from autodo.training import gradient, learner_for
from autodo.training.learner import Slice

QUICK = {"width": 32, "learning_rate": 3e-3, "rollout": 256, "batch": 64, "exploration": 500.0, "warm_up": 200}
DISCRETE = ["ppo", "a2c", "dqn", "cmaes"]
GRADIENT = [name for name, kind in REGISTRY.items() if issubclass(kind, GradientAgent)]


def quick(name, **settings):
    known = REGISTRY[name]().settings()
    return REGISTRY[name](**{key: value for key, value in (QUICK | settings).items() if key in known})


def policy_of(learner):
    return next(learner.policies())


def start_value(learner):
    agent, sizes = learner.agent, learner.sizes
    features = learner.inputs.encode(learner.inputs.begin(np.ones((1, 1))), learner.seen.scaling())
    if isinstance(agent, OnPolicyAgent):
        return learner.values(features)[0]
    if isinstance(agent, DQN):
        return learner.actor(learner.weights, features).max() * learner.reward_scale
    value = critics.cautious_value(agent.critic(sizes), learner.state["critics"]["twins"], features, np.zeros((1, 1)))
    return float(value[0]) * learner.reward_scale


@pytest.mark.parametrize("name", REGISTRY)
def test_it_acts_on_what_it_sees(name):
    task = task_for(agent := quick(name), MatchTheSign)
    policy, env = policy_of(trained(agent, task, 3000)), task.envs[0].env
    assert env.push(policy.act([1.0])) > 0.7
    assert env.push(policy.act([-1.0])) < -0.7


@pytest.mark.parametrize("name", REGISTRY)
def test_it_pays_now_for_more_later(name):
    task = task_for(agent := quick(name), PaidLater)
    assert task.envs[0].env.push(policy_of(trained(agent, task, 5000)).act([1.0], step=0)) > 0.7


@pytest.mark.parametrize("name", GRADIENT)
@pytest.mark.parametrize(("ends", "value"), [(False, 10), (True, 1)])
def test_a_cut_is_not_an_ending(name, ends, value):
    # 1 / (1 - 0.9) = 10; taking the cut at 5 steps for an ending would give about 2.6.
    agent = quick(name, gamma=0.9, target_rate=0.05, temperature=1e-6, rollout=64)
    task = task_for(agent, OneForEver, max_episode_steps=5, ends=ends)
    assert start_value(trained(agent, task, 5000)) == pytest.approx(value, rel=0.06)


@pytest.mark.parametrize("name", DISCRETE)
def test_it_keeps_to_masks(name):
    learner = trained(quick(name), probe(Simulator(MaskedBest), None), 2000)
    assert policy_of(learner).act([1.0], mask=[1, 1, 0]) == 1


@pytest.mark.parametrize("name", DISCRETE)
def test_it_learns_an_action_of_several_parts(name):
    policy = policy_of(trained(quick(name, rollout=64), probe(Simulator(TwoParts), None), 5000))
    assert policy.act_batch([[1.0], [-1.0]]).tolist() == [[1, 1], [1, 0]]


@pytest.mark.parametrize("name", REGISTRY)
def test_the_same_seed_gives_the_same_policy(name):
    task = task_for(agent := quick(name), MatchTheSign)
    first, again, other = (policy_of(trained(agent, task, 600, seed)).to_bytes() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("name", REGISTRY)
def test_a_checkpoint_holds_everything(name):
    task = task_for(agent := quick(name), PaidLater)
    original, restored = trained(agent, task, 800), learner_for(agent, task, np.random.default_rng(5))
    restored.restore(original.checkpoint())
    assert restored.checkpoint() == original.checkpoint()
    if not isinstance(agent, PopulationAgent):
        for learner in (original, restored):
            learner.rng = np.random.default_rng(7)
            learner.train(Slice(steps=400))
        assert restored.checkpoint() == original.checkpoint()


@pytest.mark.parametrize("name", REGISTRY)
def test_its_policy_survives_saving_and_batching(name):
    policy = policy_of(trained(agent := quick(name), task_for(agent, MatchTheSign), 600))
    observations = np.linspace(-1, 1, 7)[:, None]
    singly = [policy_from_bytes(policy.to_bytes()).act(observation) for observation in observations]
    np.testing.assert_allclose(policy.act_batch(observations), singly, atol=1e-5)


@pytest.mark.parametrize("name", GRADIENT)
def test_new_rates_need_no_new_compilation(name, monkeypatch):
    task = task_for(quick(name), MatchTheSign)
    before = policy_of(trained(quick(name), task, 600)).to_bytes()
    monkeypatch.delattr(gradient, "_compile")
    assert policy_of(trained(quick(name, learning_rate=1e-4, gamma=0.9), task, 600)).to_bytes() != before


@pytest.mark.parametrize("name", ["dqn", "td3", "sac"])
def test_divergence_is_reported(name):
    agent = quick(name, learning_rate=1e30)
    with pytest.raises(Diverged), np.errstate(all="ignore"):
        trained(agent, task_for(agent, PaidLater), 2000)


@pytest.mark.parametrize(("hold", "finds_it"), [(1, False), (48, True)])
def test_held_noise_finds_a_prize_that_dithering_misses(hold, finds_it):
    # Dithering reaches 25 net steps of 30 about once in a million episodes.
    agent = quick("dqn", hold=hold, warm_up=10**6)
    learner = trained(agent, task_for(agent, FarPrize, max_episode_steps=30), 3000)
    assert learner.memory.latest("rewards", 3000).any() == finds_it


def test_an_incompatible_agent_says_why():
    assert "discrete" in DQN().unsuitable(probe(Simulator(MatchTheSign, discrete=False), None).actions)
    assert PPO().unsuitable(probe(Simulator(MatchTheSign), None).actions) is None
