"""Deadlines that long loops check as they go."""

import faulthandler
import math
import time

from autodo.errors import OutOfTime

now = time.monotonic


class Deadline:
    def __init__(self, seconds: float = math.inf) -> None:
        self.end = now() + seconds

    @property
    def left(self) -> float:
        return self.end - now()

    def check(self) -> None:
        moment = now()
        if moment > watchdog.next_feed:
            watchdog.feed()
        if moment > self.end:
            raise OutOfTime


class Watchdog:
    """Ends this process when no deadline has been checked for a long time, even if it is stuck in C code."""

    def __init__(self) -> None:
        self.next_feed = self._patience = math.inf

    def start(self, patience: float) -> None:
        self._patience = patience
        self.feed()

    def feed(self) -> None:
        faulthandler.dump_traceback_later(self._patience, exit=True, file=2)
        self.next_feed = now() + 1

    def stop(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        self.next_feed = math.inf


watchdog = Watchdog()
