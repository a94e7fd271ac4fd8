"""A whole policy in a graph: its checks, memory, forward pass, noise, mask and actions."""

import math
from typing import Any

import numpy as np

from autodo.export.bodies import outputs_of
from autodo.export.graph import Graph, Tensor
from autodo.export.ports import ports_for
from autodo.policy.actions import head_slices
from autodo.policy.names import plain
from autodo.policy.policy import Policy


class Model:
    """`names` says what our own inputs and outputs came to be called; `draws` are the graph's random numbers."""

    def __init__(self, policy: Policy) -> None:
        self.graph, self._policy, self._actions = Graph(), policy, policy.inputs.actions
        self.names: dict[str, str] = {}
        self.draws: dict[str, Any] = {}
        inputs = policy.inputs
        parts: list[Any] = ports_for(inputs.observations).read(self.graph, policy.strict)
        # A table with no state columns still needs to be told how many rows to decide.
        observation: Any = np.hstack(parts) if parts else self._input("observation", np.float32, ()) * np.zeros(1)
        # Gives a constant a row for each decision.
        self._zero = (observation.columns([0]) > np.inf).astype(float)
        step, mask = self._step(), self._mask(observation)
        situations: Any = np.hstack([observation, *self._past(observation), step])
        rows: Any = self.graph.guarded(self._rows(self._choices(situations, mask)))

        outputs = ports_for(self._actions).write(self.graph, rows)
        if len(outputs) == 1:
            self.graph.output("action", *outputs.popitem()[1])
        else:
            self.graph.output("action", rows, [self._actions.size])
        for name, (values, shape) in outputs.items():
            self.graph.output(name if name.startswith("action[") else f"action.{name}", values, shape)
        if inputs.history > 1:
            size, seen = inputs.observations.size, inputs.history * inputs.observations.size
            older: Any = situations.columns(slice(seen, inputs.numbers - self._actions.size))
            memory: Any = np.hstack([self._zero + 1, situations.columns(slice(0, seen - size)), rows, older])
            self.graph.output("next_memory", memory, [1 + inputs.numbers - size])

    def _input(self, name: str, dtype: Any, shape: tuple[int, ...], meaning: str = "") -> Any:
        given = self.graph.input(name, dtype, shape, meaning)
        self.names[name] = given.name
        return given.reshape(math.prod(shape))

    def _step(self) -> Any:
        policy = self._policy
        if not policy.needs_step:
            return self._zero
        step = self._input("step", np.int64, (), "Counted from 0")
        outside = (step < 0) | (step >= policy.inputs.horizon) if policy.strict else step < 0
        self.graph.refuse(outside, "step is outside the horizon")
        return step

    def _past(self, observation: Any) -> list[Any]:
        """The memory is a flag that says an episode has begun, then the past part of the situation."""
        inputs = self._policy.inputs
        if inputs.history == 1:
            return []
        width = inputs.numbers - inputs.observations.size
        memory = self._input("memory", float, (1 + width,), "Zeros at first, then the last step's next_memory")
        no_actions = self._zero + np.zeros((inputs.history - 1) * self._actions.size)
        at_first = np.hstack([*[observation] * (inputs.history - 1), no_actions])
        return [np.where(memory.columns([0]) > 0, memory.columns(slice(1, 1 + width)), at_first)]

    def _mask(self, observation: Tensor) -> Any:
        actions = self._actions
        if not self._policy.needs_mask:
            return None
        if within := self._policy.mask_columns:
            mask = observation.columns(within) > 0
        else:
            options = plain(actions.mask_values(np.ones((1, actions.options), bool))[0])
            meaning = "True for each allowed option" + ("" if options == [True] * actions.options else f" of {options}")
            mask = self._input("mask", bool, (actions.options,), meaning)
        for options in head_slices(actions.heads):
            self.graph.refuse(mask.columns(options).sum() < 1, "The mask allows no action")
        return mask

    def _drawn(self, kind: str, count: int, **attributes: Any) -> Any:
        return self.graph.op(f"Random{kind}Like", self._zero + np.zeros(count), **attributes)

    def _choices(self, situations: Tensor, mask: Any) -> list[Any]:
        """As `Policy.decide` and `Actions.choose`: the quantities together, then each head's option."""
        policy, actions = self._policy, self._actions
        if policy.mode == "uniform":
            outputs = self.draws["uniform"] = self._drawn("Uniform", actions.outputs, low=-1.0, high=1.0)
        else:
            outputs = outputs_of(self.graph, policy, situations)
        if policy.mode == "squashed":
            outputs = np.tanh(outputs)
        elif policy.mode == "sampled":
            if actions.quantities:
                self.draws["standard_normal"] = self._drawn("Normal", actions.quantities)
            if actions.options:
                self.draws["gumbel"] = -np.log(-np.log(self._drawn("Uniform", actions.options, low=1e-30)))
            outputs = outputs + policy.spread * np.hstack(list(self.draws.values()))
        choices = [outputs.columns(slice(0, actions.quantities))] if actions.quantities else []
        for options in head_slices(actions.heads):
            preferences = outputs.columns(np.arange(options.start, options.stop) + actions.quantities)
            choices.append((np.where(mask.columns(options), preferences, -np.inf) if mask else preferences).argmax())
        return choices

    def _rows(self, choices: list[Any]) -> Any:
        """As `Actions.rows`."""
        actions = self._actions
        parts = [actions.amounts(choices.pop(0))] if actions.quantities else []
        if actions.heads:
            parts.append(np.hstack(choices) + actions.first_options)
        laid_out: Any = np.hstack(parts)
        return laid_out.columns(np.argsort(np.argsort(actions.kinds != "number", kind="stable")))
