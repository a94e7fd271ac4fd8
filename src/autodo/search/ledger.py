"""Every trial so far and how they rank, kept in step with the journal."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from autodo.clock import now
from autodo.evaluation.estimates import differences, standard_error
from autodo.search.journal import Journal
from autodo.search.trials import Order, Outcome, Trial
from autodo.storage import Array

KEPT_TRIALS = 24


def adjusted_mean(merits: Array, yardstick: Array | None) -> float:
    """The mean that `merits` would have over all the yardstick's episodes.

    A weak candidate plays only the first few. As far as its returns move with the yardstick's, the luck of
    those few is known and is taken out.
    """
    if yardstick is None:
        return float(merits.mean())
    ours, theirs = merits[: len(yardstick)], yardstick[: len(merits)]
    deviations = theirs - theirs.mean()
    variation = deviations @ deviations
    slope = min(1.0, max(0.0, (ours - ours.mean()) @ deviations / variation)) if variation else 0.0
    return float(ours.mean() - slope * (theirs.mean() - yardstick.mean()))


def one_a_pipeline_first(ranked: list[Trial]) -> list[Trial]:
    """The best trial of each agent and seed, then the others, both in the order given."""
    firsts = {(trial.agent, trial.seed): trial for trial in reversed(ranked)}
    return sorted(ranked, key=lambda trial: trial is not firsts[trial.agent, trial.seed])


class Entrants(NamedTuple):
    winner: Trial | None
    baseline: Trial | None
    shipped: Trial


class Ledger:
    """The leader is the trial that has beaten each challenger on the validation episodes both played."""

    def __init__(self, journal: Journal, kept: int = KEPT_TRIALS) -> None:
        self.journal, self._kept = journal, kept
        rows = journal.trials()
        self.trials = {trial.id: trial for trial in rows if trial.id >= 0}
        self.baselines = [trial for trial in reversed(rows) if trial.id < 0]
        self.merits = {at: np.frombuffer(blob, "<f8") for at, blob in journal.blobs("merits").items()}
        self.leader = self.trials.get(journal.fact("leader"))
        self.continuable, self._with_policy = journal.holders("checkpoint"), journal.holders("policy")
        # A continued run's time goes on from its last score. It is only recorded, and decides nothing.
        self._origin = now() - max((trial.moments[-1][0] for trial in rows if trial.moments), default=0.0)
        self._rescore()

    @property
    def yardstick(self) -> Array | None:
        return self.merits[self.leader.id] if self.leader else None

    def ranked(self) -> list[Trial]:
        return self.best_first(self.trials.values())

    def best_first(self, trials: Iterable[Trial]) -> list[Trial]:
        """Those that have a score. A tie goes to the leader, then to the earlier."""
        scored = [trial for trial in trials if trial.score is not None]
        return sorted(scored, key=lambda trial: (trial.score, trial is self.leader, -trial.id), reverse=True)

    def imitation(self) -> Trial | None:
        """The best stand-in for a log's practice."""
        everyone = (*self.trials.values(), *self.baselines)
        return next(iter(self.best_first(trial for trial in everyone if trial.details.get("imitates"))), None)

    def entrants(self) -> Entrants | None:
        """A built-in baseline ships where it beat every trial. A user's rule is code, and cannot."""
        winner, baselines = self.leader, self.ranked_baselines()
        shipped, built_in = winner, next((trial for trial in baselines if trial.id in self._with_policy), None)
        if built_in and (not winner or differences(self.merits[built_in.id], self.merits[winner.id]).mean() > 0):
            shipped = built_in
        return Entrants(winner, baselines[0] if baselines else None, shipped) if shipped else None

    def ranked_baselines(self) -> list[Trial]:
        """A tie goes to the user's own rule."""
        scored = [trial for trial in self.baselines if trial.score is not None]
        return sorted(scored, key=lambda trial: (trial.score, trial.origin == "rule"), reverse=True)

    def new_trial(self, agent: str, settings: dict[str, object], seed: int, origin: str) -> Trial:
        trial = Trial(next(reversed(self.trials), -1) + 1, agent, settings, seed, origin)
        self.trials[trial.id] = trial
        return trial

    def begin(self, trial: Trial, order: Order) -> None:
        trial.status, trial.order = "running", order
        self.journal.write(trial)

    def record(self, trial: Trial, outcome: Outcome) -> None:
        order = trial.order or Order()
        complete = outcome.finished and len(outcome.merits) > 0
        trial.steps, trial.seconds = trial.steps + outcome.steps, trial.seconds + outcome.seconds
        trial.status = "done" if order.last and complete else "paused"
        trial.order = None if complete else order
        with self.journal.transaction():
            if outcome.rechecked and len(outcome.rechecked.merits) > len(self.merits[trial.id]):
                self.merits[trial.id], trial.to_cut = outcome.rechecked.merits, outcome.rechecked.to_cut
                self.journal.write(trial, **_kept_parts(outcome.rechecked))
                self._rescore()
            improved = len(outcome.merits) > 0 and self._enter(trial, outcome)
            if complete:
                trial.curve.append(adjusted_mean(outcome.merits, self.yardstick))
                best = self.leader.score if self.leader else None
                trial.moments.append([round(now() - self._origin, 3), trial.steps, best or 0.0])
            self.journal.write(trial, checkpoint=outcome.checkpoint, **(_kept_parts(outcome) if improved else {}))
            if outcome.checkpoint:
                self.continuable.add(trial.id)
            self._prune()

    def fail(self, trial: Trial, message: str) -> None:
        trial.status, trial.order, trial.error = "failed", None, message
        with self.journal.transaction():
            self.journal.write(trial)
            self.journal.drop(trial.id, "checkpoint")
        self.continuable.discard(trial.id)

    def record_baseline(self, trial: Trial, outcome: Outcome) -> None:
        if not len(outcome.merits):
            return
        trial.status, trial.steps, trial.seconds = "baseline", outcome.steps, outcome.seconds
        trial.score, trial.to_cut = adjusted_mean(outcome.merits, self.yardstick), outcome.to_cut
        self.merits[trial.id], trial.details = outcome.merits, outcome.details or {}
        if outcome.policy:
            self._with_policy.add(trial.id)
        self.baselines = [*(other for other in self.baselines if other.id != trial.id), trial]
        with self.journal.transaction():
            self.journal.write(trial, **_kept_parts(outcome))

    def forget_rules(self) -> None:
        """A rule is code, which may have changed since it was scored."""
        with self.journal.transaction():
            for trial in self.baselines:
                if trial.origin == "rule":
                    self.journal.erase(trial.id)
                    self._with_policy.discard(trial.id)
        self.baselines = [trial for trial in self.baselines if trial.origin != "rule"]

    def pause_all(self) -> None:
        """A trial that never got anywhere leaves no row."""
        with self.journal.transaction():
            for trial in [trial for trial in self.trials.values() if trial.order]:
                trial.status = "paused"
                self.journal.write(trial)
                if trial.score is None and not trial.steps:
                    self.journal.erase(self.trials.pop(trial.id).id)

    def _enter(self, trial: Trial, outcome: Outcome) -> bool:
        """Take the outcome as the trial's best policy if it is, and say whether it was."""
        leads, score = self._beats_leader(trial, outcome.merits), self._score(outcome.merits)
        if not leads and trial.score is not None and (trial is self.leader or score < trial.score):
            return False
        trial.score, trial.to_cut, self.merits[trial.id] = score, outcome.to_cut, outcome.merits
        trial.details = outcome.details or {}
        self._with_policy.add(trial.id)
        if leads:
            self.leader = trial
            self.journal.note(leader=trial.id, conclusion=None)
            self._rescore()
        return True

    def _beats_leader(self, trial: Trial, merits: Array) -> bool:
        if (yardstick := self.yardstick) is None:
            return True
        gains = differences(merits, yardstick)
        if len(merits) > len(yardstick) or (trial is self.leader and len(merits) == len(yardstick)):
            # The leader is the luckiest of many. Longer training or longer scoring gets the benefit of the doubt.
            return bool(gains.mean() >= -self._doubt(gains))
        return bool(gains.mean() > 0)

    def _doubt(self, gains: Array) -> float:
        if len(gains) > 3:
            return 0.5 * standard_error(gains)
        # So few episodes have no usable spread; a twentieth of what the search has gained stands in for it.
        scores = [trial.score for trial in (self.leader, *self.baselines) if trial and trial.score is not None]
        return max(0.0, scores[0] - min(scores)) / 20

    def _score(self, merits: Array) -> float:
        yardstick = self.yardstick
        return min(adjusted_mean(merits, yardstick), np.inf if yardstick is None else float(yardstick.mean()))

    def _rescore(self) -> None:
        for trial in self.trials.values():
            if trial.id in self.merits:
                trial.score = self._score(self.merits[trial.id])
        for trial in self.baselines:
            trial.score = adjusted_mean(self.merits[trial.id], self.yardstick)

    def _prune(self) -> None:
        """Only the best trials are continued or shipped; the rest keep their rows alone."""
        for kind, holders in (("checkpoint", self.continuable), ("policy", self._with_policy)):
            idle = self.best_first(self.trials[at] for at in holders if at >= 0 and not self.trials[at].order)
            if kind == "policy":
                idle = one_a_pipeline_first(idle)
            for trial in idle[self._kept :]:
                if not (trial.details.get("imitates") and trial is self.imitation()):
                    holders.remove(trial.id)
                    self.journal.drop(trial.id, kind)


def _kept_parts(outcome: Outcome) -> dict[str, bytes | None]:
    return {"policy": outcome.policy, "merits": outcome.merits.astype("<f8").tobytes()}
