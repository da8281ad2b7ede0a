import gzip
import json
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from warmfeed.data.errors import InputError
from warmfeed.data.readers import ReadOptions, read_table
from warmfeed.data.schemas import MAX_ID_BYTES, MAX_NESTING, MAX_TAGS, MAX_TEXT_BYTES, MAX_VECTOR_SIZE, SCHEMAS
from warmfeed.data.writers import write_table

IDS = ["007", "7", "NA", "1e3", "9007199254740993", "a/b", "视频 1"]
SKIP = ReadOptions(skip_bad_rows=True)


@pytest.fixture
def save(tmp_path):
    def write(content, name="rows.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def workbook(tmp_path):
    def write(**sheets):
        with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}) as book:
            for title, rows in sheets.items():
                sheet = book.add_worksheet(title)
                for at, row in enumerate(rows):
                    sheet.write_row(at, 0, row)
        return tmp_path / "book.xlsx"

    return write


@pytest.mark.parametrize("extension", ["csv", "tsv", "jsonl", "json", "parquet", "xlsx", "csv.gz", "jsonl.gz"])
def test_ids_are_opaque_in_every_format(tmp_path, extension):
    write_table(pl.DataFrame({"item_id": IDS}), tmp_path / f"items.{extension}")
    rows = read_table("items", tmp_path / f"items.{extension}").rows
    assert rows["item_id"].to_list() == IDS
    assert rows.schema == SCHEMAS["items"]


def test_json_numbers_are_ids_with_every_digit(save):
    path = save('[{"item_id": 9007199254740993}, {"item_id": 7.0}, {"item_id": "007"}]', "items.json")
    assert read_table("items", path).rows["item_id"].to_list() == ["9007199254740993", "7", "007"]


def test_spreadsheet_cells_keep_their_meaning(workbook):
    rows = [
        ["Catalogue"],
        [],
        ["Item ID", "Published At", "Duration", "Hidden"],
        [7, datetime(2024, 2, 1, 18, 30), 0.1234567890123, True],
        ["007", "2024-02-01", "3:25", "no"],
        [123456789012345, 1706812200, None, 0],
    ]
    items = read_table("items", workbook(notes=[["Read me"]], videos=rows)).rows
    assert items.select("item_id", "published_at", "duration", "hidden").rows() == [
        ("7", datetime(2024, 2, 1, 18, 30, tzinfo=UTC), 0.1234567890123, True),
        ("007", datetime(2024, 2, 1, tzinfo=UTC), 205.0, False),
        ("123456789012345", datetime(2024, 2, 1, 18, 30, tzinfo=UTC), None, False),
    ]


def test_the_sheet_named_for_the_table_is_read(workbook):
    path = workbook(events=[["user_id", "item_id", "title"], ["u", "a", "A"]], items=[["item_id"], ["b"]])
    assert read_table("items", path).rows["item_id"].to_list() == ["b"]


def test_ids_that_have_lost_digits_are_refused(workbook, save):
    with pytest.raises(InputError, match=r"row 4, column 'item_id'.*lost digits"):
        read_table("items", workbook(items=[[], ["item_id"], [1], [1234567890123456.0]]))
    for source in (save("item_id\n9.0072E+15\n"), pl.DataFrame({"item_id": [2.0**53]}), [{"item_id": 1e18}]):
        with pytest.raises(InputError, match="lost digits"):
            read_table("items", source)


@pytest.mark.parametrize(
    "content",
    [
        'item_id,title\n1,"a, b"\n2,c\n',
        "\ufeffItem ID;TITLE\r\n1;a, b\r\n2;c",
        'Our videos, May\n\nitemId,title\n\n1,"a, b"\n,\n   \n2,c\n\n',
        "sep=|\nitem-id|title\n1|a, b\n2|c\n",
        'item_id, title\n1, "a, b"\n2, c\n',
        'item_id,title,,\n1,"a, b",,\n2,c,,,\n',
        'item_id,title\r1,"a, b"\r2,c\r',
        'item_id,title\n1,"a, b"\nitem_id,title\n2,c\n',
        ',item_id,title\n0,1,"a, b"\n1,2,c\n',
    ],
)
def test_files_as_people_save_them(save, content):
    rows = read_table("items", save(content)).rows
    assert rows.select("item_id", "title", "attributes").rows() == [("1", "a, b", None), ("2", "c", None)]


