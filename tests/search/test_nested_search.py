"""The nested search on a synthetic objective: the real strategy, driver and journal, with make-believe workers."""

import math
import random
from contextlib import closing
from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest
from search_simulators import Small

from autodo import InputError, Simulator
from autodo.agents import Choice, LogUniform, Uniform, tuned
from autodo.clock import now
from autodo.problems.reading import Reading
from autodo.search import LDS, TPE, History, Nested, Random
from autodo.search.course import Call
from autodo.search.driver import Driver
from autodo.search.host import Brought
from autodo.search.journal import Journal
from autodo.search.ledger import Ledger
from autodo.search.modelled.choice import model_choice
from autodo.search.nested import PRESETS, NestedStrategy
from autodo.search.pool import Pool
from autodo.search.purse import Purse
from autodo.search.schedule import Schedule
from autodo.search.simulated.course import SimulatorCourse
from autodo.search.simulated.jobs import ScoreBaseline, Train
from autodo.search.strategy import Field
from autodo.search.trials import Failure, Outcome


@dataclass(frozen=True, kw_only=True)
class Toy(Small):
    sigma: float = 0.5
    size: int = tuned(2, Choice(1, 2, 3))
    share: float = tuned(0.1, Uniform(0.0, 0.6))
    # 0.04 lies in the top third of the log range, though the middle third's centre is nearer by subtraction.
    rate: float = tuned(0.04, LogUniform(1e-5, 1.0))


AGENTS = dict.fromkeys("abc", Toy())
SEEDS = [0, 1, 2]
GRID = [[1, 2, 3], [0.1, 0.3, 0.5], [10 ** (-25 / 6), 10 ** (-15 / 6), 10 ** (-5 / 6)]]
DEFAULTS = (2, 0.1, GRID[2][2])
FIRST = {"seed": 1, "agent": "b"}


def rounded(values):
    return tuple(float(f"{value:.9g}") for value in values)


def rugged(landscape, levels=10**6):
    return lambda *point: random.Random(repr((landscape, point))).randrange(levels)


def point_of(agent, settings, seed):
    return (seed, agent, *rounded(settings[name] for name in ("size", "share", "rate")))


class _Worker:
    def __init__(self, pool):
        self._pool = pool

    def send(self, job):
        self.job = job
        if isinstance(job, Train):
            self._pool.jobs.append(job)

    def receive(self):
        return self._pool.answer(self.job)

    def stop(self, gently):
        pass


class Bench(Pool):
    """Workers finish in a shuffled order. `busy` notes how many were at work each time the driver waited."""

    def __init__(self, objective, size=1, shuffle=0):
        super().__init__(size, None)
        self._objective, self._rng, self.jobs, self.busy = objective, random.Random(shuffle), [], []

    @property
    def visited(self):
        return [point_of(job.lesson.agent, job.lesson.settings, job.lesson.seeds[1]) for job in self.jobs]

    def answer(self, job):
        if isinstance(job, Train):
            score = self._objective(*point_of(job.lesson.agent, job.lesson.settings, job.lesson.seeds[1]))
            if isinstance(score, Failure | Outcome):
                return score
            return Outcome(np.full(4, float(score)), None, b"policy", steps=10)
        return Outcome(np.full(4, -1.0), None, b"policy") if isinstance(job, ScoreBaseline) else None

    def _start_worker(self):
        return _Worker(self)

    def _wait(self, workers, seconds):
        if starting := [worker for worker in workers if not isinstance(worker.job, Train | ScoreBaseline)]:
            return starting
        self.busy.append(len(workers))
        return [self._rng.choice(workers)]


SWITCH = {"kind": "category", "shape": [], "dtype": "int64", "low": [0], "high": [1]}


def search(plan, bench, max_trials=None, path=None, time_limit=None, seed=0, agents=AGENTS):
    reading = Reading(SWITCH, SWITCH, masked=False, batched_step_seconds=1e-6)
    brought = Brought({"train": Simulator("CartPole-v1")}, {}, agents)
    course = SimulatorCourse(brought, True, model_choice(None), Purse())
    course._probe = lambda call, role: reading
    with closing(Journal(path)) as journal, journal.writing_ahead():
        call = Call(journal, Ledger(journal), bench, time_limit, now() + 60, seed, lambda: None)
        schedule = Schedule(time_limit, now(), course.read(call))
        field = Field(call.ledger, agents, course, schedule, bench.size, max_trials, seed)
        Driver(field, bench, lambda: None).search(NestedStrategy(plan, field))
        field.ledger.pause_all()
    return field.ledger


def papers_search(start, domains, limit, score_of):
    """Either half of Algorithm 2, line by line. It returns the best score."""

    def probe(point, to_beat, theta, stage):
        if theta == 0 or stage == len(point):
            return point if score_of(point) > to_beat else None
        for value in domains[stage]:
            changed = (*point[:stage], value, *point[stage + 1 :])
            if found := probe(changed, to_beat, theta - (value != point[stage]), stage + 1):
                return found
        return None

    while True:
        score = score_of(start)
        better = next(filter(None, (probe(start, score, theta, 0) for theta in range(1, limit + 1))), None)
        if not better:
            return score
        start = better


