"""Wall seconds for every feature, on a usual input and on ten times that: python benchmarks/features.py [FEATURE ...]

Each figure is a whole process, so start-up and imports count. `fit` has a limit of 10 s, which it should just keep.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from harness import header, row

import autodo

INVENTORY = "autodo/InvManagement-v1"
# By name: the input's usual size, a call of the library, and the command. {n} is 1 or 10.
FEATURES = {
    "fit a simulator": (
        "20 inputs",
        "fit(Simulator('autodo/LostSales-v0', lead_time=20 * {n}), time_limit=10, out='sim{n}')",
        "fit autodo/LostSales-v0 --arg lead_time=2{zero}0 --time-limit 10 --out sim{n}c",
    ),
    "read a CSV": ("50,000 rows", "Log.read('log{n}.csv')", None),
    "read an xlsx": ("5,000 rows", "Log.read('log{n}.xlsx')", None),
    "fit a log": (
        "50,000 rows",
        "fit('log{n}.csv', time_limit=10, out='log{n}')",
        "fit log{n}.csv --time-limit 10 --out log{n}c",
    ),
    "fit a prior": (
        "30 states",
        "fit(Prior.read('prior{n}.csv'), time_limit=10, out='prior{n}')",
        "fit prior{n}.csv --time-limit 10 --out prior{n}c",
    ),
    "evaluate in a simulator": (
        "1,000 episodes",
        f"evaluate(envs.EchelonBaseStock(), '{INVENTORY}', 1000 * {{n}})",
        f"evaluate autodo.envs:EchelonBaseStock {INVENTORY} --episodes 1{{zero}}000",
    ),
    "evaluate on a log": ("50,000 rows", "evaluate('log{n}', 'log{n}.csv')", "evaluate log{n} log{n}.csv"),
    "evaluate on a prior": (
        "30 states",
        "evaluate('prior{n}', Prior.read('prior{n}.csv'), 100)",
        "evaluate prior{n} prior{n}.csv --episodes 100",
    ),
    "collect": (
        "1,000 episodes",
        f"collect(envs.EchelonBaseStock(), '{INVENTORY}', 1000 * {{n}}).save('saved.csv')",
        f"collect autodo.envs:EchelonBaseStock {INVENTORY} --episodes 1{{zero}}000 --out collected{{n}}.csv",
    ),
    "act on a table": (
        "50,000 rows",
        "import polars; load_policy('log{n}').act_batch(polars.read_csv('log{n}.csv'), step=0)",
        "act log{n} log{n}.csv --out advised{n}.csv",
    ),
    "export": ("20 inputs", "load_policy('sim{n}').export_onnx('policy.onnx')", "export sim{n}"),
    "report": ("20 inputs", "load_run('sim{n}').report('page.html')", "report sim{n}"),
    "what_if": ("50,000 rows", "what_if(Log.read('log{n}.csv'), time_limit=5)", None),
    "benchmark": (
        "100 MDPs",
        "benchmark('GC', agents=['beb'], mdps=100 * {n})",
        "benchmark GC --agent beb --mdps 1{zero}00 --out contest{n}",
    ),
}


def queue_log(episodes, rng):
    """Ten shifts an episode, in which a queue is served by one to three people."""
    shifts, queue = [], rng.poisson(5, episodes)
    for step in range(10):
        staff, weather = rng.integers(1, 4, episodes), rng.choice(["dry", "wet"], episodes)
        seen = {"episode": np.arange(episodes), "step": step, "queue": queue, "weather": weather}
        seen |= {f"gauge {at}": rng.normal(size=episodes).round(3) for at in range(5)}
        queue = np.maximum(queue + rng.poisson(3 + (weather == "wet")) - 2 * staff, 0)
        shifts.append(pl.DataFrame(seen | {"action": staff, "cost": 3 * staff + queue}))
    return pl.concat(shifts).sort("episode", "step")


def ring_prior(states, rng):
    state, action, jump = np.indices((states, 3, 3)).reshape(3, -1)
    cells = {"state": state, "action": action, "next state": (state + action + jump) % states}
    return pl.DataFrame(cells | {"count": 1.0, "reward": rng.random(len(state))})


def seconds(folder, *arguments):
    started = time.monotonic()
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return f"{time.monotonic() - started:.1f}"


def main(folder):
    rng = np.random.default_rng(0)
    for n in (1, 10):
        queue_log(5000 * n, rng).write_csv(folder / f"log{n}.csv")
        queue_log(500 * n, rng).write_excel(folder / f"log{n}.xlsx")
        ring_prior(30 * n, rng).write_csv(folder / f"prior{n}.csv")
    # Kernels are compiled once on a machine.
    seconds(folder, "-m", "autodo", "fit", "GC", "--time-limit", "none", "--max-trials", "1")
    header("Feature", "Usual input", "Library", "Ten times", "Command", "Ten times")
    sizes = [{"n": 1, "zero": ""}, {"n": 10, "zero": "0"}]
    for name, (usual, call, command) in FEATURES.items():
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            used = [it for it in ("envs", *autodo.__all__) if f"{it}(" in call or f"{it}." in call]
            code = f"from autodo import {', '.join(used)}; {call}"
            cells = [seconds(folder, "-c", code.format(**size)) for size in sizes]
            cells += [command and seconds(folder, "-m", "autodo", *command.format(**size).split()) for size in sizes]
            row(name, usual, *(cell or "" for cell in cells))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
