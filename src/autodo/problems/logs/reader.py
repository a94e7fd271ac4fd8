"""A table as records: roles, then order, then which columns a policy may see, then numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from autodo.errors import InputError
from autodo.policy.codec import Description
from autodo.policy.column_kinds import Category, listed
from autodo.policy.columns import TableActions, TableCodec
from autodo.problems.logs.endings import dead_ends
from autodo.problems.logs.kinds import describe_action, describe_state, numbers_of, open_flags, unplayed_labels
from autodo.problems.logs.ordering import order_rows, state_keys
from autodo.problems.logs.records import Records
from autodo.problems.logs.roles import USUAL_NAMES, find_roles
from autodo.problems.logs.screening import Screen, why_no_input
from autodo.problems.logs.sheet import Sheet, as_names, is_date, is_number, is_plain
from autodo.problems.tables import read_table
from autodo.problems.tables.cells import respellings
from autodo.storage import Array


def sheet_from(source: Any, options: Mapping[str, Any]) -> Sheet:
    # "0,2" among allowed actions is a list, and no number with a decimal comma.
    lists = [*map(str, as_names(options["allowed"])), *USUAL_NAMES["allowed"]]
    sheet = Sheet(read_table(source, text=[*lists, *(f"next{name}" for name in lists)]))
    if not sheet.height:
        raise InputError("The table has no rows. It needs a header, and a row for each decision.")
    return sheet


class Reader:
    """Reads one sheet, which it empties on the way to save memory."""

    def __init__(self, sheet: Sheet, options: Mapping[str, Any], horizon: int | None, screens: bool = True) -> None:
        self.sheet, self.horizon = sheet, horizon
        self.roles = roles = find_roles(sheet, options, horizon == 1)
        self.notes: list[str] = []
        # What was flagged and why, by column.
        self.flagged: dict[str, str] = {}
        self.left_out: list[str] = []
        self._chosen = "state" not in roles.guessed or not screens
        self._drop_unusable()
        self._match_types()
        self._match_spellings()
        self._chain = state_keys(sheet, roles.pairs()) if roles.pairs() else None
        self.order = order_rows(sheet, roles, self._chain, horizon == 1)
        self.notes += self.order.notes
        self._drop_false_next_states()
        gains, losses = (sum(sheet.numbers(it)[self.order.rows] for it in its) for its in (roles.reward, roles.cost))
        self.rewards = np.asarray(gains - losses + 0.0)
        if screens:
            self._screen()

    def records(self, observation: Description | None = None, action: Description | None = None) -> Records:
        """In these descriptions, or in new ones. The ending is still to be settled."""
        order, sheet = self.order, self.sheet
        self._lay_out_states()
        actions = TableActions(action or self._describe_actions())
        taken = [numbers_of(sheet, *pair, order.rows) for pair in zip(self.roles.action, actions.columns)]
        terminated = np.zeros(len(order.rows), bool)
        terminated[order.starts[1:] - 1] = self._ended()
        allowed, propensities = self._allowed(actions, taken), self._propensities(actions)
        observation = observation or self._describe_states()
        return Records(
            *(observation, actions.description, "cut", 0, 1.0, 1),
            *(self._states(TableCodec(observation)), self._before, self._after, np.column_stack(taken), self.rewards),
            *(terminated, order.starts, order.groups, allowed, propensities),
        )

    def _leave_out(self, name: str, reason: str, remedy: str = "To use it, name it in state=.") -> None:
        self.flagged[name] = reason
        self.left_out.append(name)
        self.notes.append(f"{name!r} {reason}, so it is left out. {remedy}".strip())
        if name in self.roles.state:
            self.roles.state.remove(name)

    def _drop_unusable(self) -> None:
        roles = self.roles
        for name in list(roles.state):
            column = self.sheet[name]
            if not column.count() or not is_plain(column):
                if "state" not in roles.guessed:
                    raise InputError(f"The state column {name!r} {why_no_input(name, column)}. Leave it out.")
            elif self._chosen or name in (*roles.following, *roles.categorical, *roles.numeric):
                continue
            if reason := why_no_input(name, column):
                if reason == "is free text or an id" and column.str.contains(r"\p{L}{2}").sum() <= column.count() / 2:
                    self.sheet.refuse_doubtful(name, ", or leave the column out with ignore=")
                self._leave_out(name, reason)
        for earlier, later in roles.following.items():
            if earlier in roles.action + roles.reward + roles.cost and earlier not in roles.state:
                self._leave_out(later, f"gives away the next {earlier!r}", "")

    def _match_types(self) -> None:
        """Gives each next-state column the type of its state column."""
        sheet = self.sheet
        for now, later in self.roles.pairs().items():
            pair = sheet[now], sheet[later]
            if pair[0].dtype == pair[1].dtype:
                continue
            kind: Any = pair[0].dtype
            if all(map(is_number, pair)) or all(map(is_date, pair)):
                kind = pl.Float64 if is_number(pair[0]) else pl.Datetime("us")
            elif pair[1].count():
                # Numbered states may be followed by a word such as "end".
                numbered = pair[0].dtype.is_integer() and pair[0].n_unique() <= sheet.height / 10
                if not numbered and kind != pl.String:
                    sheet.refuse_doubtful(later)
                    sheet.refuse(later, ~sheet.blank(later), f"is not of the same kind as {now!r}. Correct it")
                self.roles.categorical += [now] * numbered
                kind = pl.String
            sheet[now], sheet[later] = (column.cast(kind) for column in pair)

    def _match_spellings(self) -> None:
        sheet, roles = self.sheet, self.roles
        for name in dict.fromkeys(roles.state + roles.action + roles.episode + roles.group):
            names = [name, *filter(None, [roles.pairs().get(name)])]
            if sheet[name].dtype != pl.String or name in roles.categorical:
                continue
            if better := respellings(pl.concat([sheet[it] for it in names])):
                sheet.update({it: sheet[it].replace(better) for it in names})
                self.notes.append(
                    f"In {name!r}, {listed(list(better))} count as {listed(list(better.values()))}. To keep them "
                    "apart, name the column in categorical=."
                )

    def _drop_false_next_states(self) -> None:
        """A column such as stock_after may hold a value from the middle of a step."""
        if not self._chain or self.horizon == 1:
            return
        goes_on = np.flatnonzero(~self.order.last)[:10_000]
        rows, following = self.order.rows[goes_on], self.order.rows[goes_on + 1]
        for now, later in self.roles.pairs().items():
            differ = self.sheet[later].gather(rows).ne_missing(self.sheet[now].gather(following)).sum()
            if later not in self.roles.next_state and differ > len(rows) / 2:
                del self.roles.following[now]
                self._leave_out(later, f"is named as a later value of {now!r} and is not the following row's")
                self._chain = state_keys(self.sheet, self.roles.pairs()) if self.roles.pairs() else None

    def _screen(self) -> None:
        """A column that has its next value beside it is a state by the table's own word."""
        roles = self.roles
        if not (unpaired := [name for name in roles.state if name not in roles.following]):
            return
        screen = Screen(self.sheet, roles, self.order, self.rewards)
        for name in list(unpaired):
            if not self._chosen and name not in roles.categorical + roles.numeric and screen.is_episode_id(name):
                self._leave_out(name, "is an id of its episode")
                unpaired.remove(name)
        for name, (reason, leak) in screen.findings(unpaired).items():
            if leak and not self._chosen:
                self._leave_out(name, reason, "If it is known when deciding, name it in state=.")
            else:
                self.flagged[name] = reason
                remedy = "take it out of state=" if self._chosen else "leave it out with ignore="
                self.notes.append(f"{name!r} {reason}. It is kept; if it is not known when deciding, {remedy}.")

    def _lay_out_states(self) -> None:
        """Each decision's state, followed by the state it led to where that is known and is not the next decision's."""
        order, last = self.order, self.order.last
        stated = np.zeros(len(last), bool)
        if self._chain and all(name in self.roles.following or self._is_static(name) for name in self.roles.state):
            now, later = self._chain
            stated = last | (later[order.rows] != np.roll(now[order.rows], -1))
            stated &= self._any_filled(list(self.roles.pairs().values()), order.rows)
        final = np.zeros(len(last), bool)
        final[last] = (order.final_rows >= 0) & self._any_filled(self.roles.state, order.final_rows.clip(0))
        stated &= ~final
        extra = stated | final
        self._before = np.arange(len(last)) + np.cumsum(extra) - extra
        self._after = np.where(last & ~extra, -1, self._before + 1)
        # Each state's row of the sheet, and the states that are in that row's next-state columns.
        self._rows = np.repeat(order.rows, 1 + extra)
        self._rows[self._after[final]] = order.final_rows[final[last]]
        self._stated = self._after[stated]

    def _any_filled(self, names: list[str], rows: Array) -> Array:
        filled = np.zeros(self.sheet.height, bool)
        for name in names:
            filled |= ~self.sheet.blank(name)
        return filled[rows]

    def _is_static(self, name: str) -> bool:
        cells = self.sheet[name].gather(self.order.rows)
        return bool((cells.eq_missing(cells.shift(-1)).to_numpy() | self.order.last).all())

    def _sources(self, name: str) -> list[tuple[str, Any, Array]]:
        """For a state or mask column: a column of the sheet, the states that it fills, and its rows for them."""
        sources: list[tuple[str, Any, Array]] = [(name, slice(None), self._rows)]
        if len(self._stated) and name in self.roles.following:
            sources.append((self.roles.following[name], self._stated, self._rows[self._stated]))
        return sources

    def _describe_states(self) -> Description:
        used = np.zeros(self.sheet.height, bool)
        used[self._rows] = True
        columns = []
        for name in self.roles.state:
            cells = [self.sheet[name] if used.all() else self.sheet[name].filter(used)]
            cells += [self.sheet[later].gather(rows) for later, _, rows in self._sources(name)[1:]]
            columns.append(describe_state(self.sheet, self.roles, name, pl.concat(cells)))
        return {"columns": columns}

    def _describe_actions(self) -> Description:
        roles, rows = self.roles, self.order.rows
        if len(roles.allowed) == len(roles.action):
            roles.categorical += [name for name in roles.action if name not in roles.numeric]
        columns = [describe_action(self.sheet, roles, name, rows) for name in roles.action]
        for column, name in self._lists_for([Category(it) for it in columns if it["kind"] == "category"]):
            unplayed = (unplayed_labels(self.sheet, it, column, its_rows) for it, _, its_rows in self._sources(name))
            column.description["unplayed"] = sorted(set().union(*unplayed))
        return {"columns": columns}

    def _lists_for(self, labelled: list[Category]) -> list[tuple[Category, str]]:
        if self.roles.allowed and len(self.roles.allowed) != len(labelled):
            raise InputError(
                f"allowed= needs one column for each action that is a category, in the same order. Those are: "
                f"{listed([column.name for column in labelled]) or 'none'}. categorical= makes an action one."
            )
        return list(zip(labelled, self.roles.allowed))

    def _allowed(self, actions: TableActions, taken: list[Array]) -> Array | None:
        heads = []
        for column, name in self._lists_for(actions.labelled):
            flags = np.ones((len(self._rows), len(column.labels)), bool)
            for source, states, rows in self._sources(name):
                flags[states] = open_flags(self.sheet, source, column, rows)
            if name not in self.roles.following:
                flags[self._stated] = True
            played = flags[self._before, taken[actions.columns.index(column)].astype(int)]
            reason = f"does not list that row's {column.name!r}. List every action that was open, with | between"
            self.sheet.refuse(name, ~played, reason, self.order.rows)
            heads.append(flags | ~flags.any(axis=1, keepdims=True))
        return np.hstack(heads) if heads else None

    def _propensities(self, actions: TableActions) -> Array | None:
        if not self.roles.propensity:
            return None
        name, rows = self.roles.propensity[0], self.order.rows
        chances = self.sheet.numbers(name)[rows]
        valid = (chances > 0) & (chances <= (np.inf if actions.quantities else 1 + 1e-6))
        reason = "is no probability of a taken action. Give numbers above 0 and at most 1, or leave the column out"
        self.sheet.refuse(name, ~valid, reason, rows)
        return chances

    def _ended(self) -> Array:
        order, roles = self.order, self.roles
        if roles.terminated or not self._chain or self.horizon is False or self.horizon == 1:
            return order.ended
        last_rows = order.rows[order.starts[1:] - 1]
        ends = dead_ends(self._chain[0][order.rows], self._chain[1][last_rows], order.starts, self.rewards)
        ends &= self._any_filled(list(roles.pairs().values()), last_rows)
        ends &= ~self.sheet.flags(next(iter(roles.truncated), None))[last_rows]
        if ends.any():
            self.notes.append(
                "An episode whose last next state never occurs as a state is read as ending there. If such episodes "
                "were only cut, set horizon=False."
            )
        return ends

    def _states(self, codec: TableCodec) -> Array:
        for name in set(self.sheet) - {*self.roles.state, *self.roles.pairs().values()}:
            del self.sheet[name]
        states = np.zeros((len(self._rows), codec.size), np.float32)
        for name, column, place in zip(self.roles.state, codec.columns, codec.places):
            for source, at, rows in self._sources(name):
                for part, numbers in enumerate(column.expand(numbers_of(self.sheet, source, column, rows))):
                    states[at, place.start + part] = numbers
                del self.sheet[source]
        return states
