"""Whole episodes over Gymnasium spaces, from a simulator or a Minari dataset, as records."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from autodo.errors import InputError, describe
from autodo.policy.codec import Description, describe_space
from autodo.policy.inputs import inputs_for
from autodo.problems.adapter import find_mask
from autodo.problems.logs.records import Records
from autodo.storage import Array


class Episodes(NamedTuple):
    """Some episodes, one after another. Each has one more state and mask than decisions."""

    lengths: Array
    ended: Array
    states: Array
    actions: Array
    rewards: Array
    allowed: Array | None = None
    propensities: Array | None = None


def records_of(batches: Iterable[Episodes], observation: Description, action: Description) -> Records:
    """The ending is still to be settled."""
    parts: list[Any] = [None if any(it is None for it in part) else np.concatenate(part) for part in zip(*batches)]
    if not parts:
        raise InputError("There are no episodes to learn from.")
    whole = Episodes(*parts)
    starts, episodes = np.append(0, np.cumsum(whole.lengths)), np.arange(len(whole.lengths))
    before = np.arange(starts[-1]) + np.repeat(episodes, whole.lengths)
    terminated = np.zeros(starts[-1], bool)
    terminated[starts[1:] - 1] = whole.ended
    return Records(
        *(observation, action, "cut", 0, 1.0, 1),
        *(whole.states, before, before + 1, whole.actions, whole.rewards, terminated, starts, episodes),
        *(whole.allowed, whole.propensities),
    )


def is_minari(source: Any) -> bool:
    """A dataset, or what looks like the id of one, such as "D4RL/door/human-v2"."""
    if isinstance(source, str):
        return bool(re.fullmatch(r"\w[\w/-]*-v\d+", source)) and not os.path.isfile(source)
    return hasattr(source, "iterate_episodes")


def is_local_minari(name: str) -> bool:
    """Looks where Minari would, without the cost of importing it."""
    home = os.environ.get("MINARI_DATASETS_PATH") or os.path.expanduser("~/.minari/datasets")
    return is_minari(name) and os.path.isdir(os.path.join(home, name, "data"))


def read_minari(source: Any) -> tuple[str, Records]:
    try:
        dataset = _local_dataset(source) if isinstance(source, str) else source
        observation = describe_space(dataset.observation_space, "observation")
        action = describe_space(dataset.action_space, "action")
        inputs = inputs_for(observation, action, None, 1)

        def convert(episode: Any) -> Episodes:
            states = inputs.observations.flatten_batch(episode.observations).astype(np.float32)
            actions, rewards = inputs.actions.flatten_batch(episode.actions), np.ravel(episode.rewards).astype(float)
            if not len(states) - 1 == len(actions) == len(rewards):
                raise InputError(f"Episode {episode.id} must have one more observation than actions and rewards.")
            for name, numbers in (("an observation", states), ("an action", actions), ("a reward", rewards)):
                if not np.isfinite(numbers).all():
                    raise InputError(f"Episode {episode.id} has {name} that is not finite. Filter that episode out.")
            mask = find_mask(episode.observations, episode.infos) if inputs.actions.heads else None
            allowed = None if mask is None else inputs.actions.mask_rows(mask, len(states))
            ended = np.ravel(episode.terminations)[-1:].astype(bool)
            return Episodes(np.array([len(rewards)]), ended, states, actions, rewards, allowed)

        records = records_of((convert(it) for it in dataset.iterate_episodes() if len(it.rewards)), observation, action)
    except (OSError, KeyError, ImportError) as error:
        raise InputError(f"Cannot read the Minari dataset. {describe(error)}") from error
    # A simulator clips what it is given, and a dataset keeps the action as it was before that.
    return dataset.id, replace(records, actions=inputs.actions.legal_rows(records.actions))


def _local_dataset(name: str) -> Any:
    if not find_spec("minari"):
        raise InputError(f"There is no file {name}. To read a Minari dataset, pip install 'autodo[minari]'.")
    try:
        return import_module("minari").load_dataset(name, download=False)
    except FileNotFoundError:
        raise InputError(f"There is no file or local Minari dataset {name}. Fetch it: minari download {name}") from None
    except ValueError as error:
        raise InputError(f"Cannot read the Minari dataset {name}: {error}") from error
