"""Ways to train and judge on a log that read no clock and start no process."""

import numpy as np
import polars as pl
from inline import in_this_process

import autodo
from autodo.clock import Deadline
from autodo.evaluation.offline.assessor import Assessor, Instruments, learn_instrument
from autodo.evaluation.offline.parts import split, whole
from autodo.evaluation.offline.survey import Survey
from autodo.training.learner import Slice
from autodo.training.offline import Experience, OfflineLearner


def fit_log(log, **options):
    with in_this_process():
        return autodo.fit(log, **{"time_limit": None, "max_trials": 1, "workers": 1} | options)


def assessor_of(log, *instruments):
    """On the whole log."""
    survey = Survey(split(log.records, 0).train)
    learnt = {name: learn_instrument(name, survey, Deadline()) for name in ("practice", "basis", *instruments)}
    return Assessor(survey, Instruments(**learnt), whole(log.records))


def learner_on(log, agent, updates, seed=0):
    part = whole(log.records)
    learner = OfflineLearner(
        agent.configured(agent.settings()), Experience(Survey(part), part), np.random.default_rng(seed)
    )
    learner.train(Slice(steps=updates, pace=(1.0, 0.2)))
    return learner


def table(episodes, steps, **columns):
    count = episodes * steps
    return pl.DataFrame({"episode": np.arange(count) // steps, "step": np.arange(count) % steps, **columns})
