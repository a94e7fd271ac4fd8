"""Policies and users' rules, acting on many lanes at once."""

import copy
import sys
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from autodo.errors import InputError
from autodo.evaluation.rules import Caller, Rule
from autodo.lazy import special
from autodo.policy.actions import head_slices
from autodo.policy.columns import TableActions, TableCodec
from autodo.policy.inputs import Inputs
from autodo.policy.policy import Policy
from autodo.problems.lanes import Lanes
from autodo.problems.task import Task
from autodo.problems.user_code import Copier
from autodo.storage import Array

_ENOUGH_REPEATS = 2000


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

    def chances(self, situations: Array, mask: Array | None, live: Array, acted: Array, rows: Array) -> Array | None:
        """Just after `act` gave `acted`, the chance that it had of giving these discrete actions, if that is known."""
        return None


class PolicyPlayer(Player):
    def __init__(self, policy: Policy) -> None:
        self.policy, self.inputs = policy, policy.inputs

    def act(self, situations: Array, mask: Array | None, live: Array) -> Array:
        return self.policy.decide(situations, mask, self.rng)

    def chances(self, situations: Array, mask: Array | None, live: Array, acted: Array, rows: Array) -> Array | None:
        policy, actions = self.policy, self.inputs.actions
        if policy.mode in ("greedy", "squashed"):
            return _same(acted, rows)
        preferences = np.zeros((len(rows), actions.options))
        if policy.mode == "sampled":
            if np.ptp(policy.spread) or not policy.spread.all():
                return None
            preferences += policy.body.outputs(self.inputs, policy.scaling, situations) / policy.spread
        preferences = preferences if mask is None else np.where(mask, preferences, -np.inf)
        chances = np.ones(len(rows))
        for head, choices in zip(head_slices(actions.heads), actions.choices(rows).astype(int).T):
            chances *= special.softmax(preferences[:, head], axis=1)[np.arange(len(rows)), choices]
        return chances


class TablePlayer(Player):
    """A policy from a table, in a simulator whose observations and actions are the table's numbers in order."""

    def __init__(self, policy: Policy, task: Task) -> None:
        self.policy, self.inputs = policy, copy.copy(task.inputs)
        self.inputs.horizon = policy.inputs.horizon
        self._actions = policy.inputs.actions
        # For each of the policy's options, its place in the simulator's mask.
        self._options: Any = slice(None)
        if isinstance(self._actions, TableActions) and task.reading.masked:
            heads = zip(np.flatnonzero(task.actions.kinds != "number"), head_slices(task.actions.heads))
            offsets = {self._actions.names[at]: head.start - int(task.actions.low[at]) for at, head in heads}
            if list(offsets) != [column.name for column in self._actions.labelled]:
                raise InputError("This policy cannot follow masks: read its log's discrete actions with categorical=.")
            self._options = [int(label) + offsets[it.name] for it in self._actions.labelled for label in it.labels]

    def begin(self, lanes: Lanes, seed: int) -> None:
        super().begin(lanes, seed)
        self._seen = self.policy.inputs.begin(np.zeros((lanes.count, self.policy.inputs.observations.size)))
        self._last: Array | None = None

    def act(self, situations: Array, mask: Array | None, live: Array) -> Array:
        own, actions = self.policy.inputs, self.inputs.actions
        observations = situations[live, : self.inputs.observations.size]
        if isinstance(own.observations, TableCodec):
            observations = own.observations.flatten_batch(observations)
        seen = (
            own.begin(observations)
            if self._last is None
            else own.advance(self._seen[live], self._last[live], observations)
        )
        self._seen[live] = seen
        own_mask = None if mask is None else mask[:, self._options]
        if own_mask is not None and self._actions.stuck(own_mask[live]).any():
            raise InputError("The simulator's mask allows none of the actions that this policy's log holds.")
        self._last = rows = self.policy.decide(self._seen, own_mask, self.rng)
        if isinstance(self._actions, TableActions):
            rows = np.array(list(self._actions.by_column(rows).values()), float).T
        return actions.legal_rows(rows.copy())

    def observe(self, actions: Array, rewards: Array, live: Array) -> None:
        """The past holds the actions taken, which `collect` may have replaced."""
        if self.policy.inputs.history > 1:
            self._last = self._actions.flatten_batch(actions) if isinstance(self._actions, TableActions) else actions

    def chances(self, situations: Array, mask: Array | None, live: Array, acted: Array, rows: Array) -> Array | None:
        return _same(acted, rows) if self.policy.mode in ("greedy", "squashed") else None


