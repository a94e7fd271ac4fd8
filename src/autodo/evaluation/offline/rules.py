"""A user's rule, asked what it would have done in a log."""

import numpy as np

from autodo.evaluation.offline.scene import Plays, Scene
from autodo.evaluation.rules import Caller, Rule
from autodo.policy.columns import TableActions
from autodo.policy.inputs import Inputs
from autodo.storage import Array


class LoggedRule:
    def __init__(self, name: str, rule: Rule, inputs: Inputs) -> None:
        self.rule, self.inputs, self._caller = rule, inputs, Caller(name, rule, rule)
        self.keeps_state = self._caller.keeps_state

    def decide(self, situations: Array, mask: Array | None, rng: np.random.Generator | None = None) -> Array:
        codec, actions = self.inputs.observations, self.inputs.actions
        masks = [None] * len(situations) if mask is None else actions.mask_values(mask)
        rows = np.empty((len(situations), actions.size))
        for at, observation in enumerate(codec.values(situations[:, : codec.size])):
            action = self._caller.act(self.rule, observation, int(situations[at, -1]), masks[at], {})
            rows[at] = self._caller.checked(actions.flatten, action)
        legal: Array = self._caller.checked(actions.legal_rows, rows.copy())
        # A table's bounds are only what was logged. An amount beyond them is judged as it is, not as the nearest.
        return np.where(np.abs(rows - legal) > 0.5, rows, legal) if isinstance(actions, TableActions) else legal

    def plays(self, scene: Scene) -> Plays:
        """A rule that keeps state is reset at each span, and observes what practice did."""
        if not self.keeps_state:
            return scene.drawn(self.decide)
        part, codec, situations = scene.part, self.inputs.observations, scene.situations
        observations = codec.values(situations[:, : codec.size])
        taken = self.inputs.actions.values(part.records.actions[part.decisions])
        rows = np.empty((len(situations), self.inputs.actions.size))
        for first, last in zip(part.offsets.tolist(), (part.offsets + part.lengths - 1).tolist()):
            self._caller.reset(self.rule)
            for at in [*range(first, last + 1), *[scene.following[last]] * bool(scene.following[last] >= 0)]:
                rows[at] = self.decide(situations[[at]], None if scene.mask is None else scene.mask[[at]])
                if at < len(part) and (reached := scene.following[at]) >= 0:
                    outcome = (observations[at], taken[at], observations[reached], float(scene.rewards[at]))
                    self._caller.observe(self.rule, *outcome)
        return scene.certain(rows)
