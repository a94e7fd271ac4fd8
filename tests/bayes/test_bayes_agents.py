import copy
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from bayes_cases import TRYING_ONCE, assert_mean, detour, gamble, optimal_q, random_prior, returns

import autodo
from autodo import InputError, Prior
from autodo.agents import BAYES, bayes
from autodo.agents.bayes.ann import samme
from autodo.agents.bayes.bandits import BANDITS, Arms
from autodo.evaluation.bayes import Arena
from autodo.policy.files import policy_from_bytes
from autodo.storage import pack, unpack
from autodo.tabular.mind import decide, observe
from autodo.tabular.strategy import GREEDY, Strategy, Turn

QUICK = {
    "oppscs": bayes.OPPSCS(tries=6000),
    "beb": bayes.BEB(),
    "egreedy": bayes.EGreedy(),
    "oppsds": bayes.OPPSDS(size=2, tries=300),
    "softmax": bayes.SoftMax(temperature=0.01),
    "sboss": bayes.SBOSS(),
    "annbrl": bayes.ANNBRL(rounds=2, trajectories=60),
    "lookahead": bayes.Lookahead(tries=1, simulations=4, depth=4),
    "bamcp": bayes.BAMCP(simulations=300, depth=8),
    "bfs3": bayes.BFS3(simulations=200, branching=2, depth=6),
    "random": bayes.Random(),
}


def study_of(prior):
    return bayes.Study.of(Arena.of(prior), 0)


def run(policy, steps, seed=0):
    """Drive a policy through any transitions at all, the prior's impossible ones included."""
    rng, episode = np.random.default_rng(seed), policy.start(seed)
    return [episode.act(int(state)) for state in rng.integers(len(policy.states), size=steps)]


@pytest.mark.parametrize("name", sorted(set(BAYES) - {"random"}))
def test_every_agent_takes_a_detour_that_pays(name):
    prior = detour()
    score = autodo.evaluate(QUICK[name].policy(prior), prior, episodes=3)
    assert score.mean == pytest.approx(0.8 * 5 / (1 - 0.64), abs=0.02)


@pytest.mark.parametrize("name", BAYES)
def test_a_policy_saves_what_it_has_learnt_and_resets(name, tmp_path):
    policy = QUICK[name].policy(random_prior(horizon=20))
    fresh, first = policy.to_bytes(), run(policy, 40)
    policy.save(tmp_path / "policy.autodo")
    loaded = autodo.load_policy(tmp_path / "policy.autodo")
    assert loaded.observed == 39 and loaded.to_bytes() == policy.to_bytes() != fresh
    # Samplers draw the same from the same counts only if these lie in the same order, as they do in a copy.
    twin = copy.deepcopy(policy) if name in ("sboss", "bamcp", "bfs3") else policy
    assert run(loaded, 20, seed=1) == run(twin, 20, seed=1)
    policy.reset()
    assert policy.to_bytes() == fresh and run(policy, 40) == first


@pytest.mark.parametrize("name", BAYES)
def test_a_masked_action_is_never_played(name):
    policy = QUICK[name].policy(detour())
    assert {policy.act(0, mask=[True, False]) for _ in range(5)} | {policy.act(0, mask=[0])} == {0}
    assert policy.act_batch([0, 1], mask=[[1, 0], [0, 1]]).tolist() == [0, 1]


def test_a_policy_in_use_plays_as_the_benchmark_does():
    prior = random_prior(horizon=30)
    policy = bayes.BEB().policy(prior)

    class Deployed:
        reset, observe = staticmethod(policy.reset), staticmethod(policy.observe)

        def __call__(self, state):
            return policy.act(state)

    assert autodo.evaluate(Deployed(), prior, 20) == pytest.approx(autodo.evaluate(policy, prior, 20))


def test_a_policy_speaks_in_labels_and_changes_its_mind():
    policy = bayes.BEB(beta=0.5).policy(gamble())
    assert policy.act("poor") == "risky" and policy.act("poor", mask=["safe"]) == "safe"
    policy.observe("poor", "risky", "poor")
    assert policy.act_batch(["poor", "poor"]).tolist() == ["safe", "safe"]
    for call, message in (
        (lambda: policy.act("pour"), "Did you mean 'poor'"),
        (lambda: policy.observe("poor", "safe", 7), "next state 7"),
        (lambda: policy.act("poor", mask=[0, 0]), "allows no action"),
        (lambda: policy.act("poor", mask="safe"), "mask must list"),
        (lambda: policy.act_batch("poor"), "must be a list"),
        (lambda: policy.export_onnx("policy.onnx"), "keeps no state"),
        (lambda: autodo.evaluate(policy, Prior.named("GC")), "They must match"),
        (lambda: autodo.evaluate(policy, "CartPole-v1"), "made from a prior"),
    ):
        with pytest.raises(InputError, match=message):
            call()
    assert policy.observed == 1


