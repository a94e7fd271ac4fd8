"""The work that a worker does for a prior."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autodo.agents.bayes import BayesAgent, Study
from autodo.clock import Deadline, now, watchdog
from autodo.evaluation.bayes import Arena, Player, affordable, play_waves
from autodo.evaluation.estimates import FEWEST_TEST_EPISODES, differences, standard_error
from autodo.policy.adaptive import AdaptivePolicy
from autodo.policy.files import policy_from_bytes
from autodo.search.host import Host
from autodo.search.lesson import Lesson
from autodo.search.trials import Failure, Outcome
from autodo.storage import Array, pack, unpack
from autodo.tabular.strategy import GREEDY, RANDOM, Strategy, constant

TEST_MDPS = 10_000
_MOST_VALIDATION_MDPS = 32_768
_FEWEST_FOR_A_SPREAD = 16
# Imagined steps, in a run without a clock.
_VALIDATION_EFFORT, _TEST_EFFORT = 500_000, 20_000_000
_MDPS_FOR_A_CONSTANT = 256
_TIMED_STEPS, _TIMED_SECONDS = 1000, 0.02


def arena_of(host: Host, role: str = "train") -> Arena:
    problems = host.brought.problems
    return host.kept(f"arena for {role}", role, lambda: Arena.of(problems["train"], problems[role]))


def _seconds_a_try(player: Player, steps: int) -> float:
    """From a few steps, since a kernel cannot be stopped. The first call may compile."""
    seconds = []
    for length in (1, 1, 5):
        started = time.thread_time()
        player.play(0, 0, 1, length, True, Deadline())
        seconds.append(time.thread_time() - started)
    return seconds[1] + steps * max(seconds[2] - seconds[1], 0) / 4


def decision_seconds(policy: AdaptivePolicy) -> float:
    """The mean CPU time of `act` and `observe`, called from Python as they are in use."""
    model, rng, policy = policy.model, np.random.default_rng(0), policy.copy()
    states = policy.states
    state, spent, steps = int(model.start.argmax()), 0.0, 0
    while steps <= _TIMED_STEPS and (spent < _TIMED_SECONDS or steps <= 3):
        started = time.thread_time()
        action = policy.act(states[state])
        acted = time.thread_time()
        row = state * model.actions + policy.action_labels.number(action)
        successor = int(model.counts.keys[model.firsts[row] + rng.integers(model.widths[row])] % model.states)
        resumed = time.thread_time()
        policy.observe(states[state], action, states[successor])
        # The first step loads the kernels.
        spent += (acted - started + time.thread_time() - resumed) * (steps > 0)
        state, steps = successor, steps + 1
    return spent / (steps - 1)


@dataclass(frozen=True)
class WarmUp:
    """Compiles the main kernel, and returns the seconds that the cheapest planner takes over a try."""

    def run(self, host: Host) -> float:
        arena = arena_of(host)
        return _seconds_a_try(arena.player(GREEDY), arena.horizon)


@dataclass(frozen=True)
class Validation:
    """Exactly `mdps`, or as many as `seconds` allow while the candidate is not clearly behind `rival`.

    A candidate that takes longer than `decision_time` a decision, or `longest_try` a try, is refused.
    """

    seed: int
    seconds: float
    rival: Array | None
    mdps: int | None
    decision_time: float | None
    longest_try: float

    def returns(self, arena: Arena, player: Player, deadline: Deadline) -> Array:
        def behind(returns: Array) -> bool:
            gains = differences(returns, returns if self.rival is None else self.rival)
            return not self.mdps and len(gains) >= _FEWEST_FOR_A_SPREAD and gains.mean() < -3 * standard_error(gains)

        count = _MOST_VALIDATION_MDPS
        if self.seconds == math.inf:
            count = affordable(player, arena.horizon, _VALIDATION_EFFORT, 4, count)
        until = deadline if self.mdps else Deadline(min(deadline.left, self.seconds))
        return play_waves(player, self.seed, self.mdps or count, arena.horizon, until, True, behind)

    def merits(self, returns: Array) -> Array:
        """A slow candidate plays few MDPs. It is marked down by its doubt, so that luck does not make it the leader."""
        if self.rival is None or self.mdps or not 0 < 2 * len(returns) < len(self.rival):
            return returns
        gains = differences(returns, self.rival)
        doubt = 3 * standard_error(gains)
        if len(gains) < _FEWEST_FOR_A_SPREAD:
            # Too few to lead on, whatever they show.
            doubt = float(self.rival.std()) / math.sqrt(len(gains)) + 2 * max(gains.mean(), 0)
        return returns if gains.mean() < -doubt else returns - doubt * (1 - len(returns) / len(self.rival))

    def outcome(self, arena: Arena, player: Player, deadline: Deadline) -> Outcome:
        returns = self.returns(arena, player, deadline)
        return Outcome(self.merits(returns), float(returns.mean()) if len(returns) else None, None)

    def outcome_of(self, arena: Arena, strategy: Strategy, deadline: Deadline) -> Outcome | Failure:
        details: dict[str, Any] = {"formula": strategy.formula} if strategy.formula else {}
        policy = AdaptivePolicy(arena.prior, strategy, arena.states, arena.actions, dict(details))
        player = arena.player(strategy)
        # "diverged" is the kind of failure that is not tried again.
        if (seconds := _seconds_a_try(player, arena.horizon)) > self.longest_try:
            return Failure("diverged", f"One try takes about {seconds:.2g} seconds, too long for this time_limit.")
        if self.decision_time:
            details["decision_seconds"] = seconds = decision_seconds(policy)
            if seconds > self.decision_time:
                message = f"A decision takes {seconds:.2g} seconds, and decision_time is {self.decision_time:g}."
                return Failure("diverged", message)
        return self.outcome(arena, player, deadline)._replace(policy=policy.to_bytes(), details=details)


@dataclass(frozen=True)
class Train:
    """A slice of an agent's offline phase, if it has one, and its validation."""

    lesson: Lesson
    validation: Validation

    def run(self, host: Host) -> Outcome | Failure:
        lesson, validation = self.lesson, self.validation
        started, deadline, arena = now(), Deadline(lesson.time_left), arena_of(host)
        agent, rechecked = lesson.pupil(host), None
        assert isinstance(agent, BayesAgent)
        if lesson.leading:
            leader = arena.guest(lesson.agent, policy_from_bytes(lesson.leading))
            rechecked = replace(validation, rival=None).outcome(arena, leader, Deadline(deadline.left / 4))
            if validation.rival is None or len(rechecked.merits) > len(validation.rival):
                validation = replace(validation, rival=rechecked.merits)
        study, steps, checkpoint, finished = Study.of(arena, *lesson.seeds[:2]), 0, None, True
        if learner := agent.learner(study, unpack(lesson.checkpoint)[1] if lesson.checkpoint else {}):
            until = None
            while not learner.finished and steps < lesson.steps and (until is None or until.left > 0):
                steps += learner.work() * study.steps
                # The first piece may compile, which is no part of the slice.
                room = deadline.left - min(validation.seconds, deadline.left / 2)
                until = until or Deadline(min(lesson.seconds, room))
            checkpoint = pack({}, learner.state)
            finished = learner.finished or lesson.steps == math.inf or steps >= lesson.steps
        outcome = validation.outcome_of(arena, learner.strategy() if learner else agent.strategy(study), deadline)
        if isinstance(outcome, Failure):
            return outcome
        seconds = now() - started
        return outcome._replace(
            checkpoint=checkpoint, steps=steps, seconds=seconds, finished=finished, rechecked=rechecked
        )


