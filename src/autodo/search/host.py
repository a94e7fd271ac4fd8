"""A worker's side of the search: what it is sent once, and what it keeps between jobs."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from autodo.agents import Agent
from autodo.clock import watchdog
from autodo.errors import Diverged, InputError, describe
from autodo.evaluation.rules import Rule, declared
from autodo.problems.reading import Reading
from autodo.problems.task import Task
from autodo.problems.user_code import import_file_again
from autodo.search.journal import Journal
from autodo.search.trials import Failure


class Brought(NamedTuple):
    """Everything of the user's that workers need, sent to each of them once."""

    # By role: "train", and "test" if there is one.
    problems: dict[str, Any]
    rules: dict[str, Rule]
    agents: dict[str, Agent]


class Job(Protocol):
    """A plain value, the same for local and Ray workers."""

    def run(self, host: "Host") -> Any: ...


class Errand(ABC):
    """A job that must be done, once for each `key`, before a trial's own can be made."""

    key: str

    @abstractmethod
    def run(self, host: "Host") -> Any: ...

    @abstractmethod
    def deliver(self, journal: Journal, reply: Any) -> None:
        """Runs in the driver."""


class Host:
    """What a worker keeps between jobs."""

    brought: Brought

    def __init__(self) -> None:
        self._role = ""
        self._task: Task | None = None
        self._kept: dict[str, tuple[Any, Any]] = {}

    def run(self, job: Job) -> Any:
        try:
            return job.run(self)
        except InputError as error:
            return Failure("input", str(error))
        except Diverged as error:
            return Failure("diverged", f"Diverged: {error}.")
        except (Exception, SystemExit) as error:
            # The simulator may be in any state now.
            self.close()
            return Failure("error", describe(error))
        finally:
            watchdog.stop()

    def task(self, role: str, reading: Reading) -> Task:
        if self._task is None or role != self._role:
            self.close()
            self.hold(role, Task(self.brought.problems[role], reading))
        assert self._task
        return self._task

    def kept(self, slot: str, key: Any, build: Callable[[], Any]) -> Any:
        """What `build` gave for this key. A slot holds one thing, so that memory does not grow."""
        if slot not in self._kept or self._kept[slot][0] != key:
            self._kept.pop(slot, None)
            self._kept[slot] = key, build()
        return self._kept[slot][1]

    def hold(self, role: str, task: Task) -> None:
        self._role, self._task = role, task

    def close(self) -> None:
        task, self._task = self._task, None
        if task:
            task.close()

    @property
    def scores_plainly(self) -> bool:
        """A vector form has no `info` for each lane, and rules must meet the same episodes as policies."""
        return any("info" in declared(rule) for rule in self.brought.rules.values())


@dataclass(frozen=True)
class SetUp:
    brought: bytes
    files: dict[str, str]

    def run(self, host: Host) -> None:
        for name, path in self.files.items():
            import_file_again(name, path)
        host.brought = pickle.loads(self.brought)
