"""Settings to try first, bent to the user's agents, pins and ranges."""

from collections.abc import Iterable, Mapping

from autodo.agents import Agent
from autodo.agents.domains import Settings
from autodo.agents.modelled import ModelBased

# Each with the name of its agent.
Entries = list[tuple[str, Settings]]


def distinct(entries: Entries) -> Entries:
    return [entry for at, entry in enumerate(entries) if entry not in entries[:at]]


def bent(tries: Iterable[tuple[type[Agent], Settings]], agents: Mapping[str, Agent]) -> Entries:
    """Each try, for every agent of its kind."""
    kinds = {name: type(it.agent if isinstance(it, ModelBased) else it) for name, it in agents.items()}
    return [(name, agents[name].settings(wanted)) for kind, wanted in tries for name in agents if kinds[name] is kind]


def users_own(agents: Mapping[str, Agent], known: Mapping[str, type[Agent]]) -> Entries:
    return [(name, agent.settings()) for name, agent in agents.items() if type(agent) not in known.values()]


def with_the_rest(entries: Entries, agents: Mapping[str, Agent], wanted: Settings | None = None) -> Entries:
    """Every agent gets a turn."""
    return distinct(entries + [(name, it.settings(wanted)) for name, it in agents.items() if name not in dict(entries)])
