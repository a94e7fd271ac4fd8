"""A copy of the user's table with columns added. Their own cells stay as they were written."""

import codecs
import csv
import gzip
import io
import sys
from pathlib import Path

import polars as pl

from autodo.errors import InputError
from autodo.problems.tables import read_table
from autodo.problems.tables.cells import decimal_mark
from autodo.problems.tables.delimited import read_delimited
from autodo.search.folder import without_formulas
from autodo.storage import write_whole

_PARQUET, _WORKBOOK = (".parquet", ".pq"), (".xlsx", ".xlsm")
_WRITTEN = (".csv", ".tsv", ".txt", *_PARQUET)
_TOP_BYTES = 2**21


def check_destination(table: Path, out: Path | None, overwrite: bool) -> None:
    if out and out.exists():
        if table.exists() and out.samefile(table):
            raise InputError(f"{out} is the table itself, which is never changed. Give --out another name.")
        if not overwrite:
            raise InputError(f"{out} exists. Give --out another name, or add --overwrite.")
    if out and out.suffix.lower() not in _WRITTEN:
        raise InputError(f"--out must end in .csv, .tsv or .parquet, not {out.suffix!r}.")


def write_beside(path: Path, actions: dict[str, pl.Series], out: Path | None) -> None:
    as_text = path.suffix.lower() not in (*_PARQUET, *_WORKBOOK)
    names, columns = _as_written(path)
    if len(columns[0]) != len(next(iter(actions.values()))):
        raise InputError(f"{path} has rows that hold nothing but marks of a missing value. Remove them.")
    for name in actions:
        new = f"recommended_{name}"
        while new in names:
            new += "_new"
        names.append(new)
    own, added = _numbered(columns, 0), _numbered(list(actions.values()), len(columns))
    buffer = io.BytesIO()
    try:
        if out and out.suffix.lower() in _PARQUET:
            own.hstack(added).rename(
                {str(at): name or f"column {at + 1}" for at, name in enumerate(names)}
            ).write_parquet(buffer)
        else:
            separator, marked = _dialect(path, names[: len(columns)]) if as_text else (",", False)
            separator = "\t" if out and out.suffix.lower() == ".tsv" else separator
            added = without_formulas(added)
            if as_text and separator != "," and decimal_mark(columns, None) == ",":
                added = added.with_columns(pl.col(pl.Float32, pl.Float64).cast(pl.String).str.replace(r"\.", ","))
            header = _numbered([pl.Series([name or None], dtype=pl.String) for name in names], 0)
            # A text file's cells mean to a spreadsheet what they meant before. Other files' text must stay text.
            header, own = (header, own) if as_text else (without_formulas(header), without_formulas(own))
            buffer.write(codecs.BOM_UTF8 * marked)
            for part in (header, own.hstack(added)):
                part.write_csv(buffer, include_header=False, separator=separator)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"Cannot write the table: {error}. Try --out with a name ending in .parquet.") from error
    if out:
        write_whole(out, buffer.getvalue())
    else:
        sys.stdout.buffer.write(buffer.getvalue())
        sys.stdout.flush()


def _numbered(columns: list[pl.Series], first: int) -> pl.DataFrame:
    """A header may have blank names, and names that polars would take for patterns."""
    return pl.DataFrame({str(at): column for at, column in enumerate(columns, first)})


def _as_written(path: Path) -> tuple[list[str], list[pl.Series]]:
    """The rows that `read_table` finds, without its tidying."""
    if path.suffix.lower() in _WORKBOOK:
        table = read_table(path, text=read_table(path).columns)
        return table.columns, table.get_columns()
    if path.suffix.lower() in _PARQUET:
        table = pl.read_parquet(path.read_bytes())
        names, columns = table.columns, table.get_columns()
    else:
        names, columns, _ = read_delimited(path, lambda name: True)
    filled = [
        (it.alias("").str.strip_chars() != "").fill_null(False) if it.dtype == pl.String else it.is_not_null()
        for it in columns
    ]
    kept = _numbered(filled, 0).select(pl.any_horizontal(pl.all())).to_series()
    return names, [column.filter(kept) for column in columns]


def _dialect(path: Path, names: list[str]) -> tuple[str, bool]:
    """The separator under which the header reads as `names`, and whether the file has the mark that Excel needs."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        top = file.read(_TOP_BYTES)
    text = top.decode("utf-8-sig", "ignore")

    def fits(separator: str) -> bool:
        return names in csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)

    return next(filter(fits, ",;\t|"), ","), top.startswith(codecs.BOM_UTF8)
