"""CPU time of the Bayesian agents against the C++ library BBRL, formula counts, and a large sparse prior.

python benchmarks/bayes_speed.py [decisions] [pulls] [formulas] [large] [compile]
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc

import numpy as np
from harness import header, row
from scipy import sparse

import autodo
from autodo.agents import bayes
from autodo.clock import Deadline
from autodo.evaluation.bayes import Arena
from autodo.search.priors.jobs import decision_seconds
from autodo.tabular.formulas import distinct_formulas

NAMES = ("GC", "GDL", "Grid")
# BBRL's microseconds a decision on each, with 250 steps a try, resets and the environment included.
DECISIONS = {
    "e-Greedy": (bayes.EGreedy(), (19, 11, 109)),
    "BEB, beta 2.5": (bayes.BEB(beta=2.5), (20, 30, 477)),
    "A formula of all three Q-values": (bayes.Formula(formula="X0 X1 ADD2 X2 ADD2"), (87, 60, 947)),
    "BAMCP, K 500, D 15": (bayes.BAMCP(simulations=500, depth=15), (1900, 4000, 54_000)),
    "BAMCP, K 2500, D 15": (bayes.BAMCP(simulations=2500, depth=15), (9900, 20_000, 274_000)),
    "BFS3, K 500, C 5, D 15": (bayes.BFS3(simulations=500, branching=5, depth=15), (8700, 5400, 38_000)),
}
PULL_MICROSECONDS = (11_700, 8100, 96_000)


def arena_for(name):
    return Arena.of(autodo.Prior.named(name, horizon=250))


def against(ours, theirs):
    return f"{ours:.3g} µs, {theirs / ours:.0f} times faster"


def microseconds_a_decision(agent, arena, seconds=0.7):
    player = arena.player(agent.strategy(bayes.Study.of(arena, 0)))
    player.play(0, 0, 1, 1, False, Deadline())
    started, tries = time.process_time(), 0
    while time.process_time() - started < seconds:
        tries += len(player.play(0, tries, 1 + tries // 2, arena.horizon, False, Deadline()))
    return (time.process_time() - started) / (tries * arena.horizon) * 1e6


def decisions():
    header("Agent", *NAMES)
    for title, (agent, theirs) in DECISIONS.items():
        row(title, *(against(microseconds_a_decision(agent, arena_for(name)), it) for name, it in zip(NAMES, theirs)))
    row("BEB through act and observe", *(f"{decision_seconds(bayes.BEB().policy(it)) * 1e6:.3g} µs" for it in NAMES))


class WholeTries(bayes.Study):
    """Training usually stops a try at step 90. BBRL does not."""

    steps = 250


def pulls(count=5000):
    header("OPPS-DS, 43 formulas", *NAMES)
    for title, kind in (("A pull of 250 steps", WholeTries), ("A pull as trained, 90 steps", bayes.Study)):
        cells = []
        for name, theirs in zip(NAMES, PULL_MICROSECONDS):
            study = kind.of(arena_for(name), 0)
            bayes.OPPSDS(tries=1).strategy(study)
            started = time.process_time()
            bayes.OPPSDS(tries=count).strategy(study)
            cells.append(against((time.process_time() - started) / count * 1e6, theirs))
        row(title, *cells)


def formulas():
    header("Size", "Formulas", "Published", "CPU seconds")
    for size, published in zip(range(2, 7), (12, 43, 226, 1210, 7407)):
        started = time.process_time()
        row(size, len(distinct_formulas.__wrapped__(size)), published, f"{time.process_time() - started:.2f}")


def large(actions=4, width=3):
    header("States", "Entries", "Peak memory", "BEB a decision", "Random", "BEB")
    rng = np.random.default_rng(0)
    autodo.evaluate(bayes.BEB().policy("GC"), autodo.Prior.named("GC"), 1)
    for states in (1000, 4000):
        cells = np.indices((states, actions, width)).reshape(3, -1)
        cells[2] = rng.integers(states, size=cells.shape[1])
        counts = sparse.coo_array((np.ones(cells.shape[1]), tuple(cells)), (states, actions, states))
        tracemalloc.start()
        prior = autodo.Prior(counts, rng.random((states, actions)) ** 4)
        scores = [
            autodo.evaluate(agent.policy(prior), prior, 20).mean for agent in (bayes.Random(), bayes.BEB(beta=0.1))
        ]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        each = microseconds_a_decision(bayes.BEB(beta=0.1), Arena.of(prior))
        row(states, len(prior.model.counts.keys), f"{peak / 1e6:.1f} MB", f"{each:.0f} µs", *np.round(scores, 1))


def compiling():
    code = (
        "import time, autodo, autodo.api; from autodo.agents.bayes import BEB; started = time.process_time(); "
        "autodo.evaluate(BEB().policy('GC'), autodo.Prior.named('GC'), 1); print(time.process_time() - started)"
    )
    header("Numba's cache", "CPU seconds to the first try")
    with tempfile.TemporaryDirectory() as cache:
        for title in ("empty", "filled"):
            printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": cache})
            row(title, f"{float(printed):.1f}")


if __name__ == "__main__":
    parts = {"decisions": decisions, "pulls": pulls, "formulas": formulas, "large": large, "compile": compiling}
    for part in sys.argv[1:] or parts:
        parts[part]()
        print()
