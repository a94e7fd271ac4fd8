"""A trained policy: raw observation in, legal action out."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from autodo.errors import InputError, as_path
from autodo.lazy import with_extra
from autodo.policy.bodies import BODIES, Body, Dense, Lookup
from autodo.policy.inputs import Inputs, Scaling, inputs_for
from autodo.policy.shortcut import Shortcut
from autodo.storage import Array, pack, write_whole

FORMAT = "autodo-policy"
# Version 1 had networks only, and so no "body".
FORMAT_VERSION = 2
MASK_KEY = "action_mask"
MODES = ("greedy", "squashed", "sampled", "uniform")
# So many rows of a layer stay in the processor's cache.
_ROWS_AT_ONCE = 1024
_MOST_KEPT_MASKS = 256
_FLAGS_AND_LABELS = frozenset({bool, int, float, str})


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """A network, trees or a table, with everything around it that turns observations into actions.

    `mode` is "greedy" (the likeliest action), "squashed" (the same through tanh), "sampled" (with noise
    of size `spread`) or "uniform" (any legal action). `strict` is off for a simulator that was seen to leave
    its own declared categories or horizon. `about` records where the policy came from.
    """

    inputs: Inputs
    scaling: Scaling
    body: Body
    mode: str = "greedy"
    spread: Array = field(default_factory=lambda: np.ones(1))
    needs_mask: bool = False
    strict: bool = True
    about: Mapping[str, Any] = field(default_factory=dict)

    @property
    def needs_step(self) -> bool:
        """Whether it acts differently as the end nears, and so must be given `step`."""
        return self.inputs.needs_step

    @property
    def mask_columns(self) -> slice | None:
        """Where a row holds the mask that the policy needs, if the observation has it."""
        fields = self.inputs.observations.fields if self.needs_mask else []
        return next((field.columns for field in fields if field.path == (MASK_KEY,)), None)

    def start(self, seed: int | None = None) -> "Episode":
        """Begin an episode, which counts steps and keeps any history. `seed` fixes a sampled policy's draws."""
        return Episode(self, self._rng if seed is None else np.random.default_rng(seed))

    def act(self, observation: Any, step: int | None = None, mask: Any = None) -> Any:
        """The action for one observation. Steps count from 0."""
        return self._act(observation, step, mask, self._rng)

    def act_batch(self, observations: Any, step: Any = None, mask: Any = None) -> Any:
        """The actions for observations batched as a Gymnasium vector environment batches them."""
        rows = self.inputs.observations.flatten_batch(observations)
        return self.inputs.actions.batch(self.act_rows(rows, step, self._given_mask(observations, mask)))

    def act_each(self, observations: Sequence[Any], step: Any = None, mask: Any = None) -> list[Any]:
        """A list of actions for a list of observations, each as `act` takes and gives them."""
        rows = np.empty((len(observations), self.inputs.observations.size))
        for at, observation in enumerate(observations):
            try:
                rows[at] = self.inputs.observations.flatten(observation)
            except InputError as error:
                raise InputError(f"Row {at}: {error}") from None
        if mask is None and observations and self._given_mask(observations[0], None) is not None:
            mask = [self._given_mask(observation, None) for observation in observations]
        return list(self.inputs.actions.values(self.act_rows(rows, step, mask)))

    def act_rows(self, rows: Array, step: Any, mask: Any, rng: np.random.Generator | None = None) -> Array:
        """As `act_batch`, between rows as the codecs lay them out."""
        return self.checked_decision(
            self._without_past(rows, step), self.checked_mask(mask, len(rows)), rng or self._rng
        )

    def knows(self, observation: Any, step: int | None = None) -> bool:
        """Whether a tabular policy has met this state. Other policies know every state."""
        try:
            situation = self._without_past(self.inputs.observations.flatten(observation)[None], step)
        except InputError:
            return False
        return not isinstance(self.body, Lookup) or bool(self.body.find(situation)[0] >= 0)

    def decide(self, situations: Array, mask: Array | None, rng: np.random.Generator) -> Array:
        """Action rows for situations. Scoring and every way of acting go through here."""
        actions = self.inputs.actions
        if self.mode == "uniform":
            return actions.rows(actions.choose_uniformly(rng, len(situations), mask))
        if len(situations) <= _ROWS_AT_ONCE:
            return self._chosen(self.body.outputs(self.inputs, self.scaling, situations), mask, rng)
        outputs = self._shortcut.many if self._shortcut else partial(self.body.outputs, self.inputs, self.scaling)
        pieces = (situations[at : at + _ROWS_AT_ONCE] for at in range(0, len(situations), _ROWS_AT_ONCE))
        return self._chosen(np.concatenate([outputs(piece) for piece in pieces]), mask, rng)

    def checked_decision(self, situations: Array, mask: Array | None, rng: np.random.Generator) -> Array:
        """As `decide`, for situations that came from outside."""
        self.check(situations)
        if isinstance(self.body, Lookup) and (new := self.body.find(situations) < 0).any():
            where = f" in row {new.argmax()}" if len(new) > 1 else ""
            raise InputError(
                f"The state{where} is new to this tabular policy, which plays only what was logged in each state. "
                "Follow present practice there; policy.knows(observation) tells beforehand."
            )
        return self.decide(situations, mask, rng)

    def check(self, situations: Array) -> None:
        """Refuse numbers that are not finite, unknown categories, and steps beyond the horizon."""
        codec, horizon = self.inputs.observations, self.inputs.horizon
        rows = situations[:, : codec.size]
        codec.refuse(rows, ~np.isfinite(rows), "it must be finite")
        if self.strict and codec.has_categories:
            codec.refuse(rows, codec.unknown_categories(rows), "its values are {low:g} to {high:g}")
        if horizon and self.needs_step:
            steps = situations[:, -1]
            if (outside := (steps < 0) | (self.strict & (steps >= horizon))).any():
                raise InputError(
                    f"step is {steps[outside][0]:g}, outside this policy's horizon: steps run from 0 to "
                    f"{horizon - 1}. Start a new episode."
                )

    def checked_mask(self, mask: Any, count: int | None) -> Array | None:
        """A mask, or a batch of `count`, as rows of flags."""
        actions = self.inputs.actions
        if mask is None:
            if self.needs_mask:
                raise InputError(f"This policy was trained with action masks: pass mask=, {actions.mask_form}.")
            return None
        if not actions.heads:
            raise InputError("A mask applies to discrete actions, and this policy has none.")
        try:
            allowed = actions.mask_rows(mask, count)
        except InputError:
            raise
        except (ValueError, TypeError, LookupError):
            raise InputError(f"The action mask must be {actions.mask_form}, not {mask!r:.80}.") from None
        if count is not None and count > 1 and len(actions.heads) == 1 and len(mask) != count:
            raise InputError(f"The action mask must be {actions.options} flags of 0 or 1 in each of {count} rows.")
        if (stuck := actions.stuck(allowed)).any():
            where = "" if count is None else f" in row {stuck.argmax()}"
            raise InputError(f"The action mask allows no action{where}; at least one must be allowed.")
        return allowed

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write the whole policy as an ONNX graph, once onnxruntime has been seen to act as `act` does."""
        file = as_path("The ONNX file", path)
        write_whole(file, with_extra("autodo.export", "onnx").checked_model(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy file, which `load_policy` opens."""
        write_whole(as_path("The policy file", path), self.to_bytes())

    def to_bytes(self) -> bytes:
        of_body, arrays = self.body.parts()
        header = {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "observation": self.inputs.observations.description,
            "action": self.inputs.actions.description,
            "horizon": self.inputs.horizon,
            "history": self.inputs.history,
            "body": type(self.body).__name__.lower(),
            **of_body,
            **{name: getattr(self, name) for name in _SAVED_AS_THEY_ARE},
        }
        return pack(
            header, arrays | {"shift": self.scaling.shift, "factor": self.scaling.factor, "spread": self.spread}
        )

    @classmethod
    def from_parts(cls, header: dict[str, Any], arrays: dict[str, Array]) -> "Policy":
        inputs = inputs_for(header["observation"], header["action"], header["horizon"], header["history"])
        policy = cls(
            inputs,
            Scaling(arrays["shift"], arrays["factor"]),
            BODIES[header.get("body", "dense")].from_parts(header, arrays),
            spread=arrays["spread"],
            **{name: header[name] for name in _SAVED_AS_THEY_ARE},
        )
        outputs = policy.body.outputs(inputs, policy.scaling, np.zeros((1, inputs.numbers + 1)))
        fit = outputs.shape == (1, inputs.actions.outputs) and np.isfinite(outputs + policy.spread).all()
        if policy.mode not in MODES or not fit:
            raise ValueError("its parts do not fit together")
        return policy

    def __repr__(self) -> str:
        needs = [name for name in ("step", "mask") if getattr(self, f"needs_{name}")]
        return f"Policy({self.about.get('agent', 'unnamed')}, {self.mode}, needs={needs})"

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng()

    @cached_property
    def _shortcut(self) -> Shortcut | None:
        if isinstance(self.body, Dense) and self.mode != "uniform" and self.inputs.history == 1:
            return Shortcut(self.inputs, self.scaling, self.body)
        return None

    @cached_property
    def _checked_masks(self) -> dict[Any, Array | None]:
        return {}

    def _act(self, observation: Any, step: Any, mask: Any, rng: np.random.Generator) -> Any:
        inputs, shortcut = self.inputs, self._shortcut
        row = inputs.observations.flatten(observation)
        if shortcut and (outputs := shortcut.one(row, step)) is not None:
            return inputs.actions.values(self._chosen(outputs, self._one_mask(observation, mask), rng))[0]
        situation = self._without_past(row[None], step)
        action = self.checked_decision(situation, self._one_mask(observation, mask), rng)
        if shortcut:
            shortcut.keep(situation, step)
        return inputs.actions.values(action)[0]

    def _chosen(self, outputs: Array, mask: Array | None, rng: np.random.Generator) -> Array:
        actions = self.inputs.actions
        if self.mode == "squashed":
            outputs = np.tanh(outputs)
        elif self.mode == "sampled":
            outputs = outputs + self.spread * actions.noise(rng, len(outputs))
        return actions.rows(actions.choose(outputs, mask))

    def _without_past(self, rows: Array, step: Any) -> Array:
        if self.inputs.history > 1:
            raise InputError(
                f"This policy uses the last {self.inputs.history} observations. "
                "Call episode = policy.start(), then episode.act(observation)."
            )
        if not self.needs_step:
            return self.inputs.begin(rows)
        if step is None:
            raise InputError("This policy needs the step number: pass step=t, counted from 0, or use policy.start().")
        steps = np.asarray(step)
        if steps.dtype.kind not in "iuf" or steps.shape not in ((), (len(rows),)) or (steps % 1 != 0).any():
            raise InputError(f"step must be a whole number, or one for each row, not {step!r:.80}.")
        return self.inputs.begin(rows, steps)

    def _given_mask(self, observation: Any, mask: Any) -> Any:
        within = mask is None and self.needs_mask and isinstance(observation, Mapping)
        return observation.get(MASK_KEY) if within else mask

    def _one_mask(self, observation: Any, mask: Any) -> Array | None:
        """Checking a mask takes as long as the network does, and the same few come again and again."""
        if mask is None and not self.needs_mask:
            return None
        mask, kept = self._given_mask(observation, mask), self._checked_masks
        entries = mask.tolist() if isinstance(mask, np.ndarray) else mask
        if type(entries) is not list or not _FLAGS_AND_LABELS.issuperset(map(type, entries)):
            return self.checked_mask(mask, None)
        if (allowed := kept.get(key := tuple(entries))) is None:
            if len(kept) >= _MOST_KEPT_MASKS:
                kept.clear()
            allowed = kept[key] = self.checked_mask(mask, None)
        return allowed


