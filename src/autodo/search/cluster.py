"""Workers on an existing Ray cluster. Nothing here starts one, and no file system is shared."""

import logging
import platform
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from typing import Any, cast
from urllib.parse import urlsplit

import autodo
from autodo.errors import InputError
from autodo.search.host import Host, Job, SetUp
from autodo.search.local import use_compilation_cache
from autodo.search.pool import WORKER_ENVIRONMENT, Pool
from autodo.search.trials import Failure

_CONNECT_SECONDS = 5
_CHECK_SECONDS = 60
_MUST_MATCH = ("autodo", "gymnasium", "numpy", "jax", "optax", "cmaes")


class _ClusterHost(Host):
    def __init__(self) -> None:
        super().__init__()
        use_compilation_cache()


@contextmanager
def _while_connected() -> Iterator[None]:
    try:
        yield
    except ConnectionError as error:
        raise InputError(f"The Ray cluster was lost ({error}). Call fit on the same folder to go on.") from error


class _Actor:
    def __init__(self, ray: Any, actor: Any) -> None:
        self._ray, self._actor = ray, actor

    @_while_connected()
    def send(self, job: Job) -> None:
        self.call = self._actor.run.remote(job)

    @_while_connected()
    def receive(self) -> Any:
        try:
            return self._ray.get(self.call)
        except self._ray.exceptions.RayError as error:
            return Failure("lost", f"The worker or its node was lost: {str(error).strip().splitlines()[-1]}")

    def stop(self, gently: bool) -> None:
        with suppress(ConnectionError, self._ray.exceptions.RayError):
            if gently:
                self._ray.wait([self._actor.close.remote()], timeout=0.1)
            self._ray.kill(self._actor)


class ClusterPool(Pool):
    """One worker for each CPU of the cluster."""

    def __init__(self, address: str, set_up: SetUp) -> None:
        place = _host_and_port(address)
        try:
            import ray
        except ImportError:
            raise InputError("A cluster needs Ray: pip install 'autodo[ray]'.") from None
        try:
            # Ray would retry for minutes.
            socket.create_connection(place, _CONNECT_SECONDS).close()
        except OSError as error:
            raise InputError(f"No Ray cluster answers at {address} ({error}). Check the address and port.") from error
        self._ray, self._connected = ray, not ray.is_initialized()
        super().__init__(0, set_up)
        try:
            if self._connected:
                self._connect(address)
            nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
            nodes = self._checked(nodes)
            # Sent to the cluster once; each actor is handed the value that the reference stands for.
            self._set_up = cast(SetUp, ray.put(set_up))
        except BaseException as error:
            self.close()
            if isinstance(error, ConnectionError | RuntimeError | ValueError | ray.exceptions.RayError):
                raise InputError(f"Cannot use the Ray cluster at {address}: {error}") from error
            raise
        self.size = sum(int(node["Resources"]["CPU"]) for node in nodes)
        self._host = ray.remote(num_cpus=1, runtime_env={"env_vars": WORKER_ENVIRONMENT})(_ClusterHost)

    def _connect(self, address: str) -> None:
        connect = partial(self._ray.init, address, logging_level=logging.ERROR, log_to_driver=False)
        try:
            connect()
        except ConnectionAbortedError:
            # The head forks a server for each ray:// client, and now and then gRPC kills the fork.
            self._ray.shutdown()
            connect()

    def close(self) -> None:
        super().close()
        if self._connected:
            self._ray.shutdown()

    @_while_connected()
    def _start_worker(self) -> _Actor:
        return _Actor(self._ray, self._host.remote())

    @_while_connected()
    def _wait(self, workers: list[_Actor], seconds: float) -> list[_Actor]:
        ready, _ = self._ray.wait([worker.call for worker in workers], timeout=seconds)
        return [worker for worker in workers if worker.call in ready]

    def _checked(self, nodes: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The nodes that answer, which must have what this machine has. Ray lists a lost node for a while."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        packages, errors = _MUST_MATCH, self._ray.exceptions

        # Defined here so that it travels by value, to a node that may lack autodo.
        def installed() -> dict[str, str]:
            found = {"Python": platform.python_version()}
            for package in packages:
                with suppress(PackageNotFoundError):
                    found[package] = version(package)
            return found

        ask = self._ray.remote(num_cpus=0)(installed)
        places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
        calls = [ask.options(scheduling_strategy=place).remote() for place in places]
        ours, answered = installed() | {"autodo": autodo.__version__}, []
        for node, call in zip(nodes, calls):
            with suppress(errors.TaskUnschedulableError, errors.NodeDiedError):
                if difference := mismatch(ours, self._ray.get(call, timeout=_CHECK_SECONDS)):
                    raise InputError(f"node {node['NodeManagerAddress']} {difference}")
                answered.append(node)
        if not answered:
            raise InputError("it has no node with a CPU to work on.")
        return answered


def mismatch(ours: dict[str, str], theirs: dict[str, str]) -> str | None:
    """autodo must be the very same; for the rest, the first two numbers of the version."""
    for package, wanted in ours.items():
        digits = None if package == "autodo" else 2
        if package not in theirs:
            return f"lacks {package}. Install {package} {wanted} on every node."
        if theirs[package].split(".")[:digits] != wanted.split(".")[:digits]:
            return f"has {package} {theirs[package]}, but this machine has {wanted}. Install the same on both."
    return None


def _host_and_port(address: str) -> tuple[str, int]:
    """Ray would start a cluster of its own for an address such as "local"."""
    try:
        parts = urlsplit(address if "://" in address else f"ray://{address}")
        port = parts.port or (10001 if "://" in address else None)
    except ValueError:
        port = None
    if not port or parts.scheme != "ray" or not parts.hostname:
        raise InputError(f"workers must be a number, ray://host:port or host:port, not {address!r}.")
    return parts.hostname, port
