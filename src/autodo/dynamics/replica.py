"""A fitted model with all that it needs to stand in for the problem: where episodes start, and how they end."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from autodo.dynamics.model import Model, World
from autodo.policy.codec import Description
from autodo.policy.inputs import inputs_for
from autodo.problems.logs.records import Records
from autodo.storage import Array, pack, unpack

_MOST_STARTS, _MOST_NUMBERS = 8192, 2**19
# An episode in the model of a history that never ends.
_ENDLESS_LENGTH = 200


class Outline(NamedTuple):
    """`length` is an episode's at most. `reward_spread` and `worst_reward` are those of one step."""

    observation: Description
    action: Description
    horizon: int | None
    history: int
    discount: float
    length: int
    reward_spread: float
    worst_reward: float


@dataclass(frozen=True, eq=False)
class Replica:
    """`firsts` are real starts of episodes. `anywhere` are real decisions, with the `actions` taken at them."""

    model: Model
    outline: Outline
    firsts: World
    anywhere: World
    actions: Array

    @classmethod
    def of(cls, model: Model, records: Records, decisions: Array, rng: np.random.Generator) -> "Replica":
        endless, rewards = records.ending == "endless", records.rewards[decisions]
        outline = Outline(
            *(records.observation, records.action, records.inputs.horizon, records.history, records.discount),
            _ENDLESS_LENGTH if endless else records.length,
            float(rewards.std() or np.abs(rewards).max() or 1),
            float(rewards.min()),
        )
        most = min(_MOST_STARTS, _MOST_NUMBERS // (records.inputs.numbers + model.lags * len(model.remembered)))
        decisions = rng.permutation(decisions)
        firsts = decisions[records.steps[decisions] == 0]
        firsts, anywhere = (decisions if endless or not len(firsts) else firsts)[:most], decisions[:most]
        worlds = model.world_at(records, firsts), model.world_at(records, anywhere)
        return cls(model, outline, *worlds, records.actions[anywhere])

    def with_reward_of(self, other: "Replica") -> "Replica":
        """Both were fitted to the same decisions."""
        longer = max(self, other, key=lambda it: it.model.lags)
        return replace(longer, model=self.model.with_reward_of(other.model))

    def to_bytes(self) -> bytes:
        worlds = dict(zip(_WORLD_PARTS, (*self.firsts, *self.anywhere)))
        model = np.frombuffer(self.model.to_bytes(), np.uint8)
        return pack(self.outline._asdict(), {"model": model, "actions": self.actions, **worlds})

    @classmethod
    def from_bytes(cls, content: bytes) -> "Replica":
        header, arrays = unpack(content)
        outline, parts = Outline(**header), list[Any](arrays[name] for name in _WORLD_PARTS)
        inputs = inputs_for(outline.observation, outline.action, outline.horizon, outline.history)
        model = Model.from_bytes(arrays["model"].tobytes(), inputs)
        return cls(model, outline, World(*parts[:2]), World(*parts[2:]), arrays["actions"])


_WORLD_PARTS = ("first_situations", "first_memory", "situations", "memory")


def replica_from(contents: tuple[bytes, ...]) -> Replica:
    """From the transition's model, and the reward's if that is another."""
    transition, *reward = map(Replica.from_bytes, contents)
    return transition.with_reward_of(reward[0]) if reward else transition
