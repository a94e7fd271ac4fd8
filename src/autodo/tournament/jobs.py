"""The work that a worker does for a benchmark. Times are CPU seconds, and leave out compiling and importing."""

import time
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

from autodo.agents.bayes import BayesAgent, Study
from autodo.clock import Deadline
from autodo.errors import InputError, describe
from autodo.evaluation.bayes import Arena, Player, affordable
from autodo.policy.adaptive import AdaptivePolicy
from autodo.policy.files import policy_from_bytes
from autodo.problems.randomness import SEED_LIMIT, seed_globals
from autodo.problems.user_code import Copier
from autodo.search.host import Host
from autodo.search.priors.jobs import arena_of
from autodo.storage import Array

# Imagined steps in one job: about a second, which is what an interruption can lose.
_EFFORT_A_JOB, _MOST_MDPS_A_JOB = 20_000_000, 2000


class Prepared(NamedTuple):
    """What an offline phase leaves. An agent in plain Python leaves no `policy`: each worker trains its own."""

    policy: bytes | None
    seconds: float
    mdps_a_job: int
    formula: str | None


class Played(NamedTuple):
    returns: Array
    seconds: float


@dataclass(frozen=True)
class Prepare:
    """`entry` is a key of the rules that were brought. `tuning` is the role of the distribution for settings."""

    entry: str
    tuning: str
    seed: int

    def run(self, host: Host) -> Prepared:
        contestant, arena, policy, formula = host.brought.rules[self.entry], arena_of(host), None, None
        if isinstance(contestant, BayesAgent):
            study = Study.of(arena, self.seed, tuning=arena_of(host, self.tuning))
            _warm_up(contestant, study)
            started = time.process_time()
            strategy = contestant.strategy(study)
            player: Player = arena.player(strategy)
            seconds = time.process_time() - started
            policy = AdaptivePolicy(arena.prior, strategy, arena.states, arena.actions)
            formula = strategy.formula if contestant.trains else None
        else:
            trained, seconds = _trained(host, self.entry, self.seed)
            player = arena.guest(self.entry, trained)
        mdps = affordable(player, arena.horizon, _EFFORT_A_JOB, 1, _MOST_MDPS_A_JOB)
        return Prepared(policy.to_bytes() if policy else None, seconds, mdps, formula)


def _warm_up(agent: BayesAgent, study: Study) -> None:
    if learner := agent.learner(study, {}):
        import_module("cmaes")
        learner.work()
    study.arena.player(learner.strategy() if learner else agent.strategy(study))


def _trained(host: Host, entry: str, seed: int) -> tuple[Any, float]:
    """A user's agent after its `train(prior)`, if it has one, and the time that took."""

    def train() -> tuple[Any, float]:
        agent: Any = host.brought.rules[entry]
        if not hasattr(agent, "train"):
            return agent, 0.0
        agent, started = Copier(agent)(), time.process_time()
        seed_globals(seed % SEED_LIMIT)
        try:
            agent.train(host.brought.problems["train"])
        except Exception as error:
            raise InputError(f"The agent {entry!r} failed to train: {describe(error)}") from error
        return agent, time.process_time() - started

    return host.kept(f"trained {entry}", seed, train)


@dataclass(frozen=True)
class Play:
    """`count` MDPs from number `first` on, of the distribution with this `role`. With no `entry`, the oracle's."""

    entry: str | None
    policy: bytes | None
    training_seed: int
    role: str
    seed: int
    first: int
    count: int
    steadied: bool

    def run(self, host: Host) -> Played:
        arena = arena_of(host, self.role)
        if self.entry is None:
            return Played(arena.optimal_values(self.seed, self.first, self.count), 0.0)
        player = self._player(host, arena, self.entry)
        player.play(self.seed, 0, 1, 1, self.steadied, Deadline())
        started = time.process_time()
        returns = player.play(self.seed, self.first, self.count, arena.horizon, self.steadied, Deadline())
        return Played(returns, time.process_time() - started)

    def _player(self, host: Host, arena: Arena, entry: str) -> Player:
        contestant = policy_from_bytes(self.policy) if self.policy else _trained(host, entry, self.training_seed)[0]
        return arena.guest(entry, contestant)
