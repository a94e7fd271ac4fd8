"""How much of a perishable product to order each morning, learnt from a history of demand.

    python examples/perishable.py                          # generated demand
    python examples/perishable.py sales.csv --column lamb  # yours: a row a day, with a column `date`

The policy learns on the earlier dates and is judged on the later ones, against the usual rule: order up to a
quantile of that weekday's demand. Test episodes are overlapping stretches of the later dates, so the interval says
how the two would have compared in that period. Another period may differ by more.
"""

import argparse
from datetime import date, timedelta

import gymnasium
import numpy as np
import polars as pl
from gymnasium import spaces

import autodo

PRICE, COST = 5.0, 2.0
DAYS = 28
WEEKS_RECALLED = 6


class Shop(gymnasium.Env):
    """What is ordered arrives before opening and keeps for two days. The older stock is sold first."""

    replays_history = True

    def __init__(self, demand, weekdays, first, last, most):
        self.demand, self.weekdays, self.first, self.last = demand, weekdays, first, last
        amount = spaces.Box(0, np.inf, ())
        self.observation_space = spaces.Dict(stock=amount, usual_for_weekday=amount, mean_of_last_week=amount)
        self.action_space = spaces.Box(0, most, (), np.int64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.stock = int(self.np_random.integers(self.first, self.last - 2 * DAYS)), 0
        return self._known_in_the_morning()

    def step(self, action):
        order, demand = int(action), self.demand[self.day]
        sold = min(demand, self.stock + order)
        self.stock, self.day = min(order, self.stock + order - sold), self.day + 1
        observation, info = self._known_in_the_morning()
        return observation, PRICE * sold - COST * order, False, self.day == self.last - 1, info

    def _known_in_the_morning(self):
        past = self.demand[self.day - 7 * WEEKS_RECALLED : self.day]
        observation = {
            "stock": self.stock,
            "usual_for_weekday": sum(past[::7]) / WEEKS_RECALLED,
            "mean_of_last_week": sum(past[-7:]) / 7,
        }
        return observation, {"weekday": self.weekdays[self.day]}


def weekday_quantile_rule(demand, weekdays, quantile):
    levels = {day: np.quantile(demand[weekdays == day], quantile) for day in set(weekdays)}
    return lambda observation, info: max(0, levels[info["weekday"]] - observation["stock"])


def generated_history(days=900):
    """Busy weekends, and a level that drifts."""
    rng = np.random.default_rng(0)
    level = 30 * (1 + 0.3 * np.sin(np.arange(days) / 45))
    by_weekday = np.resize([0.8, 0.8, 0.9, 1.0, 1.3, 1.6, 0.6], days)
    dates = [date(2024, 1, 1) + timedelta(day) for day in range(days)]
    return pl.DataFrame({"date": dates, "demand": rng.poisson(level * by_weekday * rng.gamma(30, 1 / 30, days))})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("history", nargs="?", help="a CSV file")
    parser.add_argument("--column", default="demand")
    parser.add_argument("--time-limit", type=float, default=60)
    parser.add_argument("--out", default="runs/perishable")
    options = parser.parse_args()

    history = pl.read_csv(options.history, try_parse_dates=True) if options.history else generated_history()
    history = history.sort("date")
    demand, weekdays = history[options.column].to_numpy(), history["date"].dt.weekday().to_numpy()
    split = int(0.7 * len(demand))

    def shop(first, last):
        arguments = {"demand": demand.tolist(), "weekdays": weekdays.tolist(), "most": int(demand[:split].max())}
        return autodo.Simulator(Shop, max_episode_steps=DAYS, first=first, last=last, **arguments)

    earlier, later = shop(7 * WEEKS_RECALLED, split), shop(split, len(demand))
    # The rule is entered at several quantiles, and the best on the earlier dates is the one to beat.
    rules = {
        f"weekday {quantile:.0%} quantile": weekday_quantile_rule(demand[:split], weekdays[:split], quantile)
        for quantile in (0.8, 0.9, 0.95, 0.98)
    }
    result = autodo.fit(earlier, test=later, baselines=rules, time_limit=options.time_limit, out=options.out)

    print(f"Profit over {DAYS} days: {result.score}")
    print(f"With the {result.baseline.name}: {result.baseline.estimate}")
    print(*result.reasons)
    morning = {"stock": 4, "usual_for_weekday": demand.mean(), "mean_of_last_week": demand.mean()}
    print(f"On an ordinary day with 4 in stock, order {result.policy.act(morning)}.")
    print(f"The report is {result.out / 'report.html'}")


if __name__ == "__main__":
    main()