def algorithm_2(objective, outer, inner):
    cache = {}

    def hpo(pipeline):
        def train_and_eval(configuration):
            point = (*pipeline, *rounded(configuration))
            return cache.setdefault(point, objective(*point))

        return papers_search(DEFAULTS, GRID, inner, train_and_eval)

    return papers_search((1, "b"), [SEEDS, list(AGENTS)], outer, hpo), list(cache)


def lds(outer=1, inner=1, **options):
    return Nested(LDS(outer), LDS(inner, bins=3), **{"seeds": 3, "first": FIRST, "iterations": None} | options)


@pytest.mark.parametrize(("outer", "inner"), list(product([1, 2], repeat=2)))
@pytest.mark.parametrize("objective", [rugged(0), rugged(1), rugged(2), rugged(3, levels=6)])
def test_lds_visits_what_algorithm_2_does_in_the_same_order(objective, outer, inner):
    ledger = search(lds(outer, inner), bench := Bench(objective))
    best, visited = algorithm_2(objective, outer, inner)
    assert bench.visited == visited
    assert ledger.leader.score == best


@pytest.mark.parametrize(("outer", "inner", "count"), [(0, 0, 1), (1, 1, 5 * 7), (2, 1, 9 * 7), (1, 2, 5 * 19)])
def test_on_a_plateau_lds_visits_just_the_points_within_its_limits(outer, inner, count):
    search(lds(outer, inner), bench := Bench(lambda *point: 0))
    start = (1, "b", *rounded(DEFAULTS))
    differing = {point: np.not_equal(np.array(point, object), np.array(start, object)) for point in every_point()}
    within = {point for point, differs in differing.items() if sum(differs[:2]) <= outer and sum(differs[2:]) <= inner}
    assert set(bench.visited) == within
    assert len(bench.visited) == count


def every_point():
    return list(product(SEEDS, AGENTS, *map(rounded, GRID)))


def test_lds_without_a_limit_finds_the_optimum_of_brute_force():
    ledger = search(lds(2, 3), bench := Bench(rugged(0)))
    assert sorted(bench.visited) == sorted(every_point())
    assert ledger.leader.score == max(rugged(0)(*point) for point in every_point())


def test_lds_varies_every_setting_of_a_best_point_that_is_off_its_grid():
    history = History({"x": Uniform(0, 1), "y": Uniform(0, 1)}, {"x": 0.5, "y": 0.5})
    history.tell({"x": 0.1, "y": 0.2}, 1.0)
    while point := LDS(bins=2).ask(history, None):
        history.tell(point, 0.0)
    assert {history.key(point) for point, _ in history.scored[1:]} == {
        (0.25, 0.2),
        (0.75, 0.2),
        (0.1, 0.25),
        (0.1, 0.75),
    }


class Careless:
    """A user's searcher that draws NumPy numbers from a coarse grid and never looks at what has been tried."""

    def ask(self, history, rng):
        return {name: rng.choice(domain.bins(2)) for name, domain in history.space.items()}


@pytest.mark.parametrize("inner", ["lds", "tpe", "random", Careless()])
@pytest.mark.parametrize("outer", ["lds", "tpe", "random", Careless()])
def test_any_searchers_pair_up_and_train_nothing_twice_across_calls(outer, inner, tmp_path):
    plan, bench = Nested(outer, inner, seeds=4, first=FIRST, iterations=6), Bench(rugged(0), size=2)
    for max_trials in (8, 21, 36):
        ledger = search(plan, bench, max_trials, tmp_path / "journal")
    assert len(set(bench.visited)) == len(bench.visited) == 36
    assert bench.visited[0][:2] == (1, "b")
    pipelines = [point[:2] for point in bench.visited]
    assert max(map(pipelines.count, pipelines)) == 6
    assert ledger.leader.score == max(rugged(0)(*point) for point in bench.visited)


def test_lds_stopped_and_continued_visits_what_it_would_have_in_one_go(tmp_path):
    bench = Bench(rugged(1))
    for max_trials in (1, 5, 12, 30, None, None):
        search(lds(), bench, max_trials, tmp_path / "journal")
    assert bench.visited == algorithm_2(rugged(1), 1, 1)[1]


@pytest.mark.parametrize("level", ["tpe", "random", Careless()])
def test_a_small_space_is_used_up_and_the_search_ends(level):
    agents = {"a": Toy(share=0.1, rate=0.1)}
    search(Nested(level, level, seeds=2, iterations=None), bench := Bench(rugged(0), size=2), agents=agents)
    assert sorted(bench.visited) == [(seed, "a", size, 0.1, 0.1) for seed in (0, 1) for size in (1, 2, 3)]


def test_tpe_closes_in_on_an_optimum_where_random_does_not():
    def late_distance(inner):
        bench = Bench(lambda seed, agent, size, share, rate: -abs(math.log10(rate) + 4))
        search(Nested(inner=inner, seeds=1, iterations=40), bench, agents={"a": Toy()})
        return np.median([abs(math.log10(point[-1]) + 4) for point in bench.visited[20:]])

    assert late_distance("tpe") < late_distance("random") / 2


