"""The settings that "auto" tries first. benchmarks/build_portfolio.py chooses them and their order."""

import json
from importlib.resources import files

from autodo.agents import REGISTRY, Agent
from autodo.agents.domains import Settings
from autodo.problems.reading import Reading


def regime(reading: Reading) -> str:
    """Where steps are cheap the best settings learn most a second; where they are dear, most a step."""
    return "slow" if reading.slow else "fast"


def portfolio(agents: dict[str, Agent], reading: Reading) -> list[tuple[str, Settings]]:
    """Entries bent to the user's pins and ranges. An agent of the user's own leads, with its defaults."""
    entries = json.loads(files(__package__).joinpath("portfolio.json").read_text())[regime(reading)]
    wanted = [(name, agent.settings()) for name, agent in agents.items() if type(agent) not in REGISTRY.values()]
    wanted += [
        (name, agent.settings(entry["settings"]))
        for entry in entries
        for name, agent in agents.items()
        if type(agent) is REGISTRY[entry["agent"]]
    ]
    wanted += [(name, agent.settings()) for name, agent in agents.items() if name not in dict(wanted)]
    return [entry for at, entry in enumerate(wanted) if entry not in wanted[:at]]
