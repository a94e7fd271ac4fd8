"""Tries at MDPs drawn from a distribution. A seed fixes the MDPs and their noise, whoever plays them."""

import math
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from autodo.clock import Deadline, now
from autodo.errors import InputError, OutOfTime
from autodo.evaluation.rules import Caller, name_of
from autodo.policy.adaptive import AdaptivePolicy
from autodo.problems.priors.prior import Prior
from autodo.problems.randomness import SEED_LIMIT, Purpose, generator, globals_restored, seed_globals
from autodo.problems.user_code import Copier
from autodo.storage import Array
from autodo.tabular.labels import Labels
from autodo.tabular.model import Model
from autodo.tabular.strategy import Knowledge, Strategy, Turn

if TYPE_CHECKING:
    from autodo.tabular.mind import Mind

# A kernel cannot be interrupted, so it is given about this much work at a time.
_SECONDS_A_CALL = 0.1
_FIRST_WAVE = 32
# Effort is counted in imagined steps. These are what a step in Python costs, and how much planning one pays for.
_EFFORT_IN_PYTHON, _ENTRIES_AN_EFFORT = 200, 50


def mdp_seed(purpose: Purpose, *keys: int) -> int:
    return int(generator(purpose, *keys).integers(2**62))


class Player(Protocol):
    effort: int

    def play(self, seed: int, first: int, count: int, steps: int, steadied: bool, deadline: Deadline) -> Array:
        """A return for each MDP from number `first` on. `steadied` keeps their mean and takes out much of the luck."""


class Arena:
    """Where those who believe `prior` meet MDPs drawn from `truth`."""

    def __init__(self, prior: Model, truth: Model, states: Labels, actions: Labels, horizon: int) -> None:
        self.prior, self.truth, self.states, self.actions, self.horizon = prior, truth, states, actions, horizon
        self.knowledge = Knowledge(prior, expected=truth.counts)

    @classmethod
    def of(cls, prior: Prior, truth: Prior | None = None) -> "Arena":
        labels, truth = (prior.state_labels, prior.action_labels), truth or prior
        model = prior.model if truth is prior else truth.numbered_like(*labels, prior.name)
        return cls(prior.model, model, *labels, truth.horizon)

    @cached_property
    def kernels(self) -> Any:
        return import_module("autodo.tabular.world")

    @cached_property
    def world(self) -> Any:
        return self.kernels.World.of(self.truth, self.prior)

    def optimal_values(self, seed: int, first: int, count: int) -> Array:
        """What each MDP is worth to an oracle that knows it: a bound on any agent's expected return."""
        values = np.empty(count)
        self.kernels.optimal_values(self.world, seed, first, values)
        return values

    def player(self, strategy: Strategy) -> "KernelPlayer":
        effort = strategy.effort + len(self.prior.counts.keys) // _ENTRIES_AN_EFFORT
        return KernelPlayer(self, strategy.mind(self.knowledge), effort)

    def guest(self, name: str, candidate: Any, in_place: bool = False) -> Player:
        """A policy, which brings its own prior and plays as it would after `reset`, or a user's rule."""
        if not isinstance(candidate, AdaptivePolicy):
            return RulePlayer(self, name, candidate, in_place)
        for ours, theirs in ((self.states, candidate.state_labels), (self.actions, candidate.action_labels)):
            if len(ours) != len(theirs) or not (ours.are_numbers or ours.values == theirs.values):
                raise InputError(f"The policy {name!r} was made for other {ours.what}s, or another order of them.")
        return Arena(candidate.model, self.truth, self.states, self.actions, self.horizon).player(candidate.strategy)


class KernelPlayer:
    def __init__(self, arena: Arena, mind: "Mind", effort: int = 1) -> None:
        self.mind, self.effort, self._arena = mind, effort, arena
        self._fresh, self._turn = mind.memory.copy(), Turn.among(arena.prior.actions)

    def play(self, seed: int, first: int, count: int, steps: int, steadied: bool, deadline: Deadline) -> Array:
        arena, returns = self._arena, np.empty(count)
        arena.kernels.play(self.mind, self._fresh, self._turn, arena.world, seed, first, steps, steadied, returns)
        return returns


