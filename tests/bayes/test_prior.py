import json
import tracemalloc
import zlib

import numpy as np
import polars as pl
import pytest
from bayes_cases import SHARED, gamble, needs_shared, random_prior
from scipy import sparse

import autodo
from autodo import InputError, Log, Prior
from autodo.agents.bayes import BEB, EGreedy
from autodo.problems.priors import files

TABLE = """state,action,next state,count,reward
new,run,new,8,10
new,run,worn,2,10
new,fix,new,1,-5
worn,run,worn,1,2.5
worn,fix,new,3,-5
worn,fix,worn,1,-9
"""


def written(folder, name, content):
    (path := folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def bbrl(prior, start=0):
    def tensor(array):
        return ["\t".join(f"{it:.15g}" for it in row) for by_action in array.swapaxes(0, 1) for row in by_action]

    head = ["Serializable", 0, "IMDPDistribution", 2, "Long name", "Short", "MDPDistribution", 0]
    sizes = ["DirMultiDistribution", 5 + 2 * prior.counts.size, len(prior.states), len(prior.actions), start]
    return "\r\n".join(map(str, [*head, *sizes, *tensor(prior.counts), 0, *tensor(prior.rewards), 0]))


@needs_shared
@pytest.mark.parametrize("file", sorted(path.name for path in SHARED.glob("*")))
def test_named_priors_are_the_published_ones(file):
    read, named = Prior.read(SHARED / file), Prior.named(file.split(".")[0].removesuffix("-distrib"))
    assert (read.counts == named.counts).all() and (read.rewards == named.rewards).all() and read.start == 0


def test_the_horizon_leaves_out_no_more_than_the_accuracy():
    assert [Prior.named(name).horizon for name in ("GC", "GDL", "grid")] == [238, 207, 238]
    horizon = Prior.named("GC", discount=0.5, accuracy=0.1).horizon
    assert 0.5**horizon * 10 / 0.5 <= 0.1 < 0.5 ** (horizon - 1) * 10 / 0.5
    chain = Prior.named("GC")
    assert Prior(chain.counts, chain.rewards * 1e-6).horizon > 150
    assert Prior.named("GC", horizon=7).horizon == 7


def _changed(array, place, value):
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"counts": _changed(np.ones((3, 2, 3)), (2, 1, 0), -1)}, "state 2, action 1, next state 0 is -1"),
        ({"counts": _changed(np.ones((3, 2, 3)), (0, 1, 2), np.nan)}, "state 0, action 1, next state 2 is nan"),
        ({"counts": _changed(np.ones((3, 2, 3)), (1, 0), 0)}, "no next state for state 1, action 0"),
        ({"rewards": _changed(np.ones((3, 2, 3)), (1, 1, 2), np.inf)}, "reward of state 1, action 1, next state 2"),
        ({"rewards": _changed(np.ones((3, 2)), (2, 0), np.nan)}, "reward of state 2, action 0 is nan"),
        ({"counts": np.ones((2, 3, 3))}, r"shape \(2, 3, 3\).*Swap"),
        ({"counts": [[[1, 1], [1]]]}, "counts must be an array of numbers"),
        ({"counts": [[[1, "N/A"]], [[1, 1]]]}, r"counts\[0, 0, 1\] is 'N/A'"),
        ({"rewards": np.ones((3, 3))}, r"rewards has shape \(3, 3\)"),
        ({"start": 3}, "start state 3 is not known"),
        ({"start": [1, -1, 1]}, "a chance for each"),
        ({"discount": 1}, "discount must be"),
        ({"discount": 0.9999, "accuracy": 1e-90}, "the limit is 1,000,000"),
        ({"states": ["a", "b"]}, "a label for each of the 3 states"),
        ({"actions": ["a", "a"]}, "'a' is used twice"),
    ],
)
def test_bad_arrays_are_refused_by_place(change, message):
    with pytest.raises(InputError, match=message):
        Prior(**{"counts": np.ones((3, 2, 3)), "rewards": np.ones((3, 2, 3))} | change)


