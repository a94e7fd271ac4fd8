"""The closed set of forward passes. Each turns situations into outputs, from which `Actions.choose` chooses."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from autodo.policy.inputs import Inputs, Scaling
from autodo.policy.network import Layers, forward
from autodo.storage import Array

# The output of an option that must not be played. Finite, so that a mask which leaves nothing else still wins.
NEVER = -1e9


@dataclass(frozen=True, eq=False)
class Dense:
    layers: Layers
    activation: str = "tanh"

    def outputs(self, inputs: Inputs, scaling: Scaling, situations: Array) -> Array:
        outputs: Array = forward(self.layers, self.activation, inputs.encode(situations, scaling))
        return outputs

    def parts(self) -> tuple[dict[str, Any], dict[str, Array]]:
        arrays: dict[str, Array] = {}
        for at, (weights, bias) in enumerate(self.layers):
            arrays |= {f"weights{at}": weights, f"bias{at}": bias}
        return {"layers": len(self.layers), "activation": self.activation}, arrays

    @classmethod
    def from_parts(cls, header: dict[str, Any], arrays: dict[str, Array]) -> Self:
        layers = [(arrays[f"weights{at}"], arrays[f"bias{at}"]) for at in range(header["layers"])]
        return cls(layers, header["activation"])


class _OfArrays:
    def parts(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {}, {name: getattr(self, name) for name in self.__annotations__}

    @classmethod
    def from_parts(cls, header: dict[str, Any], arrays: dict[str, Array]) -> Self:
        return cls(**{name: arrays[name] for name in cls.__annotations__})


@dataclass(frozen=True, eq=False)
class Forest(_OfArrays):
    """The mean of some trees over features. All nodes are in one list, in which children follow their parent.

    A node sends a row to `children[node, 0]` if its `feature` is at most `threshold`, else to `children[node, 1]`.
    A leaf is its own child, and its row of `values` holds the outputs.
    """

    roots: Array
    feature: Array
    threshold: Array
    children: Array
    values: Array

    def __post_init__(self) -> None:
        if (self.children < np.arange(len(self.children))[:, None]).any():
            raise ValueError("a tree has a loop")

    @classmethod
    def of_fitted(cls, trees: list[Any]) -> Self:
        """From the `tree_` of each of some scikit-learn regressors."""
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum(sizes) - sizes
        children = np.concatenate([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
        children = np.where(
            children < 0, np.arange(len(children))[:, None], children + np.repeat(roots, sizes)[:, None]
        )
        feature = np.concatenate([tree.feature for tree in trees]).clip(0)
        exact = np.concatenate([tree.threshold for tree in trees])
        # Features are float32, so a threshold rounded down to float32 sends every row the same way.
        threshold = exact.astype(np.float32)
        threshold = np.where(threshold > exact, np.nextafter(threshold, np.float32(-np.inf)), threshold)
        values = np.concatenate([tree.value[:, :, 0] for tree in trees], dtype=np.float32)
        return cls(roots, feature.astype(np.int32), threshold, children.astype(np.int32), values)

    def leaves(self, features: Array) -> Array:
        """The leaf of each tree, for each row."""
        nodes = np.tile(self.roots, len(features))
        rows, moving = np.repeat(np.arange(len(features)), len(self.roots)), np.arange(len(nodes))
        while len(moving):
            at = nodes[moving]
            nodes[moving] = to = self.children[at, (features[rows[moving], self.feature[at]] > self.threshold[at]) * 1]
            moving = moving[to != at]
        return nodes.reshape(len(features), len(self.roots))

    def outputs(self, inputs: Inputs, scaling: Scaling, situations: Array) -> Array:
        leaves = self.leaves(inputs.encode(situations, scaling))
        return np.asarray(sum(self.values[nodes] for nodes in leaves.T) / np.float32(len(self.roots)))


def state_keys(numbers: Array) -> Array:
    """Rows as single values that can be sorted and compared. Adding 0 makes -0 equal to 0."""
    rows = np.ascontiguousarray(numbers, np.float32) + np.float32(0)
    return rows.view(f"V{4 * rows.shape[1]}")[:, 0]


@dataclass(frozen=True, eq=False)
class Lookup(_OfArrays):
    """A row of `values` for each of `states`, which are sorted by `state_keys`, and a last row for any other.

    A state is a situation, without its step number unless the policy needs that.
    """

    states: Array
    values: Array

    @cached_property
    def _keys(self) -> Array:
        return state_keys(self.states)

    def find(self, situations: Array) -> Array:
        """Each situation's row, or -1."""
        keys = state_keys(situations[:, : self.states.shape[1]])
        rows = np.searchsorted(self._keys, keys).clip(max=len(self.states) - 1)
        return np.where(self._keys[rows] == keys, rows, -1)

    def outputs(self, inputs: Inputs, scaling: Scaling, situations: Array) -> Array:
        outputs: Array = self.values[self.find(situations)]
        return outputs


Body = Dense | Forest | Lookup
BODIES: dict[str, type[Body]] = {"dense": Dense, "forest": Forest, "lookup": Lookup}
