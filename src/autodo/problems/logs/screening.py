"""Columns that must not become inputs by accident: ids, free text, and what was not known when deciding.

A table cannot prove when a value became known. So a column counts as a leak only on strong evidence from its
values, or on its name together with some evidence, and a weaker suspect is kept and flagged.
"""

import re
import zlib
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from autodo.policy.column_kinds import folded, listed
from autodo.policy.inputs import MOST_ONE_HOT
from autodo.problems.logs.dependence import carries_over, explained, extra_share, indicators, linear_share
from autodo.problems.logs.ordering import Order
from autodo.problems.logs.roles import Roles, is_id
from autodo.problems.logs.sheet import Sheet, as_floats, is_date, is_number, is_plain, words_in
from autodo.storage import Array

_TEXT_WORDS = {*words_in("note notes comment comments remark remarks description memo")}
_OUTCOME_WORDS = {
    *words_in("reward return profit revenue payoff outcome result winner won sales sold demand cost"),
    *words_in("clicked converted conversion churned purchased success survived died final"),
}
_FUTURE_WORDS = {*words_in("future tomorrow tomorrows rul hindsight")}
_LATER_WORDS = {*words_in("next after new end ending closing post"), *_FUTURE_WORDS}
_EARLIER_WORDS = {*words_in("last prev previous prior past lag lagged yesterday yesterdays recent before ago")}
_FORESEEN_WORDS = {*words_in("forecast expected predicted estimated planned scheduled target due arriving")}
_STANDING_WORDS = {*words_in("avg average mean typical usual rate level regime state unit per far index signal")}
_FEWEST_ROWS = 12
_MOST_ROWS = 10_000
_MOST_CELLS = 2_000_000
_MOST_CROSS_CHECKED = 60
# Shares of variance: of a copy, of a copy with a little noise, and of a column that looks too good.
_EXACT, _NEARLY, _MOSTLY = 0.9999, 0.98, 0.9


class Finding(NamedTuple):
    reason: str
    leak: bool = True


def why_no_input(name: str, column: pl.Series) -> str | None:
    """For a column that no policy should see, whatever the rows' order."""
    if not column.count():
        return "is empty"
    if not is_plain(column):
        return f"holds values of type {column.dtype}, and not numbers, labels or dates"
    if is_id(name) and not (column.dtype.is_float() and (column != column.round()).any()):
        return "is an id"
    if is_number(column) and folded(name) in ("step", "timestep", "timestamp"):
        return "is a time"
    if column.dtype == pl.String and folded(name) != "state":
        distinct = column.drop_nulls().n_unique()
        if _TEXT_WORDS & {*words_in(name)} or distinct > min(MOST_ONE_HOT, max(_FEWEST_ROWS, column.count() / 2)):
            return "is free text or an id"
    return "counts the rows" if _is_serial(column) else None


def _is_serial(column: pl.Series) -> bool:
    if not is_number(column) or column.has_nulls() or len(column) < 2 * _FEWEST_ROWS:
        return False
    numbers = column.to_numpy()
    return bool(float(numbers.max()) - float(numbers.min()) == len(column) - 1 == column.n_unique() - 1)


