"""Stable-Baselines3 or SBX on one core.

Arguments: `search TASK SEED SECONDS STUDY` or `tuned TASK LIBRARY SETTINGS`.
"""

import copy
import importlib
import json
import sys
from functools import partial
from importlib.resources import files

import gymnasium
import numpy as np
import stable_baselines3
import torch
from harness import returns_of
from peers.curve import MARKS, Snapshots, clock, point
from race_tasks import TASKS
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

torch.set_num_threads(1)
TRIAL_SECONDS, CHECK_SECONDS = 100, 20
# The Zoo's ranges hold settings whose first update alone would outlast the search. They are skipped at no cost.
MOST_UPDATES_A_ROLLOUT = 3000
LANES = {"ppo": 8, "sac": 1}
# The search starts from the library's defaults, with rollouts shortened to suit the lanes.
_FIRST = {"one_minus_gamma": 0.01, "learning_rate": 3e-4}
FIRST_TRIAL = {
    "ppo": _FIRST
    | {
        "batch_size_pow": 6,
        "n_steps_pow": 8,
        "one_minus_gae_lambda": 0.05,
        "ent_coef": 1e-8,
        "clip_range": 0.2,
        "n_epochs": 10,
        "max_grad_norm": 0.5,
        "net_arch": "small",
        "activation_fn": "tanh",
        "log_std_init": -1.0,
    },
    "sac": _FIRST | {"batch_size_pow": 8, "train_freq": 1, "tau": 0.005, "net_arch": "medium"},
}


class Prepared(gymnasium.Wrapper):
    """The simulator as the peer likes it: flat inputs, the step if the end matters, and amounts within -1 and 1."""

    def __init__(self, task):
        super().__init__(task.make())
        self.horizon, own = task.horizon, self.env.action_space
        size = int(np.prod(self.env.observation_space.shape)) + bool(task.horizon)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (size,))
        self.has_amounts = isinstance(own, gymnasium.spaces.Box)
        self.action_space = gymnasium.spaces.Box(-1, 1, own.shape) if self.has_amounts else own

    def inputs(self, observations, step):
        flat = np.asarray(observations, np.float32).reshape(len(observations), -1)
        return np.concatenate([flat, np.full((len(flat), 1), step / self.horizon, "f")], 1) if self.horizon else flat

    def decisions(self, actions):
        if not self.has_amounts:
            return actions
        own = self.env.action_space
        amounts = own.low + (actions + 1) / 2 * (own.high - own.low)
        return (amounts if own.dtype.kind == "f" else amounts.round()).astype(own.dtype)

    def reset(self, **options):
        self.now = 0
        observation, info = self.env.reset(**options)
        return self.inputs(observation[None], 0)[0], info

    def step(self, action):
        self.now += 1
        observation, *rest = self.env.step(self.decisions(action))
        return self.inputs(observation[None], self.now)[0], *rest


class Snapshot:
    def __init__(self, model):
        self.prepared, self.normaliser = model.env.unwrapped.envs[0], copy.copy(model.get_vec_normalize_env())
        if self.normaliser:
            self.normaliser.obs_rms = self.normaliser.obs_rms.copy()
        if type(model).__module__.startswith("sbx"):
            # Its weights are immutable, and it has no constructor to copy it by.
            self.policy = object.__new__(type(model.policy))
            vars(self.policy).update(vars(model.policy))
        else:
            self.policy = type(model.policy)(**model.policy._get_constructor_parameters())
            self.policy.load_state_dict(model.policy.state_dict())

    def act_batch(self, observations, step, mask):
        inputs = self.prepared.inputs(observations, step)
        inputs = self.normaliser.normalize_obs(inputs) if self.normaliser else inputs
        # One batch size, so that SBX compiles once.
        padded = np.resize(inputs, (250, inputs.shape[1]))
        return self.prepared.decisions(self.policy.predict(padded, deterministic=True)[0][: len(inputs)])


def train(library, task, settings, seed, go_on):
    settings = {"n_envs": LANES[task.algorithm], "normalize": True, "n_timesteps": 1e9} | settings
    env, steps = DummyVecEnv([partial(Prepared, task)] * settings.pop("n_envs")), settings.pop("n_timesteps")
    if settings.pop("normalize"):
        env = VecNormalize(env, gamma=settings.get("gamma", 0.99))
    model = getattr(library, task.algorithm.upper())("MlpPolicy", env, seed=seed, **settings)
    return model.learn(int(steps), ConvertCallback(lambda *_: go_on(model)))


