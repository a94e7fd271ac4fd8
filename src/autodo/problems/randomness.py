"""Seeds that never overlap, and control of generators that a simulator does not seed itself."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
# Old simulators accept 31-bit seeds only.
SEED_LIMIT = 2**31


class Purpose(IntEnum):
    PROBE = 0
    TRAINING = 1
    VALIDATION = 2
    TEST = 3
    EVALUATION = 4
    SEARCH = 5


def generator(purpose: Purpose, *keys: int) -> np.random.Generator:
    return np.random.default_rng([purpose, len(keys), *keys])


def seed_globals(seed: int) -> None:
    np.random.seed(seed)
    random.seed(seed)


@contextmanager
def globals_restored() -> Iterator[None]:
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


class StrayGenerators:
    """Those held by a simulator, its helpers, class and module, but not an `np_random` it has `seeded`."""

    def __init__(self, simulator: Any, seeded: bool = True) -> None:
        self._homes = [home for home in _homes(simulator, 4, set()) if not (seeded and home[1] == "_np_random")]

    def reseed(self, seed: int) -> None:
        seed_globals(seed)
        for offset, (home, name) in enumerate(self._homes, 1):
            found, own_seed = home.get(name), (seed + offset * 0x9E3779B1) % 2**32
            if isinstance(found, np.random.Generator):
                found.bit_generator.state = type(found.bit_generator)(own_seed).state
            elif isinstance(found, np.random.RandomState | random.Random):
                found.seed(own_seed)


def _homes(holder: Any, depth: int, seen: set[int]) -> Iterator[tuple[Any, str]]:
    namespaces = [vars(holder), vars(type(holder))]
    if isinstance(step := getattr(type(holder), "step", None), FunctionType):
        namespaces.append(step.__globals__)
    for namespace in namespaces:
        for name, value in list(namespace.items()):
            if id(value) in seen:
                continue
            if isinstance(value, GENERATORS):
                seen.add(id(value))
                yield namespace, name
            elif depth and namespace is namespaces[0] and _is_helper(value):
                seen.add(id(value))
                yield from _homes(value, depth - 1, seen)


def _is_helper(value: Any) -> bool:
    return hasattr(value, "__dict__") and not isinstance(value, type | ModuleType | FunctionType)
