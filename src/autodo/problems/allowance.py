"""The real simulator steps that this process may still take."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from autodo.errors import OutOfTime


class OutOfSteps(OutOfTime):
    """Ends a slice or a wave of episodes just as a deadline does."""


class Allowance:
    """Unlimited until it is first set. Only simulators built after that are counted, so others lose no speed."""

    def __init__(self) -> None:
        self.left = math.inf
        # A simulator that waits is stepped from many threads.
        self._lock = threading.Lock()

    def counted(self, step: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def paid_step(action: Any) -> Any:
            with self._lock:
                if self.left < 1:
                    raise OutOfSteps
                self.left -= 1
            return step(action)

        return step if self.left == math.inf else paid_step

    @contextmanager
    def keeping(self, steps: float) -> Iterator[None]:
        """Put some steps by for what follows."""
        kept = min(max(steps, 0), self.left) if self.left < math.inf else 0
        self.left -= kept
        try:
            yield
        finally:
            self.left += kept


allowance = Allowance()
