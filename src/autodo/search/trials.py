"""A trial, what it is asked to do next, and what comes back. All are plain values."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from autodo.agents.domains import Settings
from autodo.storage import Array


class Order(NamedTuple):
    """One slice of training and its scoring.

    Its length is `units` of the run's time, or exactly `steps`. `pace` is the share of the learning rate at
    its start and end. `episodes` fixes the number of scoring episodes; `last` finishes the trial.
    `recheck` asks for the trial's best policy so far to be scored again, on more episodes.
    """

    units: float = 1.0
    steps: int | None = None
    pace: tuple[float, float] = (1.0, 1.0)
    episodes: int | None = None
    last: bool = False
    recheck: bool = False


@dataclass
class Trial:
    """Baselines are kept as trials too, with negative ids. `curve` holds the score after each slice.

    `moments` has, for each of those scores, the run's seconds, the trial's steps and the leader's score by then.
    `details` are plain facts about its best policy, which depend on the kind of problem.
    """

    id: int
    agent: str
    settings: Settings = field(default_factory=dict)
    seed: int = 0
    origin: str = ""
    status: str = "running"
    order: Order | None = None
    steps: int = 0
    seconds: float = 0.0
    curve: list[float] = field(default_factory=list)
    moments: list[list[float]] = field(default_factory=list)
    score: float | None = None
    to_cut: float | None = None
    error: str | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Trial":
        trial = cls(**fields)
        trial.order = trial.order and Order(*trial.order)
        return trial


class Outcome(NamedTuple):
    """`merits` has one entry a validation episode, and none if time ran out first. A rule has no `policy`."""

    merits: Array
    to_cut: float | None
    policy: bytes | None
    checkpoint: bytes | None = None
    steps: int = 0
    seconds: float = 0.0
    finished: bool = True
    rechecked: "Outcome | None" = None
    details: dict[str, Any] | None = None


class Failure(NamedTuple):
    """`kind` is "input" (the user must act), "diverged" (a retry would do the same), "error" or "lost"."""

    kind: str
    message: str
