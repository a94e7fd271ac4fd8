"""Tables of past decisions on the command line: reading one, and `collect`, which writes one."""

from typing import Any


def names_table(problem: str, given: dict[str, Any]) -> bool:
    return bool(given["action"])


def log_from(problem: str, given: dict[str, Any]) -> Any:
    raise NotImplementedError
