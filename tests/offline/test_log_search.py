"""From a log to advice."""

import json
import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from known_logs import Labels, Levels, Offers
from log_shortcuts import assessor_of, fit_log, table
from shortcuts import python

import autodo
from autodo.agents import TD3
from autodo.clock import Deadline
from autodo.evaluation.offline.assessor import Assessment
from autodo.evaluation.offline.fqe import Valued
from autodo.search.logged.sharing import shared
from autodo.search.logged.verdict import Hearing, verdict_of

TICTACTOE = Path(__file__).parents[3] / "shared" / "data" / "real" / "tictactoe.csv.gz"


@pytest.mark.parametrize("family", [Labels, Offers, Levels])
def test_a_large_gain_is_found_and_is_real(family):
    log = (problem := family("poor")).log()
    result = fit_log(log, max_trials=2)
    assert result.verdict == "improves"
    assert result.baseline.name == "current practice"
    assert problem.worth(result.policy) > log.records.returns().mean() + result.gain.low
    assert result.score.low < problem.worth(result.policy) < result.score.high


def test_gains_are_seldom_claimed_where_there_are_none_and_the_advice_is_to_imitate():
    results = [fit_log(Labels(kind, seed).log(), max_trials=3) for kind in ("idle", "optimal") for seed in range(15)]
    withheld = [result for result in results if result.verdict != "improves"]
    assert len(withheld) >= 27
    assert {result.policy.about["agent"] for result in withheld} == {"imitation"}
    assert all("times as much data" in " ".join(it.reasons) for it in withheld if it.verdict == "cannot_tell")


@pytest.mark.parametrize("search", ["lds", "lds-bo", "random"])
def test_every_searcher_works_and_varies_the_split(search):
    result = fit_log(Labels("poor").log(), search=search, agents=["fqi"], max_trials=30)
    assert result.verdict == "improves"
    trials = result.leaderboard.filter(pl.col("trial").is_not_null())
    assert trials.group_by("seed").agg(pl.col("estimate").max())["estimate"].n_unique() > 1


def test_each_new_winner_spends_the_error_budget_and_the_same_one_does_not(tmp_path):
    log = Labels("poor", 3).log()
    first = fit_log(log, agents=[autodo.agents.FQI(gamma=0.0, caution=50.0)], out=tmp_path)
    assert fit_log(log, agents=["fqi"], out=tmp_path).gain == first.gain
    later = fit_log(log, agents=["fqi"], max_trials=4, seed=5, out=tmp_path)
    assert later.policy.about["trial"] != first.policy.about["trial"]
    assert any("look 2" in reason for reason in later.reasons)
    assert later.baseline == first.baseline
    with pytest.raises(autodo.InputError, match="different problem"):
        fit_log(Labels("poor", 4).log(), out=tmp_path)


def test_continuing_without_a_clock_does_not_multiply_the_training(tmp_path):
    log = Labels("poor").log()
    results = [fit_log(log, agents=["bc"], max_trials=trials, out=tmp_path) for trials in (1, 2, 3)]
    first, _, last = (result.leaderboard["steps"].sum() for result in results)
    assert last < 5 * first


def test_a_shipped_baseline_does_not_crowd_an_agent_out_of_the_top():
    search = autodo.search.Nested("lds", "random", seeds=1, iterations=2, steps=16)
    result = fit_log(Labels("optimal").log(), search=search, agents=["fqi", "iql"], max_trials=4, top_k=3)
    assert sorted(policy.about["agent"] for policy in result.policies) == ["fqi", "imitation", "iql"]


