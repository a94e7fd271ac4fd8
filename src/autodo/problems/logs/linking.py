"""Episodes from (state, action, reward, next state) rows that are in no order. States come as keys."""

import numpy as np

from autodo.storage import Array


def is_shuffled(now: Array, later: Array, stops: Array) -> bool:
    """Whether rows lead on to other rows, but to the following one not much more often than chance would have it."""
    goes_on = ~stops[:-1]
    if not goes_on.any():
        return False
    targets = later[:-1][goes_on]
    chained = (targets == now[1:][goes_on]).mean()
    if chained > 0.9:
        return False
    states, counts = np.unique(now, return_counts=True)
    at = np.searchsorted(states, targets).clip(max=len(states) - 1)
    matches = np.where(states[at] == targets, counts[at], 0)
    could, chance = (matches > 0).mean(), matches.mean() / len(now)
    return bool(could > 0.05 and chained - chance < 0.8 * (could - chance) and (chained < could / 2 or chance > 0.2))


def link(now: Array, later: Array, stops: Array) -> tuple[Array, Array]:
    """An order of the rows in the fewest walks, and which begin one (Hierholzer, 1873).

    Episodes begin in the states that are left more often than entered. Made-up edges from and to a hub balance
    those, so that one circuit takes in every row that can be reached.
    """
    count = len(now)
    sources, targets = np.split(np.unique(np.append(now, later), return_inverse=True)[1] + 1, 2)
    targets[stops] = hub = 0
    nodes = max(sources.max(), targets.max()) + 1
    surplus = np.bincount(sources, minlength=nodes) - np.bincount(targets, minlength=nodes)
    surplus[hub] = 0
    begins, ends = (np.repeat(np.arange(nodes), np.maximum(sign * surplus, 0)) for sign in (1, -1))
    sources = np.concatenate([sources, np.full(len(begins), hub), ends])
    leads_to = np.concatenate([targets, begins, np.full(len(ends), hub)]).tolist()
    # Mixed in, or every episode that is cut in a state would be cut at that state's last visit.
    mixed = np.random.default_rng(0).permutation(len(sources))
    edges = mixed[np.argsort(sources[mixed], kind="stable")].tolist()
    bounds = np.cumsum(np.bincount(sources, minlength=nodes)).tolist()
    unused, backwards = [0, *bounds[:-1]], []
    for origin in range(nodes):
        path: list[int] = []
        node = origin
        while path or unused[node] < bounds[node]:
            if unused[node] < bounds[node]:
                path.append(edges[unused[node]])
                unused[node] += 1
            else:
                backwards.append(path.pop())
            node = leads_to[path[-1]] if path else origin
        backwards.append(count)
    circuit = np.array(backwards[::-1])
    real = circuit < count
    return circuit[real], np.append(True, ~real[:-1])[real]
