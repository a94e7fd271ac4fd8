import json
import time

import gymnasium
import pytest
from shortcuts import python, trained
from simulators import Sign

import autodo
from autodo import Simulator
from autodo.agents import CMAES

ACT = """
import autodo, json, sys
episode = autodo.load_policy(sys.argv[1]).start()
print([episode.act(observation).tolist() for observation in json.loads(sys.argv[2])])
"""


def test_a_new_process_takes_the_same_actions_on_raw_observations(tmp_path):
    policy = trained(Simulator("autodo/InvManagement-v1", history=2), 10_000, CMAES(depth=0))
    policy.save(tmp_path / "policy.autodo")
    env, episode, observations, actions = gymnasium.make("autodo/InvManagement-v1"), policy.start(), [], []
    observation, _ = env.reset(seed=0)
    for _ in range(30):
        observations.append(observation.tolist())
        actions.append(episode.act(observation).tolist())
        observation, *_ = env.step(actions[-1])
    assert len({tuple(action) for action in actions}) > 5
    assert json.loads(python("-c", ACT, tmp_path, json.dumps(observations))) == actions


class Stuck(CMAES):
    def population(self, mean, seed):
        time.sleep(3600)


@pytest.mark.parametrize(
    "agent", [CMAES(members=1024, episodes=1024, depth=0), Stuck()], ids=["huge generation", "stuck in one call"]
)
def test_a_trial_that_would_take_hours_does_not_break_the_time_limit(agent):
    started = time.monotonic()
    result = autodo.fit(Simulator(Sign, length=20), time_limit=6, workers=1, agents=[agent])
    assert time.monotonic() - started < 6 + 5
    assert result.policy.act([0.7], step=0) in (0, 1)