@dataclass(frozen=True)
class ScoreBaseline:
    """`kind` is "greedy", "random", "constant" or "rule"."""

    kind: str
    name: str
    validation: Validation
    time_left: float
    patience: float

    def run(self, host: Host) -> Outcome | Failure:
        started, deadline, arena = now(), Deadline(self.time_left), arena_of(host)
        if self.kind == "rule":
            player = _guest(host, arena, self.name, self.patience)
            outcome: Outcome | Failure = self.validation.outcome(arena, player, deadline)
        else:
            strategy = {"greedy": GREEDY, "random": RANDOM}.get(self.kind) or self._best_constant(arena)
            outcome = self.validation.outcome_of(arena, strategy, deadline)
        return outcome if isinstance(outcome, Failure) else outcome._replace(seconds=now() - started)

    def _best_constant(self, arena: Arena) -> Strategy:
        study, played = Study.of(arena, self.validation.seed), []
        for action in range(arena.prior.actions):
            player = arena.player(constant(action))
            player.play(0, 0, 1, 1, True, Deadline())
            share = Deadline(self.validation.seconds / arena.prior.actions)
            played.append(play_waves(player, study.seed, _MDPS_FOR_A_CONSTANT, study.steps, share, steadied=True))
        shared = min(map(len, played))
        return constant(int(np.argmax([returns[:shared].sum() for returns in played])))


def _guest(host: Host, arena: Arena, name: str, patience: float) -> Player:
    """A user's rule, which may hang, so that the watchdog is set once its kernels are compiled."""
    rule = host.brought.rules[name]
    arena.guest(name, rule if isinstance(rule, AdaptivePolicy) else lambda state: arena.actions.values[0]).play(
        0, 0, 1, 1, True, Deadline()
    )
    watchdog.start(patience)
    return arena.guest(name, rule)


@dataclass(frozen=True)
class Test:
    """Untouched MDPs for a policy's bytes or a rule's name. These returns are as they fell, not steadied."""

    role: str
    candidate: bytes | str
    seed: int
    time_left: float
    patience: float

    def run(self, host: Host) -> Array:
        deadline, arena, count = Deadline(self.time_left), arena_of(host, self.role), TEST_MDPS
        if isinstance(self.candidate, str):
            player = _guest(host, arena, self.candidate, self.patience)
        else:
            player = arena.guest("policy", policy_from_bytes(self.candidate))
        if self.time_left == math.inf:
            count = affordable(player, arena.horizon, _TEST_EFFORT, 3 * FEWEST_TEST_EPISODES, count)
        return play_waves(player, self.seed, count, arena.horizon, deadline)
