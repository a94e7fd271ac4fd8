"""What a policy costs in use: starting, acting, the report and the server. Run it on a quiet machine.

python benchmarks/deploy.py
"""

import argparse
import http.client
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, pairwise
from pathlib import Path

import gymnasium
import numpy as np
import polars as pl
from harness import header, row

import autodo
import autodo.envs
from autodo.policy.bodies import Dense
from autodo.policy.codec import describe_space
from autodo.policy.inputs import Scaling, inputs_for

ROWS = 200_000
COMMAND = str(Path(sys.executable).with_name("autodo"))
SIMULATORS = {"CartPole-v1": None, "Pendulum-v1": None, "autodo/InvManagement-v1": 30, "autodo/OnlineKnapsack-v0": 50}


def network(inputs, needs_mask=False):
    """Two layers of 64. Untrained weights take as long as trained ones."""
    rng, sizes = np.random.default_rng(0), [inputs.features, 64, 64, inputs.actions.outputs]
    layers = [(rng.normal(size=shape).astype("f4") / 8, np.zeros(shape[1], "f4")) for shape in pairwise(sizes)]
    scaling = Scaling(np.zeros(inputs.numbers), np.full(inputs.numbers, 0.1))
    return autodo.Policy(inputs, scaling, Dense(layers), needs_mask=needs_mask)


def simulator_case(name, horizon):
    """A policy, decisions met in random play, and the same as one long batch."""
    env, decisions = gymnasium.make(name), []
    while len(decisions) < 1000:
        (observation, info), step, over = env.reset(seed=len(decisions)), 0, False
        while not over:
            decisions.append((observation, step, mask := info.get("action_mask")))
            action = env.action_space.sample(*(() if mask is None else [np.int8(mask)]))
            observation, _, terminated, truncated, info = env.step(action)
            step, over = step + 1, terminated or truncated
    spaces = describe_space(env.observation_space, "observation"), describe_space(env.action_space, "action")
    policy = network(inputs_for(*spaces, horizon, 1), needs_mask=mask is not None)
    picks, codec = np.arange(ROWS) % len(decisions), policy.inputs.observations
    rows = np.array([codec.flatten(observation) for observation, _, _ in decisions])
    masks = None if mask is None else np.array([decision[2] for decision in decisions])[picks]
    return policy, decisions, (codec.batch(rows[picks]), 3, masks)


def table_case():
    rng = np.random.default_rng(0)
    table = {f"x{at}": rng.normal(size=ROWS) for at in range(6)} | {"site": rng.choice(list("abcde"), ROWS)}
    outcome = {"do": rng.choice(["run", "service"], ROWS), "profit": rng.normal(size=ROWS)}
    log = autodo.Log.read(pl.DataFrame(table | outcome).head(2000), action="do", reward="profit", horizon=1)
    frame = pl.DataFrame(table)
    return network(log.records.inputs), [(state, None, None) for state in frame.head(1000).to_dicts()], (frame,)


def acting(policy, decisions, batch):
    """Microseconds for one decision, and rows a second in a batch: medians."""
    turn = cycle(decisions)
    one = statistics.median(timeit.repeat(lambda: policy.act(*next(turn)), number=200, repeat=100)) / 200
    return 1e6 * one, ROWS / statistics.median(timeit.repeat(lambda: policy.act_batch(*batch), number=1, repeat=7))


def seconds_of(*command):
    return statistics.median(timeit.repeat(lambda: subprocess.check_output(command), number=1, repeat=9))


def requests_a_second(file, clients, count=5000):
    """Single requests on kept connections. Any answer but the right one is an error."""
    observation = [0.1, 0.2, 0.0, -0.1]
    body, expected = json.dumps({"observation": observation}), {"action": autodo.load_policy(file).act(observation)}
    with subprocess.Popen([COMMAND, "serve", file, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.search(r":(\d+) ", server.stderr.readline())[1])

            def errors_in(count):
                connection, errors = http.client.HTTPConnection("127.0.0.1", port), 0
                for _ in range(count):
                    connection.request("POST", "/act", body, {"Content-Type": "application/json"})
                    errors += json.load(connection.getresponse()) != expected
                return errors

            errors_in(100)
            started = time.perf_counter()
            with ThreadPoolExecutor(clients) as pool:
                errors = sum(pool.map(errors_in, [count // clients] * clients))
            return count / (time.perf_counter() - started), errors
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time-limit", type=float, default=20, help="of the search whose report is timed")
    limit = parser.parse_args().time_limit
    cases = {name: simulator_case(name, horizon) for name, horizon in SIMULATORS.items()}
    cases["a table of 7 columns"] = table_case()
    header("Measure", "Result", "Target")
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/cartpole.autodo"
        cases["CartPole-v1"][0].save(file)
        loading = seconds_of(sys.executable, "-c", f"import autodo; autodo.load_policy({file!r})")
        row("Python, `import autodo` and `load_policy`", f"{loading:.2f} s", "under 0.4 s")
        row("`autodo --help`", f"{seconds_of(COMMAND, '--help'):.2f} s", "under 0.4 s")
        for name, case in cases.items():
            one, many = acting(*case)
            row(f"`act`, {name}", f"{one:.1f} µs", "under 30 µs")
            row(f"`act_batch`, {name}", f"{many / 1e6:.2f} million rows/s", "over 1 million")
        for clients in (1, 8):
            rate, errors = requests_a_second(file, clients)
            row(f"`autodo serve`, {clients} at a time", f"{rate:,.0f} requests/s, {errors} errors", "1,000, no error")
        started = time.perf_counter()
        result = autodo.fit("autodo/InvManagement-v1", time_limit=limit, out=f"{folder}/run")
        spent, whole = time.perf_counter() - started, "cost" in result.explanation
        row(f"`fit` with its {'whole' if whole else 'partial'} report", f"{spent:.1f} s", f"within {limit:g} s")
        row("`autodo report`", f"{seconds_of(COMMAND, 'report', result.out):.2f} s", "under 3 s")


if __name__ == "__main__":
    main()
