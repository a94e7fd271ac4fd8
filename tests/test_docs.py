"""The manual's Python and the examples run, and the reference is current.

A page's blocks run from top to bottom in one empty folder. One that starts with `# name.py` is saved as that file.
One that follows the line `<!-- fragment -->` needs the reader's own things, and is only compiled.
A CSV file that the code reads is the first that the page shows.
Every search is cut to one short trial of the quickest agent.
"""

import re
import runpy
import shutil
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import autodo
from autodo.agents import CMAES, named_agents
from autodo.api import fit
from autodo.search import Nested

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(<!-- fragment -->\s*)?^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if BLOCK.search(page.read_text())]
# What pages take the reader to have.
READERS_OWN = {"problem": "CartPole-v1", "observation": [0] * 33}
READERS_OWN |= {"counts": np.ones((2, 2, 2)), "rewards": np.eye(2)}


class Glance(CMAES):
    stride = 100


def one_quick_trial(problem, search="auto", **options):
    for_log, for_prior = isinstance(problem, autodo.Log), isinstance(problem, autodo.Prior)
    if not options.get("models"):
        options["agents"] = ["beb" if for_prior else "bc" if for_log else Glance(depth=0, members=4)]
    if isinstance(search, Nested):
        search = replace(search, first={}, steps=500, episodes=4)
    return fit(problem, search=search, **options | {"time_limit": None, "max_trials": 1, "workers": 1})


@pytest.fixture(scope="module")
def run_of(tmp_path_factory):
    """Several pages search the same simulator."""
    return cache(lambda name: one_quick_trial(name, out=tmp_path_factory.mktemp("run")).out)


@pytest.fixture(autouse=True)
def _briefly_in_an_empty_folder(run_of, tmp_path, monkeypatch):
    def brief_fit(problem, out=None, **options):
        if agents := options.get("agents"):
            named_agents(agents, isinstance(problem, autodo.Log), isinstance(problem, autodo.Prior))
        if isinstance(problem, str) and set(options) <= {"time_limit", "max_trials", "seed", "workers", "agents"}:
            return autodo.load_run(shutil.copytree(run_of(problem), out or "run", dirs_exist_ok=True))
        return one_quick_trial(problem, out=out, **options)

    def brief_benchmark(*arguments, **options):
        return benchmark(*arguments, **options | {"mdps": 30, "tuning_mdps": 30, "workers": 1})

    benchmark = autodo.benchmark
    monkeypatch.setitem(vars(autodo), "fit", brief_fit)
    monkeypatch.setitem(vars(autodo), "benchmark", brief_benchmark)
    monkeypatch.setattr("autodo.search.simulated.testing.TEST_EPISODES", 16)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page):
    text, names = page.read_text(), {"__name__": "__main__", "autodo": autodo, **READERS_OWN}
    Path("shop.py").write_text("from simulators import Sign as Shop")
    if table := re.search(r"^```(?:csv|text)?\n(\w+,.*?)^```", text, re.MULTILINE | re.DOTALL):
        for name in re.findall(r'read\("(\w+\.csv)"', text):
            Path(name).write_text(table[1])
    for fragment, code in BLOCK.findall(text):
        compiled = compile(code, page.name, "exec")
        if file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code)
        elif not fragment:
            exec(compiled, names)


@pytest.mark.parametrize(("example", "says"), [("perishable", "quantile"), ("maintenance", "advice")])
def test_an_example_runs_and_writes_its_report(example, says, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [example])
    runpy.run_path(str(ROOT / "examples" / f"{example}.py"), run_name="__main__")
    assert says in capsys.readouterr().out
    assert "simple rule" in Path("runs", example, "report.html").read_text()


def test_the_reference_is_current(monkeypatch):
    monkeypatch.undo()
    reference = runpy.run_path(str(ROOT / "docs/reference.py"))
    assert reference["PAGE"].read_text() == reference["page"](), "Run `make reference`."