def _same(acted: Array, rows: Array) -> Array:
    return np.asarray((acted == rows).all(axis=1), float)


class RulePlayer(Player):
    """A rule that keeps state gets a copy for each lane, or with `in_place` plays one lane itself."""

    def __init__(self, name: str, rule: Rule, inputs: Inputs, in_place: bool = False) -> None:
        self.rule, self.inputs, self._caller = rule, inputs, Caller(name, rule, rule)
        stateful = self._caller.keeps_state
        self._repeats, self._repeated = not stateful, 0
        self._copy = Copier(rule) if stateful and not in_place else None
        if stateful and in_place:
            self.most_lanes = 1

    def begin(self, lanes: Lanes, seed: int) -> None:
        super().begin(lanes, seed)
        self._rules: list[Any] = [self._copy() if self._copy else self.rule for _ in range(lanes.count)]
        for rule in self._rules:
            self._caller.reset(rule)

    def act(self, situations: Array, mask: Array | None, live: Array) -> Array:
        actions, raw, caller = self.inputs.actions, self.lanes.raw(), self._caller
        rows = actions.rows(actions.choose(np.zeros((len(live), actions.outputs)), mask))
        self._before = copy.deepcopy([observation for observation, _ in raw]) if caller.observes else []
        for lane in np.flatnonzero(live).tolist():
            self.lanes.deadline.check()
            observation, info = raw[lane]
            step, allowed = int(situations[lane, -1]), None if mask is None else mask[lane]
            action = caller.act(self._rules[lane], observation, step, allowed, info)
            rows[lane] = caller.checked(actions.flatten, action)
        return np.asarray(caller.checked(actions.legal_rows, rows))

    def observe(self, actions: Array, rewards: Array, live: Array) -> None:
        if self._caller.observes:
            raw, values = self.lanes.raw(), self.inputs.actions.values(actions)
            for lane in np.flatnonzero(live).tolist():
                outcome = (self._before[lane], values[lane], raw[lane][0], float(rewards[lane]))
                self._caller.observe(self._rules[lane], *outcome)

    def chances(self, situations: Array, mask: Array | None, live: Array, acted: Array, rows: Array) -> Array | None:
        """A rule does not say whether it draws at random, so at first it is asked everything twice."""
        if self._repeats and self._repeated < _ENOUGH_REPEATS:
            self._repeats = bool(_same(self.act(situations, mask, live), acted).all())
            self._repeated += int(live.sum())
        return _same(acted, rows) if self._repeats else None


def player_for(name: str, candidate: Policy | Rule, task: Task, in_place: bool = False) -> Player:
    if not isinstance(candidate, Policy):
        return RulePlayer(name, candidate, task.inputs, in_place)
    ours, theirs = candidate.inputs, task.inputs
    for part in ("observations", "actions"):
        own, other = getattr(ours, part), getattr(theirs, part)
        if not (own.fits(other.size) if isinstance(own, TableCodec) else own.layout == other.layout):
            raise InputError(f"This policy was trained on other {part} than {task.simulator.name} has.")
    if candidate.needs_mask and not task.reading.masked:
        raise InputError(f"This policy needs action masks, and {task.simulator.name} gives none.")
    from_table = isinstance(ours.observations, TableCodec) or isinstance(ours.actions, TableCodec)
    return TablePlayer(candidate, task) if from_table else PolicyPlayer(candidate)
