"""Priors written as JSON, or as the distribution files of the C++ library BBRL."""

import json
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from autodo.errors import InputError, whole_number
from autodo.problems.priors.parts import Parts, as_numbers, check_size, entries_of, from_arrays, labelled, rewards_of
from autodo.storage import Array
from autodo.tabular.labels import Labels
from autodo.tabular.model import Entries

LARGEST_FILE = 2**28
_OTHER_NAMES = {"theta": "counts", "reward": "rewards", "start_state": "start"}
_OPTIONS = ("name", "start", "discount", "accuracy", "horizon")
_KEYS = ("counts", "rewards", "states", "actions", "n_states", "n_actions", *_OPTIONS)
_BBRL_HEAD = {0: "Serializable", 2: "IMDPDistribution", 6: "MDPDistribution", 8: "DirMultiDistribution"}


def read_file(path: Path) -> Parts:
    text = _text_of(path)
    return _from_json(text) if path.suffix.lower() == ".json" else _from_bbrl(text.splitlines())


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}.") from error
    if path.suffix.lower() == ".zz" and not content.startswith(b"Serializable"):
        inflater = zlib.decompressobj()
        try:
            content = inflater.decompress(content, LARGEST_FILE + 1)
        except zlib.error as error:
            raise InputError(f"It is not a zlib stream ({error}). Copy it again, or give the .dat file.") from error
        if not inflater.eof and len(content) <= LARGEST_FILE:
            raise InputError("It is cut short. Copy it again.")
    if len(content) > LARGEST_FILE:
        raise InputError(f"It holds more than {LARGEST_FILE >> 20} MiB of text. Write the prior as a Parquet table.")
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeError:
        raise InputError("It is not UTF-8 text. Save it as UTF-8.") from None


def _from_json(text: str) -> Parts:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"It is not valid JSON: {error}.") from None
    if not isinstance(found, dict):
        raise InputError('It must be one JSON object, with the keys "counts" and "rewards".')
    fields = {_OTHER_NAMES.get(key, str(key)): value for key, value in found.items() if value is not None}
    if unknown := [key for key in fields if key not in _KEYS]:
        raise InputError(f"The key {unknown[0]!r:.80} is not known. The keys are: {', '.join(_KEYS)}.")
    if missing := [key for key in ("counts", "rewards") if key not in fields]:
        raise InputError(f"The key {missing[0]!r} is missing.")
    counts, rewards = fields["counts"], fields["rewards"]
    options = {key: fields[key] for key in _OPTIONS if key in fields}
    if not isinstance(counts, dict):
        parts = from_arrays(counts, rewards if not isinstance(rewards, dict) else counts, *map(fields.get, _KEYS[2:4]))
        if isinstance(rewards, dict):
            listed, usual = _listed("rewards", rewards, parts.states, parts.actions)
            parts = parts._replace(rewards=listed, usual_rewards=usual)
        return parts._replace(options=options)
    sizes = _size(fields, "state"), _size(fields, "action")
    check_size(*sizes)
    states, actions = (labelled(fields.get(f"{what}s"), size, what) for what, size in zip(("state", "action"), sizes))
    entries, default = _listed("counts", counts, states, actions)
    if default.any():
        check_size(*sizes, len(default) * len(states))
        dense = np.full((*sizes, len(states)), default[0])
        dense.flat[entries.keys] = entries.values
        entries = entries_of(dense)
    if isinstance(rewards, dict):
        return Parts(states, actions, entries, *_listed("rewards", rewards, states, actions), options)
    if (rewards := as_numbers("rewards", rewards)).shape not in (sizes, (*sizes, len(states))):
        raise InputError(f"rewards has shape {rewards.shape}. It must be {(*sizes, len(states))}, or {sizes}.")
    return Parts(states, actions, entries, *rewards_of(rewards), options)


def _size(fields: dict[str, Any], what: str) -> int:
    if f"n_{what}s" not in fields and isinstance(fields.get(f"{what}s"), list):
        return len(fields[f"{what}s"])
    if f"n_{what}s" not in fields:
        raise InputError(f'Counts given as entries need "{what}s", a list of labels, or "n_{what}s".')
    return whole_number(f"n_{what}s", fields[f"n_{what}s"])


def _listed(name: str, tensor: dict[str, Any], states: Labels, actions: Labels) -> tuple[Entries, Array]:
    """The entries of {"default": d, "entries": [[state, action, next state, value], ...]}, and d for each row."""
    listed, default = tensor.get("entries", []), tensor.get("default", 0)
    if set(tensor) - {"default", "entries"} or not isinstance(listed, list) or type(default) not in (int, float):
        raise InputError(f'{name} must be nested lists, or have a number "default" and a list of "entries".')
    values: dict[int, float] = {}
    for at, entry in enumerate(listed, 1):
        try:
            if not isinstance(entry, list) or len(entry) != 4 or type(entry[3]) not in (int, float):
                raise InputError(f"It must be [state, action, next state, number], not {entry!r:.80}.")
            row = states.number(entry[0]) * len(actions) + actions.number(entry[1])
            key = row * len(states) + states.number(entry[2], "next state")
            if key in values:
                raise InputError("An earlier entry has the same state, action and next state.")
        except InputError as error:
            raise InputError(f"Entry {at} of {name}: {error}") from None
        values[key] = entry[3]
    entries = Entries.summed(list(values), as_numbers(name, list(values.values())))
    return entries, np.full(len(states) * len(actions), as_numbers(name, default))


def _from_bbrl(lines: list[str]) -> Parts:
    """Noisy rewards are read as their means, which alone decide what a policy is worth."""
    for at, word in _BBRL_HEAD.items():
        if at >= len(lines) or lines[at].strip() != word:
            raise InputError(f"It is not a BBRL distribution file: line {at + 1} should be {word!r}.")
    states, actions, start = (_whole(lines, at) for at in (10, 11, 12))
    check_size(max(states, 0), actions)
    tensors = []
    for first in (13, 14 + states * actions):
        rows = [_row(lines, at, states) for at in range(first, first + states * actions)]
        tensors.append(np.reshape(rows, (actions, states, states)).swapaxes(0, 1))
    options = {"start": np.ones(states) if start == -1 else start, "name": lines[5].strip() or None}
    return from_arrays(*tensors)._replace(options=options)


def _whole(lines: list[str], at: int) -> int:
    if at >= len(lines) or not re.fullmatch(r"-?[0-9]{1,18}", lines[at].strip()):
        raise InputError(f"Line {at + 1} should be a whole number.")
    return int(lines[at])


def _row(lines: list[str], at: int, width: int) -> Array:
    if at >= len(lines):
        raise InputError(f"It ends at line {len(lines)}, before its counts and rewards do.")
    try:
        return np.array(lines[at].split(), float).reshape(width)
    except ValueError:
        raise InputError(f"Line {at + 1} should be {width} numbers, not {lines[at]!r:.80}.") from None
