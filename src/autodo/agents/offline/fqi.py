from dataclasses import dataclass
from typing import ClassVar

from autodo.agents.agent import Agent, tuned
from autodo.agents.domains import Choice, Uniform


@dataclass(frozen=True, kw_only=True)
class FQI(Agent):
    """Fitted Q iteration (Ernst et al., 2005): on a table where states repeat, and on trees elsewhere.

    `caution` lowers an action's value by that many standard errors. `leaf` is the fewest rows in a tree's leaf.
    """

    family: ClassVar[str] = "fitted"

    gamma: float = tuned(1.0, Choice(0.9, 0.95, 0.98, 0.99, 1.0), most=1)
    caution: float = tuned(0.5, Uniform(0.0, 3.0))
    leaf: int = tuned(20, Choice(5, 10, 20, 50, 100), least=1)
