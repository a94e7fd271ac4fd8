"""The updates that several agents share, online and offline. An agent supplies only the terms that make it itself."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autodo.agents.families import OfflineAgent, Replayed, State
from autodo.lazy import jax, jnp, optax
from autodo.learning import critics, optimisers
from autodo.learning.distributions import masked, picked
from autodo.learning.networks import Sizes, split


def start_actor(agent: OfflineAgent, sizes: Sizes, rng: np.random.Generator, gain: float = 0.01) -> State:
    return optimisers.trainee(agent.actor(sizes).init(rng, gain), "actor")


def start_actor_critic(agent: OfflineAgent, sizes: Sizes, rng: np.random.Generator) -> State:
    return start_actor(agent, sizes, rng) | {"critics": critics.start_twins(agent.critic(sizes), rng)}


def improve_actor(agent: OfflineAgent, state: State, loss: Callable[[Any], Any]) -> State:
    improved: State = optimisers.improved(state, loss, agent.learning_rate, agent.target_rate, "actor")
    return improved


def fit_critics(agent: OfflineAgent, sizes: Sizes, state: State, batch: Replayed, later: Any, **penalty: Any) -> State:
    rates = agent.learning_rate, agent.target_rate
    return state | {
        "critics": critics.fit_twins(agent.critic(sizes), state["critics"], batch, later, *rates, **penalty)
    }


def unsaturated(outputs: Any) -> Any:
    """A small cost for outputs beyond the linear part of tanh, where their gradient would vanish for good."""
    return 0.01 * (jnp.maximum(jnp.abs(outputs) - 2.5, 0) ** 2).mean()


def start_delayed(agent: OfflineAgent, sizes: Sizes, rng: np.random.Generator) -> State:
    return start_actor_critic(agent, sizes, rng) | {"actors_turn": np.bool_(False)}


def delayed_update(
    agent: OfflineAgent,
    sizes: Sizes,
    state: State,
    batch: Replayed,
    smoothing: Any,
    actor_loss: Callable[[list[Any], Any], Any],
    next_penalty: Callable[[Any], Any] = lambda next_choices: 0,
) -> State:
    """TD3's step. The actor moves every second time, by `actor_loss(both values, choices)`."""
    actor, critic = agent.actor(sizes), agent.critic(sizes)
    blur = smoothing * jnp.clip(batch.noise[:, 0], -2.5, 2.5)
    next_choices = jnp.clip(jnp.tanh(actor(state["target"], batch.next_features, jnp)) + blur, -1, 1)
    later = critics.cautious_value(critic, state["critics"]["target"], batch.next_features, next_choices)
    state = fit_critics(agent, sizes, state, batch, later - next_penalty(next_choices))

    def loss(parameters: Any) -> Any:
        outputs = actor(parameters, batch.features, jnp)
        choices = jnp.tanh(outputs)
        values = critics.twin_values(critic, state["critics"]["twins"], batch.features, choices)
        return unsaturated(outputs) + actor_loss(values, choices)

    def improve(own: State) -> Any:
        return optimisers.improved(own, loss, agent.learning_rate, 2 * agent.target_rate, "actor")

    own, turn = {name: state[name] for name in ("actor", "target", "moments")}, state["actors_turn"]
    return state | jax.lax.cond(turn, improve, lambda same: same, own) | {"actors_turn": ~turn}


def relative(values: Any) -> Any:
    """Their mean, in units of their size, so that it can be weighed against a distance between actions."""
    return values.mean() / jax.lax.stop_gradient(jnp.abs(values).mean() + 1e-6)


def gaussian_draw(outputs: Any, noise: Any, xp: Any) -> tuple[Any, Any]:
    """A sample before its tanh, and the log of its spread. `noise` may hold several draws a row."""
    means, raw_spread = split(outputs[:, None] if noise.ndim == 3 else outputs, [noise.shape[-1]] * 2, xp)
    log_spread = 3 * xp.tanh(raw_spread + 0.8) - 2
    return means + xp.exp(log_spread) * noise, log_spread


