import numpy as np
import pytest
from bayes_cases import TRYING_ONCE, assert_mean, detour, gamble, optimal_q, random_prior, returns

from autodo import InputError, Prior
from autodo.clock import Deadline
from autodo.evaluation.bayes import Arena
from autodo.tabular import belief
from autodo.tabular.formulas import distinct_formulas, readable, tokens_of
from autodo.tabular.mind import decide, observe
from autodo.tabular.model import Entries
from autodo.tabular.strategy import GREEDY, RANDOM, Knowledge, Turn, by_formula, constant


def scores_after(strategy, prior, transitions=()):
    """Every state's scores, from a mind that has learnt these transitions one by one."""
    model, rewards = prior.model, prior.rewards
    everything = Entries.summed(np.arange(rewards.size), 1.0)
    mind, turn, scores = strategy.mind(Knowledge(model, expected=everything)), Turn.among(model.actions), []
    for transition in transitions:
        observe(mind, *transition, rewards[transition])
    for state in range(model.states):
        decide(mind, state, turn)
        scores.append(turn.scores.copy())
    return np.array(scores)


def experience(prior, count=300):
    shape = prior.counts.shape
    transitions = [tuple(map(int, it)) for it in np.random.default_rng(1).integers(shape, size=(count, 3))]
    seen = np.zeros(shape)
    np.add.at(seen, tuple(np.transpose(transitions)), 1)
    return transitions, seen


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("width", [3, 12])
def test_each_count_model_is_solved_after_any_experience(width, exact, monkeypatch):
    monkeypatch.setattr(belief, "MOST_FOR_EXACT_PLANS", 100 * exact)
    prior = random_prior(12, 3, width)
    (transitions, seen), rewards = experience(prior), prior.rewards
    starts = {"X0": 0.5 * prior.counts, "X1": np.eye(12)[:, None], "X2": 1}
    for name, start in starts.items():
        found = scores_after(by_formula(f"{name} 0 ADD2", strength=0.5), prior, transitions)
        assert found == pytest.approx(optimal_q(start + seen, rewards, 0.95), abs=1e-7 if exact else 1e-3)


def test_the_count_bonus_is_added_to_rewards_inside_the_plan():
    prior = random_prior()
    transitions, seen = experience(prior, 40)
    counts = prior.counts + seen
    expected = optimal_q(counts, prior.rewards + 3 / (1 + counts.sum(axis=2, keepdims=True)), 0.95)
    assert scores_after(by_formula("X0", count_bonus=3), prior, transitions) == pytest.approx(expected)


def test_formulas_compute_what_they_say():
    prior = random_prior()
    counts, rewards = prior.counts, prior.rewards
    x0, x1, x2 = (optimal_q(it + 0 * counts, rewards, 0.95) for it in (counts, np.eye(6)[:, None], 1))
    total = counts.sum(axis=2)
    chances, outcomes = counts / total[..., None], rewards + 0.95 * x0.max(axis=1)
    spread = np.sqrt((chances * (outcomes - x0[..., None]) ** 2).sum(axis=2) / (total + 1))
    revisits = np.linalg.inv(np.eye(6) - 0.95 * chances[np.arange(6), x0.argmax(axis=1)]).diagonal()
    pay = (chances * rewards).sum(axis=2).mean(axis=0)
    for formula, expected in {
        "X0 X1 SUB X2 DIV": (x0 - x1) / x2,
        "X2 ABS LN X1 OPP MIN2": np.minimum(np.log(abs(x2)), -x1),
        "X1 ABS SQRT X0 INV MAX2 X2 MUL2": np.maximum(np.sqrt(abs(x1)), 1 / x0) * x2,
        "X0 2 BONUS MUL2 ADD2 -3 SPREAD MUL2 ADD2": x0 + 2 / (1 + total) - 3 * spread,
        "ACTION 2 3 MUL2 ADD2 PAYS ADD2": np.tile(np.arange(3) + 6 + pay - pay.mean(), (6, 1)),
        "LESSON": spread * revisits[:, None] / np.sqrt(1 + total),
    }.items():
        assert scores_after(by_formula(formula), prior) == pytest.approx(expected), formula


