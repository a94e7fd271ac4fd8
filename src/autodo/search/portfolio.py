"""The settings that "auto" tries first. benchmarks/build_portfolio.py chooses them and their order."""

import json
from importlib.resources import files
from itertools import zip_longest
from typing import Any

from autodo.agents import REGISTRY, Agent
from autodo.agents.domains import Settings
from autodo.problems.reading import Reading

_FAST_STEP, _SLOW_STEP = 1e-4, 1e-3


def _entries(step_seconds: float) -> list[dict[str, Any]]:
    """Where steps are cheap the best settings learn most a second; where dear, most a step. Between, both."""
    lists = json.loads(files(__package__).joinpath("portfolio.json").read_text())
    regimes = ["fast"] * (step_seconds < _SLOW_STEP) + ["slow"] * (step_seconds > _FAST_STEP)
    return [entry for rank in zip_longest(*(lists[regime] for regime in regimes)) for entry in rank if entry]


def portfolio(agents: dict[str, Agent], reading: Reading) -> list[tuple[str, Settings]]:
    """Entries bent to the user's pins and ranges. An agent of the user's own leads, with its defaults."""
    entries = _entries(reading.batched_step_seconds)
    wanted = [(name, agent.settings()) for name, agent in agents.items() if type(agent) not in REGISTRY.values()]
    wanted += [
        (name, agent.settings(entry["settings"]))
        for entry in entries
        for name, agent in agents.items()
        if type(agent) is REGISTRY[entry["agent"]]
    ]
    wanted += [(name, agent.settings()) for name, agent in agents.items() if name not in dict(wanted)]
    return [entry for at, entry in enumerate(wanted) if entry not in wanted[:at]]
