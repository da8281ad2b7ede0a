from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.store.rows import add
from tests.worlds import at
from warmfeed.store import window
from warmfeed.store.database import Store


def read(store, size):
    return store.windows.read(store.marks().events, size, ["like"])


@settings(max_examples=20, deadline=None)
@given(
    log=st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("xyz"), st.booleans()), min_size=2, max_size=40),
    size=st.integers(1, 10),
    order=st.randoms(use_true_random=False),
)
def test_it_is_the_newest_events_with_users_last_likes_and_items_first_however_they_came(
    tmp_path_factory, log, size, order
):
    rows = [
        {"user_id": user, "item_id": item, "event": "like" if liked else "skip", "timestamp": at(minute)}
        for minute, (user, item, liked) in enumerate(log)
    ]
    likes = ([n for n, row in enumerate(log) if row[0] == user and row[2]][-window.OLDER_LIKES :] for user in "ab")
    firsts = {item: n for n, (_, item, _) in reversed(list(enumerate(log)))}
    wanted = {*range(len(log))[-size:], *firsts.values()}.union(*likes)
    order.shuffle(rows)
    with (
        closing(Store(f"sqlite:///{tmp_path_factory.mktemp('window')}/store")) as store,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(window, "PAGE", 3)
        for half in (rows[::2], rows[1::2]):
            add(store, "events", half)
            events = read(store, size).events
    assert events["timestamp"].to_list() == [at(minute) for minute in sorted(wanted)]


def test_a_long_log_keeps_its_likes_and_the_impressions_of_whole_users(store):
    rows = [
        {"user_id": f"u{user}", "item_id": "v", "event": "impression" if step else "like", "timestamp": at(step)}
        for user in range(900)
        for step in range(10)
    ]
    add(store, "events", rows)
    events, share = read(store, 4_500)
    shown = events.filter(event="impression")["user_id"].value_counts()
    assert events.filter(event="like").height == 900
    assert (set(shown["count"]), shown.height / 900) == ({9}, pytest.approx(share, abs=0.08))
    assert events.height <= 4_500 + 900
    assert read(store, 9_000).events.height == 9_000
