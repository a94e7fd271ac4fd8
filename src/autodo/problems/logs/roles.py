"""Which column is what: as the user named them, or else by the names that people commonly give them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from autodo.errors import InputError
from autodo.policy.column_kinds import folded, listed
from autodo.problems.logs.sheet import Sheet, as_floats, is_date, is_number, is_plain, ranks, words_in
from autodo.storage import Array

# Folded, and the likeliest first. A saved log uses the first of each.
USUAL_NAMES = {
    "action": words_in("action actions decision actiontaken actionid"),
    "reward": words_in("reward rewards payoff profit"),
    "cost": words_in("cost costs"),
    "episode": words_in("episode episodeid episodes ep epid trajectory trajectoryid trajid gameid runid sessionid"),
    "time": words_in("step timestep t timestamp datetime date time period turn round day week month year"),
    "terminated": words_in("terminated terminal terminals terminations isterminal done dones isdone"),
    "truncated": words_in("truncated truncations timeout timeouts"),
    "propensity": words_in("propensity propensities pscore actionprob actionprobability behaviorprob loggingprob"),
    "allowed": words_in("allowed allowedactions legalactions legalmoves validactions availableactions"),
    "group": ["episodegroup"],
}
OPTIONS = (*USUAL_NAMES, "state", "next_state", "ignore", "categorical", "numeric")
_ONE_COLUMN = ("time", "terminated", "truncated", "propensity")
_ID_WORDS = {"id", "uuid", "guid", "idx", "unnamed"}


@dataclass
class Roles:
    """Lists of column names. `following` gives, for a column, the one that holds its next value."""

    action: list[str]
    reward: list[str]
    cost: list[str]
    state: list[str]
    ignore: list[str]
    categorical: list[str]
    numeric: list[str]
    episode: list[str]
    time: list[str]
    next_state: list[str]
    terminated: list[str]
    truncated: list[str]
    propensity: list[str]
    allowed: list[str]
    group: list[str]
    following: dict[str, str] = field(default_factory=dict)
    guessed: list[str] = field(default_factory=list)

    def taken(self) -> set[str]:
        """The columns that are neither state nor free."""
        return {name for role in (*USUAL_NAMES, "ignore", "next_state") for name in getattr(self, role)}

    def pairs(self) -> dict[str, str]:
        return {name: self.following[name] for name in self.state if name in self.following}


def is_id(name: str) -> bool:
    """The name of a serial number, or the one that a nameless column gets."""
    if words_in(name)[:1] in (["state"], ["action"]):
        return False
    return bool(_ID_WORDS & {*words_in(name)} or re.fullmatch(r"index|row(no|number)?|column1|#", folded(name)))


def find_roles(sheet: Sheet, options: Mapping[str, Any], one_step: bool) -> Roles:
    named: dict[str, Any] = {option: sheet.named(option, names) for option, names in options.items()}
    roles = Roles(**named)
    _refuse_conflicts(roles)
    for role in USUAL_NAMES:
        outcome_known = role in ("reward", "cost") and (roles.reward or roles.cost)
        if role != "time" and not getattr(roles, role) and not outcome_known:
            _guess(roles, role, _usual_columns(sheet, roles, role))
    for role, there in (("action", roles.action), ("reward", roles.reward or roles.cost)):
        if not there:
            other = ", or cost= if less is better" * (role == "reward")
            raise InputError(f"Name the {role} column with {role}={other}. The columns are {listed(list(sheet))}.")
    for name in [name for name in sheet if name not in roles.taken() - {*roles.action, *roles.next_state}]:
        if name not in roles.allowed and not any(folded(name) == "next" + folded(it) for it in roles.allowed):
            entries = sheet.spread(name)
            for names in (roles.state, roles.action, roles.next_state, roles.numeric, roles.categorical):
                names[:] = [new for old in names for new in (entries if old == name else [old])]
    _pair_up(sheet, roles)
    _refuse_odd_types(sheet, roles)
    if not one_step:
        if not (roles.episode or roles.group or roles.following):
            _guess(roles, "episode", _owner(sheet, roles))
        if not roles.time:
            _guess(roles, "time", _clock(sheet, roles))
    if not roles.state:
        later = set(roles.following.values())
        roles.state = [name for name in sheet if name not in roles.taken() and name not in later]
        roles.guessed.append("state")
    return roles


def _refuse_conflicts(roles: Roles) -> None:
    for role in _ONE_COLUMN:
        if len(names := getattr(roles, role)) > 1:
            raise InputError(f"{role}= takes one column, not {listed(names)}.")
    apart = [("action", other) for other in ("state", "reward", "cost", "episode", "time", "next_state", "ignore")]
    apart += [("state", "ignore"), ("state", "next_state"), ("reward", "cost"), ("categorical", "numeric")]
    for one, other in apart:
        if both := [name for name in getattr(roles, one) if name in getattr(roles, other)]:
            raise InputError(f"{both[0]!r} is named in both {one}= and {other}=. Take it out of one.")


def _refuse_odd_types(sheet: Sheet, roles: Roles) -> None:
    for role in OPTIONS:
        for name in getattr(roles, role):
            kind = sheet[name].dtype
            usable = {"allowed": kind in (pl.List, pl.Array), "time": kind.is_temporal(), "ignore": True}
            if not (is_plain(sheet[name]) or usable.get(role)):
                raise InputError(f"{name!r} holds values of type {kind}. {role}= needs numbers, labels or dates.")


def _guess(roles: Roles, role: str, names: list[str]) -> None:
    if names:
        setattr(roles, role, names)
        roles.guessed.append(role)


def _by_usual_name(sheet: Sheet, role: str, skipped: set[str]) -> list[str]:
    """An array with one entry a row counts as a column."""
    folds = {name: folded(name) for name in sheet if name not in skipped}
    for name in folds:
        if name.endswith("[0]") and f"{name[:-3]}[1]" not in sheet:
            folds[name] = folds[name].removesuffix("[0]")
    return [name for usual in USUAL_NAMES[role] for name, fold in folds.items() if fold == usual]


def _usual_columns(sheet: Sheet, roles: Roles, role: str) -> list[str]:
    skipped = roles.taken() | set(roles.state)
    found = _by_usual_name(sheet, role, skipped)
    if role in ("terminated", "truncated"):
        # "terminal" may be one of an airport's, and "timeout" a setting.
        found = [name for name in found if _could_be_flags(sheet, name)]
    free = [name for name in sheet if name not in skipped]
    if not found and role == "action":
        found = [name for name in free if re.fullmatch(r"actions?(\[.*\]|\d+)", folded(name))]
        if found:
            return found
    if not found and role == "allowed":
        return [name for action in roles.action for name in free if folded(name) == "allowed" + folded(action)]
    if not found and role in ("action", "reward") and {"a", "r"} <= set(map(folded, sheet)):
        found = [name for name in free if folded(name) == role[0]]
    return found[:1]


def _could_be_flags(sheet: Sheet, name: str) -> bool:
    if not is_plain(sheet[name]) or sheet[name].n_unique() > 5:
        return False
    try:
        sheet.flags(name)
    except InputError:
        return False
    return True


def _pair_up(sheet: Sheet, roles: Roles) -> None:
    """Matches next_x, x_next, NextX, x', x_prime and x_after with x, current_x or x_before."""
    by_fold = {folded(name): name for name in sheet if name not in roles.next_state}
    for name in roles.next_state or [name for name in sheet if name not in roles.taken() | set(roles.state)]:
        stem = re.sub(r"next|^new(?=state$)|(['\u2019\u2032]|prime|after)$", "", folded(name), count=1)
        for fold in (stem, f"current{stem}", f"{stem}before") if stem != folded(name) else ():
            if fold in by_fold and by_fold[fold] != name:
                roles.following.setdefault(by_fold[fold], name)
    if unmatched := [name for name in roles.next_state if name not in roles.following.values()]:
        free = [name for name in roles.state or sheet if name in roles.state or name not in roles.taken()]
        free = [name for name in free if name not in roles.following and (name in roles.state or not is_id(name))]
        if len(free) != len(unmatched):
            raise InputError(
                f"It is unclear which state column {unmatched[0]!r} follows. Give state= and next_state= as lists "
                "of the same length, in the same order."
            )
        roles.following |= dict(zip(free, unmatched))


