"""Workers that can each be replaced alone. Local and Ray pools differ only in how a worker is called."""

import math
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from autodo.clock import now
from autodo.errors import InputError
from autodo.search.host import Host, Job, SetUp
from autodo.search.trials import Failure

# One thread a worker: the search is parallel across trials, and small networks gain nothing from more.
WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NPROC", "PJRT_NPROC"), "1"),
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
    "JAX_PLATFORMS": "cpu",
    "JAX_ENABLE_X64": "false",
    # Large scratch arrays are reused, not handed back to the kernel and faulted in again at every update.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}
_MOST_FAILED_STARTS = 3


class Worker(Protocol):
    def send(self, job: Job) -> None: ...

    def receive(self) -> Any:
        """The reply, or a `Failure` of kind "lost" if the worker has died."""

    def stop(self, gently: bool) -> None: ...


class Reply(NamedTuple):
    ticket: int
    value: Any


class _RollCall:
    def run(self, host: Host) -> None:
        pass


@dataclass
class _Seat:
    """A worker with no ticket that is not `idle` is being set up, or asked whether it is alive."""

    worker: Worker
    idle: bool = False
    ticket: int | None = None
    due: float = math.inf


class Pool(ABC):
    def __init__(self, size: int, set_up: SetUp) -> None:
        self.size, self._set_up = size, set_up
        self._seats: list[_Seat] = []
        self._queue: deque[tuple[int, Job, float]] = deque()
        self._tickets = self._failed_starts = 0
        self.has_started = False

    @abstractmethod
    def _start_worker(self) -> Worker: ...

    @abstractmethod
    def _wait(self, workers: list[Any], seconds: float) -> list[Any]:
        """Those that have a reply or have died, or at least the first of them."""

    @property
    def capacity(self) -> int:
        """How many jobs can be under way. A worker whose node is lost may never be replaced, and is not counted."""
        return max(1, sum(seat.idle or seat.ticket is not None for seat in self._seats))

    def fill(self) -> None:
        while len(self._seats) < self.size:
            self._seats.append(seat := _Seat(self._start_worker()))
            seat.worker.send(self._set_up)

    def shrink_to_one(self) -> None:
        """Keeps the worker that was used last, which may hold the only copy of the simulator."""
        self.size = 1
        for seat in self._seats[1:]:
            self._remove(seat)

    def submit(self, job: Job, timeout: float = math.inf) -> int:
        self._tickets += 1
        self._queue.append((self._tickets, job, timeout))
        self._dispatch()
        return self._tickets

    def collect(self, seconds: float) -> Reply | None:
        """The next reply; None after `seconds`, or sooner when a new worker has become free."""
        self.fill()
        # Longest at work first, so that none is passed over when replies come faster than they are taken.
        busy = [seat for seat in reversed(self._seats) if not seat.idle]
        wait = min([seconds, *(seat.due - now() for seat in busy)])
        answered = self._wait([seat.worker for seat in busy], max(0, wait))
        for seat in busy:
            if seat.worker in answered:
                return self._take(seat, seat.worker.receive())
            if now() > seat.due:
                return self._take(seat, Failure("lost", "The worker stopped answering and was replaced."))
        return None

    def cancel_all(self) -> None:
        self._queue.clear()
        for seat in [seat for seat in self._seats if seat.ticket is not None]:
            self._remove(seat)

    def stop_workers(self) -> None:
        """New ones start when there is work again."""
        for seat in self._seats[:]:
            self._remove(seat)

    def close(self) -> None:
        self.stop_workers()

    def _take(self, seat: _Seat, value: Any) -> Reply | None:
        ticket, lost = seat.ticket, isinstance(value, Failure) and value.kind == "lost"
        if lost:
            self._remove(seat)
            # Idle workers may have gone with it, and a job's one retry must not be spent on them.
            for other in [other for other in self._seats if other.idle and ticket is not None]:
                other.idle = False
                other.worker.send(_RollCall())
        else:
            seat.idle, seat.ticket, seat.due = True, None, math.inf
            self.has_started = True
        if ticket is None:
            self._failed_starts = self._failed_starts + 1 if lost else 0
            if isinstance(value, Failure) and (not lost or self._failed_starts >= _MOST_FAILED_STARTS * self.size):
                raise InputError(f"A worker could not load the problem, rules and agents. {value.message}")
        self._dispatch()
        return None if ticket is None else Reply(ticket, value)

    def _dispatch(self) -> None:
        for seat in [seat for seat in self._seats if seat.idle][: len(self._queue)]:
            seat.ticket, job, timeout = self._queue.popleft()
            seat.idle, seat.due = False, now() + timeout
            self._seats.sort(key=lambda other: other is not seat)
            seat.worker.send(job)

    def _remove(self, seat: _Seat) -> None:
        self._seats.remove(seat)
        seat.worker.stop(gently=seat.idle)
