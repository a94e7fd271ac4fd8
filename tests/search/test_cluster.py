"""Searches on a real two-node Ray cluster.

A Ray head looks up cloud metadata addresses as it starts. So nodes and drivers all run in a network namespace that
has nothing but loopback, and in a PID namespace that ends them all at once.
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest
import search_simulators
from search_simulators import PATIENCE, Diary, scripted_fit, trial_rows, wait_until

from autodo import InputError
from autodo.search.cluster import mismatch

ISOLATED = ["unshare", "-n", "-p", "-f", "--mount-proc", "--kill-child", "sh", "-c"]
HEAD = "127.0.0.2"
DIRECT, CLIENT = f"{HEAD}:6379", f"ray://{HEAD}:10001"
PLANT = "from search_simulators import Dial\n\nclass Plant(Dial):\n    pass\n"
DRIVER = """
import json, sys, autodo
from search_simulators import scripted_fit

def progress(report):
    if report.stage == "searching" and report.trials >= interrupt_at:
        raise KeyboardInterrupt

options = json.loads(sys.argv[2])
interrupt_at = options.pop("interrupt_at", 10**9)
try:
    answer = scripted_fit(sys.argv[1], "plant.py:Plant", progress=progress, **options).to_dict()
except autodo.InputError as error:
    answer = str(error)
print(json.dumps(answer))
"""
LOG_DRIVER = """
import json, sys, autodo, numpy as np

rng = np.random.default_rng(0)
state, action = rng.choice(["a", "b"], (2, 400))
log = autodo.Log.read({"state": state, "action": action, "reward": rng.normal(state == action)}, horizon=1)
print(json.dumps(autodo.fit(log, time_limit=None, max_trials=2, **json.loads(sys.argv[2])).to_dict()))
"""


class Cluster:
    def __init__(self, scratch):
        self._scratch, self._started, self.second = scratch, [], None
        inherited = {name: os.environ[name] for name in ("PATH", "XDG_CACHE_HOME") if name in os.environ}
        self._environment = inherited | {
            "RAY_USAGE_STATS_ENABLED": "0",
            "HOME": scratch,
            "RAY_TMPDIR": scratch,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            # Spares the head a race between fork and gRPC, which costs a client 40 seconds and a second try.
            "GRPC_ENABLE_FORK_SUPPORT": "0",
            # Where Ray would quietly start a cluster of its own, it fails instead.
            "RAY_ENABLE_AUTO_CONNECT": "0",
        }
        # `cat` keeps the namespaces until its input closes, as it does if pytest is killed.
        command = [*ISOLATED, "ip link set lo up && echo ready && exec cat"]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout.readline() == b"ready\n"
        (self._inside,) = psutil.Process(self._holder.pid).children()

    def start_node(self, name, *options):
        log = Path(self._scratch, f"{name}.log")
        command = [sys.executable, "-u", "-m", "ray.scripts.scripts", "start", "--block", "--num-cpus=1", *options]
        with log.open("w") as file:
            node = self._start(
                [*command, f"--object-store-memory={10**8}"], {"TEST_NODE": name}, stdout=file, stderr=file
            )
        wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()
        return psutil.Process(node.pid)

    def lose_second_node(self):
        for process in reversed(self.second.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.second = None

    def fit(self, folder, environment=None, program=DRIVER, **options):
        """The user's files lie on a disk that is mounted for the driver alone."""
        (folder / "home").mkdir()
        script = 'mount -t tmpfs tmpfs "$0" && cd "$0" && cp "$1" . && echo "$2" > plant.py && shift 2 && exec "$@"'
        private = ["unshare", "-m", "sh", "-c", script, folder / "home", search_simulators.__file__, PLANT]
        driver = [sys.executable, "-c", program, folder, json.dumps(options)]
        return self._start([*private, *driver], environment or {}, stdout=subprocess.PIPE)

    def close(self):
        self._holder.stdin.close()
        for process in (*self._started, self._holder):
            process.wait(PATIENCE)
        self._holder.stdout.close()

    def _start(self, command, environment, **streams):
        enter = ["nsenter", "-t", str(self._inside.pid), "-n", "-p", "-m"]
        self._started.append(subprocess.Popen([*enter, *command], env=self._environment | environment, **streams))
        return self._started[-1]


@pytest.fixture(scope="module")
def head():
    tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
    if not find_spec("ray") or not tools or subprocess.run([*ISOLATED, "ip link set lo up"]).returncode:
        pytest.skip("needs Ray and a network namespace")
    # Ray's socket paths would be too long under pytest's own folder.
    with tempfile.TemporaryDirectory() as scratch:
        cluster = Cluster(scratch)
        try:
            cluster.start_node("head", "--head", f"--node-ip-address={HEAD}", "--include-dashboard=false")
            yield cluster
        finally:
            cluster.close()


@pytest.fixture
def cluster(head):
    ports = ["--min-worker-port=20000", "--max-worker-port=21000"]
    head.second = head.second or head.start_node("second", f"--address={DIRECT}", "--node-ip-address=127.0.0.3", *ports)
    return head


def answer(driver):
    return json.loads(driver.communicate(timeout=PATIENCE)[0].splitlines()[-1])


def rows_of(result):
    return {row["trial"]: row for row in result["leaderboard"] if row["trial"] is not None}


