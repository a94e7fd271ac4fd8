"""Intervals for mean returns, and the verdict that follows from them."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from autodo.lazy import special
from autodo.storage import Array

FEWEST_TEST_EPISODES = 10


class Estimate(NamedTuple):
    """A mean and its 95% interval."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return "unknown" if math.isnan(self.mean) else f"{self.mean:.5g} (95%: {self.low:.5g} to {self.high:.5g})"


UNKNOWN = Estimate(math.nan, -math.inf, math.inf)


def estimate(returns: Array) -> Estimate:
    """Student's interval for independent episodes."""
    if len(returns) < 2:
        return UNKNOWN._replace(mean=float(returns[0])) if len(returns) else UNKNOWN
    mean = float(returns.mean())
    margin = float(special.stdtrit(len(returns) - 1, 0.975)) * standard_error(returns)
    return Estimate(mean, mean - margin, mean + margin)


def standard_error(values: Array) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else math.inf


def differences(ours: Array, theirs: Array) -> Array:
    """Episode by episode, over those that both played. Rounding error is not a gain."""
    shared = min(len(ours), len(theirs))
    ours, theirs = ours[:shared], theirs[:shared]
    return np.where(np.isclose(ours, theirs, rtol=1e-12, atol=0), 0.0, ours - theirs)


class Verdict(str):
    """One of "improves", "keep_current" and "cannot_tell", with `reasons`."""

    reasons: list[str]

    def __new__(cls, word: str, reasons: Sequence[str] = ()) -> Self:
        verdict = super().__new__(cls, word)
        verdict.reasons = list(reasons)
        return verdict


def judge(gain: Estimate, episodes: int, baseline: str, doubts: Sequence[str]) -> Verdict:
    """Any of `doubts` is enough to withhold a verdict."""
    if doubts:
        return Verdict("cannot_tell", doubts)
    if episodes < FEWEST_TEST_EPISODES:
        reason = f"Only {episodes} test episodes fitted in the time; a verdict needs {FEWEST_TEST_EPISODES}."
        return Verdict("cannot_tell", [reason])
    evidence = f"the gain over {episodes:,} test episodes is {gain}."
    if gain.low > 0:
        return Verdict("improves", [f"The policy beats the best baseline, {baseline!r}: {evidence}"])
    if gain.high <= 0:
        return Verdict("keep_current", [f"Keep {baseline!r}: the search found nothing better, and {evidence}"])
    return Verdict("cannot_tell", [f"The policy and {baseline!r} are too close to call: {evidence}"])
