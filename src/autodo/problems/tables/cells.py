"""The text of a table's cells as numbers, flags and dates, however people write them.

A column changes type only if all its cells agree and can be read in one way. Otherwise it stays text, and
`doubt_about` says why to whoever needed more than text.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

import polars as pl

from autodo.policy.column_kinds import spelling

# Blank among numbers and dates. Among labels, "None" and "NA" are labels.
_MISSING = ["na", "n/a", "#n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n", "none", "--", *"-\u2013\u2014?."]
_FLAGS = {"true": True, "false": False}
_CODE = r"^(0\d+|\d{19,})$"
_LOOKS_NUMERIC = r"^-?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?%?$"
_EITHER_MARK = r"^-?[1-9]\d{0,2}[.,]\d{3}%?$"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*"
_IN_FIGURES = r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}"
_LOOKS_DATED = rf"^({_IN_FIGURES}|\d{{1,2}}[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d{{1,2}},? \d{{4}})($|[ T])"
_YEAR_FIRST = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"]
_YEAR_LAST = ["%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y"]
_YEAR_LAST += ["%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"]
_CLOCKS = [" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S%.f%#z", " %H:%M%#z"]
_SAMPLE = 2000
_MOST_WORDS = 100_000


def trimmed(column: pl.Series) -> pl.Series:
    """Nameless, as polars would take a name such as "^a.*$" for a pattern."""
    return column.alias("").cast(pl.String).str.strip_chars().replace("", None)


def decimal_mark(columns: Iterable[pl.Series], usual: str | None) -> str | None:
    """The mark that a table's text shows beyond doubt, if only one; else the `usual` one."""
    shown = set()
    for column in columns:
        text = _bare(_filled(trimmed(column.head(_SAMPLE))))
        if len(marks := _marks_that_fit(text)) == 1:
            shown |= marks
    return shown.pop() if len(shown) == 1 else usual


def typed(column: pl.Series, mark: str | None) -> pl.Series:
    """`mark` is the decimal mark to assume where the column itself does not tell, as with 1,234."""
    text = trimmed(column)
    # Most columns of labels show it in their first cells.
    first = _filled(text.drop_nulls().head(_SAMPLE))
    if _marks_that_fit(_bare(first)):
        values = _numbers(_blanked(text), mark)
    elif first.str.contains(_LOOKS_DATED).all():
        values = _dates(_blanked(text))
    else:
        values = None if _flags(first) is None else _flags(_blanked(text))
    return text if values is None or not values.count() else values


def plain_type(column: pl.Series, mark: str | None) -> pl.DataType | None:
    """The type to parse a column as, if these cells need no tidying."""
    text = column.alias("").drop_nulls()
    if text.is_empty() or text.str.contains(_CODE).any():
        return None
    if not text.cast(pl.Int64, strict=False).has_nulls():
        return pl.Int64()
    return pl.Float64() if mark == "." and not text.cast(pl.Float64, strict=False).has_nulls() else None


def doubt_about(text: pl.Series) -> tuple[int, str] | None:
    """For text that is mostly numbers or dates, the position of a cell that kept it text, and what is wrong."""
    cells = _blanked(text.alias(""))
    bare, filled = _bare(cells), cells.count()
    numeric, dated = bare.str.contains(_LOOKS_NUMERIC), cells.str.contains(_LOOKS_DATED)
    if dated.sum() > filled / 2:
        if not dated.all():
            return (~dated).arg_true()[0], "is not a date, as the other cells are"
        return 0, "cannot be read as a date in just one way; write dates as year-month-day, such as 2024-01-31"
    if numeric.sum() <= filled / 2 or bare.str.contains(_CODE).any():
        return None
    if not numeric.all():
        return (~numeric).arg_true()[0], "is not a number, as the other cells are"
    marked = bare.str.contains("," if bare.str.contains(",").any() else r"[.%]")
    reason = "may have a decimal mark or a thousands mark; write numbers in one way, without thousands marks"
    return (marked.arg_true()[0], reason) if marked.any() else None


