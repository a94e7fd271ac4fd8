"""A way of acting under uncertainty, as plain data: what the offline phase leaves, and what a policy file holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autodo.storage import Array
from autodo.tabular.formulas import readable
from autodo.tabular.model import NO_ENTRIES, Entries, Model

if TYPE_CHECKING:
    from autodo.tabular.mind import Mind

# Each is a module of this package with a function `build`.
KINDS = ("index", "lookahead", "committee", "bamcp", "bfs3", "sboss")
_PLAIN_PLAN = {"strength": 1, "count_bonus": 0, "spread_bonus": 0}


class Knowledge(NamedTuple):
    """What an agent starts from: its prior, the transitions `seen` since, and those that it must have room for."""

    model: Model
    seen: Entries = NO_ENTRIES
    expected: Entries = NO_ENTRIES


class Turn(NamedTuple):
    """One decision's scores and flags, an entry an action, and the agent's own random stream."""

    scores: Array
    allowed: Array
    stream: Array

    @classmethod
    def among(cls, actions: int, seed: int = 0) -> "Turn":
        return cls(np.zeros(actions), np.ones(actions, np.bool_), np.array([seed], np.uint64))


@dataclass(frozen=True, eq=False)
class Strategy:
    kind: str
    settings: Mapping[str, Any]
    arrays: Mapping[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"{self.kind!r} is no kind of strategy")

    def mind(self, knowledge: Knowledge) -> "Mind":
        return import_module(f"autodo.tabular.{self.kind}").build(knowledge, **self.settings, **self.arrays)

    @property
    def effort(self) -> int:
        """About how many imagined steps a decision takes. It stands in for time where no clock may be read."""
        return int(self.settings.get("simulations", 1) * self.settings.get("depth", 1))

    @property
    def formula(self) -> str | None:
        """The formula whose highest value is played, if there is one, with whatever changes the plan behind X0."""
        if "formula" not in self.settings:
            return None
        changed = [
            f"{name} {self.settings[name]:g}" for name, it in _PLAIN_PLAN.items() if self.settings.get(name, it) != it
        ]
        plan = f", where X0 is planned with {', '.join(changed)}".replace("_", " ") if changed else ""
        return readable(self.settings["formula"]) + plan


def by_formula(formula: str, **settings: float) -> Strategy:
    return Strategy("index", {"formula": formula, **settings})


def constant(action: int) -> Strategy:
    return by_formula(f"ACTION {action} SUB ABS OPP")


RANDOM, GREEDY = by_formula("0"), by_formula("X0")