def test_a_tsv_without_quoting_keeps_its_quotes(save):
    path = save('item_id\ttitle\n1\t"Jaws" at 50\n2\t5" screen\n', "items.tsv")
    assert read_table("items", path).rows["title"].to_list() == ['"Jaws" at 50', '5" screen']


def test_an_unclosed_quote_does_not_swallow_rows(save):
    with pytest.raises(InputError, match="line 3: a quoted value"):
        read_table("items", save('item_id,title\n0,z\n1,"open\n2,b\n3,"c"\n'), SKIP)


def test_bad_rows_are_named_by_their_real_line(save):
    path = save('Title\n\nitem_id,title,duration\n1,"two\nlines",5\n\n2,b,soon\n3,c,d,4\n,e,1\n4\n5,f,6\n')
    with pytest.raises(InputError, match=r"rows.csv, line 7, column 'duration': 'soon' is not a number") as refusal:
        read_table("items", path, ReadOptions(skip_bad_rows=False))
    assert "--skip-bad-rows" in str(refusal.value)

    table = read_table("items", path, SKIP)
    assert table.rows["item_id"].to_list() == ["1", "5"]
    assert table.rejects.select("line", "column", "title").rows() == [
        (7, "duration", "b"),
        (8, None, "c"),
        (9, "item_id", "e"),
        (10, None, None),
    ]


def test_a_row_of_totals_is_pointed_out(save):
    assert "row of totals" in read_table("items", save("item_id,duration\n1,5\nTotal,5\n")).notes[0]


def test_bad_json_lines_are_set_aside(save):
    path = save(
        '{"item_id": 1}\n\n{"item_id": \n[1]\n{"item_id": [2]}\n{"item_id": "\\ud800"}\n{"itemId": 3}', "a.jsonl"
    )
    table = read_table("items", path, SKIP)
    assert table.rows["item_id"].to_list() == ["1", "3"]
    assert table.rejects["line"].to_list() == [3, 4, 5, 6]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("content", ['[\n{"item_id": 1}\n]', '{"item_id": 1}\n{"item_id": 1}', '{"item_id": 1}'])
def test_json_and_json_lines_may_have_each_others_name(save, name, content):
    assert set(read_table("items", save(content, name)).rows["item_id"]) == {"1"}


def test_json_rows_may_be_wrapped(save):
    assert read_table("items", save('{"n": 1, "data": [{"item_id": 1}]}', "a.json")).rows["item_id"].to_list() == ["1"]


def test_one_mapping_serves_every_file():
    options = ReadOptions(columns={"id": "item_id", "When": "timestamp", "debug": "ignored"})
    items = read_table("items", [{"id": "a", "when": "x", "debug": 1}], options)
    events = read_table("events", [{"id": 1, "userId": "u", "item_id": "a", "when": 1700000000}], options)
    assert items.columns == {"id": "item_id", "when": "attribute", "debug": "ignored"}
    assert events.columns == {"id": "attribute", "userId": "user_id", "item_id": "item_id", "when": "timestamp"}
    assert events.given == ("user_id", "item_id", "timestamp", "attributes")


