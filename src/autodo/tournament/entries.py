"""Who takes part: algorithms, each in one or more configurations."""

import json
import math
from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

from autodo.agents import BAYES, Agent, named_agents
from autodo.agents.bayes import BayesAgent
from autodo.agents.domains import Settings
from autodo.errors import InputError, as_list
from autodo.evaluation.rules import name_of
from autodo.policy.adaptive import AdaptivePolicy
from autodo.problems.fingerprint import fingerprint

MOST_CONFIGURATIONS = 10_000
_BINS = 5


class Entry(NamedTuple):
    """`contestant` is a configured agent, a policy, or a user's own rule or agent in plain Python."""

    algorithm: str
    settings: Settings
    contestant: Any

    def key(self) -> str:
        """Results are kept under this, so a user's agent whose code has changed plays again."""
        if isinstance(self.contestant, AdaptivePolicy):
            return fingerprint([self.algorithm, self.contestant.to_bytes()])
        if type(self.contestant) in BAYES.values():
            return json.dumps([self.algorithm, self.contestant.name, self.contestant.settings()], default=float)
        return fingerprint([self.algorithm, self.settings, self.contestant])


def entries_of(agents: Any) -> list[Entry]:
    """`agents` lists names or objects, or maps a title to one of them or to a list of its configurations."""
    if isinstance(agents, Mapping):
        titled = [(str(title), one) for title, listed in agents.items() for one in as_list(listed)]
    else:
        titled = [("", one) for one in as_list(BAYES.values() if agents is None else agents)]
    entries: list[Entry] = []
    for title, one in titled:
        if isinstance(one, str | Agent) or (isinstance(one, type) and issubclass(one, Agent)):
            (agent,) = named_agents(one, for_prior=True).values()
            assert isinstance(agent, BayesAgent)
            title = title or vars(type(agent)).get("title") or type(agent).__name__
            entries += [Entry(title, point, agent.configured(agent.settings() | point)) for point in _grid(agent)]
        elif isinstance(one, type) or not (callable(one) or hasattr(one, "act")):
            raise InputError(
                f"{one!r:.80} is not an agent. Give a name such as 'beb', a function of the state, or an object "
                "(not its class) with an act method."
            )
        else:
            title = title or name_of(one)
            earlier = sum(entry.algorithm == title for entry in entries)
            entries.append(Entry(title, {"variant": earlier + 1} if earlier else {}, one))
    if not 0 < len(entries) <= MOST_CONFIGURATIONS:
        raise _too_many(len(entries))
    return list({entry.key(): entry for entry in entries}.values())


def _grid(agent: BayesAgent) -> list[Settings]:
    """The agent's own grid, except where the user has pinned a setting or given it a range."""
    space, given = agent.space(), vars(agent)["_given"]
    values = dict(agent.grid)
    values |= {
        name: tuple(space[name].bins(_BINS)) if name in space else (getattr(agent, name),) for name in sorted(given)
    }
    if (count := math.prod(map(len, values.values()))) > MOST_CONFIGURATIONS:
        raise _too_many(count)
    return [dict(zip(values, point)) for point in product(*values.values())]


def _too_many(count: int) -> InputError:
    return InputError(f"The agents come to {count:,} configurations. A benchmark takes 1 to {MOST_CONFIGURATIONS:,}.")
