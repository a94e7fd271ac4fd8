"""Worker processes on this machine. They never import the user's main script, so it needs no main guard."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any

from autodo.search.host import Host, Job
from autodo.search.pool import WORKER_ENVIRONMENT, Pool
from autodo.search.trials import Failure

_PR_SET_PDEATHSIG = 1
_CLOSING_SECONDS = 0.5
# The driver never writes to a guard's input, so it ends only when the driver does.
_GUARD = "import os, sys; os.read(0, 1); os.killpg(int(sys.argv[1]), 9)"


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        # A container's share of the machine, when it has one.
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, max(1, round(quota / period)))
    return cores


def use_compilation_cache() -> None:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", os.path.join(home, "autodo", "jax"))


class _Process:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        start = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve({theirs.fileno()})"
        with theirs:
            # What a simulator prints goes to standard error; its own session keeps Ctrl-C for the driver.
            self._process = subprocess.Popen(
                [sys.executable, "-c", start, *map(str, sys.path)],
                env=os.environ | WORKER_ENVIRONMENT,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,
                start_new_session=True,
            )
        # A process apart can end a worker that is stuck in C code, and the programs that its simulator started.
        self._guard = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _GUARD, str(self._process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def send(self, job: Job | None) -> None:
        # A worker that is starting, or is frozen, must not block the driver.
        threading.Thread(target=self._send, args=[job], daemon=True).start()

    def _send(self, job: Job | None) -> None:
        with suppress(OSError):
            self.connection.send(job)

    def receive(self) -> Any:
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_CLOSING_SECONDS)
            code = self._process.returncode or 0
            how = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"hung or exited (status {code})"
            return Failure("lost", f"The worker process {how}.")

    def stop(self, gently: bool) -> None:
        if gently:
            self.send(None)
            self.connection.poll(_CLOSING_SECONDS)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._guard.kill()
        self._guard.communicate()
        self._process.wait()
        self.connection.close()


class LocalPool(Pool):
    def _start_worker(self) -> _Process:
        return _Process()

    def _wait(self, workers: list[_Process], seconds: float) -> list[_Process]:
        ready = wait([worker.connection for worker in workers], seconds)
        return [worker for worker in workers if worker.connection in ready]


def serve(descriptor: int) -> None:
    """A worker's whole life."""
    if sys.platform == "linux":
        # A fork of the driver would hold the guard's input open.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    use_compilation_cache()
    connection, host = Connection(descriptor), Host()
    # The driver learns of our death when the connection closes, so no child of ours may hold it.
    os.set_inheritable(descriptor, False)
    os.register_at_fork(after_in_child=connection.close)
    with suppress(EOFError, OSError):
        while job := connection.recv():
            connection.send(host.run(job))
    host.close()
    sys.stdout.flush()
    os._exit(0)
