"""One call of `fit`, from starting workers to writing the run folder."""

import math
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from autodo.clock import now
from autodo.errors import InputError, describe
from autodo.search.auto import AutoStrategy
from autodo.search.course import Call, Course
from autodo.search.driver import Driver, every_trial_failed
from autodo.search.explaining.jobs import explain, seconds_to_reserve
from autodo.search.folder import REPORT, open_journal, write_outputs
from autodo.search.journal import Journal
from autodo.search.ledger import KEPT_TRIALS, Ledger
from autodo.search.nested import Nested, NestedStrategy
from autodo.search.pool import Pool
from autodo.search.result import Result, read_result
from autodo.search.schedule import Schedule
from autodo.search.strategy import Field
from autodo.search.workers import pool_of, set_up_for

_TEST_SECONDS_AFTER_INTERRUPT = 1.5
# To stop the workers and write the folder.
_REPORT_SECONDS = 0.4
# What explaining may take beyond its reserve, when the test has left time over.
_SPARE_SECONDS = 5.0


class Progress(NamedTuple):
    """`stage` is "checking", "searching", "testing" or "explaining". `best` is a validation score."""

    stage: str
    seconds_left: float | None
    trials: int
    best: float | None
    best_agent: str | None


@dataclass(frozen=True)
class Request:
    """The checked arguments of `fit`. `nested` is None for "auto"."""

    course: Course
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
    course, workers = request.course, request.workers
    with course.sent(on_cluster=isinstance(workers, str)) as brought:
        set_up = set_up_for(workers, brought)
        with open_journal(request.out, course.fingerprint(), request.seed) as journal:
            with closing(pool_of(workers, set_up)) as pool:
                ledger = _Run(request, journal, pool).search_and_test()
            result = read_result(ledger, request.out)
            if request.out:
                write_outputs(request.out, result.policies, result.tree, result.leaderboard, journal.fact("written", 0))
                journal.note(written=len(result.policies))
                _write_report(result, request.out / REPORT)
            return result


def _write_report(result: Result, path: Path) -> None:
    try:
        result.report(path)
    except Exception as error:
        warnings.warn(f"The policy is saved, but {path} could not be written. {describe(error)}", stacklevel=4)


class _Run:
    def __init__(self, request: Request, journal: Journal, pool: Pool) -> None:
        self._request, self._stage = request, "checking"
        ledger = Ledger(journal, max(KEPT_TRIALS, request.top_k, 2 * pool.size))
        end = request.started + (request.time_limit or math.inf)
        self._call = Call(journal, ledger, pool, request.time_limit, end, request.seed, self._tick)

    def search_and_test(self) -> Ledger:
        request, call, course = self._request, self._call, self._request.course
        journal, pool = call.journal, call.pool
        costs, agents = course.read(call), course.agents()
        journal.note(calls=journal.fact("calls", 0) + 1, top_k=request.top_k)
        call.ledger.forget_rules()

        limit, last_moment, reserve = request.time_limit, call.end, 0.0
        if limit:
            reporting = min(_REPORT_SECONDS, 0.05 * limit) if request.out else 0.0
            reserve = seconds_to_reserve(limit, costs, journal.fact("summary")["kind"])
            last_moment -= reporting
            limit, call.end = limit - reserve - reporting, last_moment - reserve
        schedule = Schedule(limit, request.started, costs)
        field = Field(call.ledger, agents, course, schedule, pool.size, request.max_trials, request.seed)
        driver = Driver(field, pool, self._tick)
        strategy = NestedStrategy(request.nested, field) if request.nested else AutoStrategy(field)
        self._stage = "searching"
        try:
            driver.search(strategy)
        except KeyboardInterrupt:
            # The journal is whole at any moment; what is in memory may not be.
            journal.abandon_transaction()
            call.ledger, call.end = Ledger(journal), min(call.end, now() + _TEST_SECONDS_AFTER_INTERRUPT)
            pool.stop_workers()
            last_moment = now()
            if not call.ledger.entrants():
                raise
        else:
            if not call.ledger.leader and driver.last_error:
                raise every_trial_failed(driver.last_error)
            if schedule.timed:
                # A search that ends early does not spend all that is left on its test.
                call.end = min(call.end, now() + max(1.0, schedule.end - schedule.search_end))
        pool.cancel_all()
        call.ledger.pause_all()
        self._test(schedule, driver.notes)
        self._explain(field, min(last_moment, now() + reserve + _SPARE_SECONDS) if limit else last_moment)
        return call.ledger

    def _test(self, schedule: Schedule, notes: list[str]) -> None:
        call = self._call
        if not (field := call.ledger.entrants()):
            raise InputError(
                f"Not one episode was scored within time_limit={call.time_limit}. Give at least "
                f"{math.ceil(max(3 * (call.time_limit or 0), 8 * schedule.costs.scoring))} seconds."
            )
        self._stage = "testing"
        try:
            conclusion = self._request.course.conclude(call, field, schedule.patience)
            call.journal.note(conclusion=conclusion | {"reasons": [*conclusion["reasons"], *notes]})
        except KeyboardInterrupt:
            call.journal.note(conclusion=None)

    def _explain(self, field: Field, end: float) -> None:
        """The result is complete without this, and nothing that goes wrong here may cost it."""
        call = self._call
        if not (conclusion := call.journal.fact("conclusion")):
            return
        self._stage, call.end = "explaining", end
        try:
            policy = call.journal.blob(conclusion["shipped"], "policy") or b""
            found = explain(call, self._request.course.bench(field), policy, end, field.schedule.patience)
            call.journal.note(conclusion=conclusion | {"explanation": found})
        except (Exception, KeyboardInterrupt) as error:
            with suppress(InputError):
                call.journal.note(conclusion=conclusion | {"explanation": {"missing": describe(error)}})

    def _tick(self) -> None:
        if report := self._request.progress:
            left = max(0.0, self._call.end - now()) if self._request.time_limit else None
            ledger = self._call.ledger
            best = (ledger.leader.score, ledger.leader.agent) if ledger.leader else (None, None)
            report(Progress(self._stage, left, len(ledger.trials), *best))
