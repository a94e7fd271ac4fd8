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
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER = _OPTIONS | {"no_cpython_wrapper": True}


def _cache_folder() -> str | None:
    """Named after every kernel's source: Numba itself misses a change to a function called from another file."""
    package = Path(__file__).parent
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(package.glob("*.py")))).hexdigest()[:16]
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "autodo")
    for parent in filter(None, (os.environ.get("NUMBA_CACHE_DIR"), package / "__pycache__", home)):
        with suppress(OSError):
            (folder := Path(parent, f"kernels-{digest}")).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return str(folder)
    return None


_CACHE = _cache_folder()


def kernel(function: Function) -> Function:
    """A function that Python calls."""
    usual = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    vars(numba.config)["CACHE_DIR"] = _CACHE
    try:
        return numba.njit(cache=_CACHE is not None, **_OPTIONS)(function)  # type: ignore[call-overload]
    finally:
        vars(numba.config)["CACHE_DIR"] = usual


def inner(function: Function) -> Function:
    """A function that only kernels call."""
    return numba.extending.register_jitable(**_INNER)(function)


def inlined(function: Function) -> Function:
    """An inner function so short that passing its arguments would cost more than running it."""
    return numba.extending.register_jitable(forceinline=True, **_INNER)(function)


def method(find: Callable[..., Any]) -> None:
    """Let kernels call a named tuple's method. `find` has its name and parameters, and gives the tuple's version."""
    options = _INNER | {"forceinline": True}
    overload_method(numba.types.NamedTuple, find.__name__, strict=False, jit_options=options)(find)
