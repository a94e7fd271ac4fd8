"""Finding the user's own classes and functions, and sending them to other processes."""

import importlib
import importlib.util
import io
import marshal
import pickle
import sys
import sysconfig
from functools import reduce
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from autodo.errors import InputError, describe

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def is_users_own(module: ModuleType | None) -> bool:
    """Whether a module is neither installed nor part of Python or autodo."""
    if module is None or module.__name__ == "__main__":
        return True
    file = vars(module).get("__file__") or ""
    installed = "site-packages" in file or "dist-packages" in file or file.startswith(_STANDARD_LIBRARY)
    return file.endswith(".py") and not installed and module.__name__.partition(".")[0] != "autodo"


def load_named(reference: str) -> Any:
    """The object that "file.py:Name" or "module:Name" names."""
    home, _, name = reference.rpartition(":")
    if not home or not name:
        raise InputError(f"{reference!r} names no object. Write file.py:Name or module:Name.")
    module = load_module(home)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise InputError(f"{home} has no {name!r}. It defines: {', '.join(own) or 'nothing'}.") from None


def load_module(home: str) -> ModuleType:
    if home.endswith(".py") and not Path(home).is_file():
        raise InputError(f"There is no file {home}.")
    try:
        return _run_file(Path(home).resolve()) if home.endswith(".py") else importlib.import_module(home)
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load {home}: {describe(error)}") from error


def _run_file(path: Path) -> ModuleType:
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    # A name of its own keeps a file called, say, queue.py from replacing Python's.
    name = f"_autodo_file_{path.stem.replace('.', '_')}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        # Compiled afresh: cached bytecode would miss an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _loaded_modules() -> dict[str, ModuleType]:
    """Without those that wait to be loaded lazily, which any look at them would run."""
    return {name: module for name, module in list(sys.modules.items()) if type(module) is ModuleType}


def pickled(value: Any, with_packages: bool = False) -> bytes:
    """`value` with the user's single-file modules inside it, and their packages too if asked."""
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in _loaded_modules().items()
        if vars(module).get("__name__") == name and name not in registered
        if is_users_own(module) and (with_packages or not vars(module).get("__package__"))
    ]
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        return _dumps(value)
    except Exception:
        # A module that holds a lock or a connection cannot travel, but a worker can import it.
        pass
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    try:
        return _dumps(value)
    except Exception as error:
        raise _cannot_copy(error) from error


class _TracingPickler(cloudpickle.Pickler):
    """cloudpickle blanks file names, which an error from the user's own code should show."""

    def reducer_override(self, value: Any) -> Any:
        return (
            (marshal.loads, (marshal.dumps(value),)) if isinstance(value, CodeType) else super().reducer_override(value)
        )


def _dumps(value: Any) -> bytes:
    buffer = io.BytesIO()
    _TracingPickler(buffer).dump(value)
    return buffer.getvalue()


class Copier:
    """Makes independent copies of an object as it is now, closures included.

    Classes and plain functions are shared. Unpickling one by value would rebind the user's own class to a
    snapshot of its globals.
    """

    def __init__(self, value: Any) -> None:
        self._shared: list[Any] = []
        buffer = io.BytesIO()
        try:
            _SharingPickler(buffer, self._shared).dump(value)
        except Exception as error:
            raise _cannot_copy(error) from error
        self._content = buffer.getvalue()

    def __call__(self) -> Any:
        return _SharingUnpickler(io.BytesIO(self._content), self._shared).load()


class _SharingPickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, shared: list[Any]) -> None:
        super().__init__(file)
        self._shared = shared

    def persistent_id(self, value: Any) -> int | None:
        is_plain = isinstance(value, FunctionType) and not value.__closure__ and "<" not in value.__qualname__
        if is_plain or (isinstance(value, type) and value.__module__ != "builtins"):
            self._shared.append(value)
            return len(self._shared) - 1
        return None


class _SharingUnpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared: list[Any]) -> None:
        super().__init__(file)
        self._shared = shared

    def persistent_load(self, at: int) -> Any:
        return self._shared[at]


def _cannot_copy(error: Exception) -> InputError:
    return InputError(
        f"The simulator, a rule or an agent cannot be copied to a worker process ({error}). Pass a class "
        "or a function that builds it, and open files and connections inside that."
    )


def import_file_again(name: str, path: str) -> None:
    """In a worker, make a "file.py:Name" module importable under the name it has in the driver."""
    spec = importlib.util.spec_from_file_location(name, path)
    if spec and spec.loader and Path(path).is_file():
        spec.loader = importlib.util.LazyLoader(spec.loader)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


def loaded_files() -> dict[str, str]:
    return {
        name: str(module.__file__) for name, module in _loaded_modules().items() if name.startswith("_autodo_file_")
    }
