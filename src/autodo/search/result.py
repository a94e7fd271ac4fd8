"""What a search found, read back from its journal."""

import base64
import json
import math
import os
from contextlib import closing
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import autodo
from autodo.errors import InputError, as_path
from autodo.evaluation.estimates import UNKNOWN, Estimate, Verdict, differences, estimate
from autodo.lazy import polars
from autodo.policy.files import policy_from_bytes
from autodo.policy.policy import Policy
from autodo.search.folder import JOURNAL, has_journal
from autodo.search.journal import Journal
from autodo.search.ledger import Ledger, adjusted_mean, one_a_pipeline_first
from autodo.search.trials import Trial
from autodo.storage import Array, write_whole

DISTILLED = "distilled"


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
    # What `policy` does, as plain JSON, and the small tree distilled from it.
    explanation: dict[str, Any]
    tree: Policy | None
    # Best first, with their learning curves.
    trials: list[Trial]

    @property
    def reasons(self) -> list[str]:
        """Why the verdict is what it is."""
        return self.verdict.reasons

    def report(self, path: str | os.PathLike[str] = "report.html") -> Path:
        """Write the result as one self-contained page."""
        file = as_path("The report", path)
        write_whole(file, import_module("autodo.report").page(self).encode(errors="replace"))
        return file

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

    def _repr_html_(self) -> str:
        return str(import_module("autodo.report").card(self))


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

    def policy_of(trial: Trial, content: bytes | None = None) -> Policy:
        content = content or journal.blob(trial.id, "policy") or b""
        about = {"agent": trial.agent, "trial": trial.id if trial.id >= 0 else None, "settings": trial.settings}
        about |= {name: summary[name] for name in ("problem", "max_episode_steps", "capped") if name in summary}
        policy: Policy = policy_from_bytes(content)
        return replace(policy, about={**policy.about, **about, "autodo": autodo.__version__})

    kept = journal.holders("policy")
    ranked = [trial for trial in ledger.ranked() if trial.id in kept]
    others = [trial.id for trial in one_a_pipeline_first(ranked) if trial.id != conclusion["shipped"]]
    top = set(others[: journal.fact("top_k") - 1])
    policies = [policy_of(trial) for trial in (rows[conclusion["shipped"]], *(it for it in ranked if it.id in top))]
    explanation = conclusion.get("explanation", {})
    scored = [(trial, ledger.merits[trial.id]) for trial in rows.values() if trial.score is not None]
    tree_file, outcome = explanation.pop("tree", None), explanation.pop("outcome", None)
    # Like a baseline, the tree is no trial of the search, and is there to compare with.
    distilled = Trial(-1, "tree", origin=DISTILLED, status="baseline", **(outcome["trial"] if outcome else {}))
    if outcome:
        merits = np.array(outcome["merits"])
        distilled.score = adjusted_mean(merits, ledger.yardstick)
        scored.append((distilled, merits))
        explanation["cost"] = estimate_json(estimate(differences(ledger.merits[conclusion["shipped"]], merits)))
    unscored = [trial for trial in ledger.trials.values() if trial.score is None]
    name, baseline_estimate = conclusion["baseline"]
    return Result(
        policies[0],
        Estimate(*conclusion["score"]),
        Baseline(name, Estimate(*baseline_estimate)),
        Estimate(*conclusion["gain"]),
        Verdict(conclusion["verdict"], conclusion["reasons"]),
        policies,
        _leaderboard(scored, unscored),
        summary,
        out,
        conclusion.get("evidence", {}),
        explanation,
        policy_of(distilled, base64.b64decode(tree_file)) if tree_file else None,
        [*ledger.ranked(), *unscored],
    )


def _leaderboard(scored: list[tuple[Trial, Array]], unscored: list[Trial]) -> "polars.DataFrame":
    """`margin` is half the width of the 95% interval of `score`. Trials' `details` add columns."""
    entries = [*sorted(scored, key=lambda entry: -(entry[0].score or 0.0)), *((it, np.zeros(0)) for it in unscored)]
    columns = {
        **{"trial": int, "agent": str, "status": str, "score": float, "steps": int, "seconds": float},
        **{"episodes": int, "margin": float, "return_to_cut": float, "seed": int},
        **{"origin": str, "settings": str, "error": str},
    }
    rows = [
        (
            *(trial.id if trial.id >= 0 else None, trial.agent, trial.status, trial.score, trial.steps, trial.seconds),
            *(len(merits), _margin(merits), trial.to_cut, trial.seed if trial.id >= 0 else None),
            *(trial.origin, json.dumps(trial.settings), trial.error),
        )
        for trial, merits in entries
    ]
    details = [trial.details for trial, _ in entries]
    plain = {name: None for facts in details for name, it in facts.items() if isinstance(it, int | float | str)}
    return polars.DataFrame(rows, schema=columns, orient="row").with_columns(
        polars.Series(name, [facts.get(name) for facts in details], strict=False)
        for name in plain
        if name not in columns
    )


def _margin(merits: Array) -> float | None:
    mean, _, high = estimate(merits)
    return high - mean if len(merits) > 1 else None
