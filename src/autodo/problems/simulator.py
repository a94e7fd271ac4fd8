"""A user's simulator, however it was named, as a recipe that any process can build."""

import copy
import difflib
import os
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

import autodo.envs  # noqa: F401
from autodo.errors import InputError, positive_number, whole_number
from autodo.problems.fingerprint import fingerprint
from autodo.problems.user_code import Copier, load_module, load_named

LONGEST_HISTORY = 64
LONGEST_EPISODE = 10_000_000


class Simulator:
    """A Gymnasium id, "file.py:Name", "module:Name", or an environment class, factory or instance.

    `horizon` is the number of decisions after which the task really ends; `False` says it never does.
    `max_episode_steps` cuts episodes without ending the task. `discount` weighs later rewards in every
    score. `history` is how many recent observations a policy sees. Other keywords go to the environment.
    """

    def __init__(
        self,
        env: Any,
        *,
        horizon: int | None = None,
        max_episode_steps: int | None = None,
        discount: float = 1.0,
        history: int = 1,
        **env_kwargs: Any,
    ) -> None:
        self.continuing = horizon is False
        self.horizon = None if self.continuing else _length("horizon", horizon)
        self.cut = self._given_cut = _length("max_episode_steps", max_episode_steps)
        if self.horizon and self.cut and self.cut < self.horizon:
            raise InputError(f"max_episode_steps={self.cut} would cut episodes before horizon={self.horizon}.")
        self.discount = positive_number("discount", discount, most=1)
        self.history = whole_number("history", history, most=LONGEST_HISTORY)
        self.kwargs = env_kwargs
        self._wrappers: list[Callable[[Any], Any]] = []
        self._build_vector: Callable[..., Any] | None = None
        self._vector_takes_cut = False

        env = os.fspath(env) if isinstance(env, os.PathLike) else env
        found = _look_up(env) if isinstance(env, str) else env
        self.name: str = env if isinstance(env, str) else _name_of(found)
        found = _untouched_spec(found) or found
        if isinstance(found, EnvSpec):
            self._follow(found)
        elif isinstance(found, gymnasium.vector.VectorEnv):
            raise InputError(
                "This is a vector environment. Pass one plain environment, or register both with Gymnasium "
                "(entry_point and vector_entry_point) and pass the id."
            )
        elif _is_instance(found):
            if env_kwargs:
                raise InputError(f"{', '.join(env_kwargs)} cannot be applied to a built simulator; pass its class.")
            self._build: Callable[..., Any] = Copier(found)
        elif callable(found):
            self._build = found
        else:
            raise InputError(
                f"{found!r:.80} is not a simulator. Pass a Gymnasium id, file.py:Name, module:Name, or an "
                "environment class, factory or instance."
            )
        self._origin = found if _is_instance(found) else self._build

    @property
    def has_vector(self) -> bool:
        return self._build_vector is not None

    def build(self) -> Any:
        env = self._build(**self.kwargs)
        for wrap in self._wrappers:
            env = wrap(env)
        return env

    def build_vector(self, count: int, cut: int) -> Any:
        assert self._build_vector
        limit = {"max_episode_steps": cut} if self._vector_takes_cut else {}
        return self._build_vector(num_envs=count, **limit, **self.kwargs)

    def read_alike(self, other: Any) -> "Simulator":
        """Another simulator, with this one's horizon, cut and discount unless it states its own."""
        alike = copy.copy(as_simulator(other))
        if not (alike.horizon or alike.continuing or alike._given_cut):
            alike.horizon, alike.continuing = self.horizon, self.continuing
            alike.cut = self._given_cut or (None if self.horizon else alike.cut)
        if alike.discount == 1:
            alike.discount = self.discount
        return alike

    def fingerprint(self) -> str:
        reading = (self.horizon, self.continuing, self.cut, self.discount, self.history)
        return fingerprint((self._origin, self._wrappers, self.kwargs, reading))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_origin": self._build}

    def __repr__(self) -> str:
        return f"Simulator({self.name})"

    def _follow(self, spec: EnvSpec) -> None:
        """Entry points are loaded here, so that a worker needs no registration."""
        if spec.entry_point is None:
            raise InputError(f"{spec.id} has only a vector form. Register a plain entry_point too.")
        self._build = _creator(spec.entry_point)
        self.kwargs = {**spec.kwargs, **self.kwargs}
        self.cut = self.cut or (None if self.horizon else spec.max_episode_steps)
        self._wrappers = [partial(_creator(it.entry_point), **(it.kwargs or {})) for it in spec.additional_wrappers]
        if spec.vector_entry_point and not self._wrappers:
            self._build_vector = _creator(spec.vector_entry_point)
            self._vector_takes_cut = spec.max_episode_steps is not None


def as_simulator(problem: Any) -> Simulator:
    return problem if isinstance(problem, Simulator) else Simulator(problem)


def _length(name: str, value: Any) -> int | None:
    return None if value is None else whole_number(name, value, most=LONGEST_EPISODE)


def _creator(entry_point: Any) -> Callable[..., Any]:
    try:
        return entry_point if callable(entry_point) else load_env_creator(entry_point)
    except (ImportError, AttributeError, gymnasium.error.Error) as error:
        raise InputError(f"Cannot load {entry_point}: {error}") from error


def _is_instance(env: Any) -> bool:
    return not isinstance(env, type) and hasattr(env, "step") and hasattr(env, "reset")


def _name_of(env: Any) -> str:
    if _is_instance(env):
        spec = getattr(env, "spec", None)
        return spec.id if isinstance(spec, EnvSpec) else type(getattr(env, "unwrapped", env)).__name__
    return str(getattr(env, "__name__", type(env).__name__))


def _look_up(name: str) -> Any:
    registry = gymnasium.registry
    if name in registry:
        return registry[name]
    home, _, last = name.rpartition(":")
    if home and all(part.isidentifier() for part in last.split(".")):
        return load_named(name)
    if home:
        load_module(home)
    versions = [spec for spec in registry.values() if last in (spec.id, spec.id.rpartition("-v")[0])]
    if versions:
        return max(versions, key=lambda spec: spec.version or 0)
    if name.endswith(".py"):
        raise InputError(f"Name the simulator inside the file too: {name}:ClassName.")
    close = difflib.get_close_matches(last, registry, n=3)
    hint = f"Did you mean {' or '.join(close)}?" if close else "For your own, write file.py:Name or module:Name."
    raise InputError(f"No simulator is registered as {last!r}. {hint}")


def _untouched_spec(env: Any) -> EnvSpec | None:
    """The registration of an instance that is just as `gymnasium.make` left it, and has a vector form."""
    spec = env.spec if isinstance(env, gymnasium.Env) else None
    if spec is None or not spec.vector_entry_point or spec.additional_wrappers:
        return None
    with closing(gymnasium.make(spec)) as fresh:
        return spec if fingerprint(fresh) == fingerprint(env) else None
