"""A run folder: taking it for one process, and writing its outputs."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import filelock

from autodo.errors import InputError
from autodo.lazy import polars
from autodo.policy.files import POLICY
from autodo.policy.policy import Policy
from autodo.search.journal import Journal
from autodo.storage import write_whole

JOURNAL = "journal.sqlite"
TREE = "tree.autodo"
LEADERBOARD = "leaderboard.csv"
REPORT = "report.html"


def has_journal(folder: Path) -> bool:
    """SQLite would take an emptied file for a new database."""
    return (folder / JOURNAL).is_file() and (folder / JOURNAL).stat().st_size > 0


@contextmanager
def open_journal(folder: Path | None, fingerprint: str, seed: int) -> Iterator[Journal]:
    """The folder's journal, held against other processes and checked to be this problem's."""
    with _held(folder), closing(Journal(folder and folder / JOURNAL)) as journal:
        changed, trials = journal.fact("fingerprint") != fingerprint, journal.trials()
        if any(trial.id >= 0 and trial.score is not None for trial in trials):
            if changed:
                raise InputError(
                    f"{folder} holds a search of a different problem ({journal.fact('summary')['problem']}): the "
                    "data, or the simulator's source or arguments, have changed. Choose another folder."
                )
        elif changed or any(trial.status == "failed" for trial in trials):
            # No trial was scored, as when the simulator or its machine had a fault that has now been mended.
            with journal.transaction():
                for trial in trials:
                    journal.erase(trial.id)
                journal.note(fingerprint=fingerprint, seed=seed, reading=None, conclusion=None)
        with journal.writing_ahead():
            yield journal


@contextmanager
def _held(folder: Path | None) -> Iterator[None]:
    if folder is None:
        yield
        return
    if not has_journal(folder) and any((folder / name).exists() for name in (POLICY, LEADERBOARD, REPORT)):
        raise InputError(
            f"{folder} has a policy, leaderboard or report but no journal to go on from. Choose another folder."
        )
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{folder} is in use by another search. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise InputError(f"Cannot use {folder} as a run folder: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def write_outputs(
    folder: Path, policies: list[Policy], tree: Policy | None, leaderboard: "polars.DataFrame", earlier: int
) -> None:
    """`earlier` is how many policies the last call wrote; those that are no longer among the top go."""
    paths = [
        folder / (f"policy-{rank}.autodo" if rank > 1 else POLICY) for rank in range(1, 1 + max(earlier, len(policies)))
    ]
    for policy, path in zip(policies, paths):
        policy.save(path)
    for path in paths[len(policies) :]:
        path.unlink(missing_ok=True)
    if tree:
        tree.save(folder / TREE)
    elif earlier:
        (folder / TREE).unlink(missing_ok=True)
    write_whole(folder / LEADERBOARD, without_formulas(leaderboard).write_csv().encode())


def without_formulas(table: "polars.DataFrame") -> "polars.DataFrame":
    """A spreadsheet would run text that starts like a formula; an apostrophe before it keeps it text."""
    return table.with_columns(polars.col(polars.String).str.replace(r"^([=+\-@\t\r])", "'${1}"))


@contextmanager
def given_or_new(out: Path | None, problem: str) -> Iterator[Path]:
    """A folder made here goes again if nothing was written to it."""
    folder = out or _new_folder(problem)
    try:
        yield folder
    finally:
        if not out:
            with suppress(OSError):
                folder.rmdir()
                folder.parent.rmdir()


def _new_folder(problem: str) -> Path:
    """runs/NAME, or runs/NAME-2 and so on if that is taken."""
    name = re.sub(r"[^\w.-]+", "-", re.split(r"[/:]", problem)[-1]).strip(".-") or "run"
    attempt = 1
    while True:
        folder = Path("runs", name if attempt == 1 else f"{name}-{attempt}")
        try:
            folder.mkdir(parents=True)
            return folder
        except FileExistsError:
            attempt += 1
        except OSError as error:
            raise InputError(f"Cannot make {folder}: {error.strerror}. Name a folder with --out.") from error
