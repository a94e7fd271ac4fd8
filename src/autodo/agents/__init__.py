"""The agents, and the parts from which to write one's own."""

from collections.abc import Iterable
from typing import Any

from autodo.agents.agent import Agent, tuned
from autodo.agents.domains import Choice, LogUniform, Uniform
from autodo.agents.families import GradientAgent, OnPolicyAgent, PopulationAgent, ReplayAgent
from autodo.agents.online.a2c import A2C
from autodo.agents.online.cma import CMAES
from autodo.agents.online.dqn import DQN
from autodo.agents.online.ppo import PPO
from autodo.agents.online.sac import SAC
from autodo.agents.online.td3 import TD3
from autodo.errors import InputError

__all__ = [
    "A2C",
    "CMAES",
    "DQN",
    "PPO",
    "SAC",
    "TD3",
    "Agent",
    "Choice",
    "GradientAgent",
    "LogUniform",
    "OnPolicyAgent",
    "PopulationAgent",
    "ReplayAgent",
    "Uniform",
    "tuned",
]

REGISTRY: dict[str, type[Agent]] = {kind.__name__.lower(): kind for kind in (PPO, A2C, DQN, SAC, TD3, CMAES)}


def named_agents(wanted: Any) -> dict[str, Agent]:
    """Names, classes or agent objects, checked and keyed by a name of their own."""
    listed = wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    agents: dict[str, Agent] = {}
    for agent in map(_as_agent, listed):
        agent.check()
        twins = sum(other.name == agent.name for other in agents.values())
        agents[f"{agent.name}-{twins + 1}" if twins else agent.name] = agent
    if not agents:
        raise InputError(f"agents is empty. Leave it out, or name some of: {', '.join(REGISTRY)}.")
    return agents


def _as_agent(wanted: Any) -> Agent:
    found = wanted
    if isinstance(wanted, str):
        name = wanted.lower().replace("-", "").replace("_", "")
        found = REGISTRY.get("cmaes" if name == "cma" else name)
    if isinstance(found, type) and issubclass(found, Agent):
        found = found()
    if not isinstance(found, OnPolicyAgent | ReplayAgent | PopulationAgent):
        raise InputError(
            f"{wanted!r} is not an agent. Name one of {', '.join(REGISTRY)}, or subclass OnPolicyAgent, "
            "ReplayAgent or PopulationAgent from autodo.agents."
        )
    return found
