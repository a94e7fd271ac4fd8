"""Model-based pipelines beside model-free ones: python benchmarks/models.py [CASE ...] [--seeds 0 1] [--workers 2]

Every policy is scored outside the call, on 1,000 fresh episodes. Exits with 1 if a floor is missed or a cap passed.
"""

import argparse
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import gymnasium
import logs
from harness import afresh, header, returns_of, row, with_error

import autodo
from autodo.policy.files import policy_from_bytes
from autodo.search.folder import JOURNAL
from autodo.search.journal import Journal

# The simulator, max_steps (None for the noisy-order log), seconds, floor and aim.
CASES = {
    "pendulum": ("Pendulum-v1", 10_000, 300, -200, -155),
    "inventory": (logs.INVENTORY, 30_000, 300, 450, 515),
    "log": (logs.INVENTORY, None, 120, 460, 510),
}


def best_model_based(result):
    """By the search's own score, which knows nothing of the true return."""
    best = next(trial for trial in result.trials if "model" in trial.details)
    with closing(Journal(result.out / JOURNAL)) as journal:
        return policy_from_bytes(journal.blob(best.id, "policy")), best.details["estimate"]


def measure(case, models, seed, workers):
    """The true returns that the floor applies to, whether the cap held, and a remark."""
    name, steps, seconds, *_ = CASES[case]
    true_returns = partial(returns_of, make_env=partial(gymnasium.make, name))
    with tempfile.TemporaryDirectory() as folder:
        options = {
            "time_limit": seconds,
            "models": models,
            "seed": seed,
            "workers": workers,
            "out": Path(folder, "run"),
        }
        result = autodo.fit(name if steps else logs.noisy_orders(seed=seed), max_steps=steps, **options)
        shipped = true_returns(result.policy)
        remark = f"{result.verdict}; ships {result.policy.about['agent']}, reported as {result.score}"
        if steps:
            spent = result.summary["real_steps"]
            return shipped, spent <= steps, f"{remark}; {spent:,} real steps"
        if models == "none":
            return shipped, True, remark
        policy, estimate = best_model_based(result)
        remark += f" and truly {with_error(shipped)}; the best model-based was estimated at {estimate:.4g}"
        return true_returns(policy), True, remark


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--only", choices=["model-based", "model-free"])
    arguments, failed = parser.parse_args(), False
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    header("Case", "Seed", "Pipelines", "True return", "Floor", "Aim", "The call")
    for case in arguments.cases or CASES:
        floor, aim = CASES[case][-2:]
        for seed in arguments.seeds:
            for label, models in {"model-based": None, "model-free": "none"}.items():
                if arguments.only in (None, label):
                    returns, within_cap, remark = afresh(measure, case, models, seed, arguments.workers)
                    row(case, seed, label, with_error(returns), floor, aim, remark)
                    failed |= not within_cap or (models is None and returns.mean() < floor)
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
