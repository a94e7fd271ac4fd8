import json
import subprocess
import sys

import pytest

import autodo
from autodo.agents import PPO, Choice
from autodo.cli import main
from autodo.cli.expressions import build, literal

SHOP = """
from shortcuts import BriefCMAES
from simulators import Sign, sign_rule
print("loading")

class Shop(Sign):
    def __init__(self, **settings):
        print("building")
        super().__init__(**settings)

class Always:
    def __init__(self, action):
        self.action = action
    def __call__(self, observation):
        return self.action
"""
QUICK = ["--time-limit", "none", "--max-trials", "1", "--workers", "1", "--agent", "shop.py:BriefCMAES(depth=0)"]


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs in a folder that holds shop.py, and returns the exit status, standard output and standard error."""
    (tmp_path / "shop.py").write_text(SHOP)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["autodo", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capfd.readouterr()

    return run


def test_fit_prints_only_json_and_its_policy_can_be_evaluated(command):
    options = ["--arg", "scale=2", "--horizon", "3", "--json"]
    status, out, err = command(
        "fit", "shop.py:Shop", "--out", "run", "--baseline", "shop.py:sign_rule", *options, *QUICK
    )
    result = json.loads(out)
    assert status == 0
    assert (result["score"]["mean"], result["summary"]["horizon"]) == (6, 3)
    assert (result["verdict"], result["baseline"]["name"]) == ("keep_current", "sign_rule")
    assert "building" in err and "Searching" in err
    assert json.loads(command("evaluate", "run", "shop.py:Shop", *options)[1]) == {"mean": 6, "low": 6, "high": 6}


def test_fit_makes_a_folder_and_shows_the_result(command, tmp_path):
    status, out, _ = command("fit", "shop.py:Shop", "--baseline", "old=shop.py:Always(action=1)", *QUICK)
    (policy,) = tmp_path.rglob("policy.autodo")
    assert status == 0
    for shown in ("old", "constant", "horizon=False", "Verdict   improves", str(policy.relative_to(tmp_path))):
        assert shown in out


def test_evaluate_takes_a_rule_with_arguments(command):
    rule, problem = "autodo.envs:BaseStock(31, cap=6)", "autodo/LostSales-v0"
    status, out, _ = command("evaluate", rule, problem, "--episodes=20", "--max-episode-steps=9", "--seed=3")
    expected = autodo.evaluate(autodo.envs.BaseStock(31, 6), autodo.Simulator(problem, max_episode_steps=9), 20, 3)
    assert (status, out) == (0, f"{expected}, over 20 episodes\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit CartPol-v1", "Did you mean CartPole-v1"),
        ("fit CartPole-v1 --time-limit soon", "time_limit must be a number"),
        ("fit CartPole-v1 --time-limit none", "needs max_trials"),
        ("fit CartPole-v1 --horizon true", "horizon must be a whole number"),
        ("fit CartPole-v1 --workers -1", "workers must be a whole number"),
        ("fit CartPole-v1 --arg gravity", "--arg takes NAME=VALUE"),
        ("fit CartPole-v1 --agent PPO(gama=0.9)", "PPO has no setting 'gama'"),
        ("fit CartPole-v1 --agent PPO(gamma=", "Cannot read"),
        ("fit CartPole-v1 --agent ppo,rainbow", "'rainbow' is not an agent"),
        ("fit CartPole-v1 --baseline old=missing.py:rule", "There is no file missing.py"),
        ("fit CartPole-v1 --baseline old=missing.autodo", "Cannot read the policy file missing.autodo"),
        ("fit CartPole-v1 --out shop.py", "shop.py"),
        ("evaluate shop.py CartPole-v1", "not a policy file"),
        ("evaluate missing CartPole-v1", "Cannot read the policy file"),
    ],
)
def test_bad_input_prints_one_message_and_leaves_nothing_behind(command, tmp_path, arguments, message):
    status, out, err = command(*arguments.split())
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
    assert [path.name for path in tmp_path.iterdir()] == ["shop.py"]


def test_the_module_runs_as_the_command():
    done = subprocess.run([sys.executable, "-m", "autodo", "--version"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, f"{autodo.__version__}\n")


@pytest.mark.parametrize(
    ("text", "value"),
    [("3", 3), ("[1, 2.5]", [1, 2.5]), ("FALSE", False), ("north", "north"), ("2024-01-05",) * 2, ("{[1]}",) * 2],
)
def test_option_values_are_literals_or_text(text, value):
    assert literal(text) == value


def test_expressions_build_settings_but_run_no_code():
    known = {"ppo": PPO, "choice": Choice}
    built = build("PPO(gamma=0.9, activation=relu, width=Choice(32, 64))", known)
    assert built == PPO(gamma=0.9, activation="relu", width=Choice(32, 64))
    for text in ("PPO(gamma=abs(1))", "PPO(gamma=(1).real)"):
        with pytest.raises(autodo.InputError):
            build(text, known)
