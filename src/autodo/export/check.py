"""Nothing is exported until onnxruntime has been seen to act as the policy does."""

from typing import Any

import numpy as np
import onnx
import onnxruntime

from autodo.errors import InputError
from autodo.export.model import Model
from autodo.export.ports import ports_for
from autodo.policy.bodies import Lookup
from autodo.policy.codec import Codec
from autodo.policy.columns import TableCodec
from autodo.policy.policy import Policy
from autodo.storage import Array

_MOST_ROWS, _MOST_NUMBERS = 2000, 4_000_000
# Two libraries round sums differently, which can tip a near tie between options or whole numbers.
_TIPPED_SHARE = 0.002
_AMOUNT_TOLERANCE = 1e-4


def checked_model(policy: Policy) -> bytes:
    model = Model(policy)
    onnx.checker.check_model(exported := model.graph.model(), full_check=True)
    # The same graph with its random draws shown, so that the policy can be given the same.
    shown = model.graph.model(list(model.draws.values())).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(shown, options, providers=["CPUExecutionProvider"])

    inputs, rng = policy.inputs, np.random.default_rng(0)
    situations, begun = _situations(policy, rng)
    mask = _mask(policy, situations, rng)
    size, steps = inputs.observations.size, situations[:, -1].astype(np.int64)
    memory = np.hstack([np.ones((len(begun), 1)), situations[:, size:-1]]) * begun[:, None]
    ours = {"observation": np.zeros(len(steps), np.float32), "step": steps, "mask": mask, "memory": memory}
    given = [*ports_for(inputs.observations).arrays(situations[:, :size]), *(ours[name] for name in model.names)]
    answers = session.run(None, {port.name: array for port, array in zip(session.get_inputs(), given, strict=True)})

    draws: Any = _Replay({kind: answers.pop() for kind in reversed(model.draws)})
    rows = policy.checked_decision(situations, mask, draws)
    expected = ports_for(inputs.actions).arrays(rows)
    expected = expected if len(expected) == 1 else [rows, *expected]
    if inputs.history > 1:
        past = inputs.advance(situations, rows, situations[:, :size])[:, size:-1]
        expected.append(np.hstack([np.ones((len(past), 1)), past]))
    differ = np.any([_differ(*pair) for pair in zip(answers, expected, strict=True)], axis=0)
    if differ.mean() > _TIPPED_SHARE:
        raise InputError(
            f"The ONNX graph acts differently from the policy in {differ.sum():,} of {len(differ):,} checked "
            "decisions, so it was not written. Deploy the policy file, with autodo.load_policy or autodo serve."
        )
    return exported.SerializeToString()


class _Replay:
    """Stands in for a generator, and gives the graph's draws."""

    def __init__(self, draws: dict[str, Array]) -> None:
        self._draws, self._none = draws, np.zeros((len(next(iter(draws.values()), ())), 0))

    def __getattr__(self, kind: str) -> Any:
        return lambda *arguments, **keywords: self._draws.get(kind, self._none)


def _differ(found: Array, expected: Array) -> Any:
    found, expected = found.reshape(len(found), -1), expected.reshape(len(expected), -1)
    if expected.dtype.kind not in "iuf":
        return (found != expected).any(axis=1)
    sizes = np.abs(expected := expected.astype(float))
    slack = _AMOUNT_TOLERANCE * (sizes + np.nan_to_num(sizes).mean(axis=0))
    return ~np.isclose(found, expected, rtol=0, atol=slack, equal_nan=True).all(axis=1)


def _situations(policy: Policy, rng: np.random.Generator) -> tuple[Array, Array]:
    """Situations like those the policy was trained on, and which of them have a past."""
    inputs, (shift, factor) = policy.inputs, map(np.ravel, policy.scaling)
    size = inputs.observations.size
    if isinstance(policy.body, Lookup):
        states = policy.body.states
        situations = np.pad(states.astype(float), ((0, 0), (0, inputs.numbers + 1 - states.shape[1])))
        return situations, np.ones(len(states), bool)
    count = min(_MOST_ROWS, _MOST_NUMBERS // (inputs.features + inputs.actions.outputs))

    def observations() -> Array:
        near = shift[:size] + rng.normal(size=(count, size)) / np.where(factor[:size] > 0, factor[:size], 1)
        return _possible(inputs.observations, near, rng)

    situations = inputs.begin(observations())
    begun = rng.random(count) < 0.8
    for _ in range(inputs.history - 1):
        taken = inputs.actions.rows(inputs.actions.choose_uniformly(rng, count, None))
        situations[begun] = inputs.advance(situations, taken, observations())[begun]
    situations[:, -1] = rng.integers(inputs.horizon or 1, size=count)
    return situations, begun


def _possible(codec: Codec, rows: Array, rng: np.random.Generator) -> Array:
    """The nearest rows that a user could give, with every category as likely as any other."""
    options = codec.kinds != "number"
    rows[:, options] = rng.integers(codec.low[options], codec.high[options] + 1, (len(rows), options.sum()))
    rows = np.clip(np.where(codec.whole, np.rint(rows), rows), codec.low, codec.high)
    if not isinstance(codec, TableCodec):
        for field, array in zip(codec.fields, ports_for(codec).arrays(rows)):
            rows[:, field.columns] = array.reshape(len(rows), -1)
        return rows
    for column, place in zip(codec.columns, codec.places):
        for at, part in enumerate(column.parts, place.start):
            if part in ("day", "second", "missing"):
                rows[:, at] = rng.integers({"day": 30_000, "second": 86_400, "missing": 2}[part], size=len(rows))
    return codec.flatten_batch(codec.values(rows.astype(np.float32).astype(float)))


def _mask(policy: Policy, situations: Array, rng: np.random.Generator) -> Array | None:
    """One that the observation holds is written into `situations`."""
    actions = policy.inputs.actions
    if not policy.needs_mask:
        return None
    within = policy.mask_columns
    mask = situations[:, within] > 0 if within else rng.random((len(situations), actions.options)) < 0.7
    mask[actions.stuck(mask)] = True
    if within:
        situations[:, within] = mask
    return mask
