"""From the user's files to a feed."""

from datetime import UTC, datetime

import polars as pl
import pytest

from tests.worlds import at, built, did, ids, new_workspace, videos
from warmfeed import InputError, Workspace
from warmfeed.data.writers import write_table

ODD_IDS = ["007", "7", "NA", "1e3", "9007199254740993", "a/b", "视频 1"]


@pytest.fixture
def workspace(tmp_path):
    with new_workspace(tmp_path / "site") as opened:
        yield opened


@pytest.fixture
def save(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def test_odd_ids_are_seven_items_each_readable_and_deletable(workspace, save):
    items = save("items.csv", "item_id,tags\n" + "".join(f"{id_},x\n" for id_ in ODD_IDS))
    workspace.build(items, save("events.csv", "user_id,item_id\n007,7\n7,007\n"), effort="quick")
    assert ids(workspace.export("items")) == ODD_IDS
    assert set(ODD_IDS) - set(ids(workspace.recommend("007"))) == {"7"}
    assert set(ODD_IDS) - set(ids(workspace.recommend(7))) == {"007"}
    for place, id_ in enumerate(ODD_IDS):
        assert set(ids(workspace.similar(id_))) == set(ODD_IDS[place + 1 :])
        assert workspace.store.delete_items([id_]) == 1
    assert workspace.trending().is_empty()


def test_events_given_in_reverse_are_kept_in_time_order_and_ties_in_order_of_arrival(workspace, save):
    rows = ["u,d,1700000002", "u,c,1700000001", "u,b,1700000001", "u,a,1700000000"]
    workspace.import_(events=save("events.csv", "\n".join(["user_id,item_id,timestamp", *rows])))
    stored = workspace.export("events")
    assert ids(stored) == ["a", "c", "b", "d"]
    assert (stored["timestamp"].dt.epoch("s") - 1_700_000_000).to_list() == [0, 1, 1, 2]


def test_one_instant_in_three_spellings_is_one_stored_value(workspace, save):
    for user, instant in enumerate(["1700000000", "1700000000000", "2023-11-15T03:43:20+05:30"]):
        workspace.import_(events=save("events.csv", f"user_id,item_id,timestamp\n{user},a,{instant}\n"))
    assert workspace.export("events")["timestamp"].to_list() == [datetime.fromtimestamp(1_700_000_000, UTC)] * 3


def test_dates_that_could_be_read_two_ways_are_refused_until_an_option_settles_them(workspace, save):
    items = save("items.csv", "item_id,published_at\na,03/04/2024\nb,05/06/2024\n")
    with pytest.raises(InputError, match=r"(?s)published_at.*--date-order"):
        workspace.build(items)
    workspace.import_(items, date_order="day-first")
    assert workspace.export("items")["published_at"].dt.month().to_list() == [4, 6]


def test_with_no_timestamps_row_order_is_time_order(tmp_path):
    events = [{"user_id": user, "item_id": item} for user, item in ["ba", "bb", "bc", "ub"]]
    with built(tmp_path, events=events) as workspace:
        assert ids(workspace.recommend("u", channel="transitions")) == ["c"]


def test_messy_files_give_the_feed_that_clean_ones_do(tmp_path, save):
    items = videos(5).select("item_id", "title", tags=pl.col("tags").list.first() + "|all")
    events = pl.DataFrame(did("ann", "music-0", "travel-1") + did("bob", "music-0", "cooking-2", minute=3000))
    messy_items = items.with_columns(pl.col("tags").str.replace("|", ", ", literal=True))
    messy_items.columns = ["Item ID", " TITLE", "Tags"]
    messy_events = events.rename({"user_id": "Viewer", "timestamp": "TimeStamp"}).reverse()
    spelling = {"separator": ";", "line_terminator": "\r\n", "datetime_format": "%d %b %Y %H:%M:%S"}
    files = (
        save("items.csv", "\ufeffOur videos;;\r\n\r\n" + messy_items.write_csv(**spelling) + ";;\r\n"),
        save("events.csv", "\ufeffExported on Monday\r\n" + messy_events.write_csv(**spelling) + "\r\n"),
    )
    with built(tmp_path / "clean", items, events) as clean:
        expected = clean.recommend("ann")
    with built(tmp_path / "messy", *files, columns={"Viewer": "user_id"}) as messy:
        assert messy.recommend("ann").equals(expected)


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
def test_exported_tables_import_back_to_the_same_feed_and_change_nothing_at_home(tmp_path, extension):
    tables = {
        "items": videos(4).with_columns(vector=pl.Series([[n % 3, 0.1] for n in range(24)], strict=False), colour=1),
        "events": [
            *did("ann", "music-0", "music-0", "travel-1"),
            *did("bob", "music-0", "cooking-2", rating=4.5),
            *[{"user_id": "bob", "item_id": "gaming-0"}] * 2,
            {"user_id": "bob", "query": "noodles", "event": "search", "timestamp": at(9)},
        ],
        "graph": [{"head": item, "relation": "in", "tail": "Goa"} for item in ("music-0", "science-2")],
        "users": [{"user_id": "ann", "language": "en", "interests": "gaming|science"}],
    }
    files = {kind: tmp_path / f"{kind}.{extension}" for kind in tables}
    with built(tmp_path / "home", **tables) as home:
        for kind, path in files.items():
            write_table(home.export(kind), path)
        with built(tmp_path / "away", **files) as away:
            assert away.export("events").equals(home.export("events"))
            assert away.recommend("ann").equals(home.recommend("ann"))
        assert home.import_(**files)["new"].to_list() == [0] * 4


def test_one_bad_file_keeps_every_file_out_unless_bad_rows_are_skipped(workspace, save):
    events = save("events.csv", "user_id,item_id,timestamp\nann,a,1700000000\nbob,a,whenever\n")
    workspace.import_([{"item_id": "z"}])
    with pytest.raises(InputError, match=r"(?s)events\.csv.*line 3"):
        workspace.import_([{"item_id": "a"}], events)
    assert ids(workspace.export("items")) == ["z"]
    (report,) = workspace.import_(events=events, skip_bad_rows=True).rows(named=True)
    assert (report["new"], report["rejected"], pl.read_csv(report["rejects_file"]).height) == (1, 1, 1)


def test_a_dry_run_makes_nothing(tmp_path):
    report = Workspace(tmp_path / "site").import_(videos(1), dry_run=True)
    assert report["table", "read", "new"].rows() == [("items", 6, None)]
    assert not (tmp_path / "site").exists()


def test_files_of_requests_and_pairs_with_no_rows_give_tables_with_no_rows(workspace, save):
    workspace.build(videos(1), effort="quick")
    feeds = workspace.recommend(requests=save("requests.csv", "user_id\n"))
    assert (feeds.height, feeds.schema) == (0, workspace.recommend("ann").schema)
    scores = workspace.score(save("pairs.csv", "user_id,item_id\n"))
    assert (scores.height, scores.columns) == (0, ["user_id", "item_id", "score"])


def test_scores_keep_the_pairs_order_and_repeats_and_are_empty_for_an_unknown_item(workspace):
    workspace.build([*videos(2).rows(named=True), {"item_id": "n", "domain": "news"}], did("ann", "music-0"))
    pairs = [("ann", "music-1"), ("bob", "n"), ("ann", "nothing"), ("ann", "music-0"), ("ann", "music-1")]
    scored = workspace.score(pl.DataFrame(pairs, ["user_id", "item_id"], orient="row"))
    assert scored["user_id", "item_id"].rows() == pairs
    assert scored["score"].is_between(0, 1).to_list() == [True, True, None, True, True]
    assert scored["score"][0] == scored["score"][4]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("text_modle = 'x'", "text_modle: there is no such setting"),
        ("[feed]\ndiversty = 0.1", "feed.diversty: there is no such setting"),
        ("[feed]\nexploration = 2", "feed.exploration"),
        ("[events.weights]\nimpression = 1", "impression"),
        ("[feed", "not valid TOML"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(tmp_path, settings, message):
    (tmp_path / "warmfeed.toml").write_text(settings)
    with pytest.raises(InputError, match=rf"warmfeed\.toml.*{message}"):
        Workspace(tmp_path)
