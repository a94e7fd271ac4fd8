"""`fit` on a prior against greedy and tuned BEB, paired on fresh MDPs. Needs quiet cores.

python benchmarks/bayes_fit.py [GC GDL Grid Offers Mine UGC UGDL UGrid] [--seconds 60] [--seeds 1] [--cold]

A prior whose name starts with U is searched as it is, and scored on the distribution named without the U.
"""

import argparse
import os
import tempfile
import time
from unittest.mock import patch

from harness import FIRST_SEED, header, row, with_error

import autodo
from autodo.agents import bayes
from autodo.evaluation.bayes import returns_on

MDPS = 10_000
BETAS = (0.03, 0.1, 0.25, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 8.0, 16.0)


def compare(name, seconds, seed, cold):
    prior, truth = autodo.Prior.named(name), autodo.Prior.named(name.removeprefix("U"))
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, {"NUMBA_CACHE_DIR": cache} if cold else {}):
        started = time.monotonic()
        result = autodo.fit(prior, time_limit=seconds, seed=seed)
        took = time.monotonic() - started
    beta = max(BETAS, key=lambda it: autodo.evaluate(bayes.BEB(beta=it).policy(prior), prior, MDPS // 2).mean)
    policies = result.policy, bayes.EGreedy().policy(prior), bayes.BEB(beta=beta).policy(prior)
    ours, greedy, beb = (returns_on(truth, policy, MDPS, FIRST_SEED) for policy in policies)
    rival = max(greedy, beb, key=lambda returns: returns.mean())
    scores = with_error(ours), with_error(greedy), f"{with_error(beb)} (beta {beta:g})"
    gain = f"{with_error(ours - rival)} ({ours.mean() / rival.mean() - 1:+.1%})"
    row(name, seed, *scores, gain, result.policy.about["agent"], result.summary["trials"], f"{took:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["GC", "GDL", "Grid", "Offers", "Mine"])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--cold", action="store_true", help="give each fit an empty cache of compiled kernels")
    options = parser.parse_args()
    header("Prior", "Seed", "fit", "Greedy", "Tuned BEB", "Gain over the better", "Winner", "Trials", "Seconds")
    # Loaded now, so that this process keeps the usual cache.
    autodo.evaluate(bayes.BEB().policy("GC"), autodo.Prior.named("GC"), 1)
    for name in options.names:
        for seed in range(options.seeds):
            compare(name, options.seconds, seed, options.cold)
