"""The kinds of agent. Each has a training loop of its own, and an agent joins one by subclassing."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from autodo.agents.agent import Agent, tuned
from autodo.agents.domains import Choice, LogUniform, Uniform
from autodo.lazy import jax, jnp
from autodo.learning import optimisers
from autodo.learning.distributions import log_probability
from autodo.learning.networks import Network, Sizes, split
from autodo.policy.network import ACTIVATIONS, Layers
from autodo.storage import Array

State = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class NetworkAgent(Agent, ABC):
    width: int = tuned(64, Choice(32, 64, 128), static=True, least=1, most=2048)
    depth: int = tuned(2, Choice(1, 2, 3), static=True, most=8)
    activation: str = tuned("tanh", Choice(*ACTIVATIONS), static=True)

    def network(self, inputs: int, outputs: int) -> Network:
        return Network((inputs, *[self.width] * self.depth, outputs), self.activation)


@dataclass(frozen=True, kw_only=True)
class GradientAgent(NetworkAgent):
    learning_rate: float = tuned(1e-3, LogUniform(1e-4, 1e-2))
    gamma: float = tuned(0.99, Choice(0.9, 0.95, 0.98, 0.99, 0.995, 1.0), most=1)

    @abstractmethod
    def init(self, sizes: Sizes, rng: np.random.Generator) -> State:
        """Nested dicts and tuples of NumPy arrays."""

    @abstractmethod
    def update(self, sizes: Sizes, state: State, batch: Any) -> State:
        """One gradient step. Runs compiled, so it must be a pure JAX function."""


@dataclass(frozen=True, kw_only=True)
class ExploringAgent(GradientAgent):
    """`hold` is the mean number of steps that exploration noise stays the same; above 1 it finds sparse rewards."""

    hold: int = tuned(1, Choice(1, 4, 16, 48), least=1)
    lanes: int = tuned(32, least=1, most=2048)


class Rollouts(NamedTuple):
    """A minibatch for an on-policy agent. Advantages and returns are scaled to a size near 1."""

    features: Any
    mask: Any
    choices: Any
    advantages: Any
    returns: Any
    # None where the policy has not changed since it acted.
    log_probabilities: Any = None


@dataclass(frozen=True, kw_only=True)
class OnPolicyAgent(ExploringAgent):
    """An actor and a critic that learn from `rollout` fresh steps at a time, spread over `lanes`.

    The actor and its noise learn at a share of the learning rate, which its state holds as "actors_share".
    """

    family: ClassVar[str] = "on-policy"
    standardises_advantages: ClassVar[bool] = True

    gae_lambda: float = tuned(0.95, Uniform(0.7, 1.0), most=1)
    entropy: float = tuned(1e-3, LogUniform(1e-5, 3e-2))
    log_spread: float = tuned(-0.7, Uniform(-2.0, 0.0), least=-10, most=3)
    rollout: int = tuned(2048, least=1, most=2**20)

    @abstractmethod
    def objective(self, log_ratio: Any, advantages: Any) -> Any:
        """What the actor maximises for each step, given log(new probability / old probability)."""

    def passes(self, rollout: int) -> tuple[int, int]:
        """How many times a rollout is gone through, and in minibatches of what size."""
        return 1, rollout

    def most_drift(self) -> float:
        """The KL divergence that several passes over a rollout may move the policy by, before the actor is slowed."""
        return math.inf

    def optimiser(self) -> Any:
        return optimisers.adam()

    def networks(self, sizes: Sizes) -> tuple[Network, Network]:
        return self.network(sizes.features, sizes.outputs), self.network(sizes.features, 1)

    def parts(self, sizes: Sizes, parameters: Any, xp: Any = np) -> list[Any]:
        """The actor's parameters, the critic's, and the log of each quantity's noise."""
        return split(parameters, [*(network.size for network in self.networks(sizes)), sizes.quantities], xp)

    def init(self, sizes: Sizes, rng: np.random.Generator) -> State:
        actor, critic = self.networks(sizes)
        spreads = np.full(sizes.quantities, self.log_spread, np.float32)
        parameters = np.concatenate([actor.init(rng), critic.init(rng, 0.1), spreads])
        moments = optimisers.start(self.optimiser(), parameters)
        return {"parameters": parameters, "moments": moments, "actors_share": np.float32(1)}

    def update(self, sizes: Sizes, state: State, batch: Rollouts) -> State:
        actor, critic = self.networks(sizes)

        def loss(parameters: Any) -> Any:
            of_actor, of_critic, log_spread = self.parts(sizes, parameters, jnp)
            outputs = actor(of_actor, batch.features, jnp)
            log_p, entropy = log_probability(sizes, outputs, log_spread, batch.choices, batch.mask, jnp)
            old_log_p = jax.lax.stop_gradient(log_p) if batch.log_probabilities is None else batch.log_probabilities
            gain = self.objective(log_p - old_log_p, batch.advantages) + self.entropy * entropy
            errors = critic(of_critic, batch.features, jnp)[:, 0] - batch.returns
            return (0.5 * errors**2 - gain).mean()

        gradient = jax.grad(loss)(state["parameters"])
        places = jnp.arange(len(gradient)) - actor.size
        rates = self.learning_rate * jnp.where((places >= 0) & (places < critic.size), 1, state["actors_share"])
        parameters, moments = optimisers.descend(
            self.optimiser(), state["parameters"], state["moments"], gradient, rates, 0.5
        )
        return state | {"parameters": parameters, "moments": moments}


