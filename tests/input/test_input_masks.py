import numpy as np
import pytest
from gymnasium import spaces
from shortcuts import trained
from simulators import Masked, Toy

import autodo
from autodo import InputError, Simulator
from autodo.agents import CMAES, DQN, PPO


@pytest.mark.parametrize("agent", [CMAES(), PPO(rollout=256, learning_rate=5e-3), DQN()], ids=lambda agent: agent.name)
@pytest.mark.parametrize("via", ["info", "observation", "method"])
def test_every_mask_convention_is_obeyed_in_training_and_scoring(via, agent):
    problem = Simulator(Masked, via=via)
    best = autodo.evaluate(lambda _, mask: np.flatnonzero(mask)[-1], problem, 50)
    assert best.mean == pytest.approx(6, abs=0.5)
    assert autodo.evaluate(trained(problem, 5_000, agent), problem, 50) == best


@pytest.fixture(scope="module")
def policy():
    return trained(Masked)


def test_the_best_action_is_never_served_when_masked(policy):
    assert policy.act([0.0], step=0, mask=[1, 1, 1]) == 2
    assert policy.act([0.0], step=0, mask=[1, 1, 0]) == 1
    assert policy.start().act([0.0], mask=[True, False, False]) == 0
    assert policy.act_batch(np.zeros((3, 1)), step=0, mask=np.eye(3)).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (None, "trained with action masks: pass mask="),
        ([0, 0, 0], "allows no action"),
        ([1, 1], "must be 3 flags"),
        ([0, 1, 2], "must be 3 flags"),
        ([1, np.nan, 0], "must be 3 flags"),
        (["a", "b", "c"], "must be 3 flags"),
    ],
)
def test_a_missing_or_unusable_mask_is_an_error(policy, mask, message):
    with pytest.raises(InputError, match=message):
        policy.act([0.0], step=0, mask=mask)


def test_a_bad_mask_in_a_batch_is_an_error(policy):
    with pytest.raises(InputError, match="allows no action in row 1"):
        policy.act_batch(np.zeros((2, 1)), step=0, mask=[[1, 0, 0], [0, 0, 0]])
    with pytest.raises(InputError, match="3 flags of 0 or 1 in each of 2 rows"):
        policy.act_batch(np.zeros((2, 1)), step=0, mask=np.ones((3, 2)))


def test_a_mask_in_the_observation_needs_no_repeating():
    policy = trained(Simulator(Masked, via="observation"), 200)
    assert [policy.act({"action_mask": row, "level": [0.0]}, step=0) for row in np.eye(3)] == [0, 1, 2]


def test_each_part_of_an_action_has_its_own_mask():
    masks = (np.array([1, 0]), np.array([0, 1, 0]))
    settings = {"action_space": spaces.MultiDiscrete([2, 3]), "pay": sum, "tell": lambda: {"action_mask": masks}}
    problem = Simulator(Toy, **settings)
    policy = trained(problem, 200)
    assert autodo.evaluate(policy, problem, 4).mean == 1
    assert policy.act([0.0], mask=[0, 1, 1, 0, 0]).tolist() == [1, 0]
    with pytest.raises(InputError, match="allows no action"):
        policy.act([0.0], mask=([1, 1], [0, 0, 0]))


class Lapsing(Toy):
    """Gives the info `later` from step 2 on."""

    def tell(self):
        return {"action_mask": [1, 1]} if self.t < 2 else self.later


@pytest.mark.parametrize("later", [{}, {"action_mask": [0, 0]}], ids=["missing", "all false"])
def test_a_simulator_may_drop_its_mask_only_at_the_end(later):
    assert autodo.evaluate(lambda _: 1, Simulator(Lapsing, later=later, length=2), 2).mean == 2
    with pytest.raises(InputError, match="missing or allows no action after step 2"):
        autodo.evaluate(lambda _: 1, Simulator(Lapsing, later=later, length=3))
