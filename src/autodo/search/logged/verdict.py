"""From the final test on a log to advice, with its reasons in plain words."""

import math
from typing import Any, NamedTuple

from autodo.evaluation.estimates import FEWEST_TEST_EPISODES, Estimate, Verdict
from autodo.evaluation.offline.assessor import Assessment, interval
from autodo.evaluation.offline.fqe import Valued

PRACTICE = "current practice"
HIDDEN_FACTORS = (
    "Any estimate from a log assumes that it holds everything the decisions were based on. If something unrecorded "
    "drove both the actions and the outcomes, no check here can show it."
)
_FEWEST_EFFECTIVE_EPISODES = 30
_CALIBRATION_TAIL = 0.001


class Hearing(NamedTuple):
    """Everything on the test part. `reference` is the user's `rule` if that validated better than practice.

    `look` counts the different winners that this test part has judged.
    """

    winner: Assessment
    logged: Assessment
    reference: Assessment
    rule: str | None
    calibration: Assessment
    sampled: tuple[dict[str, Valued], float] | None
    look: int

    @property
    def tail(self) -> float:
        """Half of what is left of a 5% chance of a false "improves", so that all looks together stay within it."""
        return 0.05 / 2 ** min(self.look, 40)

    @property
    def gain(self) -> Estimate:
        return self.winner.gain_over(self.reference, self.tail)


def verdict_of(hearing: Hearing) -> Verdict:
    gain, count = hearing.gain, len(hearing.logged.valued.merits)
    rival = f"your rule {hearing.rule!r}" if hearing.rule else PRACTICE
    evidence = f"its gain, estimated on {count:,} held-out episodes or groups, is {gain}."
    if count < FEWEST_TEST_EPISODES:
        more = math.ceil(3 * FEWEST_TEST_EPISODES / count)
        word, reasons = (
            "cannot_tell",
            [
                f"Only {count} independent episodes or groups are left for the test; a verdict needs "
                f"{FEWEST_TEST_EPISODES}. "
                f"Bring about {more} times as much data."
            ],
        )
    elif gain.high <= 0:
        word, reasons = "keep_current", [f"Keep {rival}: the best policy found is no better; {evidence}"]
    elif gain.low <= 0:
        word, reasons = (
            "cannot_tell",
            [f"The best policy found and {rival} are too close to call: {evidence}", _data_needed(hearing)],
        )
    elif doubts := _doubts(hearing):
        word, reasons = (
            "cannot_tell",
            [
                *doubts,
                "More of the same data would not settle this; a trial of the policy, "
                "or a log with more varied actions, would.",
            ],
        )
    else:
        word, reasons = "improves", [f"The policy beats {rival}: {evidence}"]
    if hearing.look > 1:
        reasons.append(
            f"This is look {hearing.look} at the same test episodes, so the gain's interval "
            "is widened to share one error budget."
        )
    if word != "improves":
        reasons.append("Change nothing. The policy file imitates current practice.")
    return Verdict(word, [*reasons, HIDDEN_FACTORS])


def _data_needed(hearing: Hearing) -> str:
    gain, logged = hearing.gain, hearing.logged.valued.merits
    # With no gain in sight, the question is what it takes to see a small one.
    sought = max(gain.mean, 0.05 * float(logged.std()), 0.01 * abs(float(logged.mean())))
    times = ((gain.high - gain.mean) / sought) ** 2 if sought else 0.0
    if times < 1:
        return f"Any gain is below {gain.high:.3g}. Only about ten times as much data would show one that small."
    # Twice what only just shows it, for a fair chance.
    return (
        f"About {float(f'{2 * times:.2g}'):,.0f} times as much data would show a gain of {sought:.3g}, if there is one."
    )


def _doubts(hearing: Hearing) -> list[str]:
    winner, logged, doubts = hearing.winner, hearing.logged, []
    over_practice = winner.gain_over(logged, hearing.tail)
    if winner.is_guess:
        doubts.append(
            f"The best policy strays from anything logged in {max(winner.unsupported, winner.lost):.0%} of its "
            "decisions, so its estimate is a guess."
        )
    if over_practice.low <= 0:
        doubts.append(f"The policy beats your rule, but not clearly {PRACTICE}: that gain is {over_practice}.")
    error = hearing.calibration.gain_over(logged, _CALIBRATION_TAIL)
    if error.low > 0 and error.mean > over_practice.mean / 2:
        doubts.append(
            f"The estimators fail their check: they put {PRACTICE} at {hearing.calibration.estimate.mean:.5g}, and it "
            f"earned {logged.estimate.mean:.5g}. Something that drove the decisions may be missing from the log."
        )
    if hearing.sampled and hearing.sampled[1] >= _FEWEST_EFFECTIVE_EPISODES:
        name, valued = list(hearing.sampled[0].items())[-1]
        if (second := interval(valued, logged.valued.merits)).mean <= 0:
            doubts.append(f"The estimators disagree. {name} puts the gain at {second}.")
    return doubts


def evidence_of(hearing: Hearing) -> dict[str, Any]:
    """The search's winner by each estimator, for a report."""

    def row(name: str, valued: Valued | None, note: str, effective: float | None = None) -> dict[str, Any]:
        figures = interval(valued)._asdict() if valued else dict.fromkeys(Estimate._fields, math.nan)
        finite = {key: value if math.isfinite(value) else None for key, value in figures.items()}
        return {"name": name, **finite, "effective_episodes": effective, "note": note}

    rows = [
        row(name, valued, "" if counts else "Too unsteady here to count.")
        for name, valued, counts in hearing.winner.opinions
    ]
    if hearing.sampled:
        estimates, effective = hearing.sampled
        note = "" if effective >= _FEWEST_EFFECTIVE_EPISODES else "Too few logged episodes follow the policy to count."
        rows += [row(name, valued, note, effective) for name, valued in estimates.items()]
    else:
        rows.append(row("Importance sampling", None, "Not applicable to amounts, or to one long history."))
    calibration = {"logged": hearing.logged.estimate.mean, "estimated": hearing.calibration.estimate.mean}
    return {"estimators": rows, "unsupported": hearing.winner.unsupported, "calibration": calibration}
