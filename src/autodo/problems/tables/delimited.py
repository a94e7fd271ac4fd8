"""CSV and its kin, read a block at a time so that a large file never sits in memory as text."""

import codecs
import csv
import gzip
import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from autodo.errors import InputError
from autodo.problems.tables.cells import decimal_mark, plain_type

LARGEST_TEXT = 8 * 2**30
# Logs pack to about a tenth, and the most repetitive to a hundredth.
MOST_PACKING = 500
TOP_ROWS = 200
# How a cell begins that a spreadsheet would run. An apostrophe in front of it says that it is text.
FORMULA = r"'*[=+@-]"
_SEPARATORS = ",;\t|"
_BLOCK = 2**24
_TOP_BYTES = 2**21

# The header, the columns and the usual decimal mark.
Read = tuple[list[str], list[pl.Series], str | None]


def header_row(rows: Sequence[Sequence[Any]]) -> int:
    """The first row about as full as those below it, which passes over titles and remarks."""
    filled = [sum(cell is not None and bool(str(cell).strip()) for cell in row) for row in rows]
    usual = sorted(count for count in filled if count)[-1 if len(rows) < 5 else sum(map(bool, filled)) // 2]
    return next(at for at, count in enumerate(filled) if count >= usual - (usual > 3))


def read_delimited(path: Path, is_text: Callable[[str], bool]) -> Read:
    """Plain numbers are parsed, and the rest stays text."""
    top = next(_blocks(path, 0), b"")[:_TOP_BYTES]
    separator, names, start = _layout(top, path)
    mark = "." if separator == "," else None
    schema: dict[str, Any] = {str(at): pl.String for at in range(len(names) + 1)}

    def parse(block: bytes, types: dict[str, Any]) -> pl.DataFrame:
        if block.count(b"\n") * len(names) > len(block) + _BLOCK:
            raise InputError(f"Most rows of {path} are empty or far shorter than its header. Remove those rows.")
        # A header of our own makes the spare last column exist, which catches rows that are too long.
        content = separator.join(types).encode() + b"\n" + block
        return pl.read_csv(content, separator=separator, schema=types, truncate_ragged_lines=True)

    as_text = dict(schema)
    sample = parse(top[start : top.rfind(b"\n") + 1 if len(top) == _TOP_BYTES else None], as_text)
    mark = decimal_mark((cells for name, cells in zip(names, sample) if not is_text(name)), mark)
    for name, cells in zip(names, sample):
        schema[cells.name] = (not is_text(name) and plain_type(cells, mark)) or pl.String
    parts: list[pl.DataFrame] = []
    blocks = _blocks(path, start)
    while block := next(blocks, b""):
        try:
            parts.append(parse(block, schema))
        except pl.exceptions.ComputeError:
            # Later cells need another type. Text must be read again from the top, to stay as it was written.
            for cells in parse(block, as_text):
                if schema[cells.name] != pl.String and cells.count():
                    found = plain_type(cells, mark) or pl.String
                    schema[cells.name] = schema[cells.name] if found == pl.Int64 else found
            parse(block, schema)
            parts, blocks = [], _blocks(path, start)
    *columns, spare = pl.concat(parts or [sample], rechunk=False).get_columns()
    if (beyond := spare.str.strip_chars() != "").any():
        raise InputError(
            f"Row {beyond.arg_true()[0] + 1:,} below the header of {path} has more cells than the header has "
            f"names. Put quotes around text that holds {separator!r}, or name every column."
        )
    columns = [_unguarded(column) if column.dtype == pl.String else column for column in columns]
    return _unguarded(pl.Series(names, dtype=pl.String)).to_list(), columns, mark


def _unguarded(cells: pl.Series) -> pl.Series:
    return cells.str.replace(f"^'({FORMULA})", "$1") if cells.str.starts_with("'").any() else cells


def _layout(top: bytes, path: Path) -> tuple[str, list[str], int]:
    """The separator, the header, and the number of bytes before the first row of data."""
    text = codecs.getincrementaldecoder("utf-8-sig")().decode(top)
    if "\0" in text:
        raise UnicodeError
    lines = io.StringIO(text, newline="").readlines()

    def rows_with(separator: str) -> list[tuple[list[str], int]]:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return [(row, reader.line_num) for row in islice(reader, TOP_ROWS)]

    def fit(separator: str) -> tuple[int, int]:
        """Decimal commas split the rows evenly too, but not the header."""
        widths = Counter(len(row) for row, _ in rows_with(separator) if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    separator = max(_SEPARATORS, key=fit)
    rows = rows_with(separator)
    if not any(cell.strip() for row, _ in rows for cell in row):
        raise InputError(f"{path} is empty. A table needs a header and a row for each decision.")
    names, line = rows[header_row([row for row, _ in rows])]
    marked = len(codecs.BOM_UTF8) * top.startswith(codecs.BOM_UTF8)
    return separator, names, marked + len("".join(lines[:line]).encode())


def _blocks(path: Path, start: int) -> Iterator[bytes]:
    """Whole rows. A line break between quotes ends no row."""
    packed = path.suffix.lower() == ".gz"
    if path.stat().st_size > LARGEST_TEXT:
        raise InputError(f"{path} is larger than 8 GiB, which is the limit. Keep fewer rows or columns.")
    with path.open("rb") as raw, gzip.open(raw) if packed else raw as file:
        file.seek(start)
        while block := file.read(_BLOCK) + file.readline(_BLOCK):
            rest: list[bytes] = []
            quotes = block.count(b'"')
            while quotes % 2 and len(rest) < 10_000 and (line := file.readline(_TOP_BYTES // 256)):
                rest.append(line)
                quotes += line.count(b'"')
            if file.tell() > min(LARGEST_TEXT, _BLOCK + MOST_PACKING * raw.tell()):
                raise InputError(f"{path} unpacks to over 8 GiB or {MOST_PACKING} times its size, which is the limit.")
            block += b"".join(rest)
            yield block if b"\n" in block else block.replace(b"\r", b"\n")
