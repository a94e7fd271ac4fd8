"""A pool whose one worker is this process, for tests and benchmarks that fit hundreds of tiny logs."""

from contextlib import contextmanager
from unittest.mock import patch

from autodo.search.host import Host
from autodo.search.pool import Pool


class _Worker:
    def __init__(self):
        self._host = Host()

    def send(self, job):
        self._job = job

    def receive(self):
        return self._host.run(self._job)

    def stop(self, gently):
        pass


class _Pool(Pool):
    def _start_worker(self):
        return _Worker()

    def _wait(self, workers, seconds):
        return workers


@contextmanager
def in_this_process():
    # The watchdog would end the whole process, and not just a worker.
    with patch("autodo.search.workers.LocalPool", _Pool), patch("autodo.clock.Watchdog.start"):
        yield
