"""A table being read as a log: its columns by name, as numbers, flags and keys, with errors that name the cell."""

import difflib
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from autodo.errors import InputError, as_list
from autodo.policy.column_kinds import LARGEST_NUMBER, folded, listed
from autodo.problems.tables.cells import doubt_about
from autodo.storage import Array

_FLAG_WORDS = dict.fromkeys(["1", "1.0", "true", "t", "yes", "y", "x"], True)
_FLAG_WORDS |= dict.fromkeys(["0", "0.0", "false", "f", "no", "n"], False)


def row_name(row: int) -> str:
    return f"row {row + 1:,} below the header"


def words_in(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def is_number(column: pl.Series) -> bool:
    return column.dtype.is_numeric()


def is_date(column: pl.Series) -> bool:
    return column.dtype in (pl.Date, pl.Datetime)


def is_plain(column: pl.Series) -> bool:
    return is_number(column) or is_date(column) or column.dtype in (pl.String, pl.Boolean, pl.Null)


def as_floats(column: pl.Series) -> Array:
    """Numbers, flags, or dates in seconds since 1970. A blank is NaN."""
    return (column.dt.epoch("s") if is_date(column) else column).cast(pl.Float64).to_numpy()


def ranks(columns: list[pl.Series]) -> Array:
    """Each row's place among the distinct rows in sorted order, from 0. A blank comes first."""
    places = np.zeros(len(columns[0]), np.int64)
    for at, column in enumerate(columns):
        own = column.rank("dense").fill_null(0).to_numpy().astype(np.int64)
        places = places * (own.max() + 1) + own
        places = np.unique(places, return_inverse=True)[1] if at else places - places.min()
    return places


def keys(columns: Iterable[pl.Series], count: int) -> Array:
    """A hash of each row that, unlike that of polars, is the same in every release."""
    hashes = np.zeros(count, np.uint64)
    for column in columns:
        if column.dtype.is_nested():
            column = column.cast(pl.List(pl.String)).list.join("|")
        numbers = as_floats(column) if is_number(column) or is_date(column) else ranks([column]).astype(float)
        hashes = mixed(hashes, np.nan_to_num(numbers + 0.0, nan=-LARGEST_NUMBER).view(np.uint64))
    return hashes


def mixed(hashes: Array, bits: Array) -> Array:
    hashes = np.asarray(hashes ^ bits, np.uint64)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        hashes ^= hashes >> np.uint64(31)
        hashes *= np.uint64(factor)
    return hashes


class Sheet(dict[str, pl.Series]):
    def __init__(self, table: pl.DataFrame) -> None:
        super().__init__((column.name, column.alias("")) for column in table)
        self.height = table.height

    def find(self, name: str) -> list[str]:
        """The column that a name means, or those of the array that it means."""
        if name in self:
            return [name]
        same = [other for other in self if folded(other) == folded(name)]
        if len(same) > 1:
            raise InputError(f"{name!r} could be any of the columns {listed(same)}. Spell it as the table does.")
        return same or [other for other in self if folded(other).startswith(folded(name) + "[")]

    def named(self, option: str, names: Any) -> list[str]:
        found: list[str] = []
        for name in map(str, as_names(names)):
            parts = [name] if self.find(name) else [part.strip() for part in name.split(",")]
            for part in parts:
                if not self.find(part):
                    close = difflib.get_close_matches(part, self, n=1)
                    hint = f"Did you mean {close[0]!r}?" if close else f"Its columns are {listed(list(self))}."
                    raise InputError(f"{option}= names {part!r}, which the table does not have. {hint}")
                found += self.find(part)
        return list(dict.fromkeys(found))

    def refusal(self, name: str, row: Any, reason: str) -> InputError:
        cell = self[name][int(row)]
        shown = "blank" if cell is None else f"{cell!r:.80}" if isinstance(cell, str) else f"{cell!s:.80}"
        return InputError(f"{name!r} is {shown} in {row_name(row)}, which {reason}.")

    def refuse(self, name: str, bad: Array, reason: str, rows: Array | None = None) -> None:
        """Raise for the first cell that `bad` marks, among all rows or these `rows`."""
        if bad.any():
            raise self.refusal(name, int(bad.argmax() if rows is None else rows[bad].min()), reason)

    def blank(self, name: str) -> Array:
        return self[name].is_null().to_numpy()

    def refuse_doubtful(self, name: str, remedy: str = "") -> None:
        """Text that is mostly numbers or dates is a fault in the table, and no category."""
        if self[name].dtype == pl.String and (doubt := doubt_about(self[name])):
            raise self.refusal(name, doubt[0], f"{doubt[1]}. Correct it{remedy}")

    def numbers(self, name: str) -> Array:
        """A blank is NaN."""
        column = self[name]
        if not (is_number(column) or column.dtype == pl.Boolean or not column.count()):
            self.refuse_doubtful(name)
            self.refuse(name, ~self.blank(name), "is not a number. This column must hold numbers")
        numbers = as_floats(column)
        self.refuse(name, np.abs(numbers) > LARGEST_NUMBER, "is not a finite number. Correct it")
        return numbers

    def flags(self, name: str | None) -> Array:
        """A blank is false."""
        if name is None:
            return np.zeros(self.height, bool)
        text = self[name].cast(pl.String).str.to_lowercase().fill_null("0")
        flags = text.replace_strict(_FLAG_WORDS, default=None, return_dtype=pl.Boolean)
        self.refuse(name, flags.is_null().to_numpy(), "is no flag. Write 1 or 0, true or false, or yes or no")
        return flags.to_numpy()

    def ranks_of_text_times(self, name: str) -> Array:
        """For text that differs only in numbers, largest unit first, as "week 9" and "2024-Q1" do."""
        self.refuse_doubtful(name)
        text = self[name].fill_null("")
        frames = text.str.replace_all(r"\d+", "0").str.to_lowercase()
        sortable = (frames == frames[0]) & text.str.contains(r"^\D*(\d+\D*$|\d{4}|\d+:)")
        self.refuse(name, ~sortable.to_numpy(), "cannot be put in order. Write times as numbers, or as 2024-01-31")
        numbers = text.str.extract_all(r"\d+")
        return ranks([numbers.list.get(at).str.zfill(24) for at in range(len(numbers[0]))])

    def spread(self, name: str) -> list[str]:
        """Replace a column of lists of one length by a column for each entry, and name those."""
        if name not in self or self[name].dtype not in (pl.List, pl.Array):
            return [name]
        lists = self[name].arr.to_list() if self[name].dtype == pl.Array else self[name]
        lengths = lists.list.len().drop_nulls().unique()
        if len(lengths) != 1:
            return [name]
        entries = {f"{name}[{at}]": lists.list.get(at) for at in range(lengths[0])}
        self.update(entries)
        del self[name]
        return list(entries)


def as_names(names: Any) -> list[Any]:
    return [] if names is None else as_list(names)
