"""The search and the last round, on made-up times."""

import random

import optuna
import pytest

from extattn.tune import final
from extattn.tune.search import Budget, Search
from extattn.tune.space import Space
from extattn.tune.store import Store

DECLARED = """engine: library:
layout: rows lanes:
tile.rows: 1 2 3 4: layout rows
tile.lanes: 1 2 3 4: layout lanes
unroll: 1 2 4:
"""


class MadeUpBench:
    limit = 10

    def __init__(self):
        self.tried = []
        self.meter = self

    def show(self, value):
        return str(value)

    def program(self, parameters):
        self.tried.append(parameters)
        return parameters

    def score(self, parameters):
        return 100 - int(parameters.get("tile.lanes", 0)) * int(parameters["unroll"])


def test_it_starts_from_the_default_repeats_nothing_and_ends_with_the_space():
    space, bench = Space(DECLARED), MadeUpBench()
    store = Store(optuna.storages.InMemoryStorage(), "study", space, {})
    Search(store, space, bench).run(Budget(1000, None))
    assert bench.tried[0] == {"layout": "rows", "tile.rows": "1", "unroll": "1"}
    assert len(bench.tried) == len({str(each) for each in bench.tried}) == 2 * 4 * 3
    assert store.ranked()[0] == {"layout": "lanes", "tile.lanes": "4", "unroll": "4"}


@pytest.mark.parametrize(("speed", "least", "most"), [(1.0, 0, 4), (1.01, 0, 20), (1.2, 390, 400)])
def test_only_a_gain_that_clears_the_noise_wins(speed, least, most):
    rng = random.Random(3)

    def winner():
        drift = [rng.uniform(1, 2) for _ in range(final.ROUNDS)]
        values = {
            name: [scale * each * rng.gauss(1, 0.04) for each in drift]
            for name, scale in [("default", speed), ("tuned", 1)]
        }
        return final.choose(values, ["tuned"])

    assert least <= sum(winner() == "tuned" for _ in range(400)) <= most