def test_a_test_distribution_is_matched_by_its_labels():
    prior = gamble()
    flipped = Prior(
        prior.counts[::-1, ::-1, ::-1],
        prior.rewards[::-1, ::-1, ::-1],
        **{"states": ["rich", "poor"], "actions": ["risky", "safe"], "start": "poor", "discount": 0.9},
    )
    policy = bayes.BEB(beta=0.5).policy(prior)
    assert autodo.evaluate(policy, flipped, 200) == autodo.evaluate(policy, prior, 200)


def test_loading_needs_numpy_alone(tmp_path):
    bayes.BEB().policy("GC").save(tmp_path / "policy.autodo")
    code = "import autodo, sys; autodo.load_policy(sys.argv[1]).to_bytes(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, check=True).stdout
    assert not {"numba", "scipy", "polars", "gymnasium", "jax"} & set(loaded.split())


def test_newer_and_damaged_files_are_refused():
    header, arrays = unpack(bayes.ANNBRL(weak="tree", rounds=1, trajectories=20).policy("GC").to_bytes())
    with pytest.raises(InputError, match="newer autodo"):
        policy_from_bytes(pack(header | {"version": 2}, arrays))
    for damage in ({"count_keys": arrays["count_keys"] + 99}, {"strategy_trees": arrays["strategy_trees"] + 99}):
        with pytest.raises(InputError, match="damaged"):
            policy_from_bytes(pack(header, arrays | damage)).act(0)


def test_random_actions_have_their_stated_chances():
    prior = random_prior()
    q = optimal_q(prior.counts, prior.rewards, 0.95)[0]
    for agent, chances in (
        (bayes.SoftMax(temperature=0.7), np.exp(q / 0.7) / np.exp(q / 0.7).sum()),
        (bayes.EGreedy(epsilon=0.3), 0.1 + 0.7 * (q == q.max())),
        (bayes.Random(), np.ones(3) / 3),
    ):
        (policy := agent.policy(prior)).reset(seed=0)
        assert np.bincount(policy.act_batch([0] * 4000), minlength=3) / 4000 == pytest.approx(chances, abs=0.03)


@pytest.mark.parametrize("name", ["bamcp", "bfs3", "sboss"])
@pytest.mark.parametrize(("outcome", "advice"), [("rich", "risky"), ("poor", "safe")])
def test_samplers_act_on_what_they_saw_before_they_were_saved(name, outcome, advice):
    (policy := QUICK[name].policy(gamble())).act("poor")
    policy.observe("poor", "risky", outcome)
    for learnt in (policy, policy_from_bytes(policy.to_bytes())):
        learnt.start(seed=0)
        assert Counter(learnt.act_batch(["poor"] * 9)).most_common(1)[0][0] == advice


def _root_score(agent):
    """Of the only action, which pays 1 for as long as it stays put, with a chance that is uniformly unknown."""
    prior = Prior([[[1, 1]], [[0, 1]]], [[[1, 0]], [[0, 0]]], discount=0.8)
    mind, turn = agent.strategy(study_of(prior)).mind(Arena.of(prior).knowledge), Turn.among(1)
    decide(mind, 0, turn)
    return turn.scores[0]


def test_bamcp_averages_over_mdps_and_not_the_mean_model():
    """So many stays in a row have chance 1 / (stays + 1), where the mean model says 2 ** -stays."""
    expected = sum(0.8**step / (step + 2) for step in range(40))
    assert _root_score(bayes.BAMCP(simulations=20_000, depth=40)) == pytest.approx(expected, abs=0.05)


def test_bfs3_counts_what_it_imagines_and_bounds_the_rest():
    """After one stay, another has chance 2/3. Whatever lies deeper is bounded by 1 / (1 - 0.8)."""
    expected = 1 / 2 + 0.8 * (1 / 2) * (2 / 3) + 0.64 * 5
    assert _root_score(bayes.BFS3(simulations=1, branching=10_000, depth=1)) == pytest.approx(expected, abs=0.03)


def test_sboss_draws_anew_only_when_a_row_has_moved_by_delta():
    """One count moves both chances of (1, 1) by 1/6, which is 1.15 standard deviations in all; two move them 1.73."""
    prior = Prior.named("GC")
    mind, turn = bayes.SBOSS(delta=1.5).strategy(study_of(prior)).mind(Arena.of(prior).knowledge), Turn.among(3)
    scores = []
    for _ in range(3):
        decide(mind, 0, turn)
        scores.append(turn.scores.tolist())
        observe(mind, 0, 0, 1, 0.0)
    assert scores[0] == scores[1] != scores[2]


def test_a_look_ahead_improves_on_its_formula():
    prior = gamble()
    ahead = Strategy("lookahead", {"formula": "X0", "simulations": 300, "depth": 2, "confidence": 1.0})
    assert returns(GREEDY, prior, 1)[0] < 10.01
    assert_mean(returns(ahead, prior, 100), TRYING_ONCE, slack=0.1)


