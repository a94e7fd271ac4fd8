"""A table of past decisions, with how it was understood."""

from dataclasses import dataclass
from typing import Any

from autodo.problems.logs.records import Records


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """`summary` is plain JSON; its "notes" say in sentences what was understood and what was flagged."""

    name: str
    records: Records
    summary: dict[str, Any]
