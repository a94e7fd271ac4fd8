"""The run's record in SQLite. Each change is one transaction, so a crash leaves it whole."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from autodo.errors import InputError
from autodo.search.trials import Trial

FORMAT_VERSION = 1
_TABLES = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE trials (id INTEGER PRIMARY KEY, fields TEXT NOT NULL)",
    "CREATE TABLE blobs (trial INTEGER, kind TEXT, content BLOB NOT NULL, PRIMARY KEY (kind, trial))",
)


class Journal:
    def __init__(self, path: Path | None) -> None:
        """Without a path, SQLite keeps the journal in a temporary file of its own."""
        self._name = str(path or "The temporary journal")
        with self._plain_errors():
            self._db = sqlite3.connect(path or "", isolation_level=None, timeout=30)
            version = self._run("PRAGMA user_version")[0][0]
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} was written by a newer autodo (format version {version}; this one reads up to "
                f"{FORMAT_VERSION}). Upgrade autodo."
            )
        if not version:
            self._run("PRAGMA auto_vacuum = FULL")
            with self.transaction():
                for statement in (*_TABLES, f"PRAGMA user_version = {FORMAT_VERSION}"):
                    self._run(statement)
        # A lost table is found now, before anything is written.
        self._run("SELECT 1 FROM facts, trials, blobs LIMIT 0")

    @contextmanager
    def writing_ahead(self) -> Iterator[None]:
        """Commits do not wait for the disk. A kill loses none; a power cut may lose the last few, but no more."""
        self._run("PRAGMA journal_mode = WAL")
        self._run("PRAGMA synchronous = NORMAL")
        try:
            yield
        finally:
            # Back to one file, which can be read from a read-only folder. A reader or a full disk may prevent that.
            with suppress(InputError):
                self._run("PRAGMA busy_timeout = 0")
                self._run("PRAGMA journal_mode = DELETE")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._run("BEGIN")
        try:
            yield
            self._run("COMMIT")
        finally:
            self.abandon_transaction()

    def abandon_transaction(self) -> None:
        if self._db.in_transaction:
            self._run("ROLLBACK")

    def fact(self, name: str, default: Any = None) -> Any:
        rows = self._run("SELECT value FROM facts WHERE name = ?", name)
        with self._legible():
            return json.loads(rows[0][0]) if rows else default

    def note(self, **facts: Any) -> None:
        for name, value in facts.items():
            self._run("REPLACE INTO facts VALUES (?, ?)", name, json.dumps(value))

    def trials(self) -> list[Trial]:
        rows = self._run("SELECT fields FROM trials ORDER BY id")
        with self._legible():
            return [Trial.from_json(json.loads(row[0])) for row in rows]

    def write(self, trial: Trial, **blobs: bytes | None) -> None:
        fields = json.dumps(vars(trial), default=lambda number: number.item())
        self._run("REPLACE INTO trials VALUES (?, ?)", trial.id, fields)
        for kind, content in blobs.items():
            if content is not None:
                self.keep(trial.id, kind, content)

    def keep(self, trial: int, kind: str, content: bytes) -> None:
        self._run("REPLACE INTO blobs VALUES (?, ?, ?)", trial, kind, content)

    def blob(self, trial: int, kind: str) -> bytes | None:
        rows = self._run("SELECT content FROM blobs WHERE kind = ? AND trial = ?", kind, trial)
        return rows[0][0] if rows else None

    def blobs(self, kind: str) -> dict[int, bytes]:
        return dict(self._run("SELECT trial, content FROM blobs WHERE kind = ?", kind))

    def holders(self, kind: str) -> set[int]:
        return {row[0] for row in self._run("SELECT trial FROM blobs WHERE kind = ?", kind)}

    def drop(self, trial: int, kind: str) -> None:
        self._run("DELETE FROM blobs WHERE kind = ? AND trial = ?", kind, trial)

    def erase(self, trial: int) -> None:
        self._run("DELETE FROM trials WHERE id = ?", trial)
        self._run("DELETE FROM blobs WHERE trial = ?", trial)

    def close(self) -> None:
        self._db.close()

    def _run(self, statement: str, *values: Any) -> list[Any]:
        with self._plain_errors():
            return self._db.execute(statement, values).fetchall()

    @contextmanager
    def _legible(self) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError) as error:
            raise InputError(f"{self._name} cannot be used as a run's journal: a record is damaged.") from error

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
                raise InputError(
                    f"{self._name} cannot be written: the disk is full or failing ({error}). Trials recorded so far "
                    "are safe. Free some space and call fit on the same folder to go on."
                ) from error
            raise InputError(f"{self._name} cannot be used as a run's journal: {error}.") from error
