"""A learnt model handed to the user as a Gymnasium environment."""

import os
from contextlib import closing
from typing import Any

import numpy as np

from autodo.clock import Deadline
from autodo.dynamics.env import ModelEnv
from autodo.dynamics.fitting import Material, fit_replica
from autodo.dynamics.replica import replica_from
from autodo.errors import InputError, as_path, positive_number, whole_number
from autodo.evaluation.offline.parts import split
from autodo.evaluation.offline.practice import Practice, learn_practice
from autodo.evaluation.offline.survey import Survey
from autodo.problems.logs.log import Log
from autodo.problems.randomness import Purpose, generator
from autodo.search.folder import JOURNAL, has_journal
from autodo.search.journal import Journal
from autodo.search.modelled.choice import kinds_named
from autodo.search.modelled.shelf import Shelf

_PRACTICE_SHARE, _PRACTICE_UPDATES = 0.15, 1500


def what_if(
    source: Log | str | os.PathLike[str], model: str | None = None, *, time_limit: float = 30, seed: int = 0
) -> ModelEnv:
    """A Gymnasium environment that is a model of a log, or the model in which a run folder's trials trained.

    `model` is a kind such as "forest", or one for transitions and one for rewards, as in "gp/forest". For a log it
    is an ensemble by default, and is fitted in this process in about `time_limit` seconds at most.
    """
    kinds = None if model is None else kinds_named(model)
    seconds, seed = positive_number("time_limit", time_limit), whole_number("seed", seed, least=0)
    if isinstance(source, Log):
        return _of_log(source, kinds or kinds_named("ensemble"), Deadline(seconds), generator(Purpose.TRAINING, seed))
    folder = as_path("what_if takes a Log or a run folder. The folder", source)
    if not has_journal(folder):
        raise InputError(f"{folder} is not a run folder. For a table, pass autodo.Log.read(...) of it.")
    with closing(Journal(folder / JOURNAL)) as journal:
        return _of_run(Shelf(journal), kinds, str(folder))


def _of_log(log: Log, kinds: tuple[str, str], deadline: Deadline, rng: np.random.Generator) -> ModelEnv:
    train, held, _ = split(log.records, 0, with_test=False)
    survey = Survey(train)
    weights = learn_practice(survey, rng, _PRACTICE_UPDATES, Deadline(_PRACTICE_SHARE * deadline.left))
    practice, logged = Practice(survey, weights), float(held.logged().mean())
    material = Material(log.records, survey.sample.decisions, held.decisions, practice.draw, logged)
    replica = fit_replica(material, kinds, rng, deadline)
    return ModelEnv(replica, [{"model": "/".join(dict.fromkeys(kinds)), **material.quality(replica, rng)}])


def _of_run(shelf: Shelf, kinds: tuple[str, str] | None, folder: str) -> ModelEnv:
    qualities = {key: it for key, it in shelf.qualities.items() if it.get("used_for") != "validation"}
    # The models of a transition and a reward must come from one split.
    first: dict[str, Any] = next(iter(qualities.values()), {})
    keys = {it["model"]: key for key, it in qualities.items() if it.get("split") == first.get("split")}
    if not keys:
        raise InputError(f"{folder} holds no model. Call fit on it with models=, or pass what_if a Log.")
    if missing := [kind for kind in kinds or () if kind not in keys]:
        raise InputError(f"{folder} holds no {missing[0]} model, only: {', '.join(keys)}.")
    chosen = [keys[kind] for kind in dict.fromkeys(kinds or [first["model"]])]
    return ModelEnv(replica_from(tuple(shelf.get(key) or b"" for key in chosen)), [qualities[key] for key in chosen])
