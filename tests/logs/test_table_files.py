"""A file as people save it gives the clean table, or a message that names the cause."""

import gzip
import zipfile
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from autodo import InputError, Log
from autodo.problems.tables import delimited, read_table

CLEAN = {
    "day": [date(2024, 1, 31), date(2024, 2, 1), date(2024, 2, 2)],
    "size": [1200.5, None, -3.0],
    "kind": ["NA", "a, b", "None"],
}
SAVED = {
    "plain": 'day,size,kind\n2024-01-31,1200.5,NA\n2024-02-01,,"a, b"\n2024-02-02,-3,None',
    "german": "\ufeffsep=;\r\nday;size;kind\r\n31.01.2024;1.200,5;NA\r\n01.02.2024;;a, b\r\n02.02.2024;-3;None\r\n",
    "american": 'day,size,kind\n1/31/24,"$1,200.50",NA\n2/1/24,N/A,"a, b"\n2/2/24,(3),None\n',
    "titled": 'Report,,\n\n day , size,kind\n31 Jan 2024, 1200.5 ,NA \n,,\n\n1 Feb 2024,-,"a, b"\n2 Feb 2024,-3,None\n',
    "tabs": "day\tsize\tkind\r31/01/2024\t1 200,5\tNA\r01/02/2024\tNaN\ta, b\r02/02/2024\t\u22123\tNone\r",
    "totalled": 'day,size,kind\n2024-01-31,1200.5,NA\n2024-02-01,,"a, b"\n2024-02-02,-3,None\nTotal,1197.5,\n\nAnn\n',
}


def written(tmp_path, text, name="t.csv"):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


@pytest.mark.parametrize("form", SAVED)
def test_text_files_read_alike(tmp_path, form):
    assert read_table(written(tmp_path, SAVED[form])).to_dict(as_series=False) == CLEAN


def test_other_sources_read_alike(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(SAVED["german"].encode()))
    pl.DataFrame(CLEAN).write_parquet(tmp_path / "t[1].parquet")
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Read me").write(0, 0, "Nothing here")
        sheet = book.add_worksheet()
        sheet.write(1, 1, "Report")
        sheet.write_row(3, 1, list(CLEAN))
        for row, cells in enumerate(zip(*CLEAN.values())):
            sheet.write_row(4 + 2 * row, 1, [str(cells[0]), *cells[1:]])
    for source in (*tmp_path.iterdir(), CLEAN, pl.DataFrame(CLEAN).lazy(), pd.DataFrame(CLEAN).set_index("day")):
        assert read_table(source).to_dict(as_series=False) == CLEAN, source


def test_codes_and_odd_names_stay_text(tmp_path):
    table = read_table(written(tmp_path, "^z.*$,*,long\n007,1,12345678901234567890123\n12,2,12345678901234567890124\n"))
    assert table.rows() == [("007", 1, "12345678901234567890123"), ("12", 2, "12345678901234567890124")]
    assert table.columns == ["^z.*$", "*", "long"]


def test_moments_with_a_zone_count_in_utc(tmp_path):
    table = read_table(written(tmp_path, "at,n\n2024-03-31T01:30:00+01:00,1\n2024-03-31T03:00:00Z,2\n"))
    assert table["at"].to_list() == [datetime(2024, 3, 31, 0, 30), datetime(2024, 3, 31, 3)]


def test_late_cells_may_change_a_columns_type(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 512)
    rows = [f'{row},{row},{row},"two\nlines"' for row in range(500)] + ["0.5,NA,word,x"]
    table = read_table(written(tmp_path, "\n".join(["a,b,c,d", *rows])))
    assert table.height == 501
    assert table.tail(2).rows() == [(499.0, 499, "499", "two\nlines"), (0.5, None, "word", "x")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;action;reward\n1,234;a;1\n5,678;b;2\n", "'x' is '1,234' in row 1.*thousands"),
        ("x;action;reward\n1.200;a;1\n950;b;2\n", "'x' is '1.200' in row 1.*thousands"),
        ("date,action,reward\n01/02/2024,a,1\n01/03/2024,b,2\n", "'date' is '01/02/2024'.*year-month-day"),
        ("x,action,reward\n1,a,1\n2,b,#DIV/0!\n3,a,1\n", "'reward' is '#DIV/0!' in row 2"),
        ("x,action,reward\n1,a,1\n2 kg,b,1\n3,a,1\n", "'x' is '2 kg' in row 2.*categorical="),
        ("x,action,reward\n1,a,1\ninf,b,1\n", "'x' is inf in row 2"),
        ("x,action,reward\n1,a,1\n2,b,1\n3,a,2\n4,b,2\n5,a,1,5\n", "Row 5 .* more cells"),
        ("x,x,action,reward\n1,2,a,1\n", "Two columns are named 'x'"),
        ("x,action,reward\n", "no rows"),
        ("\n\n", "is empty"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        Log.read(written(tmp_path, text))


def test_what_is_no_table_is_refused(tmp_path):
    (tmp_path / "wide.csv").write_bytes("a,b\n1,2\n".encode("utf-16"))
    cases = [(tmp_path / "wide.csv", "UTF-8"), (tmp_path / "none.csv", "No such file"), (3, "A table is")]
    cases += [(written(tmp_path, "a,b", name), "Cannot read") for name in ("t.xlsx", "t.parquet", "t.csv.gz")]
    for source, message in [*cases, ({"a": [1], "b": [1, 2]}, "'b' has 2 rows")]:
        with pytest.raises(InputError, match=message):
            read_table(source)


def test_bombs_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 2**16)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"0,0\n" * 5_000_000))
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, 1)
        sheet.write(1_000_000, 16_000, 1)
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "x")
        archive.infolist()[0].file_size = 2**30 + 1
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="limit"):
            read_table(path)


def test_two_sheets_of_data_are_not_silently_one(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        for name in ("2023", "2024"):
            pl.DataFrame({"a": np.arange(3), "b": np.arange(3)}).write_excel(book, name)
    with pytest.raises(InputError, match="'2023' and '2024'"):
        read_table(tmp_path / "t.xlsx")