def test_a_cluster_learns_from_a_log_that_only_the_driver_has(cluster, tmp_path):
    result = answer(cluster.fit(tmp_path, program=LOG_DRIVER, workers=DIRECT))
    assert result["verdict"] == "improves"
    assert result["score"]["low"] < 1 < result["score"]["high"]


@pytest.mark.parametrize("address", [CLIENT, DIRECT])
def test_a_cluster_finds_what_local_workers_do_with_a_simulator_it_cannot_import(address, cluster, tmp_path):
    diary, options = Diary(tmp_path / "diary"), {"search": "auto", "max_trials": 6}
    result = answer(cluster.fit(tmp_path, workers=address, **options))
    assert {entry["node"] for entry in diary.entries()} == {"head", "second"}
    # Trials trained more than once went on from checkpoints.
    assert len(diary.tags()) > 6

    local = scripted_fit(tmp_path, workers=2, out=None, **options)
    assert {at: (row["score"], row["steps"]) for at, row in rows_of(result).items()} == {
        at: (row["score"], row["steps"]) for at, row in trial_rows(local).items()
    }
    assert result["score"]["mean"] == local.score.mean


def test_ctrl_c_returns_the_best_policy_and_starts_no_other_cluster(cluster, tmp_path):
    result = answer(cluster.fit(tmp_path, workers=DIRECT, max_trials=100, interrupt_at=5))
    assert 3 <= len(rows_of(result)) < 100
    assert (tmp_path / "run/policy.autodo").exists()


def test_a_mismatched_version_is_named_before_the_search(cluster, tmp_path):
    (info := tmp_path / "packages/optax-99.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: optax\nVersion: 99.0\n")
    message = answer(cluster.fit(tmp_path, {"PYTHONPATH": str(info.parent)}, workers=CLIENT, max_trials=1))
    assert "node 127.0.0." in message and "has optax" in message and "this machine has 99.0" in message
    assert not Diary(tmp_path / "diary").tags()


@pytest.mark.parametrize("address", [CLIENT, DIRECT])
def test_a_missing_token_is_named(address, head, tmp_path):
    message = answer(head.fit(tmp_path, {"RAY_AUTH_TOKEN": ""}, workers=address, max_trials=1))
    assert f"Cannot use the Ray cluster at {address}" in message and "token" in message.lower()


@pytest.mark.parametrize(("address", "time_limit"), [(CLIENT, 600), (DIRECT, None)])
def test_the_search_goes_on_when_a_node_is_lost(address, time_limit, cluster, tmp_path):
    diary = Diary(tmp_path / "diary")
    diary.script({0: ["hold"], 1: ["hold"]})
    driver = cluster.fit(tmp_path, workers=address, max_trials=5, time_limit=time_limit)
    wait_until(lambda: len(diary.tags()) == 2 or driver.poll() is not None)
    assert driver.poll() is None, answer(driver)
    (lost,) = [entry["tag"] for entry in diary.entries() if entry["node"] == "second"]
    cluster.lose_second_node()
    diary.release()
    result = answer(driver)
    assert [row["status"] for row in rows_of(result).values()] == ["done"] * 5
    assert sorted(diary.tags()) == sorted([0, 1, 2, 3, 4, lost])
    assert result["score"]["mean"] is not None


@pytest.mark.parametrize(
    ("theirs", "named"),
    [
        ({"numpy": "2.1.0"}, "lacks autodo. Install autodo 0.1.0"),
        ({"autodo": "0.1.1", "numpy": "2.1.0"}, "has autodo 0.1.1"),
        ({"autodo": "0.1.0", "numpy": "2.2.0"}, "has numpy 2.2.0"),
        ({"autodo": "0.1.0", "numpy": "2.1.7"}, None),
    ],
)
def test_which_differences_between_installs_matter(theirs, named):
    found = mismatch({"autodo": "0.1.0", "numpy": "2.1.0"}, theirs)
    assert named in found if named else found is None


def test_a_client_server_that_dies_as_it_starts_is_given_a_second_try(tmp_path, monkeypatch):
    ray = Mock(is_initialized=lambda: False, exceptions=Mock(RayError=ArithmeticError))
    ray.init.side_effect = ConnectionAbortedError("Starting Ray client server failed.")
    monkeypatch.setitem(sys.modules, "ray", ray)
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(InputError, match="client server failed"):
        scripted_fit(tmp_path, workers=f"ray://127.0.0.1:{server.getsockname()[1]}", max_trials=1)
    assert ray.init.call_count == 2


@pytest.mark.parametrize("address", ["local", "auto", "", "http://127.0.0.1:1", "127.0.0.1:port", "ray://"])
def test_what_is_not_an_address_never_reaches_ray(address, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match="workers must be a number"):
        scripted_fit(tmp_path, workers=address, max_trials=1)


@pytest.mark.parametrize(
    ("ray", "message"), [(None, r"pip install 'autodo\[ray\]'"), (object(), "No Ray cluster answers")]
)
def test_a_missing_ray_or_a_closed_port_is_named(ray, message, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", ray)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=message):
            scripted_fit(tmp_path, workers=f"ray://127.0.0.1:{closed.getsockname()[1]}", max_trials=1)
