import numpy as np
import polars as pl

from warmfeed.numerics.rows import Rows
from warmfeed.ranking.rates import Rates
from warmfeed.recall.activity import Activity
from warmfeed.recall.batch import Batch
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.log import Histories

CATALOG = Catalog.of(pl.DataFrame({"item_id": list("abcdefghij"), "author": [*"xy", *[None] * 6, *"xy"]}))


def histories(*users):
    items, liked = zip(*(pair for met in users for pair in met.items()), strict=True)
    return Histories(Rows.of(np.array([*map(len, users)]), np.array(items), np.array(liked)), np.zeros(len(items)))


def test_an_item_is_judged_against_the_habits_of_those_who_were_shown_it():
    eager, picky = dict.fromkeys(range(2, 8), 1) | {2: 0}, dict.fromkeys(range(2, 8), 0)
    met = histories(*[eager | {0: n % 2} for n in range(60)], *[picky | {1: n % 2} for n in range(60)])
    rates = Rates.of(Activity.learn(met, CATALOG.size), CATALOG)
    assert rates.items[0] < -0.5 < 0.5 < rates.items[1]
    assert rates.items[8] < 0 < rates.items[9]  # never shown, and by the same authors
    keen, hard, unknown = rates.users(Batch.of(histories(eager, picky, {})))
    assert hard < unknown == 0 < keen


def test_a_log_of_likes_alone_has_no_effects():
    met = histories({0: 1, 1: 1}, {1: 3})
    rates = Rates.of(Activity.learn(met, CATALOG.size), CATALOG)
    assert not rates.items.any()
    assert not rates.users(Batch.of(met)).any()


def test_an_item_that_is_shown_only_to_those_who_take_up_everything_gains_nothing_by_it():
    eager, mixed = [{0: 1, 1: 1}] * 50 + [{0: 0, 1: 0}] * 2, [{1: 0, 2: 1}] * 20 + [{1: 1, 2: 0}] * 5
    contrasts = Rates.of(Activity.learn(histories(*eager, *mixed), CATALOG.size), CATALOG).contrasts
    assert contrasts[2] > contrasts[0] + 0.5
