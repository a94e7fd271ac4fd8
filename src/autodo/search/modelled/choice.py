"""What the `models` argument asks for, and the pipelines that follow from it."""

from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

from autodo.agents import CMAES, DQN, PPO, SAC, Agent, Choice
from autodo.agents.domains import Settings
from autodo.agents.modelled import ModelBased
from autodo.dynamics.regressors import REGRESSORS
from autodo.errors import InputError
from autodo.problems.logs.log import Log
from autodo.search.openings import Entries, bent, with_the_rest

_NONE = "none"
_ALIASES = {"gaussianprocess": "gp", "randomforest": "forest", "neural": "ensemble"}
_ROLES = ("transition", "reward")
_LONGEST_WHOLE = 100


class ModelChoice(NamedTuple):
    """The regressors open to each role. `forced` pipelines enter whatever the budget; `direct` ones use no model."""

    transition: tuple[str, ...] = tuple(REGRESSORS)
    reward: tuple[str, ...] = tuple(REGRESSORS)
    forced: bool = False
    direct: bool = True
    log: Log | None = None

    def wrapped(self, agents: Mapping[str, Agent], **pinned: Any) -> dict[str, Agent]:
        if not self.transition:
            return {}
        kinds: dict[str, Any] = {"transition_model": _open(self.transition), "reward_model": _open(self.reward)}
        return {f"{name}+model": ModelBased(agent=agent, **kinds, **pinned) for name, agent in agents.items()}


def _open(kinds: tuple[str, ...]) -> Choice | str:
    return Choice(*kinds) if len(kinds) > 1 else kinds[0]


def model_choice(models: Any) -> ModelChoice:
    """From None, or one or a list of: a name, "none", "transition/reward", a mapping of those roles, or a Log."""
    if models is None:
        return ModelChoice()
    listed = list(models) if isinstance(models, list | tuple) else [models]
    logs = [entry for entry in listed if isinstance(entry, Log)]
    named = [entry for entry in listed if not isinstance(entry, Log) and not _is_none(entry)]
    direct = any(map(_is_none, listed))
    if not listed:
        raise InputError(f"models is empty. Leave it out, or name some of: {', '.join(REGRESSORS)}, {_NONE}.")
    if len(logs) > 1:
        raise InputError("models can hold one log to seed the model, not several. Join their tables first.")
    if not named:
        return ModelChoice(forced=True, direct=direct, log=logs[0]) if logs else ModelChoice((), ())
    transition, reward = (tuple(dict.fromkeys(chain(*kinds))) for kinds in zip(*map(_by_role, named)))
    return ModelChoice(transition, reward, True, direct, logs[0] if logs else None)


def _is_none(entry: Any) -> bool:
    return isinstance(entry, str) and entry.lower() == _NONE


def _by_role(entry: Any) -> list[list[str]]:
    if not isinstance(entry, Mapping):
        return [[kind] for kind in kinds_named(entry)]
    if set(entry) - set(_ROLES):
        raise InputError(f"The keys of models are 'transition' and 'reward', not {list(entry)}.")
    wanted = [entry.get(role, list(REGRESSORS)) for role in _ROLES]
    return [list(map(_kind_named, it if it and isinstance(it, list | tuple) else [it])) for it in wanted]


def kinds_named(name: Any) -> tuple[str, str]:
    """The transition's regressor and the reward's."""
    transition, reward = name.split("/") if isinstance(name, str) and name.count("/") == 1 else (name, name)
    return _kind_named(transition), _kind_named(reward)


def _kind_named(name: Any) -> str:
    plain = "".join(filter(str.isalpha, name.lower())) if isinstance(name, str) else ""
    if (kind := _ALIASES.get(plain, plain)) not in REGRESSORS:
        raise InputError(
            f"{name!r:.80} is not a kind of model. Name some of {', '.join(REGRESSORS)}, or a transition model and "
            "a reward model as in 'gp/forest'."
        )
    return kind


def first_tries(agents: Mapping[str, Agent], horizon: int | None, variations: list[Settings]) -> Entries:
    """What "auto" tries first in a model: PPO with each of `variations`, as steps are cheap there, then the others."""
    quick = {"gamma": 0.98, "lanes": 64, "rollout": 2048, "log_spread": -1.0}
    # A short task is best learnt whole.
    whole = {"gamma": 1.0, "branching": 0.0} if horizon and horizon <= _LONGEST_WHOLE else {}
    replay = {"learning_rate": 2e-3, "lanes": 32, "replay_ratio": 0.1, "branching": 0.8, "branch_length": 15}
    tries: list[tuple[type[Agent], Settings]] = [(PPO, quick | more | whole) for more in variations] + [
        (SAC, replay),
        (DQN, replay),
        (CMAES, {"episodes": 4}),
    ]
    modelled = {name: agent for name, agent in agents.items() if isinstance(agent, ModelBased)}
    return with_the_rest(bent(tries, modelled), modelled, variations[0])
