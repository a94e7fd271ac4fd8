"""What policies fitted on logs really earn: python benchmarks/offline.py CASE [CASE ...]

The simulator is used to write the log and to score the result, never to choose it.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import logs
import numpy as np
import polars as pl
import psutil
from harness import afresh, header, row
from logs import INVENTORY, true_return
from scipy.stats import spearmanr

import autodo
from autodo.search import Nested

TICTACTOE = Path(__file__).parents[2] / "shared" / "data" / "real" / "tictactoe.csv.gz"
# What 60 s in the simulator reaches; docs/benchmarks.md has the method.
ONLINE = {"CartPole-v1": 500.0, "Pendulum-v1": -143.8}
PAPERS_AGENTS = ["bc", "cql", "bear", "awac", "crr", "td3", "td3bc", "plas"]
COLUMNS = ("Log", "Logged", "Verdict", "Agent", "Estimate", "True", "Floor", "Seconds")


def fitted(log, seconds, **options):
    started = time.monotonic()
    result = autodo.fit(log, time_limit=seconds, **options)
    if "--verbose" in sys.argv:
        with pl.Config(tbl_rows=25, tbl_cols=20, tbl_width_chars=250, fmt_str_lengths=20):
            print(result.leaderboard.drop("settings", "seed", "episodes", "return_to_cut").head(25), result.reasons)
    return result, f"{time.monotonic() - started:.1f}"


def report(name, log, problem, floor, seconds=120):
    (result, took), logged = fitted(log, seconds), log.records.returns().mean()
    truth = true_return(result.policy, problem, 10_000 if problem == INVENTORY else 1000)
    agent = result.policy.about["agent"]
    row(name, f"{logged:.1f}", result.verdict, agent, result.score, f"{truth:.1f}", f"{floor:.1f}", took)


def expert(given):
    header(*COLUMNS)
    worth = true_return(logs.expert(), INVENTORY, 10_000)
    for epsilon in given.epsilons:
        afresh(report, f"Expert ({worth:.1f}), epsilon {epsilon}", logs.expert_log(epsilon), INVENTORY, 0.99 * worth)


def noisy(given):
    header(*COLUMNS)
    afresh(report, "Noisy orders", logs.noisy_orders(), INVENTORY, 440)


def half_trained(given):
    header(*COLUMNS)
    for problem, log in (("CartPole-v1", logs.half_trained_cartpole()), ("Pendulum-v1", logs.half_trained_pendulum())):
        logged = log.records.returns().mean()
        afresh(report, problem, log, problem, logged + 0.7 * (ONLINE[problem] - logged))


def tictactoe(given):
    header("Games", "Verdict", "Estimate", "Illegal moves in logged states", "Seconds")
    log, states = autodo.Log.read(TICTACTOE), pl.read_csv(TICTACTOE).select("State").unique()
    result, took = fitted(log, 60)
    moves = result.policy.act_batch(states)
    illegal = sum(board[int(move[1]) - 1] != "." for board, move in zip(states["State"], moves))
    row(log.summary["episodes"], result.verdict, result.score, f"{illegal} of {len(states)}", took)


def large(given):
    """Memory is the peak of the summed proportional set sizes, which counts what is shared once."""
    header("Rows", "Columns", "Verdict", "Seconds for the command (limit 60)", "Peak GB (limit 4)")
    rng, count = np.random.default_rng(0), 3_000_000
    table = {f"x{at}": rng.standard_normal(count, np.float32) for at in range(30)}
    action = rng.integers(3, size=count)
    table |= {"episode": np.arange(count) // 20, "step": np.arange(count) % 20, "action": action}
    table["reward"] = (action - 1) * table["x0"] + rng.standard_normal(count, np.float32)
    with tempfile.TemporaryDirectory() as folder:
        pl.DataFrame(table).write_csv(path := Path(folder, "log.csv"), float_precision=4)
        options = ["--time-limit", "60", "--out", f"{folder}/run", "--json"]
        started, peak, done = time.monotonic(), [0], threading.Event()
        command = psutil.Popen([sys.executable, "-m", "autodo", "fit", path, *options], stdout=subprocess.PIPE)

        def watch():
            while not done.wait(0.25):
                try:
                    family = [command, *command.children(recursive=True)]
                    peak.append(sum(process.memory_full_info().pss for process in family))
                except psutil.Error:
                    continue

        threading.Thread(target=watch, daemon=True).start()
        verdict = json.loads(command.communicate()[0])["verdict"]
        done.set()
    row(count, len(table), verdict, f"{time.monotonic() - started:.1f}", f"{max(peak) / 1e9:.2f}")


def paper(given):
    """LDS over the paper's agents with TPE inside, on one split."""
    header("Agent", "Estimate", "Cautious score", "Unsupported", "True")
    search = Nested("lds", "tpe", seeds=1, iterations=given.iterations, steps=3000)
    options = {"search": search, "agents": PAPERS_AGENTS, "top_k": len(PAPERS_AGENTS) + 1, "models": "none"}
    result, _ = fitted(logs.expert_log(0.1), None, max_trials=given.iterations * len(PAPERS_AGENTS), **options)
    trials, figures = {trial.id: trial for trial in result.trials}, {}
    for policy in result.policies:
        if (trial := trials.get(policy.about["trial"])) and trial.agent not in figures:
            details, truth = trial.details, true_return(policy, INVENTORY)
            figures[trial.agent] = details["estimate"], trial.score, truth
            row(
                trial.agent,
                f"{details['estimate']:.1f}",
                f"{trial.score:.1f}",
                f"{details['unsupported']:.0%}",
                f"{truth:.1f}",
            )
    correlations = spearmanr(np.array(list(figures.values()))).statistic[2]
    row("Rank correlation with the truth", f"{correlations[0]:.2f}", f"{correlations[1]:.2f}", "", "")


CASES = {case.__name__: case for case in (expert, noisy, half_trained, tictactoe, large, paper)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--epsilons", type=float, nargs="+", default=[0.01, 0.05, 0.1, 0.2, 0.3])
    parser.add_argument("--iterations", type=int, default=4, help="trials an agent, for `paper`")
    parser.add_argument("--verbose", action="store_true")
    arguments = parser.parse_args()
    for case in arguments.cases:
        CASES[case](arguments)