class Replayed(NamedTuple):
    """A minibatch of stored steps. The target is `rewards + discounts * value(next_features)`.

    `noise` holds the agent's `draws` standard normal draws for each quantity. The fields after it come only from
    a log: `next_choices` are what practice did next, and `warming` is 1 during the agent's warm-up, else 0.
    """

    features: Any
    choices: Any
    rewards: Any
    discounts: Any
    next_features: Any
    next_mask: Any
    noise: Any
    mask: Any = None
    next_choices: Any = None
    warming: Any = None


@dataclass(frozen=True, kw_only=True)
class OfflineAgent(GradientAgent):
    """Learns from stored steps. Its state has an "actor" vector, which is what ships."""

    family: ClassVar[str] = "offline"
    stride: ClassVar[int] = 512
    mode: ClassVar[str] = "squashed"
    draws: ClassVar[int] = 2
    # The share of its first slice that it spends warming up.
    warm_share: ClassVar[float] = 0.0

    activation: str = tuned("relu", Choice("relu", "tanh"), static=True)
    depth: int = tuned(2, Choice(2, 3), static=True, most=8)
    gamma: float = tuned(0.98, Choice(0.9, 0.95, 0.98, 0.99, 0.995), most=1)
    batch: int = tuned(128, Choice(64, 128, 256), static=True, least=1, most=2**14)
    n_step: int = tuned(3, Choice(1, 3, 5), least=1, most=100)
    target_rate: float = tuned(0.01, LogUniform(2e-3, 0.05), most=1)

    def actor(self, sizes: Sizes) -> Network:
        return self.network(sizes.features, sizes.outputs)

    def critic(self, sizes: Sizes) -> Network:
        """The value of features and an action, whose options are one-hot."""
        return self.network(sizes.features + sizes.outputs, 1)

    def shipped(self, sizes: Sizes, layers: Layers) -> Layers:
        """The actor without any outputs that only training needs."""
        weights, bias = layers[-1]
        return [*layers[:-1], (weights[:, : sizes.outputs], bias[:, : sizes.outputs])]


@dataclass(frozen=True, kw_only=True)
class ReplayAgent(OfflineAgent, ExploringAgent):
    """Also gathers steps of its own, with `replay_ratio` updates for each new one."""

    family: ClassVar[str] = "replay"
    stride: ClassVar[int] = 2_048
    # The settings that mean nothing for a log.
    exploring: ClassVar[tuple[str, ...]] = ("hold", "lanes", "replay_ratio", "noise", "epsilon", "exploration")

    lanes: int = tuned(8, Choice(4, 8, 32), least=1, most=2048)
    replay_ratio: float = tuned(0.25, LogUniform(0.03, 2.0), least=1e-4)
    warm_up: int = tuned(500, least=1)

    @abstractmethod
    def explore(self, outputs: Array, noise: Array, chance: Array, steps: int) -> Array:
        """Outputs to choose from while training. `noise` and the uniform `chance` are held for `hold` steps."""


class Population(Protocol):
    @property
    def mean(self) -> Array: ...

    def ask(self) -> Array:
        """A row of parameters for each member."""

    def tell(self, members: Array, fitness: Array) -> None: ...

    def save(self) -> dict[str, Array]: ...

    def restore(self, arrays: dict[str, Array]) -> None: ...


@dataclass(frozen=True, kw_only=True)
class PopulationAgent(NetworkAgent):
    """Searches a policy's parameters directly, from the returns of `episodes` whole episodes a member."""

    family: ClassVar[str] = "population"
    stride: ClassVar[int] = 32_768

    episodes: int = tuned(2, Choice(1, 2, 4, 8, 16), least=1, most=1024)

    @abstractmethod
    def population(self, mean: Array, seed: int) -> Population: ...
