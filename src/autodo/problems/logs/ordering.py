"""Rows into episodes, in an order that does not depend on the order of the table."""

from typing import NamedTuple

import numpy as np
import polars as pl

from autodo.errors import InputError
from autodo.policy.column_kinds import listed
from autodo.problems.logs.linking import is_shuffled, link
from autodo.problems.logs.roles import Roles
from autodo.problems.logs.sheet import Sheet, keys, mixed, ranks, row_name
from autodo.storage import Array

# With fewer owners than this, keeping each one's episodes together would leave too little to test on.
_FEWEST_OWNERS = 20


class Order(NamedTuple):
    # For each decision, its row of the table.
    rows: Array
    starts: Array
    # For each episode: the row that holds its final state and no decision, or -1; whether it is marked as ending.
    final_rows: Array
    ended: Array
    groups: Array
    notes: list[str]

    @property
    def last(self) -> Array:
        """For each decision, whether it is its episode's last."""
        last = np.zeros(len(self.rows), bool)
        last[self.starts[1:] - 1] = True
        return last


def state_keys(sheet: Sheet, pairs: dict[str, str]) -> tuple[Array, Array]:
    """For each row, a key of its state and one of its next state."""
    both = (pl.concat([sheet[now], sheet[later]]) for now, later in pairs.items())
    now, later = np.split(keys(both, 2 * sheet.height), 2)
    return now, later


def order_rows(sheet: Sheet, roles: Roles, chain: tuple[Array, Array] | None, one_step: bool) -> Order:
    """`chain` holds `state_keys`, if the table has next states."""
    notes: list[str] = []
    owner = _ranks(sheet, roles.episode or roles.group)
    ended, cut = (sheet.flags(next(iter(names), None)) for names in (roles.terminated, roles.truncated))
    if roles.terminated and roles.truncated:
        # Beside a column of cuts, "done" is the old Gym flag, which is set at a cut too.
        ended = ended & ~(cut & ("done" in roles.terminated[0].casefold()))
    no_action = np.logical_or.reduce([sheet.blank(name) for name in roles.action])
    no_reward = np.logical_or.reduce([sheet.blank(name) for name in roles.reward + roles.cost])

    if one_step and not roles.episode:
        rows, first = np.lexsort((_contents(sheet, roles), _times(sheet, roles))), np.ones(sheet.height, bool)
    elif one_step and not roles.time:
        rows = np.lexsort((_contents(sheet, roles), no_action | no_reward, owner))
        first = _changes(owner[rows])
    else:
        rows, first = _in_time(sheet, roles, owner, one_step)
        if chain and not roles.time:
            rows, first = _linked(sheet, roles, chain, owner, ended | cut, rows, first, notes)
        if chain and not roles.episode:
            first[1:] |= chain[1][rows[:-1]] != chain[0][rows[1:]]
    blank, stops = (no_action | no_reward)[rows], (ended | cut)[rows]
    if roles.episode and not one_step:
        _refuse_padding(sheet, roles, rows, first, ended[rows] & ~blank)
    if not roles.episode:
        stops |= (no_action & no_reward)[rows]
    first[1:] |= stops[:-1] & (~blank[1:] | blank[:-1])
    _refuse_gaps(sheet, roles, rows, first, blank, no_action[rows])
    if one_step:
        first |= ~blank

    episode, decided = np.cumsum(first) - 1, ~blank
    lengths = np.bincount(episode[decided], minlength=episode[-1] + 1)
    final_rows = np.full(len(lengths), -1)
    final_rows[episode[blank]] = rows[blank]
    marked = np.logical_or.reduceat(ended[rows], np.flatnonzero(first))
    if not (kept := lengths > 0).any():
        raise InputError("No row has both an action and a reward. Check action= and reward=.")
    if blank.any():
        notes.append(f"{blank.sum():,} last rows have a blank action or reward, and serve as final states only.")
    rows, starts = rows[decided], np.append(0, np.cumsum(lengths[kept]))
    return Order(rows, starts, final_rows[kept], marked[kept], _groups(sheet, roles, owner, rows, starts), notes)


def _ranks(sheet: Sheet, names: list[str]) -> Array:
    for name in names:
        sheet.refuse(name, sheet.blank(name), "leaves the row without a place. Fill it in for every row")
    return ranks([sheet[name] for name in names]) if names else np.zeros(sheet.height, np.int64)


def _changes(owner: Array) -> Array:
    return np.append(True, owner[1:] != owner[:-1])


