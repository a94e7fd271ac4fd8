"""The table in an xlsx file."""

import re
import zipfile
from functools import reduce
from pathlib import Path
from typing import Any

import fastexcel

from autodo.errors import InputError
from autodo.problems.tables.delimited import TOP_ROWS, Read, header_row

LARGEST_WORKBOOK = 2**30
MOST_SHEET_CELLS = 50_000_000


def read_workbook(path: Path) -> Read:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > LARGEST_WORKBOOK:
            raise InputError(f"{path} unpacks to more than 1 GiB, which is the limit. Save it as CSV or Parquet.")
        if max((_extent(archive, name) for name in archive.namelist()), default=0) > MOST_SHEET_CELLS:
            raise InputError(
                f"A sheet of {path} spans more than {MOST_SHEET_CELLS:,} cells, which is the limit. Clear any stray "
                "cell far from the table, or save it as CSV."
            )
    book = fastexcel.read_excel(path)
    # With skip_rows given, rows count from the sheet's top and not from its first filled row.
    options: dict[str, Any] = {"header_row": None, "skip_rows": 0, "n_rows": TOP_ROWS, "dtypes": "string"}
    tops = [book.load_sheet(name, **options) for name in book.sheet_names]
    tops = sorted((it for it in tops if it.visible == "visible" and it.width), key=lambda it: -it.total_height)
    if not tops:
        raise InputError(f"{path} is empty. A table needs a header and a row for each decision.")
    if rivals := [it.name for it in tops[1:] if it.width >= tops[0].width and it.total_height > 1]:
        raise InputError(
            f"{path} has tables on the sheets {tops[0].name!r} and {rivals[0]!r}. Put the rows that count on one "
            "sheet, and save it alone."
        )
    rows = tops[0].to_polars().rows()
    header = header_row(rows)
    sheet = book.load_sheet(tops[0].name, header_row=None, skip_rows=header + 1, schema_sample_rows=None)
    return [name or "" for name in rows[header]], sheet.to_polars().get_columns(), None


def _extent(archive: zipfile.ZipFile, name: str) -> int:
    """Rows times columns up to the farthest filled cell, all of which the workbook's reader would hold in memory."""
    rows = columns = 0
    with archive.open(name) as member:
        tail = b""
        while block := member.read(2**22):
            for letters in set(re.findall(rb' r="([A-Z]{1,3})\d+"[^>/]{0,99}>', tail + block)):
                columns = max(columns, reduce(lambda count, letter: 26 * count + letter - ord("@"), letters, 0))
            rows = max([rows, *map(int, re.findall(rb' r="[A-Z]{1,3}(\d{1,9})"[^>/]{0,99}>', tail + block)[-1:])])
            tail = block[-128:]
    return rows * columns
