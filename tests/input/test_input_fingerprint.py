import datetime
import math
import os
from collections import deque
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import polars
import pytest
from gymnasium import spaces
from scipy import stats
from shortcuts import python, quick_fit
from simulators import Sign

from autodo import InputError, Simulator

SHOP = """
import dataclasses, logging, numpy as np, simulators
PRICE, DAYS = 2.0, {"mon", "tue", "wed", "thu"}

@dataclasses.dataclass
class Costs:
    holding: float = 0.1

def margin(action):
    return PRICE * action - Costs().holding

class Shop(simulators.Toy):
    length = 7
    def __init__(self):
        self.log, self.rng, self.costs = logging.getLogger("shop"), np.random.default_rng(), Costs()
    def pay(self, action):
        return margin(action) + len(DAYS)

shop = Shop()
"""


def _of_file(folder, source, name="Shop"):
    (folder / "shop.py").write_text(source)
    return Simulator(f"{folder}/shop.py:{name}").fingerprint()


@pytest.mark.parametrize("name", ["Shop", "shop"])
@pytest.mark.parametrize(
    "edit", [("+ len", "- len"), ("length = 7", "length = 8"), ("2.0", "3.0"), ("PRICE *", "PRICE /"), ("0.1", "0.2")]
)
def test_an_edit_to_anything_the_simulator_uses_changes_it(tmp_path, edit, name):
    assert _of_file(tmp_path, SHOP, name) != _of_file(tmp_path, SHOP.replace(*edit), name)


def test_an_edit_elsewhere_in_the_file_does_not(tmp_path):
    assert _of_file(tmp_path, SHOP) == _of_file(tmp_path, "def rule(observation):\n    return 1\n" + SHOP)


@dataclass(slots=True)
class Terms:
    days: int


ARGUMENTS = {
    "slots": Terms,
    "number": lambda n: n,
    "long array": lambda n: np.insert(np.zeros(5000), 2500, n),
    "table": lambda n: polars.DataFrame({"day": ["mon"], "demand": [n]}),
    "date": lambda n: datetime.date(2024, 1, n),
    "duration": lambda n: datetime.timedelta(days=n),
    "decimal": Decimal,
    "deque": lambda n: deque([n]),
    "distribution": stats.poisson,
    "closure": lambda n: lambda: n,
    "built-in function": lambda n: [math.sqrt, math.log][n - 1],
    "ufunc": lambda n: [np.sqrt, np.log][n - 1],
    "long space": lambda n: spaces.Box(0, np.insert(np.ones(5000), 2500, n), dtype=float),
}


@pytest.mark.parametrize("argument", ARGUMENTS.values(), ids=ARGUMENTS)
def test_it_follows_the_value_of_an_argument(argument):
    first, same, other = (Simulator(Sign, setting=argument(n)).fingerprint() for n in (1, 1, 2))
    assert first == same != other


def test_it_follows_how_the_simulator_is_read():
    readings = [{}, {"horizon": 4}, {"horizon": False}, {"max_episode_steps": 4}, {"discount": 0.9}, {"history": 2}]
    assert len({Simulator(Sign, **reading).fingerprint() for reading in readings}) == len(readings)


def test_it_is_the_same_in_every_process(tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    problems = [f"{tmp_path}/shop.py:Shop", f"{tmp_path}/shop.py:shop", "autodo/InvManagement-v1"]
    code = "import autodo, sys; print(*(autodo.Simulator(name).fingerprint() for name in sys.argv[1:]))"
    environment = os.environ | {"PYTHONPATH": os.path.dirname(os.path.dirname(__file__)), "PYTHONHASHSEED": "1"}
    assert python("-c", code, *problems, env=environment).split() == [Simulator(it).fingerprint() for it in problems]


def test_a_run_folder_refuses_a_changed_problem(tmp_path):
    quick_fit(Sign, out=tmp_path)
    saved = (tmp_path / "policy.autodo").read_bytes()
    with pytest.raises(InputError, match="different problem"):
        quick_fit(Simulator(Sign, scale=2), out=tmp_path)
    assert (tmp_path / "policy.autodo").read_bytes() == saved
