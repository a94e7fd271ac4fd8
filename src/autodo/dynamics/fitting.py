"""From real decisions to a model to train in, with a measure of how far it can be trusted."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autodo.clock import Deadline
from autodo.dynamics.imagined import ModelLanes
from autodo.dynamics.quality import errors_of
from autodo.dynamics.regressors import Effort
from autodo.dynamics.replica import Replica
from autodo.dynamics.shaping import MOST_LABELS, fit_model
from autodo.errors import InputError
from autodo.policy.codec import Codec
from autodo.problems.logs.records import Records
from autodo.storage import Array

_MEMBERS = 4
_PASSES, _FEWEST_UPDATES, _MOST_UPDATES = 200, 512, 12_000
# Without a deadline to stop it, a fit gets a smaller share of those updates.
_UNTIMED_SHARE = 0.25
_PRACTICE_STEPS = 60_000


def why_no_model(observations: Codec, masked: bool) -> str | None:
    if masked:
        return "a model does not learn which actions are allowed"
    if (observations.high - observations.low + 1)[observations.kinds != "number"].sum() > MOST_LABELS:
        return f"its states have more than {MOST_LABELS} labels"
    return None


class Material(NamedTuple):
    """Decisions to fit to and to check on. `practice` draws actions as a log's did, which earned `logged`."""

    records: Records
    fitted: Array
    held: Array
    practice: Callable[[Array, None, np.random.Generator], Array] | None = None
    logged: float | None = None

    def quality(self, replica: Replica, rng: np.random.Generator) -> dict[str, Any]:
        found = {"rows": len(self.fitted), "memory": replica.model.lags}
        errors = errors_of(replica.model, self.records, self.held, rng)
        if self.practice is None:
            return found | errors
        return found | errors | {"practice_in_model": self._practice_in(replica, rng), "practice_logged": self.logged}

    def _practice_in(self, replica: Replica, rng: np.random.Generator) -> float:
        assert self.practice
        length, endless = replica.outline.length, self.records.ending == "endless"
        lanes = ModelLanes(replica, int(np.clip(_PRACTICE_STEPS // length, 32, 2048)), None)
        situations = lanes.begin(lanes.reset(rng.integers(2**31, size=1)).observations)
        weights, total = np.full(lanes.count, 1 / length if endless else 1.0), 0.0
        for _ in range(length):
            actions = self.practice(situations, None, rng)
            observations, _, rewards, terminated, _ = lanes.step(actions, situations[:, -1])
            situations, total = lanes.inputs.advance(situations, actions, observations), total + weights @ rewards
            weights *= ~terminated * (1 if endless else self.records.discount)
        return float(total / lanes.count)


def fit_replica(material: Material, kinds: tuple[str, str], rng: np.random.Generator, deadline: Deadline) -> Replica:
    records, fitted = material.records, material.fitted
    updates = min(_PASSES * len(fitted) / 256, _MOST_UPDATES) * (1 if deadline.left < np.inf else _UNTIMED_SHARE)
    model = fit_model(records, fitted, kinds, rng, Effort(_MEMBERS, int(max(updates, _FEWEST_UPDATES)), deadline))
    if model is None:
        reason = why_no_model(records.inputs.observations, records.allowed is not None)
        raise InputError(f"No model can be learnt: {reason or 'too few decisions show what followed them'}.")
    return Replica.of(model, records, fitted, rng)
