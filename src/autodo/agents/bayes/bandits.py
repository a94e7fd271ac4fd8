"""Upper confidence bounds on arms whose payoffs have any scale."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from autodo.lazy import special
from autodo.storage import Array


class Arms(NamedTuple):
    """Each arm's number of pulls, mean and variance, and the least and greatest payoff of all."""

    pulls: Array
    means: Array
    variances: Array
    low: float
    high: float

    @property
    def urge(self) -> Array:
        return np.log(self.pulls.sum()) / self.pulls

    @property
    def spread(self) -> float:
        """The standard deviation of a payoff about its arm's mean, or about all, while few are pulled twice."""
        repeats = (self.pulls - 1).sum()
        return float(np.sqrt(self.pulls @ self.variances / repeats if repeats >= 10 else self.means.var()))


def ucb1(arms: Arms) -> Array:
    """Auer et al., 2002, with the payoffs' own spread as the unit."""
    return arms.means + arms.spread * np.sqrt(2 * arms.urge)


def ucb_v(arms: Arms) -> Array:
    """Audibert et al., 2009."""
    return arms.means + np.sqrt(2 * arms.variances * arms.urge) + 3 * (arms.high - arms.low) * arms.urge


def kl_ucb(arms: Arms) -> Array:
    """Garivier and Cappé, 2011, on payoffs scaled from 0 to 1."""
    width, urge = arms.high - arms.low or 1.0, arms.urge
    means = np.clip((arms.means - arms.low) / width, 0, 1)
    bound, step = means.copy(), 1 - means
    for _ in range(16):
        step = step / 2
        further = bound + step
        bound += step * (special.rel_entr(means, further) + special.rel_entr(1 - means, 1 - further) <= urge)
    return arms.low + width * bound


BANDITS: dict[str, Callable[[Arms], Array]] = {"ucb1": ucb1, "ucb-v": ucb_v, "kl-ucb": kl_ucb}
