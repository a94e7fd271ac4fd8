"""The errors that cross layers, and the checks that raise them."""

import math
import numbers
import os
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause and the remedy."""


class Diverged(ArithmeticError):
    """A learner's numbers stopped being finite: an ordinary outcome of a trial."""


class OutOfTime(Exception):
    """The deadline passed in the middle of an episode."""


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {bounds}, not {value!r}.")
    return int(value)


def positive_number(name: str, value: Any, most: float = math.inf) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and math.isfinite(value) and 0 < value <= most):
        bounds = "" if most == math.inf else f" and at most {most:g}"
        raise InputError(f"{name} must be a number above 0{bounds}, not {value!r}.")
    return float(value)


def as_list(given: Any) -> list[Any]:
    """For an argument that takes one thing or several."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def as_path(name: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be a path, not {value!r:.80}.")
    return Path(os.path.expanduser(value))


def describe(error: BaseException) -> str:
    """One line for an exception, with the deepest place in the user's own code that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    package = str(Path(__file__).parent)
    outside = [frame for frame in frames if not frame.filename.startswith(package)]
    own = [frame for frame in outside if "site-packages" not in frame.filename] or outside
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno}, in {own[-1].name})" if own else ""
    return f"{type(error).__name__}: {error}{place}"
