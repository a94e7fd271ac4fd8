"""The training loops: act in NumPy, and compile only the update."""

import numpy as np

from autodo.agents import Agent, OnPolicyAgent, PopulationAgent, ReplayAgent
from autodo.problems.task import Task
from autodo.training.evolution import EvolutionLearner
from autodo.training.learner import Learner
from autodo.training.on_policy import OnPolicyLearner
from autodo.training.replay import ReplayLearner


def learner_for(agent: Agent, task: Task, rng: np.random.Generator) -> Learner:
    if isinstance(agent, OnPolicyAgent):
        return OnPolicyLearner(agent, task, rng)
    if isinstance(agent, ReplayAgent):
        return ReplayLearner(agent, task, rng)
    assert isinstance(agent, PopulationAgent)
    return EvolutionLearner(agent, task, rng)
