"""Fitted models kept in the journal, so that each is fitted once and shared by all the trials that use it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from autodo.clock import Deadline
from autodo.dynamics.fitting import Material, fit_replica
from autodo.problems.randomness import Purpose, generator
from autodo.search.host import Errand, Host
from autodo.search.journal import Journal

# No trial or baseline has this id.
_KEEPER = -(2**31)


class Fitted(NamedTuple):
    content: bytes
    quality: dict[str, Any]


class Source(Protocol):
    def material(self, host: Host, rng: np.random.Generator) -> Material: ...


@dataclass(frozen=True)
class FitModel(Errand):
    """`labels` say in the table of models which this is."""

    key: str
    kind: str
    source: Source
    seeds: tuple[int, ...]
    seconds: float
    labels: dict[str, Any]

    def run(self, host: Host) -> Fitted:
        deadline, rng = Deadline(self.seconds), generator(Purpose.TRAINING, *self.seeds)
        material = self.source.material(host, rng)
        replica = fit_replica(material, (self.kind, self.kind), rng, deadline)
        return Fitted(replica.to_bytes(), {"model": self.kind, **self.labels, **material.quality(replica, rng)})

    def deliver(self, journal: Journal, reply: Fitted) -> None:
        shelf = Shelf(journal)
        with journal.transaction():
            shelf.put(self.key, reply.content)
            shelf.list({**shelf.qualities, self.key: reply.quality})


class Shelf:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    @property
    def qualities(self) -> dict[str, dict[str, Any]]:
        return dict(self._journal.fact("models", {}))

    def get(self, key: str) -> bytes | None:
        return self._journal.blob(_KEEPER, key)

    def put(self, key: str, content: bytes) -> None:
        self._journal.keep(_KEEPER, key, content)

    def models(self, keys: Iterable[str], errand: Callable[[str], FitModel]) -> tuple[bytes, ...] | FitModel:
        """The model for each key, or the errand for the first that is missing."""
        found = {key: self.get(key) or b"" for key in keys}
        return next((errand(key) for key, content in found.items() if not content), tuple(found.values()))

    def keep_only(self, wanted: Callable[[str], bool]) -> None:
        for key in self.qualities:
            if not wanted(key):
                self._journal.drop(_KEEPER, key)
        self.list({key: quality for key, quality in self.qualities.items() if wanted(key)})

    def clear_if_stale(self) -> None:
        """To be called before a problem is read: a journal forgets its reading when the problem changes."""
        if self._journal.fact("reading") is None:
            self._journal.erase(_KEEPER)
            self._journal.note(models={})

    def list(self, qualities: dict[str, dict[str, Any]]) -> None:
        self._journal.note(models=qualities)
        if qualities:
            self._journal.note(summary=self._journal.fact("summary") | {"models": [*qualities.values()]})