def test_a_candidate_far_from_anything_logged_is_not_recommended():
    # The reward grows with the amount, but each state saw only a narrow band of amounts.
    rng = np.random.default_rng(0)
    amounts = (x := rng.uniform(-1, 1, 1500)) + rng.normal(0, 0.05, 1500)
    result = fit_log(
        autodo.Log.read(table(1500, 1, x=x, action=amounts, reward=amounts - x), state="x"),
        agents=[TD3()],
        models="none",
    )
    reckless = result.leaderboard.filter(agent="td3").row(0, named=True)
    assert reckless["unsupported"] > 0.5
    assert result.policy.about["agent"] == "imitation"
    assert result.policy.act({"x": -0.5}) == pytest.approx(-0.5, abs=0.1)


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [({}, "beats"), ({"unsupported": 0.5}, "strays"), ({"lost": 0.5}, "strays"), ({"miscalibrated": 4}, "their check")],
)
def test_a_flaw_withholds_the_verdict_whatever_the_estimate(flaw, reason):
    logged, flaw = np.random.default_rng(0).normal(size=100), dict(flaw)
    practice, calibration = (Assessment(Valued(logged + shift)) for shift in (0, flaw.pop("miscalibrated", 0)))
    winner = Assessment(Valued(logged + 5), **flaw)
    verdict = verdict_of(Hearing(winner, practice, practice, None, calibration, None, look=1))
    assert verdict == ("improves" if reason == "beats" else "cannot_tell")
    assert reason in verdict.reasons[0]


def repairs(months=15_000):
    rng, wear, rows = np.random.default_rng(0), 0.0, []
    for _ in range(months):
        repair = rng.random() < 0.04 * min(wear / 100, 1.5) ** 2
        rows.append((wear, "repair" if repair else "run", rng.normal() - 20.0 * repair - wear / 100))
        wear = rng.uniform(0, 2) + wear * (not repair)
    return pl.DataFrame(rows, ["wear", "action", "reward"], orient="row").with_row_index("month")


def test_a_rare_repair_is_imitated_and_an_earlier_one_is_supported():
    rows = repairs()
    assessor = assessor_of(autodo.Log.read(rows, time="month"))
    logged = (rows["action"] == "repair").mean()
    assert logged < 0.02
    (imitation,) = assessor.practice.imitations()
    assert (imitation.act_batch(rows) == "repair").mean() == pytest.approx(logged, rel=0.3)
    assert assessor.assess("", imitation, Deadline()).imitates
    assert not assessor.assess("", lambda seen: "run", Deadline()).imitates
    assert not assessor.assess("", lambda seen: "repair" if seen["wear"] > 50 else "run", Deadline()).is_guess
    assert assessor.assess("", lambda seen: "repair", Deadline()).is_guess


def test_a_rule_that_beats_the_search_is_the_baseline_to_keep():
    problem = Labels("poor")
    problem.episodes = 1000

    def best(seen, step):
        return "xyz"[problem.best[step]["abcd".index(seen["region"])]]

    result = fit_log(problem.log(), agents=["bc"], baselines={"ours": best})
    assert (result.verdict, result.baseline.name) == ("keep_current", "ours")
    assert "your rule 'ours'" in result.reasons[0]


def test_a_test_log_gives_the_final_score():
    later = Labels("poor").table().with_columns(pl.col("reward") + 10)
    result = fit_log(Labels("poor").log(), test=later)
    assert result.summary["test_episodes"] == 200
    assert result.baseline.estimate.mean == pytest.approx(later["reward"].sum() / 200)
    assert result.score.mean > 50


def test_a_policy_is_not_judged_on_the_episodes_it_was_fitted_to():
    result = fit_log(log := Labels("poor").log())
    assert autodo.evaluate(result.policy, log) == pytest.approx(result.score)


@pytest.mark.parametrize("lengths", [[3, 7, 20], [1] * 12, [3, 7, 20] * 4])
@pytest.mark.parametrize("ends", [True, False])
def test_a_handful_of_episodes_cannot_tell(lengths, ends):
    rng, count = np.random.default_rng(0), sum(lengths)
    episode = np.repeat(np.arange(len(lengths)), lengths)
    columns = {"episode": episode, "x": rng.normal(size=count), "action": rng.choice([0, 2, 3], count)}
    done = ends & (np.diff(episode, append=-1) != 0)
    result = fit_log(autodo.Log.read(pl.DataFrame(columns | {"reward": rng.normal(size=count), "done": done})))
    assert result.verdict != "improves"
    assert result.policy.act({"x": 0.0}, step=0) in (0, 2, 3)


