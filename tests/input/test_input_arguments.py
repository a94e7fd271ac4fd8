import pickle
import sys
import threading

import gymnasium
import pytest
from simulators import Sign, sign_rule

import autodo
from autodo import InputError, Simulator
from autodo.problems.user_code import import_file_again, loaded_files, pickled


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_limit": None}, "needs max_trials"),
        *(({"time_limit": bad}, "time_limit must be a number above 0") for bad in (0, "60", float("nan"), True)),
        ({"max_trials": 2.5}, "max_trials must be a whole number"),
        ({"top_k": 0}, "top_k must be"),
        ({"seed": -1}, "seed must be"),
        ({"workers": 0}, "workers must be"),
        ({"search": "grid"}, "search must be 'auto'"),
        ({"agents": ["rainbow"]}, "'rainbow' is not an agent.*ppo"),
        ({"agents": []}, "agents is empty"),
        ({"agents": ["td3"], "workers": 1}, "td3 cannot learn this problem"),
        ({"baselines": [sign_rule]}, "baselines must map names to rules"),
        ({"baselines": {"current": 3}}, "baseline 'current' must be"),
        ({"baselines": {"current": lambda _, lock=threading.Lock(): 0}}, "cannot be copied"),  # noqa: B008
        ({"test": 5}, "5 is not a simulator"),
        ({"out": 5}, "out must be a path"),
        ({"progress": True}, "progress must be a function"),
    ],
)
def test_fit_names_a_bad_argument(options, message):
    with pytest.raises(InputError, match=message):
        autodo.fit(Sign, **options)


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (Sign, {"horizon": 0}, "horizon must be a whole number"),
        (Sign, {"horizon": True}, "horizon must be a whole number"),
        (Sign, {"horizon": 9, "max_episode_steps": 5}, "would cut episodes before horizon=9"),
        (Sign, {"discount": 1.5}, "discount must be a number above 0 and at most 1"),
        (Sign, {"history": 0}, "history must be a whole number from 1"),
        (Sign(), {"length": 2}, "length cannot be applied to a built simulator"),
        (Sign(lock=threading.Lock()), {}, "cannot be copied.*Pass a class"),
        (None, {}, "None is not a simulator"),
        ("CartPol-v1", {}, "Did you mean CartPole-v1"),
        ("shop.py", {}, "shop.py:ClassName"),
        ("no_such_file.py:Shop", {}, "There is no file no_such_file.py"),
        ("no_such_module:Shop", {}, "Cannot load no_such_module"),
        ("simulators:Shop", {}, "has no 'Shop'. It defines: Toy, Sign"),
        (gymnasium.make_vec("CartPole-v1"), {}, "This is a vector environment"),
    ],
)
def test_a_simulator_names_a_bad_argument(env, options, message):
    with pytest.raises(InputError, match=message):
        Simulator(env, **options)


@pytest.mark.parametrize("source", ["\nraise SystemExit(1)", "\nimport no_such_module", "\ndef broken(:"])
def test_a_file_that_fails_to_load_is_named_with_its_line(tmp_path, source):
    (tmp_path / "shop.py").write_text(source)
    with pytest.raises(InputError, match=r"Cannot load .*shop.py, line 2"):
        Simulator(f"{tmp_path}/shop.py:Shop")
    assert str(tmp_path / "shop.py") not in loaded_files().values()


def test_a_module_that_waits_to_be_loaded_is_not_run_by_packing_a_problem(tmp_path, monkeypatch):
    (tmp_path / "idle.py").write_text("raise SystemExit(1)")
    monkeypatch.setitem(sys.modules, "_autodo_file_idle", None)
    import_file_again("_autodo_file_idle", str(tmp_path / "idle.py"))
    assert pickle.loads(pickled([1])) == [1]
    assert "_autodo_file_idle" not in loaded_files()
