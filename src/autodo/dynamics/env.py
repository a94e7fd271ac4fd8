"""A fitted model as a Gymnasium environment, for what-if runs."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from autodo.dynamics.model import World
from autodo.dynamics.replica import Replica
from autodo.errors import InputError, whole_number
from autodo.policy.codec import Codec, Description
from autodo.policy.columns import TableCodec
from autodo.storage import Array


class ModelEnv(gymnasium.Env[Any, Any]):
    """Observations and actions are in the problem's own terms. `quality` says how well the model predicts.

    An episode starts where a real one did, or at `reset(options={"state": ..., "step": ...})`. `info["doubt"]` is
    about 1 for decisions like the real ones, and several times that where the model is guessing.
    """

    def __init__(self, replica: Replica, quality: list[dict[str, Any]] | None = None) -> None:
        self._replica, self._inputs, self.quality = replica, replica.model.inputs, quality or []
        self.observation_space = _space_of(self._inputs.observations)
        self.action_space = _space_of(self._inputs.actions)
        self._world: World | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        replica, codec, options = self._replica, self._inputs.observations, options or {}
        if set(options) - {"state", "step"} or set(options) == {"step"}:
            raise InputError(f"The options of reset are 'state' and, with it, 'step'; not {sorted(options)}.")
        if "state" in options:
            row = codec.flatten(options["state"])[None]
            codec.refuse(row, ~np.isfinite(row), "it must be finite")
            step = whole_number("step", options.get("step", 0), least=0, most=(self._inputs.horizon or np.inf) - 1)
            self._world = replica.model.world_without_past(row, step)
        else:
            drawn = self.np_random.integers(len(replica.firsts.situations), size=1)
            self._world = World(*(part[drawn] for part in replica.firsts))
        self._member, self._steps = self.np_random.integers(2**16, size=1), 0
        return self._observation(self._world), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._world is None:
            raise gymnasium.error.ResetNeeded("No episode is under way: call reset() first.")
        rows = self._inputs.actions.legal_rows(self._inputs.actions.flatten(action)[None])
        world, rewards, endings, doubt = self._replica.model.step(self._world, rows, self.np_random, self._member)
        terminated, self._steps = bool(self.np_random.random() < endings[0]), self._steps + 1
        self._world, truncated = None if terminated else world, self._steps >= self._replica.outline.length
        info = {"doubt": float(doubt[0])}
        return self._observation(world), float(rewards[0]), terminated, truncated and not terminated, info

    def _observation(self, world: World) -> Any:
        return self._inputs.observations.values(world.situations[:, : self._inputs.observations.size])[0]


class TableSpace(gymnasium.Space[Any]):
    """Rows of a table, or one column's labels or numbers, as a policy from that table takes and gives them."""

    def __init__(self, codec: Codec) -> None:
        super().__init__()
        self._codec = codec

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        codec = self._codec
        low = np.where(np.isfinite(codec.low), codec.low, np.minimum(codec.high, 1) - 1)
        row = self.np_random.uniform(low, np.where(np.isfinite(codec.high), codec.high, low + 1) + codec.whole)
        return codec.values(np.where(codec.whole, np.floor(row), row)[None])[0]

    def contains(self, x: Any) -> bool:
        try:
            return bool(np.isfinite(self._codec.flatten(x)).all())
        except InputError:
            return False


def _space_of(codec: Codec) -> gymnasium.Space[Any]:
    return TableSpace(codec) if isinstance(codec, TableCodec) else _described(codec.description)


def _described(node: Description) -> gymnasium.Space[Any]:
    if "tuple" in node:
        return spaces.Tuple(map(_described, node["tuple"]))
    if "dict" in node:
        return spaces.Dict([(key, _described(part)) for key, part in node["dict"]])
    bounds: list[Array] = [np.reshape(node[end], node["shape"]).astype(node["dtype"]) for end in ("low", "high")]
    low, high = bounds
    if node["kind"] != "category":
        return spaces.Box(low, high, dtype=node["dtype"])
    if node["shape"]:
        return spaces.MultiDiscrete(high - low + 1, node["dtype"], start=low)
    return spaces.Discrete(int(high - low) + 1, start=int(low))
