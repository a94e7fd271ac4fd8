"""Models for a simulator: real steps are gathered into one pool, to which every trial's model is fitted."""

import json
import math
from functools import partial

from autodo.agents import Agent
from autodo.agents.domains import Settings
from autodo.clock import now
from autodo.errors import InputError
from autodo.problems.logs.log import Log
from autodo.problems.reading import Reading
from autodo.search.course import Call
from autodo.search.driver import run_jobs
from autodo.search.host import Job
from autodo.search.modelled.choice import first_tries
from autodo.search.modelled.scouts import Scout, Scouted
from autodo.search.modelled.shelf import FitModel, Shelf
from autodo.search.modelled.steps import Pooled, Steps, joined, logged_steps
from autodo.search.purse import Purse
from autodo.search.schedule import PATIENCE_WITHOUT_CLOCK
from autodo.search.trials import Failure

JUDGE = "judge"
_POOL = "real steps"
# Shares of the time limit. Gathering's includes its real steps.
_GATHERING_SHARE, _STEPPING_SHARE, _FITTING_SHARE = 0.45, 0.2, 0.07
_SECONDS_A_ROUND, _FEWEST_ROUNDS, _MOST_ROUNDS = 14, 2, 12
_MOST_SCOUTS = 2
# Early policies go where no good one will, so rounds take more steps each until this many have passed.
_GROWING_ROUNDS = 4
_VARIATIONS: list[Settings] = [
    {"doubt_penalty": 0.15, "gamma": 0.95},
    {"doubt_penalty": 0.08, "starts_from": "scratch", "log_spread": -0.7},
    {"doubt_penalty": 0.03, "branching": 0.25},
    {"doubt_penalty": 0.15, "starts_from": "scratch", "gamma": 0.99},
]


class OnlineModels:
    def __init__(self, call: Call, reading: Reading, agents: dict[str, Agent], log: Log | None) -> None:
        self._call, self._reading, self.shelf = call, reading, Shelf(call.journal)
        self._limit = call.time_limit or math.inf
        self.first_tries = first_tries(agents, reading.horizon, _VARIATIONS)
        self._logged = [logged_steps(log, reading)] if log else []
        self._gathered = [Steps.from_bytes(content)] if (content := self.shelf.get(_POOL)) else []

    def gather(self, purse: Purse, steps: float) -> None:
        """Real steps and training in a model take turns, as in MBPO, so that the model is good where policies go."""
        call, reading, episode = self._call, self._reading, self._reading.episode_steps
        scouts = self.first_tries[: min(call.pool.size, _MOST_SCOUTS)]
        step_seconds = max(reading.batched_step_seconds, 1e-9) / len(scouts)
        steps, end = min(steps, _STEPPING_SHARE * self._limit / step_seconds), now() + _GATHERING_SHARE * self._limit
        rounds = _GATHERING_SHARE * self._limit / _SECONDS_A_ROUND if call.time_limit else _FEWEST_ROUNDS
        rounds = int(min(max(rounds, _FEWEST_ROUNDS), _MOST_ROUNDS)) + (self._known() is None)
        self.shelf.keep_only(lambda key: key == JUDGE)
        shares = [min(turn + 1, _GROWING_ROUNDS) for turn in range(rounds)]
        for left in range(rounds, 0, -1):
            each = steps * shares[-left] / sum(shares[-left:]) / len(scouts)
            each = int(each // episode * episode if each >= episode else min(episode, steps / len(scouts)))
            if each < 1 or now() > end:
                break
            seconds = max((end - now()) / left - each * len(scouts) * step_seconds, 0.1)
            jobs = [partial(self._scout, purse, scout, (left, at), seconds, each) for at, scout in enumerate(scouts)]
            replies = run_jobs(call.pool, list(jobs), end + 0.2 * self._limit, call.tick, purse)
            steps -= each * len(scouts)
            for scout, reply in zip(scouts, replies):
                self._take(scout, reply)
        call.pool.cancel_all()
        if self._known() is None:
            raise InputError("No real step could be gathered for the model. Give more time, or a larger max_steps.")

    def head_start(self, agent: str, settings: Settings) -> bytes | None:
        """A trial with a scout's settings goes on from where the scout stopped."""
        return self.shelf.get(_scout_key(agent, settings))

    def errand(self, kind: str) -> FitModel:
        """The judge is an ensemble of its own, in which no trial trains."""
        known, judges = self._known(), kind == JUDGE
        assert known
        seeds, labels = (self._call.seed, int(judges)), {"used_for": "validation" if judges else "training"}
        source, seconds = Pooled(known, self._reading), _FITTING_SHARE * self._limit
        return FitModel(kind, "ensemble" if judges else kind, source, seeds, seconds, labels)

    def _known(self) -> Steps | None:
        return joined(self._logged + self._gathered) if self._logged or self._gathered else None

    def _scout(
        self, purse: Purse, scout: tuple[str, Settings], turn: tuple[int, int], seconds: float, steps: int
    ) -> Job:
        call, reading = self._call, self._reading
        seeds = (call.seed, sum(len(part.firsts) for part in self._gathered), *turn)
        time_left = min(2 * seconds + _STEPPING_SHARE * self._limit, call.end - now())
        patience = PATIENCE_WITHOUT_CLOCK + 20 * reading.step_seconds + 5 * reading.start_seconds
        # Habits learnt in a poor early model can be hard to unlearn, so every other round starts afresh.
        checkpoint = self.head_start(*scout) if turn[0] % 2 else None
        job = Scout(*scout, checkpoint, self._known(), reading, seeds, seconds, steps, time_left, patience)
        return purse.pay(job, steps)

    def _take(self, scout: tuple[str, Settings], reply: Scouted | Failure | None) -> None:
        if isinstance(reply, Failure) and (reply.kind == "input" or self._known() is None):
            raise InputError(reply.message if reply.kind == "input" else f"The simulator failed. {reply.message}")
        if isinstance(reply, Scouted) and reply.steps:
            self._gathered = [joined([*self._gathered, reply.steps])]
            # Real steps are the dear part, so they are saved as they come.
            self.shelf.put(_POOL, self._gathered[0].to_bytes())
        if isinstance(reply, Scouted) and reply.checkpoint:
            self.shelf.put(_scout_key(*scout), reply.checkpoint)


def _scout_key(agent: str, settings: Settings) -> str:
    return f"scout {agent} {json.dumps(settings, sort_keys=True)}"
