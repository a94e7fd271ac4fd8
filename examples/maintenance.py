"""When to service a machine, learnt from a spreadsheet of what was done each week and what it cost.

    python examples/maintenance.py             # a generated log
    python examples/maintenance.py weeks.xlsx  # yours, with the column names used in `main`

No simulator is needed, but the log must hold some variety: here the crews do not all service at the same wear.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

import autodo

SERVICE, BREAKDOWN = 300, 2500


def generated_log(machines=400, weeks=52):
    """Crews service late, so breakdowns cost more than they need to."""
    rng, rows = np.random.default_rng(0), []
    for machine in range(machines):
        duty, wear = rng.choice(["light", "heavy"]), rng.uniform(0, 4)
        for week in range(1, weeks + 1):
            serviced = rng.random() < 0.03 + 0.6 / (1 + np.exp(8 - wear))
            broke = not serviced and rng.random() < 0.6 / (1 + np.exp(1.2 * (7 - wear)))
            cost = SERVICE * serviced + BREAKDOWN * broke + 8 * wear
            rows.append((f"M{machine:03}", week, duty, round(wear, 1), "service" if serviced else "run", round(cost)))
            wear = (0 if serviced or broke else wear) + rng.gamma(4, 0.2 if duty == "heavy" else 0.1)
    return pl.DataFrame(rows, ["machine", "week", "duty", "vibration", "decision", "cost"], orient="row")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", nargs="?", help="an xlsx, CSV or Parquet file")
    parser.add_argument("--time-limit", type=float, default=60)
    parser.add_argument("--out", type=Path, default="runs/maintenance")
    options = parser.parse_args()

    log = autodo.Log.read(
        options.log or generated_log(),
        state=["duty", "vibration"],
        action="decision",
        cost="cost",
        episode="machine",
        time="week",
    )
    result = autodo.fit(log, time_limit=options.time_limit, out=options.out)

    print(f"Verdict: {result.verdict}.", *result.reasons)
    today = pl.DataFrame({"duty": ["light", "light", "heavy", "heavy"], "vibration": [1.0, 6.0, 1.0, 6.0]})
    print(today.with_columns(advice=pl.Series(result.policy.act_batch(today).tolist())))
    print(f"The report is {result.out / 'report.html'}")


if __name__ == "__main__":
    main()