_SAVED_AS_THEY_ARE = ("mode", "needs_mask", "strict", "about")


class Episode:
    """One run of a policy from its first decision to its last."""

    def __init__(self, policy: Policy, rng: np.random.Generator) -> None:
        self.step = 0
        self._policy, self._rng = policy, rng
        self._last: tuple[Array, Array] | None = None

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The action for the next step's observation."""
        policy, inputs = self._policy, self._policy.inputs
        if inputs.history == 1:
            action = policy._act(observation, self.step, mask, self._rng)
        else:
            situation = self._situation(observation)
            row = policy.checked_decision(situation, policy._one_mask(observation, mask), self._rng)
            self._last, action = (situation, row), inputs.actions.values(row)[0]
        self.step += 1
        return action

    def record(self, observation: Any, action: Any) -> None:
        """Count a step whose action was chosen without asking the policy."""
        actions, situation = self._policy.inputs.actions, self._situation(observation)
        row = actions.legal_rows(actions.flatten(action)[None])
        self._policy.check(situation)
        self._last, self.step = (situation, row), self.step + 1

    def _situation(self, observation: Any) -> Array:
        inputs = self._policy.inputs
        row = inputs.observations.flatten(observation)[None]
        return inputs.begin(row, self.step) if self._last is None else inputs.advance(*self._last, row)
