"""The manual's Python and the examples run, and the reference is current.

A page's blocks run from top to bottom in one empty folder. One that starts with `# name.py` is saved as that file.
One that follows the line `<!-- fragment -->` needs the reader's own things, and is only compiled.
"""

import re
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from shortcuts import BriefCMAES

import autodo
from autodo.agents import named_agents
from autodo.search import Nested

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(<!-- fragment -->\s*)?^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if BLOCK.search(page.read_text())]


@pytest.fixture(autouse=True)
def _briefly_in_an_empty_folder(tmp_path, monkeypatch):
    fit = autodo.fit

    def brief_fit(problem, *, agents=None, search="auto", **options):
        """One short trial of the quickest agent. Those that the page names are only checked."""
        for_log, for_prior = isinstance(problem, autodo.Log), isinstance(problem, autodo.Prior)
        if agents:
            named_agents(agents, for_log, for_prior)
        if not options.get("models"):
            agents = ["beb" if for_prior else "fqi" if for_log else BriefCMAES(depth=0, members=16)]
        if isinstance(search, Nested):
            search = replace(search, first={}, steps=500, episodes=4)
        return fit(
            problem, agents=agents, search=search, **options | {"time_limit": None, "max_trials": 1, "workers": 1}
        )

    monkeypatch.setattr(autodo, "fit", brief_fit, raising=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page):
    # What the pages call the reader's own simulator.
    Path("shop.py").write_text("from simulators import Sign as Shop")
    names = {"__name__": "__main__", "autodo": autodo, "problem": "CartPole-v1"}
    for fragment, code in BLOCK.findall(page.read_text()):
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
