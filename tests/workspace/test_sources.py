"""Imports from patterns, URLs and queries, in pieces, each going on from the last."""

import gzip
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.server.serving import configured
from tests.worlds import at, did, new_workspace
from warmfeed import InputError, Query
from warmfeed.data import queries, sources
from warmfeed.store.dialect import parse_url

LOG = pl.DataFrame(did("ann", *(f"v{number}" for number in range(30))))
BARE = ["user_id", "item_id", "event", "timestamp"]


@pytest.fixture
def workspace(tmp_path):
    with new_workspace(tmp_path / "site") as workspace:
        yield workspace


def counts(report):
    return report.select("read", "new").rows()


def test_a_pattern_goes_on_with_new_and_changed_files_and_overlaps_count_once(workspace, tmp_path):
    (tmp_path / "logs/old").mkdir(parents=True)
    LOG[:10].write_csv(tmp_path / "logs/old/1.csv")
    LOG[5:20].write_csv(tmp_path / "logs/2.csv")
    (tmp_path / "logs/_SUCCESS").write_text("done")
    (tmp_path / "logs/0.csv").touch()
    pattern = f"{tmp_path}/logs/**/*"
    assert counts(workspace.import_(events=pattern)) == [(15, 15), (10, 5)]
    assert workspace.import_(events=pattern).is_empty()
    LOG[5:].write_csv(tmp_path / "logs/2.csv")
    assert counts(workspace.import_(events=pattern)) == [(25, 10)]
    assert counts(workspace.import_(events=pattern, again=True)) == [(25, 0), (10, 0)]
    assert workspace.export("events").select(BARE).sort("timestamp").equals(LOG)


def test_a_bad_file_stops_a_pattern_which_goes_on_from_there_once_it_is_mended(workspace, tmp_path):
    LOG[:10].write_csv(tmp_path / "1.csv")
    (tmp_path / "2.csv").write_text("user_id,item_id,timestamp\nann,v1,soon\n")
    with pytest.raises(InputError, match=r"2\.csv"):
        workspace.import_(events=tmp_path / "*.csv")
    LOG[10:].write_csv(tmp_path / "2.csv")
    assert counts(workspace.import_(events=tmp_path / "*.csv")) == [(20, 20)]


def test_a_dry_run_leaves_nothing_to_go_on_from_and_no_match_is_an_error(workspace, tmp_path):
    LOG.write_csv(tmp_path / "1.csv")
    workspace.import_(events=tmp_path / "*.csv", dry_run=True)
    assert counts(workspace.import_(events=tmp_path / "*.csv")) == [(30, 30)]
    with pytest.raises(InputError, match="No file matches"):
        workspace.import_(events=tmp_path / "*.parquet")


@settings(max_examples=20, deadline=None)
@given(
    rows=st.lists(st.tuples(st.sampled_from(["a", 'b,"\n', "视频"]), st.integers(0, 3)), min_size=1, max_size=25),
    form=st.sampled_from(["csv", "csv.gz", "jsonl", "parquet"]),
    size=st.integers(120, 400),
    before=st.integers(0, 1),
)
def test_a_file_in_pieces_is_stored_as_it_is_whole_with_its_repeats(tmp_path_factory, rows, form, size, before):
    folder = tmp_path_factory.mktemp("pieces")
    log = pl.DataFrame(
        {"user_id": "u", "item_id": "v", "event": "comment", "text": f"{text}.", "timestamp": at(minute)}
        for text, minute in rows
    )
    path = folder / f"log.{form}"
    {"jsonl": log.write_ndjson, "parquet": log.write_parquet}.get(form, log.write_csv)(folder / "plain")
    path.write_bytes((gzip.compress if form.endswith("gz") else bytes)((folder / "plain").read_bytes()))
    with new_workspace(folder / "site") as workspace:
        workspace.import_(events=log[:before])
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sources, "PIECE_BYTES", size)
            patch.setattr(sources, "PIECE_ROWS", 4)
            assert counts(workspace.import_(events=path)) == [(log.height, log.height - before)]
        assert workspace.export("events").select(log.columns).equals(log.sort("timestamp", maintain_order=True))
        assert counts(workspace.import_(events=path)) == [(log.height, 0)]


def test_a_bad_row_in_a_late_piece_is_named_by_its_line_and_nothing_is_stored(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "PIECE_BYTES", 200)
    (path := tmp_path / "log.csv").write_text(LOG.write_csv() + "ann,v1,click,soon\n")
    with pytest.raises(InputError, match="line 32"):
        workspace.import_(events=path)
    assert workspace.create().marks().events == 0
    report = workspace.import_(events=path, skip_bad_rows=True)
    assert report.select("new", "rejected").row(0) == (30, 1)
    assert not list(workspace.path.glob(".import*"))


