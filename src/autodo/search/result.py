"""What a search found, read back from its journal."""

import json
import math
import os
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import autodo
from autodo.errors import InputError
from autodo.evaluation.estimates import UNKNOWN, Estimate, Verdict
from autodo.lazy import polars
from autodo.policy.policy import Policy, policy_from_bytes
from autodo.search.folder import JOURNAL, has_journal
from autodo.search.journal import Journal
from autodo.search.ledger import Ledger, one_a_pipeline_first
from autodo.search.trials import Trial


class Baseline(NamedTuple):
    name: str
    estimate: Estimate


@dataclass(frozen=True, repr=False)
class Result:
    """`score` is what `policy` earned on fresh episodes; `gain` is the search's winner minus `baseline`."""

    policy: Policy
    score: Estimate
    baseline: Baseline
    gain: Estimate
    verdict: Verdict
    policies: list[Policy]
    leaderboard: "polars.DataFrame"
    summary: dict[str, Any]
    out: Path | None
    # What the final test saw, beyond its means. It depends on the kind of problem.
    evidence: dict[str, Any]

    @property
    def reasons(self) -> list[str]:
        return self.verdict.reasons

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON, with null for an unknown or unbounded figure."""
        return {
            "score": estimate_json(self.score),
            "baseline": {"name": self.baseline.name, **estimate_json(self.baseline.estimate)},
            "gain": estimate_json(self.gain),
            "verdict": str(self.verdict),
            "reasons": self.reasons,
            "policy": dict(self.policy.about),
            "summary": self.summary,
            "out": self.out and str(self.out),
            "leaderboard": self.leaderboard.to_dicts(),
        }

    def __repr__(self) -> str:
        return f"Result({self.verdict}, score {self.score}, baseline {self.baseline.name!r} {self.baseline.estimate})"


def estimate_json(estimate: Estimate) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in estimate._asdict().items()}


def load_run(folder: str | os.PathLike[str]) -> Result:
    """Open a run folder, finished or not. A killed run has its best policy, but no test score yet."""
    path = Path(folder)
    if not has_journal(path):
        raise InputError(f"{path} is not a run folder: it has no {JOURNAL}, or an empty one.")
    with closing(Journal(path / JOURNAL)) as journal, journal.transaction():
        return read_result(Ledger(journal), path)


def read_result(ledger: Ledger, out: Path | None) -> Result:
    journal, field = ledger.journal, ledger.entrants()
    if field is None:
        raise InputError(f"{out} holds no policy yet: its search stopped too early. Call fit on it again.")
    conclusion = journal.fact("conclusion") or {
        # Nothing is advised for a log, but to go on as before, until a test has spoken.
        "shipped": (ledger.imitation() or field.shipped).id,
        **dict.fromkeys(("score", "gain"), UNKNOWN),
        "baseline": (field.baseline.agent if field.baseline else "none", UNKNOWN),
        "verdict": "cannot_tell",
        "reasons": ["The search has not reached its final test. Call fit on this folder to finish it."],
        "test_episodes": 0,
    }
    summary = journal.fact("summary") | {"trials": len(ledger.trials), "test_episodes": conclusion["test_episodes"]}
    rows = {trial.id: trial for trial in (*ledger.ranked(), *ledger.baselines)}

    def policy_of(trial: Trial) -> Policy:
        content = journal.blob(trial.id, "policy") or b""
        about = {"agent": trial.agent, "trial": trial.id if trial.id >= 0 else None, "settings": trial.settings}
        about |= {name: summary[name] for name in ("problem", "max_episode_steps", "capped") if name in summary}
        policy: Policy = policy_from_bytes(content)
        return replace(policy, about={**policy.about, **about, "autodo": autodo.__version__})

    kept = journal.holders("policy")
    ranked = [trial for trial in ledger.ranked() if trial.id in kept]
    top = {trial.id for trial in one_a_pipeline_first(ranked)[: journal.fact("top_k")]}
    best_first = dict.fromkeys([conclusion["shipped"], *(trial.id for trial in ranked if trial.id in top)])
    policies = [policy_of(rows[at]) for at in list(best_first)[: journal.fact("top_k")]]
    name, baseline_estimate = conclusion["baseline"]
    return Result(
        policies[0],
        Estimate(*conclusion["score"]),
        Baseline(name, Estimate(*baseline_estimate)),
        Estimate(*conclusion["gain"]),
        Verdict(conclusion["verdict"], conclusion["reasons"]),
        policies,
        _leaderboard(ledger),
        summary,
        out,
        conclusion.get("evidence", {}),
    )


def _leaderboard(ledger: Ledger) -> "polars.DataFrame":
    unscored = [trial for trial in ledger.trials.values() if trial.score is None]
    scored = sorted([*ledger.ranked(), *ledger.baselines], key=lambda trial: -(trial.score or 0.0))
    columns = {
        **{"trial": int, "agent": str, "status": str, "score": float, "steps": int, "seconds": float},
        **{"episodes": int, "return_to_cut": float, "seed": int, "origin": str, "settings": str, "error": str},
    }
    rows = [
        (
            *(trial.id if trial.id >= 0 else None, trial.agent, trial.status, trial.score, trial.steps, trial.seconds),
            *(len(ledger.merits.get(trial.id, ())), trial.to_cut, trial.seed if trial.id >= 0 else None),
            *(trial.origin, json.dumps(trial.settings), trial.error),
        )
        for trial in scored + unscored
    ]
    return polars.DataFrame(rows, schema=columns, orient="row")
