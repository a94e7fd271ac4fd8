"""The ranges that settings are searched over."""

import math
import numbers
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodo.errors import InputError


class Domain(ABC):
    @abstractmethod
    def sample(self, rng: np.random.Generator) -> Any: ...

    @abstractmethod
    def bins(self, count: int) -> list[Any]:
        """The values that a discrete search visits, in order."""

    @abstractmethod
    def nearest(self, value: Any) -> Any: ...

    def __contains__(self, value: Any) -> bool:
        return bool(self.nearest(value) == value)


@dataclass(frozen=True)
class Uniform(Domain):
    low: float
    high: float

    def __post_init__(self) -> None:
        finite = all(isinstance(end, numbers.Real) and math.isfinite(end) for end in (self.low, self.high))
        if not finite or self.low >= self.high:
            raise InputError(f"{self} needs two finite numbers, the lower first.")

    def at(self, share: float) -> float:
        return self.low + share * (self.high - self.low)

    def sample(self, rng: np.random.Generator) -> float:
        return self.nearest(self.at(rng.random()))

    def bins(self, count: int) -> list[Any]:
        return [self.at((index + 0.5) / count) for index in range(count)]

    def nearest(self, value: Any) -> float:
        return float(min(max(value, self.low), self.high))


@dataclass(frozen=True)
class LogUniform(Uniform):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low <= 0:
            raise InputError(f"{self} needs a lower end above 0.")

    def at(self, share: float) -> float:
        return float(self.low * (self.high / self.low) ** share)


@dataclass(frozen=True, init=False)
class Choice(Domain):
    options: tuple[Any, ...]

    def __init__(self, *options: Any) -> None:
        if not options or not all(isinstance(option, str | int | float) for option in options):
            raise InputError("Choice needs one or more numbers or names, as in Choice(32, 64).")
        object.__setattr__(self, "options", tuple(dict.fromkeys(options)))

    def sample(self, rng: np.random.Generator) -> Any:
        return self.options[rng.integers(len(self.options))]

    def bins(self, count: int) -> list[Any]:
        return list(self.options)

    def nearest(self, value: Any) -> Any:
        if isinstance(value, str):
            return value if value in self.options else self.options[0]
        return min(self.options, key=lambda option: abs(option - value))


Space = dict[str, Domain]
Settings = dict[str, Any]
