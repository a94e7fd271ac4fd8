from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from autodo.agents.agent import tuned
from autodo.agents.bayes.bandits import BANDITS, Arms
from autodo.agents.bayes.base import BayesAgent, Learner, Study
from autodo.agents.domains import Choice
from autodo.evaluation.bayes import KernelPlayer
from autodo.storage import Array
from autodo.tabular.formulas import distinct_formulas, models_in
from autodo.tabular.strategy import Strategy, by_formula

# Choosing an arm costs more than pulling it, so a round takes several arms and adds a share to the pulls of each.
_ARMS_A_ROUND, _GROWTH = 1 / 32, 1 / 8


@dataclass(frozen=True, kw_only=True)
class OPPSDS(BayesAgent):
    """Offline prior-based policy search (Castronovo et al., 2012): a bandit over all formulas of up to `size` tokens.

    It makes `tries` pulls, or with 0 as many as a search has time for. Unlike in the thesis, the n-th pull of every
    arm meets the same MDP, a payoff is measured from that MDP's optimal value, and the winner is the arm with
    the best lower bound.
    """

    title: ClassVar[str] = "OPPS-DS"
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {"size": (2, 3, 4), "tries": (2500, 25_000)}
    usual_tries: ClassVar[float] = 25_000

    size: int = tuned(3, Choice(2, 3, 4, 5), least=1, most=6)
    bandit: str = tuned("ucb1", Choice(*BANDITS))
    tries: int = tuned(0)

    def learner(self, study: Study, state: dict[str, Array]) -> Learner:
        return _Bandit(self, study, state)


class _Bandit(Learner):
    def __init__(self, agent: OPPSDS, study: Study, state: dict[str, Array]) -> None:
        self._agent, self._study, self._formulas = agent, study, distinct_formulas(agent.size)
        self.state = state or {"sums": np.zeros((3, len(self._formulas))), "range": np.array([np.inf, -np.inf])}
        self._minds: dict[tuple[str, ...], Any] = {}
        self._optima = np.zeros(0)
        self._chosen: list[int] = []

    @property
    def _left(self) -> float:
        return (self._agent.tries or np.inf) - self.state["sums"][0].sum()

    @property
    def finished(self) -> bool:
        return self._left <= 0

    def work(self) -> int:
        pulls = self.state["sums"][0]
        if not self._chosen and not pulls.all():
            self._chosen = np.flatnonzero(pulls == 0)[::-1].tolist()
        elif not self._chosen:
            ranked = np.argsort(BANDITS[self._agent.bandit](self._arms(pulls > 0)), kind="stable")
            self._chosen = ranked[-1 - int(_ARMS_A_ROUND * len(pulls)) :].tolist()
        arm = self._chosen.pop()
        count = int(min(1 + _GROWTH * pulls[arm], self._study.batch, self._left))
        payoffs, (low, high) = self._pull(self._formulas[arm], int(pulls[arm]), count), self.state["range"]
        self.state["sums"][:, arm] += count, payoffs.sum(), payoffs @ payoffs
        self.state["range"][:] = min(low, payoffs.min()), max(high, payoffs.max())
        return count

    def strategy(self) -> Strategy:
        if not (tried := self.state["sums"][0] > 0).any():
            return by_formula(self._formulas[0])
        arms = self._arms(tried)
        surest = np.argmax(arms.means - 2 * arms.spread / np.sqrt(arms.pulls))
        return by_formula(self._formulas[np.flatnonzero(tried)[surest]])

    def _arms(self, which: Array) -> Arms:
        pulls, totals, squares = self.state["sums"][:, which]
        return Arms(pulls, totals / pulls, np.maximum(squares / pulls - (totals / pulls) ** 2, 0), *self.state["range"])

    def _pull(self, formula: str, first: int, count: int) -> Array:
        study, models = self._study, tuple(models_in(formula))
        if models not in self._minds:
            self._minds[models] = by_formula(formula).mind(study.arena.knowledge)
        if (missing := first + count - len(self._optima)) > 0:
            self._optima = np.append(self._optima, study.arena.optimal_values(study.seed, len(self._optima), missing))
        player = KernelPlayer(study.arena, self._minds[models].running(formula))
        return study.tries(player, first, count) - self._optima[first : first + count]
