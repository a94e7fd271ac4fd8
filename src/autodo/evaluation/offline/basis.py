"""The features of a situation and an action in which FQE is linear.

They are the last hidden layer of a network that predicts what follows a decision, so they are the same for every
candidate, and no search can tune them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from autodo.clock import Deadline
from autodo.evaluation.offline.survey import Survey
from autodo.learning.distributions import one_hot
from autodo.learning.networks import Network
from autodo.learning.regression import fit_network
from autodo.policy.network import forward
from autodo.storage import Array

_WIDTHS = (96, 128)


def _network(survey: Survey) -> Network:
    numbers = survey.train.records.inputs.numbers
    return Network((survey.sizes.features + survey.sizes.outputs, *_WIDTHS, 4 + numbers), "relu")


def _inputs(survey: Survey, features: Array, choices: Array) -> Array:
    return np.hstack([features, one_hot(survey.sizes, survey.standardised(choices))])


def _squared_error(outputs: Any, targets: Any, xp: Any) -> Any:
    errors = (outputs - targets) ** 2
    return errors[:, :4].mean(axis=1) + errors[:, 4:].mean(axis=1)


def learn_basis(survey: Survey, rng: np.random.Generator, updates: int, deadline: Deadline) -> Array:
    part, records, network = survey.sample, survey.train.records, _network(survey)
    features, numbers = survey.encode(survey.situations), records.inputs.numbers
    changes = (survey.encode(records.reached(part.decisions, survey.situations)) - features)[:, :numbers]
    outcomes = [
        records.rewards[part.decisions],
        records.terminated[part.decisions],
        *map(part.returns_to_go, (0.8, 0.97)),
    ]
    targets = np.column_stack([*outcomes, changes])
    targets = ((targets - targets.mean(axis=0)) / (targets.std(axis=0) + 1e-12)).astype(np.float32)
    inputs = _inputs(survey, features, survey.choices)
    return fit_network(network, _squared_error, inputs, targets, network.init(rng, 0.1), rng, updates, deadline)


@dataclass(frozen=True, eq=False)
class Basis:
    survey: Survey
    weights: Array

    def __call__(self, features: Array, choices: Array) -> Array:
        inputs = _inputs(self.survey, features, choices)
        hidden = forward(_network(self.survey).layers(self.weights)[:-1], "relu", inputs)
        return np.hstack([inputs, np.maximum(hidden, 0)])
