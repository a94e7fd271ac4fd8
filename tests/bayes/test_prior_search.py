import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from bayes_cases import TRYING_ONCE, detour, gamble
from typer.testing import CliRunner

import autodo
from autodo import InputError, Prior
from autodo.agents import bayes
from autodo.cli import app
from autodo.search.priors.jobs import Validation

UNTIMED = {"time_limit": None, "workers": 1}


class TryOnce:
    """The optimal rule for the gamble."""

    def reset(self):
        self.lost = False

    def observe(self, state, action, next_state):
        self.lost |= state == next_state

    def __call__(self, state):
        return "safe" if self.lost else "risky"


def test_fit_learns_to_explore_and_its_folder_goes_on(tmp_path):
    options = {"agents": ["oppscs", "beb"], "out": tmp_path, **UNTIMED}
    result = autodo.fit(gamble(), max_trials=2, **options)
    assert result.verdict == "improves" and result.baseline.name in ("greedy", "constant")
    assert result.score.low - 0.1 < TRYING_ONCE < result.score.high + 0.1
    assert result.policy.act("poor") == "risky" and result.policy.about["formula"] in result.reasons[-1]
    baselines = dict(result.leaderboard.filter(status="baseline").select("agent", "score").iter_rows())
    assert baselines["greedy"] == baselines["constant"] == pytest.approx(10, abs=0.01) and "random" in baselines
    assert autodo.load_run(tmp_path).score == result.score

    again = autodo.fit(gamble(), max_trials=3, **options)
    assert again.summary["trials"] == 3 and again.score != result.score
    with pytest.raises(InputError, match="different problem"):
        autodo.fit(gamble(start="rich"), max_trials=3, **options)


def test_a_rule_that_cannot_be_beaten_is_kept():
    result = autodo.fit(gamble(horizon=30), max_trials=1, agents="egreedy", baselines={"mine": TryOnce()}, **UNTIMED)
    assert result.verdict == "keep_current" and result.baseline.name == "mine"


@pytest.mark.parametrize("search", ["lds", "lds-bo", "random"])
def test_every_searcher_works(search):
    result = autodo.fit(detour(), max_trials=3, search=search, agents=["beb", bayes.OPPSDS(tries=50)], **UNTIMED)
    assert result.summary["trials"] == 3 and result.score.mean == pytest.approx(4 / 0.36, abs=0.01)


def test_the_final_score_comes_from_the_test_distribution():
    prior = gamble()
    counts = prior.counts
    counts[0, 1] = 0, 1
    lucky = Prior(counts, prior.rewards, discount=0.9)
    result = autodo.fit(prior, test=lucky, max_trials=1, agents=bayes.BEB(beta=0.5), **UNTIMED)
    assert result.score.mean == pytest.approx(22.5, abs=0.01) and result.leaderboard["score"].max() < 16


def test_an_agent_over_the_decision_time_does_not_ship():
    slow = bayes.BAMCP(simulations=100_000, depth=50, exploration=1.0, strength=1.0)
    result = autodo.fit(gamble(), decision_time=0.002, max_trials=2, agents=[slow, bayes.BEB(beta=0.5)], **UNTIMED)
    (refused,) = result.leaderboard.filter(agent="bamcp").to_dicts()
    assert refused["status"] == "failed" and "decision_time is 0.002" in refused["error"]
    assert result.policy.about["agent"] == "beb"


def test_a_few_lucky_tries_do_not_take_the_lead():
    rival = np.random.default_rng(0).normal(size=1000)
    validation = Validation(0, 1.0, rival, None, None, np.inf)
    assert (validation.merits(rival[:5] + 3) - rival[:5]).mean() < 0
    assert (validation.merits(rival[:50] + np.tile([2.2, -2], 25)) - rival[:50]).mean() < 0
    assert (validation.merits(rival[:50] + np.tile([1.2, 1], 25)) - rival[:50]).mean() > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agents": "ppo"}, "not an agent for a prior"),
        ({"decision_time": 0}, "decision_time must be"),
        ({"max_steps": 100}, "does not apply to a prior"),
        ({"test": "GC"}, "They must match"),
        ({"test": Prior(gamble().counts, gamble().rewards)}, "discount"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        autodo.fit(gamble(), **options)


def test_a_rule_with_an_unknown_action_is_named():
    with pytest.raises(InputError, match=r"'<lambda>' gave an action.*'wait' is not known"):
        autodo.evaluate(lambda state: "wait", gamble())
    assert autodo.evaluate(lambda state, step: step % 2 == 0, detour(), 2).mean == pytest.approx(4 / 0.36, abs=0.01)


def test_the_command_fits_and_evaluates_a_table(tmp_path):
    rows = "state,action,next_state,count,reward\nhome,stay,home,1,1\nhome,go,away,1,0\n"
    (table := tmp_path / "prior.csv").write_text(rows + "away,stay,away,1,0\naway,go,home,1,5\n")
    shared = [str(table), "--discount", "0.8", "--json"]
    options = ["--time-limit=none", "--max-trials=1", "--agent=beb", "--workers=1", "--decision-time=0.1", "--out"]
    fitted = CliRunner().invoke(app, ["fit", *shared, *options, str(tmp_path / "run")], catch_exceptions=False)
    assert json.loads(fitted.stdout)["summary"]["kind"] == "prior"
    scored = CliRunner().invoke(app, ["evaluate", str(tmp_path / "run"), *shared], catch_exceptions=False)
    assert json.loads(scored.stdout)["mean"] == pytest.approx(4 / 0.36, abs=0.01)


def test_the_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "one_try.py"))
    result = example["main"](max_trials=1, **UNTIMED)
    assert result.verdict == "improves" and autodo.load_policy("supplier.autodo").observed == 24
