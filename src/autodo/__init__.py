"""Automated decision optimisation: bring a simulator and a time limit, get a policy and its worth."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autodo.api import evaluate as evaluate
    from autodo.api import fit as fit
    from autodo.collecting import collect as collect
    from autodo.errors import InputError as InputError
    from autodo.evaluation.estimates import Estimate as Estimate
    from autodo.policy.adaptive import AdaptivePolicy as AdaptivePolicy
    from autodo.policy.files import load_policy as load_policy
    from autodo.policy.policy import Policy as Policy
    from autodo.problems.logs.log import Log as Log
    from autodo.problems.priors.prior import Prior as Prior
    from autodo.problems.simulator import Simulator as Simulator
    from autodo.search.modelled.what_if import what_if as what_if
    from autodo.search.result import Result as Result
    from autodo.search.result import load_run as load_run
    from autodo.tournament.run import benchmark as benchmark

__version__ = "0.1.0"

# Names load on first use, so that a deployed policy pays for NumPy alone.
_HOMES = {
    "AdaptivePolicy": "policy.adaptive",
    "Estimate": "evaluation.estimates",
    "InputError": "errors",
    "Log": "problems.logs.log",
    "Policy": "policy.policy",
    "Prior": "problems.priors.prior",
    "Result": "search.result",
    "Simulator": "problems.simulator",
    "benchmark": "tournament.run",
    "collect": "collecting",
    "evaluate": "api",
    "fit": "api",
    "load_policy": "policy.files",
    "load_run": "search.result",
    "what_if": "search.modelled.what_if",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("agents", "envs", "search"):
        return import_module(f"autodo.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'autodo' has no attribute {name!r}")
    return getattr(import_module(f"autodo.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
