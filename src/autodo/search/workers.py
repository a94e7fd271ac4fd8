"""From the `workers` argument to a pool."""

from typing import Any

from autodo.errors import whole_number
from autodo.problems.user_code import loaded_files, pickled
from autodo.search.cluster import ClusterPool
from autodo.search.host import Brought, SetUp
from autodo.search.local import LocalPool, usable_cores
from autodo.search.pool import Pool

MOST_WORKERS = 1024


def checked_workers(workers: Any) -> int | str:
    """A number of local processes, or a cluster's address."""
    if isinstance(workers, str):
        return workers
    return usable_cores() if workers is None else whole_number("workers", workers, most=MOST_WORKERS)


def set_up_for(workers: int | str, brought: Brought) -> SetUp:
    return SetUp(pickled(brought, with_packages=isinstance(workers, str)), loaded_files())


def pool_of(workers: int | str, set_up: SetUp) -> Pool:
    return ClusterPool(workers, set_up) if isinstance(workers, str) else LocalPool(workers, set_up)