def _contents(sheet: Sheet, roles: Roles) -> Array:
    names = roles.state + roles.action + roles.reward + roles.cost + roles.propensity + roles.allowed + roles.group
    names += [*roles.pairs().values(), *roles.terminated]
    return keys((sheet[name] for name in names), sheet.height)


def _times(sheet: Sheet, roles: Roles) -> Array:
    if roles.time and sheet[roles.time[0]].dtype == pl.String:
        return sheet.ranks_of_text_times(roles.time[0])
    return _ranks(sheet, roles.time)


def _in_time(sheet: Sheet, roles: Roles, owner: Array, one_step: bool) -> tuple[Array, Array]:
    """The rows in order, and which of them begin an episode."""
    times = _times(sheet, roles)
    rows = np.lexsort((times, owner))
    first = _changes(owner[rows])
    tied = ~first & ~_changes(times[rows])
    if not roles.time or not tied.any():
        return rows, first
    if one_step:
        return np.lexsort((_contents(sheet, roles), times, owner)), first
    if not roles.episode:
        # A step count that starts again, in rows that are as they were logged.
        filed = np.argsort(owner, kind="stable")
        restarts = first | np.append(False, np.diff(times[filed]) <= 0)
        if not times[filed[restarts]].any():
            return filed, restarts
    at = int(tied.argmax())
    raise sheet.refusal(
        roles.time[0],
        rows[at],
        f"is also the time of {row_name(rows[at - 1])}, in the same episode. Name all the columns that tell "
        "episodes apart with episode=, or set horizon=1 if each row is a decision of its own. To keep the table's "
        "order instead, leave the column out with ignore=",
    )


def _linked(
    sheet: Sheet,
    roles: Roles,
    chain: tuple[Array, Array],
    owner: Array,
    stops: Array,
    rows: Array,
    first: Array,
    notes: list[str],
) -> tuple[Array, Array]:
    now, later = (mixed(key, owner.astype(np.uint64)) for key in chain)
    if not is_shuffled(now[rows], later[rows], stops[rows]):
        return rows, first
    # Any order that the rows' contents fix would do, except one that tied a row to the next by their contents.
    rows = np.lexsort((_contents(sheet, roles), owner))[np.random.default_rng(0).permutation(sheet.height)]
    walk, first = link(now[rows], later[rows], stops[rows])
    by_owner = np.argsort(owner[rows[walk]], kind="stable")
    rows, first = rows[walk][by_owner], first[by_owner]
    if roles.episode and (first & ~_changes(owner[rows]) & ~np.roll(stops[rows], 1)).any():
        raise InputError(
            f"Within an episode, {listed(list(roles.pairs().values()))} is not the state of the following row. "
            "Name the column that orders rows with time=, or leave the next states out with ignore=."
        )
    notes.append("The rows were not in order, so each was joined to one whose state is its next state.")
    return rows, first


def _refuse_padding(sheet: Sheet, roles: Roles, rows: Array, first: Array, ended: Array) -> None:
    """A flag in mid-episode starts a new episode, unless it stays set, as on rows that only fill up a table."""
    followed = np.append(False, ended[:-1]) & ~first
    if followed.any() and ended[followed].all() and not ended.all():
        reason = "comes after its episode has ended. Remove the rows that follow an ending"
        sheet.refuse(roles.terminated[0], followed, reason, rows)


def _refuse_gaps(sheet: Sheet, roles: Roles, rows: Array, first: Array, blank: Array, no_action: Array) -> None:
    # An episode's only decision is no final state: without its reward it would vanish, and bias what is left.
    gap = blank & (~np.append(first[1:], True) | (first & ~no_action & first.all()))
    for names, filler in ((roles.action, "a label such as none, or 0"), (roles.reward + roles.cost, "0")):
        for name in names:
            reason = f"only the last row of an episode may be. Write {filler} if that is meant, or remove the episode"
            sheet.refuse(name, gap & sheet.blank(name)[rows], reason, rows)


def _groups(sheet: Sheet, roles: Roles, owner: Array, rows: Array, starts: Array) -> Array:
    if roles.group:
        owner = _ranks(sheet, roles.group)
        moved = owner[rows] != np.repeat(owner[rows[starts[:-1]]], np.diff(starts))
        reason = "differs from the start of its episode. If episodes count from 1 in each group, name both in episode="
        sheet.refuse(roles.group[0], moved, reason, rows)
    elif owner.max() + 1 < _FEWEST_OWNERS:
        return np.arange(len(starts) - 1)
    return np.unique(owner[rows[starts[:-1]]], return_inverse=True)[1]
