import csv
import json

import numpy as np
import pytest
from bayes_cases import gamble
from typer.testing import CliRunner

import autodo
from autodo import InputError, Prior
from autodo.agents import Choice, bayes
from autodo.cli import app
from autodo.tournament.entries import entries_of
from autodo.tournament.picture import bounds_for
from autodo.tournament.standings import Benchmark, Record


class Stubborn:
    """An agent in plain Python, which takes its one action from the prior."""

    def train(self, prior):
        self.action = prior.actions[1]

    def act(self, state):
        return self.action


def test_agents_meet_the_same_mdps_and_a_stopped_benchmark_goes_on(tmp_path):
    agents = {"BEB": bayes.BEB(beta=Choice(0.0, 0.5)), "own": Stubborn(), "risky": bayes.Formula(formula="ACTION")}
    options = {"agents": agents, "mdps": 300, "workers": 2, "out": tmp_path}

    def interrupt(done, total):
        if done >= 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        autodo.benchmark(gamble(), progress=interrupt, **options)
    seen = []
    result = autodo.benchmark(gamble(), progress=lambda done, total: seen.append((done, total)), **options)
    assert seen[0][0] >= 2 and seen[-1] == (4, 4)
    best = {record.algorithm: record for record in result.best()}
    assert best["own"].returns == pytest.approx(best["risky"].returns)
    assert ((best["BEB"].returns > 20) == (result.optimal_values > 20)).all()
    assert best["BEB"].settings == {"beta": 0.5} and [it.algorithm for it in result.winners()] == ["BEB"]
    assert best["BEB"].merit != pytest.approx(best["BEB"].score.mean, abs=1e-3)
    assert all(record.online > 0 for record in result.records) and "MDPs from the prior" in result.caption
    assert {"table.csv", "table.md", "table.tex", "winners.png"} <= {path.name for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match="different problem"):
        autodo.benchmark(gamble(), seed=1, **options)


@pytest.mark.parametrize(("tune_on", "beta", "score"), [("prior", 0.5, 9), ("test", 0.0, 10)])
def test_settings_are_picked_where_the_user_says(tune_on, beta, score):
    prior = gamble()
    counts = prior.counts
    counts[0, 1] = 1, 0
    barren = Prior(counts, prior.rewards, discount=0.9)
    result = autodo.benchmark(prior, barren, agents=bayes.BEB(beta=Choice(0.0, 0.5)), tune_on=tune_on, workers=1)
    (best,) = result.best()
    assert best.settings["beta"] == beta and best.score.mean == pytest.approx(score, abs=0.01)
    assert result.caption.startswith("Inaccurate") and f"from the {tune_on}" in result.to_latex()


def standings(*records):
    return Benchmark("p", "p", True, "prior", 100, 10, list(records), np.arange(100.0))


def record(name, mean, wobble=0.0, merit=0.0, offline=1.0, online=1.0):
    """Its paired standard error against a record with no wobble is `wobble` / 10."""
    return Record(name, {}, None, merit, np.arange(100.0) + mean + wobble * np.tile([1, -1], 50), offline, online)


def test_the_z_test_is_paired_and_stops_at_its_first_rejection():
    result = standings(record("a", 0), record("b", -0.19, 1), record("c", -0.21, 1), record("d", -0.3, 50))
    assert [it.algorithm for it in result.winners()] == ["a", "b"]
    assert result.table()["winner"].to_list() == [True, True, False, False]
    assert len(standings(record("a", 0), record("twin", 0), record("c", -1e-3)).winners()) == 2


def test_bounds_filter_before_each_algorithm_picks_by_its_tuning_score():
    tuned, lucky = record("a", 1, merit=2, offline=9), record("a", 5, merit=1)
    result = standings(tuned, lucky, record("b", 3, online=0.1))
    assert [it.score.mean - 49.5 for it in result.best()] == pytest.approx([3, 1])
    assert [it.score.mean - 49.5 for it in result.best(offline=1)] == pytest.approx([5, 3])
    assert [it.algorithm for it in result.best(online=0.5)] == ["b"] and not result.winners(online=0.01)
    assert bounds_for([3e-5, 1e-3]) == pytest.approx([5e-5, 2.5e-4, 1.25e-3])


def test_names_stay_text_in_every_format(tmp_path):
    result = standings(record("=cmd|<b>\n$\\x{$ 5%_&", 0))
    assert next(csv.DictReader(result.to_csv().splitlines(keepends=True)))["agent"].startswith("'=cmd")
    assert r"| =cmd\|\<b\> \$\\x{\$ 5%\_\& | 49.5 ± 5.8 |" in result.to_markdown()
    assert r"\$\textbackslash{}x\{\$ 5\%\_\& & 49.5 $\pm$ 5.8" in result.to_latex()
    result.plot(tmp_path / "map.svg")
    assert "<b>" not in (tmp_path / "map.svg").read_text()


def test_grids_follow_pins_and_ranges():
    assert len(entries_of("beb")) == 10 and len(entries_of(bayes.BEB(strength=Choice(0.1, 1.0)))) == 20
    assert [entry.settings for entry in entries_of([bayes.BEB(beta=2), bayes.BEB(beta=2)])] == [{"beta": 2}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mdps": 5}, "mdps must be a whole number from 30"),
        ({"tune_on": "both"}, "tune_on must be"),
        ({"agents": [Stubborn]}, "not its class"),
        ({"agents": []}, "0 configurations"),
        ({"test": "GDL"}, "They must match"),
        ({"agents": lambda state: 1 / 0, "workers": 1}, "ZeroDivisionError"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        autodo.benchmark("GC", **options)


def test_the_command_prints_json(tmp_path):
    options = ["--test", "GC", "--agent", "random", "--agent", "EGreedy(epsilon=0)", "--workers", "1", "--json"]
    done = CliRunner().invoke(app, ["benchmark", "UGC", *options, "--out", str(tmp_path)], catch_exceptions=False)
    found = json.loads(done.stdout)
    assert [(row["agent"], row["winner"]) for row in found["table"]] == [("e-Greedy", True), ("Random", False)]
    assert (found["accurate"], found["tuned_on"], found["mdps"]) == (False, "prior", 500)
