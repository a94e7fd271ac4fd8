"""Fix the winner, then score it and the best baseline on episodes that the search never saw."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from autodo.clock import now
from autodo.evaluation.episodes import NOTHING_PLAYED, Played
from autodo.evaluation.estimates import FEWEST_TEST_EPISODES, differences, estimate
from autodo.problems.reading import Reading
from autodo.search.conclusion import OVERTIME, doubts_of, findings, to_test, verdict_on
from autodo.search.driver import run_jobs
from autodo.search.host import Job
from autodo.search.ledger import Entrants, Ledger
from autodo.search.pool import Pool
from autodo.search.purse import Purse
from autodo.search.simulated.jobs import Test
from autodo.search.trials import Trial

TEST_EPISODES = 1024
_STEPS_WITHOUT_CLOCK = 30_000
# The share of a return that must vanish past the cut before that counts as a collapse.
_COLLAPSE = 0.1
PLAY_OFF_TRIALS = 3


@dataclass(frozen=True)
class Testing:
    """Where and for how long the final score is taken. `role` is "test" for a simulator kept for it."""

    role: str
    reading: Reading
    seeds: tuple[int, ...]
    end: float
    patience: float
    purse: Purse


def episode_steps(reading: Reading, origin: str) -> float:
    """What to allow for an episode of a trial or baseline. Those that do not look fail about as soon as the probe."""
    return min(reading.episode_steps, 2 * reading.length if origin in ("random", "constant") else math.inf)


def _play_all(
    ledger: Ledger, tested: list[Trial], pool: Pool, testing: Testing, past_cut: bool, tick: Callable[[], None]
) -> list[Any]:
    """Each plays the same episodes, and shares the spare steps so as to get through about as many."""
    lengths = [episode_steps(testing.reading, trial.origin) for trial in tested]
    affordable = testing.purse.spare / sum(lengths)
    affordable = math.floor(affordable) if 1 <= affordable < math.inf else affordable

    def job(at: int) -> Job:
        trial, reading = tested[at], testing.reading
        turns = math.ceil((len(tested) - at) / pool.size)
        wide = 4 if reading.vector else 1
        test = Test(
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
        return testing.purse.pay(test, affordable * lengths[at])

    jobs: Any = [partial(job, at) for at in range(len(tested))]
    return run_jobs(pool, jobs, testing.end + OVERTIME, tick, testing.purse)


def play_off(ledger: Ledger, field: Entrants, pool: Pool, testing: Testing, tick: Callable[[], None]) -> Entrants:
    """Trials that were ranked in a model may only have found its errors, so the best few meet in the simulator."""
    holders = ledger.journal.holders("policy")
    rivals = [trial for trial in ledger.ranked() if trial.id in holders][:PLAY_OFF_TRIALS]
    if len(rivals) < 2:
        return field
    replies = _play_all(ledger, rivals, pool, replace(testing, seeds=(*testing.seeds, 0)), False, tick)
    pool.cancel_all()
    played = [(trial, it.returns) for trial, it in zip(rivals, replies) if isinstance(it, Played) and len(it.returns)]
    if len(played) < 2:
        return field
    shared = min(len(returns) for _, returns in played)
    for trial, returns in played:
        trial.details = trial.details | {"real_score": float(returns[:shared].mean())}
        ledger.journal.write(trial)
    winner = max((trial for trial, _ in played), key=lambda trial: trial.details["real_score"])
    return field._replace(winner=winner, shipped=winner if field.shipped is field.winner else field.shipped)


def conclude(ledger: Ledger, field: Entrants, pool: Pool, testing: Testing, tick: Callable[[], None]) -> dict[str, Any]:
    (winner, baseline, shipped), tested = field, to_test(field)
    past_cut = bool(winner and baseline and _collapses(baseline, winner))
    replies = _play_all(ledger, tested, pool, testing, past_cut, tick)
    doubts = doubts_of(field, replies)
    results = {trial.id: reply for trial, reply in zip(tested, replies) if isinstance(reply, Played)}
    ours, theirs, deployed = (results.get(trial.id, NOTHING_PLAYED) if trial else NOTHING_PLAYED for trial in field)
    gains = differences(ours.lasting, theirs.lasting) if past_cut else differences(ours.returns, theirs.returns)
    if testing.role == "train" and testing.reading.replays_history:
        doubts.append(
            "The simulator replays the history that the policy was trained on, so no episode is fresh and the "
            "score may flatter. Pass test= a simulator of later dates."
        )
    if testing.purse.capped and winner and len(gains) < FEWEST_TEST_EPISODES and not doubts:
        doubts.append(
            f"Only {len(gains)} test episodes fitted in the time and in max_steps={testing.purse.total}; a verdict "
            f"needs {FEWEST_TEST_EPISODES}. Call autodo.evaluate on the policy when you can afford more."
        )
    verdict = verdict_on(field, gains, doubts)
    if past_cut:
        verdict.reasons.append("The baseline's reward collapses after the cut, so the gain counts what follows it.")
    name = baseline.agent if baseline else "none"
    return findings(shipped, deployed.returns, name, theirs.returns, estimate(gains), verdict)


def _collapses(baseline: Trial, winner: Trial) -> bool:
    """Whether the baseline leads up to the cut only by giving up what comes after."""
    to_cut, lasting = baseline.to_cut or 0.0, baseline.score or 0.0
    return to_cut > (winner.to_cut or 0.0) > lasting and to_cut - lasting > _COLLAPSE * abs(to_cut)
