"""The protocol of Castronovo et al. (2016): train each agent once, then give every agent the same MDPs."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from autodo.errors import InputError, as_path, whole_number
from autodo.evaluation.bayes import mdp_seed
from autodo.problems.priors.prior import as_prior, as_truth
from autodo.problems.randomness import Purpose
from autodo.search.driver import TICK
from autodo.search.folder import open_journal
from autodo.search.host import Brought, Job
from autodo.search.journal import Journal
from autodo.search.pool import Pool
from autodo.search.trials import Failure, Trial
from autodo.search.workers import checked_workers, pool_of, set_up_for
from autodo.tournament.entries import Entry, entries_of
from autodo.tournament.jobs import Play, Played, Prepare, Prepared
from autodo.tournament.standings import Benchmark, Record

# The Z-test needs this many.
FEWEST_MDPS, MOST_MDPS = 30, 10_000_000


def benchmark(
    prior: Any,
    test: Any = None,
    *,
    agents: Any = None,
    mdps: int = 500,
    tune_on: str = "prior",
    tuning_mdps: int | None = None,
    seed: int = 0,
    workers: int | str | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Benchmark:
    """Compare agents that believe `prior` on `mdps` MDPs drawn from `test`, or else from the prior itself.

    Each algorithm's settings are picked on `tuning_mdps` other MDPs, drawn from the "prior" or the "test"
    distribution. `agents` lists names, agents and your own objects, or maps titles to them. `out` receives the
    tables and the map of winners; calling again on it plays only what is missing. `progress` is given the number
    of configurations finished, and of all.
    """
    if tune_on not in ("prior", "test"):
        raise InputError(f"tune_on must be 'prior' or 'test', not {tune_on!r}.")
    mdps, seed = whole_number("mdps", mdps, FEWEST_MDPS, MOST_MDPS), whole_number("seed", seed, least=0)
    tuning_mdps = mdps if tuning_mdps is None else whole_number("tuning_mdps", tuning_mdps, most=MOST_MDPS)
    workers = checked_workers(workers)
    folder, prior, entries = None if out is None else as_path("out", out), as_prior(prior), entries_of(agents)
    truth = prior if test is None else as_truth(test, prior)
    plan = _Plan(mdps, tuning_mdps, "test" if tune_on == "test" else "train", seed)
    contestants = {_label(at, entry): entry.contestant for at, entry in enumerate(entries)}
    brought = Brought({"train": prior, "test": truth}, contestants, {})
    set_up = set_up_for(workers, brought)
    fingerprint = f"benchmark {prior.fingerprint()} {truth.fingerprint()} {tune_on} {seed}"
    with open_journal(folder, fingerprint, seed) as journal:
        journal.note(summary={"problem": f"a benchmark on {truth.name}, tuned on the {tune_on}, with seed {seed}"})
        with closing(pool_of(workers, set_up)) as pool:
            rounds = _Rounds(plan, entries, journal)
            rounds.play(pool, progress or (lambda done, total: None))
        accurate = prior.fingerprint() == truth.fingerprint()
        facts = prior.name, truth.name, accurate, tune_on, tuning_mdps, truth.horizon
        result = Benchmark(*facts, rounds.records(truth.horizon), rounds.oracle)
        if folder:
            result.save(folder)
        return result


def _label(at: int, entry: Entry) -> str:
    return f"{entry.algorithm} (entry {at + 1})"


@dataclass(frozen=True)
class _Plan:
    mdps: int
    tuning_mdps: int
    tuning_role: str
    seed: int


@dataclass
class _Task:
    """A job, what to do with its reply, and the place of the entry that it is for."""

    job: Job
    keep: Callable[[Any], None]
    entry: int | None
    retried: bool = False


class _Rounds:
    """A configuration is a trial of the journal, and each job's returns are one of its blobs."""

    oracle: np.ndarray

    def __init__(self, plan: _Plan, entries: list[Entry], journal: Journal) -> None:
        self._plan, self._entries, self._journal = plan, entries, journal
        self._configurations = Counter(entry.algorithm for entry in entries)
        earlier = {trial.origin: trial for trial in journal.trials()}
        first = max((trial.id for trial in earlier.values()), default=-1) + 1
        self._trials = [
            earlier.get(key := entry.key()) or Trial(first + at, entry.algorithm, entry.settings, origin=key)
            for at, entry in enumerate(entries)
        ]
        self._waiting: deque[_Task] = deque()
        self._unfinished: Counter[int | None] = Counter()

    def play(self, pool: Pool, progress: Callable[[int, int], None]) -> None:
        plan, running = self._plan, dict[int, _Task]()
        oracle = Play(None, None, plan.seed, "test", mdp_seed(Purpose.TEST, plan.seed), 0, plan.mdps, False)
        self._add(_Task(oracle, lambda played: setattr(self, "oracle", played.returns), None))
        for at, trial in enumerate(self._trials):
            if trial.details:
                self._add_plays(at)
            else:
                job = Prepare(_label(at, self._entries[at]), plan.tuning_role, plan.seed)
                self._add(_Task(job, partial(self._keep_prepared, at), at))
        while self._waiting or running:
            while self._waiting and len(running) < pool.capacity:
                task = self._waiting.pop()
                running[pool.submit(task.job)] = task
            if reply := pool.collect(TICK):
                self._take(running.pop(reply.ticket), reply.value)
            progress(sum(not self._unfinished[at] for at in range(len(self._trials))), len(self._trials))

    def records(self, horizon: int) -> list[Record]:
        records = []
        for at, (entry, trial) in enumerate(zip(self._entries, self._trials)):
            kept: dict[bool, list[np.ndarray]] = {True: [], False: []}
            for name, job in self._plays(at):
                kept[job.steadied].append(np.frombuffer(self._journal.blob(trial.id, name) or b"", "<f8"))
            tuning, returns = (np.concatenate([np.zeros(0), *(part[1:] for part in kept[it])]) for it in (True, False))
            online = float(sum(part[0] for part in kept[False]) / (len(returns) * horizon))
            merit = float(tuning.mean()) if len(tuning) else 0.0
            records.append(Record(*entry[:2], trial.details["formula"], merit, returns, trial.seconds, online))
        return records

    def _add(self, task: _Task) -> None:
        # Taken from the right: an entry is played out before the next is prepared.
        (self._waiting.appendleft if isinstance(task.job, Prepare) else self._waiting.append)(task)
        self._unfinished[task.entry] += 1

    def _take(self, task: _Task, reply: Any) -> None:
        if not isinstance(reply, Failure):
            task.keep(reply)
            self._unfinished[task.entry] -= 1
        elif reply.kind == "lost" and not task.retried:
            task.retried = True
            self._waiting.append(task)
        else:
            name = "The oracle" if task.entry is None else self._entries[task.entry].algorithm
            raise InputError(reply.message if reply.kind == "input" else f"{name} failed. {reply.message}")

    def _keep_prepared(self, at: int, prepared: Prepared) -> None:
        trial = self._trials[at]
        # Any score marks the journal as holding work that another problem must not overwrite.
        trial.status, trial.score, trial.seconds = "done", 0.0, prepared.seconds
        trial.details = {"mdps_a_job": prepared.mdps_a_job, "formula": prepared.formula}
        with self._journal.transaction():
            self._journal.write(trial, policy=prepared.policy)
        self._add_plays(at)

    def _keep_played(self, trial: Trial, name: str, played: Played) -> None:
        with self._journal.transaction():
            self._journal.write(trial, **{name: np.append(played.seconds, played.returns).astype("<f8").tobytes()})

    def _add_plays(self, at: int) -> None:
        trial = self._trials[at]
        for name, job in self._plays(at):
            if self._journal.blob(trial.id, name) is None:
                self._add(_Task(job, partial(self._keep_played, trial, name), at))

    def _plays(self, at: int) -> Iterator[tuple[str, Play]]:
        """Tuning has MDPs of its own, and steadied returns. An algorithm with one configuration needs none."""
        plan, entry, trial = self._plan, self._entries[at], self._trials[at]
        policy, size = self._journal.blob(trial.id, "policy"), trial.details["mdps_a_job"]
        tuning_mdps = plan.tuning_mdps if self._configurations[entry.algorithm] > 1 else 0
        for purpose, role, mdps in (
            (Purpose.TEST, "test", plan.mdps),
            (Purpose.VALIDATION, plan.tuning_role, tuning_mdps),
        ):
            for first in range(0, mdps, size):
                count, seed, steadied = min(size, mdps - first), mdp_seed(purpose, plan.seed), purpose != Purpose.TEST
                job = Play(_label(at, entry), policy, plan.seed, role, seed, first, count, steadied)
                yield f"{purpose.name} {first} {count}", job
