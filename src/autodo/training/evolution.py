"""Score a population of small policies on whole episodes, all members side by side."""

from collections.abc import Callable, Iterator

import numpy as np

from autodo.agents.families import PopulationAgent
from autodo.clock import Deadline
from autodo.evaluation.episodes import NOTHING_PLAYED, Played, play
from autodo.evaluation.players import Player
from autodo.policy.inputs import Scaling
from autodo.policy.network import Layers, forward
from autodo.policy.policy import Policy
from autodo.problems.randomness import SEED_LIMIT
from autodo.problems.task import Task
from autodo.storage import Array
from autodo.training.learner import Learner, Slice, finite

# Copies meet the same episodes, which cancels luck. Lanes of a vector form cannot, but are far cheaper.
VECTOR_EPISODE_FACTOR = 8
_SHARE_OF_STEPS_NOTED = 0.1


class Members(Player):
    """Stacked layers, one a member, each acting in an equal share of the lanes."""

    def __init__(self, task: Task, layers: Layers, activation: str, scaling: Scaling, visited: list[Array]) -> None:
        self.inputs, self._layers, self._activation, self._scaling = task.inputs, layers, activation, scaling
        self._visited = visited

    def act(self, situations: Array, mask: Array | None, live: Array) -> Array:
        if self.rng.random() < _SHARE_OF_STEPS_NOTED:
            self._visited.append(situations[live][:: 1 + len(live) // 32])
        features = self.inputs.encode(situations, self._scaling)
        outputs = forward(
            self._layers, self._activation, features.reshape(len(self._layers[0][0]), -1, features.shape[1])
        )
        actions = self.inputs.actions
        return actions.rows(actions.choose(outputs.reshape(len(situations), -1), mask))


def fitness_of(
    task: Task,
    members: Array,
    player_of: Callable[[Array], Player],
    episodes: int,
    rng: np.random.Generator,
    deadline: Deadline,
) -> tuple[Array, int]:
    """Each member's mean merit, and the steps that took."""
    episodes = min(episodes * (VECTOR_EPISODE_FACTOR if task.reading.vector else 1), task.most_lanes())
    seeds, at_once, played = (rng.integers(SEED_LIMIT, size=episodes), task.most_lanes() // episodes, NOTHING_PLAYED)
    # Running on past a long cut costs half as much again and changes few rankings; validation still does it.
    past_cut = task.reading.limit <= 100
    for start in range(0, len(members), at_once):
        group = members[start : start + at_once]
        played = played.joined(play(task, player_of(group), np.tile(seeds, len(group)), deadline, past_cut))
    return _member_means(played, len(members)), played.steps


def _member_means(played: Played, members: int) -> Array:
    return np.minimum(*(part.reshape(members, -1).mean(axis=1) for part in (played.returns, played.lasting)))


class EvolutionLearner(Learner):
    def __init__(self, agent: PopulationAgent, task: Task, rng: np.random.Generator) -> None:
        super().__init__(task, rng)
        self.agent, self.network = agent, agent.network(self.sizes.features, self.sizes.outputs)
        self.population = agent.population(self.network.init(rng), int(rng.integers(SEED_LIMIT)))

    def policies(self) -> Iterator[Policy]:
        layers = self.network.layers(finite(self.population.mean).astype(np.float32))
        yield self.task.policy(self.seen.scaling(), layers, activation=self.agent.activation)

    def _train(self, piece: Slice) -> None:
        while piece.progress < 1:
            # Evolution has no learning rate to cool; more episodes a member settle it in the same way.
            episodes = self.agent.episodes * (1 if piece.rate_share > 0.75 else 2 if piece.rate_share > 0.4 else 4)
            self._breed(episodes, piece)

    def _breed(self, episodes: int, piece: Slice) -> None:
        members, scaling = finite(self.population.ask()), self.seen.scaling()
        visited: list[Array] = []

        def player_of(group: Array) -> Player:
            layers = self.network.layers(group.astype(np.float32))
            return Members(self.task, layers, self.agent.activation, scaling, visited)

        fitness, steps = fitness_of(self.task, members, player_of, episodes, self.rng, piece.deadline)
        self.population.tell(members, fitness)
        self._count(piece, steps)
        if visited:
            self._note_inputs(np.concatenate(visited), steps)

    def _save(self) -> dict[str, Array]:
        return self.population.save()

    def _restore(self, arrays: dict[str, Array]) -> None:
        self.population.restore(arrays)
