"""Each forward pass in a graph, from situations to outputs."""

from typing import Any

import numpy as np

from autodo.export.graph import Graph, Tensor
from autodo.policy.bodies import Dense, Forest, Lookup
from autodo.policy.inputs import Inputs, Scaling
from autodo.policy.network import forward
from autodo.policy.policy import Policy


def outputs_of(graph: Graph, policy: Policy, situations: Tensor) -> Tensor:
    body = policy.body
    if isinstance(body, Lookup):
        return _looked_up(graph, body, situations)
    features = _encoded(policy.inputs, policy.scaling, situations)
    outputs: Tensor = (
        forward(body.layers, body.activation, features) if isinstance(body, Dense) else _walked(graph, body, features)
    )
    return outputs


def _encoded(inputs: Inputs, scaling: Scaling, situations: Any) -> Any:
    """As `Inputs.encode`."""
    places, size = np.arange(inputs.numbers), inputs.observations.size
    numbers = situations.columns(places)
    if inputs.history > 1:
        earlier = (size <= places) & (places < inputs.history * size)
        numbers = numbers - situations.columns(np.where(earlier, places - size, 0)) * earlier
    if inputs.hidden:
        numbers = numbers * ~np.isin(places, inputs.hidden)
    parts = [scaling.standardised(numbers)]
    if len(inputs.categories):
        sizes = inputs.sizes
        options = np.concatenate([first + np.arange(count) for first, count in zip(inputs.firsts, sizes)])
        is_option = situations.columns(np.repeat(inputs.categories, sizes)) == options
        parts.append(is_option * np.repeat(inputs.heights, sizes).astype(np.float32))
    if inputs.needs_step:
        parts += inputs.clock(situations.columns([inputs.numbers]))
    return np.hstack(parts)


def _walked(graph: Graph, forest: Forest, features: Tensor) -> Any:
    """Every tree takes a step at a time. A leaf is its own child, so steps to spare do no harm."""
    children = forest.children.astype(np.int64)
    feature, threshold = graph.constant(forest.feature.astype(np.int64)), graph.constant(forest.threshold)
    next_node, values = graph.constant(children.ravel()), graph.constant(forest.values)
    nodes = (features.columns([0]) > np.inf) + forest.roots.astype(np.int64)
    inner = forest.roots
    while len(inner := inner[children[inner, 0] != inner]):
        asked = graph.op("GatherElements", features, graph.op("Gather", feature, nodes), axis=1)
        nodes = graph.op("Gather", next_node, 2 * nodes + (asked > graph.op("Gather", threshold, nodes)))
        inner = np.unique(children[inner])
    # Added in the same order as in NumPy, so that ties fall the same way.
    trees = len(forest.roots)
    return sum(graph.rows_of(values, nodes.columns([tree])) for tree in range(trees)) / np.float32(trees)


def _looked_up(graph: Graph, table: Lookup, situations: Tensor) -> Tensor:
    """A binary search along one random direction finds the only state that can match."""
    states = table.states.astype(np.float32).astype(float)
    centre, spread = states.mean(axis=0), np.ptp(states, axis=0)
    direction = np.random.default_rng(0).uniform(1, 2, (len(centre), 1)) / np.where(spread > 0, spread, 1)[:, None]
    keys = ((states - centre) @ direction)[:, 0]
    order, halvings = np.argsort(keys), len(states).bit_length()
    # Where each state's stretch begins. Halfway between keys, no rounding can reach it.
    starts = np.full(2**halvings, np.inf)
    starts[1 : len(states)] = (keys[order][1:] + keys[order][:-1]) / 2
    bounds = graph.constant(starts)

    state = situations.columns(slice(0, len(centre))).astype(np.float32)
    key = (state - centre) @ direction
    found: Any = np.int64(0)
    for halving in reversed(range(halvings)):
        found = found + (graph.op("Gather", bounds, found + 2**halving) < key) * np.int64(2**halving)
    differs = ~(graph.rows_of(states[order].astype(np.float32), found) == state)
    graph.refuse(differs, "The state is new to this tabular policy")
    return graph.rows_of(table.values[order], found)
