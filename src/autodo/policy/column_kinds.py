"""One column of a table as numbers, and back.

A column's description is plain JSON with a "name", a "kind" and "parts": the numbers it takes in a row, in order.

| kind | further keys | parts |
|---|---|---|
| "number" | "whole", "fill"; in an action "low" and "high" | "value", then "missing" if it has a fill |
| "category" | "labels"; in an action "unplayed", which masks may also list | "index" into the labels |
| "date" | "fill", in seconds since 1970 | those of `DATE_PARTS` that the log can teach, then "missing" likewise |

A blank is an error unless "fill" is a number, which then stands in for it while "missing" is 1, or unless a
label is null. "index" and "weekday" are categories. "day" is kept so that the date can be rebuilt, and is 0 in
`Inputs.raw_numbers`: every date a policy meets in use lies beyond those it learnt from.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np

from autodo.errors import InputError
from autodo.policy.codec import Description
from autodo.storage import Array

DAY = 86_400
YEAR = 365.2425
# Each from the whole days since 1970-01-01, a Thursday, and the seconds since midnight. Monday is 0.
DATE_PARTS: dict[str, Callable[[Any, Any], Any]] = {
    "day": lambda day, second: day,
    "weekday": lambda day, second: (day + 3) % 7,
    "season_sin": lambda day, second: np.sin(day * (math.tau / YEAR)),
    "season_cos": lambda day, second: np.cos(day * (math.tau / YEAR)),
    "second": lambda day, second: second,
    "clock_sin": lambda day, second: np.sin(second * (math.tau / DAY)),
    "clock_cos": lambda day, second: np.cos(second * (math.tau / DAY)),
}
LARGEST_NUMBER = float(np.finfo(np.float32).max)
_EPOCH = datetime(1970, 1, 1)
_SHOWN_LABELS = 12


def folded(name: str) -> str:
    """A column's name without what people vary: case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", name.casefold())


def listed(names: list[Any]) -> str:
    more = f" and {len(names) - _SHOWN_LABELS:,} more" if len(names) > _SHOWN_LABELS else ""
    return ", ".join(f"{name!r:.60}" for name in names[:_SHOWN_LABELS]) + more


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or str(value) in ("nan", "NaT", "<NA>")


def spelling(label: Any) -> str:
    """What the ways of writing one label share, as 20, 20.0 and "20" do, or "Repair" and "repair "."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).split()).casefold()
    return re.sub(r"^(-?\d+)\.0*$|^([^.]{2,})\.$", r"\1\2", text)


class BadCell(Exception):
    """Says what is wrong with a value. Whoever knows its row words the `InputError`."""


class Column:
    def __init__(self, description: Description) -> None:
        self.description = description
        self.name: str = description["name"]
        self.parts: list[str] = description["parts"]
        self.fill: float | None = description.get("fill")

    def number(self, value: Any) -> float:
        """One value as one number, or NaN for a blank that has a fill."""
        raise NotImplementedError

    def values(self, block: Array) -> list[Any]:
        """The user's values for rows of this column's parts."""
        values = self._values(block)
        if self.fill is not None:
            for row in np.flatnonzero(block[:, -1] > 0.5).tolist():
                values[row] = None
        return values

    def expand(self, numbers: Any) -> list[Any]:
        """The parts, of one number or of an array."""
        if self.fill is None:
            return self._expand(numbers)
        missing = np.isnan(numbers)
        return [*self._expand(np.where(missing, self.fill, numbers)), missing]

    def refusal(self, value: Any, reason: BadCell, where: str = "") -> InputError:
        shown = value.item() if isinstance(value, np.number | np.str_) else value
        return InputError(f"{self.name!r} is {'blank' if is_blank(value) else f'{shown!r:.80}'}{where}; {reason}.")

    def _expand(self, numbers: Any) -> list[Any]:
        return [numbers]

    def _values(self, block: Array) -> list[Any]:
        raise NotImplementedError

    def _blank_or(self, value: Any, reason: str) -> float:
        if not is_blank(value):
            raise BadCell(reason)
        if self.fill is None:
            raise BadCell("it was never blank in the log, so give a value")
        return math.nan


class Number(Column):
    def number(self, value: Any) -> float:
        try:
            if -LARGEST_NUMBER <= (number := float(value)) <= LARGEST_NUMBER:
                return number
        except (TypeError, ValueError, OverflowError):
            pass
        return self._blank_or(value, "it must be a finite number")

    def _values(self, block: Array) -> list[Any]:
        numbers = block[:, 0] if "low" in self.description else as_written(block[:, 0])
        whole = self.description["whole"] and (numbers == np.rint(numbers)).all()
        return list(map(int, numbers.tolist())) if whole else numbers.tolist()


class Category(Column):
    def __init__(self, description: Description) -> None:
        super().__init__(description)
        self.labels: list[Any] = description["labels"]
        self._exact = {label: at for at, label in enumerate(self.labels)}
        spellings = {at: spelling(label) for at, label in enumerate(self.labels) if label is not None}
        counts = Counter(spellings.values())
        self._loose = {text: at for at, text in spellings.items() if counts[text] == 1}

    def index(self, value: Any) -> int | None:
        try:
            at = self._exact.get(value)
        except TypeError:
            at = None
        if at is None:
            return self._exact.get(None) if is_blank(value) else self._loose.get(spelling(value))
        return at

    def number(self, value: Any) -> float:
        if (at := self.index(value)) is None:
            return self._blank_or(value, f"the log has only {listed(self.labels)}")
        return at

    def _values(self, block: Array) -> list[Any]:
        return [self.labels[round(at)] for at in block[:, 0].tolist()]


class Date(Column):
    """A moment with a time zone counts in UTC; one without counts as it is written."""

    def number(self, value: Any) -> float:
        moment = value.astype("M8[us]").item() if isinstance(value, np.datetime64) else value
        try:
            if isinstance(moment, str):
                moment = datetime.fromisoformat(moment.strip())
            elif not isinstance(moment, datetime):
                moment = datetime.combine(moment, datetime.min.time())
            moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
            return float(math.floor((moment - _EPOCH).total_seconds()))
        except (TypeError, ValueError, OverflowError):
            return self._blank_or(value, "it must be a date, such as 2024-01-31")

    def _expand(self, numbers: Any) -> list[Any]:
        day, second = divmod(numbers, DAY)
        return [DATE_PARTS[part](day, second) for part in self.parts if part != "missing"]

    def _values(self, block: Array) -> list[Any]:
        days: list[date] = np.rint(block[:, 0]).astype(int).astype("M8[D]").tolist()
        if "second" not in self.parts:
            return days
        seconds = block[:, self.parts.index("second")].tolist()
        return [datetime(*day.timetuple()[:3]) + timedelta(seconds=it) for day, it in zip(days, seconds)]


def column_for(description: Description) -> Column:
    return {"number": Number, "category": Category, "date": Date}[description["kind"]](description)


def as_written(numbers: Array) -> Array:
    """Undoes storage as float32, which makes 0.1 into 0.10000000149 and so would upset a rule's `x <= 0.1`."""
    numbers = numbers.astype(float)
    digits = 6 - np.floor(np.log10(np.abs(numbers) + (numbers == 0)))
    scale = 10.0 ** digits.clip(0, 22)
    short = np.rint(numbers * scale) / scale
    return np.where(short.astype(np.float32) == numbers, short, numbers)
