"""One call of `fit`, from starting workers to writing the run folder."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from autodo.agents import Agent
from autodo.clock import now
from autodo.errors import InputError
from autodo.policy.actions import Actions
from autodo.policy.codec import Codec
from autodo.problems.reading import Reading
from autodo.problems.user_code import loaded_files, pickled
from autodo.search.auto import AutoStrategy
from autodo.search.cluster import ClusterPool
from autodo.search.conclusion import Testing, conclude, entrants
from autodo.search.driver import Driver, every_trial_failed, run_jobs
from autodo.search.folder import open_journal, write_outputs
from autodo.search.host import Brought, SetUp
from autodo.search.jobs import Probe
from autodo.search.journal import Journal
from autodo.search.ledger import KEPT_TRIALS, Ledger
from autodo.search.local import LocalPool
from autodo.search.nested import Nested, NestedStrategy
from autodo.search.pool import Pool
from autodo.search.result import Result, read_result
from autodo.search.schedule import Schedule
from autodo.search.strategy import Field
from autodo.search.trials import Failure

_TEST_SECONDS_AFTER_INTERRUPT = 1.5
_PROBE_OVERTIME = 2.0


class Progress(NamedTuple):
    """`stage` is "checking", "searching" or "testing". `best` is a validation score."""

    stage: str
    seconds_left: float | None
    trials: int
    best: float | None
    best_agent: str | None


@dataclass(frozen=True)
class Request:
    """The checked arguments of `fit`. `nested` is None for "auto"."""

    brought: Brought
    agents_named: bool
    nested: Nested | None
    time_limit: float | None
    max_trials: int | None
    top_k: int
    seed: int
    workers: int | str
    out: Path | None
    progress: Callable[[Progress], None] | None
    started: float


def run(request: Request) -> Result:
    on_cluster = isinstance(request.workers, str)
    set_up = SetUp(pickled(request.brought, with_packages=on_cluster), loaded_files())
    with open_journal(request.out, request.brought.simulators["train"].fingerprint(), request.seed) as journal:
        workers = request.workers
        with closing(ClusterPool(workers, set_up) if isinstance(workers, str) else LocalPool(workers, set_up)) as pool:
            ledger = _Call(request, journal, pool).search_and_test()
        result = read_result(ledger, request.out)
        if request.out:
            write_outputs(request.out, result.policies, result.leaderboard, journal.fact("written", 0))
            journal.note(written=len(result.policies))
        return result


class _Call:
    def __init__(self, request: Request, journal: Journal, pool: Pool) -> None:
        self._request, self._journal, self._pool = request, journal, pool
        self._end = request.started + (request.time_limit or math.inf)
        self._ledger = Ledger(journal, max(KEPT_TRIALS, request.top_k, 2 * pool.size))
        self._stage = "checking"

    def search_and_test(self) -> Ledger:
        request, journal, pool = self._request, self._journal, self._pool
        reading = self._read_problem()
        role = "test" if "test" in request.brought.simulators else "train"
        test_reading = _matched(self._probe(role), reading) if role == "test" else reading
        if reading.single or test_reading.single:
            pool.shrink_to_one()
        agents = self._suitable_agents(Actions(reading.action))
        calls = journal.fact("calls", 0) + 1
        journal.note(calls=calls, top_k=request.top_k)
        self._ledger.forget_rules()

        schedule = Schedule(request.time_limit, request.started, reading, pool.size, test_reading)
        field = Field(self._ledger, agents, reading, schedule, pool.size, request.max_trials, request.seed)
        driver, end = Driver(field, pool, list(request.brought.rules), self._tick), self._end
        strategy = NestedStrategy(request.nested, field) if request.nested else AutoStrategy(field)
        self._stage = "searching"
        try:
            driver.search(strategy)
        except KeyboardInterrupt:
            # The journal is whole at any moment; what is in memory may not be.
            journal.abandon_transaction()
            self._ledger, end = Ledger(journal), min(end, now() + _TEST_SECONDS_AFTER_INTERRUPT)
            pool.stop_workers()
            if not entrants(self._ledger):
                raise
        else:
            if not self._ledger.leader and driver.last_error:
                raise every_trial_failed(driver.last_error)
            # A search that ends early does not spend all that is left on its test.
            end = min(end, now() + max(1.0, schedule.end - schedule.search_end)) if schedule.timed else end
        pool.cancel_all()
        self._ledger.pause_all()
        self._test(Testing(role, test_reading, (request.seed, calls), end, schedule.patience), driver.notes)
        return self._ledger

    def _test(self, testing: Testing, notes: list[str]) -> None:
        if not (field := entrants(self._ledger)):
            raise InputError(
                f"Not one episode was scored within time_limit={self._request.time_limit}. Give at least "
                f"{math.ceil(max(3 * (self._request.time_limit or 0), 8 * testing.reading.episode_seconds))} seconds."
            )
        self._stage = "testing"
        try:
            conclusion = conclude(self._ledger, field, self._pool, testing, self._tick)
            self._journal.note(conclusion=conclusion | {"reasons": [*conclusion["reasons"], *notes]})
        except KeyboardInterrupt:
            self._journal.note(conclusion=None)

    def _read_problem(self) -> Reading:
        """A continued run keeps its first reading, which its policies and scores depend on."""
        journal, simulator = self._journal, self._request.brought.simulators["train"]
        stored = journal.fact("reading") if self._ledger.trials or self._ledger.baselines else None
        reading = Reading(**stored) if stored else self._probe("train")
        if stored and self._request.time_limit and not reading.step_seconds:
            timed = self._probe("train")
            reading = replace(reading, step_seconds=timed.step_seconds, batched_step_seconds=timed.batched_step_seconds)
        summary = {"problem": simulator.name, **reading.summary(given=simulator.horizon is not None)}
        summary |= {"discount": simulator.discount, "history": simulator.history}
        with journal.transaction():
            journal.note(reading=vars(reading), summary=summary)
        return reading

    def _probe(self, role: str) -> Reading:
        limit, name = self._request.time_limit, self._request.brought.simulators[role].name
        (reply,) = run_jobs(self._pool, [lambda: Probe(role, limit)], self._end + _PROBE_OVERTIME, self._tick)
        if reply is None and not self._pool.has_started:
            raise InputError(
                f"No worker was ready within time_limit={limit:g}. Give more time, or check whether the cores are "
                "taken by other work."
            )
        if reply is None:
            raise InputError(
                f"{name} did not get through its first steps within time_limit={limit:g}, so one episode needs more "
                f"than {limit:g} seconds. Give it several times that, or check whether it hangs."
            )
        if isinstance(reply, Failure):
            raise InputError(reply.message if reply.kind == "input" else f"{name} failed. {reply.message}")
        assert isinstance(reply, Reading)
        return reply

    def _suitable_agents(self, actions: Actions) -> dict[str, Agent]:
        agents = self._request.brought.agents
        for name, agent in agents.items():
            if self._request.agents_named and (reason := agent.unsuitable(actions)):
                raise InputError(f"The agent {name} cannot learn this problem: {reason}. Leave it out of agents.")
        return {name: agent for name, agent in agents.items() if not agent.unsuitable(actions)}

    def _tick(self) -> None:
        if report := self._request.progress:
            left = max(0.0, self._end - now()) if self._request.time_limit else None
            leader = self._ledger.leader
            best = (leader.score, leader.agent) if leader else (None, None)
            report(Progress(self._stage, left, len(self._ledger.trials), *best))


def _matched(test: Reading, train: Reading) -> Reading:
    for part in ("observation", "action"):
        if Codec(getattr(test, part), part).layout != Codec(getattr(train, part), part).layout:
            raise InputError(f"The test simulator's {part} space differs from the problem's. They must match.")
    if train.masked and not test.masked:
        raise InputError("The problem gives action masks and the test simulator does not. They must match.")
    return replace(test, limit=train.limit) if test.ending == train.ending == "cap" else test
