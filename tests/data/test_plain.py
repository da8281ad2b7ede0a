from datetime import datetime, timedelta, timezone
from unittest.mock import patch

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warmfeed.data import plain
from warmfeed.data.errors import InputError
from warmfeed.data.readers import ReadOptions, read_table
from warmfeed.data.schemas import SCHEMAS

WORDS = st.text("aZ7é视_-.+e# \n\x00\xa0\x1c\ufeff", max_size=4) | st.sampled_from(["1e+15", "NA", "视" * 700])
NUMBERS = st.integers(-1, 10**16) | st.floats() | st.sampled_from(["1.234", "007", "1,5", "0.0", "1:30"])
ZONES = st.none() | st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))
ISO = st.datetimes(datetime(1999, 1, 1), datetime(3001, 1, 1), timezones=ZONES).map(datetime.isoformat)
ODD_TIMES = ["2024-02-30T00:00:00Z", "2016-12-31T23:59:60Z", "2024-05-31T18:30:00.123456789Z", "2024053118"]
COLUMNS = [
    *((name, WORDS) for name in ("item_id", "event", "text", "colour")),
    *((name, NUMBERS) for name in ("value", "watch_time")),
    ("clicked", st.booleans() | st.sampled_from(["TRUE", "no", "-"])),
    ("timestamp", st.floats(1e9, 2e10)),
    ("timestamp", st.integers(10**12 - 1, 10**13)),
    ("timestamp", ISO | st.sampled_from(ODD_TIMES)),
]


def outcome(rows):
    try:
        table = read_table("events", rows, ReadOptions(skip_bad_rows=True))
    except InputError as error:
        return str(error)
    return table.rows.schema, table.rows.rows(), table.rejects.rows(), table.notes


@pytest.mark.parametrize(("name", "values"), COLUMNS, ids=[name for name, _ in COLUMNS])
@settings(derandomize=True, deadline=None, max_examples=40)
@given(data=st.data())
def test_the_short_cut_reads_what_the_full_parsers_read(name, values, data):
    cells = [data.draw(values), *data.draw(st.lists(st.none() | values, max_size=1))]
    rows = [{"user_id": "u", "item_id": "a", name: cell} for cell in cells]
    with patch.object(plain, "MAX_ROWS", 0):
        expected = outcome(rows)
    assert outcome(rows) == expected


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("event_id", "0b9c1a52-7d1e-4c53-9f0a-3f6f0e8d2c11"),
        ("event", "long_view"),
        ("text", "好看, really!"),
        ("watch_time", "12.5"),
        ("clicked", "false"),
        ("timestamp", "1717180200.25"),
        ("timestamp", "1717180200000"),
        ("timestamp", "2024-05-31T18:30:00.123Z"),
    ],
)
def test_what_programs_write_takes_the_short_cut(name, cell):
    assert plain.read_plain(name, SCHEMAS["events"][name], pl.Series([cell, None, cell])) is not None
