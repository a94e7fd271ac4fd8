"""How kernels are compiled, and where the compiled code is kept."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.extending import overload_method

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without reference counts, which would cost more than their arithmetic.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER = _OPTIONS | {"no_cpython_wrapper": True}
_njit: Any = numba.njit


def _cache_folder() -> str | None:
    """Named after every kernel's source: Numba itself misses a change to a function called from another file."""
    package = Path(__file__).parent
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(package.glob("*.py")))).hexdigest()[:16]
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "autodo")
    for parent in (Path(os.environ.get("NUMBA_CACHE_DIR") or package / "__pycache__"), home):
        with suppress(OSError):
            (folder := parent / f"kernels-{digest}").mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return str(folder)
    return None


_CACHE = _cache_folder()


def kernel(function: Function) -> Function:
    """A function that Python calls. It may be made from an inner one."""
    usual = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    vars(numba.config)["CACHE_DIR"] = _CACHE
    try:
        return _njit(cache=_CACHE is not None, **_OPTIONS)(getattr(function, "py_func", function))
    finally:
        vars(numba.config)["CACHE_DIR"] = usual


def inner(function: Function) -> Function:
    """A function that only kernels call."""
    return _njit(**_INNER)(function)


def inlined(function: Function) -> Function:
    """An inner function so short that passing its arguments would cost more than running it."""
    return _njit(forceinline=True, **_INNER)(function)


def method(find: Callable[..., Any]) -> None:
    """Let kernels call a named tuple's method. `find` has its name and parameters, and gives the tuple's version."""
    options: dict[str, Any] = {"strict": False, "jit_options": _INNER | {"forceinline": True}}
    overload_method(numba.types.NamedTuple, find.__name__, **options)(find)
