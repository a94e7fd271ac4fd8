"""Rejax on gymnax's Pendulum with its author's settings, compilation counted. Argument: ppo or sac."""

import sys
from functools import partial

import jax
import numpy as np
import rejax
from peers.curve import Snapshots
from race_tasks import TASKS

_SHARED = {"env": "Pendulum-v1", "agent_kwargs": {"activation": "swish"}, "normalize_observations": True}
# Each call trains for `total_timesteps`. Calls go on past the author's budget, until the time is up.
SETTINGS = {
    "ppo": {
        "num_envs": 100,
        "num_steps": 100,
        "num_epochs": 10,
        "num_minibatches": 10,
        "learning_rate": 1e-3,
        "max_grad_norm": 10,
        "gamma": 0.995,
        "ent_coef": 0.0,
        "total_timesteps": 10_000,
        "eval_freq": 10_000,
    },
    "sac": {
        "buffer_size": 10_000,
        "fill_buffer": 256,
        "learning_rate": 0.01,
        "polyak": 0.98,
        "total_timesteps": 500,
        "eval_freq": 500,
    },
}


class Snapshot:
    """Acts by the mean, which scores better than the samples that Rejax itself plays."""

    def __init__(self, algorithm, state):
        def act(observations):
            inputs = algorithm.normalize_obs(state.obs_rms_state, observations)
            mean = algorithm.actor.apply(state.actor_ts.params, inputs, method="_action_dist").mean()
            return 2 * jax.numpy.tanh(mean) if isinstance(algorithm, rejax.SAC) else mean.clip(-2, 2)

        self._act = jax.jit(act)

    def act_batch(self, observations, step, mask):
        return np.asarray(self._act(observations))


def main(name):
    algorithm = rejax.get_algo(name).create(**_SHARED, **SETTINGS[name], skip_initial_evaluation=True)
    algorithm = algorithm.replace(eval_callback=lambda *_: ())
    state = jax.jit(algorithm.init_state)(jax.random.PRNGKey(0))
    train = jax.jit(lambda state: algorithm.train(train_state=state)[0])
    # Weak types would change after the first call, and compile it a second time.
    state = jax.tree.map(lambda leaf: np.asarray(leaf), state)
    snapshots = Snapshots(45)
    while snapshots.go_on(partial(Snapshot, algorithm, state := jax.block_until_ready(train(state)))):
        pass
    snapshots.report(TASKS["pendulum"])


main(sys.argv[1])