def test_a_table_plays_only_what_was_logged_and_says_when_a_state_is_new():
    rng, kinds = np.random.default_rng(0), [("a", "u", "p"), ("a", "v", "q"), ("b", "u", "q"), ("b", "u", "r")]
    rows = pl.DataFrame([kinds[at] for at in rng.integers(4, size=800)], ["one", "two", "action"], orient="row")
    rows = rows.with_columns(reward=(pl.col("action") == "r") + rng.normal(0, 0.1, 800))
    policy = fit_log(autodo.Log.read(rows, horizon=1), max_trials=5).policy
    assert [policy.act({"one": one, "two": two}) for one, two, _ in kinds] == ["p", "q", "r", "r"]
    assert not policy.knows({"one": "b", "two": "v"})
    with pytest.raises(autodo.InputError, match="new to this tabular policy"):
        policy.act({"one": "b", "two": "v"})


@pytest.mark.parametrize("agent", ["iql", "fqi"])
def test_an_action_that_is_not_allowed_is_never_played(agent):
    rng = np.random.default_rng(0)
    allowed = rng.choice(["a,b", "a,b,c"], 900)
    taken = np.array([rng.choice(options.split(",")) for options in allowed])
    rows = table(
        900,
        1,
        x=rng.normal(size=900),
        allowed=allowed,
        action=taken,
        reward=np.searchsorted(list("abc"), taken) + rng.normal(0, 0.1, 900),
    )
    result = fit_log(autodo.Log.read(rows, allowed="allowed"), agents=[agent])
    assert [result.policy.act({"x": 0.0}, mask=list(mask)) for mask in ("abc", "ab")] == ["c", "b"]
    assert result.score.mean == pytest.approx(1.5, abs=0.15)


def test_workers_map_one_copy_of_a_large_log():
    rng = np.random.default_rng(0)
    records = autodo.Log.read(
        table(60_000, 10, x=rng.normal(size=600_000), action=rng.integers(2, size=600_000), reward=1.0)
    ).records
    with shared(records, on_cluster=False) as sent:
        assert "rewards" in sent.mapped and "rewards" not in sent.fields
        for name, array in records.parts()[1].items():
            assert np.array_equal(getattr(sent.records, name), array)


def test_the_command_goes_from_a_file_to_a_policy_with_real_workers(tmp_path):
    Offers("poor").table().write_csv(tmp_path / "offers.csv")
    options = ["--action", "action", "--reward", "reward", "--time-limit", "none", "--max-trials", 2, "--json"]
    printed = json.loads(python("-m", "autodo", "fit", "offers.csv", *options, "--out", "run", cwd=tmp_path))
    assert printed["verdict"] == "improves"
    assert autodo.load_run(tmp_path / "run").score.mean == printed["score"]["mean"]
    estimate = json.loads(python("-m", "autodo", "evaluate", "run", "offers.csv", "--json", cwd=tmp_path))
    assert math.isclose(estimate["mean"], printed["score"]["mean"], rel_tol=1e-3)


@pytest.mark.skipif(not TICTACTOE.exists(), reason="needs the tic-tac-toe games")
def test_tictactoe_improves_with_legal_moves():
    result, states = fit_log(autodo.Log.read(TICTACTOE)), pl.read_csv(TICTACTOE).select("State").unique()
    assert result.verdict == "improves" and result.score.low > 0.85
    assert {board[int(move[1]) - 1] for board, move in zip(states["State"], result.policy.act_batch(states))} == {"."}
