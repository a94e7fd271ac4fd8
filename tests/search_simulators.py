"""A tiny simulator, and an agent that keeps a diary of its trainings and can make any of them go wrong."""

import ctypes
import json
import os
import resource
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box

import autodo
from autodo.agents import CMAES, Choice, tuned
from autodo.search import Nested

PATIENCE = 120


def wait_until(condition):
    end = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.02)
    return value


def _raise():
    raise RuntimeError("the boiler burst")


def _segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def _hang():
    """In C code that holds the interpreter's lock, so that no Python thread can run."""
    ctypes.PyDLL(None).sleep(10 * PATIENCE)


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def _die_leaving_a_fork():
    if not os.fork():
        _hang()
    _die()


def _hang_with_a_child():
    subprocess.Popen(["sleep", str(10 * PATIENCE)])
    _hang()


FAULTS = {
    "raise": _raise,
    "exit": lambda: sys.exit("the boiler burst"),
    "segfault": _segfault,
    "hang": _hang,
    "die": _die,
    "fork": _die_leaving_a_fork,
    "child": _hang_with_a_child,
}


class Dial(gymnasium.Env):
    """Three times, set a dial to `gain` times the reading."""

    observation_space = Box(-1, 1, (1,))
    action_space = Box(-2, 2, (1,))
    next_fault = None

    def __init__(self, gain=1.0):
        self.gain = gain

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._read(), {}

    def step(self, action):
        fault, Dial.next_fault = Dial.next_fault, None
        if fault:
            FAULTS[fault]()
        reward = -(float(action[0] - self.gain * self.reading[0]) ** 2)
        self.steps += 1
        return self._read(), reward, self.steps == 3, False, {}

    def _read(self):
        self.reading = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.reading


@dataclass(frozen=True, kw_only=True)
class Small(CMAES):
    stride: ClassVar[int] = 120

    width: int = 4
    depth: int = 0
    activation: str = "tanh"
    members: int = 4
    episodes: int = 1


@dataclass(frozen=True, kw_only=True)
class Scripted(Small):
    """`tag` is its only setting, so under `IN_TURN` a trial's tag is its id."""

    sigma: float = 0.5
    tag: int = tuned(0, Choice(*range(2000)))
    diary: str = ""

    def population(self, mean, seed):
        fault, population = Diary(self.diary).begin(self.tag), super().population(mean, seed)
        if fault == "diverge":
            population.ask = lambda: np.full((self.members, len(mean)), np.nan)
        elif fault == "hold":
            wait_until(Path(self.diary, "release").exists)
        else:
            Dial.next_fault = fault
        return population


IN_TURN = Nested(seeds=1, iterations=None, steps=120, episodes=8)


class Diary:
    """Files that a test and its workers share: what should go wrong, and which trainings began where."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)

    def script(self, faults):
        """`faults` gives, for a tag, what befalls each attempt at it."""
        (self.folder / "script").write_text(json.dumps(faults))

    def begin(self, tag):
        script = self.folder / "script"
        faults = json.loads(script.read_text()).get(str(tag), []) if script.exists() else []
        attempt = self.tags().count(tag)
        with (self.folder / "entries").open("a") as entries:
            entries.write(json.dumps({"tag": tag, "pid": os.getpid(), "node": os.environ.get("TEST_NODE")}) + "\n")
        return faults[attempt] if attempt < len(faults) else None

    def release(self):
        (self.folder / "release").touch()

    def entries(self):
        file = self.folder / "entries"
        return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []

    def tags(self):
        return [entry["tag"] for entry in self.entries()]


def scripted_fit(folder, problem=Dial, **options):
    """A search without a clock whose run and diary lie in `folder`."""
    agent = Scripted(diary=str(Path(folder, "diary")))
    defaults = {"time_limit": None, "search": IN_TURN, "agents": [agent], "workers": 1, "out": Path(folder, "run")}
    return autodo.fit(problem, **defaults | options)


def trial_rows(result):
    """The leaderboard without its baselines, by trial id."""
    return {row["trial"]: row for row in result.leaderboard.to_dicts() if row["trial"] is not None}
