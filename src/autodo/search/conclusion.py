"""Fix the winner, then score it and the best baseline on episodes that the search never saw."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from autodo.clock import now
from autodo.evaluation.episodes import NOTHING_PLAYED, Played
from autodo.evaluation.estimates import Estimate, Verdict, differences, estimate, judge
from autodo.problems.reading import Reading
from autodo.search.driver import run_jobs
from autodo.search.host import Job
from autodo.search.jobs import Test
from autodo.search.ledger import Entrants, Ledger
from autodo.search.pool import Pool
from autodo.search.trials import Failure, Trial
from autodo.storage import Array

TEST_EPISODES = 1024
_STEPS_WITHOUT_CLOCK = 30_000
# Time for a test that is in its last wave, or whose worker had to be started again.
OVERTIME = 1.5
_KEPT_RETURNS = 4096
# The share of a return that must vanish past the cut before that counts as a collapse.
_COLLAPSE = 0.1


@dataclass(frozen=True)
class Testing:
    """Where and for how long the final score is taken. `role` is "test" for a simulator kept for it."""

    role: str
    reading: Reading
    seeds: tuple[int, ...]
    end: float
    patience: float


def conclude(ledger: Ledger, field: Entrants, pool: Pool, testing: Testing, tick: Callable[[], None]) -> dict[str, Any]:
    winner, baseline, shipped = field
    tested = list({trial.id: trial for trial in (shipped, baseline, winner) if trial}.values())
    past_cut = bool(winner and baseline and _collapses(baseline, winner))

    def job(at: int) -> Job:
        trial, reading = tested[at], testing.reading
        turns = math.ceil((len(tested) - at) / pool.size)
        wide = 4 if reading.vector else 1
        return Test(
            testing.role,
            reading,
            ledger.journal.blob(trial.id, "policy") or trial.agent,
            testing.seeds,
            wide * TEST_EPISODES,
            math.inf if testing.end < math.inf else wide**2 * _STEPS_WITHOUT_CLOCK,
            past_cut,
            max((testing.end - now()) / turns, 0.25),
            testing.patience,
        )

    replies = run_jobs(pool, [partial(job, at) for at in range(len(tested))], testing.end + OVERTIME, tick)
    doubts = [f"The final test failed. {reply.message}" for reply in replies if isinstance(reply, Failure)][:1]
    results = {trial.id: reply for trial, reply in zip(tested, replies) if isinstance(reply, Played)}
    ours, theirs, deployed = (results.get(trial.id, NOTHING_PLAYED) if trial else NOTHING_PLAYED for trial in field)
    gains = differences(ours.lasting, theirs.lasting) if past_cut else differences(ours.returns, theirs.returns)
    if not winner:
        doubts.append("No trial finished in time, so the policy is a baseline. Give the search more time.")
    if testing.role == "train" and testing.reading.replays_history:
        doubts.append(
            "The simulator replays the history that the policy was trained on, so no episode is fresh and the "
            "score may flatter. Pass test= a simulator of later dates."
        )
    verdict = judge(estimate(gains), len(gains), baseline.agent if baseline else "", doubts)
    if past_cut:
        verdict.reasons.append("The baseline's reward collapses after the cut, so the gain counts what follows it.")
    if winner and shipped is not winner:
        verdict.reasons.append(f"The {shipped.agent} baseline beat every trial on validation, so it is the policy.")
    name = baseline.agent if baseline else "none"
    return findings(shipped, deployed.returns, name, theirs.returns, estimate(gains), verdict)


def findings(
    shipped: Trial, returns: Array, baseline: str, theirs: Array, gain: Estimate, verdict: Verdict
) -> dict[str, Any]:
    """What the journal keeps of a final test. `returns` are the shipped policy's and `theirs` the baseline's."""
    return {
        "shipped": shipped.id,
        "score": estimate(returns),
        "baseline": (baseline, estimate(theirs)),
        "gain": gain,
        "verdict": str(verdict),
        "reasons": verdict.reasons,
        "test_episodes": len(returns),
        # Whatever else a report shows of the test.
        "evidence": {"returns": returns[:_KEPT_RETURNS].tolist(), "baseline_returns": theirs[:_KEPT_RETURNS].tolist()},
    }


def _collapses(baseline: Trial, winner: Trial) -> bool:
    """Whether the baseline leads up to the cut only by giving up what comes after."""
    to_cut, lasting = baseline.to_cut or 0.0, baseline.score or 0.0
    return to_cut > (winner.to_cut or 0.0) > lasting and to_cut - lasting > _COLLAPSE * abs(to_cut)
