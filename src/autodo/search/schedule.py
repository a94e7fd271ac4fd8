"""How a call's time is shared out. Without a time limit, work is counted in steps and no clock is read."""

import math
from typing import NamedTuple

from autodo.clock import now
from autodo.search.purse import Purse
from autodo.search.trials import Order

_SLICES_A_WORKER = 40
_VALIDATION_SHARE = 0.2
PATIENCE_WITHOUT_CLOCK = 60.0


class Costs(NamedTuple):
    """Seconds: the least that scoring a candidate takes, the final test, and the longest call of the user's code.

    `purse` holds the real steps, where those are counted too.
    """

    scoring: float = 0.0
    testing: float = 0.0
    slowest_call: float = 0.0
    purse: Purse | None = None


def seconds_to_test(time_limit: float | None, workers: int, episode_seconds: float, episodes: int) -> float:
    """For a winner and a baseline: all the `episodes` if that takes little of the time, and 20 if it takes much."""
    limit, both = time_limit or 0, episode_seconds * (1 if workers > 1 else 2)
    return max(min(episodes * both, 0.06 * limit), min(20 * both, 0.25 * limit))


class Schedule:
    def __init__(self, time_limit: float | None, started: float, costs: Costs) -> None:
        self.timed, self.costs = time_limit is not None, costs
        self.started, self.purse = now(), costs.purse or Purse()
        self.unit = self.end = self.search_end = math.inf
        self.patience = PATIENCE_WITHOUT_CLOCK
        if time_limit is not None:
            self.unit = max(min(max(time_limit / _SLICES_A_WORKER, 0.4), 30), min(2 * costs.scoring, time_limit / 6))
            self.end = started + time_limit
            self.search_end = self.end - costs.testing - 0.4
            self.patience = min(max(time_limit / 5, 5), 60) + costs.slowest_call

    @property
    def left(self) -> float:
        """Seconds of search left."""
        return self.search_end - now()

    @property
    def elapsed_share(self) -> float:
        return max(self._time_share, self.purse.searched_share)

    @property
    def short_of_steps(self) -> bool:
        """Whether real steps are running out faster than time."""
        return self.purse.searched_share > self._time_share

    @property
    def _time_share(self) -> float:
        return (now() - self.started) / max(self.search_end - self.started, 1e-9) if self.timed else 0.0

    @property
    def baseline_seconds(self) -> float:
        """A baseline may run into the time kept for the test, since nothing can be said without one."""
        return max(self.left, (self.end - now()) / 2)

    def validation_seconds(self, units: float) -> float:
        return max(_VALIDATION_SHARE * min(max(units, 1), 4) * self.unit, 1.5 * self.costs.scoring)

    def length(self, order: Order, done: int, stride: int) -> tuple[float, float, tuple[float, float]]:
        """A slice's seconds, steps and pace. `stride` is the steps in a unit where there is no clock."""
        pace = order.pace
        if order.steps:
            # A trial that the time limit stopped goes on where it was, in its steps and its learning rate.
            done = min(done, order.steps)
            return math.inf, max(1, order.steps - done), (pace[0] + (pace[1] - pace[0]) * done / order.steps, pace[1])
        if not self.timed:
            return math.inf, order.units * stride, pace
        room = max(self.left / 2, self.left - self.validation_seconds(order.units))
        return min(order.units * self.unit, room), math.inf, pace

    def silence(self, seconds: float, units: float) -> float:
        """How long a worker may take over a slice of so many `seconds` before it counts as lost."""
        return 3 * (seconds + 2 * self.validation_seconds(units)) + 2 * self.patience
