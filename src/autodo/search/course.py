"""What one kind of problem gives the search that all kinds share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from autodo.agents import Agent
from autodo.agents.domains import Settings
from autodo.clock import Deadline
from autodo.errors import InputError
from autodo.policy.actions import Actions
from autodo.policy.policy import Policy
from autodo.search.host import Brought, Host, Job
from autodo.search.journal import Journal
from autodo.search.ledger import Entrants, Ledger
from autodo.search.pool import Pool
from autodo.search.schedule import Costs
from autodo.search.trials import Outcome, Trial
from autodo.storage import Array

if TYPE_CHECKING:
    from autodo.search.strategy import Field


@dataclass
class Call:
    """One call of `fit`. `end` is when it must be over, by `clock.now`; `tick` reports progress."""

    journal: Journal
    ledger: Ledger
    pool: Pool
    time_limit: float | None
    end: float
    seed: int
    tick: Callable[[], None]


class Sample(NamedTuple):
    """Decisions as they are met, with one whole episode first. In a log, `actions` and `rewards` are practice's."""

    situations: Array
    mask: Array | None
    actions: Array
    rewards: Array
    first_episode: int


class Bench(Protocol):
    """A plain value with which a job tries out policies that are no trial's. It never touches the test."""

    def sample(self, host: Host, policy: Policy, deadline: Deadline) -> Sample: ...

    def score(self, host: Host, policy: Policy, deadline: Deadline) -> Outcome:
        """On the validation episodes."""


class Course(ABC):
    """Lives in the driver, so anything slow goes to a worker as a job.

    The search calls `read`, then `agents` and `baselines`, then `job` for each slice, then `conclude`.
    """

    def __init__(self, brought: Brought, agents_named: bool) -> None:
        self.brought, self.agents_named = brought, agents_named

    def fingerprint(self) -> str:
        return str(self.brought.problems["train"].fingerprint())

    @contextmanager
    def sent(self, on_cluster: bool) -> Iterator[Brought]:
        """What is pickled for the workers."""
        yield self.brought

    @abstractmethod
    def read(self, call: Call) -> Costs:
        """Check the problem, and note in the journal a `summary` with its "kind", "problem" and "notes"."""

    @abstractmethod
    def agents(self) -> dict[str, Agent]:
        """Those that the search may enter."""

    @abstractmethod
    def baselines(self) -> list[tuple[str, str]]:
        """The name and origin of each, the user's rules apart."""

    @abstractmethod
    def portfolio(self, field: "Field") -> list[tuple[str, Settings]]:
        """What "auto" tries first, in order. It goes on to propose settings for these agents only."""

    @abstractmethod
    def job(self, field: "Field", trial: Trial) -> tuple[Job, float]:
        """A job that answers `trial.order` with an `Outcome`, and how long its worker may stay silent.

        A baseline is a trial with a negative id and no order.
        """

    @abstractmethod
    def conclude(self, call: Call, field: Entrants, patience: float) -> dict[str, Any]:
        """Score the winner on what the search never saw, by `call.end`. Returns `conclusion.findings(...)`."""

    def blooms_late(self, trial: Trial) -> bool:
        """Whether its settings are known to start slowly and end well, so that early scores must not cut it."""
        return False

    def bench(self, field: "Field") -> Bench | None:
        """None where policies learn as they go."""
        return None

    def _suited_to(self, actions: Actions) -> dict[str, Agent]:
        for name, agent in self.brought.agents.items():
            if self.agents_named and (reason := agent.unsuitable(actions)):
                raise InputError(f"The agent {name} cannot learn this problem: {reason}. Leave it out of agents.")
        return {name: agent for name, agent in self.brought.agents.items() if not agent.unsuitable(actions)}