def test_a_column_that_looks_like_ours_is_pointed_out():
    table = read_table("events", [{"user_id": 1, "item_id": 2, "created_at": "2024-01-01", "action": "dislike"}])
    assert "--column 'created_at=timestamp'" in table.notes[0]
    assert "--column 'action=event'" in table.notes[1]
    assert json.loads(table.rows["attributes"][0]) == {"action": "dislike", "created_at": "2024-01-01"}


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("video,title\n1,a\n", "a.csv", "no item_id column.*'video', 'title'.*--column"),
        ("item_id,title,title\n1,a,b\n", "a.csv", "two columns named 'title'"),
        ("item_id,Title,title\n1,a,b\n", "a.csv", "read as the same column"),
        ("item_id\né\n".encode("latin-1"), "a.csv", "line 2: not UTF-8"),
        ("", "a.csv", "is empty"),
        ("x", "a.xml", "must end in"),
        ("x", "a.parquet", "cannot be read as parquet"),
        ("x", "a.xlsx", "not a readable xlsx"),
        (gzip.compress(b"item_id\n1\n", mtime=0)[:-9], "a.csv.gz", "cannot be read"),
        ('[\n{"item_id": 1},\n]', "a.json", "line 3: not valid JSON"),
        pytest.param("[" * 100_000, "a.json", "nested too deeply", id="deep"),
    ],
)
def test_an_unusable_file_is_refused_with_its_cause(save, content, name, message):
    with pytest.raises(InputError, match=message):
        read_table("items", save(content, name))