class Screen:
    """Looks at a fixed sample of decisions, with those just before and after them."""

    def __init__(self, sheet: Sheet, roles: Roles, order: Order, rewards: Array) -> None:
        self.sheet, self.roles, self.order, self.all_rewards = sheet, roles, order, rewards
        count = min(len(rewards), _MOST_ROWS, max(200, _MOST_CELLS // (len(roles.state) + 1)))
        self.picks = np.sort(np.random.default_rng(0).choice(len(rewards), count, replace=False))
        self.episodes = np.searchsorted(order.starts, self.picks, "right") - 1
        self.has_past = self.picks > order.starts[self.episodes]
        self.has_next = self.picks + 1 < order.starts[self.episodes + 1]
        self.rewards = rewards[self.picks]
        self.names = [name for name in roles.state if not is_date(sheet[name])]
        self.now, self.earlier, self.later = ({it: self._values(it, by) for it in self.names} for by in (0, -1, 1))
        self.actions, self.earlier_actions = ([self._values(it, by) for it in roles.action] for by in (0, -1))

    def findings(self, names: list[str]) -> dict[str, Finding]:
        tests: list[Callable[[str], Finding | None]] = [self._by_name, self._later_state, self._later_rewards]
        tests += [self._own_reward, self._own_action]
        names = [name for name in names if name in self.now and len(self.picks) >= _FEWEST_ROWS]
        names, findings = [name for name in names if np.ptp(self.now[name])], {}
        for name in names:
            if found := [finding for test in tests if (finding := test(name))]:
                findings[name] = max(found, key=lambda finding: finding.leak)
        leaks = [name for name, finding in findings.items() if finding.leak]
        for name in names if leaks and len(names) <= _MOST_CROSS_CHECKED else ():
            if name not in leaks and self._follows_from(name, leaks):
                findings[name] = Finding(f"can be worked out from what comes too soon in {listed(leaks)}")
        return findings

    def is_episode_id(self, name: str) -> bool:
        column, starts = self.sheet[name], self.order.starts
        if name not in self.now or len(starts) <= _FEWEST_ROWS + 1 or not self._is_static(name):
            return False
        firsts = column.gather(self.order.rows[starts[:-1]])
        return firsts.n_unique() == len(firsts) if column.dtype == pl.String else _is_serial(firsts)

    def _values(self, name: str, shift: int) -> Array:
        """A label gets an arbitrary number, the same in every column."""
        cells = self.sheet[name].gather(self.order.rows[(self.picks + shift).clip(0, len(self.all_rewards) - 1)])
        if cells.dtype == pl.String:
            return np.array([zlib.crc32(repr(cell).encode()) / 2**32 for cell in cells.to_list()])
        numbers = as_floats(cells)
        known = np.isfinite(numbers)
        return np.where(known, numbers, np.median(numbers[known]) if known.any() else 0)

    def _is_static(self, name: str) -> bool:
        return bool(self.has_next.any() and (self.now[name] == self.later[name])[self.has_next].all())

    def _others(self, name: str) -> list[Array]:
        """Other suspects are no controls, or two of a kind would explain each other away."""
        suspects = {name, *self._like_reward, *(it for it in self.names if _sounds_like_outcome(it))}
        return [values for other, values in self.now.items() if other not in suspects]

    @cached_property
    def _like_reward(self) -> dict[str, float]:
        shares = {name: explained(self.rewards, values) for name, values in self.now.items()}
        return {name: share for name, share in shares.items() if share >= _MOSTLY}

    @cached_property
    def _totals(self) -> tuple[Array, Array]:
        """For each pick, its episode's return and the part of that still to come."""
        sums, starts = np.append(0, np.cumsum(self.all_rewards)), self.order.starts
        at_end = sums[starts[self.episodes + 1]]
        return at_end - sums[starts[self.episodes]], at_end - sums[self.picks]

    @cached_property
    def _foretells(self) -> Array:
        """For each pair of columns, whether the first tells the second's next value far better than its own."""
        now, later = (np.array(list(it.values()))[:, self.has_next] for it in (self.now, self.later))
        unforeseen = 1 - linear_share(now, later)
        return np.asarray((unforeseen < 0.02 * unforeseen.diagonal()) & (unforeseen.diagonal() > 1e-9))

    def _by_name(self, name: str) -> Finding | None:
        words, values = {*words_in(name)}, self.now[name]
        if words & _FUTURE_WORDS and not words & _FORESEEN_WORDS:
            return Finding("is named as something that comes later")
        if not _sounds_like_outcome(name):
            return None
        others = self._others(name)
        outcomes = (self.rewards, self._totals[0]) if self._is_static(name) else (self.rewards,)
        if max(extra_share(outcome, [values], others + self.actions) for outcome in outcomes) < 0.05:
            return None
        if words & _OUTCOME_WORDS <= {"demand", "cost"}:
            # These are often known beforehand, which shows when they are labels, or when practice follows them.
            followed = max(extra_share(action, [values], others) for action in self.actions) > 0.05
            if not is_number(self.sheet[name]) or self._is_static(name) or (followed and "demand" in words):
                return Finding("is named like an outcome, and tells of the reward", leak=False)
        return Finding("is named like an outcome, and gives away the reward")

    def _later_state(self, name: str) -> Finding | None:
        """That x is the next y says either that x comes too soon or that y is a record of the past."""
        words, rows = {*words_in(name)}, self.has_next
        if rows.sum() < _FEWEST_ROWS or words & (_FORESEEN_WORDS | _EARLIER_WORDS):
            return None
        at, foretells = self.names.index(name), self._foretells
        for other in (self.names[column] for column in np.flatnonzero(foretells[at])):
            finding = Finding(f"gives away the next {other!r}")
            if words & _LATER_WORDS or _sounds_like_outcome(name):
                return finding
            # Orders in a pipeline move up a place at each step, and enter it as an action.
            fed = foretells[:, at].any() or any(
                linear_share(it[rows], self.later[name][rows]) > _MOSTLY for it in self.actions
            )
            if fed or {*words_in(other)} & _EARLIER_WORDS:
                continue
            both = rows & self.has_past
            by_this, by_earlier = (
                extra_share(self.now[name][both], [it[both] for it in actions], [self.now[other][both]])
                for actions in (self.actions, self.earlier_actions)
            )
            numbered_alike = re.sub(r"\d+", "", name) == re.sub(r"\d+", "", other)
            if by_this > by_earlier + 0.05 or not (numbered_alike or by_earlier > by_this + 0.05):
                return finding
        return None

    def _later_rewards(self, name: str) -> Finding | None:
        values, (returns, to_come), rows = self.now[name], self._totals, self.has_next
        if rows.sum() < _FEWEST_ROWS:
            return None
        if self._is_static(name):
            _, firsts = np.unique(self.episodes, return_index=True)
            if len(firsts) >= _FEWEST_ROWS and explained(returns[firsts], values[firsts]) > 0.999:
                return Finding("gives away its episode's return")
            return None
        steps_left = self.order.starts[self.episodes + 1] - self.picks
        if linear_share(values, to_come) > _EXACT and linear_share(steps_left, to_come) < _NEARLY:
            return Finding("gives away the rewards still to come")
        if (
            linear_share(values[rows], self.all_rewards[self.picks[rows] + 1])
            > _EXACT
            > linear_share(values, self.rewards)
        ):
            return Finding("gives away the next reward")
        gained, to_gain = (values - self.earlier[name])[self.has_past], (self.later[name] - values)[rows]
        if linear_share(gained, self.rewards[self.has_past]) > _EXACT > linear_share(to_gain, self.rewards[rows]):
            return Finding("is a running total that already holds its row's reward")
        varied = np.ptp(np.diff(self.order.starts))
        if varied and linear_share(values, steps_left == 1) > _EXACT:
            return Finding("marks each episode's last row, as a column for terminated= does")
        if varied and linear_share(values, steps_left) > _EXACT:
            return Finding("tells exactly when its episode ends", leak=False)
        return None

    def _own_reward(self, name: str) -> Finding | None:
        """A queue's length may fix the reward too, but it carries over from the step before, as no copy does."""
        values = self.now[name]
        if name not in self._like_reward and extra_share(self.rewards, [values], self.actions) < _NEARLY:
            return None
        if self._carries_over(name, self._others(name)):
            return None
        action_counts = extra_share(self.rewards, self.actions, [values, *indicators(values)]) > 0.03
        if self._like_reward.get(name, 0) >= _NEARLY and not action_counts:
            return Finding("gives away the reward")
        return Finding("nearly fixes the reward", leak=False)

    def _follows_from(self, name: str, leaks: list[str]) -> bool:
        """As units sold do from the closing stock, the opening stock and the order."""
        values, rows = self.now[name], self.has_past
        if rows.sum() < _FEWEST_ROWS or self._is_static(name) or {*words_in(name)} & (_EARLIER_WORDS | _FORESEEN_WORDS):
            return False
        others = [it for other, it in self.now.items() if other not in leaks and linear_share(it, values) < _NEARLY]
        if extra_share(values, [self.now[leak] for leak in leaks], others + self.actions) < _NEARLY:
            return False
        was_settled = any(linear_share(self.earlier[leak][rows], values[rows]) > _NEARLY for leak in leaks)
        return not was_settled and not self._carries_over(name, others)

    def _carries_over(self, name: str, others: list[Array]) -> bool:
        rows = self.has_past
        past, present = ([it[rows] for it in its] for its in ([self.earlier[name], *self.earlier_actions], others))
        return bool(rows.sum() >= _FEWEST_ROWS and carries_over(self.now[name][rows], past, present))

    def _own_action(self, name: str) -> Finding | None:
        """Practice may also follow a column to the letter, so only a name that says so settles it."""
        for action, taken in zip(self.roles.action, self.actions):
            if min(explained(taken, self.now[name]), explained(self.now[name], taken)) > _EXACT:
                words = {*words_in(name)}
                named_alike = bool(words & {"action", *words_in(action)}) and not words & _EARLIER_WORDS
                return Finding(f"matches the action {action!r} in every row", leak=named_alike)
        return None


def _sounds_like_outcome(name: str) -> bool:
    words = {*words_in(name)}
    return bool(words & _OUTCOME_WORDS) and not words & (_EARLIER_WORDS | _FORESEEN_WORDS | _STANDING_WORDS)