def test_formulas_reduce_to_the_published_counts():
    assert [len(distinct_formulas(size)) for size in (1, 2, 3, 4)] == [3, 12, 43, 226]
    assert "X0 ABS" in distinct_formulas(2) and "X0 SQRT" not in distinct_formulas(2)


def test_formulas_are_shown_as_people_write_them():
    assert readable("X0 X1 X2 SUB SUB ABS") == "abs((X0 - (X1 - X2)))"
    assert readable("X0 -2 BONUS MUL2 ADD2 X1 X2 MAX2 ADD2") == "X0 - 2 * BONUS + max(X1, X2)"


@pytest.mark.parametrize("formula", ["", "X0 X1", "X0 ADD2", "X3", "nan", "NUMBER", 3])
def test_a_malformed_formula_is_refused(formula):
    with pytest.raises(InputError, match="formula"):
        tokens_of(formula)


def test_stopping_value_iteration_early_changes_no_return(monkeypatch):
    prior, strategy = random_prior(20, 3, horizon=40), by_formula("X0", count_bonus=1.0)
    exact = returns(strategy, prior, 100)
    monkeypatch.setattr(belief, "MOST_FOR_EXACT_PLANS", 0)
    assert (returns(strategy, prior, 100) == exact).all()


@pytest.mark.parametrize("scale", [1e-5, 0.3, 1, 20])
def test_mdps_are_dirichlet_draws(scale):
    """Two draws from one row agree with chance sum(c (c + 1)) / (n (n + 1))."""
    row = scale * np.array([1.0, 2.0, 1.0])
    arena = Arena.of(Prior(np.tile(row, (3, 1, 1)), np.zeros((3, 1))))
    draws = []
    for number in range(3000):
        arena.kernels.begin_alone(arena.world, 5, number, False)
        draws.append([arena.kernels.advance_alone(arena.world, 0, 0, False)[0] for _ in range(2)])
    first, second = np.transpose(draws)
    assert_mean(first == 1, 0.5)
    assert_mean(first == second, (row * (row + 1)).sum() / (row.sum() * (row.sum() + 1)), slack=1e-4)


def test_returns_and_the_oracle_match_their_closed_forms():
    prior = gamble()
    assert returns(GREEDY, prior, 5) == pytest.approx(10, abs=1e-3)
    assert_mean(returns(constant(1), prior, 3000), 22.5 / 4)
    assert_mean(returns(by_formula("X0", count_bonus=0.5), prior, 3000), TRYING_ONCE)
    assert_mean(Arena.of(prior).optimal_values(0, 0, 3000), 22.5 / 4 + 10 * 3 / 4)


def test_the_start_is_drawn_from_its_chances():
    assert_mean(returns(GREEDY, detour(start=[3, 1]), 2000), 0.75 * 4 / 0.36 + 0.25 * 5 / 0.36)


def test_steadied_returns_keep_the_mean_and_lose_noise():
    prior = Prior.named("GDL", horizon=60)
    plain, steadied = (returns(RANDOM, prior, 5000, steadied=it) for it in (False, True))
    assert_mean(plain - steadied, 0)
    assert steadied.std() < 0.9 * plain.std()


def test_an_mdp_and_its_noise_depend_on_its_number_alone():
    arena = Arena.of(Prior.named("GC", horizon=50))
    player = arena.player(GREEDY)
    whole = player.play(3, 0, 20, 50, False, Deadline())
    assert (player.play(3, 12, 8, 50, False, Deadline()) == whole[12:]).all()
    assert len(set(whole)) > 15 and (player.play(4, 0, 20, 50, False, Deadline()) != whole).any()
    in_python = arena.guest("rule", lambda state: 2).play(3, 0, 20, 50, False, Deadline())
    assert in_python == pytest.approx(arena.player(constant(2)).play(3, 0, 20, 50, False, Deadline()))


@pytest.mark.parametrize(
    ("strategy", "believed", "expected"),
    [(RANDOM, "GC", 31.69), (constant(0), "GC", 34.20), (GREEDY, "GC", 41.76), (GREEDY, "UGC", 37.94)],
)
def test_scores_on_the_chain_are_the_independently_measured_ones(strategy, believed, expected):
    assert_mean(returns(strategy, Prior.named(believed), 8000, Prior.named("GC")), expected, slack=0.1)
