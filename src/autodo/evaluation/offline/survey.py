"""What is worked out once for a log, from its training part, and then serves every candidate alike."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from autodo.evaluation.offline.parts import Part
from autodo.evaluation.offline.table import Table, table_of
from autodo.learning.moments import Moments
from autodo.learning.networks import Sizes
from autodo.policy.bodies import Body
from autodo.policy.inputs import Scaling
from autodo.policy.policy import Policy
from autodo.storage import Array

# Of the numbers in the rows that are held in memory at once.
_MOST_FEATURES = 8_000_000


@dataclass(frozen=True, eq=False)
class Survey:
    train: Part

    @cached_property
    def sizes(self) -> Sizes:
        inputs = self.train.records.inputs
        return Sizes(inputs.features, inputs.actions.quantities, inputs.actions.heads)

    @cached_property
    def sample(self) -> Part:
        return self.train.at_most(self.most_rows(150_000))

    @cached_property
    def table(self) -> Table | None:
        return table_of(self.train.records)

    @cached_property
    def situations(self) -> Array:
        return self.train.records.situations(self.sample.decisions)

    @cached_property
    def choices(self) -> Array:
        records = self.train.records
        return records.inputs.actions.choices(records.actions[self.sample.decisions])

    @cached_property
    def scaling(self) -> Scaling:
        return Moments.of(self.train.records.inputs.raw_numbers(self.situations)).scaling()

    @cached_property
    def amounts(self) -> Scaling:
        """Standardises the quantities among choices."""
        return Moments.of(self.choices[:, : self.sizes.quantities]).scaling()

    def most_rows(self, wanted: int) -> int:
        return min(wanted, _MOST_FEATURES // self.sizes.features)

    def encode(self, situations: Array) -> Array:
        return self.train.records.inputs.encode(situations, self.scaling)

    def standardised(self, choices: Array) -> Array:
        count = self.sizes.quantities
        return np.hstack(
            [(choices[:, :count] - self.amounts.shift) * self.amounts.factor, choices[:, count:]], dtype=np.float32
        )

    def policy(self, body: Body, **details: Any) -> Policy:
        records = self.train.records
        return Policy(records.inputs, self.scaling, body, needs_mask=records.allowed is not None, **details)
