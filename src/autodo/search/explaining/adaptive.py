"""What a policy from a prior does: at first, and once it has had time to learn."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from autodo.clock import Deadline, watchdog
from autodo.errors import OutOfTime
from autodo.policy.files import policy_from_bytes
from autodo.search.explaining.probes import EPISODE_STEPS
from autodo.search.explaining.terms import figure, percent
from autodo.search.host import Host

_TRIES, _LONGEST_TRY, _SHOWN_STATES = 20, 100, 12
# With no clock to stop it, a slow planner must still be cheap to describe.
_TRIES_WITHOUT_CLOCK = 3


@dataclass(frozen=True)
class DescribeAdaptive:
    """Answers as `Describe` does, with no tree."""

    policy: bytes
    horizon: int
    time_left: float
    patience: float

    def run(self, host: Host) -> tuple[dict[str, Any], None]:
        watchdog.start(self.patience)
        deadline, policy = Deadline(self.time_left), policy_from_bytes(self.policy)
        length, tries = min(self.horizon, _LONGEST_TRY), []
        with suppress(OutOfTime):
            for seed in range(_TRIES if self.time_left < math.inf else _TRIES_WITHOUT_CLOCK):
                tries.append(list(islice(_try(policy, seed, deadline), length)))
        if not tries:
            return {}, None
        steps = [(str(at), state, action, figure(pay)) for at, (state, action, pay) in enumerate(tries[0])]
        episode = {
            "header": ("Step", "State", "Policy", "Reward"),
            "rows": steps[:EPISODE_STEPS],
            "length": self.horizon,
        }
        return {"episode": episode, "habits": _habits(tries, length)}, None


def _try(policy: Any, seed: int, deadline: Deadline) -> Iterator[tuple[str, str, float]]:
    """Each step's state, action and reward, in a system drawn from the prior as its parts are reached."""
    model, states, rng = policy.model, policy.states, np.random.default_rng(seed)
    firsts, chances = model.firsts, {}
    state = int(rng.choice(model.states, p=model.start))
    policy.reset(seed)
    while True:
        deadline.check()
        action = policy.act(states[state])
        row = state * model.actions + policy.action_labels.number(action)
        entries = slice(firsts[row], firsts[row] + model.widths[row])
        if row not in chances:
            chances[row] = rng.dirichlet(model.counts.values[entries])
        key = rng.choice(model.counts.keys[entries], 1, p=chances[row])
        yield str(states[state]), str(action), float(model.reward_at(key)[0])
        policy.observe(states[state], action, states[state := int(key[0] % model.states)])


def _habits(tries: list[list[tuple[str, str, float]]], length: int) -> dict[str, Any]:
    """For the commonest states: the actions on a first visit, and in the second half of a try."""
    first: dict[str, Counter[str]] = defaultdict(Counter)
    later: dict[str, Counter[str]] = defaultdict(Counter)
    for steps in tries:
        for state, action in {state: action for state, action, _ in reversed(steps)}.items():
            first[state][action] += 1
        for state, action, _ in steps[length // 2 :]:
            later[state][action] += 1

    def say(counts: Counter[str]) -> str:
        return ", ".join(f"{action} ({percent(count / counts.total())})" for action, count in counts.most_common(3))

    visits = Counter(state for steps in tries for state, _, _ in steps)
    return {
        "header": ("State", "Decisions", "On its first visit", f"In steps {length // 2} to {length - 1}"),
        "rows": [
            (state, percent(count / visits.total()), say(first[state]), say(later[state]))
            for state, count in visits.most_common(_SHOWN_STATES)
        ],
        "tries": len(tries),
    }
