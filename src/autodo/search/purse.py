"""A call's real simulator steps, handed out job by job so that `max_steps` holds whatever becomes of a worker."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from autodo.problems.allowance import allowance
from autodo.search.host import Host, Job

_FEWEST_SLICES, _MOST_SLICES, _STEPS_A_SLICE = 6, 80, 2000


class Receipt(NamedTuple):
    reply: Any
    unspent: int


@dataclass(frozen=True)
class Paid:
    job: Job
    steps: int

    def run(self, host: Host) -> Receipt:
        allowance.left = self.steps
        reply = host.run(self.job)
        unspent, allowance.left = int(allowance.left), 0
        return Receipt(reply, unspent)


class Purse:
    """Steps are paid out in advance. A job that never answers has spent them all."""

    def __init__(self, total: float = math.inf) -> None:
        self.total = self.left = total
        # Put by for the final test.
        self.kept = 0.0
        # The steps in a unit of search, and the fewest with which a slice is worth starting.
        self.unit, self._least, self._for_search = math.inf, 0.0, math.inf

    @property
    def capped(self) -> bool:
        return self.total < math.inf

    @property
    def spare(self) -> float:
        return max(0.0, self.left - self.kept)

    @property
    def searched_share(self) -> float:
        return 1 - self.spare / self._for_search if self._least else 0.0

    @property
    def units_left(self) -> float:
        return self.spare / self.unit if self._least else math.inf

    @property
    def ends_search(self) -> bool:
        return self.spare < self._least

    def open_search(self, least: float) -> None:
        """Cut what is spare into slices. `least` is 0 where the search can go on without real steps."""
        if self.capped:
            self._least, self._for_search = least, max(self.spare, 1)
            self.unit = self._for_search / min(max(self.spare / _STEPS_A_SLICE, _FEWEST_SLICES), _MOST_SLICES)

    def pay(self, job: Job, steps: float) -> Job:
        if not self.capped:
            return job
        paid = math.ceil(steps) if steps + 1 <= self.spare else int(self.spare)
        self.left -= paid
        return Paid(job, paid)

    def settle(self, reply: Any) -> Any:
        if not isinstance(reply, Receipt):
            return reply
        self.left += reply.unspent
        return reply.reply
