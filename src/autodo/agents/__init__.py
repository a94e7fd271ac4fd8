"""The agents, and the parts from which to write one's own."""

import re
from typing import Any

from autodo.agents import bayes
from autodo.agents.agent import Agent, tuned
from autodo.agents.domains import Choice, LogUniform, Uniform
from autodo.agents.families import GradientAgent, OfflineAgent, OnPolicyAgent, PopulationAgent, ReplayAgent
from autodo.agents.offline.awac import AWAC
from autodo.agents.offline.bc import BC
from autodo.agents.offline.bcq import BCQ
from autodo.agents.offline.bear import BEAR
from autodo.agents.offline.cql import CQL
from autodo.agents.offline.crr import CRR
from autodo.agents.offline.fqi import FQI
from autodo.agents.offline.iql import IQL
from autodo.agents.offline.plas import PLAS
from autodo.agents.offline.rebrac import ReBRAC
from autodo.agents.offline.td3bc import TD3BC
from autodo.agents.online.a2c import A2C
from autodo.agents.online.cma import CMAES
from autodo.agents.online.dqn import DQN
from autodo.agents.online.ppo import PPO
from autodo.agents.online.sac import SAC
from autodo.agents.online.td3 import TD3
from autodo.errors import InputError, as_list

__all__ = [
    "A2C",
    "AWAC",
    "BC",
    "BCQ",
    "BEAR",
    "CMAES",
    "CQL",
    "CRR",
    "DQN",
    "FQI",
    "IQL",
    "PLAS",
    "PPO",
    "SAC",
    "TD3",
    "TD3BC",
    "Agent",
    "Choice",
    "GradientAgent",
    "LogUniform",
    "OfflineAgent",
    "OnPolicyAgent",
    "PopulationAgent",
    "ReBRAC",
    "ReplayAgent",
    "Uniform",
    "tuned",
]


def _by_name(*kinds: type[Agent]) -> dict[str, type[Agent]]:
    return {kind.__name__.lower(): kind for kind in kinds}


# Those for a simulator, for a log, and for a prior.
REGISTRY = _by_name(PPO, A2C, DQN, SAC, TD3, CMAES)
OFFLINE = _by_name(BC, IQL, FQI, TD3BC, ReBRAC, CRR, AWAC, CQL, PLAS, BCQ, BEAR, TD3, DQN)
BAYES = _by_name(*bayes.KINDS)


def named_agents(wanted: Any, for_log: bool = False, for_prior: bool = False) -> dict[str, Agent]:
    """Names, classes or agent objects, checked and keyed by a name of their own."""
    agents: dict[str, Agent] = {}
    for agent in [_as_bayesian(one) if for_prior else _as_agent(one, for_log) for one in as_list(wanted)]:
        agent.check()
        twins = sum(other.name == agent.name for other in agents.values())
        agents[f"{agent.name}-{twins + 1}" if twins else agent.name] = agent
    if not agents:
        known = BAYES if for_prior else OFFLINE if for_log else REGISTRY
        raise InputError(f"agents is empty. Leave it out, or name some of: {', '.join(known)}.")
    return agents


def _as_bayesian(wanted: Any) -> Agent:
    found = BAYES.get(re.sub("[-_ ]", "", wanted.lower())) if isinstance(wanted, str) else wanted
    if isinstance(found, type) and issubclass(found, Agent):
        found = found()
    if not isinstance(found, bayes.BayesAgent):
        raise InputError(
            f"{wanted!r} is not an agent for a prior. Name one of {', '.join(BAYES)}, or subclass BayesAgent from "
            "autodo.agents.bayes."
        )
    return found


def _as_agent(wanted: Any, for_log: bool) -> Agent:
    found, known = wanted, OFFLINE if for_log else REGISTRY
    families = (OfflineAgent, FQI) if for_log else (OnPolicyAgent, ReplayAgent, PopulationAgent)
    if isinstance(wanted, str):
        name = re.sub("[-_+ ]", "", wanted.lower())
        found = (REGISTRY | OFFLINE).get({"cma": "cmaes", "doubledqn": "dqn"}.get(name, name))
    if isinstance(found, type) and issubclass(found, Agent):
        found = found()
    if not isinstance(found, families):
        subclass = "OfflineAgent" if for_log else "OnPolicyAgent, ReplayAgent or PopulationAgent"
        raise InputError(
            f"{wanted!r} is not an agent for a {'log' if for_log else 'simulator'}. Name one of {', '.join(known)}, "
            f"or subclass {subclass} from autodo.agents."
        )
    return found
