"""Progress on standard error, and the result on standard output."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from autodo.clock import now
from autodo.policy.files import POLICY
from autodo.search.folder import REPORT
from autodo.search.result import DISTILLED, Result
from autodo.search.run import Progress

_SHOWN_TRIALS = 8
_SECONDS_BETWEEN_LOG_LINES = 10


def _line(progress: Progress) -> str:
    parts = [progress.stage.capitalize(), f"{progress.trials} trials"]
    if progress.seconds_left is not None:
        parts.insert(1, f"{progress.seconds_left:.0f} s left")
    if progress.best is not None:
        parts.append(f"best so far {progress.best:.5g} ({progress.best_agent})")
    return " | ".join(parts)


@contextmanager
def progress_display() -> Iterator[Callable[[Progress], None]]:
    """One live line on a terminal; a line now and then in a log."""
    console = Console(stderr=True)
    if console.is_terminal:
        with Live(console=console, transient=True) as live:
            yield lambda progress: live.update(Text(_line(progress)))
        return
    stage, due = "", 0.0

    def log(progress: Progress) -> None:
        nonlocal stage, due
        if progress.stage != stage or now() > due:
            stage, due = progress.stage, now() + _SECONDS_BETWEEN_LOG_LINES
            console.out(_line(progress), highlight=False)

    yield log


def show_result(result: Result) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    table = Table("trial", "agent", "status", "validation", "steps", "seconds", box=None, pad_edge=False)
    for column in table.columns[3:]:
        column.justify = "right"
    for rank, row in enumerate(result.leaderboard.iter_rows(named=True)):
        if rank < _SHOWN_TRIALS or row["trial"] is None:
            trial, score = ("" if row[name] is None else f"{row[name]:.6g}" for name in ("trial", "score"))
            status = DISTILLED if row["origin"] == DISTILLED else row["status"]
            table.add_row(trial, row["agent"], status, score, f"{row['steps']:,}", f"{row['seconds']:.1f}")
    console.print(table)
    lines = [
        "",
        # A log's were shown before the search.
        *(result.summary["notes"] if result.summary["kind"] != "log" else ()),
        "",
        f"Score     {result.score}, over {result.summary['test_episodes']:,} test episodes",
        f"Baseline  {result.baseline.estimate}, {result.baseline.name}",
        f"Gain      {result.gain}",
        f"Verdict   {result.verdict}. {' '.join(result.reasons)}",
        *([f"Policy    {result.out / POLICY}", f"Report    {result.out / REPORT}"] if result.out else []),
    ]
    console.print("\n".join(lines), soft_wrap=True)
