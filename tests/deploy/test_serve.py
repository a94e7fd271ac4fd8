"""Real servers on loopback."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from gymnasium import spaces
from made_policies import AMOUNT, CHOICE, STATE, table_policy, table_rows
from random_policies import random_policy

from autodo import InputError
from autodo.policy.names import plain

httpx, serve = pytest.importorskip("httpx"), pytest.importorskip("autodo.serve")
POLICY = table_policy([CHOICE, AMOUNT], horizon=5, needs_mask=True)
ROWS = plain(table_rows(30).to_dicts())
GOOD = {"observation": ROWS[0], "step": 1, "mask": ["run", "swap"]}
JSON = {"content-type": "application/json"}


@contextmanager
def serving(path, policy=None):
    if policy:
        policy.save(path)
    command = [sys.executable, "-m", "autodo", "serve", path, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = server.stderr.readline()
            address = re.search(r"http://127\.0\.0\.1:\d+", line)
            assert address, line
            with httpx.Client(base_url=address[0], trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.kill()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("serve") / "p.autodo", POLICY) as client:
        yield client


def test_single_and_batch_requests_get_the_policys_actions(client):
    expected = [POLICY.act(row, at % 5, GOOD["mask"]) for at, row in enumerate(ROWS)]
    assert client.get("/health").json()["status"] == "ok"
    assert client.post("/act", json=GOOD | {"step": 0}).json() == {"action": expected[0]}
    batch = {"observations": ROWS, "step": [at % 5 for at in range(30)], "mask": [GOOD["mask"]] * 30}
    assert client.post("/act_batch", json=batch).json() == {"actions": expected}
    assert client.post("/act_batch", json={"observations": [], "step": 0, "mask": []}).json() == {"actions": []}


def test_the_schema_describes_this_policy_and_no_page_loads_from_the_network(client):
    schema = client.get("/openapi.json").json()
    asked = schema["paths"]["/act"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    columns = asked["properties"]["observation"]["properties"]
    assert asked["required"] == ["observation", "step", "mask"]
    assert list(columns) == [column["name"] for column in STATE]
    assert columns["site"]["enum"] == STATE[2]["labels"] and {"type": "null"} in columns["age"]["anyOf"]
    assert asked["properties"]["mask"]["items"]["enum"] == CHOICE["labels"]
    assert [client.get(page).status_code for page in ("/docs", "/redoc")] == [404, 404]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"observation": ROWS[0] | {"site": "Paris"}}, "'site' is 'Paris'"),
        ({"observation": ROWS[0] | {"wear %": None}}, "'wear %' is blank"),
        ({"observation": ROWS[0] | {"wear %": [1, 2]}}, "'wear %'"),
        ({"observation": ROWS[0] | {"wear %": 10**400}}, "'wear %'"),
        ({"observation": ROWS[0] | {"seen": "soon"}}, "'seen'"),
        ({"observation": {}}, "'wear %' is missing"),
        ({"observation": 3}, "'wear %'"),
        ({"step": 5}, "step is 5"),
        ({"step": 1.5}, "step"),
        ({"step": None}, "step"),
        ({"mask": []}, "mask"),
        ({"mask": None}, "mask"),
        ({"mask": ["fly"]}, "mask"),
        ({"mask": [["run"], "swap"]}, "mask"),
        ({"maks": 1}, "maks"),
    ],
)
def test_bad_input_gets_a_422_that_names_the_field(client, change, named):
    answer = client.post("/act", json=GOOD | change)
    assert answer.status_code == 422 and named in answer.json()["detail"]


def test_a_bad_row_is_named_by_its_number(client):
    batch = {"observations": [ROWS[0], ROWS[1] | {"line": 30}], "step": 0, "mask": [["run"]] * 2}
    assert "Row 1: 'line' is 30" in client.post("/act_batch", json=batch).json()["detail"]


def test_what_is_not_json_or_is_past_the_limits_is_refused(client):
    for body in (b"{", b"", b"\xff", b"[" * 5000, b"[1]"):
        assert client.post("/act", content=body, headers=JSON).status_code == 422
    assert client.post("/act", content=b"{}").status_code == 415
    answer = client.post("/act_batch", json={"observations": [0] * (serve.MOST_ROWS + 1), "step": 0, "mask": []})
    assert answer.status_code == 422 and str(serve.MOST_ROWS) in answer.text
    large = b" " * (serve.MOST_BYTES + 1)
    for body in (large, iter([large])):
        assert client.post("/act", content=body, headers=JSON).status_code == 413
    assert client.post("/act", json=GOOD).status_code == 200


def test_a_policy_with_history_is_given_its_past(tmp_path):
    seen = spaces.Dict(level=spaces.Box(-3, 3, (2,)), day=spaces.Discrete(7))
    policy = random_policy(seen, spaces.Box(-1, 1, (2,)), horizon=9, history=3)
    episode, past = policy.start(), []
    with serving(tmp_path / "p.autodo", policy) as client:
        for step in range(5):
            observation = {"level": [step / 3, 1], "day": step}
            asked = {"observation": observation, "step": step, "past": past}
            action = client.post("/act", json=asked).json()["action"]
            np.testing.assert_allclose(action, episode.act(observation), atol=1e-5)
            past = [*past, {"observation": observation, "action": action}]
        for change, named in (
            ({"past": []}, "past"),
            ({"past": [1, 2]}, "past[0]"),
            ({"observation": {"level": [1, 10**400], "day": 1}}, "observation"),
            ({"observation": {"level": [1], "day": 1}}, "level"),
            ({"observation": {"level": [1, 1], "day": 7}}, "day"),
        ):
            answer = client.post("/act", json=asked | change)
            assert answer.status_code == 422 and named in answer.json()["detail"]


def test_an_adaptive_policy_keeps_its_observations_when_the_server_is_killed(prior_run, tmp_path):
    file = shutil.copy(prior_run.out / "policy.autodo", tmp_path)
    with serving(file) as client:
        for _ in range(20):
            for state in ("cold", "warm"):
                for action, then in (("call", "cold"), ("write", "warm")):
                    client.post("/observe", json={"state": state, "action": action, "next_state": then})
        answer = client.post("/observe", json={"state": "cold", "action": "call", "next_state": "hot"})
        assert answer.status_code == 422 and "next state 'hot'" in answer.json()["detail"]
        with pytest.raises(InputError, match="in use by another server"):
            serve.create_app(file)
    with serving(file) as client:
        assert client.get("/health").json()["observed"] == 80
        assert client.post("/act_batch", json={"observations": ["cold", "warm"]}).json() == {"actions": ["write"] * 2}
        assert client.post("/reset", json={}).json() == {"observed": 0}
    assert (tmp_path / "policy.autodo").read_bytes() == (prior_run.out / "policy.autodo").read_bytes()


def test_the_state_of_another_policy_is_refused(prior_run, tmp_path):
    POLICY.save(tmp_path / "other.autodo")
    with pytest.raises(InputError, match="belongs to another policy"):
        serve.create_app(prior_run.out, tmp_path / "other.autodo")


def test_a_port_in_use_gets_a_message(client, command):
    POLICY.save("p.autodo")
    status, _, err = command("serve", "p.autodo", "--port", client.base_url.port)
    assert status == 2 and "--port" in err
