"""What every final test shares: who is tested, the verdict, and what the journal keeps."""

from typing import Any

from autodo.evaluation.estimates import Estimate, Verdict, estimate, judge
from autodo.search.ledger import Entrants
from autodo.search.trials import Failure, Trial
from autodo.storage import Array

# Time for a test that is in its last wave, or whose worker had to be started again.
OVERTIME = 1.5
_KEPT_RETURNS = 4096


def to_test(field: Entrants) -> list[Trial]:
    """Each once, the most needed first."""
    return list({trial.id: trial for trial in (field.shipped, field.baseline, field.winner) if trial}.values())


def doubts_of(field: Entrants, replies: list[Any]) -> list[str]:
    doubts = [f"The final test failed. {reply.message}" for reply in replies if isinstance(reply, Failure)][:1]
    if not field.winner:
        doubts.append("No trial finished in time, so the policy is a baseline. Give the search more time.")
    return doubts


def verdict_on(field: Entrants, gains: Array, doubts: list[str]) -> Verdict:
    winner, baseline, shipped = field
    verdict = judge(estimate(gains), len(gains), baseline.agent if baseline else "none", doubts)
    if winner and shipped is not winner:
        verdict.reasons.append(f"The {shipped.agent} baseline beat every trial on validation, so it is the policy.")
    return verdict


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
