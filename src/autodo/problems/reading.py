"""How a simulator was read: the facts that training, scoring and the search rely on."""

import math
from dataclasses import dataclass, field
from typing import Any

from autodo.policy.codec import Description

DEFAULT_CAP = 1000
MOST_LANES = 256
# Above this many seconds a step, learning much from few steps beats taking many.
SLOW_STEP = 5e-4


@dataclass(frozen=True)
class Reading:
    """Plain JSON, kept in the journal so that a continued run reads the problem the same way.

    Episodes stop at `limit`. `ending` says why: "horizon" (the task ends), "cut" (the simulator or the user
    truncates) or "cap" (autodo does). Costs are seconds, and stay 0 in a run that uses no clock.
    """

    observation: Description
    action: Description
    masked: bool
    horizon: int | None = None
    limit: int = DEFAULT_CAP
    ending: str = "cap"
    length: float = DEFAULT_CAP
    strict: bool = True
    vector: bool = False
    waits: bool = False
    single: str = ""
    replays_history: bool = False
    most_lanes: int = MOST_LANES
    start_seconds: float = 0.0
    step_seconds: float = 0.0
    batched_step_seconds: float = 0.0
    mean: list[float] = field(default_factory=list)
    variance: list[float] = field(default_factory=list)

    @property
    def slow(self) -> bool:
        return self.batched_step_seconds > SLOW_STEP

    @property
    def episode_steps(self) -> int:
        """Allows for a good policy lasting until the cut, however soon random actions fail."""
        return self.limit if self.ending == "cut" else self.horizon or math.ceil(self.length)

    @property
    def episode_seconds(self) -> float:
        return self.episode_steps * self.batched_step_seconds

    def summary(self, given: bool) -> dict[str, Any]:
        """`given` says that the user set `horizon`."""
        if self.horizon:
            source = "as you set" if given else "where its longest episodes terminate"
            ending = (
                f"The task ends after {self.horizon} steps, {source}, so policies see the step number. "
                "If it really goes on, set horizon=False."
            )
        elif self.ending == "cut":
            ending = (
                f"Episodes are cut at {self.limit} steps but the task goes on, so policies do not see the step "
                f"number and must also do well past the cut. If it really ends there, set horizon={self.limit}."
            )
        else:
            ending = (
                f"The task is read as having no fixed end, so episodes are capped at {self.limit} steps and policies "
                "do not see the step number. Set max_episode_steps to change the cap, or horizon for a real end."
            )
        flags = {
            f"One copy runs at a time, in one worker: {self.single}.": self.single,
            "The simulator mostly waits, so its copies are stepped concurrently.": self.waits,
            "It leaves its declared categories; a value outside them is read as a number.": not self.strict,
        }
        return {
            "horizon": self.horizon,
            "max_episode_steps": self.limit,
            "capped": self.ending == "cap",
            "masks": self.masked,
            "vectorised": self.vector,
            "step_seconds": self.step_seconds or None,
            "notes": [ending, *(note for note, holds in flags.items() if holds)],
        }
