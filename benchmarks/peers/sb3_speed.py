"""Stable-Baselines3 at its defaults on one thread. speed.py runs this in the peer's own environment."""

import json
import sys
import time

import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

torch.set_num_threads(1)


def steps_a_second(agent, task, steps):
    model = getattr(stable_baselines3, agent)("MlpPolicy", task, seed=0)
    model.learn(200)
    before, started = model.num_timesteps, time.monotonic()
    model.learn(int(steps), reset_num_timesteps=False)
    return (model.num_timesteps - before) / (time.monotonic() - started)


def seconds_to_reach(goal, seed):
    started = time.monotonic()
    model, judge = stable_baselines3.SAC("MlpPolicy", "Pendulum-v1", seed=int(seed)), make_vec_env("Pendulum-v1", 100)
    seconds = time.monotonic() - started
    while model.num_timesteps < 30_000:
        started = time.monotonic()
        model.learn(400, reset_num_timesteps=False)
        seconds += time.monotonic() - started
        if evaluate_policy(model, judge, 100)[0] >= float(goal):
            return seconds
    return float("inf")


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
