"""Off-policy estimates against answers that can be derived."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from known_logs import Labels, Levels, Machine
from log_shortcuts import assessor_of, table

import autodo
from autodo.clock import Deadline
from autodo.evaluation.offline.assessor import FQE, ROLLOUTS, error_of
from autodo.evaluation.offline.parts import split, whole
from autodo.evaluation.offline.sampling import Weighted


def best_rule(problem):
    return lambda seen, step: "xyz"[problem.best[step]["abcd".index(seen["region"])]]


def empirical_value(rows, rule, steps, discount=1.0):
    """Backward induction in the log's own frequencies."""
    rows, later = (
        rows.sort("episode", "step").with_columns(reached=pl.col("region").shift(-1)),
        dict.fromkeys("abcd", 0),
    )
    for step in reversed(range(steps)):
        values = {}
        for region in "abcd":
            taken = rows.filter(step=step, region=region, action=rule({"region": region}, step))
            values[region] = np.mean([r + discount * later.get(s, 0) for r, s in taken["reward", "reached"].rows()])
        later = values
    return np.mean([later[region] for region in rows.filter(step=0)["region"]])


@pytest.mark.parametrize("discount", [1.0, 0.8])
def test_tabular_fqe_is_exact_in_the_empirical_model(discount):
    problem = Labels("poor")
    rows, rule = problem.table(), best_rule(problem)
    log = autodo.Log.read(rows, horizon=5, discount=discount)
    assert autodo.evaluate(rule, log).mean == pytest.approx(empirical_value(rows, rule, 5, discount), rel=1e-5)


def test_the_interval_is_as_wide_as_refitting_on_resampled_episodes_makes_it():
    problem = Labels("poor")
    problem.episodes = 1000
    log, rule, rng = problem.log(), best_rule(problem), np.random.default_rng(0)
    assessor = assessor_of(log)
    part = assessor.scene.part

    def valued(part):
        return type(assessor)(assessor.survey, assessor._instruments, part).assess("", rule, Deadline()).valued

    refits = [valued(part.where(rng.integers(1000, size=1000))).merits.mean() for _ in range(40)]
    assert error_of(valued(part)) == pytest.approx(np.std(refits), rel=0.3)


@pytest.mark.parametrize("horizon", [30, None])
def test_a_reward_of_one_for_thirty_steps_is_worth_thirty(horizon):
    rng = np.random.default_rng(0)
    log = autodo.Log.read(
        table(20, 30, x=rng.normal(size=600), action=rng.normal(size=600), reward=1.0), horizon=horizon
    )
    assert autodo.evaluate(lambda seen: 0.1, log).mean == pytest.approx(30, abs=0.01)


def test_every_form_of_importance_sampling_gives_practice_its_mean_return():
    rows = Labels("poor").table().filter(pl.col("step") <= pl.col("episode") % 5)
    log = autodo.Log.read(
        rows.with_columns(done=pl.col("step") == pl.col("episode") % 5, propensity=1 / 3), horizon=False
    )
    log = replace(log, records=replace(log.records, ending="ends", length=5))
    scene = assessor_of(log).scene
    weighted = Weighted.of(scene, scene.spread(np.full((len(scene.situations), 3), 1 / 3)), log.records.propensities)
    guesses = np.random.default_rng(0).normal(size=len(scene.part))
    for valued in (weighted.per_decision(), weighted.weighted(), weighted.doubly_robust(guesses, guesses)):
        assert valued.merits.mean() == pytest.approx(log.records.returns().mean())
    assert weighted.effective_episodes == pytest.approx(200)


def test_doubly_robust_with_the_true_values_has_no_error():
    taken = np.random.default_rng(0).integers(2, size=300)
    log = autodo.Log.read(table(100, 3, place="here", action=taken, reward=2.0 * taken, propensity=0.5), horizon=3)
    scene, left = assessor_of(log).scene, 2 - log.records.steps
    weighted = Weighted.of(scene, scene.certain(np.ones((300, 1))), log.records.propensities)
    merits = weighted.doubly_robust(log.records.rewards + 2 * left, 2.0 + 2 * left).merits
    assert merits == pytest.approx(np.full(100, 6))
    assert weighted.per_decision().merits.std() > 1


def test_fqe_and_rollouts_both_find_the_worth_of_a_rule_for_amounts():
    problem = Levels("poor")
    problem.episodes = 1000
    # Cancelling the level exactly earns only noise, whose mean is 0.
    found = assessor_of(problem.log(), "model").assess("", lambda seen: np.clip(-seen["level"], -2.5, 2.5), Deadline())
    means = {name: valued.merits.mean() for name, valued, _ in found.opinions}
    assert means[FQE] == pytest.approx(0, abs=0.4)
    # Practice earns about -6. A model rounds off the peak, so the interval has to reach beyond it.
    assert means[ROLLOUTS] == pytest.approx(0, abs=1.2)
    assert found.estimate.low < 0 < found.estimate.high
    assert not found.is_guess


def test_one_long_history_is_valued_by_reward_a_step():
    # A service every fourth step costs 3.5, and the wear before each step is about 0, 0.5, 1 and 1.5.
    estimate = autodo.evaluate(lambda seen: "service" if seen["wear"] > 1.75 else "run", Machine("poor").log())
    assert estimate.low < -(3.5 + 3) / 4 < estimate.high
    assert estimate.high - estimate.low < 1


@pytest.mark.parametrize("rule", [lambda seen: 50.0, lambda seen: seen["level"]])
def test_a_rule_far_from_anything_logged_gets_no_finite_interval(rule):
    assert autodo.evaluate(rule, Levels("optimal").log()).high == math.inf


def test_a_rule_that_keeps_state_is_reset_and_told_what_practice_did():
    class Counting:
        def reset(self):
            self.step = 0

        def __call__(self, seen):
            return rule(seen, self.step)

        def observe(self, seen, action):
            self.step += 1

    rule, log = best_rule(problem := Labels("poor")), problem.log()
    assert autodo.evaluate(Counting(), log) == autodo.evaluate(rule, log)


@pytest.mark.parametrize("family", [Labels, Machine])
def test_the_seed_redraws_training_and_validation_but_never_the_test(family):
    records = family("poor").log().records
    first, second = split(records, 0), split(records, 1)
    assert np.array_equal(first.test.decisions, second.test.decisions)
    assert not np.array_equal(first.validation.decisions, second.validation.decisions)
    for parts in (first, second):
        assert np.array_equal(np.sort(np.concatenate([part.decisions for part in parts])), whole(records).decisions)
    if family is Machine:
        assert first.train.decisions.max() < first.validation.decisions.min() < first.test.decisions.min()


def test_a_group_stays_in_one_part_and_counts_once():
    rows = Labels("poor").table().with_columns(shop=pl.col("episode") // 10)
    parts = split(autodo.Log.read(rows, group="shop").records, 0)
    assert sum(len(set(part.owners)) for part in parts) == 20
    assert len(parts.test.logged()) == 4