@pytest.mark.parametrize("inner", ["lds", "tpe"])
def test_the_search_goes_round_failed_trials(inner):
    def objective(seed, agent, size, share, rate):
        return Failure("diverged", "Diverged.") if size == 2 or agent == "b" else size

    ledger = search(Nested(inner=inner, seeds=2, first=FIRST), Bench(objective))
    assert ledger.trials[0].status == "failed"
    assert ledger.leader.score == 3


def test_lds_keeps_more_workers_busy_than_one_pipeline_has_neighbours():
    bench = Bench(rugged(0), size=12)
    search(lds(seeds=10), bench, max_trials=70, time_limit=3600)
    assert len(set(bench.visited)) == 70
    # Workers fall idle only once the last trial has been handed out.
    assert bench.busy[:-11] == [12] * (len(bench.busy) - 11)


@pytest.mark.parametrize("preset", PRESETS)
def test_without_a_clock_the_order_of_finishing_changes_nothing(preset):
    benches = [Bench(rugged(0), size=4, shuffle=shuffle) for shuffle in (0, 1)]
    for bench in benches:
        search(PRESETS[preset], bench, max_trials=30)
    assert benches[0].visited == benches[1].visited


def test_the_first_pipeline_is_drawn_from_the_seed_unless_it_is_named():
    def firsts(first):
        benches = [Bench(rugged(0)) for _ in range(12)]
        for seed, bench in enumerate(benches):
            search(Nested(first=first), bench, max_trials=1, seed=seed)
        return [{bench.visited[0][at] for bench in benches} for at in (0, 1)]

    assert all(len(values) > 1 for values in firsts({}))
    seeds, agents = firsts({"agent": "c"})
    assert len(seeds) > 1 and agents == {"c"}


def test_a_continued_run_takes_up_a_newly_named_first_pipeline(tmp_path):
    bench = Bench(rugged(0))
    search(lds(iterations=1), bench, 1, tmp_path / "journal")
    search(lds(iterations=1, first={"seed": 2, "agent": "c"}), bench, 2, tmp_path / "journal")
    assert [point[:2] for point in bench.visited] == [(1, "b"), (2, "c")]


@pytest.mark.parametrize(("checkpoint", "steps", "pace"), [(b"state", 250, (0.25, 0)), (None, 1000, (1, 0))])
def test_a_trial_stopped_short_of_its_steps_gets_the_rest_in_the_next_call(checkpoint, steps, pace, tmp_path):
    plan, stopped = lds(steps=1000, episodes=7), Outcome(np.zeros(0), None, None, checkpoint, 750, finished=False)
    search(plan, Bench(lambda *point: stopped), 1, tmp_path / "journal")
    ledger = search(plan, bench := Bench(rugged(0)), 1, tmp_path / "journal")
    (job,) = bench.jobs
    assert (job.lesson.checkpoint, job.lesson.steps, job.lesson.pace, job.validation.episodes) == (
        checkpoint,
        steps,
        pace,
        7,
    )
    assert ledger.trials[0].status == "done"


@dataclass
class Stubborn:
    point: object

    def ask(self, history, rng):
        return self.point


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (lambda: Nested(outer="grid"), "'lds', 'tpe', 'random' or a searcher"),
        (lambda: Nested(inner=Random), "searcher object"),
        (lambda: Nested(steps=0), "steps"),
        (lambda: Nested(first="ppo"), "first must be a mapping"),
        (lambda: Nested(first={"agent": "z"}), "agent='z'"),
        (lambda: Nested(first={"agent": 1}), "agent=1"),
        (lambda: Nested(first={"seed": 10}), "seed=10"),
        (lambda: Nested(first={"model": "forest"}), "seed, agent and nothing else"),
        (lambda: Nested(inner=LDS(bins=0)), "bins"),
        (lambda: Nested(inner=LDS(-1)), "discrepancies"),
        (lambda: Nested(inner=TPE("many")), "warm_up"),
        (lambda: Nested(inner=Stubborn(3)), "must set size, share, rate"),
        (lambda: Nested(inner=Stubborn({"size": 1, "share": 0.9, "rate": 0.1})), "share=0.9"),
        (lambda: Nested(inner=Stubborn({"size": None, "share": 0.1, "rate": 0.1})), "size=None"),
    ],
)
def test_a_bad_plan_or_point_is_named(plan, message):
    with pytest.raises(InputError, match=message):
        search(plan(), Bench(rugged(0)), max_trials=1)


def test_a_retry_is_not_spent_on_an_idle_worker_that_was_lost_too():
    def losing_its_node(job):
        if isinstance(job, Train) and not doomed:
            doomed.extend(workers)
            for worker in doomed:
                worker.receive = lambda: Failure("lost", "The node was lost.")
            return doomed[0].receive()
        return Bench.answer(bench, job)

    bench, workers, doomed = Bench(rugged(0), size=4), [], []
    bench.answer, bench._start_worker = losing_its_node, lambda: workers.append(_Worker(bench)) or workers[-1]
    assert search(lds(), bench, max_trials=1).trials[0].status == "done"
    assert len(bench.jobs) == 2
