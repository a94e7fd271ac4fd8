"""What "auto" tries first on a log: cheap, steady agents, and then costly ones if there is time."""

from autodo.agents import OFFLINE, Agent
from autodo.problems.logs.records import Records
from autodo.search.openings import Entries, bent, distinct, users_own, with_the_rest

_QUICK = {"learning_rate": 3e-3}
_TABLES: Entries = [("fqi", {"caution": caution}) for caution in (0.5, 2.0, 0.0)]
_STEADY: Entries = [
    ("iql", {"sharpness": 3.0, "expectile": 0.8, "loss": "squared"}),
    ("fqi", {}),
    ("bc", {}),
    ("td3bc", _QUICK | {"alpha": 10.0}),
    ("iql", {"sharpness": 8.0, "expectile": 0.9}),
    ("rebrac", _QUICK | {"actor_penalty": 0.05}),
    ("crr", {}),
    ("iql", {"sharpness": 1.0, "n_step": 1}),
    ("td3bc", _QUICK | {"alpha": 0.5, "n_step": 1}),
]
# Cheap for options, and costly for quantities.
_CONSERVATIVE: Entries = [("cql", _QUICK | {"weight": 0.05}), ("bcq", _QUICK)]
_COSTLY: Entries = [
    ("awac", {}),
    ("bc", {"best_share": 0.25}),
    ("plas", _QUICK),
    ("bear", _QUICK),
    ("td3", _QUICK),
    ("dqn", {}),
]
_SECONDS_FOR_COSTLY = 100
_MOST_ROWS_FOR_TREES = 20_000
# With a flag for each of very many states, a network is a slow and inexact table.
_MOST_FEATURES_BESIDE_A_TABLE = 256


def _entries(records: Records, tabular: bool, seconds: float) -> Entries:
    if tabular and records.inputs.features > _MOST_FEATURES_BESIDE_A_TABLE:
        return _TABLES
    steady = [entry for entry in _STEADY if entry[0] != "fqi" or len(records) <= _MOST_ROWS_FOR_TREES]
    ample = seconds >= _SECONDS_FOR_COSTLY
    return (
        _TABLES * tabular + steady + _CONSERVATIVE * (ample or not records.inputs.actions.quantities) + _COSTLY * ample
    )


def portfolio(agents: dict[str, Agent], named: bool, records: Records, tabular: bool, seconds: float) -> Entries:
    """Entries bent to the user's pins and ranges. Agents that the user `named` all get a turn, their own first."""
    tries = [(OFFLINE[kind], settings) for kind, settings in _entries(records, tabular, seconds)]
    wanted = users_own(agents, OFFLINE) + bent(tries, agents)
    if not named:
        return distinct(wanted)
    wanted = with_the_rest(wanted, agents)
    return distinct([next(entry for entry in wanted if entry[0] == name) for name in dict(wanted)] + wanted)
