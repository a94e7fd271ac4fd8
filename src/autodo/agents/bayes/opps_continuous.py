from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from autodo.agents.agent import tuned
from autodo.agents.bayes.base import BayesAgent, Learner, Study
from autodo.agents.domains import Choice, LogUniform, Settings
from autodo.agents.online.cma import CMAES
from autodo.evaluation.bayes import KernelPlayer
from autodo.problems.randomness import SEED_LIMIT
from autodo.storage import Array
from autodo.tabular.model import Model
from autodo.tabular.strategy import Strategy, by_formula

_MEMBERS = 12
# Early generations tell good from bad on a few MDPs; later ones need many to tell good from better.
_FIRST_MDPS, _GROWTH, _MOST_MDPS = 64, 1.07, 4096
_SURVEY_MDPS = 256
_SETTINGS = 3


@dataclass(frozen=True, kw_only=True)
class OPPSCS(BayesAgent):
    """Offline policy search over a continuous space of formulas, by CMA-ES on common random numbers.

    It tunes the prior's strength, two bonuses inside the plan, and the weights of features added to X0.
    `features="all"` adds X1 and X2, which triples the cost. It plays `tries` MDPs, or with 0 as many as a search
    has time for.
    """

    title: ClassVar[str] = "OPPS-CS"
    grid: ClassVar[dict[str, tuple[Any, ...]]] = {"features": ("posterior", "all")}
    usual_tries: ClassVar[float] = 100_000

    features: str = tuned("posterior", Choice("posterior", "all"))
    sigma: float = tuned(1.0, LogUniform(0.3, 2.0), least=1e-6, most=10)
    tries: int = tuned(0)

    def learner(self, study: Study, state: dict[str, Array]) -> Learner:
        return _Evolution(self, study, state)

    def openings(self) -> list[Settings]:
        return [{}, {"features": "all"}]


def _terms(model: Model, features: str) -> dict[str, float]:
    """Each feature's formula, and a weight at which it begins to matter."""
    reward = model.reward_scale / 20
    terms = {"BONUS": reward, "SPREAD": 0.2, "LESSON": 0.1}
    if pay := np.abs(model.action_pay).max():
        terms["PAYS"] = reward / pay / 10
    return terms | ({"X1": 0.05, "X2": 0.1} if features == "all" else {})


def _landmarks(size: int) -> Array:
    """Greedy, and points far along each axis: near greedy the policy may not change at all, and so gives no lead."""
    along = {0: (-5, -2.5), 1: (1, 2, 3, 4, 5), 2: (1.5, 2.5, 3.5)} | dict.fromkeys(range(_SETTINGS, size), (2, 4))
    return np.array([np.zeros(size), *(far * np.eye(size)[axis] for axis, reach in along.items() for far in reach)])


class _Evolution(Learner):
    """A piece of work is one member on some of its generation's MDPs. Generation 0 surveys the landmarks."""

    def __init__(self, agent: OPPSCS, study: Study, state: dict[str, Array]) -> None:
        self._agent, self._study, self._terms = agent, study, _terms(study.arena.prior, agent.features)
        self.state = state or {"generation": np.array(0), "first": np.array(0), "tries": np.array(0)}
        self._player: KernelPlayer | None = None
        if not state:
            self._await(_landmarks(_SETTINGS + len(self._terms)), np.zeros(_SETTINGS + len(self._terms)))

    @property
    def finished(self) -> bool:
        return 0 < self._agent.tries <= int(self.state["tries"])

    def work(self) -> int:
        state = self.state
        generation = int(state["generation"])
        wanted = int(min(_FIRST_MDPS * _GROWTH ** min(generation, 1000), _MOST_MDPS)) if generation else _SURVEY_MDPS
        member = int(np.argmax(state["played"] < wanted))
        done = int(state["played"][member])
        count = min(wanted - done, self._study.batch)
        if not (done and self._player):
            self._player = self._study.tuning.player(self._strategy_at(state["members"][member]))
        state["totals"][member] += self._study.tries(self._player, int(state["first"]) + done, count).sum()
        state["played"][member] += count
        state["tries"] = state["tries"] + count
        if state["played"][-1] == wanted:
            state["generation"], state["first"] = state["generation"] + 1, state["first"] + wanted
            self._breed()
        return count

    def strategy(self) -> Strategy:
        return self._strategy_at(self.state["centre"])

    def _breed(self) -> None:
        """Learn from the generation that has played, and draw the next."""
        state, seed = self.state, int(self._study.rng(int(self.state["generation"])).integers(SEED_LIMIT))
        fittest = state["members"][state["totals"].argmax()]
        population = CMAES(members=_MEMBERS, sigma=self._agent.sigma).population(fittest, seed)
        if state["generation"] > 1:
            population.restore(state)
            population.tell(state["members"], state["totals"])
        state |= population.save()
        self._await(population.ask(), population.mean)

    def _await(self, members: Array, centre: Array) -> None:
        tally = {"totals": np.zeros(len(members)), "played": np.zeros(len(members), int)}
        self.state |= {"members": members, "centre": centre, **tally}

    def _strategy_at(self, point: Array) -> Strategy:
        """The origin is greedy. Weights grow slowly near it and exponentially far from it."""
        count_bonus, spread_bonus, *weights = np.sinh(np.clip(point[1:], -8, 8))
        terms = [(term, unit * weight) for (term, unit), weight in zip(self._terms.items(), weights) if weight]
        return by_formula(
            " ".join(["X0", *(f"{weight:.3g} {term} MUL2 ADD2" for term, weight in terms)]),
            strength=float(f"{np.exp(np.clip(point[0], -9, 5)):.3g}"),
            count_bonus=float(f"{self._terms['BONUS'] * count_bonus:.3g}"),
            spread_bonus=float(f"{0.1 * spread_bonus:.3g}"),
        )
