"""Real steps pooled for the models: those gathered in the simulator, and those of a log that the user had."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from autodo.clock import Deadline
from autodo.dynamics.fitting import Material
from autodo.errors import InputError, OutOfTime
from autodo.evaluation.offline.parts import whole
from autodo.policy.codec import Codec
from autodo.policy.columns import TableCodec
from autodo.problems.logs.log import Log
from autodo.problems.logs.records import Records
from autodo.problems.reading import Reading
from autodo.problems.stream import Stream
from autodo.problems.task import Task
from autodo.search.host import Host
from autodo.storage import Array, pack, unpack

_MOST_LOGGED = 60_000
# Steps are shuffled in runs, so that a few long episodes can all be learnt from and still be checked on.
_RUN, _HELD_OUT = 20, 0.05


class Steps(NamedTuple):
    """Episode after episode. `firsts` marks where each starts, and `reached` is NaN where it is not known."""

    firsts: Array
    observations: Array
    actions: Array
    rewards: Array
    reached: Array
    terminated: Array

    def to_bytes(self) -> bytes:
        return pack({}, self._asdict())

    @classmethod
    def from_bytes(cls, content: bytes) -> "Steps":
        return cls(**unpack(content)[1])


def joined(parts: list[Steps]) -> Steps:
    return Steps(*map(np.concatenate, zip(*parts)))


def take_steps(
    task: Task, choose: Callable[[Array], Array], count: int, rng: np.random.Generator, deadline: Deadline
) -> Steps | None:
    """About `count`, and no more. `choose` gives choices for situations."""
    episodes, size = max(1, count // task.reading.episode_steps), task.inputs.observations.size
    lanes = max(it for it in range(1, min(task.most_lanes(), 32) + 1) if not episodes % it)
    taken, firsts = [], np.ones(lanes, bool)
    with suppress(OutOfTime):
        stream = Stream(task, lanes, rng, deadline)
        for _ in range(count // lanes):
            before = stream.situations
            step = stream.step(choices := choose(before))
            seen, reached = (rows[:, :size].astype(np.float32) for rows in (before, step.reached))
            taken.append((firsts, seen, task.actions.rows(choices), step.rewards, reached, step.terminated))
            firsts = step.ended
    return Steps(*(np.concatenate(np.stack(part, axis=1)) for part in zip(*taken))) if taken else None


def logged_steps(log: Log, reading: Reading) -> Steps:
    records, inputs = log.records, log.records.inputs
    part, observations = whole(records).at_most(_MOST_LOGGED), Codec(reading.observation, "observation")
    decisions, firsts = part.decisions, np.isin(np.arange(len(part)), part.offsets)
    if reading.horizon and part.lengths.max() > reading.horizon:
        raise InputError(f"{log.name} has episodes longer than the simulator's {reading.horizon} steps.")
    before, after = (
        _in_terms_of(observations, inputs.observations, records.states[rows[decisions]], log).astype(np.float32)
        for rows in (records.before, records.after)
    )
    after[records.after[decisions] < 0] = np.nan
    actions = _in_terms_of(Codec(reading.action, "action"), inputs.actions, records.actions[decisions], log)
    return Steps(firsts, before, actions, records.rewards[decisions], after, records.terminated[decisions])


def _in_terms_of(ours: Codec, theirs: Codec, rows: Array, log: Log) -> Array:
    if isinstance(theirs, TableCodec) and theirs.fits(ours.size):
        return np.array(list(theirs.by_column(rows).values()), float).T
    if isinstance(theirs, TableCodec) or theirs.layout != ours.layout:
        raise InputError(
            f"{log.name} cannot seed the model: its state and action columns must be the simulator's observation "
            "and action, as numbers and in the same order."
        )
    return rows


@dataclass(frozen=True)
class Pooled:
    steps: Steps
    reading: Reading

    def material(self, host: Host, rng: np.random.Generator) -> Material:
        steps, reading, simulator = self.steps, self.reading, host.brought.problems["train"]
        rows, starts = np.arange(len(steps.firsts)), np.flatnonzero(steps.firsts)
        records = Records(
            *(reading.observation, reading.action, "horizon" if reading.horizon else "cut"),
            *(reading.horizon or reading.limit, simulator.discount, simulator.history),
            np.vstack([steps.observations, steps.reached]),
            rows,
            np.where(np.isnan(steps.reached[:, 0]), -1, rows + len(rows)),
            *(steps.actions, steps.rewards, steps.terminated, np.append(starts, len(rows)), np.arange(len(starts))),
        )
        shuffled = np.argsort(rng.random(len(rows))[rows // _RUN], kind="stable")
        held = int(_HELD_OUT * len(rows))
        return Material(records, shuffled[held:], shuffled[:held])