def respellings(text: pl.Series) -> dict[str, str]:
    """For each rarer way of writing a word, the commonest. In codes, such as "a" or a chess position, case counts."""
    if text.n_unique() > _MOST_WORDS:
        return {}
    counts, ways = dict(text.drop_nulls().value_counts().iter_rows()), defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        usual = label in (label.lower(), label.upper(), label.title(), label.capitalize())
        if usual and re.match(r"[^\W\d]{2}", label) and not re.search(r"\..", label):
            ways[spelling(label)].append(label)
    return {rarer: labels[0] for labels in ways.values() for rarer in labels[1:]}


def _blanked(text: pl.Series) -> pl.Series:
    return text.set(text.str.to_lowercase().is_in(_MISSING).fill_null(False), None)


def _filled(text: pl.Series) -> pl.Series:
    return _blanked(text).drop_nulls()


def _bare(text: pl.Series) -> pl.Series:
    """Without currency signs and spacing, and with a plain minus in front."""
    text = text.str.replace_all(r"[\p{Sc}'\u2019]|^\+", "").str.strip_chars().str.replace(r"\s%$", "%")
    text = text.str.replace_all(r"\s(\d{3})\b", "$1").str.replace(r"^[\u2212\u2013-]\s*", "-")
    return text.str.replace(r"^\((.*)\)$|^(.*\d)-$", "-$1$2")


def _marks_that_fit(bare: pl.Series) -> set[str]:
    def fits(mark: str, thousands: str) -> bool:
        whole = rf"(\d*|[1-9]\d{{0,2}}([{thousands}]\d{{2,3}})*[{thousands}]\d{{3}})"
        return bool(bare.str.contains(rf"^-?({whole}([{mark}]\d*)?([eE][-+]?\d+)?%?|(?i:inf|infinity))$").all())

    return {mark for mark, thousands in (".,", ",.") if fits(mark, thousands)}


def _numbers(text: pl.Series, mark: str | None) -> pl.Series | None:
    if text.str.contains(_CODE).any():
        return None
    bare = _bare(text)
    marks = _marks_that_fit(bare)
    if len(marks) == 2 and bare.str.contains(_EITHER_MARK).any():
        marks = {mark} if mark else set()
    if not marks:
        return None
    bare = bare.str.replace_all(".", "", literal=True).str.replace(",", ".") if marks == {","} else bare
    bare = bare.str.replace_all(",", "").str.replace(r"%$", "e-2")
    for kind in (pl.Int64, pl.Float64):
        if (numbers := bare.cast(kind, strict=False)).null_count() == text.null_count():
            return numbers
    return None


def _flags(text: pl.Series) -> pl.Series | None:
    flags = text.str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
    return flags if flags.null_count() == text.null_count() else None


def _dates(text: pl.Series) -> pl.Series | None:
    cells = text.drop_nulls().unique()
    tidy = cells.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r"\s*(Z|UTC)$", "+00:00")
    tidy = tidy.str.replace(r"^([^:]*)$", "$1 00:00")
    if tidy.str.contains(r"^\d{4}").all():
        days = _YEAR_FIRST
    else:
        days = _YEAR_LAST if tidy.str.contains(r"\d{4} \d").all() else [day.replace("Y", "y") for day in _YEAR_LAST]
    readings: list[pl.Series] = []
    for day in days:
        moments = pl.Series(dtype=pl.Datetime("us")).extend_constant(None, len(tidy))
        for clock in _CLOCKS:
            if moments.has_nulls():
                read = tidy.str.to_datetime(day + clock, time_unit="us", strict=False)
                moments = moments.fill_null(read.dt.replace_time_zone(None))
        if not moments.has_nulls() and not any(moments.equals(other) for other in readings):
            readings.append(moments)
    if len(readings) != 1:
        return None
    moments = readings[0] if cells.str.contains(":").any() else readings[0].dt.date()
    return text.replace_strict(cells, moments, default=None)