def _owner(sheet: Sheet, roles: Roles) -> list[str]:
    """An id that rows share, such as a machine's: without it, the rows of many would pass for one history."""
    free = [name for name in sheet if name not in roles.taken() | {*roles.state, *roles.categorical, *roles.numeric}]
    ids = [name for name in free if is_id(name) and is_plain(sheet[name]) and not sheet[name].has_nulls()]
    ids = [name for name in ids if 1 < sheet[name].n_unique() <= sheet.height / 2]
    ends = sheet.flags(next(iter(roles.terminated), None))
    # Marked endings already give episodes, so the id must agree with them: one ending each, or rows that stay together.
    ids = [name for name in ids if sheet[name].filter(ends).is_unique().all() or _stays_together(sheet[name])]
    if len(ids) > 1:
        raise InputError(
            f"Any of {listed(ids)} might tell episodes apart. Name those that do with episode=, or set horizon=1 "
            "if each row is a decision of its own."
        )
    return ids


def _stays_together(column: pl.Series) -> bool:
    return len(column.rle()) == column.n_unique()


def _clock(sheet: Sheet, roles: Roles) -> list[str]:
    """A name is not enough: "t" may be a temperature, "time" a duration, and "month" may wrap round."""
    owners = [sheet[name] for name in roles.episode or roles.group]
    owner = ranks(owners) if owners else np.zeros(sheet.height, int)
    by_owner = np.argsort(owner, kind="stable")
    within = np.diff(owner[by_owner]) == 0
    for name in _by_usual_name(sheet, "time", roles.taken()):
        if not within.any() or (times := _as_times(sheet, name)) is None:
            continue
        as_filed, in_order = (np.diff(times[rows])[within] for rows in (by_owner, np.lexsort((times, owner))))
        if (as_filed > 0).all():
            return [name]
        if not is_number(sheet[name]) or folded(name) in ("step", "timestep", "timestamp"):
            # With ties, ordering raises an error that says what to name. Ties within a sorted episode are harmless.
            if in_order.any() and not (owners and (as_filed >= 0).all()):
                return [name]
        elif in_order.all() and np.allclose(in_order, in_order[0]):
            if folded(name) not in ("day", "week", "month") or np.isclose(as_filed, in_order[0]).mean() < 0.7:
                return [name]
        elif folded(name) == "t" and not roles.episode:
            counts_up = (as_filed == 1) | (times[by_owner][1:][within] == times.min())
            if counts_up.all() and (as_filed == 1).any():
                return [name]
    return []


def _as_times(sheet: Sheet, name: str) -> Array | None:
    column = sheet[name]
    if folded(name) in ("date", "datetime", "timestamp"):
        sheet.refuse_doubtful(name, ", or leave the column out with ignore=")
    if column.dtype == pl.String and column.str.contains(r"^\d{4}\D").all():
        with suppress(InputError):
            return sheet.ranks_of_text_times(name)
    if column.has_nulls() or not (is_number(column) or is_date(column)):
        return None
    return ranks([column]) if is_date(column) or not column.is_finite().all() else as_floats(column)
