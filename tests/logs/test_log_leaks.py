"""What must not become an input, and what must stay one."""

import numpy as np
import polars as pl
import pytest
from log_samples import is_last, shop

from autodo import Log

REWARD, NEXT_STOCK = pl.col("reward"), pl.col("stock").shift(-1).over("episode").fill_null(0)
TABLE = shop((6,) * 100)
NOISE = np.random.default_rng(1).normal(size=600)
LEAKS = {
    "copy": REWARD,
    "scaled": 7 - 3 * REWARD + 0.05 * NOISE,
    "ahead": NEXT_STOCK,
    "stock_next": NEXT_STOCK + 1,
    "closing": NEXT_STOCK + 0.01 * NOISE,
    "other_price": pl.col("price").shift(-1).over("episode"),
    "overall": REWARD.sum().over("episode"),
    "to_go": REWARD.cum_sum(reverse=True).over("episode"),
    "running": REWARD.cum_sum().over("episode"),
    "soon": REWARD.shift(-1).over("episode"),
    "units_sold": ((REWARD + pl.col("action")) / pl.col("price")).round(),
    "outcome": pl.when(REWARD > 2).then(pl.lit("good")).otherwise(pl.lit("bad")),
    "next_action": pl.col("action").shift(-1),
    "action_name": pl.format("order {}", "action"),
    "order_id": pl.int_range(pl.len()) * 7,
    "timestamp": 1.7e9 + pl.int_range(pl.len()) * 60,
    "n": pl.int_range(pl.len()),
    "ticket": pl.format("T-{}", pl.col("episode")),
    "said": pl.format("called about {}", pl.int_range(pl.len())),
}
HONEST = {
    "earlier_stock": pl.col("stock").shift(1).over("episode"),
    "prev_price": pl.col("price").shift(1).over("episode"),
    "last_reward": REWARD.shift(1).over("episode"),
    "earned": (REWARD.cum_sum() - REWARD).over("episode"),
    "days_left": 5 - pl.col("step"),
    "weekday": pl.col("step") % 3,
    "price_forecast": pl.col("price").shift(-1).over("episode"),
    "cost": pl.Series(NOISE),
    "size": pl.col("episode") % 5,
}


@pytest.mark.parametrize("name", LEAKS)
def test_left_out_by_name(name):
    log = Log.read(TABLE.with_columns(**{name: LEAKS[name]}))
    assert list(log.summary["state"]) == ["stock", "price"]
    assert list(log.summary["flagged"]) == log.summary["left_out"] == [name]
    assert any(note.startswith(repr(name)) for note in log.summary["notes"])


@pytest.mark.parametrize("name", HONEST)
def test_kept(name):
    assert list(Log.read(TABLE.with_columns(**{name: HONEST[name]})).summary["state"]) == ["stock", "price", name]


def test_an_ending_under_another_name():
    assert Log.read(shop(range(2, 20)).with_columns(game_over=is_last())).summary["left_out"] == ["game_over"]


def test_what_follows_from_a_leak_is_one():
    units = LEAKS["units_sold"]
    table = TABLE.with_columns(units=units, boxes=units / 6, left=pl.col("stock") + pl.col("action") - units)
    assert list(Log.read(table).summary["state"]) == ["stock", "price"]


def test_a_named_state_is_flagged_and_kept():
    summary = Log.read(TABLE.with_columns(copy=REWARD), state=["stock", "copy"]).summary
    assert (list(summary["state"]), list(summary["flagged"])) == (["stock", "copy"], ["copy"])


@pytest.mark.parametrize("follows_queue", [False, True])
def test_a_queue_that_fixes_the_reward_is_kept(follows_queue):
    rng, rows = np.random.default_rng(0), []
    for episode in range(40):
        queue = 5
        for _ in range(15):
            servers = queue // 2 if follows_queue else int(rng.integers(4))
            rows.append((episode, queue, 2.5 * queue, rng.random(), servers, -queue))
            queue = max(queue - servers, 0) + int(rng.poisson(1.5))
    table = pl.DataFrame(rows, schema=["episode", "queue", "wait", "noise", "action", "reward"], orient="row")
    assert Log.read(table).summary["left_out"] == []


def test_orders_in_a_pipeline_are_kept():
    slots = {name: pl.col("action").shift(lag, fill_value=0).over("episode") for lag, name in enumerate("xyz", 1)}
    assert Log.read(TABLE.with_columns(**slots)).summary["flagged"] == {}


def test_one_step_rows():
    rng = np.random.default_rng(0)
    severity = rng.normal(size=500)
    treated = (severity + rng.normal(size=500) > 0).astype(int)
    reward = -5 * severity + treated + 0.1 * rng.normal(size=500)
    table = {"severity": severity, "score": reward + 0.01 * rng.normal(size=500), "action": treated, "reward": reward}
    summary = Log.read(table, horizon=1).summary
    assert (list(summary["state"]), summary["left_out"]) == (["severity"], ["score"])


@pytest.mark.parametrize("rows", [15, 40, 200])
def test_chance_makes_no_leak(rows):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        table = {name: rng.normal(size=rows) for name in ("a1", "b", "c", "reward")}
        table |= {
            "k": rng.integers(3, size=rows),
            "episode": np.arange(rows) // 5,
            "action": rng.integers(2, size=rows),
        }
        assert Log.read(table).summary["left_out"] == []
