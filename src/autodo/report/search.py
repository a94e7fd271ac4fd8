"""How the search went: its progress, its agents and settings, and its failures."""

from collections import defaultdict
from typing import Any

import numpy as np

from autodo.report.charts import Series, plot
from autodo.report.summary import cell
from autodo.search.result import DISTILLED, Result
from autodo.search.trials import Trial
from autodo.storage import Array

FEWEST_TO_COMPARE = 8
_MOST_CURVES = 24
_MOST_ROWS = 25
_LEAST_SHARE = 0.1
_HIDDEN_COLUMNS = ("return_to_cut", "seed", "origin", "settings", "error")

Table = dict[str, Any]


def progress(result: Result) -> dict[str, Any] | None:
    moments = sorted(moment for trial in result.trials for moment in trial.moments)
    if not moments:
        return None
    changes = [it for it, before in zip(moments, [None, *moments]) if not before or it[2] != before[2]]
    seconds, _, scores = zip(*changes, moments[-1])
    series = [Series("Best so far", seconds, scores, "steps" if seconds[0] < seconds[-1] else "line")]
    for row in result.leaderboard.iter_rows(named=True):
        if row["trial"] is None and row["origin"] != DISTILLED and row["agent"] == result.baseline.name:
            series.append(Series(row["agent"], [0, seconds[-1]], [row["score"]] * 2, "level"))
    return plot(series, "Seconds of search")


def learning_curves(result: Result) -> dict[str, Any] | None:
    trained = [trial for trial in result.trials if trial.moments and trial.moments[0][1] > 0][:_MOST_CURVES]
    series = [Series(it.agent, [moment[1] for moment in it.moments], it.curve[-len(it.moments) :]) for it in trained]
    return plot(series, "Training steps", log_x=True)


def _by_agent(result: Result) -> dict[str, list[Trial]]:
    trials = defaultdict(list)
    for trial in result.trials:
        trials[trial.agent].append(trial)
    return trials


def agents(result: Result) -> Table:
    rows = [
        (name, len(trials), trials[0].score, sum(trial.seconds for trial in trials))
        for name, trials in _by_agent(result).items()
    ]
    return {"header": ("Agent", "Trials", "Best score", "Seconds"), "rows": rows}


def settings_that_mattered(result: Result) -> Table:
    """Trials are compared after their first slice, since the better ones then train for longer."""
    found = []
    for name, everyone in _by_agent(result).items():
        trials = [trial for trial in everyone if trial.curve]
        if len(trials) < FEWEST_TO_COMPARE:
            continue
        scores = np.array([trial.curve[0] for trial in trials])
        ranks = np.searchsorted(np.sort(scores), scores)
        for setting in trials[0].settings:
            share, best = _effect([trial.settings.get(setting) for trial in trials], ranks)
            if share >= _LEAST_SHARE:
                found.append((share, (name, setting, f"{share:.0%}", best, len(trials))))
    rows = [row for _, row in sorted(found, key=lambda entry: -entry[0])[:10]]
    return {
        "header": ("Agent", "Setting", "Ranking explained", "Best values", "Trials"),
        "rows": rows,
        "fewest": FEWEST_TO_COMPARE,
    }


def _effect(values: list[Any], ranks: Array) -> tuple[float, str]:
    """The share of the ranks' variance between groups of values, less what chance gives, and the best group."""
    names = np.array([cell(value) for value in values])
    if len(set(names)) > 4 and all(isinstance(value, int | float) for value in values):
        numbers = np.array(values, float)
        thirds = np.searchsorted(np.quantile(numbers, [1 / 3, 2 / 3]), numbers)
        ends = {at: (cell(numbers[thirds == at].min()), cell(numbers[thirds == at].max())) for at in set(thirds)}
        names = np.array([" to ".join(dict.fromkeys(ends[at])) for at in thirds])
    groups = {str(name): ranks[names == name] for name in np.unique(names)}
    if not 1 < len(groups) < len(ranks) or not ranks.var():
        return 0.0, ""
    within = sum(len(group) * group.var() for group in groups.values()) / (len(ranks) - len(groups))
    return float(1 - within / ranks.var(ddof=1)), max(groups, key=lambda name: groups[name].mean())


def models(result: Result) -> Table:
    listed = result.summary.get("models") or []
    names = list(dict.fromkeys(name for model in listed for name in model))
    rows = [[model.get(name) for name in names] for model in listed]
    return {"header": [name.replace("_", " ") for name in names], "rows": rows}


def failures(result: Result) -> Table:
    failed = defaultdict(list)
    for trial in result.trials:
        if trial.status == "failed":
            failed[trial.agent, trial.error].append(trial.id)
    rows = [(agent, len(ids), error) for (agent, error), ids in failed.items()]
    return {"header": ("Agent", "Trials", "Error"), "rows": rows[:_MOST_ROWS], "count": sum(row[1] for row in rows)}


def leaderboard(result: Result, most: int = _MOST_ROWS) -> Table:
    """The best trials, and every row that is no trial."""
    header = [name for name in result.leaderboard.columns if name not in _HIDDEN_COLUMNS]
    rows = [
        [DISTILLED if name == "status" and row["origin"] == DISTILLED else row[name] for name in header]
        for rank, row in enumerate(result.leaderboard.iter_rows(named=True))
        if rank < most or row["trial"] is None
    ]
    return {"header": header, "rows": rows, "left_out": len(result.leaderboard) - len(rows)}
