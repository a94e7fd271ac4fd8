"""A user's policy or rule, tried in this process: what `evaluate` and `collect` share."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

from autodo.errors import Diverged, InputError, describe
from autodo.evaluation.players import Player, player_for
from autodo.evaluation.rules import name_of
from autodo.policy.adaptive import AdaptivePolicy
from autodo.policy.files import load_policy
from autodo.policy.policy import Policy
from autodo.problems.probe import probe
from autodo.problems.randomness import globals_restored
from autodo.problems.simulator import Simulator
from autodo.problems.task import Task

MOST_EPISODES = 10_000_000


def can_act(candidate: Any) -> bool:
    return isinstance(candidate, Policy | AdaptivePolicy) or (callable(candidate) and not isinstance(candidate, type))


def as_candidate(verb: str, given: Any, on_prior: bool = False) -> Any:
    candidate = load_policy(given) if isinstance(given, str | os.PathLike) else given
    if not can_act(candidate):
        raise InputError(f"{verb} takes a policy, a policy file or a function of the observation, not {given!r}.")
    if isinstance(candidate, AdaptivePolicy) and not on_prior:
        raise InputError("This policy was made from a prior, and is evaluated on one. Pass a Prior, or a prior's file.")
    return candidate


@contextmanager
def tried_in(simulator: Simulator, candidate: Any, only_to_score: bool = False) -> Iterator[tuple[Task, Player]]:
    """An error inside is reported as the simulator's."""
    try:
        with globals_restored(), closing(probe(simulator, None, only_to_score=only_to_score)) as task:
            if isinstance(candidate, Policy) and candidate.about.get("capped") and task.reading.ending == "cap":
                task.reading = replace(task.reading, limit=candidate.about["max_episode_steps"])
            yield task, player_for(name_of(candidate), candidate, task, in_place=True)
    except (InputError, Diverged):
        raise
    except Exception as error:
        raise InputError(f"{simulator.name} failed. {describe(error)}") from error
