"""Ways to train and score that read no clock, and so give the same result on a loaded machine."""

import subprocess
import sys
from contextlib import closing

import numpy as np

import autodo
from autodo.agents import CMAES
from autodo.problems.probe import probe
from autodo.problems.simulator import as_simulator
from autodo.training import learner_for
from autodo.training.learner import Slice


class BriefCMAES(CMAES):
    stride = 1_000


def reading_of(problem, time_limit=None):
    with closing(probe(as_simulator(problem), time_limit)) as task:
        return task.reading


def trained(problem, steps=3_000, agent=None):
    """The policy of one agent, trained in this process."""
    agent = agent or CMAES()
    with closing(probe(as_simulator(problem), None)) as task:
        learner = learner_for(agent.configured(agent.settings()), task, np.random.default_rng(0))
        learner.train(Slice(steps=steps))
        return next(learner.policies())


def quick_fit(problem, **options):
    defaults = {"time_limit": None, "max_trials": 1, "workers": 1, "agents": [BriefCMAES(depth=0, members=16)]}
    return autodo.fit(problem, **defaults | options)


def python(*arguments, cwd=None, env=None):
    """What a new interpreter prints."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, env=env, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
