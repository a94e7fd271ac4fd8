"""A policy that goes on learning the system that it runs."""

import os
import secrets
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, NoReturn

import numpy as np

from autodo.errors import InputError, as_path, whole_number
from autodo.policy.files import ADAPTIVE_FORMAT
from autodo.storage import Array, check_version, pack, write_whole
from autodo.tabular.labels import Labels
from autodo.tabular.model import Entries, Model
from autodo.tabular.strategy import Knowledge, Strategy, Turn

FORMAT_VERSION = 1
_OF_STRATEGY = "strategy_"


@dataclass(eq=False, repr=False)
class AdaptivePolicy:
    """Call `act`, then `observe` with what came of it. `reset` forgets all that was observed.

    `seen` counts the transitions observed, by their keys in `model`; `notes` is whatever else they taught.
    """

    model: Model
    strategy: Strategy
    state_labels: Labels
    action_labels: Labels
    about: Mapping[str, Any] = field(default_factory=dict)
    seen: Counter[int] = field(default_factory=Counter)
    notes: Array = field(default_factory=lambda: np.zeros(0))

    needs_step = needs_mask = False

    def __post_init__(self) -> None:
        self.seen, self.notes = Counter(self.seen), self.notes.copy()
        self._turn = Turn.among(self.model.actions, secrets.randbits(64))
        self._mind: Any = None

    @property
    def states(self) -> list[Any]:
        return list(self.state_labels.values)

    @property
    def actions(self) -> list[Any]:
        return list(self.action_labels.values)

    @property
    def formula(self) -> str | None:
        """The formula whose highest value it plays, if it has one."""
        return self.strategy.formula

    @property
    def observed(self) -> int:
        """How many transitions it has learnt from."""
        return self.seen.total()

    def act(self, state: Any, step: int | None = None, mask: Any = None) -> Any:
        """The action for a state. `mask` is a list of the allowed actions' labels, or a flag for each action."""
        return self.action_labels.values[self._decide(self.state_labels.number(state), mask)]

    def act_batch(self, states: Any, step: Any = None, mask: Any = None) -> Array:
        """An action for each state, all from what is known now. `mask` has an entry for each."""
        states = _listed(states.to_dicts() if hasattr(states, "to_dicts") else states, "states must be a list")
        masks = [None] * len(states) if mask is None else _listed(mask, "mask must have an entry for each state")
        if len(masks) != len(states):
            raise InputError(f"mask has {len(masks)} entries, and there are {len(states)} states.")
        chosen = [self._decide(self.state_labels.number(state), allowed) for state, allowed in zip(states, masks)]
        labels = self.action_labels.values
        return np.array(labels, None if len(set(map(type, labels))) == 1 else object)[chosen]

    def observe(self, state: Any, action: Any, next_state: Any) -> None:
        """Learn from one transition, even one that the prior held impossible. The action need not be the policy's."""
        numbers = (
            self.state_labels.number(state),
            self.action_labels.number(action),
            self.state_labels.number(next_state, "next state"),
        )
        key = (numbers[0] * self.model.actions + numbers[1]) * self.model.states + numbers[2]
        if self._mind is None or key not in self._rewards:
            keys = np.array([key])
            if self._mind is None or (key not in self.seen and self.model.counts.places(keys)[0] < 0):
                self._wake(key)
            self._rewards[key] = float(self.model.reward_at(keys)[0])
        self._kernels.observe(self._mind, *numbers, self._rewards[key])
        self.seen[key] += 1

    def reset(self, seed: int | None = None) -> None:
        """Go back to the prior, for a new system. `seed` fixes the policy's own random draws."""
        self.seen, self.notes, self._mind = Counter(), np.zeros(0), None
        self._reseed(seed)

    def start(self, seed: int | None = None) -> "AdaptiveEpisode":
        """Begin an episode, which observes each transition by itself. The policy keeps what the episode learns."""
        self._reseed(seed)
        return AdaptiveEpisode(self)

    def copy(self) -> "AdaptivePolicy":
        """One that knows the same now, and learns apart from here on."""
        return replace(self)

    def export_onnx(self, path: str | os.PathLike[str]) -> NoReturn:
        raise InputError(
            "An adaptive policy cannot be exported to ONNX: it plans again after every transition that it observes, "
            "and an ONNX graph keeps no state. Deploy the policy file, with autodo.load_policy or autodo serve."
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        write_whole(as_path("The policy file", path), self.to_bytes())

    def to_bytes(self) -> bytes:
        of_model, arrays = self.model.parts()
        header = {"format": ADAPTIVE_FORMAT, "version": FORMAT_VERSION, "model": of_model, "about": dict(self.about)}
        header |= {"kind": self.strategy.kind, "settings": dict(self.strategy.settings)}
        header |= {"states": self.states, "actions": self.actions}
        arrays |= {_OF_STRATEGY + name: array for name, array in self.strategy.arrays.items()}
        seen_keys, seen = self._seen_entries()
        return pack(header, arrays | {"seen_keys": seen_keys, "seen": seen, "notes": self.notes})

    @classmethod
    def from_parts(cls, header: dict[str, Any], arrays: dict[str, Array]) -> "AdaptivePolicy":
        check_version(header, FORMAT_VERSION)
        model, seen = Model.from_parts(header["model"], arrays), Entries(arrays["seen_keys"], arrays["seen"])
        seen.check(model.rows * model.states)
        own = {name.removeprefix(_OF_STRATEGY): it for name, it in arrays.items() if name.startswith(_OF_STRATEGY)}
        labels = Labels(header["states"], "state"), Labels(header["actions"], "action")
        if tuple(map(len, labels)) != (model.states, model.actions) or (seen.values < 1).any():
            raise ValueError("its parts do not fit together")
        counted = Counter(dict(zip(seen.keys.tolist(), map(int, seen.values))))
        strategy = Strategy(header["kind"], header["settings"], own)
        return cls(model, strategy, *labels, header["about"], counted, arrays["notes"])

    def __repr__(self) -> str:
        formula = f", {self.formula}" if self.formula else ""
        return f"AdaptivePolicy({self.about.get('agent', self.strategy.kind)}{formula}, observed={self.observed})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A mind's arrays are views of one block, which a copy would pull apart."""
        parts = self.model, self.strategy, self.state_labels, self.action_labels, self.about, self.seen, self.notes
        return type(self), parts

    def _reseed(self, seed: int | None) -> None:
        if seed is not None:
            self._turn.stream[0] = whole_number("seed", seed, least=0) % 2**64

    def _seen_entries(self) -> Entries:
        return Entries.summed(list(self.seen), list(self.seen.values()))

    def _wake(self, key: int | None = None) -> None:
        """Build the mind, with room for every transition of the prior, those seen, and the one with this key."""
        self._kernels = import_module("autodo.tabular.mind")
        seen = self._seen_entries()
        expected = self.model.counts.plus(seen).plus(Entries.summed([] if key is None else [key], 1.0))
        try:
            mind = self.strategy.mind(Knowledge(self.model, seen, expected))
            if len(self.notes):
                mind.notes[:] = self.notes
        except InputError:
            raise
        except (ValueError, TypeError, LookupError) as error:
            raise InputError(f"The policy is damaged ({error}). Copy it again from its run folder.") from error
        self._mind, self.notes = mind, mind.notes
        self._rewards: dict[int, float] = {}

    def _decide(self, state: int, mask: Any) -> int:
        if self._mind is None:
            self._wake()
        self._turn.allowed[:] = True if mask is None else self._flags(mask)
        return int(self._kernels.decide(self._mind, state, self._turn))

    def _flags(self, mask: Any) -> Array:
        entries = _listed(mask, "mask must list the allowed actions, or give a flag for each action")
        flags, labels = np.zeros(self.model.actions, bool), self.action_labels
        are_flags = len(entries) == len(flags) and all(not isinstance(it, str) and it in (0, 1) for it in entries)
        # Where actions have labels of their own, 0 and 1 may be among them; True and False never are.
        own = not labels.are_numbers and all(type(it) is not bool and it in labels.values for it in entries)
        if are_flags and not own:
            flags[:] = entries
        else:
            flags[[labels.number(entry, "allowed action") for entry in entries]] = True
        if not flags.any():
            raise InputError("The action mask allows no action; at least one must be allowed.")
        return flags


def _listed(values: Any, rule: str) -> list[Any]:
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__iter__") or getattr(values, "ndim", 1) == 0:
        raise InputError(f"{rule}, not {values!r:.80}.")
    return values.tolist() if isinstance(values, np.ndarray) else list(values)


class AdaptiveEpisode:
    """One run of a policy. Each state is taken to have followed from the last action."""

    def __init__(self, policy: AdaptivePolicy) -> None:
        self.step, self._policy = 0, policy
        self._last: tuple[Any, Any] | None = None

    def act(self, state: Any, mask: Any = None) -> Any:
        if self._last:
            self._policy.observe(*self._last, state)
            self._last = None
        action = self._policy.act(state, mask=mask)
        self._last, self.step = (state, action), self.step + 1
        return action

    def observe(self, state: Any, action: Any, next_state: Any) -> None:
        """For the last transition, or where another action was taken than the one advised."""
        self._policy.observe(state, action, next_state)
        self._last = None
