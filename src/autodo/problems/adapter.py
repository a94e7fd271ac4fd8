"""One environment, new Gymnasium style or old Gym style, behind one interface."""

import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium

from autodo.errors import InputError
from autodo.policy.policy import MASK_KEY
from autodo.problems.allowance import allowance
from autodo.problems.randomness import StrayGenerators, seed_globals
from autodo.problems.simulator import Simulator

_MASK_METHOD = "action_masks"


class Adapted:
    """`observation` and `info` are the latest, exactly as the environment gave them."""

    observation: Any
    info: Any

    def __init__(self, simulator: Simulator) -> None:
        # A simulator that draws its parameters when built must be the same problem in every copy.
        seed_globals(0)
        env = self.env = simulator.build()
        if isinstance(env, gymnasium.vector.VectorEnv):
            raise InputError(f"{simulator.name} builds a vector environment. Build one plain environment.")
        for needed in ("reset", "step", "observation_space", "action_space"):
            if getattr(env, needed, None) is None:
                raise InputError(
                    f"{simulator.name} has no {needed}. A simulator needs reset(), step(action), "
                    "observation_space and action_space, as in Gymnasium."
                )
        parameters = inspect.signature(env.reset).parameters.values()
        self._takes_seed = any(it.name == "seed" or it.kind is it.VAR_KEYWORD for it in parameters)
        self._mask_method = attribute(env, _MASK_METHOD)
        self._core = getattr(env, "unwrapped", env)
        # Gymnasium makes `np_random` on first use, which would be too late to seed it.
        getattr(self._core, "np_random", None)
        self.strays = StrayGenerators(env, seeded=False)
        self._seeded: bool | None = None
        self._step = allowance.counted(env.step)

    def reset(self, seed: int) -> None:
        self.strays.reseed(seed ^ 0x5555_5555)
        if self._takes_seed:
            first = self.env.reset(seed=seed)
        else:
            if callable(getattr(self.env, "seed", None)):
                self.env.seed(seed)
            first = self.env.reset()
        if (seeded := getattr(self._core, "_np_random_seed", None) == seed) != self._seeded:
            self.strays, self._seeded = StrayGenerators(self.env, seeded), seeded
        # Again, for a simulator that fixes its seed in reset.
        self.strays.reseed(seed ^ 0x2AAA_AAAA)
        self.observation, self.info = first if self._has_info(first) else (first, {})

    def step(self, action: Any) -> tuple[Any, Any, Any]:
        outcome = self._step(action)
        size = len(outcome) if isinstance(outcome, (tuple, list)) else 0
        if size == 5:
            self.observation, reward, terminated, truncated, self.info = outcome
            return reward, terminated, truncated
        if size == 4:
            self.observation, reward, done, self.info = outcome
            cut = isinstance(self.info, Mapping) and self.info.get("TimeLimit.truncated", False)
            return reward, done and not cut, done and cut
        raise InputError(f"step() must return (observation, reward, terminated, truncated, info), not {outcome!r:.80}.")

    def mask(self) -> Any:
        return find_mask(self.observation, self.info, self._mask_method)

    def close(self) -> None:
        if callable(getattr(self.env, "close", None)):
            self.env.close()

    def _has_info(self, first: Any) -> bool:
        if not (isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], Mapping | None)):
            return False
        # An old-style Tuple observation whose second part is a Dict looks like (observation, info).
        parts = getattr(self.env.observation_space, "spaces", None)
        keys = getattr(parts[1], "spaces", None) if isinstance(parts, tuple) and len(parts) == 2 else None
        return not (isinstance(keys, Mapping) and set(keys) == set(first[1] or ()))


def attribute(env: Any, name: str) -> Any:
    """Wrappers do not forward attributes, so look through them."""
    while env is not None and not hasattr(env, name):
        env = getattr(env, "env", None)
    return getattr(env, name, None)


def find_mask(observation: Any, info: Any, method: Any = None) -> Any:
    for holder in (info, observation):
        if isinstance(holder, dict) and MASK_KEY in holder:
            return holder[MASK_KEY]
    return method() if callable(method) else None
