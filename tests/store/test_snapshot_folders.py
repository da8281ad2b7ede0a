"""Snapshots at a URL, as two machines see them."""

import threading
from dataclasses import replace

import pytest

from tests.store.test_snapshots import CONTENTS
from warmfeed import WorkspaceError
from warmfeed.data.errors import DamagedError
from warmfeed.store import snapshot_folders
from warmfeed.store.snapshots import Snapshots


@pytest.fixture(params=["s3", "file"])
def machines(request, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot_folders, "LISTED_SECONDS", 0)
    monkeypatch.setattr(snapshot_folders, "WAIT_SECONDS", 60)
    if request.param == "s3":
        request.getfixturevalue("bucket")
    url = "s3://logs/site/" if request.param == "s3" else f"file://{tmp_path}/shared"
    return Snapshots(tmp_path / "one", url), Snapshots(tmp_path / "other", url)


def noting(note):
    return replace(CONTENTS, manifest={"note": note})


def test_what_one_publishes_pins_and_notes_the_other_sees_and_old_copies_go(machines):
    one, other = machines
    assert (other.current(), one.publish(CONTENTS, keep=2)) == (None, 1)
    assert other.read(1).catalog.equals(CONTENTS.catalog)
    assert [other.publish(noting("b"), keep=2), one.publish(noting("c"), keep=2)] == [2, 3]
    assert (other.numbers(), other.read(3).manifest["note"]) == ([2, 3], "c")
    assert sorted(path.name[:6] for path in other.folder.glob("0*")) == ["000002", "000003"]
    one.pin()
    one.note("evaluation", {"rows": []})
    assert (other.current(), other.noted("evaluation")) == (2, {"rows": []})
    other.release()
    assert one.current() == 3


def test_an_upload_that_is_cut_short_is_never_served_and_is_cleared_away(machines, monkeypatch):
    one, other = machines
    system, root = one._place._system
    put = system.put_file
    with monkeypatch.context() as patch:
        patch.setattr(system, "put_file", lambda file, to: 1 / 0 if to.endswith(".json") else put(file, to))
        with pytest.raises(WorkspaceError, match="cannot be used for snapshots"):
            one.publish(CONTENTS, keep=1)
    assert other.numbers() == []
    assert [other.publish(CONTENTS, keep=1) for _ in range(2)] == [2, 3]
    assert {name.split("/")[-2] for name in system.find(root)} == {"000001", "000003"}  # it may only be slow
    monkeypatch.setattr(snapshot_folders, "UPLOAD_SECONDS", -60)
    other.publish(CONTENTS, keep=1)
    assert {name.split("/")[-2] for name in system.find(root)} == {"000004"}


def test_two_that_publish_at_once_get_different_numbers(machines, monkeypatch):
    one, other = machines
    one.publish(noting("one"), keep=2)
    with monkeypatch.context() as patch:
        patch.setattr(other._place, "_begun", set)  # as if it had looked a moment earlier
        assert other.publish(noting("other"), keep=2) == 2
    assert [one.read(number).manifest["note"] for number in (1, 2)] == ["one", "other"]


def test_a_number_that_is_used_again_is_fetched_again(machines, tmp_path):
    one, other = machines
    other.read(one.publish(CONTENTS, keep=1))
    (backup := Snapshots(tmp_path / "backup")).publish(
        replace(noting("restored"), catalog=CONTENTS.catalog[:1]), keep=1
    )
    one.clear()
    assert backup.copy_served(one) == 1
    assert other.read(1).catalog.height == 1


def test_while_the_place_cannot_be_reached_what_is_in_hand_is_served(machines, monkeypatch):
    one, other = machines
    other.read(one.publish(CONTENTS, keep=1))
    monkeypatch.setattr(snapshot_folders, "listing", lambda *_: 1 / 0)
    assert other.read(other.current()).catalog.equals(CONTENTS.catalog)
    with pytest.raises(WorkspaceError, match="cannot be used for snapshots"):
        other.publish(CONTENTS, keep=1)


def test_a_place_that_hangs_holds_no_reader_up(machines, monkeypatch):
    one, other = machines
    other.read(one.publish(CONTENTS, keep=1))
    asked, woken = [], threading.Event()
    monkeypatch.setattr(snapshot_folders, "WAIT_SECONDS", 0.01)
    monkeypatch.setattr(snapshot_folders, "listing", lambda *_: asked.append(1) or (woken.wait(60) and {}))
    assert [other.current() for _ in range(3)] == [1] * 3
    assert len(asked) <= 1
    woken.set()


def test_a_snapshot_that_is_out_of_reach_is_not_taken_for_a_damaged_one(machines, monkeypatch):
    one, other = machines
    assert [one.publish(CONTENTS, keep=3) for _ in range(2)] == [1, 2]
    monkeypatch.setattr(other._place._system[0], "cat_file", lambda name: 1 / 0)
    with pytest.raises(WorkspaceError) as raised:
        other.tagger(2)
    assert not isinstance(raised.value, DamagedError)
    assert (other.publish(CONTENTS, keep=3), one.numbers()) == (3, [1, 2, 3])


def test_a_bucket_that_is_not_there_is_named_and_not_made(bucket, tmp_path):
    with pytest.raises(WorkspaceError, match="s3://mistyped/site cannot be used"):
        Snapshots(tmp_path, "s3://mistyped/site").current()
    assert not bucket.exists("mistyped")
