"""Media in a build: what is read and when, and what a bad file costs."""

import json
import logging
import os
import wave
from datetime import timedelta
from itertools import islice
from pathlib import Path

import polars as pl
import pytest

from tests.media.hosting import hosted
from tests.pictures import clip, cover, seeing, tiny_siglip
from tests.worlds import at, did, new_workspace
from warmfeed import InputError, Workspace
from warmfeed.media import reader
from warmfeed.media.reader import MediaReader


@pytest.fixture
def workspace(tmp_path, tmp_path_factory):
    with seeing(tmp_path / "site", tmp_path_factory) as opened:
        yield opened


def states(files):
    return dict(files["item_id", "state"].rows())


def test_bad_files_fall_back_on_text_each_with_its_cause(workspace, tmp_path, caplog):
    good = Path(clip(tmp_path, "music", 0))
    (tmp_path / "truncated").write_bytes(good.read_bytes()[:2_000])
    (tmp_path / "empty").touch()
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "pipe")
    with wave.open(str(tmp_path / "audio"), "wb") as sound:
        sound.setparams((1, 2, 8_000, 0, "NONE", ""))
        sound.writeframes(bytes(16_000))
    causes = {"truncated": "cut short", "empty": "empty", "audio": "only sound", "missing": "no such file"}
    causes |= {"folder": "not a file", "pipe": "not a file"}
    items = [
        {"item_id": name, "title": "guitar lesson", "video": str(tmp_path / name)} for name in (*causes, good.name)
    ]
    assert workspace.build(items, effort="quick")["media"] == {"failed": 6, "read": 1}
    faults = dict(workspace.media()["item_id", "fault"].rows())
    assert all(cause in faults[name] for name, cause in causes.items())
    assert faults[good.name] is None
    assert "was not read" in caplog.text
    assert workspace.trending().height == 7
    assert workspace.tag(items).filter(source="keywords")["item_id"].n_unique() == 7
    with pytest.raises(InputError, match="video: it is empty"):
        workspace.tag(video=tmp_path / "empty")


def test_a_first_build_publishes_from_text_before_any_file_is_read(workspace, tmp_path, monkeypatch, caplog):
    served, read = [], MediaReader.read

    def watched(*arguments):
        served.append(Workspace(workspace.path).trending().height)
        return read(*arguments)

    monkeypatch.setattr(MediaReader, "read", watched)
    items = [{"item_id": str(n), "title": "guitar", "cover": cover(tmp_path, "music", n)} for n in range(3)]
    with caplog.at_level(logging.INFO):
        assert workspace.build(items, effort="quick")["snapshot"] == 2
    assert "Reading 3 covers and 0 videos, the newest and most watched first: roughly" in caplog.text
    assert workspace.build(effort="quick")["snapshot"] == 3
    assert served == [3]


def test_the_newest_and_the_most_watched_come_first(workspace, monkeypatch):
    items = [{"item_id": str(n), "cover": f"/nowhere/{n}", "published_at": at(n)} for n in range(60)]
    workspace.import_(items, [*did("a", "7", "30"), *did("b", "7")])
    order = []
    monkeypatch.setattr(MediaReader, "read", lambda _, locations, downloads: order.extend(locations) or ())
    workspace.media()
    assert [location.rpartition("/")[2] for location in order[:5]] == ["59", "7", "58", "30", "57"]


def test_with_no_minutes_the_files_wait_and_later_join_without_a_build(workspace, tmp_path):
    original, copy = cover(tmp_path, "music", 0), cover(tmp_path, "music", 0, (144, 96))
    items = [{"item_id": "a", "cover": original}, {"item_id": "b", "cover": copy}]
    assert workspace.build(items, effort="quick", media_minutes=0)["media"] == {"waiting": 2}
    assert workspace.trending().height == 2
    assert states(workspace.media()) == {"a": "read", "b": "read"}
    assert workspace.trending().height == 1
    with pytest.raises(InputError, match="minutes"):
        workspace.media(minutes=-1)


def test_a_url_is_fetched_once_whoever_names_it(workspace, tmp_path):
    with hosted(cover=[Path(cover(tmp_path, "music", 0)).read_bytes()]) as server:
        items = [{"item_id": name, "cover": f"{server.url}/cover"} for name in "ab"]
        workspace.build([*items, {"item_id": "dead", "cover": f"{server.url}/gone"}], effort="quick")
        workspace.build([{"item_id": "c", "cover": f"{server.url}/cover"}], effort="quick")
        assert workspace.tag(items, n=1).height == 2
        assert server.asked == {"/cover": 1, "/gone": 1}
        server.answers["/gone"] = server.answers["/cover"]
        assert states(workspace.media(retry=True))["dead"] == "read"


def test_a_fault_that_may_pass_is_tried_once_more_later(workspace, monkeypatch):
    monkeypatch.setattr(reader, "RETRY_AFTER", timedelta(0))
    monkeypatch.setattr(reader, "opened", lambda *_: tries.append(1) or {"fault": "busy", "passing": True})
    tries = []
    workspace.import_([{"item_id": "a", "cover": "/nowhere"}])
    for _ in range(4):
        workspace.media()
    assert len(tries) == 2


