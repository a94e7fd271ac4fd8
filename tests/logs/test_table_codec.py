"""Columns into numbers and back, and policies that speak a table's terms."""

import subprocess
import sys
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from log_samples import is_last, random_policy, seen, shop

from autodo import InputError, Log, load_policy

STATE = ["stock", "price", "^kind.*$", "open", "born", "at", "zone"]


def mixed(seed=0):
    rng = np.random.default_rng(seed)

    def some(values):
        return pl.Series([values[at] for at in rng.integers(len(values), size=240)], strict=False).alias("")

    columns = {
        "price": some([0.1, 2.35, -1e-6, 12345.5, None]),
        "^kind.*$": some(["a", "A", "=1+1", "'-x", 'né, "b"', None]),
        "open": some([True, False]),
        "born": some([date(1960, 2, 29), date(2024, 12, 31), None]),
        "at": some([datetime(2024, 1, 1, 23, 59, 59), datetime(2024, 1, 6, 8, 30)]),
        "zone": some([10, 20, 40]),
        "how": some(["air", "sea", "None"]),
        "much": pl.Series(rng.uniform(5, 50, 240).round(3)),
    }
    return pl.DataFrame({**shop(seed=seed).to_dict(), **columns})


def read_mixed(table, **options):
    return Log.read(table, state=STATE, action=["action", "how", "much"], categorical="zone", **options)