def test_a_table_gives_labels_counts_and_rewards(tmp_path):
    prior = Prior.read(written(tmp_path, "machine.csv", TABLE), discount=0.9)
    assert (prior.name, prior.states, prior.actions, prior.start) == ("machine", ["new", "worn"], ["run", "fix"], "new")
    assert prior.counts.tolist() == [[[8, 2], [1, 0]], [[0, 1], [3, 1]]]
    assert prior.rewards.tolist() == [[[10, 10], [-5, -5]], [[2.5, 2.5], [-5, -9]]]
    european = "A title\r\n\r\n" + TABLE.replace(",", ";").replace("2.5", "2,5").replace("next state", "Next_State")
    assert Prior.read(written(tmp_path, "b.csv", european), discount=0.9).fingerprint() == prior.fingerprint()
    as_costs = pl.read_csv(TABLE.encode()).with_columns(cost=-pl.col("reward")).drop("reward")
    assert Prior.read(as_costs, discount=0.9).fingerprint() == prior.fingerprint()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("count", "times", "no column 'count'"),
        ("worn,run,worn,1,", "worn,run,worn,-1,", "state 'worn', action 'run', next state 'worn' is -1"),
        ("worn,run,worn,1,", "worn,run,worn,,", "'count' is blank in row 4"),
        ("worn,run,worn,1,", "worn,run,worn,few,", "'count' is 'few' in row 4"),
        ("worn,run,worn", "worn,run,broken", "no next state for state 'broken', action 'run'"),
        ("new,fix", "new,Fix", "The actions are 'run', 'Fix', 'fix'"),
        ("worn,fix,worn", "worn,fix,new", "Rows 5 and 6 are both for"),
    ],
)
def test_a_bad_table_is_refused_by_place(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        Prior.read(written(tmp_path, "prior.csv", TABLE.replace(old, new)))


def test_json_holds_nested_lists_or_entries(tmp_path):
    prior = gamble()
    nested = {"counts": prior.counts.tolist(), "rewards": prior.rewards.tolist(), "discount": 0.9}
    nested |= {"states": prior.states, "actions": prior.actions, "start": "poor"}
    places = [(prior.states[x], prior.actions[u], prior.states[y]) for x, u, y in np.ndindex(2, 2, 2)]
    listed = {
        name: {"default": 7, "entries": [[*place, value] for place, value in zip(places, np.ravel(nested[name]))]}
        for name in ("counts", "rewards")
    }
    listed = json.loads(json.dumps(listed))
    for content in (
        nested,
        nested | listed,
        nested | {"rewards": listed["rewards"]},
        nested | {"counts": listed["counts"]},
    ):
        read = Prior.read(written(tmp_path, "prior.json", json.dumps(content).encode("utf-8-sig")))
        assert (read.counts == prior.counts).all() and (read.rewards == prior.rewards).all()
        assert (read.discount, read.states) == (0.9, prior.states)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ('{"counts": [[[1]]]}', "'rewards' is missing"),
        ('{"counts": [[[1]]], "rewards": [[1]], "gamma": 0.9}', "'gamma' is not known"),
        ('{"counts": {"entries": [[0, 0, 5, 1]]}, "rewards": {}, "n_states": 2, "n_actions": 1}', "Entry 1 of counts"),
        ('{"counts": {"default": 1}, "rewards": {}, "n_states": 100000, "n_actions": 2}', "the limit is 20,000,000"),
        ('{"counts": {}, "rewards": {}, "n_states": 10000000000, "n_actions": 2}', "from 1 to 1,000,000"),
    ],
    ids=range(7),
)
def test_bad_json_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=f"prior.json: .*{message}"):
        Prior.read(written(tmp_path, "prior.json", content))


def test_bbrl_files_are_read_action_first(tmp_path):
    prior = random_prior(4, 3)
    text = bbrl(prior)
    for name, content in (("a.dat", text), ("a.dat.zz", zlib.compress(text.encode())), ("plain.zz", text)):
        read = Prior.read(written(tmp_path, name, content))
        assert np.allclose(read.counts, prior.counts) and np.allclose(read.rewards, prior.rewards)
    assert Prior.read(written(tmp_path, "b.dat", bbrl(prior, start=-1))).start.tolist() == [0.25] * 4
    with pytest.raises(InputError, match="ends at line 20"):
        Prior.read(written(tmp_path, "c.dat", "\n".join(text.splitlines()[:20])))
    with pytest.raises(InputError, match="cut short"):
        Prior.read(written(tmp_path, "c.zz", zlib.compress(text.encode())[:-40]))


def test_a_compressed_file_is_not_inflated_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_FILE", 2**20)
    path = written(tmp_path, "bomb.zz", zlib.compress(bytes(2**25)))
    tracemalloc.start()
    with pytest.raises(InputError, match="more than 1 MiB"):
        Prior.read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**23


def test_a_prior_from_a_log_counts_its_transitions():
    rows = {"episode": [1, 1, 1, 2, 2], "shelf": ["full", "low", "low", "full", "low"]}
    rows |= {"action": ["wait", "wait", "order", "wait", "wait"], "reward": [3.0, 1.0, -2.0, 5.0, 0.0]}
    log = Log.read(
        rows | {"done": [0, 0, 1, 0, 1]}, action="action", reward="reward", episode="episode", terminated="done"
    )
    prior = Prior.from_log(log, strength=0.5)
    full, low, end = (prior.state_labels.number(label) for label in ("full", {"shelf": "low"}, "(ended)"))
    wait, order = map(prior.action_labels.number, ("wait", "order"))
    assert prior.counts[full, wait, low] == 2.5 and prior.counts[full, order].sum() == 0.5
    assert prior.counts[low, wait, [low, end]].tolist() == [1.25, 1.25] and prior.counts[low, order, end] == 1.25
    assert prior.rewards[full, wait, low] == 4 and prior.rewards[low, wait, [low, end]].tolist() == [1, 0]
    assert not prior.rewards[end].any() and prior.start == {"shelf": "full"}
    assert EGreedy().policy(prior).act({"shelf": "low", "unused": 1}) == "wait"


def test_a_log_of_measurements_is_no_prior():
    rng = np.random.default_rng(0)
    rows = {"x": rng.normal(size=12_000), "action": rng.integers(2, size=12_000), "reward": rng.normal(size=12_000)}
    with pytest.raises(InputError, match="distinct states"):
        Prior.from_log(Log.read(rows, action="action", reward="reward", horizon=1))


def _peak_for(states):
    rng = np.random.default_rng(0)
    cells = np.indices((states, 2, 3)).reshape(3, -1)
    cells[2] = rng.integers(states, size=6 * states)
    counts = sparse.coo_array((np.ones(6 * states), tuple(cells)), (states, 2, states))
    tracemalloc.start()
    prior = Prior(counts, rng.random((states, 2)), horizon=10)
    score = autodo.evaluate(BEB().policy(prior), prior, episodes=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score.mean > 0.5 * (1 - 0.95**10) / 0.05
    return peak


def test_memory_grows_with_the_entries_that_are_not_zero():
    autodo.evaluate(BEB().policy("GC"), Prior.named("GC"), episodes=1)
    small, large = _peak_for(1000), _peak_for(4000)
    assert small < 4e6 and large < 5 * small
