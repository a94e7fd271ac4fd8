import json

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from model_cases import BRIEF, LENGTH, Shop, Tank, counted_fit, random_log

import autodo
from autodo.problems.allowance import Allowance, OutOfSteps
from autodo.search import Nested
from autodo.search.logged import log_course
from autodo.search.modelled.choice import model_choice
from autodo.search.modelled.shelf import FitModel
from autodo.search.modelled.what_if import what_if


def trials(result):
    return result.leaderboard.filter(result.leaderboard["trial"].is_not_null())


@pytest.fixture
def fitted(monkeypatch):
    """The key of each model, as often as it is fitted."""
    keys, deliver = [], FitModel.deliver
    monkeypatch.setattr(FitModel, "deliver", lambda job, *rest: (keys.append(job.key), deliver(job, *rest)))
    return keys


def test_scarce_steps_go_to_shared_models_and_an_honest_test(tmp_path, fitted):
    options = {"max_steps": 1500, "models": "linear", "workers": 2, "out": tmp_path / "run"}
    result, steps = counted_fit(tmp_path, baselines={"half": lambda level: [0.5]}, **options)
    assert 1400 < steps == result.summary["real_steps"] <= 1500
    assert sorted(fitted) == ["judge", "linear"]
    assert set(trials(result)["model"]) == {"linear"}
    assert trials(result)["steps"].min() >= 1500
    assert trials(result)["real_score"].count() == 3
    assert (result.verdict, result.baseline.name) == ("improves", "half")
    assert result.gain.mean == pytest.approx(5, abs=0.5)
    assert all(it["one_step_error"] < 0.3 for it in result.summary["models"])
    assert "Learnt models" in (tmp_path / "run" / "report.html").read_text()
    assert autodo.evaluate(result.policy, what_if(tmp_path / "run"), 200).mean == pytest.approx(10, abs=1)
    with pytest.raises(autodo.InputError, match="no forest model, only: linear"):
        what_if(tmp_path / "run", "forest")


@pytest.mark.parametrize("search", ["auto", "lds"])
def test_the_cap_holds_without_models(tmp_path, search):
    options = {"max_steps": 6000, "models": "none", "max_trials": 50, "workers": 2, "search": search}
    result, steps = counted_fit(tmp_path, test=autodo.Simulator(Tank, tally=str(tmp_path / "tally")), **options)
    assert 5000 < steps <= result.summary["real_steps"] <= 6000
    assert "models" not in result.summary
    assert result.summary["test_episodes"] >= 50
    assert result.score.mean > 5


def test_the_cap_holds_when_workers_are_lost(tmp_path):
    result, steps = counted_fit(tmp_path, fatal=(20, 1800, 2200), max_steps=8000, models="none", max_trials=50)
    assert 2200 < steps < result.summary["real_steps"] <= 8000
    assert result.summary["test_episodes"] >= 10


def test_too_few_test_episodes_earn_no_verdict(tmp_path):
    result, steps = counted_fit(tmp_path, max_steps=150, models="none")
    assert steps <= 150
    assert result.verdict == "cannot_tell"
    assert "max_steps=150" in result.reasons[0]


def test_a_log_seeds_the_model_and_the_nested_search_varies_it(tmp_path, fitted):
    models = [{"transition": "linear", "reward": ["linear", "gp"]}, random_log(Tank, 100)]
    search = Nested("lds", "random", seeds=1, steps=800)
    result, steps = counted_fit(tmp_path, max_steps=400, models=models, search=search, max_trials=6)
    assert steps <= 400
    assert set(trials(result)["model"]) == {"linear", "linear/gp"}
    assert sorted(fitted) == ["gp", "judge", "linear"]
    assert all(it["rows"] > 100 * LENGTH for it in result.summary["models"])


def test_a_logs_models_are_fitted_once_a_split(fitted):
    search = Nested("lds", "random", seeds=2, iterations=2, steps=3000, first={"seed": 0})
    options = {"models": "linear", "agents": [BRIEF], "search": search, "time_limit": None, "max_trials": 4}
    result = autodo.fit(random_log(Tank, 280), workers=1, **options)
    assert sorted(fitted) == ["linear 0", "linear 1"]
    assert trials(result)["estimate"].count() == 4
    assert {json.loads(it)["transition_model"] for it in trials(result)["settings"]} == {"linear"}
    assert autodo.evaluate(result.policies[-1], Tank, 200).mean > 3
    for quality in result.summary["models"]:
        assert quality["practice_in_model"] == pytest.approx(quality["practice_logged"], abs=2)


def test_models_narrows_or_forces_the_field_for_a_log():
    def field(models, agents=None):
        return set(log_course(random_log(Tank, 5), None, agents, {}, models, None).brought.agents)

    assert field(None) - field("none") == {"ppo+model"}
    assert field("gp", "sac") == {"sac+model"}
    assert field(["gp", "none"], ["iql", "ppo", "td3"]) == {"iql", "td3", "ppo+model", "td3+model"}


def test_a_pair_pins_both_roles():
    assert model_choice("Gaussian process/random_forest")[:2] == (("gp",), ("forest",))
    assert model_choice(["gp", "linear"])[:2] == (("gp", "linear"),) * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"max_steps": it}, "max_steps must be a whole number") for it in (0, 99, 1e4, "many", True)),
        *(({"models": it}, "not a kind of model") for it in ("oracle", 3, "gp/", "a/b/c", {"reward": []})),
        ({"models": []}, "models is empty"),
        ({"models": {"next": "gp"}}, "'transition' and 'reward'"),
    ],
)
def test_bad_values_are_refused(options, message):
    with pytest.raises(autodo.InputError, match=message):
        autodo.fit(Tank, **options)


class Masked(Tank):
    action_space = Discrete(2)

    def action_masks(self):
        return np.ones(2, bool)

    def step(self, action):
        return super().step([action])


@pytest.mark.parametrize(
    ("problem", "options", "message"),
    [
        ("Pendulum-v1", {"max_steps": 500}, "too few .* at least 830"),
        (Masked, {"models": "gp"}, "which actions are allowed"),
        (Tank, {"models": random_log(Shop, 2, max_episode_steps=3)}, "cannot seed the model"),
    ],
)
def test_what_cannot_work_is_refused_with_its_reason(problem, options, message):
    with pytest.raises(autodo.InputError, match=message):
        autodo.fit(problem, workers=1, time_limit=None, max_trials=1, **options)


@pytest.mark.parametrize(("kept", "allowed"), [(-3, 5), (2, 3), (9, 0)])
def test_putting_steps_by_never_adds_any(kept, allowed):
    steps, taken = Allowance(), []
    steps.left = 5
    step = steps.counted(taken.append)
    with steps.keeping(kept), pytest.raises(OutOfSteps):
        for action in range(20):
            step(action)
    assert (len(taken), steps.left) == (allowed, 5 - allowed)
