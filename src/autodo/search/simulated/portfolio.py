"""The settings that "auto" tries first. benchmarks/build_portfolio.py chooses them and their order."""

import json
from importlib.resources import files
from itertools import zip_longest
from typing import Any

from autodo.agents import REGISTRY, Agent
from autodo.agents.domains import Settings
from autodo.problems.reading import Reading
from autodo.search.openings import Entries, bent, users_own, with_the_rest

_FAST_STEP, _SLOW_STEP = 1e-4, 1e-3
# A step that costs this much dwarfs a pass of PPO over it, so more passes come nearly free.
_DEAR_STEP, _MORE_EPOCHS = 4e-5, 8
# A discount of 0.99 looks 100 steps ahead. In far longer episodes, putting an ending off then looks as good as any.
_LONG_EPISODE = 1000
_FAR_SIGHT = {"gamma": 0.995, "gae_lambda": 0.98, "entropy": 0.01}


def _entries(step_seconds: float) -> list[dict[str, Any]]:
    """Where steps are cheap the best settings learn most a second; where dear, most a step. Between, both."""
    lists = json.loads(files(__package__).joinpath("portfolio.json").read_text())
    regimes = ["fast"] * (step_seconds < _SLOW_STEP) + ["slow"] * (step_seconds > _FAST_STEP)
    return [entry for rank in zip_longest(*(lists[regime] for regime in regimes)) for entry in rank if entry]


def _suited(agent: str, settings: Settings, reading: Reading) -> Settings:
    """The entries were chosen on cheap, short episodes."""
    # Returns that lean on no critic are too noisy to be gone through again.
    if agent == "ppo" and reading.batched_step_seconds > _DEAR_STEP and settings.get("gae_lambda") != 1:
        settings = {"epochs": _MORE_EPOCHS} | settings
    if agent == "ppo" and settings.get("gamma") == 0.99 and (reading.horizon or reading.limit) >= _LONG_EPISODE:
        settings = _FAR_SIGHT | settings | {"gamma": _FAR_SIGHT["gamma"]}
    return settings


def portfolio(agents: dict[str, Agent], reading: Reading) -> Entries:
    """An agent of the user's own leads, with its defaults."""
    entries = _entries(reading.batched_step_seconds)
    tries = [(REGISTRY[it["agent"]], _suited(it["agent"], it["settings"], reading)) for it in entries]
    return with_the_rest(users_own(agents, REGISTRY) + bent(tries, agents), agents)
