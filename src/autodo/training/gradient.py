"""What the gradient loops share: compiled updates, held noise and averaged weights."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from autodo.agents import GradientAgent
from autodo.agents.families import ExploringAgent
from autodo.clock import now
from autodo.lazy import jax
from autodo.learning.networks import Sizes
from autodo.problems.task import Task
from autodo.storage import Array
from autodo.training.learner import Learner, Slice, finite, named, numbered

# Each compiled program holds several megabytes.
_KEPT_PROGRAMS = 24
_programs: dict[tuple[Any, ...], Callable[..., Any]] = {}
# Averaged weights centre on the last tenth of a slice.
_RECENCY = 9


def _compile(agent: GradientAgent, sizes: Sizes, arguments: tuple[Any, ...]) -> Callable[..., Any]:
    def updates(values: Any, state: Any, batches: Any) -> Any:
        live = replace(agent, **dict(zip(agent.traced(), values)))
        if len(batches[0]) == 1:
            return live.update(sizes, state, jax.tree.map(lambda part: part[0], batches))
        return jax.lax.scan(lambda carried, batch: (live.update(sizes, carried, batch), None), state, batches)[0]

    # The host needs each result at once, and handing work to another thread only adds delay.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return jax.jit(updates).lower(*arguments).compile()


class Descent:
    """An agent's state, and the compiled updates that move it."""

    def __init__(self, agent: GradientAgent, sizes: Sizes, rng: np.random.Generator, acting: str) -> None:
        """`acting` names the entry of the agent's state that holds the weights to act with."""
        self._agent, self.sizes, self._acting = agent, sizes, acting
        self.state = agent.init(sizes, rng)
        # Updated in place, so that layers cut from them once stay current.
        self.weights, self.averaged = np.array(self.state[acting]), np.array(self.state[acting])
        self._values = np.array([getattr(agent, name) for name in agent.traced()], np.float32)
        self._rate_at = agent.traced().index("learning_rate")
        self._programs: dict[int, Callable[..., Any]] = {}
        self._averaged_over = 0

    def _update(self, batches: Any, piece: Slice) -> None:
        """One gradient step for each entry of the first axis of `batches`."""
        piece.deadline.check()
        self._values[self._rate_at] = self._agent.learning_rate * piece.rate_share
        arguments, count = (self._values, self.state, batches), len(batches[0])
        if count not in self._programs:
            self._programs[count] = self._program(arguments, piece)
        self.state = self._programs[count](*arguments)

    def _program(self, arguments: tuple[Any, ...], piece: Slice) -> Callable[..., Any]:
        key = (self._agent.shape(), self.sizes, *(getattr(part, "shape", None) for part in arguments[-1]))
        if key not in _programs:
            if len(_programs) == _KEPT_PROGRAMS:
                del _programs[next(iter(_programs))]
            started = now()
            _programs[key] = _compile(self._agent, self.sizes, arguments)
            # A trial is not judged on less training for being the first of its shape.
            piece.started += now() - started
        return _programs[key]

    def _adopt_weights(self) -> None:
        self.weights[:] = self.state[self._acting]

    def _average_weights(self) -> None:
        share = _RECENCY / (_RECENCY + self._averaged_over)
        self.averaged += np.float32(share) * (finite(self.weights) - self.averaged)
        self._averaged_over += 1

    def _save(self) -> dict[str, Array]:
        return named("state", jax.tree.leaves(self.state))

    def _restore(self, arrays: dict[str, Array]) -> None:
        self.state = jax.tree.unflatten(jax.tree.structure(self.state), numbered("state", arrays))
        self.weights[:] = self.averaged[:] = self.state[self._acting]


class GradientLearner(Descent, Learner):
    def __init__(self, agent: ExploringAgent, task: Task, rng: np.random.Generator, acting: str) -> None:
        Learner.__init__(self, task, rng)
        Descent.__init__(self, agent, self.sizes, rng, acting)
        self._hold = agent.hold
        self.gamma = min(agent.gamma, task.discount)
        self.lane_count = min(agent.lanes, task.most_lanes())
        if task.reading.waits:
            self.lane_count = max(self.lane_count, min(32, task.most_lanes()))
        elif task.reading.slow:
            self.lane_count = max(1, min(self.lane_count, task.most_lanes() // 3))
        self._held: Array | None = None

    def _noise(self, steps: int) -> tuple[Array, Array]:
        """Noise for `Actions.choose` and a uniform draw, for each step and lane, redrawn every `hold` steps or so."""
        shape = (steps, self.lane_count)
        drawn = np.concatenate([self.actions.noise(self.rng, *shape), self.rng.random((*shape, 1))], axis=2)
        if self._hold > 1:
            drawn = np.concatenate([drawn[:1] if self._held is None else self._held, drawn])
            redrawn_at = np.arange(1, steps + 1)[:, None] * (self.rng.random(shape) < 1 / self._hold)
            drawn = drawn[np.maximum.accumulate(redrawn_at), np.arange(self.lane_count)]
            self._held = drawn[-1:]
        return drawn[..., :-1], drawn[..., -1:]