class RulePlayer:
    """A function of the state, or an object with `act`. Its `reset` and `observe` are called if it has them.

    One that observes and cannot be reset is copied for each MDP, so that it carries nothing over.
    """

    effort = _EFFORT_IN_PYTHON

    def __init__(self, arena: Arena, name: str, rule: Any, in_place: bool) -> None:
        self._arena, self._caller = arena, Caller(name, rule, getattr(rule, "act", rule))
        forgets = hasattr(rule, "reset") or not hasattr(rule, "observe")
        own = rule if in_place or not hasattr(rule, "reset") else Copier(rule)()
        self._fresh: Callable[[], Any] = (lambda: own) if forgets else Copier(rule)

    def play(self, seed: int, first: int, count: int, steps: int, steadied: bool, deadline: Deadline) -> Array:
        with globals_restored():
            return np.array([self._try(seed, first + at, steps, steadied, deadline) for at in range(count)])

    def _try(self, seed: int, number: int, steps: int, steadied: bool, deadline: Deadline) -> float:
        arena, rule, caller = self._arena, self._fresh(), self._caller
        world, advance, states, actions = arena.world, arena.kernels.advance_alone, arena.states.values, arena.actions
        seed_globals((seed + number) % SEED_LIMIT)
        caller.reset(rule)
        act, state = getattr(rule, "act", rule), arena.kernels.begin_alone(world, seed, number, steadied)
        total, weight = 0.0, 1.0
        for step in range(steps):
            deadline.check()
            action = caller.checked(actions.number, caller.act(act, states[state], step, None, {}))
            successor, believed, reward = advance(world, state, action, steadied)
            caller.observe(rule, states[state], actions.values[action], states[successor], believed)
            state, total, weight = successor, total + weight * reward, weight * arena.truth.discount
        return total


def play_waves(
    player: Player,
    seed: int,
    count: int,
    steps: int,
    deadline: Deadline,
    steadied: bool = False,
    enough: Callable[[Array], bool] = lambda returns: False,
) -> Array:
    """The returns of the first `count` MDPs, or as many as fit before the deadline.

    `enough` is asked each time that their number has doubled, at places that do not depend on the clock.
    """
    returns, done, wave, seconds_each = np.empty(count), 0, _FIRST_WAVE, math.inf
    while done < count:
        fitting = max(1, int(min(_SECONDS_A_CALL, max(deadline.left, 0)) / seconds_each))
        size, started = min(fitting, wave - done, count - done), now()
        if done and seconds_each > deadline.left:
            break
        try:
            deadline.check()
            returns[done : done + size] = player.play(seed, done, size, steps, steadied, deadline)
        except OutOfTime:
            break
        done, seconds_each = done + size, max(now() - started, 1e-9) / size
        if done == wave:
            if enough(returns[:done]):
                break
            wave *= 2
    return returns[:done]


def affordable(player: Player, steps: int, effort: float, least: int, most: int) -> int:
    """How many tries a given effort pays for, where no clock may be read."""
    return int(min(max(effort / (player.effort * steps), least), most))


def returns_on(prior: Prior, candidate: Any, count: int, seed: int) -> Array:
    """Of a policy or a rule, on fresh MDPs."""
    if isinstance(candidate, AdaptivePolicy):
        labels = candidate.state_labels, candidate.action_labels
        arena = Arena(candidate.model, prior.numbered_like(*labels, "the policy"), *labels, prior.horizon)
    else:
        arena = Arena.of(prior)
    player = arena.guest(name_of(candidate), candidate, in_place=True)
    return play_waves(player, mdp_seed(Purpose.EVALUATION, seed), count, prior.horizon, Deadline())