def squashed_draw(outputs: Any, noise: Any) -> tuple[Any, Any]:
    """A sample after its tanh, and the log of its density."""
    raw, log_spread = gaussian_draw(outputs, noise, jnp)
    return jnp.tanh(raw), _log_density(raw, noise, log_spread)


def squashed_density(outputs: Any, choices: Any) -> Any:
    """The log-density of several choices a row. One on a bound, where it is not finite, counts as just inside."""
    raw = jnp.arctanh(choices.clip(-0.999, 0.999))
    means, log_spread = gaussian_draw(outputs, 0 * choices, jnp)
    return _log_density(raw, (raw - means) * jnp.exp(-log_spread), log_spread)


def _log_density(raw: Any, noise: Any, log_spread: Any) -> Any:
    log_slope = 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))
    return (-0.5 * (noise**2 + math.log(2 * math.pi)) - log_spread - log_slope).sum(axis=-1)


def start_soft(agent: OfflineAgent, sizes: Sizes, rng: np.random.Generator, temperature: float) -> State:
    state = start_actor_critic(agent, sizes, rng) | {"log_temperature": np.float32(math.log(temperature))}
    del state["target"]
    return state


def soft_value(
    agent: OfflineAgent, sizes: Sizes, state: State, actor: Any, twins: Any, features: Any, noise: Any
) -> Any:
    """The value of a sampled action with its entropy bonus, and the sample's log-density."""
    choices, log_p = squashed_draw(agent.actor(sizes)(actor, features, jnp), noise)
    value = critics.cautious_value(agent.critic(sizes), twins, features, choices)
    return value - jnp.exp(state["log_temperature"]) * log_p, log_p


def improve_soft_actor(agent: OfflineAgent, sizes: Sizes, state: State, batch: Replayed, entropy: Any) -> State:
    """SAC's step for the actor, and for the temperature, which seeks `entropy` nats a quantity."""

    def loss(actor: Any) -> tuple[Any, Any]:
        value, log_p = soft_value(
            agent, sizes, state, actor, state["critics"]["twins"], batch.features, batch.noise[:, 1]
        )
        return -value.mean(), -log_p.mean()

    gradient, reached = jax.grad(loss, has_aux=True)(state["actor"])
    actor, moments = optimisers.descend(
        optimisers.adam(), state["actor"], state["moments"], gradient, agent.learning_rate, optimisers.MOST_NORM
    )
    warming = agent.learning_rate * jnp.clip(entropy - reached / sizes.quantities, -1, 1)
    return state | {"actor": actor, "moments": moments, "log_temperature": state["log_temperature"] + warming}


def best_options(sizes: Sizes, per_option: Any, mask: Any) -> list[Any]:
    return [head.argmax(axis=1) for head in split(masked(per_option, mask, jnp), sizes.heads, jnp)]


def value_of(sizes: Sizes, per_option: Any, choices: Any) -> Any:
    """An action of several parts is valued as the sum of one value a part."""
    return sum(picked(head, choice, jnp) for head, choice in zip(split(per_option, sizes.heads, jnp), choices))


def double_q_update(
    agent: OfflineAgent,
    sizes: Sizes,
    state: State,
    batch: Replayed,
    penalty: Callable[[Any], Any] = lambda per_option: 0,
) -> State:
    """Double Q-learning's step, on a state whose "actor" gives a value for each option."""
    network = agent.actor(sizes)
    best = best_options(sizes, network(state["actor"], batch.next_features, jnp), batch.next_mask)
    goals = batch.rewards + batch.discounts * value_of(sizes, network(state["target"], batch.next_features, jnp), best)

    def loss(parameters: Any) -> Any:
        per_option = network(parameters, batch.features, jnp)
        # A wide quadratic zone: a narrow one would fit the median of a skewed reward, not its mean.
        errors = optax.huber_loss(value_of(sizes, per_option, batch.choices.T), goals, delta=10.0)
        return errors.mean() + penalty(per_option)

    improved: State = optimisers.improved(state, loss, agent.learning_rate, agent.target_rate, "actor", most_norm=10.0)
    return improved
