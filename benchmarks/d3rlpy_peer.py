"""One d3rlpy agent at its defaults, with its scalers on, on one thread. offline.py runs this in the peer's environment.

Arguments: the agent, a log as .npz, CPU seconds, and where to save the policy. Prints the updates made.
"""

import contextlib
import sys
import time
from functools import partial

import d3rlpy
import numpy as np
import torch
from d3rlpy import preprocessing

torch.set_num_threads(1)
# The peer exports a traced function, which only the older exporter takes.
torch.onnx.export = partial(torch.onnx.export, dynamo=False)
name, source, seconds, target = sys.argv[1:]
started, log = time.process_time(), np.load(source)
scalers = {
    "observation_scaler": preprocessing.StandardObservationScaler(),
    "action_scaler": preprocessing.MinMaxActionScaler(),
}
if name != "BC":
    scalers["reward_scaler"] = preprocessing.StandardRewardScaler()
with contextlib.redirect_stdout(sys.stderr):
    data = d3rlpy.dataset.MDPDataset(
        *(log[part] for part in ("observations", "actions", "rewards", "terminals", "timeouts")),
        action_space=d3rlpy.ActionSpace.CONTINUOUS,
    )
    agent = getattr(d3rlpy.algos, f"{name}Config")(**scalers).create()
    quietly = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    for _ in agent.fitter(data, 10**9, 100, **quietly):
        if time.process_time() - started > float(seconds):
            break
    agent.save_policy(target)
print(agent.grad_step)