@pytest.mark.parametrize("bandit", BANDITS)
def test_the_bandit_finds_the_optimistic_formula(bandit):
    """X0 stays safe. Any formula that tries the gamble once, and not again, is optimal."""
    prior = gamble()
    agent = bayes.OPPSDS(size=3, bandit=bandit, tries=6000)
    learner = agent.learner(study_of(prior), {})
    while not learner.finished:
        learner.work()
    pulls = learner.state["sums"][0]
    assert pulls.sum() == 6000 and pulls.max() > 2 * pulls.min() > 0
    assert_mean(returns(learner.strategy(), prior, 3000), TRYING_ONCE)


def test_bounds_have_their_closed_forms():
    arms = Arms(np.array([10.0, 90.0]), np.array([100.0, 300.0]), np.array([0.0, 4.0]), 100.0, 500.0)
    urge = np.log(100) / arms.pulls
    assert BANDITS["ucb1"](arms) == pytest.approx(arms.means + np.sqrt(360 / 98 * 2 * urge))
    assert BANDITS["ucb-v"](arms) == pytest.approx(arms.means + np.sqrt([0, 8] * urge) + 1200 * urge)
    scaled = [1 - np.exp(-urge[0]), 0.5 + np.sqrt(1 - np.exp(-2 * urge[1])) / 2]
    assert BANDITS["kl-ucb"](arms) == pytest.approx(100 + 400 * np.array(scaled), abs=0.01)


def test_evolution_beats_every_count_bonus_where_exploring_pays():
    prior = Prior.named("Mine", horizon=90)
    found = returns(bayes.OPPSCS(tries=15_000).strategy(study_of(prior)), prior, 2000, steadied=True)
    for beta in (0.0, 1.0, 2.0, 3.0):
        bonus = bayes.BEB(beta=beta).strategy(study_of(prior))
        assert found.mean() > returns(bonus, prior, 2000, steadied=True).mean() + 2


@pytest.mark.parametrize("name", ["oppscs", "annbrl"])
def test_an_offline_phase_goes_on_from_its_saved_state(name):
    agent, study = QUICK[name], study_of(random_prior(horizon=20))
    learner = agent.learner(study, {})
    for _ in range(61 if name == "annbrl" else 20):
        learner.work()
    learner = agent.learner(study, unpack(pack({}, learner.state))[1])
    while not learner.finished:
        learner.work()
    resumed, whole = learner.strategy(), agent.strategy(study)
    assert pack(resumed.settings, resumed.arrays) == pack(whole.settings, whole.arrays)


def test_samme_weighs_by_the_error_and_the_number_of_classes():
    vote, weights = samme(np.full(4, 0.25), np.array([True, False, False, False]), classes=3)
    assert vote == pytest.approx(np.log(6)) and weights == pytest.approx(np.array([6, 1, 1, 1]) / 9)
    assert samme(np.full(4, 0.25), np.array([True, True, True, False]), classes=3)[0] == 0


@pytest.mark.parametrize("weak", ["network", "tree"])
@pytest.mark.parametrize(("features", "components"), [("q", 64), ("counters", 64), ("counters", 3)])
def test_boosted_classifiers_learn_which_arm_is_better(features, components, weak):
    """Each of two arms pays always or never. Whoever stays with a winner earns far more than the 4.4 of chance."""
    counts, rewards = np.zeros((2, 3, 2, 3))
    counts[0, :, 1:], counts[1:, :, 0], rewards[0, :, 1] = 1e-3, 1, 2
    prior = Prior(counts, rewards, discount=0.88)
    agent = bayes.ANNBRL(features=features, components=components, weak=weak, rounds=3, trajectories=200)
    strategy = agent.strategy(study_of(prior))
    assert returns(strategy, prior, 1000, steadied=True).mean() > 5.5
    if features == "counters":
        assert strategy.arrays["embedding"].shape == (8, min(8, components))


def test_a_committee_votes_as_its_networks_do():
    prior = random_prior(horizon=20)
    strategy = bayes.ANNBRL(features="counters", rounds=4, trajectories=50).strategy(study_of(prior))
    mind, turn, parts = strategy.mind(Arena.of(prior).knowledge), Turn.among(3), strategy.arrays
    possible, counters = np.argwhere(prior.counts), np.zeros(54)
    for at in np.random.default_rng(0).integers(54, size=15):
        observe(mind, *map(int, possible[at]), 0.0)
        counters[at] += 1
        inputs = np.append((counters - parts["scaling"][0]) * parts["scaling"][1], 1)
        picks = [(np.append(np.tanh(h @ inputs), 1) @ o).argmax() for h, o in zip(parts["hidden"], parts["output"])]
        decide(mind, 0, turn)
        assert turn.scores == pytest.approx(np.bincount(picks, parts["votes"], 3))


def test_settings_out_of_range_are_refused():
    for agent in (bayes.EGreedy(epsilon=2), bayes.BAMCP(depth=0), bayes.OPPSDS(size=9), bayes.Formula(formula="X9")):
        with pytest.raises(InputError):
            agent.policy("GC")
    with pytest.raises(InputError, match="cells of memory"):
        bayes.BFS3(simulations=1_000_000, depth=1000).policy("GC").act(0)