def test_a_missing_file_and_a_mistyped_mapping_are_refused(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_table("items", tmp_path / "absent.csv")
    with pytest.raises(InputError, match="no table has a column 'titel'"):
        read_table("items", [], ReadOptions(columns={"name": "titel"}))


@pytest.mark.parametrize(
    "row",
    [
        {"item_id": "x" * (MAX_ID_BYTES + 1)},
        {"title": "x" * (MAX_TEXT_BYTES + 1)},
        {"tags": list(range(MAX_TAGS + 1))},
        {"vector": [0.5] * (MAX_VECTOR_SIZE + 1)},
        {"extra": json.loads("[" * (MAX_NESTING + 1) + "]" * (MAX_NESTING + 1))},
    ],
)
def test_values_past_a_limit_are_refused(row):
    with pytest.raises(InputError, match=r"limit|nested"):
        read_table("items", [{"item_id": "a", **row}])


def test_events_get_defaults_and_folded_names():
    rows = [{"user_id": 1, "item_id": 1, "event": name} for name in ("Long View", "LONG-VIEW", None)]
    events = read_table("events", [*rows, {"user_id": 1, "query": "cats"}]).rows
    assert events["event"].to_list() == ["long_view", "long_view", "click", "search"]
    with pytest.raises(InputError, match=r"row 2.*item_id or query"):
        read_table("events", [rows[0], {"user_id": 1}])


def test_media_is_found_beside_its_file(save, tmp_path):
    path = save("item_id,cover\n1,covers\\a.jpg\n2,https://example.com/b.jpg\n3,/c.jpg\n")
    expected = [f"{tmp_path.resolve()}/covers/a.jpg", "https://example.com/b.jpg", "/c.jpg"]
    assert read_table("items", path).rows["cover"].to_list() == expected


def test_requests_and_pairs_keep_only_their_columns():
    assert read_table("requests", pa.table({"user_id": [1], "x": [2]})).rows.rows() == [("1", None)]
    assert read_table("pairs", [{"user_id": 1, "item_id": 2, "x": 3}]).rows.rows() == [("1", "2")]


def test_bytes_are_read_only_if_they_are_text():
    assert read_table("items", pl.DataFrame({"item_id": [b"a"]})).rows["item_id"].to_list() == ["a"]
    with pytest.raises(InputError, match="'item_id' holds raw bytes"):
        read_table("items", pl.DataFrame({"item_id": [b"\xff"]}))


def test_reading_rows_imports_no_file_parser():
    code = (
        "import sys; from warmfeed.data.readers import read_table; read_table('items', [{'item_id': 1}]);"
        "assert not {'fastexcel', 'xlsxwriter', 'pyarrow.csv'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.text("0123456789-/:.,[]'\" Tpm"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=120)
@given(st.data(), st.sampled_from(["items", "events"]))
def test_any_posted_rows_are_read_or_refused(data, kind):
    keys = st.sampled_from([*SCHEMAS[kind], "*", "^a$", "line", ""])
    rows = data.draw(st.lists(st.dictionaries(keys, ANY_JSON, max_size=5), max_size=4))
    rows = [{"item_id": "a", "user_id": "u", **row} for row in rows]
    with suppress(InputError):
        table = read_table(kind, rows, SKIP)
        assert table.rows.schema == SCHEMAS[kind]
        assert table.rows.height + table.rejects.height <= len(rows)


@settings(derandomize=True, deadline=None, max_examples=120)
@given(st.text('a1,;" \n\r\t\x00é', max_size=30))
def test_any_csv_is_read_or_refused(tmp_path_factory, body):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(f"item_id,title\n{body}".encode())
    with suppress(InputError):
        assert not read_table("items", path, SKIP).rows["item_id"].has_nulls()


def test_media_can_be_left_as_given():
    given = ["./a.jpg", "..\\b.jpg", "/c.jpg", "https://example.com/d.jpg"]
    rows = [{"item_id": at, "cover": path, "video": path} for at, path in enumerate(given)]
    table = read_table("items", rows, ReadOptions(resolve_media=False))
    assert table.rows["cover"].to_list() == table.rows["video"].to_list() == given


@pytest.mark.parametrize("items", [[7.0, 8.0], [7, "8"]], ids=["typed", "mixed"])
def test_a_pandas_frame_reads_like_its_rows(items):
    times = pd.to_datetime(["2024-05-31 18:30:00+05:30", None])
    columns = {"user_id": ["u", "v"], "item_id": items, "timestamp": times, "rating": [float("nan"), 4]}
    frame = pd.DataFrame(columns).astype({"user_id": "category"}).set_index("user_id")
    expected = [
        {"user_id": "u", "item_id": "7", "timestamp": "2024-05-31T13:00:00Z"},
        {"user_id": "v", "item_id": "8", "rating": 4},
    ]
    assert read_table("events", frame).rows.equals(read_table("events", expected).rows)


def test_a_zone_that_is_a_bare_offset_is_read(tmp_path):
    frame = pd.DataFrame({"item_id": ["a"], "published_at": pd.to_datetime(["2024-05-31 18:30:00+05:30"])})
    frame.to_parquet(tmp_path / "items.parquet")
    for source in (pa.table(frame), tmp_path / "items.parquet"):
        assert read_table("items", source).rows["published_at"][0].isoformat() == "2024-05-31T13:00:00+00:00"


@pytest.mark.parametrize("separator", ["::", "\t", ",", "|"])
def test_a_file_with_no_header_is_read_by_the_places_of_its_columns(save, separator):
    rows = [("1", "Heat: a film (1995)" if separator == "::" else "std::vector", "Action"), ("2", "Up", "")]
    path = save("".join(separator.join(row) + "\n" for row in rows), "movies.dat")
    with pytest.raises(InputError, match="column1=item_id"):
        read_table("items", path)
    table = read_table("items", path, ReadOptions({"column1": "item_id", "column2": "title", "column3": "tags"}))
    assert table.rows.select("item_id", "title").rows() == [row[:2] for row in rows]


def test_columns_of_flags_become_events_and_milliseconds_become_seconds(save):
    path = save("user_id,item_id,event_id,is_like,is_hate,play_time_ms\nu,a,1,1,0,1500\nu,b,2,?,0,0\nu,c,3,0,1,\n")
    assert "'is_like=event:like'" in " ".join(read_table("events", path).notes)
    columns = {"is_like": "event:like", "is_hate": "event:Dislike", "play_time_ms": "watch_time"}
    table = read_table("events", path, ReadOptions(columns, skip_bad_rows=True))
    assert table.rows.select("item_id", "event", "event_id", "watch_time").rows() == [
        ("a", "click", "1", 1.5),
        ("a", "like", "1/like", None),
        ("c", "click", "3", None),
        ("c", "dislike", "3/dislike", None),
    ]


def test_lengths_that_look_like_milliseconds_are_pointed_out_and_can_be_mapped_so(save):
    path = save("item_id,video_duration\na,87433\nb,12916\n")
    assert "THEIRS=duration_ms" in " ".join(
        read_table("items", path, ReadOptions({"video_duration": "duration"})).notes
    )
    table = read_table("items", path, ReadOptions({"video_duration": "duration_ms"}))
    assert (table.rows["duration"].to_list(), table.notes) == (pytest.approx([87.433, 12.916]), ())
