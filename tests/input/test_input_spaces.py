import numpy as np
import pytest
from gymnasium import spaces
from shortcuts import trained
from simulators import Sign, Toy

import autodo
from autodo import InputError, Simulator
from autodo.agents import CMAES, DQN, PPO


class Shifted(Toy):
    observation_space = spaces.Discrete(4, start=10)
    action_space = spaces.Discrete(3, start=-1)

    def see(self):
        return int(self.np_random.integers(10, 14))

    def pay(self, action):
        return float(action == -1)


@pytest.mark.parametrize("agent", [CMAES(), PPO(rollout=256, learning_rate=5e-3), DQN()], ids=lambda agent: agent.name)
def test_discrete_spaces_keep_their_start(agent, tmp_path):
    policy = trained(Shifted, agent=agent)
    policy.save(tmp_path / "policy.autodo")
    for each in (policy, autodo.load_policy(tmp_path / "policy.autodo")):
        assert [each.act(observation) for observation in range(10, 14)] == [-1] * 4
    with pytest.raises(InputError, match="observation is 0; its values are 10 to 13"):
        policy.act(0)


class Structured(Toy):
    def see(self):
        self.observation_space.seed(int(self.np_random.integers(100)))
        return self.observation_space.sample()

    def pay(self, action):
        assert self.action_space.contains(action)
        return self.worth(action)


AMOUNT = spaces.Box(0, 10, (1,))
GRID = np.array([[1, 2], [0, 3]])
STRUCTURES = {
    "tuple action, 2-D observation": (
        spaces.Tuple([spaces.Discrete(3), AMOUNT]),
        spaces.Box(0, 1, (2, 2)),
        lambda action: (action[0] == 2) - abs(action[1][0] - 7) / 10,
    ),
    "dict action, tuple observation": (
        spaces.Dict(kind=spaces.Discrete(3), amount=AMOUNT),
        spaces.Tuple([spaces.Discrete(2), AMOUNT]),
        lambda action: (action["kind"] == 2) - abs(action["amount"][0] - 7) / 10,
    ),
    "2x2 MultiDiscrete": (spaces.MultiDiscrete([[2, 3], [3, 4]]), spaces.Discrete(1), lambda a: (a == GRID).mean()),
}


@pytest.mark.parametrize(("actions", "observations", "worth"), STRUCTURES.values(), ids=STRUCTURES)
def test_structured_spaces_train_and_keep_their_structure(actions, observations, worth):
    problem = Simulator(Structured, action_space=actions, observation_space=observations, worth=worth)
    policy = trained(problem, agent=PPO(rollout=256, learning_rate=5e-3))
    observations.seed(0)
    action = policy.act(observations.sample())
    assert type(action) is type(actions.sample())
    assert actions.contains(action)
    assert worth(action) > 0.85


class Indexed(Toy):
    action_space = spaces.Box(0, 4, (1,), np.int16)

    def pay(self, action):
        assert action.dtype == np.int16 and action[0] >= 0
        return [0, 1, 2, 9, 3][action[0]]


def test_an_integer_box_gets_rounded_clipped_and_typed_actions():
    action = trained(Indexed).act([0.0])
    assert (action.tolist(), action.dtype) == ([3], np.int16)
    worth = [autodo.evaluate(lambda _, raw=raw: raw, Indexed, episodes=2).mean for raw in (2.6, 99, -7)]
    assert worth == [9, 3, 0]


class Misdeclared(Sign):
    """Declares floats from -1 to 1, and gives a list of whole numbers near 50."""

    def see(self):
        return [int(50 + 10 * super().see()[0])]


def test_observations_beyond_their_declaration_are_converted_not_clipped():
    policy = trained(Misdeclared)
    assert [policy.act([seen], step=0) for seen in (42, 58)] == [0, 1]


def test_an_undeclared_category_is_accepted_once_the_simulator_has_shown_it():
    policy = trained(Simulator(Shifted, observation_space=spaces.Discrete(2, start=10)))
    assert policy.act(13) == -1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"observation_space": spaces.Text(5)}, "observation space is Text.*fixed size"),
        ({"action_space": spaces.Dict(queue=spaces.Sequence(AMOUNT))}, r"action\['queue'\] space"),
        ({"observation_space": spaces.Box(0, 255, (200, 200, 3), np.uint8)}, "120,000 numbers; the limit"),
        ({"action_space": spaces.Discrete(10**6)}, "1,000,000 options.*integer Box"),
        ({"observation_space": spaces.Box(0, 1, (2,))}, r"observation has shape \(1,\).*declares shape \(2,\)"),
        ({"observation_space": spaces.Dict(stock=AMOUNT)}, r"observation\['stock'\] is missing"),
        ({"action_space": None}, "has no action_space"),
    ],
)
def test_unusable_spaces_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        autodo.evaluate(lambda _: 0, Simulator(Toy, **settings))
