"""Pins, ranges, users' own agents, and what "auto" enters."""

import json
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
from probe_tasks import MatchTheSign

import autodo
from autodo.agents import CMAES, PPO, REGISTRY, Choice, LogUniform, OnPolicyAgent, Uniform, named_agents, tuned
from autodo.clock import now
from autodo.problems.probe import probe
from autodo.search.auto import AutoStrategy
from autodo.search.journal import Journal
from autodo.search.ledger import Ledger, adjusted_mean, one_a_pipeline_first
from autodo.search.schedule import Costs, Schedule
from autodo.search.simulated.portfolio import portfolio
from autodo.search.strategy import Field
from autodo.search.trials import Order, Outcome, Trial

UNTIMED = {"time_limit": None, "workers": 1}


def trials_of(result):
    return [row for row in result.leaderboard.to_dicts() if row["status"] != "baseline"]


def test_every_trial_keeps_to_pins_and_ranges():
    class Brief(CMAES):
        stride = 200

    agent = Brief(members=6, sigma=Uniform(3, 4), width=Choice(2, 3))
    result = autodo.fit(MatchTheSign, agents=[agent], max_trials=6, **UNTIMED)
    settings = [json.loads(row["settings"]) for row in trials_of(result)]
    assert len({it["sigma"] for it in settings}) > 1
    assert all(it["members"] == 6 and 3 <= it["sigma"] <= 4 and it["width"] in (2, 3) for it in settings)


def test_an_agent_of_the_users_own_is_searched():
    @dataclass(frozen=True, kw_only=True)
    class Penalised(OnPolicyAgent):
        stride = 2048
        rollout: int = tuned(128)
        penalty: float = tuned(1.0, LogUniform(0.1, 10))

        def objective(self, log_ratio, advantages):
            return log_ratio * advantages - self.penalty * log_ratio**2

    result = autodo.fit(MatchTheSign, agents=[Penalised], max_trials=1, **UNTIMED)
    assert (result.policy.about["agent"], result.score.mean, result.verdict) == ("penalised", 1, "improves")


def test_naming_an_incompatible_agent_is_an_error():
    with pytest.raises(autodo.InputError, match=r"sac cannot learn this problem.*bounded quantities"):
        autodo.fit(MatchTheSign, agents=["sac"], max_trials=1, **UNTIMED)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: "ppq", "not an agent"),
        (lambda: PPO(gama=0.9), "no setting 'gama'"),
        (lambda: PPO(gamma=1.5), "gamma must be a number from 0 to 1"),
        (lambda: PPO(width=Uniform(8, 64)), "width must be a whole number"),
        (lambda: PPO(activation="sine"), "'tanh' or 'relu'"),
        (lambda: PPO(learning_rate=LogUniform(0, 1)), "above 0"),
    ],
)
def test_a_bad_setting_is_named(build, message):
    with pytest.raises(autodo.InputError, match=message):
        named_agents([build()])


def test_a_slow_simulator_starts_with_agents_that_reuse_steps():
    fast, agents = probe(autodo.Simulator(MatchTheSign), None).reading, named_agents(REGISTRY)
    slow = replace(fast, batched_step_seconds=0.005)

    def updates_a_step(reading):
        return np.mean([settings.get("replay_ratio", 0) for _, settings in portfolio(agents, reading)[:4]])

    assert updates_a_step(slow) > 3 * updates_a_step(fast)
    assert {name for name, _ in portfolio(agents, fast)} == set(REGISTRY)


def test_the_luck_of_a_few_shared_episodes_is_taken_out():
    yardstick = np.array([10.0, 12, 0, 2])
    assert adjusted_mean(yardstick[:2] - 1, yardstick) == yardstick.mean() - 1
    assert adjusted_mean(np.array([3.0, 3.0]), yardstick) == 3


def test_a_lucky_short_score_does_not_take_the_lead():
    ledger = Ledger(Journal(None))
    for merits in ([10.0, 12, 0, 2], [9.5, 11]):
        ledger.begin(trial := ledger.new_trial("ppo", {}, 0, "tpe"), Order())
        ledger.record(trial, Outcome(np.array(merits), 0.0, b"policy"))
    assert [trial.id for trial in ledger.ranked()] == [0, 1]
    assert [trial.score for trial in Ledger(ledger.journal).ranked()] == [trial.score for trial in ledger.ranked()]


def test_the_top_policies_come_from_distinct_pipelines():
    trials = [Trial(at, agent, seed=seed) for at, (agent, seed) in enumerate([("a", 0), ("a", 0), ("b", 0), ("a", 1)])]
    assert [trial.id for trial in one_a_pipeline_first(trials)] == [0, 2, 3, 1]


def test_dear_steps_get_more_passes_and_long_episodes_a_longer_sight_unless_pinned():
    cheap = probe(autodo.Simulator(MatchTheSign), None).reading
    dear = replace(cheap, batched_step_seconds=6e-5, horizon=None, limit=1000)

    def first(agent, reading):
        settings = portfolio(named_agents(agent), reading)[0][1]
        return settings["epochs"], settings["gamma"]

    assert (first(PPO(), cheap), first(PPO(), dear)) == ((4, 0.99), (8, 0.995))
    assert first(PPO(epochs=3, gamma=0.5), dear) == (3, 0.5)


def finalists(curves, workers, late=()):
    ledger, agents = Ledger(Journal(None)), named_agents(PPO())
    ledger.record_baseline(Trial(-1, "random", origin="random"), Outcome(np.full(8, -10.0), -10.0, b"policy"))
    for scores in curves:
        trial = ledger.new_trial("ppo", agents["ppo"].settings(), 0, "portfolio")
        for score in scores:
            ledger.begin(trial, Order())
            ledger.record(trial, Outcome(np.full(8, score), score, b"policy", b"checkpoint", steps=10))
    course = SimpleNamespace(portfolio=lambda field: [], blooms_late=lambda trial: trial.id in late)
    strategy = AutoStrategy(Field(ledger, agents, course, Schedule(60, now(), Costs()), workers, len(curves), 0))
    chosen = []
    while asked := strategy.ask():
        ledger.begin(*asked)
        chosen.append(asked[0].id)
    return chosen


def test_a_trial_that_has_fallen_from_a_lucky_score_is_no_finalist():
    assert finalists([[9.0, -5.0], [1.0, 2.0]], workers=1) == [1]


def test_a_late_bloomer_is_a_finalist_while_it_beats_random_actions():
    assert finalists([[9.0], [8.0], [1.0]], workers=2) == [0, 1]
    assert finalists([[9.0], [8.0], [1.0]], workers=2, late=[2]) == [0, 2]
    assert finalists([[9.0], [8.0], [-11.0]], workers=2, late=[2]) == [0, 1]
