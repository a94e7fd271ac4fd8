"""The loop that keeps workers busy and records what they bring back. It runs no JAX and no simulator."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from autodo.clock import now
from autodo.errors import InputError
from autodo.search.host import Errand, Job
from autodo.search.pool import Pool
from autodo.search.purse import Purse
from autodo.search.strategy import Field, Strategy
from autodo.search.trials import Failure, Trial

TICK = 0.25
# Workers stop themselves at the end of the search; this is for one that is compiling or stuck.
_GRACE = 0.3
_SHORTEST_SLICE = 0.15
_HOPELESS_AFTER = 8


class _Running(NamedTuple):
    trial: Trial
    retried: bool
    errand: Errand | None = None


class Driver:
    def __init__(self, field: Field, pool: Pool, tick: Callable[[], None]) -> None:
        self._field, self._ledger, self._schedule = field, field.ledger, field.schedule
        self._pool, self._tick = pool, tick
        self._running: dict[int, _Running] = {}
        self._replies: dict[int, Any] = {}
        # Trials that wait for an errand which another has started. Each keeps a worker free.
        self._held: list[_Running] = []
        self.last_error: str | None = None
        self.notes: list[str] = []

        known = {trial.id for trial in self._ledger.baselines}
        entrants = [*field.course.baselines(), *((name, "rule") for name in field.course.brought.rules)]
        baselines = [Trial(-at, name, origin=kind) for at, (name, kind) in enumerate(entrants, 1) if -at not in known]
        unfinished = [trial for trial in self._ledger.trials.values() if trial.order and field.admits(trial)]
        for trial in self._ledger.trials.values():
            if trial.order:
                trial.status = "running" if field.admits(trial) else "paused"
        self._waiting = deque(_Running(trial, False) for trial in baselines + unfinished)

    def search(self, strategy: Strategy) -> None:
        schedule = self._schedule
        while schedule.left > -_GRACE or (not self._ledger.baselines and now() < schedule.end):
            self._keep_busy(strategy)
            if not self._running:
                break
            if reply := self._pool.collect(TICK):
                self._replies[reply.ticket] = reply.value
            # Without a clock, results are taken in the order asked, so that a run repeats exactly.
            ticket = min(self._replies if schedule.timed and self._replies else self._running)
            while ticket in self._replies:
                self._record(self._running.pop(ticket), schedule.purse.settle(self._replies.pop(ticket)), strategy)
                self._keep_busy(strategy)
                ticket = min(self._running, default=0)
            self._tick()

    def _keep_busy(self, strategy: Strategy) -> None:
        schedule = self._schedule
        while len(self._running) + len(self._held) < (self._pool.capacity if schedule.timed else self._pool.size):
            late = schedule.left < _SHORTEST_SLICE + 2 * schedule.costs.scoring or schedule.purse.ends_search
            if self._waiting and (not late or self._waiting[0].trial.id < 0):
                entry = self._waiting.popleft()
            elif not late and (asked := strategy.ask()):
                self._ledger.begin(*asked)
                entry = _Running(asked[0], False)
            else:
                return
            job, silence = self._field.course.job(self._field, entry.trial)
            errand = job if isinstance(job, Errand) else None
            if errand and any(it.errand and it.errand.key == errand.key for it in self._running.values()):
                self._held.append(entry)
            else:
                self._running[self._pool.submit(job, silence)] = entry._replace(errand=errand)

    def _record(self, entry: _Running, value: Any, strategy: Strategy) -> None:
        trial = entry.trial
        if entry.errand:
            self._waiting.extendleft(reversed(self._held))
            self._held = []
            if not isinstance(value, Failure):
                entry.errand.deliver(self._ledger.journal, value)
                self._waiting.appendleft(entry)
                return
        if isinstance(value, Failure) and trial.id >= 0:
            self.last_error = value.message
        if not isinstance(value, Failure):
            (self._ledger.record_baseline if trial.id < 0 else self._ledger.record)(trial, value)
        elif value.kind == "input":
            raise InputError(value.message)
        elif value.kind != "diverged" and not entry.retried:
            self._waiting.appendleft(_Running(trial, True))
            return
        elif trial.id < 0:
            self.notes.append(f"The baseline {trial.agent!r} failed and is left out of the comparison. {value.message}")
        else:
            self._ledger.fail(trial, value.message)
            self._give_up_if_hopeless(value)
        strategy.tell(trial)

    def _give_up_if_hopeless(self, failure: Failure) -> None:
        if failure.kind != "diverged" and not self._ledger.leader:
            failed = sum(trial.status == "failed" for trial in self._ledger.trials.values())
            if failed >= _HOPELESS_AFTER * self._field.workers:
                raise every_trial_failed(failure.message)


def every_trial_failed(message: str) -> InputError:
    return InputError(f"Every trial failed. {message}")


def run_jobs(
    pool: Pool, jobs: list[Callable[[], Job]], until: float, tick: Callable[[], None], purse: Purse | None = None
) -> list[Any]:
    """Each job's reply, after one retry if it fails; None for any not done in time. Jobs are made as they start."""
    replies: list[Any] = [None] * len(jobs)
    waiting = deque((at, False) for at in range(len(jobs)))
    running: dict[int, tuple[int, bool]] = {}
    while (waiting or running) and now() < until:
        while waiting and len(running) < pool.capacity:
            entry = waiting.popleft()
            running[pool.submit(jobs[entry[0]]())] = entry
        if reply := pool.collect(min(TICK, until - now())):
            at, retried = running.pop(reply.ticket)
            replies[at] = value = purse.settle(reply.value) if purse else reply.value
            if isinstance(value, Failure) and value.kind in ("error", "lost") and not retried:
                waiting.append((at, True))
        tick()
    return replies
