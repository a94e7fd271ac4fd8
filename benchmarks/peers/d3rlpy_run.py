"""One d3rlpy agent at its defaults, with its scalers on. Arguments: the agent, and the inventory log as .npz."""

import contextlib
import sys

import d3rlpy
import numpy as np
import torch
from d3rlpy import preprocessing
from peers.curve import Snapshots
from race_tasks import TASKS

torch.set_num_threads(1)


class Snapshot:
    def __init__(self):
        self.agent = config.create()
        self.agent.build_with_dataset(data)
        self.agent.copy_policy_from(agent)

    def act_batch(self, observations, step, mask):
        inputs = np.column_stack([observations, np.full(len(observations), step)]).astype(np.float32)
        return self.agent.predict(inputs).round().astype(int)


name, log = sys.argv[1], np.load(sys.argv[2])
scalers = {
    "observation_scaler": preprocessing.StandardObservationScaler(),
    "action_scaler": preprocessing.MinMaxActionScaler(),
}
if name != "BC":
    scalers["reward_scaler"] = preprocessing.StandardRewardScaler()
snapshots = Snapshots(150)
with contextlib.redirect_stdout(sys.stderr):
    data = d3rlpy.dataset.MDPDataset(**log, action_space=d3rlpy.ActionSpace.CONTINUOUS)
    config = getattr(d3rlpy.algos, f"{name}Config")(**scalers)
    agent = config.create()
    for _ in agent.fitter(data, 10**9, 50, logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False):
        if not snapshots.go_on(Snapshot):
            break
snapshots.report(TASKS["inventory"])
