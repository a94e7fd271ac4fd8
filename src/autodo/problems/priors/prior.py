"""What is believed about a small system before the one try at running it."""

import hashlib
import json
import math
import os
from importlib import import_module
from typing import Any, Self

import numpy as np

from autodo.errors import InputError, as_path, positive_number, whole_number
from autodo.problems.priors.files import read_file
from autodo.problems.priors.named import NAMED
from autodo.problems.priors.parts import Parts, from_arrays
from autodo.storage import Array
from autodo.tabular.labels import Labels
from autodo.tabular.model import Entries, Model

FILE_SUFFIXES = (".json", ".dat", ".zz")
HIGHEST_DISCOUNT = 0.9999
LONGEST_HORIZON = 1_000_000
_USUAL_ACCURACY = 1e-3


class Prior:
    """A Dirichlet distribution over each state and action's next state, with known rewards.

    `counts[x, u, y]` says how often, as if from experience, action u has led from state x to state y; 0 rules
    it out. `rewards` has the same shape, or leaves out y. Either may be a SciPy sparse array. `start` is a state,
    or a chance for each. `states` and `actions` give labels. A try lasts `horizon` steps: by default, until all
    later rewards together are worth at most `accuracy`.
    """

    def __init__(
        self,
        counts: Any,
        rewards: Any,
        *,
        start: Any = 0,
        discount: float = 0.95,
        accuracy: float | None = None,
        horizon: int | None = None,
        states: Any = None,
        actions: Any = None,
        name: str = "prior",
    ) -> None:
        self._take(from_arrays(counts, rewards, states, actions), start, discount, accuracy, horizon, name)

    def _take(
        self,
        parts: Parts,
        start: Any = 0,
        discount: float = 0.95,
        accuracy: float | None = None,
        horizon: int | None = None,
        name: str = "prior",
    ) -> None:
        self.name, self.state_labels, self.action_labels = str(name), parts.states, parts.actions
        self.discount = positive_number("A prior's discount", discount, most=HIGHEST_DISCOUNT)
        self.model = parts.model(start, self.discount)
        largest = max(map(abs, self.model.reward_range)) or 1.0
        wanted = _USUAL_ACCURACY * min(largest, 1) if accuracy is None else positive_number("accuracy", accuracy)
        needed = math.ceil((math.log(wanted) + math.log((1 - self.discount) / largest)) / math.log(self.discount))
        if horizon is None and needed > LONGEST_HORIZON:
            raise InputError(
                f"An accuracy of {wanted:g} needs {needed:,} steps; the limit is {LONGEST_HORIZON:,}. "
                "Ask for less accuracy, or give a horizon."
            )
        self.horizon = max(1, needed) if horizon is None else whole_number("horizon", horizon, most=LONGEST_HORIZON)

    @classmethod
    def _of(cls, parts: Parts, name: str, options: dict[str, Any]) -> Self:
        """The caller's `options` override the source's own."""
        if unknown := sorted(set(options) - set(known := ("start", "discount", "accuracy", "horizon", "name"))):
            raise InputError(f"A prior has no option {unknown[0]!r}. Its options are: {', '.join(known)}.")
        sources: tuple[Any, ...] = {"name": name}, parts.options, options
        given = {key: it for source in sources for key, it in source.items() if it is not None}
        prior = cls.__new__(cls)
        prior._take(parts, **given)
        return prior

    @classmethod
    def read(cls, source: Any, **options: Any) -> Self:
        """A JSON file, a BBRL distribution (.dat or .zz), or a table of state, action, next state, count and reward.

        `options` are `start`, `discount`, `accuracy`, `horizon` and `name`.
        """
        path = as_path("The prior", source) if isinstance(source, str | os.PathLike) else None
        try:
            if path and path.suffix.lower() in FILE_SUFFIXES:
                return cls._of(read_file(path), path.stem, options)
            parts = import_module("autodo.problems.priors.table").from_table(source)
            return cls._of(parts, path.stem if path else "prior", options)
        except InputError as error:
            raise InputError(f"{path}: {error}" if path and str(path) not in str(error) else str(error)) from None

    @classmethod
    def named(cls, name: str, **options: Any) -> Self:
        """GC, GDL or Grid; UGC, UGDL or UGrid, which know only their rewards; Offers or Mine."""
        if not (found := known_name(name)):
            raise InputError(f"No prior is named {name!r:.80}. The names are: {', '.join(NAMED)}.")
        return cls._of(from_arrays(*NAMED[found]()), found, options)

    @classmethod
    def from_log(cls, log: Any, *, strength: float = 1.0, **options: Any) -> Self:
        """What a log with few states and actions teaches: its transitions as counts, and its mean rewards.

        Each state and action gets a further count of `strength`, shared among the states seen to follow that state.
        """
        parts = import_module("autodo.problems.priors.logged").from_log(log, positive_number("strength", strength))
        return cls._of(parts, log.name, options)

    @property
    def states(self) -> list[Any]:
        return list(self.state_labels.values)

    @property
    def actions(self) -> list[Any]:
        return list(self.action_labels.values)

    @property
    def counts(self) -> Array:
        """As a dense array."""
        return self._dense(self.model.counts, np.zeros(self.model.rows))

    @property
    def rewards(self) -> Array:
        """As a dense array."""
        return self._dense(self.model.rewards, self.model.usual_rewards)

    @property
    def start(self) -> Any:
        """The first state, or a chance for each where it varies."""
        chances = self.model.start
        return self.states[chances.argmax()] if chances.max() == 1 else chances.copy()

    def _dense(self, entries: Entries, usual: Array) -> Array:
        dense = np.repeat(usual, self.model.states)
        dense[entries.keys] = entries.values
        return dense.reshape(self.model.states, self.model.actions, -1)

    def numbered_like(self, states: Labels, actions: Labels, whose: str) -> Model:
        """The model, with states and actions in the order of another's labels."""
        model = self.model
        if (model.states, model.actions) != (len(states), len(actions)):
            raise InputError(
                f"{self.name} has {model.states:,} states and {model.actions:,} actions, but {whose} has "
                f"{len(states):,} and {len(actions):,}. They must match."
            )
        try:
            state, action = _renumbering(self.state_labels, states), _renumbering(self.action_labels, actions)
        except InputError as error:
            raise InputError(f"{self.name} has other labels than {whose}. {error}") from None
        row = (state[:, None] * model.actions + action).ravel()
        tables = [
            Entries.summed(row[keys // model.states] * model.states + state[keys % model.states], values)
            for keys, values in (model.counts, model.rewards)
        ]
        usual, start = model.usual_rewards[np.argsort(row)], model.start[np.argsort(state)]
        return Model(model.states, model.actions, tables[0], tables[1], usual, start, model.discount)

    def fingerprint(self) -> str:
        header, arrays = self.model.parts()
        digest = hashlib.sha256(json.dumps([header, self.horizon, self.states, self.actions]).encode())
        for array in arrays.values():
            digest.update(array.tobytes())
        return digest.hexdigest()

    def summary(self) -> dict[str, Any]:
        model = self.model
        notes = [
            f"A prior over {model.states:,} states and {model.actions:,} actions, with {len(model.counts.keys):,} "
            "possible transitions.",
            f"An episode is one try of {self.horizon:,} steps, discounted by {self.discount:g}, at an MDP drawn anew.",
        ]
        sizes = {"states": model.states, "actions": model.actions, "transitions": len(model.counts.keys)}
        facts = {"kind": "prior", "problem": self.name, "horizon": self.horizon, "discount": self.discount}
        return facts | sizes | {"notes": notes}

    def __repr__(self) -> str:
        return f"Prior({self.name!r}, {self.model.states} states, {self.model.actions} actions, horizon {self.horizon})"


def _renumbering(ours: Labels, theirs: Labels) -> Array:
    """Bare numbers stand for the other's labels in order."""
    if ours.are_numbers and not set(range(len(ours))) <= {it for it in theirs.values if isinstance(it, int)}:
        return np.arange(len(ours))
    return np.array([theirs.number(label) for label in ours.values])


def known_name(name: Any) -> str | None:
    return next((known for known in NAMED if isinstance(name, str) and known.lower() == name.lower()), None)


def names_prior(given: Any) -> bool:
    return isinstance(given, Prior) or (
        isinstance(given, str | os.PathLike) and str(given).lower().endswith(FILE_SUFFIXES)
    )


def as_truth(given: Any, prior: Prior) -> Prior:
    """The distribution that tests agents who believe `prior`."""
    truth = as_prior(given, discount=prior.discount)
    if truth.discount != prior.discount:
        raise InputError(
            f"The test's discount is {truth.discount:g} and the prior's {prior.discount:g}. They must match."
        )
    truth.numbered_like(prior.state_labels, prior.action_labels, prior.name)
    return truth


def as_prior(given: Any, **options: Any) -> Prior:
    """A `Prior`, the name of one, or whatever `Prior.read` takes."""
    if isinstance(given, Prior):
        return given
    if isinstance(given, str) and not os.path.exists(given) and (known_name(given) or "." not in given):
        return Prior.named(given, **options)
    return Prior.read(given, **options)
