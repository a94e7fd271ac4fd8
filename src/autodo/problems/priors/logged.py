"""The prior that a log with few states and actions leaves."""

from typing import Any

import numpy as np

from autodo.errors import InputError
from autodo.policy.codec import Codec
from autodo.problems.logs.log import Log
from autodo.problems.priors.parts import Parts, check_size
from autodo.storage import Array
from autodo.tabular.labels import Labels
from autodo.tabular.model import Entries

MOST_STATES, MOST_ACTIONS = 10_000, 200
END = "(ended)"


def from_log(log: Any, strength: float) -> Parts:
    """A real ending leads to one more state, which pays nothing and is never left.

    An action never tried in a state pays what the worst one tried there does.
    """
    if not isinstance(log, Log):
        raise InputError(f"Prior.from_log takes a Log, not {log!r:.80}. Read the table with autodo.Log.read first.")
    records = log.records
    ended = records.terminated
    if records.ending == "horizon":
        # A state does not tell the step, so the last step's ending says nothing about it.
        ended = ended & ((records.steps < records.length - 1) | (records.length == 1))
    known = ended | (records.after >= 0)
    met = np.concatenate([records.before, records.after[known & ~ended]])
    states, numbers = _distinct(records.inputs.observations, records.states[met], "state", MOST_STATES)
    actions, chosen = _distinct(records.inputs.actions, records.actions, "action", MOST_ACTIONS)
    end, width = len(states), len(actions)
    if ended.any():
        states.append(dict.fromkeys(states[0], END) if isinstance(states[0], dict) else END)
    size, before = len(states), numbers[: len(records)]
    after = np.full(len(records), end)
    after[known & ~ended] = numbers[len(records) :]
    rows = before * width + chosen
    keys = (rows * size + after)[known]
    seen, paid = Entries.summed(keys, 1.0), Entries.summed(keys, records.rewards[known])

    stuck = np.setdiff1d(np.arange(size), before[known])
    sources, targets = np.divmod(np.union1d((before * size + after)[known], stuck * size + stuck), size)
    check_size(size, width, len(sources) * width)
    possible = (sources[:, None] * width + np.arange(width)) * size + targets[:, None]
    shared = Entries.summed(possible.ravel(), np.repeat(strength / np.bincount(sources)[sources], width))

    tries = np.bincount(rows, minlength=size * width).reshape(size, width)
    means = np.bincount(rows, records.rewards, size * width).reshape(size, width) / np.maximum(tries, 1)
    worst = np.where(tries > 0, means, np.inf).min(axis=1)
    worst[np.isinf(worst)] = worst.min()
    worst[end:] = 0
    usual = np.where(tries > 0, means, worst[:, None]).ravel()
    options = {"start": np.bincount(before[records.starts[:-1]], minlength=size)}
    options |= {"discount": records.discount} if records.discount < 1 else {}  # type: ignore[dict-item]
    labels = Labels(states, "state"), Labels(actions, "action")
    return Parts(*labels, seen.plus(shared), Entries(seen.keys, paid.values / seen.values), usual, options)


def _distinct(codec: Codec, rows: Array, what: str, most: int) -> tuple[list[Any], Array]:
    """The distinct values, as labels, and each row's number among them."""
    for column in rows.T:
        _check_count(len(np.unique(column)), what, most)
    distinct, numbers = np.unique(rows, axis=0, return_inverse=True)
    _check_count(len(distinct), what, most)
    return [_label(value, what) for value in codec.values(distinct)], numbers.ravel()


def _check_count(count: int, what: str, most: int) -> None:
    if count > most:
        raise InputError(
            f"The log has {count:,} or more distinct {what}s, and a prior from a log may have {most:,}. "
            "Round or group the values, or call fit on the log itself."
        )


def _label(value: Any, what: str) -> Any:
    """A mapping of columns, unless there is only one value."""
    if not isinstance(value, dict):
        parts = np.ravel(value).tolist() if isinstance(value, np.ndarray | tuple) else [value]
        return parts[0] if len(parts) == 1 else {f"{what}[{at}]": part for at, part in enumerate(parts)}
    # States are held as float32, whose shortest spelling is the one that was logged.
    return {
        name: float(str(np.float32(part))) if isinstance(part, float) else part if isinstance(part, int) else str(part)
        for name, part in value.items()
    }
