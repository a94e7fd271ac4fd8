"""Any online learner, put to work in a learnt model."""

from collections.abc import Callable

import numpy as np

from autodo.agents.modelled import ModelBased
from autodo.clock import Deadline
from autodo.dynamics.imagined import ModelTask
from autodo.dynamics.replica import Replica
from autodo.problems.reading import Reading
from autodo.storage import Array
from autodo.training import learner_for
from autodo.training.learner import Learner


def learner_in_model(
    agent: ModelBased,
    replica: Replica,
    rng: np.random.Generator,
    checkpoint: bytes | None,
    deadline: Deadline,
    like: Reading | None = None,
    supports: Callable[[Array, Array], Array] | None = None,
) -> Learner:
    """`like` is the real simulator's reading. `supports` says which actions a log has seen the like of."""
    learner = learner_for(agent.agent, ModelTask(replica, agent.plan()._replace(supports=supports), like), rng)
    if checkpoint:
        learner.restore(checkpoint)
    elif agent.starts_from == "practice":
        learner.imitate(replica.anywhere.situations, learner.actions.choices(replica.actions), deadline)
    return learner
