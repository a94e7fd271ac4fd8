"""How often verdicts and intervals on tiny logs are right, by family of problem.

python benchmarks/trust.py [--logs 30] [--resumes 5] [--processes 2] [--full]
"""

import argparse
import os
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import numpy as np
from harness import header, row

import autodo
from autodo.search.pool import WORKER_ENVIRONMENT

sys.path.append(str(Path(__file__).parents[1] / "tests" / "offline"))
from inline import in_this_process
from known_logs import FAMILIES, KINDS

TRIALS = 3


def one_log(case):
    """Whether it said "improves" at once, whether it ever did, and whether the first interval held the truth."""
    family, kind, seed, resumes = case
    problem = family(kind, seed)
    log, verdicts = problem.log(), []
    with tempfile.TemporaryDirectory() as folder, in_this_process(), patch("autodo.search.run._Run._explain"):
        for call in range(1 + resumes):
            result = autodo.fit(log, time_limit=None, max_trials=TRIALS + call, workers=1, seed=call, out=folder)
            verdicts.append(result.verdict == "improves")
            if not call:
                covered = result.score.low <= problem.worth(result.policy) <= result.score.high
    return verdicts[0], any(verdicts), covered, resumes > 0


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--logs", type=int, default=30, help="of each family and kind; a third as many long histories")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--resumes", type=int, default=5)
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--full", action="store_true", help="resume every log with no gain, and not a third")
    given = parser.parse_args()
    os.environ.update(WORKER_ENVIRONMENT)
    seeds = {family: range(given.logs if family.episodes > 1 else given.logs // 3) for family in FAMILIES}
    cases = [
        (family, kind, given.first_seed + seed, given.resumes * (kind != "poor") * (given.full or seed % 3 == 0))
        for family, kind in product(FAMILIES, KINDS)
        for seed in seeds[family]
    ]
    found = defaultdict(list)
    with ProcessPoolExecutor(given.processes, get_context("spawn")) as pool:
        for (family, kind, *_), outcome in zip(cases, pool.map(one_log, cases)):
            print(family.__name__, kind, *outcome, file=sys.stderr, flush=True)
            for name in (family.__name__, "All"):
                found[name, kind == "poor"].append(outcome)
    header(
        "Family",
        "False gains (at most 8%)",
        "Among those resumed",
        f"After {given.resumes} resumes",
        "True gains (80%)",
        "Covered (90%)",
    )
    for name in (*(family.__name__ for family in FAMILIES), "All"):
        nothing, gain = np.array(found[name, False]), np.array(found[name, True])
        resumed = nothing[nothing[:, 3]]
        columns = nothing[:, 0], resumed[:, 0], resumed[:, 1], gain[:, 0], np.r_[nothing[:, 2], gain[:, 2]]
        row(name, *(f"{column.sum()} of {len(column)}" for column in columns))


if __name__ == "__main__":
    main()
