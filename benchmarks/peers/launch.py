"""Installs each peer in an environment of its own, and runs it there, a process to a core."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Queue

import numpy as np

from autodo.search.pool import WORKER_ENVIRONMENT

REPOSITORY = Path(__file__).parents[2]
HOME = Path(os.environ.get("PEERS_HOME", REPOSITORY / ".peers"))
SEARCH, SEARCH_SECONDS = "SB3 with Optuna", 600
# One `pip install` a line. Torch comes first so that nothing else chooses its build.
PACKAGES = {
    "sb3": ["torch==2.13.0", "stable-baselines3==2.9.2 rl_zoo3==2.9.2 sbx-rl==0.28.0 optuna box2d minigrid"],
    "rejax": ["rejax==0.1.3 gymnax==0.0.9"],
    # d3rlpy pins a Gymnasium that is too old for the simulator that scores it. Learning from a log uses neither.
    "d3rlpy": ["torch==2.13.0", "d3rlpy==2.8.1", "gymnasium>=1.1"],
}
_free_cores = Queue()
for _core in sorted(os.sched_getaffinity(0))[:2]:
    _free_cores.put(_core)


def python_of(peer):
    python, finished = HOME / peer / "bin" / "python", HOME / peer / "installed"
    if not finished.exists():
        subprocess.run([sys.executable, "-m", "venv", HOME / peer], check=True)
        for packages in PACKAGES[peer]:
            subprocess.run([python, "-m", "pip", "install", "-q", *packages.split()], check=True)
        finished.touch()
    return python


def run(python, script, *arguments):
    """What the script prints last, as JSON."""
    core, path = _free_cores.get(), f"{REPOSITORY / 'benchmarks'}:{REPOSITORY / 'src'}"
    environment = os.environ | WORKER_ENVIRONMENT | {"PYTHONPATH": path, "JAX_ENABLE_COMPILATION_CACHE": "false"}
    command = ["taskset", "-c", str(core), python, "-m", f"peers.{script}", *map(str, arguments)]
    try:
        with tempfile.TemporaryDirectory() as folder:
            return json.loads(subprocess.check_output(command, env=environment, cwd=folder).splitlines()[-1])
    finally:
        _free_cores.put(core)


def _side_by_side(peer, script, arguments_by_name):
    python = python_of(peer)
    with ThreadPoolExecutor(2) as threads:
        curves = threads.map(lambda arguments: run(python, script, *arguments), arguments_by_name.values())
        return dict(zip(arguments_by_name, curves))


def searched(task):
    """The two processes share a study. At each moment its answer is the policy with the best validation score."""
    with tempfile.TemporaryDirectory() as folder:
        both = {seed: ("search", task, seed, SEARCH_SECONDS, f"{folder}/study") for seed in (0, 1)}
        points = [point for curve in _side_by_side("sb3", "sb3_run", both).values() for point in curve]
    curve = []
    for point in sorted(points, key=lambda point: point["seconds"]):
        if not curve or point["validation"] > curve[-1]["validation"]:
            curve.append(point)
    for point in curve[:-1]:
        del point["settings"]
    return {SEARCH: curve}


def tuned(task, found):
    libraries = {"SB3, tuned": "stable_baselines3", "SBX, tuned": "sbx"}
    runs = {name: ("tuned", task, library, json.dumps(found)) for name, library in libraries.items()}
    return _side_by_side("sb3", "sb3_run", runs)


def rejax():
    return _side_by_side("rejax", "rejax_run", {f"Rejax {name.upper()}, tuned": (name,) for name in ("ppo", "sac")})


def d3rlpy(log):
    records = log.records
    with tempfile.TemporaryDirectory() as folder:
        np.savez(
            source := f"{folder}/log.npz",
            # The peer has no clock of its own, so the step number joins its observation.
            observations=records.situations(np.arange(len(records))).astype(np.float32),
            actions=records.actions.astype(np.float32),
            rewards=records.rewards,
            terminals=records.terminated,
        )
        agents = {f"d3rlpy {name}": (name, source) for name in ("BC", "IQL", "CRR", "TD3PlusBC")}
        return _side_by_side("d3rlpy", "d3rlpy_run", agents)
