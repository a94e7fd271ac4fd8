"""Reports of real runs of each kind, as headless Chromium shows them."""

import html
import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from explained import NASTY, Tank, repairs
from shortcuts import quick_fit

import autodo
from autodo.evaluation.estimates import UNKNOWN
from autodo.report import search, summary
from autodo.search.trials import Trial

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
FLAGS += " --disable-component-update --dump-dom" + " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
# The report allows no script, so a page around it does the measuring.
MEASURE = """<pre id=found></pre><script>
onload = () => found.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument, each = (selector, read) => [...page.querySelectorAll(selector)].map(read);
  each("details", it => it.open = true);
  return {
    text: page.body.innerText,
    tags: each("*", it => it.localName),
    fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    bottoms: Object.fromEntries(each("[id]", it => [it.id, it.getBoundingClientRect().bottom])),
    code: each("pre", it => it.innerText),
    lines: each("polyline", it => it.points.length),
  };
}));
</script>"""
KINDS = ["simulator", "log", "prior"]


@pytest.fixture(scope="module")
def simulator_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tank") / "it's $(a run)"
    return quick_fit(Tank, max_trials=2, baselines={NASTY: lambda seen: int(seen["level"] > 0.8)}, out=folder)


@pytest.fixture(scope="module")
def log_run(tmp_path_factory):
    log = autodo.Log.read(repairs(), action="decision", reward="profit", horizon=1)
    return autodo.fit(log, time_limit=None, max_trials=1, agents=["fqi"], workers=1, out=tmp_path_factory.mktemp("log"))


@pytest.fixture(scope="module")
def runs(simulator_run, log_run, prior_run):
    return dict(zip(KINDS, (simulator_run, log_run, prior_run)))


