"""A table in any of the forms that people bring, as a polars frame with tidy names and typed columns."""

import csv
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import fastexcel
import numpy as np
import polars as pl

from autodo.errors import InputError, as_path
from autodo.policy.column_kinds import folded
from autodo.problems.tables.cells import decimal_mark, trimmed, typed
from autodo.problems.tables.delimited import TOP_ROWS, Read, read_delimited
from autodo.problems.tables.workbook import read_workbook

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".gz", ".parquet", ".pq", ".xlsx", ".xlsm")
MOST_CELLS = 1_000_000_000
_TOTAL = r"(?i)((grand|overall) )?(totals?|sum|summe|gesamt|average|mean):?"


def read_table(source: Any, text: Iterable[str] = ()) -> pl.DataFrame:
    """A CSV, TSV (either may be gzipped), Parquet or xlsx file, a pandas or polars frame, or a dict of columns.

    Titles above the header, totals below the table and empty rows are dropped, and blank cells become nulls. Text
    that is all numbers, flags or dates gets that type, except in the columns that `text` names.
    """
    kept = {folded(name) for name in text}
    try:
        names, columns, mark = _read(source, lambda name: folded(name) in kept)
    except InputError:
        raise
    except UnicodeError:
        raise InputError(f'{source} is not UTF-8 text. Save it as "CSV UTF-8", xlsx or Parquet.') from None
    except _UNREADABLE as error:
        what = source if isinstance(source, str | os.PathLike) else "the table"
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"Cannot read {what}: {reason:.200}.") from error
    names = [" ".join(name.split()) for name in names]
    mark = decimal_mark((it for name, it in zip(names, columns) if _is_text(it) and folded(name) not in kept), mark)
    table = {}
    for at, name in enumerate(names):
        column = _tidy(columns.pop(0).alias(""), mark, folded(name) in kept)
        if name or column.count():
            table[name or f"column {at + 1}"] = column
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"Two columns are named {twice[0]!r}. The first row must give each column its own name.")
    return _without_empty_rows(pl.DataFrame(table))


_UNREADABLE = (
    *(OSError, EOFError, ValueError, TypeError, OverflowError),
    *(csv.Error, zlib.error, zipfile.BadZipFile, fastexcel.FastExcelError, pl.exceptions.PolarsError),
)


def _read(source: Any, is_text: Callable[[str], bool]) -> Read:
    if isinstance(source, str | os.PathLike):
        path = as_path("The table", source)
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            names, columns, mark = read_workbook(path)
        elif path.suffix.lower() in (".parquet", ".pq"):
            return _read(_read_parquet(path), is_text)
        else:
            names, columns, mark = read_delimited(path, is_text)
        return names, _without_footer([column.alias("") for column in columns]), mark
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, pl.DataFrame):
        return source.columns, source.get_columns(), "."
    if hasattr(source, "reset_index") and hasattr(source, "columns"):
        named = [name for name in source.index.names if name is not None and name not in source.columns]
        source = source.reset_index(named) if named else source
    elif not isinstance(source, Mapping):
        raise InputError(
            f"A table is a file's path, a pandas or polars DataFrame, or a dict of columns, not {source!r:.80}."
        )
    pairs = [pair for name, values in source.items() for pair in _columns_of(str(name), values)]
    for name, column in pairs:
        if len(column) != len(pairs[0][1]):
            raise InputError(f"{name!r} has {len(column):,} rows, but {pairs[0][0]!r} has {len(pairs[0][1]):,}.")
    return [name for name, _ in pairs], [column for _, column in pairs], "."


def _columns_of(name: str, values: Any) -> list[tuple[str, pl.Series]]:
    """An array of rows gives a column for each of its entries."""
    if isinstance(values, pl.Series):
        return [(name, values)]
    if hasattr(values, "isna"):
        values = values.dt.tz_convert(None) if getattr(values.dtype, "tz", None) else values
        plain = isinstance(values.dtype, np.dtype) and values.dtype != object
        values = values.to_numpy() if plain else values.to_numpy(object, na_value=None)
    if isinstance(values, np.ndarray) and values.ndim > 1:
        flat = values.reshape(len(values), -1)
        return [pair for at, part in enumerate(flat.T) for pair in _columns_of(f"{name}[{at}]", part)]
    if isinstance(values, np.ndarray) and values.dtype != object:
        in_seconds = values.dtype.kind in "mM" and values.dtype.name[-3:] in ("[s]", "[m]", "[h]")
        return [(name, pl.Series(values.astype(f"{values.dtype.kind}8[us]") if in_seconds else values))]
    return [(name, pl.Series([None if cell is np.nan else cell for cell in values], strict=False))]


def _read_parquet(path: Path) -> pl.DataFrame:
    # An open file, since polars would take a name for a pattern or an address.
    with path.open("rb") as file:
        scan = pl.scan_parquet(file)
        if scan.select(pl.len()).collect().item() * len(scan.collect_schema()) > MOST_CELLS:
            raise InputError(f"{path} has more than {MOST_CELLS:,} cells, which is the limit.")
        return scan.collect()


def _without_footer(columns: list[pl.Series]) -> list[pl.Series]:
    """Without a row of totals and lone remarks below the table."""
    height = len(columns[0]) if len(columns) > 2 else 0
    for row in range(height - 1, max(height - TOP_ROWS, 0), -1):
        filled = [(at, cell) for at, it in enumerate(columns) if (cell := it[row]) is not None and str(cell).strip()]
        if filled:
            at, first = filled[0]
            is_label = isinstance(first, str) and not re.fullmatch(r"[\d.,\s+-]+", first)
            is_footer = is_label and ((len(filled), at) == (1, 0) or re.fullmatch(_TOTAL, first.strip()))
            if not is_footer or (columns[at] == first).sum() > 1:
                break
        height = row
    return [column.head(height) for column in columns] if height else columns


def _is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def _tidy(column: pl.Series, mark: str | None, keep_text: bool) -> pl.Series:
    if _is_text(column):
        column = trimmed(column) if keep_text else typed(column, mark)
    if column.dtype.is_decimal() or column.dtype == pl.Float16:
        column = column.cast(pl.Float64)
    return column.fill_nan(None) if column.dtype.is_float() and column.is_nan().any() else column


def _without_empty_rows(table: pl.DataFrame) -> pl.DataFrame:
    if not table.width or not all(column.has_nulls() for column in table):
        return table
    return table.filter(pl.any_horizontal(pl.all().is_not_null()))
