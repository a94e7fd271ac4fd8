"""How a call's time is shared out. Without a time limit, work is counted in steps and no clock is read."""

import math

from autodo.clock import now
from autodo.problems.reading import Reading

_SLICES_A_WORKER = 40
_VALIDATION_SHARE = 0.2
PATIENCE_WITHOUT_CLOCK = 60.0
TEST_EPISODES = 1024


class Schedule:
    def __init__(
        self, time_limit: float | None, started: float, reading: Reading, workers: int, test: Reading | None = None
    ) -> None:
        self.timed, self._reading = time_limit is not None, reading
        self.started = now()
        self.unit = self.end = self.search_end = math.inf
        self.patience = PATIENCE_WITHOUT_CLOCK
        if time_limit is not None:
            episode = reading.episode_seconds
            self.unit = max(min(max(time_limit / _SLICES_A_WORKER, 0.4), 30), min(2 * episode, time_limit / 6))
            tests = 1 if workers > 1 else 2
            test_episode = tests * (test or reading).episode_seconds
            ample = min(TEST_EPISODES * test_episode, 0.06 * time_limit)
            fewest = min(20 * test_episode, 0.25 * time_limit)
            self.end = started + time_limit
            self.search_end = self.end - max(ample, fewest) - 0.4
            slowest_call = 20 * reading.step_seconds + 5 * reading.start_seconds
            self.patience = min(max(time_limit / 5, 5), 60) + slowest_call

    @property
    def left(self) -> float:
        """Seconds of search left."""
        return self.search_end - now()

    @property
    def elapsed_share(self) -> float:
        return (now() - self.started) / max(self.search_end - self.started, 1e-9) if self.timed else 0.0

    def validation_steps(self, units: float) -> float:
        """What bounds validation in a run without a clock."""
        return math.inf if self.timed else min(max(units, 1), 4) * (100_000 if self._reading.vector else 4_000)

    def validation_seconds(self, units: float) -> float:
        return max(_VALIDATION_SHARE * min(max(units, 1), 4) * self.unit, 1.5 * self._reading.episode_seconds)
