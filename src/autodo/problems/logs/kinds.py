"""What kind each state and action column is, and its cells as the codec's numbers."""

from typing import Any

import numpy as np
import polars as pl

from autodo.errors import InputError
from autodo.policy.codec import MOST_NUMBERS, Description
from autodo.policy.column_kinds import DAY, YEAR, BadCell, Category, Column, spelling
from autodo.policy.columns import labels_in, open_options
from autodo.problems.logs.roles import Roles
from autodo.problems.logs.sheet import Sheet, as_floats, is_date, is_number, row_name, words_in
from autodo.problems.tables.cells import doubt_about, respellings
from autodo.storage import Array

# A numeric action with at most this many values, each used twice on average, is a choice among them.
FEW_VALUES = 20
MOST_LABELS = 1_000_000
_LABEL_REMEDY = ", or name the column in categorical= if these are labels"


def describe_state(sheet: Sheet, roles: Roles, name: str, cells: pl.Series) -> Description:
    """`cells` are those that the states hold."""
    are_labels = name not in roles.numeric and cells.dtype in (pl.String, pl.Boolean)
    if are_labels or name in roles.categorical or not cells.count():
        return _category(sheet, roles, name, cells, MOST_LABELS)
    if is_date(cells):
        seconds = as_floats(cells.drop_nulls())
        parts = ["day", "weekday"]
        # Less than a year cannot tell a season from a trend.
        parts += ["season_sin", "season_cos"] * bool(np.ptp(seconds) >= 0.95 * YEAR * DAY)
        parts += ["second", "clock_sin", "clock_cos"] * bool((seconds % DAY).any())
        return _with_fill({"name": name, "kind": "date", "parts": parts}, cells)
    if not is_number(cells):
        sheet.numbers(name)
    return _with_fill({"name": name, "kind": "number", "parts": ["value"], "whole": _is_whole(cells)}, cells)


def describe_action(sheet: Sheet, roles: Roles, name: str, rows: Array) -> Description:
    cells = sheet[name].gather(rows)
    if cells.dtype not in (pl.String, pl.Boolean):
        sheet.numbers(name)
    if name in roles.categorical or (name not in roles.numeric and (not is_number(cells) or is_choice(name, cells))):
        return _category(sheet, roles, name, cells, MOST_NUMBERS)
    numbers = sheet.numbers(name)[rows]
    bounds = {"low": float(numbers.min()), "high": float(numbers.max())}
    return {"name": name, "kind": "number", "parts": ["value"], "whole": _is_whole(cells), "fill": None, **bounds}


def is_choice(name: str, cells: pl.Series) -> bool:
    """Whether a numeric action is a category unless the user says otherwise."""
    return is_number(cells) and (cells.n_unique() <= min(FEW_VALUES, max(2, len(cells) / 2)) or "id" in words_in(name))


def are_plain_labels(cells: pl.Series) -> bool:
    """Whether these cells are read as just these labels without `categorical=`."""
    if cells.dtype != pl.String:
        return cells.dtype == pl.Boolean
    return doubt_about(cells) is None and not respellings(cells)


def _is_whole(cells: pl.Series) -> bool:
    return not cells.dtype.is_float() or bool((cells == cells.round()).all())


def _with_fill(description: Description, cells: pl.Series) -> Description:
    if not cells.has_nulls():
        return description | {"fill": None}
    fill = float(np.quantile(as_floats(cells.drop_nulls()), 0.5, method="lower"))
    return description | {"fill": fill, "parts": [*description["parts"], "missing"]}


def _category(sheet: Sheet, roles: Roles, name: str, cells: pl.Series, most: int) -> Description:
    if name not in roles.categorical:
        sheet.refuse_doubtful(name, _LABEL_REMEDY)
    if cells.n_unique() > most:
        raise InputError(f"{name!r} has {cells.n_unique():,} different labels; the limit is {most:,}.")
    if cells.dtype == pl.Boolean and name in roles.state:
        labels: list[Any] = [False, True]
    elif is_number(cells) or cells.dtype == pl.Boolean:
        sheet.numbers(name)
        labels = cells.drop_nulls().unique().sort().to_list()
        labels = list(map(int, labels)) if is_number(cells) and _is_whole(cells) else labels
    else:
        labels = cells.drop_nulls().cast(pl.String).unique().sort().to_list()
    return {"name": name, "kind": "category", "parts": ["index"], "labels": labels + [None] * cells.has_nulls()}


def numbers_of(sheet: Sheet, name: str, column: Column, rows: Array) -> Array:
    """What `column.number` gives for these rows of the sheet's column `name`."""
    cells = sheet[name]
    if isinstance(column, Category) or (column.description["kind"] == "date" and not is_date(cells)):
        cells = cells.gather(rows)
        distinct, numbers = cells.unique(maintain_order=True), []
        for cell in distinct:
            try:
                numbers.append(float(column.number(cell)))
            except BadCell as reason:
                raise sheet.refusal(name, rows[cells.index_of(cell)], f"cannot be used: {reason}") from None
        return cells.replace_strict(distinct, pl.Series(numbers, dtype=pl.Float64)).to_numpy()
    found = (as_floats(cells) if column.description["kind"] == "date" else sheet.numbers(name))[rows]
    if column.fill is None:
        sheet.refuse(name, np.isnan(found), "it never is in the log learnt from. Fill it in", rows)
    return found


def _distinct_lists(sheet: Sheet, name: str, rows: Array) -> tuple[Array, Array]:
    """The first row with each distinct cell, and for each of `rows` which of those it is."""
    _, firsts, which = np.unique(sheet[name].gather(rows).hash().to_numpy(), return_index=True, return_inverse=True)
    return rows[firsts], which


def unplayed_labels(sheet: Sheet, name: str, column: Category, rows: Array) -> set[str]:
    """Labels that were open and never taken."""
    cells = sheet[name].gather(_distinct_lists(sheet, name, rows)[0]).to_list()
    return {spelling(label) for cell in cells for label in labels_in(column, cell) if column.index(label) is None}


def open_flags(sheet: Sheet, name: str, column: Category, rows: Array) -> Array:
    firsts, which = _distinct_lists(sheet, name, rows)
    cells = zip(firsts.tolist(), sheet[name].gather(firsts).to_list())
    flags = [open_options(column, cell, f"{name!r} in {row_name(row)}") for row, cell in cells]
    return np.array(flags, bool).reshape(-1, len(column.labels))[which]