def test_an_event_id_counts_once_across_pieces(tmp_path, database_url, monkeypatch):
    monkeypatch.setattr(sources, "PIECE_ROWS", 4)
    LOG.with_columns(event_id=pl.int_range(pl.len()) % 11).write_parquet(tmp_path / "log.parquet")
    with configured(tmp_path / "site", database_url) as workspace:
        assert workspace.import_(events=tmp_path / "log.parquet").select("new", "import").rows() == [(11, 1)]
        assert workspace.export("events").select(BARE).equals(LOG[:11])


@pytest.fixture
def theirs(database_url):
    """Adds rows of the log to a table in the user's own database."""
    columns = [sa.Column("id", sa.Integer), *(sa.Column(name, sa.Text) for name in BARE[:3])]
    table = sa.Table("clicks", sa.MetaData(), *columns, sa.Column("timestamp", sa.DateTime(timezone=True)))
    table.create(engine := sa.create_engine(parse_url(database_url), poolclass=sa.NullPool))

    def add(*numbers, **changes):
        with engine.begin() as connection:
            connection.execute(sa.insert(table), [{"id": n, **LOG.row(n, named=True), **changes} for n in numbers])

    return add


@pytest.mark.parametrize(("cursor", "read"), [("id", 14), ("timestamp", None), (None, 30)])
def test_a_query_goes_on_by_its_cursor_and_takes_a_row_that_committed_late(
    workspace, database_url, theirs, monkeypatch, cursor, read
):
    monkeypatch.setattr(queries, "PIECE_ROWS", 7)
    monkeypatch.setattr(queries, "OVERLAP_IDS", 3)
    query = Query(database_url, "SELECT * FROM clicks WHERE item_id LIKE 'v%' AND event <> ':no';", cursor)
    theirs(*range(18), 19)
    assert counts(workspace.import_(events=query, columns={"id": "event_id"})) == [(19, 19)]
    theirs(18, *range(20, 30))
    ((second, new),) = counts(workspace.import_(events=query, columns={"id": "event_id"}))
    assert (new, second == read if read else second < 30) == (11, True)
    assert workspace.export("events").select(BARE).sort("timestamp").equals(LOG)


def test_a_row_from_the_future_holds_no_cursor_back(workspace, database_url, theirs):
    query = Query(database_url, "SELECT * FROM clicks", "timestamp")
    for number, ahead in enumerate((4_000, 0)):
        theirs(number, timestamp=datetime.now(UTC) + timedelta(ahead))
        assert workspace.import_(events=query)["new"].to_list() == [1]


def test_a_query_that_cannot_run_names_the_cause(workspace, database_url, theirs):
    with pytest.raises(InputError, match="nowhere"):
        workspace.import_(events=Query(database_url, "SELECT * FROM nowhere"))
    theirs(1)
    with pytest.raises(InputError, match="absent"):
        workspace.import_(events=Query(database_url, "SELECT * FROM clicks", "absent"))
    with pytest.raises(InputError, match="a number or a time"):
        workspace.import_(events=Query(database_url, "SELECT * FROM clicks", "item_id"))
    with pytest.raises(InputError, match="id=event_id"):
        workspace.import_(events=Query(database_url, "SELECT * FROM clicks", "id"), columns={"id": "ignored"})


def test_a_password_is_in_no_message(workspace):
    with pytest.raises(InputError, match="%40") as refused:
        workspace.import_(events=Query("postgresql://me:se@cret@127.0.0.1/db", "SELECT 1"))
    assert "cret" not in str(refused.value)


def test_the_command_takes_a_query(workspace, tmp_path, run):
    with closing(sqlite3.connect(tmp_path / "theirs.db")) as connection, connection:
        connection.executescript("CREATE TABLE v (n, item_id); INSERT INTO v VALUES (1, 'a'), (2, 'b')")
    query = "import", "--items", "SELECT * FROM v", "--cursor", "n"
    assert "--from" in run(*query)
    assert run(*query, "--from", f"sqlite:///{tmp_path}/theirs.db")[0]["new"] == 2


def test_files_on_s3_are_read_once_each(workspace, bucket, run):
    bucket.pipe("logs/day=1/a.csv.gz", gzip.compress(LOG[:10].write_csv().encode()))
    assert run("import", "--events", "s3://logs/day=*/*")[0]["new"] == 10
    with bucket.open("logs/day=2/a.parquet", "wb") as file:
        LOG[5:].write_parquet(file)
    report = workspace.import_(events="s3://logs/day=?/*")
    assert report.select("source", "read", "new").rows() == [("s3://logs/day=2/a.parquet", 25, 20)]
    with pytest.raises(InputError, match=r"s3://logs/absent\.csv"):
        workspace.import_(events="s3://logs/absent.csv")
