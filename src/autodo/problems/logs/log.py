"""A table of past decisions, with how it was understood."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from autodo.problems.logs.endings import with_ending
from autodo.problems.logs.records import Records


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """`summary` is plain JSON; its "notes" say in sentences what was understood and what was flagged."""

    name: str
    records: Records
    summary: dict[str, Any]

    @classmethod
    def of(cls, name: str, records: Records, horizon: int | None, notes: list[str]) -> Self:
        records, ending = with_ending(records, horizon)
        return cls(name, records, {"notes": [*notes, ending]})

    def fingerprint(self) -> str:
        """A hash of the decisions and of how they were read."""
        plain, arrays = self.records.parts()
        digest = hashlib.sha256(json.dumps([plain, list(arrays)], sort_keys=True).encode())
        for array in arrays.values():
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
