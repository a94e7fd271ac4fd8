"""What a benchmark found: scores, times, and who wins within given bounds on time."""

import json
import math
import os
from dataclasses import dataclass
from typing import Any, NamedTuple

from autodo.agents.domains import Settings
from autodo.errors import as_path, positive_number
from autodo.evaluation.estimates import Estimate, differences, estimate, standard_error
from autodo.lazy import polars
from autodo.search.folder import without_formulas
from autodo.storage import Array, write_whole
from autodo.tournament import tables
from autodo.tournament.picture import draw_map

CRITICAL_Z = 1.96


class Record(NamedTuple):
    """One configuration. `merit` is its score on the tuning MDPs, and `returns` are on the test MDPs.

    `formula` is one that was found offline. `offline` is CPU seconds in all, and `online` CPU seconds a decision.
    """

    algorithm: str
    settings: Settings
    formula: str | None
    merit: float
    returns: Array
    offline: float
    online: float

    @property
    def score(self) -> Estimate:
        return estimate(self.returns)

    @property
    def description(self) -> str:
        settings = [
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.settings.items()
        ]
        return ", ".join(settings + ([self.formula] if self.formula else []))


def paired_z(ours: Array, theirs: Array) -> float:
    gains = differences(ours, theirs)
    error = standard_error(gains)
    return abs(float(gains.mean())) / error if error else math.inf if gains.any() else 0.0


@dataclass(frozen=True, repr=False)
class Benchmark:
    """`records` has every configuration. `optimal_values` are the test MDPs' worth to one who knows them."""

    prior: str
    test: str
    accurate: bool
    tuned_on: str
    tuning_mdps: int
    horizon: int
    records: list[Record]
    optimal_values: Array

    @property
    def oracle(self) -> Estimate:
        return estimate(self.optimal_values)

    @property
    def caption(self) -> str:
        case = "Accurate" if self.accurate else "Inaccurate"
        source = "the prior" if self.tuned_on == "prior" else "the test distribution"
        return (
            f"{case} case: prior {self.prior}, tested on {len(self.optimal_values):,} MDPs from {self.test}, "
            f"{self.horizon:,} steps each. Settings were tuned on {self.tuning_mdps:,} or more other "
            f"MDPs from {source}. Intervals are 95%; times are CPU time."
        )

    def best(self, offline: float | None = None, online: float | None = None) -> list[Record]:
        """Each algorithm's best-tuned configuration within the bounds, in seconds; the best test score first."""
        offline = math.inf if offline is None else positive_number("offline", offline)
        online = math.inf if online is None else positive_number("online", online)
        chosen: dict[str, Record] = {}
        for record in sorted(self.records, key=lambda record: -record.merit):
            if record.offline <= offline and record.online <= online:
                chosen.setdefault(record.algorithm, record)
        return sorted(chosen.values(), key=lambda record: -record.returns.mean())

    def winners(self, offline: float | None = None, online: float | None = None) -> list[Record]:
        """The leader within the bounds, and those after it up to the first that a paired Z-test tells from it."""
        ranked = self.best(offline, online)
        told = (at for at, it in enumerate(ranked) if paired_z(it.returns, ranked[0].returns) >= CRITICAL_Z)
        return ranked[: next(told, len(ranked))]

    def table(self, offline: float | None = None, online: float | None = None) -> "polars.DataFrame":
        """A row for each algorithm that keeps within the bounds."""
        winners = len(self.winners(offline, online))
        frame = self._frame(self.best(offline, online))
        return frame.insert_column(
            4, polars.Series("winner", [at < winners for at in range(len(frame))], polars.Boolean)
        )

    @property
    def configurations(self) -> "polars.DataFrame":
        """A row for each configuration. Picking the best of these by its score would flatter it."""
        return self._frame(self.records)

    def _frame(self, records: list[Record]) -> "polars.DataFrame":
        columns = {"agent": str, "score": float, "low": float, "high": float, "offline_seconds": float}
        columns |= {"decision_seconds": float, "settings": str, "formula": str, "tuned_on": str}
        rows = [
            (
                it.algorithm,
                *it.score,
                it.offline,
                it.online,
                json.dumps(it.settings, default=float),
                it.formula,
                self.tuned_on,
            )
            for it in records
        ]
        return polars.DataFrame(rows, schema=columns, orient="row")

    def cells(self, offline: float | None = None, online: float | None = None) -> list[list[str]]:
        """The table as text, with its header first and the oracle last."""
        winners = len(self.winners(offline, online))
        rows = [
            [
                it.algorithm,
                tables.with_margin(it.score),
                "yes" * (at < winners),
                *map(tables.duration, it[-2:]),
                it.description,
            ]
            for at, it in enumerate(self.best(offline, online))
        ]
        oracle = ["Oracle", tables.with_margin(self.oracle), "", "", "", "a bound: it knows each MDP"]
        return [["Agent", "Score", "Winner", "Offline", "A decision", "Settings"], *rows, oracle]

    def to_csv(self, offline: float | None = None, online: float | None = None) -> str:
        return without_formulas(self.table(offline, online)).write_csv()

    def to_markdown(self, offline: float | None = None, online: float | None = None) -> str:
        return tables.markdown(self.cells(offline, online), self.caption)

    def to_latex(self, offline: float | None = None, online: float | None = None) -> str:
        return tables.latex(self.cells(offline, online), self.caption)

    def to_dict(self, offline: float | None = None, online: float | None = None) -> dict[str, Any]:
        facts = {
            name: getattr(self, name) for name in ("prior", "test", "accurate", "tuned_on", "tuning_mdps", "horizon")
        }
        scores = {"oracle": self.oracle._asdict(), "table": self.table(offline, online).to_dicts()}
        return facts | {"mdps": len(self.optimal_values)} | scores

    def plot(self, path: str | os.PathLike[str]) -> None:
        """The map of winners by offline and online bounds, as PNG, SVG or PDF."""

        def names(offline: float, online: float) -> tuple[str, ...]:
            return tuple(record.algorithm for record in self.winners(offline, online))

        offline, online = zip(*(record[-2:] for record in self.records))
        draw_map(as_path("The picture", path), names, offline, online, self.caption)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes table.csv, table.md, table.tex, configurations.csv and winners.png."""
        path, every = as_path("The folder", folder), without_formulas(self.configurations).write_csv()
        texts = {"table.csv": self.to_csv(), "table.md": self.to_markdown(), "table.tex": self.to_latex()}
        for name, text in (texts | {"configurations.csv": every}).items():
            write_whole(path / name, text.encode())
        self.plot(path / "winners.png")

    def __repr__(self) -> str:
        return self.to_markdown()
