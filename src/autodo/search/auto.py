"""The default search: try a portfolio and TPE's proposals, continue the promising, then spend on the best."""

import math
from collections import defaultdict, deque

import numpy as np

from autodo.agents.domains import Settings
from autodo.problems.randomness import SEED_LIMIT
from autodo.search.searchers import TPE
from autodo.search.strategy import Field
from autodo.search.trials import Order, Trial

EXPLORING_SHARE = 0.45
# While no trial has beaten the baselines there is nothing worth spending on.
EXPLORING_SHARE_WITHOUT_SIGNAL = 0.75
PROMOTED_ONE_IN = 3
LONGEST_RUNG = 3
FINAL_SLICES = 4
# A finalist of another agent may trail the leader by this share of the leader's gain over the baselines.
CONTENDER_GAP = 0.15


def _units(slices_done: int) -> float:
    """Slices of 1, 1, 2, 4...: each doubles a trial's training."""
    return float(2 ** max(0, slices_done - 1))


def _standing(trial: Trial) -> float:
    """A trial goes on from its latest weights, so an earlier, better score is no reason to continue it."""
    return min([trial.score or 0.0, *trial.curve[-1:]])


class AutoStrategy:
    def __init__(self, field: Field) -> None:
        self._field, self._ledger = field, field.ledger
        earlier = [trial for trial in self._ledger.trials.values() if field.admits(trial)]
        tried = [(trial.agent, trial.settings) for trial in earlier]
        entered = field.course.portfolio(field)
        self._portfolio = deque(entry for entry in entered if entry not in tried)
        self._admitted = {trial.id for trial in earlier}
        self._histories = {name: field.new_history(name) for name in field.agents}
        self._rungs: dict[int, list[float]] = defaultdict(list)
        self._best_of = dict.fromkeys(dict(entered), -math.inf)
        self._told: dict[int, int] = {}
        self._new_units = self._continued_units = 0.0
        self._finalists: dict[int, int] | None = None
        self._final_units = 0.0
        for trial in earlier:
            self.tell(trial)

    def ask(self) -> tuple[Trial, Order] | None:
        if self._finalists is None:
            if self._still_exploring():
                return self._explore()
            trials = self._ledger.trials.values()
            # With a fixed number of trials, each is heard before the finalists are chosen.
            if not self._field.has_room and any(trial.status == "running" for trial in trials):
                return None
            self._begin_finale()
        return self._finish()

    def tell(self, trial: Trial) -> None:
        if trial.id not in self._admitted or trial.order:
            return
        if trial.id not in self._told:
            self._histories[trial.agent].tell(trial.settings, trial.curve[0] if trial.curve else -math.inf)
        for rung in range(self._told.get(trial.id, 0), len(trial.curve)):
            self._rungs[rung].append(trial.curve[rung])
        self._told[trial.id] = len(trial.curve)
        if trial.agent in self._best_of:
            self._best_of[trial.agent] = max([self._best_of[trial.agent], *trial.curve])

    def _still_exploring(self) -> bool:
        if not self._field.has_room:
            return False
        promising = self._leaders_gain() > 0 or self._late_bloomer()
        share = EXPLORING_SHARE if promising else EXPLORING_SHARE_WITHOUT_SIGNAL
        return self._field.schedule.elapsed_share < share or not self._contenders()

    def _leaders_gain(self) -> float:
        cheap = [trial.score for trial in self._ledger.baselines if trial.origin != "rule" and trial.score is not None]
        leader = self._ledger.leader
        return (leader.score or 0.0) - max(cheap, default=-math.inf) if leader else 0.0

    def _beats_chance(self, trial: Trial) -> bool:
        chance = max((it.score or 0.0 for it in self._ledger.baselines if it.origin == "random"), default=math.inf)
        return (trial.score or 0.0) > chance

    def _late_bloomer(self) -> Trial | None:
        blooms_late = self._field.course.blooms_late
        return next((it for it in self._contenders() if blooms_late(it) and self._beats_chance(it)), None)

    def _contenders(self) -> list[Trial]:
        """The trials that can be continued, best first."""
        trials = [self._ledger.trials[at] for at in sorted(self._ledger.continuable & self._admitted)]
        return sorted(self._ledger.best_first(it for it in trials if it.steps), key=_standing, reverse=True)

    def _explore(self) -> tuple[Trial, Order]:
        new_share = self._new_units / max(1.0, self._new_units + self._continued_units)
        if new_share > (0.7 if self._portfolio else 0.35) and (trial := self._promotable()):
            self._continued_units += (units := _units(len(trial.curve)))
            return trial, Order(units)
        self._new_units += 1
        rng, origin = self._field.rng(), "portfolio" if self._portfolio else "tpe"
        name, settings = self._portfolio.popleft() if self._portfolio else self._propose(rng)
        self._histories[name].add(settings)
        trial = self._ledger.new_trial(name, settings, int(rng.integers(SEED_LIMIT)), origin)
        self._admitted.add(trial.id)
        return trial, Order()

    def _promotable(self) -> Trial | None:
        """The best paused trial in the top third of those that got as far. A tie is never cut.

        Families start at very different speeds, so the best of each goes on too while it beats random actions.
        """
        families, late_bloomer = set(), self._late_bloomer()
        for trial in self._contenders():
            rung, family = len(trial.curve) - 1, self._field.agents[trial.agent].family
            heads_family = trial is late_bloomer or (family not in families and self._beats_chance(trial))
            families.add(family)
            if trial.status == "paused" and not trial.order and 0 <= rung < LONGEST_RUNG:
                peers = self._rungs[rung]
                in_top = sum(score > trial.curve[-1] for score in peers) < (len(peers) + 1) // PROMOTED_ONE_IN
                if in_top or (heads_family and rung < LONGEST_RUNG - 1):
                    return trial
        return None

    def _propose(self, rng: np.random.Generator) -> tuple[str, Settings]:
        bests = np.array(list(self._best_of.values()))
        odds = 1 / (1 + (bests > bests[:, None]).sum(axis=1)) ** 2
        name = list(self._best_of)[rng.choice(len(odds), p=odds / odds.sum())]
        # With every setting pinned there is nothing to propose, and only the seed differs.
        point = TPE(warm_up=0).ask(self._histories[name], rng)
        return name, self._field.agents[name].settings(point)

    def _begin_finale(self) -> None:
        field, contenders = self._field, self._contenders()
        if not field.schedule.timed and not self._new_units and any(it.status == "done" for it in contenders):
            contenders = []
        chosen = contenders[:1]
        if contenders and field.workers > 1 and (late_bloomer := self._late_bloomer()) and late_bloomer not in chosen:
            chosen.append(late_bloomer)
        if contenders and field.workers > len(chosen):
            # Early scores favour quick learners, so a close runner-up of another agent gets its chance too.
            floor = _standing(contenders[0]) - CONTENDER_GAP * max(0, self._leaders_gain())
            agents = {trial.agent for trial in chosen}
            chosen += [it for it in contenders if it.agent not in agents and _standing(it) >= floor][:1]
        chosen += [trial for trial in contenders if trial not in chosen][: field.workers - len(chosen)]
        # More workers bring more time, but no more steps.
        chosen = chosen[:1] if field.schedule.short_of_steps else chosen
        self._finalists = {trial.id: FINAL_SLICES for trial in chosen}
        # An earlier call's finale was no exploring, or each continuation would take many times the last.
        rungs = [0 if it.status == "done" else len(it.curve) - 1 for it in self._ledger.trials.values() if it.curve]
        explored = sum(2 ** min(rung, LONGEST_RUNG) for rung in rungs)
        self._final_units = math.inf if field.has_room else max(2.0, explored / field.workers)

    def _finish(self) -> tuple[Trial, Order] | None:
        """A finalist's learning rate falls to nothing over its last slices."""
        assert self._finalists is not None
        schedule = self._field.schedule
        for at, left in list(self._finalists.items()):
            trial = self._ledger.trials[at]
            if trial.status == "running" or not left:
                continue
            if at not in self._ledger.continuable:
                del self._finalists[at]
                spare = [other for other in self._contenders() if other.id not in self._finalists]
                self._finalists |= {other.id: left for other in spare[:1]}
                return self._finish()
            units = self._final_units / FINAL_SLICES
            slices = 1
            if schedule.timed:
                # In a short run, one long slice wastes less on scoring than several.
                slices = min(left, math.ceil(left * schedule.unit / max(schedule.left, 1e-9)))
                whole = schedule.left * slices / left / schedule.unit
                scoring = schedule.validation_seconds(whole) / schedule.unit
                units = min(units * slices, max(whole / 2, whole - scoring))
            units = min(units, schedule.purse.units_left * slices / left / len(self._finalists))
            self._finalists[at] = rest = left - slices
            pace, recheck = (left / FINAL_SLICES, rest / FINAL_SLICES), trial is self._ledger.leader
            return trial, Order(units, pace=pace, last=not rest, recheck=recheck and left == FINAL_SLICES)
        return None