@pytest.fixture(scope="module")
def shown(runs, tmp_path_factory):
    """What the browser finds in each report, by kind and width."""
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    folder, views = tmp_path_factory.mktemp("browser"), [(kind, width) for kind in KINDS for width in (1280, 360)]
    pages = {kind: html.escape((run.out / "report.html").read_text()) for kind, run in runs.items()}
    frames = [f'<iframe width={width} height=800 srcdoc="{pages[kind]}"></iframe>' for kind, width in views]
    (folder / "frames.html").write_text("<meta charset=utf-8>" + MEASURE + "".join(frames))
    offline = "--host-resolver-rules=MAP * ~NOTFOUND"
    command = [CHROMIUM, *FLAGS.split(), offline, f"--user-data-dir={folder}", (folder / "frames.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return dict(zip(views, json.loads(html.unescape(re.search(r'<pre id="found">(.*?)</pre>', dom, re.S)[1]))))


@pytest.mark.parametrize("kind", KINDS)
def test_the_first_screen_has_the_verdict_the_intervals_and_the_code(shown, runs, kind):
    page, result = shown[kind, 1280], runs[kind]
    assert max(page["bottoms"][part] for part in ("verdict", "scores", "validation", "use")) <= 800
    for figures in (result.score, result.gain, result.baseline.estimate):
        assert summary.interval(figures) in page["text"]
    assert page["lines"] and all(page["lines"])
    assert not re.search(r"\b(nan|inf|None(?! of|:))\b", page["text"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_fits_the_window_fetches_nothing_and_keeps_text_as_text(shown, kind, width):
    page = shown[kind, width]
    assert (page["overflow"], page["fetched"]) == (0, 0)
    assert not {"img", "script", "b"} & set(page["tags"])
    assert kind == "prior" or NASTY in page["text"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_lines_to_copy_work(shown, runs, kind):
    python, shell = shown[kind, 360]["code"]
    names = {"state": "cold", "next_state": "warm"}
    exec(python, names)
    assert names["action"] in (0, 1, "<b>repair", "wait", "call", "write")
    assert {shlex.split(line)[2] for line in shell.splitlines()} == {str(runs[kind].out / "policy.autodo")}


def test_a_logs_report_shows_its_evidence_and_its_limits(shown, log_run):
    text = shown["log", 1280]["text"]
    for words in ("hidden factors", "Coverage", "departs from current practice", "decision = <b>repair"):
        assert words in text
    assert all(estimator["name"] in text for estimator in log_run.evidence["estimators"])
    assert [row[0] for row in summary.spread(log_run)["rows"]] == ["Logged practice"]
    assert {"estimate", "unsupported"} <= set(log_run.leaderboard.columns)


def test_a_priors_report_shows_what_the_policy_does_in_each_state(shown, prior_run):
    assert {row[0] for row in prior_run.explanation["habits"]["rows"]} == {"cold", "warm"}
    steps = prior_run.explanation["episode"]["rows"]
    assert all((reward == "1") == (later[1] == "warm") for (*_, reward), later in pairwise(steps))
    assert "On its first visit" in shown["prior", 360]["text"]


def test_the_tree_is_a_scored_policy_of_its_own_and_never_the_baseline(simulator_run):
    result = autodo.load_run(simulator_run.out)
    (row,) = result.leaderboard.filter(origin="distilled").to_dicts()
    assert result.explanation["importance"][0][0] == "level" and result.baseline.name == NASTY
    assert autodo.evaluate(result.out / "tree.autodo", Tank, 400).mean == pytest.approx(row["score"], abs=0.2)
    assert result.explanation["cost"]["mean"] == pytest.approx(result.trials[0].score - row["score"], abs=0.05)


def test_the_command_writes_the_same_page_from_the_journal(command, simulator_run):
    assert command("report", simulator_run.out, "--out", "again.html")[:2] == (0, "again.html\n")
    assert Path("again.html").read_text() == (simulator_run.out / "report.html").read_text()
    assert command("report", ".")[0] == 2


def test_a_run_with_no_test_yet_has_a_report_with_its_failures_and_models(simulator_run, tmp_path):
    unfinished = replace(
        simulator_run,
        **{"score": UNKNOWN, "gain": UNKNOWN, "evidence": {}, "explanation": {}, "out": None},
        trials=[Trial(7, "ppo", status="failed", error="<boiler> burst")],
        summary=simulator_run.summary | {"models": [{"model": "forest", "one_step_error": 0.125}, {"model": "net"}]},
    )
    page = unfinished.report(tmp_path / "page.html").read_text()
    for words in ("&lt;boiler&gt; burst", "one step error", "0.125", "unknown", "result.policy.save"):
        assert words in page


def test_the_worst_twentieth_is_the_mean_of_the_lowest_returns(simulator_run):
    result = replace(simulator_run, evidence={"returns": list(range(100, 0, -1))})
    assert summary.spread(result)["rows"][0][1:] == (100, 50.5, 3, 1)


@pytest.mark.parametrize("returns", [[0.0] * 3, [0.3, 0.1 + 0.2], [-1e300, 1e300], [1e-200, 3e-200]], ids=str)
def test_returns_of_any_size_are_drawn_within_the_chart(simulator_run, returns):
    (line,) = summary.spread(replace(simulator_run, evidence={"returns": returns}))["chart"]["lines"]
    assert all(0 <= x <= 400 and 0 <= y <= 212 for x, y in line["points"])


def test_only_a_setting_that_moves_the_score_is_said_to_matter(simulator_run):
    rng = np.random.default_rng(0)
    settings = [{"rate": rng.random(), "idle": rng.random(), "width": int(rng.choice([8, 16]))} for _ in range(60)]
    trials = [Trial(at, "ppo", it, curve=[-it["rate"]]) for at, it in enumerate(settings)]
    ((_, setting, _, best, _),) = search.settings_that_mattered(replace(simulator_run, trials=trials))["rows"]
    assert setting == "rate" and float(best.split(" to ")[1]) < 0.45


def test_a_notebook_shows_the_verdict_as_text(simulator_run):
    card = simulator_run._repr_html_()
    assert summary.interval(simulator_run.score) in card and "&lt;img" in card and "<img" not in card
