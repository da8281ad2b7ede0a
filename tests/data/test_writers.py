import zipfile
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from warmfeed.data.errors import InputError
from warmfeed.data.readers import ReadOptions, read_table
from warmfeed.data.writers import check_output, write_table
from warmfeed.store.database import Store

EXTENSIONS = ["csv", "tsv", "jsonl", "json", "parquet", "xlsx", "tsv.gz"]
AWKWARD = ["=1+1", "'=1", "-5", "-x", "@a", "007", "NA", 'a "b", c', "a\r\nb", "a\tb", "_x000D_", "true", "[x]", "a|b"]
AWKWARD += ["<r>x</r>", "Total", "a\x01b", 'x, "y"', "\ufeffx"]

TEXT = st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8", exclude_characters="\x00"), max_size=6)
NUMBER = st.floats(allow_nan=False, allow_infinity=False)
TIME = st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC))
FURTHER = {"=odd, name": TEXT | NUMBER, "*": st.lists(TEXT, max_size=2), "attributes": TEXT}
ROWS = {
    "items": st.fixed_dictionaries(
        {"item_id": TEXT},
        optional={
            "title": TEXT,
            "tags": st.lists(TEXT, max_size=3),
            "published_at": TIME,
            "duration": NUMBER.map(abs),
            "cover": TEXT,
            "vector": st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=2, max_size=2),
            "hidden": st.booleans(),
            **FURTHER,
        },
    ),
    "events": st.fixed_dictionaries(
        {"user_id": TEXT, "item_id": TEXT},
        optional={"timestamp": TIME, "event": TEXT, "value": NUMBER, "clicked": st.booleans(), "event_id": TEXT}
        | FURTHER,
    ),
    "users": st.fixed_dictionaries({"user_id": TEXT}, optional={"interests": st.lists(TEXT, max_size=2), **FURTHER}),
    "graph": st.fixed_dictionaries({"head": TEXT, "relation": TEXT, "tail": TEXT}),
}
TABLES = st.one_of(st.tuples(st.just(kind), st.lists(rows, max_size=5)) for kind, rows in ROWS.items())


@settings(derandomize=True, deadline=None, max_examples=25)
@given(TABLES)
@example(("items", [{"item_id": text, "title": text, "tags": [text], "note": text} for text in AWKWARD]))
@example(("events", [{"user_id": "u", "item_id": "a", "value": 0.1 + 0.2, "timestamp": 1717180200.000001}] * 3))
def test_an_export_imports_back_unchanged_in_every_format(tmp_path_factory, table):
    kind, rows = table
    folder = tmp_path_factory.mktemp("round")
    store = Store(f"sqlite:///{folder}/store.db")
    store.add([read_table(kind, rows * 2, ReadOptions(skip_bad_rows=True))])
    exported = store.export(kind)
    expected = read_table(kind, exported).rows
    for extension in EXTENSIONS:
        write_table(exported, folder / f"out.{extension}")
        again = read_table(kind, folder / f"out.{extension}")
        assert_frame_equal(again.rows, expected, check_exact=True)
        (added,) = store.add([again])
        assert (added.read, added.new, added.changed) == (exported.height, 0, 0), extension
    store.close()


def test_no_text_becomes_a_formula(tmp_path):
    frame = pl.DataFrame({"=name": ["=1+1", "+x", "-x", "@x", "-5", "{=1}"], "score": [-1.5] * 6})
    write_table(frame, tmp_path / "out.csv")
    write_table(frame, tmp_path / "out.xlsx")
    cells = [line.split(",")[0] for line in (tmp_path / "out.csv").read_text().splitlines()]
    assert cells == ["'=name", "'=1+1", "'+x", "'-x", "'@x", "-5", "{=1}"]
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        assert b"<f" not in book.read("xl/worksheets/sheet1.xml")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out.xlsx").write_text("old")
    with pytest.raises(InputError, match="32,767 characters"):
        write_table(pl.DataFrame({"title": ["x" * 40_000]}), tmp_path / "out.xlsx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("name", "cause"), [("a.txt", "must end"), ("a.xlsx.gz", "must end"), ("no/a.csv", "folder")])
def test_an_unwritable_path_is_refused_beforehand(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        check_output(tmp_path / name)