@pytest.mark.parametrize("seed", range(3))
def test_rows_give_back_the_users_values(seed):
    table = mixed(seed)
    log = read_mixed(table)
    records, inputs = log.records, log.records.inputs
    for codec, rows in ((inputs.observations, records.states), (inputs.actions, records.actions)):
        values = [{name: row[name] for name in codec.names} for row in table.to_dicts()]
        assert codec.values(rows) == values
        assert np.array([codec.flatten(value) for value in values], rows.dtype).tolist() == rows.tolist()
        for batch in (table, table.to_pandas(), table.to_dict(as_series=False), values):
            assert codec.flatten_batch(batch).astype(rows.dtype).tolist() == rows.tolist()
    assert inputs.observations.column_name(2) == "price (missing)"


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "parquet"])
def test_a_saved_log_reads_back(tmp_path, suffix):
    table = mixed().with_columns(done=is_last(), who=pl.col("episode") // 2, propensity=0.25)
    for log in (
        read_mixed(table, group="who", discount=0.9, history=2, horizon=False),
        Log.read(shop((3, 7, 20)), numeric="action", state=["step", "stock"]),
        Log.read(shop().with_columns(allowed=pl.format("{}|3", "action")), horizon=9),
    ):
        path = tmp_path / f"log.{suffix}"
        assert Log.read(path, **log.save(path)).fingerprint() == log.fingerprint()
        assert log.read_alike(path).fingerprint() == log.fingerprint()
    assert Log.read(shop()).save(path) == {}


def test_saved_text_is_no_formula(tmp_path):
    read_mixed(mixed()).save(tmp_path / "log.csv")
    assert ",'=1+1," in (text := (tmp_path / "log.csv").read_text())
    assert ",=1+1" not in text


@pytest.mark.parametrize(
    ("orders", "options", "kind", "possible"),
    [
        ((0, 2, 3), {}, "category", {0, 2, 3}),
        ((20.0, 30.0, 40.0), {}, "category", {20, 30, 40}),
        ((0, 2, 3), {"numeric": "action"}, "quantity", {0, 1, 2, 3}),
        (range(101), {}, "quantity", set(range(101))),
        (range(0, 100, 4), {"categorical": "action"}, "category", set(range(0, 100, 4))),
    ],
)
def test_actions_come_in_the_logs_terms(orders, options, kind, possible):
    log = Log.read(shop((6,) * 200, orders=orders), **options)
    assert log.summary["action"] == {"action": kind}
    assert ("numeric=" if kind == "category" else "categorical=") in " ".join(log.summary["notes"])
    policy = random_policy(log, mode="uniform")
    assert set(policy.act_batch(shop((6,) * 500)).tolist()) == possible
    assert type(policy.act({"stock": 3, "price": 2})) is int


def test_one_word_is_one_label():
    words = pl.Series(["Light snow", "light\u00a0snow", "LIGHT SNOW ", "Light snow", "sun", "sun."] * 40)
    table = shop().with_columns(sky=words)
    assert {state["sky"] for state in seen(Log.read(table))} == {"Light snow", "sun"}
    assert len({state["sky"] for state in seen(Log.read(table, categorical="sky"))}) == 5


def test_acting(tmp_path):
    table = mixed()
    random_policy(read_mixed(table, horizon=6)).save(tmp_path / "p.autodo")
    policy, row = load_policy(tmp_path / "p.autodo"), table.row(0, named=True)
    batch = policy.act_batch(table, step=table["step"])
    for one, action in zip(table.to_dicts(), batch.to_dicts()):
        assert policy.act(one, step=one["step"]) == action | {"much": pytest.approx(action["much"], rel=1e-4)}
    retyped = {**row, "at": row["at"].isoformat(), "zone": f"{row['zone']}.0", "open": str(row["open"])}
    assert policy.act({name.upper(): cell for name, cell in retyped.items()}, step=0) == policy.act(row, step=0)
    for change, step, message in [
        ({"^kind.*$": "b"}, 0, r"'\^kind.*' is 'b'; the log has only"),
        ({"zone": 30}, 0, "'zone' is 30"),
        ({"stock": None}, 0, "'stock' is blank; it was never blank"),
        ({"stock": "many"}, 0, "'stock' is 'many'"),
        ({"price": float("inf")}, 0, "'price' is inf"),
        ({"at": "01/02/2024"}, 0, "'at' is '01/02/2024'; it must be a date"),
        ({}, 6, "step is 6"),
    ]:
        with pytest.raises(InputError, match=message):
            policy.act(row | change, step=step)
    with pytest.raises(InputError, match="'zone' is missing"):
        policy.act_batch(table.drop("zone"), step=0)
    with pytest.raises(InputError, match="'zone' is 11 in row 0"):
        policy.act_batch(table.with_columns(zone=11), step=0)


def test_a_date_counts_by_its_weekday_and_not_by_its_distance():
    days = pl.Series([date(2024, 1, 1) + timedelta(day % 28) for day in range(240)])
    policy = random_policy(Log.read(shop(orders=range(100)).with_columns(due=days)))
    actions = [policy.act({"stock": 100, "price": 3, "due": date(2024, 1, 1) + timedelta(day)}) for day in range(700)]
    assert actions == actions[:7] * 100
    assert len(set(actions)) > 1


@pytest.mark.parametrize("form", ["{}|1", "{},1", "[{}, 1]", "1 {}", None])
def test_allowed_actions(form):
    lists = pl.format(form, "action") if form else pl.concat_list("action", pl.lit(1))
    log = Log.read(shop().with_columns(may=lists), allowed="may")
    actions, policy, state = log.records.inputs.actions, random_policy(log), {"stock": 1, "price": 3}
    assert actions.mask_values(log.records.allowed) == [[action] for action in shop()["action"]]
    assert [policy.act(state, mask=[label, 1]) for label in (0, 2, 3)] == [0, 2, 3]
    assert policy.act_batch([state] * 2, mask=pl.Series([[3], [0, 1]])).tolist() == [3, 0]
    for mask, message in [([1], "allows no action"), ([7], "lists 7"), ([1, 0, 1], "not flags"), (None, "mask")]:
        with pytest.raises(InputError, match=message):
            policy.act(state, mask=mask)


def test_an_action_must_have_been_allowed():
    with pytest.raises(InputError, match=r"'allowed' is '0\|2' in row \d+ .* does not list"):
        Log.read(shop().with_columns(allowed=pl.lit("0|2")))


def test_a_table_without_state():
    assert random_policy(Log.read(shop().select("action", "reward"), horizon=1)).act({}) in (0, 2, 3)


def test_a_test_log_takes_the_first_ones_layout():
    log = Log.read(shop().rename({"action": "order"}), action="order", horizon=6, discount=0.5)
    later = shop((4,) * 9, seed=1, orders=(2, 3)).rename({"action": "order"})
    for other in (later.select(later.columns[::-1]), Log.read(later, action="order")):
        records = log.read_alike(other).records
        assert (records.action, records.length, records.discount) == (log.records.action, 6, 0.5)
        assert records.inputs.actions.values(records.actions) == later["order"].to_list()
    with pytest.raises(InputError, match="no column 'price'"):
        log.read_alike(later.drop("price"))
    with pytest.raises(InputError, match=r"'order' is 5 in row 1 .* only 0, 2, 3"):
        log.read_alike(later.with_columns(order=5))


def test_acting_needs_numpy_alone(tmp_path):
    random_policy(Log.read(shop())).save(tmp_path / "p.autodo")
    script = "import autodo, sys; autodo.load_policy(sys.argv[1]).act({'stock': 1, 'price': 2}); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, tmp_path / "p.autodo"], text=True).split()
    assert not {"polars", "pandas", "gymnasium", "scipy"} & set(modules)
