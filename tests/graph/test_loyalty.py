"""Terms are weighed by whether their fans come back, not by how rare they are."""

import numpy as np
import pytest

from warmfeed.graph.loyalty import loyalties
from warmfeed.numerics.rows import Rows

ITEMS, GROUPS = 400, 20


def liked_by(users, loyal):
    """Each user likes six items, which are of one creator with the chance `loyal`. Item i is by i % GROUPS."""
    rng = np.random.default_rng(0)
    theirs = rng.integers(GROUPS, size=(users, 1)) + GROUPS * rng.integers(ITEMS // GROUPS, size=(users, 6))
    items = np.where(rng.random((users, 6)) < loyal, theirs, rng.integers(ITEMS, size=(users, 6)))
    return Rows.of(np.full(users, 6), items.ravel())


def weights(liked, *kinds):
    columns = np.column_stack([groups + GROUPS * kind for kind, groups in enumerate(kinds)])
    found = loyalties(liked, Rows.of(np.full(ITEMS, len(kinds)), columns.ravel()), GROUPS * len(kinds))
    return found and found[0].reshape(len(kinds), GROUPS)


CREATORS, WORDS = np.arange(ITEMS) % GROUPS, np.arange(ITEMS) // GROUPS


def test_a_creators_tag_outweighs_a_word_that_is_as_rare():
    creators, words = weights(liked_by(2000, 0.7), CREATORS, WORDS)
    assert creators.min() > 20 * words.max()


def test_two_terms_that_always_come_together_divide_one_weight():
    alone, together = (weights(liked_by(2000, 0.7), *kinds) for kinds in ([CREATORS], [CREATORS, CREATORS]))
    assert together.sum(axis=0) == pytest.approx(alone[0], rel=0.05)


def test_too_few_likes_teach_nothing():
    assert weights(liked_by(20, 0.7), CREATORS) is None
