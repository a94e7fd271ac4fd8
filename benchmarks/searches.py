"""The searches, compared: python benchmarks/searches.py paper|equal-time|scaling [--full]"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
from harness import afresh, header, returns_of, row, with_error

import autodo
import autodo.envs
from autodo.agents import DQN, PPO, SAC
from autodo.search import Nested

# Marinescu et al., Tables 1 (LDS) and 2 (LDS with Hyperopt): the top three pipelines.
PUBLISHED = {
    "CartPole-v1": {"lds": "500, 500, 500", "tpe": "500, 500, 500"},
    "Acrobot-v1": {"lds": "-82, -82, -88", "tpe": "-79, -80, -88"},
    "autodo/InvManagement-v1": {"lds": "417, 404, 354", "tpe": "494, 484, 465"},
}
ITERATIONS = {"CartPole-v1": 4, "Acrobot-v1": 8, "autodo/InvManagement-v1": 40}
EQUAL_TIME_TASKS = ("autodo/InvManagement-v1", "Acrobot-v1", "Pendulum-v1", "MountainCarContinuous-v0")
EQUAL_SECONDS = 30


def by_the_paper(task, inner, full):
    replay = (SAC if "Inv" in task else DQN)(**{} if full else {"replay_ratio": 0.1})
    iterations = (None if inner == "lds" else 100) if full else ITERATIONS[task]
    plan = Nested("lds", inner, seeds=10 if full else 2, iterations=iterations, steps=50_000, episodes=100)
    agents = ["ppo", "a2c", replay]
    started = time.monotonic()
    result = autodo.fit(task, time_limit=None, max_trials=10_000, search=plan, agents=agents)
    seconds = time.monotonic() - started
    scores = [returns_of(policy, partial(gymnasium.make, task)).mean() for policy in result.policies]
    agents = [policy.about["agent"] for policy in result.policies]
    return ", ".join(f"{score:.1f}" for score in scores), ", ".join(agents), result.summary["trials"], f"{seconds:.0f}"


def paper(full):
    header("Task", "Inner search", "Published", "Ours", "Agents", "Trials", "Seconds")
    for task, tables in reversed(PUBLISHED.items()):
        for inner, published in tables.items():
            row(task, inner, published, *afresh(by_the_paper, task, inner, full))


def in_equal_time(task, search, seed):
    result = autodo.fit(task, time_limit=EQUAL_SECONDS, search=search, seed=seed)
    return with_error(returns_of(result.policy, partial(gymnasium.make, task)))


def equal_time(full):
    searches = ("auto", "random", "lds-bo")
    header("Task", "Seed", *searches)
    for task in EQUAL_TIME_TASKS:
        for seed in range(3 if full else 1):
            row(task, seed, *(afresh(in_equal_time, task, search, seed) for search in searches))


def steps_trained(workers):
    """Every setting is pinned, so that a step is the same work in both runs."""
    agent = PPO(**PPO().settings())
    result = autodo.fit("autodo/InvManagement-v1", time_limit=40, agents=[agent], workers=workers)
    return result.leaderboard.filter(result.leaderboard["status"] != "baseline")["steps"].sum()


def driver_milliseconds(search, trials=5000, measured=500):
    """The real driver and journal over workers that answer at once, timed over the last trials."""
    from autodo.problems.probe import probe
    from autodo.search.auto import AutoStrategy
    from autodo.search.course import Call
    from autodo.search.driver import Driver
    from autodo.search.journal import Journal
    from autodo.search.ledger import Ledger
    from autodo.search.nested import NestedStrategy
    from autodo.search.pool import Reply
    from autodo.search.schedule import Schedule
    from autodo.search.simulated.course import simulator_course
    from autodo.search.strategy import Field
    from autodo.search.trials import Outcome

    rng, marks = np.random.default_rng(0), {}

    class InstantPool:
        size = capacity = 16
        submitted = answered = 0

        def submit(self, job, timeout):
            self.submitted += 1
            return self.submitted

        def collect(self, seconds):
            self.answered += 1
            marks.setdefault(len(ledger.trials), time.monotonic())
            merits = rng.normal(rng.normal(), 1, 128)
            return Reply(self.answered, Outcome(merits, 0.0, rng.bytes(30_000), rng.bytes(120_000), 1000, 1.0))

    reading = probe(autodo.Simulator("CartPole-v1"), None).reading
    with tempfile.TemporaryDirectory(dir=".") as folder:
        journal = Journal(Path(folder, "journal.sqlite"))
        journal.note(seed=0)
        ledger, course = Ledger(journal), simulator_course("CartPole-v1", None, None, {}, None, None)
        course._probe = lambda call, role: reading
        schedule = Schedule(None, 0, course.read(Call(journal, ledger, InstantPool, None, np.inf, 0, None)))
        field = Field(ledger, course.agents(), course, schedule, InstantPool.size, trials, 0)
        plan = None if search == "auto" else Nested("random", search, seeds=1000, iterations=40)
        Driver(field, InstantPool(), lambda: None).search(NestedStrategy(plan, field) if plan else AutoStrategy(field))
    since = min(count for count in marks if count >= trials - measured)
    return 1000 * (marks[trials] - marks[since]) / (trials - since)


def scaling(full):
    header("Measure", "Figure", "Floor")
    one, two = (afresh(steps_trained, workers) for workers in (1, 2))
    row("Steps trained by two workers over one", f"{two / one:.2f}", "1.8")
    for search in ("auto", "lds", "tpe") if full else ("auto", "lds"):
        row(f"Driver ms a trial at 5,000 trials, {search}", f"{afresh(driver_milliseconds, search):.1f}", "under 20")


if __name__ == "__main__":
    parts = {"paper": paper, "equal-time": equal_time, "scaling": scaling}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--full", action="store_true", help="the paper's ten seeds; three seeds at equal time")
    options = parser.parse_args()
    parts[options.part](options.full)
