"""Forgetting, backing up, restoring and moving."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count
from threading import Event

import polars as pl
import pytest

from tests.server.serving import EVENTS, ITEMS, configured, eventually, in_process
from tests.worlds import did, ids, new_workspace
from warmfeed import BusyError, InputError, Workspace, WorkspaceError
from warmfeed.store.backups import forgotten_in
from warmfeed.store.served import Page

SECRET = "zq-secret"
THEIRS = [
    *did("zq-gone", "music-0", "music-1"),
    *did("zq-gone", "music-2", event="comment", text=f"{SECRET} remark"),
    *did("zq-gone", None, event="search", query=f"{SECRET} wish"),
]
TABLES = ("items", "events", "users", "graph")


def fill(workspace):
    workspace.build(ITEMS, EVENTS + THEIRS, users=[{"user_id": "zq-gone", "interests": SECRET}], effort="quick")
    page = Page(request_id="r", session="r", time=datetime.now(UTC), kind="feed", items=("a",), user_id="zq-gone")
    workspace.store.served.add([page])
    return workspace


@pytest.fixture
def workspace(tmp_path):
    with new_workspace(tmp_path / "site") as workspace:
        yield fill(workspace)


@pytest.fixture
def either(tmp_path, database_url):
    with configured(tmp_path / "site", database_url) as workspace:
        yield fill(workspace)


def is_gone(workspace):
    users = (*workspace.export("events")["user_id"], *workspace.export("users")["user_id"])
    return "zq-gone" not in users and workspace.store.served.session("r") == []


def test_neither_old_logs_nor_a_rollback_nor_a_restore_bring_a_forgotten_user_back(either, tmp_path):
    either.backup(tmp_path / "before")
    either.build(effort="quick")
    report = either.forget("zq-gone")
    assert (report["users"], report["events"], report["snapshots"]) == (1, 4, [1, 2])
    assert "--anew" in report["snapshots_go"]
    assert either.import_(events=THEIRS, users=[{"user_id": "zq-gone"}])["new"].sum() == 0
    either.rollback()
    assert is_gone(either)
    assert ids(either.recommend("zq-gone")) == ids(either.recommend("stranger"))

    with Workspace(tmp_path / "elsewhere") as elsewhere:
        assert elsewhere.restore(tmp_path / "before")["users_erased_again"] == 1
        assert elsewhere.import_(events=THEIRS)["new"].sum() == 0
        assert is_gone(elsewhere)
    either.restore(tmp_path / "before", replace=True)
    assert is_gone(either)
    assert either.export("events").height == len(EVENTS)


def test_a_backup_that_was_carried_off_is_cleaned_when_it_is_restored_in_place(workspace, tmp_path):
    workspace.backup(tmp_path / "before")
    (tmp_path / "before").rename(tmp_path / "tape")
    workspace.forget("zq-gone")
    workspace.restore(tmp_path / "tape", replace=True)
    assert is_gone(workspace)


def test_a_later_backup_is_still_told_after_an_earlier_one_was_restored(workspace, tmp_path):
    for day in ("monday", "tuesday"):
        workspace.backup(tmp_path / day)
    workspace.restore(tmp_path / "monday", replace=True)
    workspace.forget("zq-gone")
    with Workspace(tmp_path / "elsewhere") as elsewhere:
        elsewhere.restore(tmp_path / "tuesday")
        assert is_gone(elsewhere)
        assert forgotten_in(elsewhere.path).equals(forgotten_in(workspace.path))


def test_no_file_of_the_workspace_keeps_their_words(workspace, tmp_path):
    rows = [{"user_id": "zq-gone", "query": SECRET, "timestamp": time} for time in ("soon", "2099-01-01")]
    (log := tmp_path / "log.jsonl").write_text("\n".join([*map(json.dumps, rows), '{"user_id": "zq-gone", "qu']))
    (killed := workspace.path / ".import-killed").mkdir()
    (killed / "lock").write_text(SECRET)
    workspace.import_(events=log, skip_bad_rows=True)
    workspace.forget("zq-gone")
    workspace.import_(events=log, skip_bad_rows=True)
    for _ in range(workspace.settings.build.keep_snapshots):
        workspace.build(effort="quick", anew=True)
    assert [path for path in workspace.path.rglob("*") if path.is_file() and b"zq-" in path.read_bytes()] == []


def test_rejects_lose_the_rows_of_a_forgotten_user_and_no_others(workspace, tmp_path):
    (log := tmp_path / "log.csv").write_text("user_id,item_id,timestamp\n1,a,soon\n7,1,soon\n1;a;0\n8;a;0\n")
    files = [workspace.import_(events=log, skip_bad_rows=True)["rejects_file"][0]]
    workspace.forget(users=[{"user_id": "1"}])
    files += [workspace.import_(events=log, skip_bad_rows=True)["rejects_file"][0]]
    assert [pl.read_csv(file)["line"].to_list() for file in files] == [[3, 5]] * 2


def test_a_file_of_users_is_forgotten_even_before_their_events_come_and_one_who_returns_is_new(
    workspace, run, tmp_path
):
    (tmp_path / "gone.csv").write_text("User ID\nzq-gone\nlate\nzq-gone\n")
    (report,) = run("forget", "--users", tmp_path / "gone.csv")
    assert (report["users"], report["not_found"]) == (1, 1)
    back = {"user_id": "zq-gone", "item_id": "travel-0", "timestamp": datetime.now(UTC)}
    assert workspace.import_(events=[*did("late", "music-0"), back])["new"].to_list() == [1]
    assert workspace.import_(users=[{"user_id": "zq-gone"}])["new"].to_list() == [0]
    assert "either" in run("forget")


def test_a_backup_under_writes_has_every_acknowledged_event_and_gives_the_same_feeds(either, tmp_path):
    acknowledged, enough = [], Event()

    def write(api):
        for number in count():
            api.record("busy", "travel-0", event="impression", event_id=str(number))
            acknowledged.append(str(number))
            if enough.is_set():
                return

    with in_process(either.path) as api, ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write, api)
        try:
            eventually(lambda: len(acknowledged) > 20)
            before = set(acknowledged)
            either.backup(tmp_path / "backup")
            with pytest.raises(BusyError, match="server is running"):
                either.restore(tmp_path / "backup", replace=True)
        finally:
            enough.set()
        writing.result()
    with Workspace(tmp_path / "restored") as restored:
        restored.restore(tmp_path / "backup")
        assert restored.settings.database_url is None
        assert before <= set(restored.export("events")["event_id"])
        assert (restored.path / "api-key").read_bytes() == (either.path / "api-key").read_bytes()
        restored.import_(events=either.export("events"))
        requests = [{"user_id": event["user_id"]} for event in EVENTS]
        assert restored.recommend(requests=requests).equals(either.recommend(requests=requests))


def test_a_backup_restores_into_any_empty_database(workspace, tmp_path, database_url):
    workspace.backup(tmp_path / "backup")
    for name in ("restored", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "warmfeed.toml").write_text(f"database_url = {json.dumps(database_url)}")
    with Workspace(tmp_path / "restored") as restored, Workspace(tmp_path / "other") as other:
        restored.restore(tmp_path / "backup")
        assert (restored.settings.database_url, restored.settings.text_model) == (database_url, "")
        with pytest.raises(InputError, match="another workspace"):
            other.restore(tmp_path / "backup", replace=True)
        assert all(restored.export(table).equals(workspace.export(table)) for table in TABLES)
        assert restored.import_(ITEMS, EVENTS + did("new", "music-0"))["new"].to_list() == [0, 1]


def test_nothing_is_overwritten_unasked_and_what_is_replaced_is_kept(workspace, run, tmp_path):
    assert run("backup", tmp_path / "backup")[0]["snapshot"] == 1
    workspace.import_(events=did("later", "music-0"))
    assert "there already" in run("backup", tmp_path / "backup")
    assert "--replace" in run("restore", tmp_path / "backup")
    assert "is no backup" in run("restore", tmp_path, "--replace")
    earlier = run("restore", tmp_path / "backup", "--replace")[0]["earlier_state"]
    assert "later" not in workspace.export("events")["user_id"]
    workspace.restore(earlier, replace=True)
    assert "later" in workspace.export("events")["user_id"]


@pytest.mark.parametrize(("file", "content"), [("backup.json", json.dumps({"format": 99})), ("store.backup", "")])
def test_a_newer_or_damaged_backup_is_refused_and_the_workspace_stays(workspace, tmp_path, file, content):
    workspace.backup(tmp_path / "backup")
    (tmp_path / "backup" / file).write_text(content)
    with pytest.raises(WorkspaceError):
        workspace.restore(tmp_path / "backup", replace=True)
    assert (workspace.export("events").height, workspace.status()["snapshot"]) == (len(EVENTS + THEIRS), 1)


def test_uploads_follow_a_restore_to_another_folder(workspace, tmp_path):
    (cover := workspace.path / "media/uploads/a.png").parent.mkdir(parents=True)
    cover.write_bytes(b"picture")
    workspace.import_(items=[{"item_id": "music-0", "cover": str(cover)}])
    workspace.backup(tmp_path / "backup")
    shutil.rmtree(workspace.path / "media")
    with Workspace(tmp_path / "restored") as restored:
        restored.restore(tmp_path / "backup")
        assert restored.store.item("music-0")["cover"] == str(moved := restored.path / "media/uploads/a.png")
        assert moved.read_bytes() == b"picture"


@pytest.mark.parametrize("new_database_url", ["postgresql"], indirect=True)
def test_a_move_to_postgresql_keeps_everything(workspace, new_database_url):
    workspace.hide("music-3")
    workspace.forget("travel-fan0")
    tables, feed = [workspace.export(table) for table in TABLES], workspace.recommend("music-fan0")
    with configured(workspace.path.with_name("other"), taken := new_database_url()) as other:
        other.import_(ITEMS)
    with pytest.raises(InputError, match="already holds"):
        workspace.move(taken)
    with Workspace(workspace.path) as left_open:
        left_open.import_(events=EVENTS)
        workspace.move(url := new_database_url())
        with pytest.raises(WorkspaceError, match="has moved"):
            left_open.import_(events=did("lost", "music-0"))
    with Workspace(workspace.path) as moved:
        assert (moved.settings.database_url, (moved.path / "store.sqlite").exists()) == (url, False)
        assert all(moved.export(table).equals(rows) for table, rows in zip(TABLES, tables, strict=True))
        assert moved.recommend("music-fan0").equals(feed)
        assert moved.import_([{"item_id": "new"}], EVENTS + did("new", "new"))["new"].to_list() == [1, 1]
        moved.hide("new")
        assert moved.changes().height == 3
