from dataclasses import dataclass
from typing import Any, ClassVar

from autodo.agents.agent import tuned
from autodo.agents.bayes.base import BayesAgent, Learner, Study
from autodo.agents.bayes.opps_continuous import OPPSCS
from autodo.agents.bayes.samplers import MOST_DEPTH, MOST_SIMULATIONS
from autodo.agents.domains import Choice, Uniform
from autodo.storage import Array
from autodo.tabular.strategy import Strategy


@dataclass(frozen=True, kw_only=True)
class Lookahead(BayesAgent):
    """Both phases: OPPS-CS finds a formula offline, and each decision checks its advice in imagined futures.

    Each action gets `simulations` futures of `depth` steps, in which the formula acts and learns. Another action
    is played if it leads by `confidence` standard errors. `tries` is the offline budget, as for OPPS-CS.
    """

    title: ClassVar[str] = "Look-ahead"
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {}
    usual_tries: ClassVar[float] = OPPSCS.usual_tries

    simulations: int = tuned(30, Choice(10, 30, 100), least=2, most=MOST_SIMULATIONS)
    depth: int = tuned(15, Choice(8, 15, 30), least=1, most=MOST_DEPTH)
    confidence: float = tuned(2.0, Uniform(0.0, 3.0))
    tries: int = tuned(0)

    def learner(self, study: Study, state: dict[str, Array]) -> Learner:
        return _OnTop(self, OPPSCS(tries=self.tries).learner(study, state))


class _OnTop(Learner):
    def __init__(self, agent: Lookahead, offline: Learner) -> None:
        self._agent, self._offline, self.state = agent, offline, offline.state

    @property
    def finished(self) -> bool:
        return self._offline.finished

    def work(self) -> int:
        return self._offline.work()

    def strategy(self) -> Strategy:
        online = {name: getattr(self._agent, name) for name in ("simulations", "depth", "confidence")}
        return Strategy("lookahead", {**self._offline.strategy().settings, **online})