def sampled_settings(trial, task):
    from rl_zoo3.hyperparams_opt import HYPERPARAMS_SAMPLER

    settings = HYPERPARAMS_SAMPLER[task.algorithm](trial, 1, LANES[task.algorithm], {"using_her_replay_buffer": False})
    if task.algorithm == "ppo" and Prepared(task).has_amounts:
        settings["policy_kwargs"]["log_std_init"] = trial.suggest_float("log_std_init", -3, 0)
    return settings


def _updates_a_rollout(n_steps, batch_size, n_epochs, **_):
    return LANES["ppo"] * n_steps // batch_size * n_epochs


def search(name, seed, seconds, study_file):
    """One of the two processes of a study. Prints the policy that validation favoured at each mark."""
    import optuna

    task, seed, seconds, leaders = TASKS[name], int(seed), float(seconds), []
    study = optuna.create_study(
        study_name=name,
        storage=optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(study_file)),
        sampler=optuna.samplers.TPESampler(n_startup_trials=8, multivariate=True, seed=seed),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=2),
        direction="maximize",
        load_if_exists=True,
    )

    def objective(trial):
        started, scores = clock(), []

        def go_on(model):
            if clock() < min(started + CHECK_SECONDS * (len(scores) + 1), seconds):
                return True
            now, policy = clock(), Snapshot(model)
            scores.append(float(returns_of(policy, task.make, task.validation_episodes, first_seed=0).mean()))
            if not leaders or scores[-1] > leaders[-1][2]:
                leaders.append((now, policy, scores[-1], trial.params))
            trial.report(scores[-1], len(scores))
            if trial.should_prune():
                raise optuna.TrialPruned
            return clock() < min(started + TRIAL_SECONDS, seconds)

        settings = sampled_settings(trial, task)
        if task.algorithm == "ppo" and _updates_a_rollout(**settings) > MOST_UPDATES_A_ROLLOUT:
            raise optuna.TrialPruned
        train(stable_baselines3, task, settings, trial.number, go_on)
        return max(scores)

    if seed == 0:
        study.enqueue_trial(FIRST_TRIAL[task.algorithm])
    while clock() < seconds:
        # A run that diverges raises ValueError.
        study.optimize(objective, n_trials=1, catch=ValueError)
    last_by_mark = {min(mark for mark in (*MARKS, np.inf) if mark >= leader[0]): leader for leader in leaders}
    points = [point(at, policy, task, validation=v, settings=found) for at, policy, v, found in last_by_mark.values()]
    print(json.dumps(points))


def tuned(name, library, found):
    """With the Zoo's settings for the task or, where it has none, those that the search found."""
    task, library = TASKS[name], importlib.import_module(library)
    if task.zoo_name:
        import yaml

        listed = yaml.safe_load((_zoo_folder() / f"{task.algorithm}.yml").read_text())[task.zoo_name]
        settings = {"normalize": False} | {k: v for k, v in listed.items() if k not in ("policy", "env_wrapper")}
    else:
        import optuna

        settings = sampled_settings(optuna.trial.FixedTrial(json.loads(found)), task)
        if library is not stable_baselines3:
            import jax

            activation = settings["policy_kwargs"]["activation_fn"]
            settings["policy_kwargs"]["activation_fn"] = getattr(jax.nn, activation.__name__.lower())
            # The settings were found with this, which is not SBX's default.
            settings["policy_kwargs"]["ortho_init"] = True
    snapshots = Snapshots(task.tuned_seconds)
    model = train(library, task, settings, 0, lambda model: snapshots.go_on(partial(Snapshot, model)))
    if clock() < task.tuned_seconds:
        snapshots.take(partial(Snapshot, model))
    snapshots.report(task)


def _zoo_folder():
    """Found without importing the Zoo, which would cost the peer seconds."""
    return files("stable_baselines3").parent / "rl_zoo3" / "hyperparams"


{"search": search, "tuned": tuned}[sys.argv[1]](*sys.argv[2:])
