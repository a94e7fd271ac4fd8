"""A hash of a simulator's source and arguments, which tells whether a run folder belongs to it."""

import hashlib
import inspect
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from datetime import date, time, timedelta
from functools import partial
from numbers import Number
from pathlib import Path, PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from gymnasium import Space

from autodo.problems.randomness import GENERATORS
from autodo.problems.user_code import is_users_own

_PLAIN = (str, bytes, Number, range, date, time, timedelta, PurePath, np.generic, np.dtype, type(None))


def fingerprint(value: Any) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(value, {}):
        digest.update(piece if isinstance(piece, bytes) else piece.encode(errors="replace"))
        digest.update(b"\0")
    return digest.hexdigest()


def _pieces(value: Any, seen: dict[int, Any]) -> Iterator[str | bytes]:
    if isinstance(value, _PLAIN):
        yield repr(value)
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield from (f"{value.dtype}{value.shape}", value.tobytes())
    elif id(value) not in seen and not isinstance(value, GENERATORS):
        seen[id(value)] = value
        for part in _parts(value):
            yield from _pieces(part, seen)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [part for key in sorted(value, key=repr) for part in (key, value[key])]
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, list | tuple | deque | np.ndarray):
        return [len(value), *value]
    if isinstance(value, ModuleType):
        file = getattr(value, "__file__", None)
        return [Path(file).read_bytes() if file and is_users_own(value) else value.__name__]
    if isinstance(value, type | FunctionType):
        own = is_users_own(sys.modules.get(value.__module__))
        return [value.__qualname__, *(_definition(value) if own else [])]
    if isinstance(value, BuiltinFunctionType | np.ufunc):
        return [value.__name__]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType | staticmethod | classmethod):
        return [value.__func__, getattr(value, "__self__", None)]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, Space):
        # Its text leaves out the middle of long bounds.
        return [repr(value), *(getattr(value, name, None) for name in ("low", "high", "nvec", "spaces"))]
    if hasattr(value, "to_numpy"):
        return [np.asarray(value.to_numpy())]
    if type(value).__module__.startswith("scipy.stats") and hasattr(value, "kwds"):
        return [type(value.dist), value.args, value.kwds]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    # Other libraries' objects (loggers, clients) hold state that differs from one process to the next.
    home = type(value).__module__
    readable = is_users_own(sys.modules.get(home)) or home.startswith(("gym", "autodo", "types", "argparse"))
    slots = {name: getattr(value, name, None) for name in getattr(type(value), "__slots__", ())}
    attributes = {**slots, **getattr(value, "__dict__", {})} if readable else {}
    return [type(value), {key: part for key, part in attributes.items() if key not in _INCIDENTAL}]


_INCIDENTAL = {"_np_random", "_np_random_seed", "_cached_spec", "_abc_impl"}


def _definition(value: type | FunctionType) -> list[Any]:
    if isinstance(value, type):
        members = {
            name: member
            for name, member in vars(value).items()
            if name not in _INCIDENTAL and (not name.startswith("__") or isinstance(member, FunctionType))
        }
        return [value.__bases__, members]
    used = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
    cells = [cell.cell_contents for cell in value.__closure__ or () if "empty" not in repr(cell)]
    try:
        source: Any = inspect.getsource(value)
    except OSError:
        source = value.__code__
    return [source, value.__defaults__, value.__kwdefaults__, cells, used]


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))
