"""An online agent that trains in a learnt model. The model is among its settings, so every searcher varies it."""

from dataclasses import dataclass, fields, replace
from typing import Self

from autodo.agents.agent import Agent, tuned
from autodo.agents.domains import Choice, LogUniform, Settings, Space, Uniform
from autodo.dynamics.imagined import RolloutPlan
from autodo.dynamics.regressors import REGRESSORS
from autodo.policy.actions import Actions


@dataclass(frozen=True, kw_only=True)
class ModelBased(Agent):
    """Rollouts branch from real states (Janner et al., 2019), and are held to what the model knows.

    `pessimism` is a "penalty" on doubt (Yu et al., 2020) or a "stop" where it passes a limit (Kidambi et al., 2020).
    An on-policy agent that `starts_from` "practice" begins as a clone of the real decisions.
    """

    agent: Agent
    transition_model: str = tuned("ensemble", Choice(*REGRESSORS))
    reward_model: str = tuned("ensemble", Choice(*REGRESSORS))
    starts_from: str = tuned("practice", Choice("practice", "scratch"))
    branching: float = tuned(0.5, Uniform(0.0, 1.0), most=1)
    branch_length: int = tuned(50, Choice(5, 15, 50, 200), least=1)
    pessimism: str = tuned("penalty", Choice("penalty", "stop"))
    doubt_penalty: float = tuned(0.02, LogUniform(3e-3, 1.0))
    doubt_limit: float = tuned(8.0, LogUniform(3.0, 30.0))
    stray_penalty: float = tuned(0.1, LogUniform(0.02, 1.0))

    @property
    def family(self) -> str:  # type: ignore[override]
        return f"{self.agent.family} in a model"

    @property
    def stride(self) -> int:  # type: ignore[override]
        return self.agent.stride

    @property
    def kinds(self) -> tuple[str, ...]:
        """The transition's regressor, and the reward's if that is another."""
        return tuple(dict.fromkeys((self.transition_model, self.reward_model)))

    @property
    def details(self) -> dict[str, str]:
        """For the leaderboard."""
        return {"model": "/".join(self.kinds)}

    def unsuitable(self, actions: Actions) -> str | None:
        return self.agent.unsuitable(actions)

    def space(self) -> Space:
        return {**self.agent.space(), **super().space()}

    def settings(self, wanted: Settings | None = None) -> Settings:
        own = super().settings(wanted)
        return dict(own.pop("agent").settings(wanted)) | own

    def configured(self, settings: Settings) -> Self:
        own = {it.name: settings[it.name] for it in fields(self) if it.name in settings}
        agent = self.agent.configured({name: value for name, value in settings.items() if name not in own})
        return replace(self, agent=agent, **own)

    def plan(self) -> RolloutPlan:
        plan = RolloutPlan(self.branching, self.branch_length, stray_penalty=self.stray_penalty)
        if self.pessimism == "stop":
            return plan._replace(doubt_limit=self.doubt_limit)
        return plan._replace(doubt_penalty=self.doubt_penalty)
