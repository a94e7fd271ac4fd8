"""One copy of a log for all the workers of a machine."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from autodo.errors import InputError
from autodo.problems.logs.records import Records

_WORTH_SHARING = 2**22


@dataclass(frozen=True)
class Shared:
    """`mapped` says where in the file at `path` each large array lies."""

    fields: dict[str, Any]
    mapped: dict[str, tuple[str, int, tuple[int, ...]]]
    path: str

    @cached_property
    def records(self) -> Records:
        fields = dict(self.fields)
        for name, (dtype, offset, shape) in self.mapped.items():
            fields[name] = np.asarray(np.memmap(self.path, dtype, "r", offset, shape))
        return Records(**fields)


@contextmanager
def shared(records: Records, on_cluster: bool) -> Iterator[Shared]:
    """The file has no name, so that not even a killed search leaves the user's data behind."""
    (fields, arrays), mapped = records.parts(), {}
    with tempfile.TemporaryFile() as file:
        path = Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")
        for name, array in arrays.items():
            if on_cluster or array.nbytes < _WORTH_SHARING or not path.exists():
                fields[name] = array
                continue
            mapped[name] = array.dtype.str, file.seek(-file.tell() % 64, os.SEEK_CUR), array.shape
            try:
                file.write(np.ascontiguousarray(array).data)
                file.flush()
            except OSError as error:
                raise InputError(
                    f"Cannot share the log through {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR."
                ) from error
        yield Shared(fields, mapped, str(path))
