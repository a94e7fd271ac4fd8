"""Explanations of policies whose rule is known."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest
from gymnasium import spaces
from made_policies import CHOICE, STATE, table_policy, table_rows
from random_policies import random_policy
from shortcuts import quick_fit
from simulators import Sign

from autodo.policy.bodies import Dense
from autodo.policy.files import policy_from_bytes
from autodo.policy.inputs import Scaling
from autodo.search.course import Sample
from autodo.search.explaining.jobs import Describe
from autodo.search.explaining.terms import terms_of
from autodo.search.explaining.tree import distil
from autodo.search.host import Host
from autodo.search.simulated.course import SimulatorCourse


@dataclass
class Recorded:
    situations: np.ndarray
    actions: np.ndarray

    def sample(self, host, policy, deadline):
        return Sample(self.situations, None, self.actions, np.zeros(len(self.actions)), 5)


def described(policy, situations, practice=None, seconds=math.inf):
    actions = policy.decide(situations, None, np.random.default_rng(0)) if practice is None else practice
    job = Describe(Recorded(situations, actions), policy.to_bytes(), practice is not None, seconds, 600)
    found, tree = Host().run(job)
    return found, tree and policy_from_bytes(tree)


@pytest.fixture
def worn():
    """A policy that swaps when the wear is over 0.5, and situations for it."""
    policy = table_policy([CHOICE | {"labels": ["run", "swap"]}])
    inputs = policy.inputs
    weights = np.zeros((inputs.features, 2), "f4")
    weights[0, 1] = 1
    scaling = Scaling(np.zeros(inputs.numbers), np.ones(inputs.numbers))
    policy = replace(policy, scaling=scaling, body=Dense([(weights, np.float32([0.505, 0]))]))
    return policy, inputs.begin(inputs.observations.flatten_batch(table_rows(2000)))


def test_a_threshold_is_found_and_told_in_the_users_words(worn):
    found, tree = described(*worn)
    assert found["importance"] == [("wear %", 1.0)]
    rules = [(rule["when"], rule["then"]) for rule in found["rules"]]
    assert rules == [(["wear % ≤ 0.5"], "do = run"), (["wear % > 0.5"], "do = swap")]
    (response,) = found["responses"]
    assert response["series"] == {"do = swap": [float(value > 0.505) for value in response["values"]]}
    row = table_rows(1).row(0, named=True)
    assert [tree.act(row | {"wear %": wear}) for wear in (-1e9, 0.5, 0.501, 1e9)] == ["run", "run", "swap", "swap"]


def test_departures_are_where_practice_differs(worn):
    policy, situations = worn
    found, _ = described(policy, situations, practice=(situations[:, :1] > 1.5) * 1.0)
    between = (situations[:, 0] > 0.5) & (situations[:, 0] <= 1.5)
    assert found["departures"]["share"] == pytest.approx(between.mean())
    first = {"when": ["0.5 < wear % ≤ 1.5"], "share": between.mean(), "practice": "do = run", "policy": "do = swap"}
    assert found["departures"]["groups"][0] == first


def test_rules_name_labels_weekdays_blanks_and_steps():
    policy = table_policy(horizon=20)
    inputs, rows, steps = policy.inputs, table_rows(3000), np.arange(3000) % 20
    situations = inputs.begin(inputs.observations.flatten_batch(rows), steps)
    for holds, words in (
        (rows["site"] == "Köln", "site is Köln"),
        (rows["seen"].dt.weekday() == 6, "seen (weekday) is Saturday"),
        (rows["age"].is_null(), "age (missing) is true"),
        (steps > 12, "step number > 12"),
    ):
        taken = np.asarray(holds.fill_null(False) if hasattr(holds, "fill_null") else holds)[:, None] * 2.0
        tree, simple = distil(policy, terms_of(inputs), situations, taken)
        assert [tree.nodes[at].conditions for at in tree.leaves()][1:] == [[words]]
        assert (simple.decide(situations, None, None) == taken).all()


def test_the_tree_of_a_random_policy_keeps_its_rare_action():
    policy = table_policy(state=STATE[:1], mode="sampled")
    policy = replace(policy, body=Dense([(np.zeros((1, 3), "f4"), np.log([0.97, 0.03, 1e-9]))]))
    situations = policy.inputs.begin(np.random.default_rng(0).normal(size=(200, 1)))
    found, tree = described(policy, situations)
    assert found["importance"] == [] and "=fix" in found["rules"][0]["then"]
    assert (tree.decide(np.tile(situations, (20, 1)), None, np.random.default_rng(1)) == 1).mean() == pytest.approx(
        0.03, abs=0.012
    )


def test_the_tree_of_a_random_policy_does_not_learn_its_luck():
    policy = table_policy(state=STATE[:1], mode="sampled")
    policy = replace(policy, body=Dense([(np.float32([[0, 0.05, 0]]), np.log([0.9, 0.1, 1e-9]))]))
    found, _ = described(policy, policy.inputs.begin(np.random.default_rng(0).normal(size=(200, 1))))
    assert len(found["rules"]) == 1


def test_a_policy_with_history_and_very_many_inputs_is_explained():
    policy = random_policy(spaces.Box(-1, 1, (300,)), spaces.Box(-1, 1, (9,)), horizon=4, history=2)
    situations = np.random.default_rng(0).uniform(0, 1, (300, policy.inputs.numbers + 1)).round(1)
    found, tree = described(policy, situations)
    assert len(found["responses"]) == 4 and found["example"] is None and tree.inputs.history == 2


def test_what_time_does_not_allow_is_left_out(worn):
    found, tree = described(*worn, seconds=-1)
    assert tree is None and "importance" not in found


class Broken:
    def sample(self, host, policy, deadline):
        raise RuntimeError("the bench collapsed")


def test_a_failed_explanation_costs_nothing_else(monkeypatch, tmp_path):
    monkeypatch.setattr(SimulatorCourse, "bench", lambda self, field: Broken())
    result = quick_fit(Sign, out=tmp_path)
    assert result.verdict == "improves" and result.tree is None
    assert "the bench collapsed" in (tmp_path / "report.html").read_text()
