"""Faults, kills and second calls, with real worker processes."""

import csv
import json
import math
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from search_simulators import FAULTS, PATIENCE, Dial, Diary, Small, scripted_fit, trial_rows, wait_until

import autodo
from autodo import InputError
from autodo.search import Nested
from autodo.search.journal import Journal
from autodo.search.ledger import KEPT_TRIALS

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
DRIVER = """
import json, signal, sys
from search_simulators import scripted_fit
signal.signal(signal.SIGINT, signal.default_int_handler)
print(json.dumps(scripted_fit(sys.argv[1], **json.loads(sys.argv[2])).to_dict()))
"""


@pytest.fixture
def diary(tmp_path):
    return Diary(tmp_path / "diary")


@pytest.fixture
def start(tmp_path):
    """Starts a search in a process and group of its own."""
    started = []

    def start(**options):
        command = [sys.executable, "-c", DRIVER, tmp_path, json.dumps(options)]
        started.append(subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, start_new_session=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Six trials that nothing disturbed."""
    return scripted_fit(tmp_path_factory.mktemp("finished"), max_trials=6)


@pytest.fixture
def copied_run(finished, tmp_path):
    return shutil.copytree(finished.out, tmp_path / "run")


def scores(result):
    return {trial: row["score"] for trial, row in trial_rows(result).items()}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name != ".lock"}


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_killed_run_opens_and_goes_on_as_if_nothing_had_happened(finished, start, diary, tmp_path):
    diary.script({3: ["hold"]})
    driver = start(max_trials=6)
    wait_until(lambda: 3 in diary.tags())
    with pytest.raises(InputError, match="in use by another search"):
        scripted_fit(tmp_path, max_trials=6)
    driver.kill()
    driver.wait()

    killed = autodo.load_run(tmp_path / "run")
    assert sorted(row["status"] for row in trial_rows(killed).values()) == ["done", "done", "done", "running"]
    assert killed.verdict == "cannot_tell" and "Call fit" in killed.reasons[0]
    assert "Call fit on this folder" in killed.report(tmp_path / "killed.html").read_text()
    assert Dial.action_space.contains(killed.policy.act([0.5], step=0))

    result = scripted_fit(tmp_path, max_trials=6)
    assert diary.tags() == [0, 1, 2, 3, 3, 4, 5]
    assert scores(result) == scores(finished)


def test_kills_at_arbitrary_moments_lose_and_repeat_no_finished_trial(start, diary, tmp_path):
    done = {}
    for more in (1, 5, 9):
        begun, driver = len(diary.tags()), start(max_trials=2000, workers=2)
        wait_until(lambda goal=begun + more: len(diary.tags()) >= goal)
        driver.kill()
        driver.wait()
        assert not done.keys() & diary.tags()[begun:]
        with closing(Journal(tmp_path / "run/journal.sqlite")) as journal:
            now_done = {trial.id: trial.curve for trial in journal.trials() if trial.status == "done"}
        assert done.items() <= now_done.items()
        done = now_done
    count = max(diary.tags()) + 3
    rows = trial_rows(scripted_fit(tmp_path, max_trials=count))
    assert sorted(json.loads(row["settings"])["tag"] for row in rows.values()) == list(range(count))
    assert {row["status"] for row in rows.values()} == {"done"}


def test_no_worker_outlives_its_parent_nor_does_a_program_that_it_started(start, diary):
    diary.script({0: ["child"], 1: ["hang"]})
    driver = psutil.Process(start(max_trials=2, workers=2).pid)
    wait_until(lambda: len(diary.tags()) == 2 and "sleep" in [it.name() for it in driver.children(recursive=True)])
    family = driver.children(recursive=True)
    driver.kill()
    try:
        wait_until(lambda: not any(map(alive, family)))
    finally:
        for process in filter(alive, family):
            process.kill()


def test_ctrl_c_returns_the_best_policy_so_far_without_waiting_for_a_trial(start, diary, tmp_path):
    diary.script({3: ["hang"]})
    driver = start(max_trials=6)
    wait_until(lambda: 3 in diary.tags())
    os.killpg(driver.pid, signal.SIGINT)
    result = json.loads(driver.communicate(timeout=PATIENCE)[0])
    assert diary.tags() == [0, 1, 2, 3]
    assert sorted(row["trial"] for row in result["leaderboard"] if row["status"] != "baseline") == [0, 1, 2]
    assert result["policy"]["trial"] == result["leaderboard"][0]["trial"]
    assert autodo.load_policy(tmp_path / "run/policy.autodo").about == result["policy"]
    assert not psutil.pid_exists(diary.entries()[-1]["pid"])


def test_a_finished_run_is_given_more_time(diary, tmp_path):
    before = scripted_fit(tmp_path, max_trials=3)
    after = scripted_fit(tmp_path, max_trials=6, time_limit=600)
    assert diary.tags() == [0, 1, 2, 3, 4, 5]
    assert all(trial_rows(after)[at]["seconds"] == row["seconds"] for at, row in trial_rows(before).items())
    assert max(scores(after).values()) >= max(scores(before).values())
    assert after.score != before.score and autodo.load_run(tmp_path / "run").score == after.score


def test_a_run_can_be_read_as_it_goes_and_ends_as_one_journal_file(tmp_path):
    seen = []

    def progress(report):
        if report.best is not None:
            seen.append((report.trials, autodo.load_run(tmp_path / "run").summary["trials"]))

    result = scripted_fit(tmp_path, max_trials=3, progress=progress)
    assert seen and all(started == read for started, read in seen)
    assert [file.name for file in result.out.glob("journal*")] == ["journal.sqlite"]
    with closing(sqlite3.connect(result.out / "journal.sqlite")) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("delete",)


def test_the_default_search_continues_its_trials_in_a_second_call(tmp_path):
    options = {"search": "auto", "agents": [Small()]}
    before = trial_rows(scripted_fit(tmp_path, max_trials=3, **options))
    after = trial_rows(scripted_fit(tmp_path, max_trials=5, **options))
    assert sorted(after) == [0, 1, 2, 3, 4]
    assert all(
        after[at]["settings"] == row["settings"] and after[at]["steps"] >= row["steps"] for at, row in before.items()
    )
    assert len({row["settings"] for row in after.values()}) == 5


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("raise", "RuntimeError: the boiler burst"),
        ("exit", "SystemExit: the boiler burst"),
        ("die", "Killed"),
        ("fork", "Killed"),
        ("segfault", "Segmentation fault"),
        ("hang", "hung"),
    ],
)
def test_a_trial_is_tried_once_more_and_then_fails_alone(fault, error, finished, diary, tmp_path, monkeypatch):
    if fault == "hang":
        monkeypatch.setattr("autodo.search.schedule.PATIENCE_WITHOUT_CLOCK", 4.0)
    diary.script({1: [fault] * 2, 3: [fault]})
    children = psutil.Process().children()
    rows = trial_rows(scripted_fit(tmp_path, max_trials=5))
    assert diary.tags() == [0, 1, 1, 2, 3, 3, 4]
    assert [rows[at]["status"] for at in range(5)] == ["done", "failed", "done", "done", "done"]
    assert error in rows[1]["error"]
    assert rows[3]["return_to_cut"] == trial_rows(finished)[3]["return_to_cut"]
    assert psutil.Process().children() == children


def test_a_diverged_trial_fails_without_a_retry(diary, tmp_path):
    diary.script({1: ["diverge"]})
    rows = trial_rows(scripted_fit(tmp_path, max_trials=3))
    assert diary.tags() == [0, 1, 2]
    assert [rows[at]["status"] for at in range(3)] == ["done", "failed", "done"]
    assert "Diverged" in rows[1]["error"]


@pytest.mark.parametrize("max_trials", [2, 100])
def test_when_every_trial_fails_the_simulators_error_is_raised_and_a_later_call_tries_anew(max_trials, diary, tmp_path):
    diary.script(dict.fromkeys(range(100), ("raise", "raise")))
    with pytest.raises(InputError, match=r"Every trial failed.*the boiler burst .*line \d+, in _raise"):
        scripted_fit(tmp_path, max_trials=max_trials)
    assert max(diary.tags()) < 20
    assert [row["status"] for row in trial_rows(scripted_fit(tmp_path, max_trials=2)).values()] == ["done", "done"]


def test_a_rule_that_crashes_its_worker_is_not_dropped_in_silence(tmp_path):
    result = scripted_fit(tmp_path, max_trials=1, baselines={"today": lambda observation: FAULTS["die"]()})
    assert "'today' failed" in result.reasons[-1]


def test_a_changed_problem_is_refused_and_nothing_is_overwritten(copied_run, tmp_path):
    before = contents(copied_run)
    with pytest.raises(InputError, match="different problem"):
        scripted_fit(tmp_path, autodo.Simulator(Dial, gain=2.0), max_trials=7)
    assert contents(copied_run) == before


def sql(statement):
    def apply(path):
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.execute(statement)

    return apply


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (sql("PRAGMA user_version = 99"), "newer autodo"),
        (sql("UPDATE trials SET fields = '{\"id\"' WHERE id = 2"), "damaged"),
        (sql("DROP TABLE blobs"), "cannot be used as a run's journal"),
        (lambda path: path.write_bytes(b"not a database" * 100), "cannot be used as a run's journal"),
        (lambda path: os.truncate(path, 8192), "cannot be used as a run's journal"),
        (lambda path: os.truncate(path, 0), "no journal"),
        (os.remove, "no journal"),
    ],
)
def test_a_newer_or_damaged_journal_is_named_and_left_alone(harm, message, copied_run, tmp_path):
    harm(copied_run / "journal.sqlite")
    before = contents(copied_run)
    with pytest.raises(InputError, match=message):
        autodo.load_run(copied_run)
    with pytest.raises(InputError, match=message):
        scripted_fit(tmp_path, max_trials=7)
    assert contents(copied_run) == before


FULL_DISK = """
import json, sys, pathlib, autodo
from search_simulators import scripted_fit, trial_rows
folder = pathlib.Path(sys.argv[1])
run, filler = folder / "disk/run", folder / "disk/filler"
filler.write_bytes(bytes(1_500_000))
try:
    scripted_fit(folder, max_trials=2000, out=run)
except autodo.InputError as error:
    message = str(error)
kept = trial_rows(autodo.load_run(run))
filler.unlink()
rows = trial_rows(scripted_fit(folder, max_trials=len(kept) + 1, out=run))
print(json.dumps([message, *([at for at in it if it[at]["status"] == "done"] for it in (kept, rows))]))
"""


def test_a_full_disk_gives_a_clear_error_and_leaves_the_run_readable(diary, tmp_path):
    (tmp_path / "disk").mkdir()
    mount = 'mount -t tmpfs -o size=2m tmpfs "$0" && exec "$@"'
    on_small_disk = ["unshare", "-m", "sh", "-c", mount, tmp_path / "disk"]
    if not shutil.which("unshare") or subprocess.run([*on_small_disk, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    command = [*on_small_disk, sys.executable, "-c", FULL_DISK, tmp_path]
    message, kept, done = json.loads(subprocess.check_output(command, env=ENVIRONMENT, timeout=PATIENCE))
    assert "the disk is full" in message and "Free some space" in message
    assert kept and set(kept) < set(done) == set(range(len(done)))
    assert all(diary.tags().count(tag) == 1 for tag in kept)


def test_old_checkpoints_are_pruned_but_those_of_the_best_trials_stay(tmp_path):
    result = scripted_fit(tmp_path, search="auto", agents=[Small()], max_trials=KEPT_TRIALS + 6)
    rows = trial_rows(result)
    with closing(Journal(tmp_path / "run/journal.sqlite")) as journal:
        for kind in ("checkpoint", "policy"):
            kept = journal.holders(kind) & set(rows)
            assert len(kept) == KEPT_TRIALS
            assert set(list(rows)[:3]) <= kept
    assert {row["status"] for row in rows.values()} == {"done", "paused"}


def test_the_folder_holds_the_top_policies_and_a_leaderboard_that_runs_no_formula(copied_run, tmp_path):
    names = ["=1+1", "+1", "-1", "@SUM(A1)"]
    assert (copied_run / "policy-3.autodo").exists()
    result = scripted_fit(tmp_path, max_trials=6, top_k=2, baselines=dict.fromkeys(names, lambda observation: [0.0]))
    assert sorted(file.name for file in copied_run.glob("*.autodo")) == [
        "policy-2.autodo",
        "policy.autodo",
        "tree.autodo",
    ]
    with (copied_run / "leaderboard.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["agent"] for row in rows if row["origin"] == "rule"} == {f"'{name}" for name in names}
    assert [float(row["score"]) for row in rows] == result.leaderboard["score"].to_list()


@pytest.mark.parametrize("search", ["auto", Nested(inner="tpe", iterations=5, steps=120)], ids=["auto", "nested"])
def test_without_a_clock_the_same_seed_and_workers_give_the_same_scores(search):
    def outcome(seed):
        options = {"time_limit": None, "max_trials": 8, "agents": [Small()], "workers": 2}
        result = autodo.fit(Dial, search=search, seed=seed, **options)
        assert math.isfinite(result.score.mean)
        return result.leaderboard.drop("seconds").rows(), result.score

    assert outcome(seed=1) == outcome(seed=1) != outcome(seed=2)
