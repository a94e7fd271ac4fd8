import csv
import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from gymnasium import spaces
from made_policies import AMOUNT, CHOICE, STATE, table_policy, table_rows
from random_policies import random_policy

WEAR, SITE = STATE[0], STATE[2]
BOX = spaces.Box(-3, 3, (2,))


@pytest.fixture
def act(command):
    """The rows that the command prints for a policy and a table's text."""

    def run(policy, text, *options):
        policy.save("p.autodo")
        Path("t.csv").write_text(text)
        status, out, err = command("act", "p.autodo", "t.csv", *options)
        assert status == 0, err
        return list(csv.DictReader(io.StringIO(out)))

    return run


def column(rows, name):
    return [row[name] for row in rows]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_every_format_gets_the_actions_of_act_batch(command, suffix):
    policy, rows = table_policy([CHOICE, AMOUNT]), table_rows(40)
    policy.save("p.autodo")
    getattr(rows, f"write_{suffix[1:].replace('xlsx', 'excel')}")(f"t{suffix}")
    assert command("act", "p.autodo", f"t{suffix}", "--out", "new.parquet") == (0, "", "")
    written = pl.read_parquet("new.parquet")
    assert written.columns == [*rows.columns, "recommended_do", "recommended_order"]
    assert written[:, -2:].rows() == policy.act_batch(rows).rows()
    assert suffix != ".parquet" or written[:, :-2].equals(rows)


def test_the_users_cells_separator_and_decimal_mark_survive(command):
    amount = AMOUNT | {"whole": False, "low": 0.25, "high": 0.25}
    table_policy([amount], [WEAR, SITE]).save("p.autodo")
    lines = ["\ufeffid;Wear_%;site;note;;recommended_order", '00120;1,50;007;"a;b";;x', "1e5;-2,0; Köln ;+44 20;NA;"]
    Path("t.csv").write_text("\n".join([*lines, ";;;;;"]) + "\n")
    assert command("act", "p.autodo", "t.csv", "--out", "new.csv")[0] == 0
    added = ["recommended_order_new", "0,25", "0,25"]
    assert Path("new.csv").read_text().splitlines() == [f"{line};{cell}" for line, cell in zip(lines, added)]


def test_text_that_we_put_into_a_csv_is_no_formula(command):
    table_policy([CHOICE | {"labels": ["=fix"]}], [WEAR]).save("p.autodo")
    pl.DataFrame({"wear %": [-1.5], "@note": ["=1+1"]}).write_parquet("t.parquet")
    assert command("act", "p.autodo", "t.parquet")[1] == "wear %,'@note,recommended_do\n-1.5,'=1+1,'=fix\n"


def test_no_file_is_overwritten_unasked_and_the_table_never(command):
    table_policy(state=[WEAR]).save("p.autodo")
    for name in ("t.csv", "old.csv"):
        Path(name).write_text("wear %\n1\n")
    Path("link.csv").symlink_to("t.csv")
    assert "--overwrite" in command("act", "p.autodo", "t.csv", "--out", "old.csv")[2]
    assert "never changed" in command("act", "p.autodo", "t.csv", "--out", "link.csv", "--overwrite")[2]
    assert Path("t.csv").read_text() == Path("old.csv").read_text() == "wear %\n1\n"
    assert command("act", "p.autodo", "t.csv", "--out", "old.csv", "--overwrite")[0] == 0
    assert "recommended_do" in Path("old.csv").read_text()


def test_steps_come_from_a_column_a_number_or_the_rows_of_an_episode(act):
    policy = table_policy([AMOUNT], [WEAR], horizon=9)
    text = "shop,week,wear %\na,8,1\nb,4,1\na,2,1\n"
    for options, steps in (("--step=week", [8, 4, 2]), ("--step=7", [7] * 3), ("--episode=shop", [0, 0, 1])):
        expected = [str(policy.act({"wear %": 1}, step)) for step in steps]
        assert column(act(policy, text, options), "recommended_order") == expected


def test_only_allowed_actions_are_advised(act):
    rows = act(table_policy(state=[WEAR], needs_mask=True), "wear %,allowed\n1,run\n1,swap\n")
    assert column(rows, "recommended_do") == ["run", "swap"]
    rows = act(
        random_policy(BOX, spaces.Discrete(3), needs_mask=True), 'x,y,open\n1,2,0 0 1\n1,2,"[1,0,0]"\n', "--mask=open"
    )
    assert column(rows, "recommended_action") == ["2", "0"]


def test_a_simulators_policy_finds_its_columns_by_name(act):
    policy = random_policy(spaces.Dict(stock=spaces.Box(0, 9, ()), prices=BOX), spaces.Box(0, 99, (2,), np.int64))
    (row,) = act(policy, "stock,note,prices[1],prices[0]\n3,x,0.5,-1\n")
    expected = policy.act({"stock": 3, "prices": [-1, 0.5]}).tolist()
    assert [int(row[f"recommended_action[{at}]"]) for at in range(2)] == expected


def test_a_policy_with_history_follows_what_was_really_done(act):
    policy = table_policy([AMOUNT], [WEAR], history=2)
    rows = act(policy, "shop,wear %,order\na,1,40\nb,2,0\na,3,\n", "--episode=shop")
    episode = policy.start()
    episode.record({"wear %": 1}, 40)
    expected = [policy.start().act({"wear %": 1}), policy.start().act({"wear %": 2}), episode.act({"wear %": 3})]
    assert column(rows, "recommended_order") == list(map(str, expected))


def test_an_adaptive_policy_advises_but_does_not_export(act, command, prior_run):
    assert set(
        column(act(prior_run.policy, "state,open\ncold,call\nwarm,call\n", "--mask=open"), "recommended_action")
    ) == {"call"}
    status, _, err = command("export", "p.autodo")
    assert status == 2 and "plans again" in err and not Path("p.onnx").exists()


def test_export_writes_beside_the_policy_and_never_over_it(command):
    onnxruntime = pytest.importorskip("onnxruntime")
    random_policy(BOX, spaces.Discrete(3)).save("run/policy.autodo")
    assert command("export", "run")[:2] == (0, "run/policy.onnx\n")
    assert [port.name for port in onnxruntime.InferenceSession("run/policy.onnx").get_inputs()] == ["observation"]
    assert command("export", "run", "--out", "run/policy.autodo")[0] == 2


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("site,step\nKöln,0\n", [], "'wear %' is missing"),
        ("wear %,site,step\n1,Köln,0\n2,Paris,0\n", [], "'site' is 'Paris' in row 1"),
        ("wear %,site,step\nmuch,Köln,0\n", [], "'wear %' is 'much'"),
        ("wear %,site\n1,Köln\n", [], "--step"),
        ("wear %,site,step\n1,Köln,9\n", [], "step is 9"),
        ("wear %,site,step\n1,Köln,soon\n", [], "'step' is 'soon'"),
        ("wear %,site,step\n1,Köln,0\n", ["--mask=open"], "'open' is missing"),
        ("wear %,site,step\n1,Köln,0\n", ["--out=new.xlsx"], "must end in"),
        ("", [], "empty"),
    ],
)
def test_a_bad_table_gets_one_message_and_no_output(command, text, options, message):
    table_policy(state=[WEAR, SITE], horizon=5).save("p.autodo")
    Path("t.csv").write_text(text)
    status, out, err = command("act", "p.autodo", "t.csv", *options)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
