"""Roles, order and endings."""

import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from log_samples import is_last, seen, shop, shuffled

from autodo import InputError, Log

GAMES = Path(__file__).parents[3] / "shared/data/real/tictactoe.csv.gz"


def walks(count, limit, seed=0, clock=False):
    """(s, a, r, s') rows of walks from 3 that end at 0 or 6, or are cut at `limit`."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(count):
        place = 3
        for step in range(limit):
            move = int(rng.choice([-1, 1]))
            rows.append((place + 10 * step * clock, move, -1.0, place + move + 10 * (step + 1) * clock))
            if (place := place + move) in (0, 6) and not clock:
                break
    return pl.DataFrame(rows, schema=["s", "a", "r", "s'"], orient="row")


@pytest.mark.parametrize("flags", [{}, {"done": 0}])
def test_without_endings_episodes_count_as_cut(flags):
    log = Log.read(shop().with_columns(**flags))
    assert (log.records.ending, log.records.length, log.summary["episodes"]) == ("cut", 6, 40)
    assert not log.records.terminated.any()
    assert (log.records.after[log.records.starts[1:] - 1] == -1).all()
    assert "count as cut" in " ".join(json.loads(json.dumps(log.summary))["notes"])
    assert log.summary["logged_return"] == pytest.approx(shop()["reward"].sum() / 40)


@pytest.mark.parametrize(
    ("lengths", "done", "horizon", "ending", "length", "endings"),
    [
        ((6,) * 9, True, None, "horizon", 6, 9),
        ((6,) * 9 + (2, 3), True, None, "horizon", 6, 11),
        ((6,) * 9, True, False, "cut", 6, 0),
        ((6,) * 9 + (4,), False, 6, "horizon", 6, 9),
        ((3, 7, 20), True, None, "ends", 20, 3),
        ((3, 7, 20), False, None, "endless", 20, 0),
        ((50,), True, None, "endless", 50, 0),
        ((1,) * 30, False, None, "horizon", 1, 30),
        ((6,) * 9, False, 1, "horizon", 1, 54),
    ],
)
def test_endings(lengths, done, horizon, ending, length, endings):
    records = Log.read(shop(lengths).with_columns(done=is_last() & done), horizon=horizon).records
    assert (records.ending, records.length, records.terminated.sum()) == (ending, length, endings)


def test_done_beside_truncated_is_no_ending():
    assert Log.read(shop().with_columns(done=is_last(), truncated=is_last())).records.ending == "cut"


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_rows_does_not_matter(seed):
    table = shop(np.random.default_rng(seed).integers(1, 9, 30), seed).with_columns(done=is_last())
    times = [pl.col("step"), pl.format("week {}", pl.col("step") + 7), pl.date(2024, 1, pl.col("step") + 1)]
    for time in times:
        timed = table.with_columns(step=time)
        for rows in (shuffled(timed, seed), timed.sort("step")):
            assert Log.read(rows, time="step").fingerprint() == Log.read(table).fingerprint()
    assert Log.read(table.sort("step").drop("step")).fingerprint() == Log.read(table).fingerprint()
    alone = table.drop("episode", "step", "done")
    numbered = shuffled(alone, seed).with_row_index("n")
    assert Log.read(numbered, horizon=1).fingerprint() == Log.read(alone, horizon=1).fingerprint()


def test_the_fingerprint_follows_data_and_reading():
    edited = shop().with_columns(pl.col("reward").shift(1, fill_value=0))
    logs = [Log.read(shop()), Log.read(edited), Log.read(shop(), discount=0.9), Log.read(shop(), horizon=6)]
    assert len({log.fingerprint() for log in logs}) == 4


def test_other_ways_to_tell_episodes_apart():
    table, expected = shop(), Log.read(shop()).fingerprint()
    assert Log.read(table.drop("episode")).fingerprint() == expected
    assert Log.read(table.drop("episode").rename({"step": "t"})).fingerprint() == expected
    assert Log.read(table.drop("episode", "step").with_columns(timeout=table["step"] == 5)).fingerprint() == expected
    assert Log.read(shuffled(table).rename({"episode": "ShopID", "step": "Day"})).fingerprint() == expected
    flagged = table.with_columns(done=is_last() & (pl.col("episode") < 3))
    interleaved = flagged.sort("step").drop("step").rename({"episode": "shop_id"})
    assert Log.read(interleaved).fingerprint() == Log.read(flagged).fingerprint()
    two = table.with_columns(a=pl.col("episode") // 8, b=pl.col("episode") % 8).drop("episode")
    assert Log.read(two, episode=["a", "b"]).fingerprint() == Log.read(two, episode="A, b").fingerprint() == expected


def test_a_name_alone_does_not_make_a_time():
    table = shop((12,) * 5).with_columns(month=(pl.col("step") + 9) % 12 + 1, t=pl.col("price") ** 2).drop("step")
    log = Log.read(table)
    assert [state["month"] for state in seen(log)] == table["month"].to_list()
    assert "t" in log.summary["state"]


def test_newest_first_history():
    table = (
        shop((50,))
        .drop("episode", "step")
        .with_columns(date=pl.Series([date(2024, 1, 1) + timedelta(n) for n in range(50)]))
    )
    log = Log.read(table.reverse())
    assert (log.records.ending, list(log.summary["state"])) == ("endless", ["stock", "price"])
    assert log.records.rewards.tolist() == table["reward"].to_list()
    assert log.summary["logged_return"] == pytest.approx(table["reward"].mean())


@pytest.mark.parametrize("blank", ["action", "reward"])
def test_a_blank_last_row_is_the_final_state(blank):
    table = shop().with_columns(pl.when(~is_last()).then(pl.col(blank)), done=is_last() & (pl.col("episode") < 2))
    records = Log.read(shuffled(table)).records
    assert records.lengths.tolist() == [5] * 40
    assert records.states[records.after, 0].tolist() == table.filter(pl.col("step") > 0)["stock"].to_list()
    assert np.flatnonzero(records.terminated).tolist() == [4, 9]


def test_a_flag_within_an_episode_starts_another_of_the_same_owner():
    records = Log.read(shop().with_columns(done=pl.col("step") == 1)).records
    assert records.lengths.tolist() == [2, 4] * 40
    assert records.groups.tolist() == np.repeat(np.arange(40), 2).tolist()


def test_groups_costs_and_propensities():
    table = shop().with_columns(owner=pl.format("p{}", pl.col("episode") // 10), fee=1.5, propensity=1 / 3)
    log = Log.read(table, group="owner", reward="reward", cost="fee")
    assert log.records.groups.tolist() == np.repeat(np.arange(4), 10).tolist()
    assert log.records.rewards == pytest.approx(table["reward"].to_numpy() - 1.5)
    assert (log.records.propensities == 1 / 3).all()
    assert list(log.summary["state"]) == ["stock", "price"]


@pytest.mark.parametrize("name", ["next_{}", "{}_next", "Next{}", "{}'"])
def test_next_states_are_used_and_never_seen(name):
    whole = shop((7,) * 40)
    later = {name.format(it): pl.col(it).shift(-1) for it in ("stock", "price")}
    table = whole.with_columns(**later).filter(~is_last())
    expected = Log.read(whole.with_columns(pl.when(~is_last()).then("action"))).fingerprint()
    assert Log.read(table).fingerprint() == Log.read(table.drop("episode", "step")).fingerprint() == expected


def test_a_missing_row_keeps_the_stated_next_state():
    table = shop().with_columns(next_stock=pl.col("stock").shift(-1).over("episode")).drop("price")
    table = table.with_columns(pl.col("stock", "next_stock") + 100 * pl.col("step"))
    table = table.with_columns(pl.col("next_stock") + 100).filter((pl.col("step") != 2) & ~is_last())
    records = Log.read(table).records
    assert records.states[records.after, 0].tolist() == table["next_stock"].to_list()


def test_dead_ends_are_endings_and_cuts_are_not():
    table = walks(300, 8)
    log = Log.read(table)
    assert log.records.ending == "ends"
    assert log.records.terminated.tolist() == table["s'"].is_in([0, 6]).to_list()
    assert Log.read(walks(300, 8, clock=True)).records.ending == "cut"
    drifting = shop(range(2, 40)).with_columns(pl.col("price") + np.random.default_rng(0).random(779))
    drifting = drifting.with_columns(next_price=pl.col("price").shift(-1)).filter(~is_last())
    assert Log.read(drifting.select("price", "action", "reward", "next_price")).records.ending == "endless"


def test_shuffled_transitions_are_joined_up_again():
    table = walks(200, 1000)
    log = Log.read(shuffled(table))
    records = log.records
    assert log.fingerprint() == Log.read(shuffled(table, 1)).fingerprint()
    assert (records.ending, len(records.lengths), len(records)) == ("ends", 200, len(table))
    assert (records.states[records.before[records.starts[:-1]]] == 3).all()
    assert (records.states[records.after] - records.states[records.before] == 2 * records.actions - 1).all()


@pytest.mark.skipif(not GAMES.exists(), reason="needs the shared data")
def test_tictactoe_as_it_is():
    log = Log.read(GAMES)
    assert (log.summary["episodes"], log.records.ending, log.records.terminated.sum()) == (100_000, "ends", 100_000)
    assert (
        Log.read(pl.read_csv(GAMES, n_rows=len(log.records.steps[: log.records.starts[100]]))).records.ending == "ends"
    )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"action": "acton"}, "Did you mean 'action'"),
        ({}, {"ignore": "reward"}, "Name the reward column with reward="),
        ({}, {"action": "stock", "state": ["stock"]}, "both action= and state="),
        ({}, {"horizon": 3}, "an episode has 6"),
        ({}, {"horizon": True}, "horizon must be"),
        ({}, {"discount": 0}, "discount must be"),
        ({"episode": pl.col("episode") // 2}, {}, "'step' is 0 in row 7 .* also the time of row 1"),
        ({"episode": pl.when(pl.col("step") == 0).then("episode")}, {}, "'episode' is blank in row 2"),
        ({"reward": pl.when(pl.col("step") != 2).then("reward")}, {}, "'reward' is blank in row 3"),
        ({"done": pl.col("step") > 3}, {}, "'done' is True in row 6 .* after its episode has ended"),
        ({"end": pl.col("step")}, {"terminated": "end"}, "'end' is 2 in row 3 .* no flag"),
        ({"propensity": 0.0}, {}, "'propensity' is 0.0 in row 1"),
        ({"who": pl.col("step")}, {"group": "who"}, "'who' is 1 in row 2"),
        ({"when": pl.lit("Jan")}, {"time": "when"}, "cannot be put in order"),
    ],
)
def test_faults_are_named(change, options, message):
    with pytest.raises(InputError, match=message):
        Log.read(shop().with_columns(**change), **options)


def test_a_lone_decision_without_its_reward_does_not_vanish():
    table = shop().drop("episode", "step").with_columns(pl.when(pl.col("reward") > 0).then("reward"))
    with pytest.raises(InputError, match="'reward' is blank"):
        Log.read(table, horizon=1)