def test_a_changed_or_arriving_file_is_read_and_one_that_goes_is_remembered(workspace, tmp_path, tmp_path_factory):
    path = tmp_path / "late.jpg"
    workspace.import_([{"item_id": "a", "cover": str(path)}])
    assert states(workspace.media()) == {"a": "failed"}
    for topic in "music", "travel":
        Path(cover(tmp_path, topic, 0)).replace(path)
        assert states(workspace.media(minutes=0)) == {"a": "waiting"}
        assert states(workspace.media()) == {"a": "read"}
    path.unlink()
    assert states(workspace.media()) == {"a": "read"}
    with seeing(workspace.path, tmp_path_factory, "[media]\nframes = 2") as changed:
        assert changed.media()["state", "pictures"].rows() == [("failed", 1)]
        assert changed.tag([{"item_id": "a"}], n=1).height


def test_what_was_read_goes_with_the_last_item_that_names_it(tmp_path, tmp_path_factory, database_url):
    with seeing(tmp_path / "site", tmp_path_factory, f"database_url = {json.dumps(database_url)}") as workspace:
        shared, own = cover(tmp_path, "music", 0), clip(tmp_path, "music", 1)
        first = {"item_id": "a", "title": "one", "tags": ["x"], "cover": shared, "video": own}
        workspace.build([first, {"item_id": "b", "cover": shared}], effort="quick")
        assert sorted(workspace.store.media.states()["pictures"]) == [1, 1, 4]
        workspace.store.delete_items(["a"])
        assert workspace.store.media.states().height == 1
        workspace.build([{"item_id": "b", "title": "two", "cover": None}], effort="quick")
        assert workspace.store.media.states().is_empty()


def test_another_image_model_reads_everything_again_and_the_old_snapshot_serves_on(
    workspace, tmp_path, tmp_path_factory
):
    items = [{"item_id": str(n), "cover": cover(tmp_path, "music", n), "tags": ["music"]} for n in range(3)]
    workspace.build(items, effort="quick")
    with new_workspace(workspace.path, image_model=tiny_siglip(tmp_path_factory, seed=1)) as changed:
        assert set(changed.media(minutes=0)["state"]) == {"waiting"}
        assert set(changed.media()["state"]) == {"read"}
        assert changed.trending().height == 3
        assert changed.tag(cover=items[0]["cover"])["tag"][0] == "music"
        assert changed.build(effort="quick")["media"] == {"read": 3}


def test_without_its_model_a_build_and_the_tagger_go_on_from_text(tmp_path, caplog):
    items = [{"item_id": "a", "title": "guitar lesson", "cover": cover(tmp_path, "music", 0)}]
    with new_workspace(tmp_path / "site", image_model=tmp_path / "no model") as workspace:
        assert workspace.build(items, effort="quick")["media"] == {"waiting": 1}
        assert workspace.tag(items).height
    assert "no such folder" in caplog.text


def test_a_missing_extra_is_named_with_its_command(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(reader, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r'pip install "\.\[ocr\]"'):
        seeing(tmp_path, tmp_path_factory, "[media]\nocr = true").tag(cover=cover(tmp_path, "music", 0))


def test_a_stopped_pass_keeps_what_it_had_read(workspace, tmp_path, monkeypatch):
    workspace.import_(
        pl.DataFrame({"item_id": list("abcdef"), "cover": [cover(tmp_path, "music", n) for n in range(6)]})
    )
    read = MediaReader.read

    def interrupted(*arguments):
        yield from islice(read(*arguments), 2)
        raise KeyboardInterrupt

    monkeypatch.setattr(MediaReader, "read", interrupted)
    with pytest.raises(KeyboardInterrupt):
        workspace.media()
    assert workspace.media(minutes=0)["state"].to_list().count("read") == 2


def test_a_rebuild_goes_on_from_text_when_the_model_that_read_the_media_is_gone(workspace, tmp_path):
    workspace.build([{"item_id": "a", "title": "guitar", "cover": cover(tmp_path, "music", 0)}], effort="quick")
    with new_workspace(workspace.path, image_model=tmp_path / "no model") as changed:
        assert changed.build(effort="quick", media_minutes=0)["snapshot"] == 3


def test_an_item_that_names_a_file_while_it_is_being_read_gets_its_pictures(workspace, tmp_path, monkeypatch):
    video, read = clip(tmp_path, "music", 0), MediaReader.read
    workspace.build([{"item_id": "a", "video": video}], effort="quick", media_minutes=0)

    def meanwhile(*arguments):
        workspace.import_([{"item_id": "b", "video": video}])
        assert workspace.trending().height == 2
        return read(*arguments)

    monkeypatch.setattr(MediaReader, "read", meanwhile)
    workspace.media()
    assert workspace.trending().height == 1
