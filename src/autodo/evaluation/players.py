"""Policies and users' rules, acting on many lanes at once."""

import copy
import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from autodo.errors import InputError, describe
from autodo.policy.inputs import Inputs
from autodo.policy.policy import Policy
from autodo.problems.lanes import Lanes
from autodo.problems.task import Task
from autodo.problems.user_code import Copier
from autodo.storage import Array

Rule = Callable[..., Any]


class Player(ABC):
    inputs: Inputs
    most_lanes = sys.maxsize

    def begin(self, lanes: Lanes, seed: int) -> None:
        self.lanes, self.rng = lanes, np.random.default_rng([seed, 1])

    @abstractmethod
    def act(self, situations: Array, mask: Array | None, live: Array) -> Array:
        """An action row for every lane."""

    def observe(self, actions: Array, rewards: Array, live: Array) -> None:  # noqa: B027
        """Called after each step."""


class PolicyPlayer(Player):
    def __init__(self, policy: Policy) -> None:
        self.policy, self.inputs = policy, policy.inputs

    def act(self, situations: Array, mask: Array | None, live: Array) -> Array:
        return self.policy.decide(situations, mask, self.rng)


def declared(rule: Rule) -> set[str]:
    """Which of step, mask and info a rule asks for."""
    try:
        return {"step", "mask", "info"} & set(inspect.signature(rule).parameters)
    except (TypeError, ValueError):
        return set()


class RulePlayer(Player):
    """A rule that keeps state gets a copy for each lane, or with `in_place` plays one lane itself."""

    def __init__(self, name: str, rule: Rule, inputs: Inputs, in_place: bool = False) -> None:
        self.name, self.rule, self.inputs = name, rule, inputs
        self._wants = declared(rule)
        stateful = hasattr(rule, "reset") or hasattr(rule, "observe")
        self._copy = Copier(rule) if stateful and not in_place else None
        if stateful and in_place:
            self.most_lanes = 1
        self._observed = len(inspect.signature(rule.observe).parameters) if hasattr(rule, "observe") else 0

    def begin(self, lanes: Lanes, seed: int) -> None:
        super().begin(lanes, seed)
        self._rules: list[Any] = [self._copy() if self._copy else self.rule for _ in range(lanes.count)]
        if hasattr(self.rule, "reset"):
            for rule in self._rules:
                self._call(rule.reset)

    def act(self, situations: Array, mask: Array | None, live: Array) -> Array:
        actions, raw = self.inputs.actions, self.lanes.raw()
        rows = actions.rows(actions.choose(np.zeros((len(live), actions.outputs)), mask))
        self._before = copy.deepcopy([observation for observation, _ in raw]) if self._observed else []
        for lane in np.flatnonzero(live).tolist():
            self.lanes.deadline.check()
            observation, info = raw[lane]
            offered = {"step": int(situations[lane, -1]), "mask": None if mask is None else mask[lane], "info": info}
            action = self._call(self._rules[lane], observation, **{name: offered[name] for name in self._wants})
            rows[lane] = self._checked(actions.flatten, action)
        return np.asarray(self._checked(actions.legal_rows, rows))

    def observe(self, actions: Array, rewards: Array, live: Array) -> None:
        if self._observed:
            raw, values = self.lanes.raw(), self.inputs.actions.values(actions)
            for lane in np.flatnonzero(live).tolist():
                outcome = (self._before[lane], values[lane], raw[lane][0], float(rewards[lane]))
                self._call(self._rules[lane].observe, *outcome[: self._observed])

    def _call(self, function: Rule, *arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            raise InputError(f"The rule {self.name!r} failed: {describe(error)}") from error

    def _checked(self, convert: Rule, action: Any) -> Any:
        try:
            return convert(action)
        except InputError as error:
            raise InputError(f"The rule {self.name!r} gave an action that cannot be used: {error}") from None


def player_for(name: str, candidate: Policy | Rule, task: Task, in_place: bool = False) -> Player:
    if not isinstance(candidate, Policy):
        return RulePlayer(name, candidate, task.inputs, in_place)
    ours, theirs = candidate.inputs, task.inputs
    for part in ("observations", "actions"):
        if getattr(ours, part).layout != getattr(theirs, part).layout:
            raise InputError(f"This policy was trained on other {part} than {task.simulator.name} has.")
    if candidate.needs_mask and not task.reading.masked:
        raise InputError(f"This policy needs action masks, and {task.simulator.name} gives none.")
    return PolicyPlayer(candidate)
