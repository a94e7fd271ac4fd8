import sys
from pathlib import Path

import numpy as np
import pytest

import autodo
from autodo.cli import main

# For random_policies.
sys.path.append(str(Path(__file__).parents[1] / "policy"))


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs in an empty folder, and returns the exit status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["autodo", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capfd.readouterr()

    return run


@pytest.fixture(scope="session")
def prior_run(tmp_path_factory):
    counts, rewards = np.ones((2, 2, 2)), np.zeros((2, 2, 2))
    rewards[:, :, 1] = 1
    prior = autodo.Prior(counts, rewards, states=["cold", "warm"], actions=["call", "write"], start="cold")
    options = {"time_limit": None, "max_trials": 1, "workers": 1, "agents": ["beb"]}
    return autodo.fit(prior, out=tmp_path_factory.mktemp("prior"), **options)
