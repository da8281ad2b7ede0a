import json

import numpy as np
import polars as pl
import pytest

from warmfeed import WorkspaceError
from warmfeed.store.snapshots import FORMAT, Contents, Snapshots

ARRAYS = {"a/turned": np.arange(6.0).reshape(2, 3).T, "a/none": np.zeros((3, 0), np.float32), "b": np.ones(2, "u4")}
CONTENTS = Contents({"note": "视频"}, pl.DataFrame({"item_id": ["007", "7"], "tags": [["x"], None]}), ARRAYS)


@pytest.fixture
def snapshots(tmp_path):
    return Snapshots(tmp_path / "odd [folder] *" / "snapshots")


def only_file(snapshots, pattern):
    (path,) = snapshots.folder.glob(f"*/{pattern}")
    return path


def test_there_is_no_snapshot_until_one_is_published(snapshots):
    assert (snapshots.numbers(), snapshots.current(), snapshots.pinned()) == ([], None, None)


def test_a_snapshot_comes_back_exactly(snapshots):
    read = snapshots.read(snapshots.publish(CONTENTS, keep=1))
    assert read.manifest == {"format": FORMAT, "note": "视频"}
    assert read.catalog.equals(CONTENTS.catalog)
    assert read.arrays.keys() == ARRAYS.keys()
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(read.arrays[name], array, strict=True)


def test_the_newest_is_served_and_only_a_few_are_kept(snapshots):
    assert [snapshots.publish(CONTENTS, keep=2) for _ in range(4)] == [1, 2, 3, 4]
    assert (snapshots.numbers(), snapshots.current()) == ([3, 4], 4)
    assert len(list(snapshots.folder.iterdir())) == 2


def test_a_pinned_snapshot_is_served_and_kept_whatever_is_published_later(snapshots):
    snapshots.pin(snapshots.publish(CONTENTS, keep=1))
    for _ in range(2):
        snapshots.publish(CONTENTS, keep=1)
    assert (snapshots.numbers(), snapshots.current()) == ([1, 3], 1)


@pytest.mark.parametrize("error", [OSError("No space left on device"), KeyboardInterrupt()], ids=["full", "stopped"])
def test_a_half_written_snapshot_is_never_listed_and_does_not_block_the_next(snapshots, monkeypatch, error):
    def fail(*_, **__):
        raise error

    snapshots.publish(CONTENTS, keep=1)
    with monkeypatch.context() as patch:
        patch.setattr(pl.DataFrame, "write_parquet", fail)
        with pytest.raises(WorkspaceError if isinstance(error, OSError) else KeyboardInterrupt):
            snapshots.publish(CONTENTS, keep=1)
    assert snapshots.read(snapshots.current()).catalog.equals(CONTENTS.catalog)
    assert snapshots.publish(CONTENTS, keep=1) == 2
    assert len(list(snapshots.folder.iterdir())) == 1


def test_another_format_is_refused_with_both_versions_and_the_remedy(snapshots):
    snapshots.publish(CONTENTS, keep=1)
    only_file(snapshots, "*.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(WorkspaceError, match=rf"format {FORMAT + 1}.*format {FORMAT}.*warmfeed build"):
        snapshots.read(1)


@pytest.mark.parametrize("pattern", ["*.json", "*.parquet", "*.safetensors"])
@pytest.mark.parametrize("damage", ["missing", "empty", "cut short", "replaced"])
def test_a_damaged_snapshot_is_named_with_the_remedy(snapshots, pattern, damage):
    snapshots.publish(CONTENTS, keep=1)
    path = only_file(snapshots, pattern)
    if damage == "missing":
        path.unlink()
    else:
        path.write_bytes({"empty": b"", "cut short": path.read_bytes()[:-9], "replaced": b"[1, 2]"}[damage])
    with pytest.raises(WorkspaceError, match=r"(?s)000001 cannot be read.*warmfeed build"):
        snapshots.read(1)
