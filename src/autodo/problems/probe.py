"""A quick look at a simulator before any training: its spaces, endings, costs and quirks."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from autodo.clock import Deadline, now
from autodo.errors import InputError
from autodo.policy.actions import Actions
from autodo.policy.codec import describe_space
from autodo.problems.adapter import Adapted, attribute
from autodo.problems.allowance import allowance
from autodo.problems.randomness import SEED_LIMIT, Purpose, generator
from autodo.problems.reading import DEFAULT_CAP, MOST_LANES, Reading
from autodo.problems.simulator import LONGEST_EPISODE, Simulator
from autodo.problems.stream import Stream
from autodo.problems.task import MOST_THREADS, Task
from autodo.storage import Array

MOST_EPISODES = 40
ENOUGH_STEPS = 2_000
MOST_STEPS = 20_000
SHORTEST_CAP = 20
# The least a call can do: look at one episode, train on one, score one and test one.
FEWEST_EPISODES_IN_A_CALL = 4
# What is left of an allowance after the walks, to check that copies are independent.
CHECKING_STEPS = 30


@dataclass
class _Walks:
    """Episodes of random actions."""

    terminated: list[int] = field(default_factory=list)
    truncated: list[int] = field(default_factory=list)
    unfinished: int = 0
    steps: int = 0
    step_seconds: float = 0.0
    busy_share: float = 1.0
    numbers: list[Array] = field(default_factory=list)

    @property
    def lengths(self) -> list[int]:
        return self.terminated + self.truncated


def probe(
    simulator: Simulator, time_limit: float | None, only_to_score: bool = False, max_steps: float = math.inf
) -> Task:
    """Without a time limit no clock is read, so that the same simulator always gets the same reading.

    `max_steps` is the whole call's, of which the probe takes a small share.
    """
    started, envs = now(), [Adapted(simulator)]
    try:
        return Task(simulator, _read(simulator, envs, started, time_limit, only_to_score, max_steps), envs)
    except BaseException:
        # A copy left open could hold the only licence, and hide this error from the next attempt.
        for env in envs:
            with suppress(Exception):
                env.close()
        raise


def _read(
    simulator: Simulator,
    envs: list[Adapted],
    started: float,
    time_limit: float | None,
    only_to_score: bool,
    max_steps: float,
) -> Reading:
    (env,) = envs
    action = describe_space(env.env.action_space, "action")
    observation = describe_space(env.env.observation_space, "observation")
    env.reset(0)
    build_seconds = now() - started
    masked = env.mask() is not None
    if masked and not Actions(action).heads:
        raise InputError("The simulator gives an action mask, but its actions have no discrete part to mask.")
    limit = simulator.horizon or simulator.cut or LONGEST_EPISODE
    replays = bool(attribute(env.env, "replays_history"))
    reading = Reading(observation, action, masked, limit=limit, replays_history=replays)
    task = Task(simulator, reading, envs)

    seconds = time_limit or math.inf
    walks = _walk(task, seconds, max_steps, 2 if only_to_score else MOST_EPISODES)
    reading = _read_endings(reading, simulator, walks, seconds, max_steps)
    numbers = np.concatenate(walks.numbers)
    codec = task.inputs.observations
    reading = replace(
        reading,
        mean=numbers.mean(axis=0).tolist(),
        variance=numbers.var(axis=0).tolist(),
        strict=not codec.unknown_categories(numbers[:, : codec.size]).any(),
    )
    if 40 * walks.step_seconds + build_seconds > seconds / 10:
        single = "there was no time to check that copies are independent"
    else:
        single = _why_single(task)
    reading = replace(reading, single=single, most_lanes=1 if single else MOST_LANES)
    if time_limit:
        reading = _with_costs(reading, walks, build_seconds, time_limit)
        if walks.step_seconds < 5e-4 and reading.most_lanes >= 8 and max_steps == math.inf:
            # Most of such a step was autodo's own work, which lanes share.
            batched = _batched_step_seconds(Task(simulator, reading, envs), 8)
            reading = replace(reading, batched_step_seconds=min(batched, walks.step_seconds))
    # A vector form also steps lanes whose episodes are over, which a cap on steps cannot afford.
    if simulator.has_vector and not single and max_steps == math.inf:
        reading = _with_vector(simulator, reading, timed=time_limit is not None)
    return reading


def _walk(task: Task, seconds: float, max_steps: float, most_episodes: int) -> _Walks:
    rng, walks = generator(Purpose.PROBE), _Walks()
    stream, actions = Stream(task, 1, rng, Deadline()), task.actions
    known_length = task.reading.limit < LONGEST_EPISODE
    started, busy_since = now(), time.process_time()
    preferences, change = rng.uniform(-1, 1, (1, actions.outputs)), 1.0
    while True:
        if rng.random() < change:
            preferences = rng.uniform(-1, 1, (1, actions.outputs))
        if walks.steps < 200 or walks.steps % 10 == 0:
            walks.numbers.append(task.inputs.raw_numbers(stream.situations))
        step = stream.step(actions.choose(preferences, stream.mask))
        walks.steps += 1
        walks.unfinished = int(step.reached[0, -1])
        if step.ended[0]:
            (walks.terminated if step.terminated[0] else walks.truncated).append(walks.unfinished)
            walks.numbers.append(task.inputs.raw_numbers(step.reached))
            # Holding actions for a while reaches places, and lengths, that dithering does not.
            walks.unfinished, change = 0, rng.choice([1, 1, 0.3, 0.1])
        spent, episodes = now() - started, len(walks.lengths)
        # One termination alone would pass for a horizon, so it is worth waiting for a second.
        known = task.simulator.horizon or (known_length and not walks.terminated)
        settled = episodes >= 2 or (known and walks.steps >= 3) or walks.steps > 2 * DEFAULT_CAP
        enough = episodes >= most_episodes or (len(walks.truncated) >= 2 and walks.steps >= ENOUGH_STEPS)
        enough |= episodes >= (1 if known else 2) and walks.steps > 0.015 * max_steps
        enough |= allowance.left <= CHECKING_STEPS or (not (episodes or known_length) and walks.steps > max_steps / 10)
        if enough or walks.steps >= MOST_STEPS or spent > seconds * (0.015 if settled else 0.15):
            break
    walks.step_seconds = spent / walks.steps
    walks.busy_share = (time.process_time() - busy_since) / max(spent, 1e-9)
    return walks


def _read_endings(reading: Reading, simulator: Simulator, walks: _Walks, seconds: float, max_steps: float) -> Reading:
    horizon = simulator.horizon or (None if simulator.continuing else _common_end(walks))
    longest = max(walks.lengths, default=0)
    if simulator.horizon:
        if walks.truncated.count(longest) >= 2 and longest < simulator.horizon:
            raise InputError(
                f"The simulator cuts its episodes at {longest} steps, before horizon={simulator.horizon}. "
                f"Remove its time limit, or set horizon={longest}."
            )
        limit, ending = simulator.horizon, "horizon"
    elif horizon:
        # A detected end is the simulator's to make; the limit only stops an episode that outlives it.
        limit, ending = simulator.cut or max(DEFAULT_CAP, 2 * horizon), "horizon"
    elif walks.truncated or simulator.cut:
        varied = len(set(walks.truncated)) != 1
        limit, ending = (simulator.cut or max(DEFAULT_CAP, 2 * longest)) if varied else longest, "cut"
    elif walks.terminated:
        limit, ending = max(DEFAULT_CAP, min(2 * longest, 5 * DEFAULT_CAP), _common_end(walks) or 0), "cap"
    else:
        affordable = min(seconds / walks.step_seconds, max_steps) / 40
        limit, ending = int(min(DEFAULT_CAP, max(SHORTEST_CAP, affordable))), "cap"
    length = float(np.mean(walks.lengths)) if walks.lengths else limit

    episode_seconds = length * walks.step_seconds
    if episode_seconds > seconds / (2 if walks.lengths or ending != "cap" else 6):
        raise InputError(
            f"Not even one episode fits in time_limit={seconds:g} with time left to score it: a step takes "
            f"{walks.step_seconds:.2g} s, so {length:.0f} steps need {episode_seconds:.3g} s. Give at least "
            f"{math.ceil(2 * FEWEST_EPISODES_IN_A_CALL * episode_seconds)} seconds, or shorten episodes with "
            "max_episode_steps."
        )
    if (needed := math.ceil(FEWEST_EPISODES_IN_A_CALL * length) + CHECKING_STEPS) > max_steps:
        raise InputError(
            f"max_steps={max_steps} is too few to learn from an episode of {length:.0f} steps and score another. "
            f"Give at least {needed}, or shorten episodes with max_episode_steps."
        )
    return replace(reading, horizon=horizon, limit=limit, ending=ending, length=length)


def _common_end(walks: _Walks) -> int | None:
    """The longest length, if too many episodes terminate at it to be chance."""
    lengths = np.array(walks.terminated)
    if not len(lengths) or max(walks.truncated, default=0) >= lengths.max() or walks.unfinished >= lengths.max():
        return None
    longest = int(lengths.max())
    at_end = int((lengths == longest).sum())
    if at_end == len(lengths):
        return longest
    earlier = len(lengths) - at_end
    ending_rate = (earlier + 1) / (np.minimum(lengths, longest - 1).sum() + 1)
    just_before = (lengths == longest - 1).sum() / (lengths >= longest - 1).sum()
    return longest if at_end >= 3 and max(ending_rate, just_before) ** (at_end - 1) < 1e-3 else None


def _why_single(task: Task) -> str:
    """Why copies cannot run side by side, or "" if they can."""
    try:
        task.envs.append(Adapted(task.simulator))
        first, second = task.envs
        fresh = _trace(task, second, 1)
    except Exception as error:
        del task.envs[1:]
        return f"a second copy could not be started ({error})"
    reason = ""
    if _trace(task, second, 1) == fresh:
        with suppress(Exception):
            reason = "its copies share state"
            if _trace(task, second, 1, meddler=first) == fresh:
                reason = ""
    else:
        task.envs.append(Adapted(task.simulator))
        if _trace(task, task.envs[-1], 2) == fresh:
            reason = "every copy would repeat the same episodes, whatever its seed"
    return reason


def _trace(task: Task, env: Adapted, seed: int, meddler: Adapted | None = None) -> list[Any]:
    """A few steps of fixed actions, with another copy stepping in between if one is given."""
    rng, actions, trace = generator(Purpose.PROBE), task.actions, []

    def act(on: Adapted, preferences: Array) -> tuple[Any, Any, Any]:
        mask = actions.mask_rows(on.mask()) if task.reading.masked else None
        return on.step(actions.values(actions.rows(actions.choose(preferences, mask)))[0])

    env.reset(seed)
    if meddler:
        meddler.reset(SEED_LIMIT - 1)
    for step in range(min(6, task.reading.limit)):
        preferences = rng.uniform(-1, 1, (1, actions.outputs))
        if meddler and any(act(meddler, -preferences)[1:]):
            meddler = None
        env.strays.reseed(100 * seed + step)
        reward, terminated, truncated = act(env, preferences)
        trace.append((task.inputs.observations.flatten(env.observation).tobytes(), repr(reward)))
        if terminated or truncated:
            break
    return trace


def _with_costs(reading: Reading, walks: _Walks, build_seconds: float, seconds: float) -> Reading:
    step = walks.step_seconds
    waits = not reading.single and step > 5e-4 and walks.busy_share < 0.25
    # Each lane must get through an episode within a slice of training, and be cheap enough to build.
    steppable = MOST_THREADS if waits else seconds / 40 / (step * reading.length)
    buildable = seconds / 20 / max(build_seconds, 1e-9)
    lanes = MOST_LANES if step < 2e-4 else steppable
    lanes = int(max(1, min(reading.most_lanes, lanes, buildable)))
    batched = max(step * walks.busy_share, step / min(lanes, 32)) if waits else step
    reading = replace(reading, start_seconds=build_seconds, step_seconds=step, batched_step_seconds=batched)
    return replace(reading, waits=waits, most_lanes=lanes)


def _with_vector(simulator: Simulator, reading: Reading, timed: bool) -> Reading:
    """The reading with the simulator's own vector form in use, if that works as the plain one does."""
    trial = Task(simulator, replace(reading, vector=True))
    try:
        seconds = _batched_step_seconds(trial, 32)
    except Exception:
        return reading
    finally:
        trial.close()
    return replace(trial.reading, batched_step_seconds=seconds if timed else 0.0)


def _batched_step_seconds(task: Task, lanes: int, steps: int = 6) -> float:
    rng = generator(Purpose.PROBE)
    stream, started = Stream(task, lanes, rng, Deadline()), now()
    for _ in range(steps):
        stream.step(task.actions.choose_uniformly(rng, lanes, stream.mask))
    return (now() - started) / (lanes * steps)
