"""The work that a worker does in a simulator."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from autodo.agents import GradientAgent
from autodo.agents.modelled import ModelBased
from autodo.clock import Deadline, now, watchdog
from autodo.dynamics.imagined import ModelTask
from autodo.dynamics.replica import Replica, replica_from
from autodo.errors import OutOfTime
from autodo.evaluation.episodes import Played, play, play_waves
from autodo.evaluation.estimates import FEWEST_TEST_EPISODES, differences, standard_error
from autodo.evaluation.players import Player, PolicyPlayer, player_for
from autodo.policy.files import policy_from_bytes
from autodo.policy.policy import Policy
from autodo.problems.allowance import allowance
from autodo.problems.probe import probe
from autodo.problems.randomness import SEED_LIMIT, Purpose, generator
from autodo.problems.reading import Reading
from autodo.problems.task import Task
from autodo.search.course import Sample
from autodo.search.host import Host
from autodo.search.lesson import Lesson
from autodo.search.schedule import PATIENCE_WITHOUT_CLOCK
from autodo.search.trials import Outcome
from autodo.storage import Array
from autodo.training import learner_for
from autodo.training.baselines import best_constant, random_policy
from autodo.training.learner import Slice
from autodo.training.modelled import learner_in_model

MOST_VALIDATION_EPISODES = 8192
_SAMPLED_STEPS = 4000
_WAVES_IN_AN_ALLOWANCE = 8


@dataclass(frozen=True)
class Probe:
    role: str
    time_limit: float | None
    max_steps: float = math.inf

    def run(self, host: Host) -> Reading:
        if self.time_limit is None:
            watchdog.start(PATIENCE_WITHOUT_CLOCK)
        host.close()
        task = probe(host.brought.problems[self.role], self.time_limit, max_steps=self.max_steps)
        host.hold(self.role, task)
        return task.reading


@dataclass(frozen=True)
class Validation:
    """Exactly `episodes`, or waves until `steps` or `seconds` are spent or the policy is clearly behind `rival`.

    With a `judge`, episodes are played in that model. `real_steps` of a job's allowance are put by for them.
    """

    reading: Reading
    seed: int
    steps: float
    seconds: float
    rival: Array | None = None
    episodes: int | None = None
    judge: bytes | None = None
    real_steps: float = 0

    def task(self, host: Host) -> Task:
        if self.judge is None:
            return host.task("train", self.reading)
        return ModelTask(Replica.from_bytes(self.judge), like=self.reading)

    def play(self, host: Host, player: Player, deadline: Deadline, rival: Array | None = None) -> Played:
        rival, started = self.rival if rival is None else rival, now()

        def enough(played: Played) -> bool:
            gains = differences(played.merits, played.merits if rival is None else rival)
            behind = len(gains) >= 4 and gains.mean() + 2 * standard_error(gains) < 0
            # The next wave would take about as long as all before it.
            spent = played.steps >= self.steps or now() - started > self.seconds / 2
            return not self.episodes and (spent or behind)

        task, rng = self.task(host), generator(Purpose.VALIDATION, self.seed)
        episodes, plain = self.episodes or MOST_VALIDATION_EPISODES, host.scores_plainly and not self.judge
        _narrow_waves(player, task)
        return play_waves(task, player, rng, episodes, deadline, past_cut=True, plain=plain, enough=enough)


def _narrow_waves(player: Player, task: Task) -> None:
    """A wave that outlasts the allowance is dropped whole, so each must be a small part of it."""
    lanes = task.steps_left / (_WAVES_IN_AN_ALLOWANCE * task.reading.episode_steps)
    player.most_lanes = max(1, int(min(player.most_lanes, lanes)))


def _outcome(played: Played, policy: Policy | None, started: float, **more: Any) -> Outcome:
    if policy and not played.within_bounds:
        policy = replace(policy, strict=False)
    to_cut = float(played.returns.mean()) if len(played.returns) else None
    return Outcome(played.merits, to_cut, policy.to_bytes() if policy else None, seconds=now() - started, **more)


class _Recorder(PolicyPlayer):
    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        self.steps: list[tuple[Any, ...]] = []

    def act(self, situations: Array, mask: Array | None, live: Array) -> Array:
        self._seen = situations, None if mask is None else mask.copy()
        return super().act(situations, mask, live)

    def observe(self, actions: Array, rewards: Array, live: Array) -> None:
        self.steps.append((*self._seen, actions, rewards.copy(), live.copy()))


@dataclass(frozen=True)
class SimulatorBench:
    validation: Validation

    def sample(self, host: Host, policy: Policy, deadline: Deadline) -> Sample:
        task, recorder = self.validation.task(host), _Recorder(policy)
        wanted = 1 if task.reading.slow else _SAMPLED_STEPS / task.reading.length
        seeds = generator(Purpose.EVALUATION, self.validation.seed).integers(SEED_LIMIT, size=math.ceil(wanted))
        with suppress(OutOfTime):
            play(task, recorder, seeds[: task.most_lanes()], deadline, past_cut=False)
        if not recorder.steps:
            raise OutOfTime
        *parts, live = (None if part[0] is None else np.stack(part, axis=1) for part in zip(*recorder.steps))
        kept: Any = [None if part is None else part[live] for part in parts]
        return Sample._make([*kept, int(np.asarray(live)[0].sum())])

    def score(self, host: Host, policy: Policy, deadline: Deadline) -> Outcome:
        started = now()
        return _outcome(self.validation.play(host, PolicyPlayer(policy), deadline), policy, started)


@dataclass(frozen=True)
class Train:
    """`models` are those in which a model-based agent trains."""

    lesson: Lesson
    validation: Validation
    models: tuple[bytes, ...] = ()

    def run(self, host: Host) -> Outcome:
        lesson = self.lesson
        deadline, agent = Deadline(lesson.time_left), lesson.pupil(host)
        import_module("optax" if isinstance(getattr(agent, "agent", agent), GradientAgent) else "cmaes")
        watchdog.start(lesson.patience)
        started, task = now(), host.task("train", self.validation.reading)
        validation, rechecked = self.validation, None
        if lesson.leading:
            leader = PolicyPlayer(policy_from_bytes(lesson.leading))
            with allowance.keeping(allowance.left - validation.real_steps):
                rechecked = replace(validation, rival=None).play(host, leader, Deadline(deadline.left / 4))
            validation = replace(validation, rival=rechecked.merits) if len(rechecked.merits) else validation
        rng = lesson.rng()
        if isinstance(agent, ModelBased):
            learner = learner_in_model(agent, replica_from(self.models), rng, lesson.checkpoint, deadline, task.reading)
        else:
            learner = learner_for(agent, task, rng)
            if lesson.checkpoint:
                learner.restore(lesson.checkpoint)
        piece = lesson.slice(deadline.left - min(self.validation.seconds, deadline.left / 2))
        with allowance.keeping(validation.real_steps):
            learner.train(piece)

        policy, *others = learner.policies()
        played = validation.play(host, PolicyPlayer(policy), deadline)
        for other in others:
            if len(played.returns) and (task.discount < 1 or learner.exploring_return > played.returns.mean()):
                theirs = validation.play(host, PolicyPlayer(other), deadline, rival=played.merits)
                gains = differences(theirs.merits, played.merits)
                if len(gains) and gains.mean() > 2 * standard_error(gains):
                    policy, played = other, theirs
        finished = lesson.steps == math.inf or piece.progress >= 1
        checkpoint = learner.checkpoint() if lesson.keeps_checkpoint or not finished or not len(played.merits) else None
        outcome = _outcome(played, policy, started, checkpoint=checkpoint, steps=piece.taken, finished=finished)
        outcome = outcome._replace(details=agent.details) if isinstance(agent, ModelBased) else outcome
        return outcome._replace(rechecked=rechecked and _outcome(rechecked, None, started))


@dataclass(frozen=True)
class ScoreBaseline:
    """`kind` is "random", "constant" or "rule"."""

    kind: str
    name: str
    validation: Validation
    time_left: float
    patience: float

    def run(self, host: Host) -> Outcome:
        watchdog.start(self.patience)
        started, deadline, validation = now(), Deadline(self.time_left), self.validation
        task, policy, piece = validation.task(host), None, Slice()
        if self.kind == "constant":
            piece = Slice(
                2 * validation.seconds,
                3 * validation.steps,
                deadline=Deadline(min(10 * validation.seconds, deadline.left / 4)),
            )
            with allowance.keeping(validation.real_steps):
                policy = best_constant(task, piece, generator(Purpose.TRAINING, validation.seed))
        elif self.kind == "random":
            policy = random_policy(task)
        player = player_for(self.name, policy or host.brought.rules[self.name], task)
        played = validation.play(host, player, Deadline(min(deadline.left, 8 * validation.seconds)))
        return _outcome(played, policy, started, steps=piece.taken)


@dataclass(frozen=True)
class Test:
    """Untouched episodes for a policy's bytes or a rule's name."""

    role: str
    reading: Reading
    candidate: bytes | str
    seeds: tuple[int, ...]
    episodes: int
    steps: float
    past_cut: bool
    time_left: float
    patience: float

    def run(self, host: Host) -> Played:
        watchdog.start(self.patience)
        deadline, task = Deadline(self.time_left), host.task(self.role, self.reading)
        if isinstance(self.candidate, str):
            player = player_for(self.candidate, host.brought.rules[self.candidate], task)
        else:
            player = PolicyPlayer(policy_from_bytes(self.candidate))

        def enough(played: Played) -> bool:
            return played.steps >= self.steps and len(played.returns) >= FEWEST_TEST_EPISODES

        rng = generator(Purpose.TEST, *self.seeds)
        plain = host.scores_plainly
        _narrow_waves(player, task)
        return play_waves(
            task, player, rng, self.episodes, deadline, past_cut=self.past_cut, plain=plain, enough=enough
        )
