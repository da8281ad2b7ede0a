from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warmfeed.data.errors import InputError
from warmfeed.data.readers import ReadOptions, read_table
from warmfeed.data.schemas import SCHEMAS

EVENING = datetime(2024, 5, 31, 18, 30, tzinfo=UTC)
MIDNIGHT = datetime(2024, 5, 31, tzinfo=UTC)


def read(column, *cells, **options):
    kind = "events" if column in SCHEMAS["events"] else "items"
    rows = [{"user_id": "u", "item_id": at, column: cell} for at, cell in enumerate(cells)]
    return read_table(kind, rows, ReadOptions(**options)).rows[column].to_list()


@pytest.mark.parametrize(
    "cell",
    [
        1717180200,
        1717180200.0,
        "1717180200000",
        1717180200000000,
        1717180200000000000,
        "2024-06-01T00:00:00+05:30",
        "2024-05-31 18:30:00 UTC",
        "2024-05-31 18:30:00+00",
        "2024-05-31T18:30Z",
        "2024/5/31 18:30",
        "31.05.2024 18:30:00",
        "5/31/2024 6:30 PM",
        "Fri, 31 May 2024 14:30:00 -0400",
        "Fri May 31 18:30:00 +0000 2024",
        "May 31st, 2024 at 6:30pm",
        "2024年5月31日 18:30",
        "20240531183000",
        "20240531T183000Z",
        datetime(2024, 5, 31, 20, 30, tzinfo=timezone(timedelta(hours=2))),
    ],
)
def test_one_instant_in_any_spelling_is_one_value(cell):
    assert read("timestamp", cell, "2024-05-31T18:30:00Z", None) == [EVENING, EVENING, None]


@pytest.mark.parametrize("cell", ["2024-05-31", 20240531, "31-May-24", "31 May 2024", "5/31/24", date(2024, 5, 31)])
def test_a_date_is_its_midnight(cell):
    assert read("published_at", cell) == [MIDNIGHT]


@pytest.mark.parametrize(
    "cell", ["2024-02-30", "2024-05-31 25:00", "2024-05-31 18:30 IST", "yesterday", "0000-00-00", "1.71718E+12", True]
)
def test_what_is_not_surely_a_time_is_refused(cell):
    with pytest.raises(InputError, match="row 1, column 'timestamp'"):
        read("timestamp", cell)


@pytest.mark.parametrize("cell", [0, 1995, 45443.77])
def test_a_year_or_day_number_is_not_read_as_1970(cell):
    with pytest.raises(InputError, match="too small for epoch seconds"):
        read("expires_at", cell)


def test_dates_that_fit_both_orders_need_the_option():
    with pytest.raises(InputError, match=r"column 'timestamp'.*--date-order"):
        read("timestamp", "01/02/2024", "03/04/2024", skip_bad_rows=True)
    assert read("timestamp", "01/02/2024", date_order="day-first")[0].month == 2
    assert read("timestamp", "01/02/2024", date_order="month-first")[0].month == 1


def test_one_late_day_settles_the_column():
    assert [time.month for time in read("timestamp", "01/02/2024", "13/02/2024")] == [2, 2]
    with pytest.raises(InputError, match="day-first but"):
        read("timestamp", "13/02/2024", "02/13/2024")
    with pytest.raises(InputError, match="year-first"):
        read("timestamp", "24-05-13")


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.datetimes(datetime(1980, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC)), st.integers(-48, 56))
def test_times_keep_their_microseconds(instant, quarters):
    local = instant.astimezone(timezone(timedelta(minutes=15 * quarters)))
    epoch = f"{int(instant.replace(microsecond=0).timestamp())}.{instant.microsecond:06}"
    spellings = [local.isoformat(), local.strftime("%d %B %Y %I:%M:%S.%f %p %z"), epoch]
    assert read("timestamp", *spellings) == [instant] * 3


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,5", "1,234", "1.234", "2.000,25"], [1.5, 1.234, 1234, 2000.25]),
        (["1.5", "1,234", "1.234", "1,23,456"], [1.5, 1234, 1.234, 123456]),
        (["1 234,5", "−2", "n/a", "", "１２"], [1234.5, -2, None, None, 12]),
        ([1, 2.5, "1e3", Decimal("0.25"), np.float32(0.5), float("nan")], [1, 2.5, 1000, 0.25, 0.5, None]),
    ],
)
def test_numbers_follow_their_columns_convention(cells, numbers):
    assert read("value", *cells) == numbers


@pytest.mark.parametrize("cell", ["1,234", "inf", "1e999", "1,2,3", "4 stars", [1]])
def test_what_is_not_surely_a_number_is_refused(cell):
    with pytest.raises(InputError, match="row 1, column 'value'"):
        read("value", cell)


def test_lengths_of_time():
    cells = ["3:25", "1:00:05", "PT3M25S", "1h 2m", "90 sec", "12,5", timedelta(minutes=1)]
    assert read("duration", *cells) == [205, 3605, 205, 3720, 90, 12.5, 60]
    with pytest.raises(InputError, match="not a length of time"):
        read("duration", -1)


def test_flags():
    assert read("clicked", "Yes", 0, True, "FALSE", "") == [True, False, True, False, None]
    with pytest.raises(InputError, match="not true or false"):
        read("clicked", "maybe")


@pytest.mark.parametrize(
    ("cell", "tags"),
    [
        ("a|b c| a", ["a", "b c"]),
        ("a, b;c，d", ["a", "b", "c", "d"]),
        ("Food, Drink|Travel", ["Food, Drink", "Travel"]),
        ('["a,b", 7]', ["a,b", "7"]),
        ("['a', \"it's\"]", ["a", "it's"]),
        ("['a' 'b']", ["a", "b"]),
        ('{a,"b, c"}', ["a", "b, c"]),
        ("#a #b", ["#a", "#b"]),
        ("[Live] music", ["[Live] music"]),
        (["x|y", None, ""], ["x|y"]),
        ("[]", None),
        (7, ["7"]),
    ],
)
def test_tags_in_any_spelling(cell, tags):
    assert read("tags", cell) == [tags]


@pytest.mark.parametrize("cell", [[["a"]], [{"name": "a"}], {"name": "a"}, '["a", '])
def test_tags_must_be_a_flat_list(cell):
    with pytest.raises(InputError, match="flat list"):
        read("tags", cell)


def test_vectors_in_any_spelling():
    cells = [[0.5, -1], "[0.5, -1]", "[ 0.5 -1. ]", "0,5;-1", np.array([0.5, -1])]
    assert read("vector", *cells, None) == [*[[0.5, -1]] * 5, None]


@pytest.mark.parametrize("cell", [[1, 2, 3], [1, None], [1, 1e300], "[0.1 ... 0.2]"])
def test_vectors_are_finite_and_of_one_size(cell):
    with pytest.raises(InputError, match="row 3, column 'vector'"):
        read("vector", [1, 2], [3, 4], cell)


def test_typed_frames_keep_their_meaning():
    frame = pl.DataFrame(
        {
            "item_id": pl.Series([7.0]),
            "tags": [[1, 2]],
            "category": pl.Series(["a/b"], dtype=pl.Categorical),
            "published_at": pl.Series([EVENING]).dt.convert_time_zone("Asia/Kolkata").dt.cast_time_unit("ns"),
            "expires_at": [date(2024, 5, 31)],
            "duration": [timedelta(seconds=1.5)],
            "vector": pl.Series([[1, 2]], dtype=pl.Array(pl.Float64, 2)),
            "hidden": [1],
        }
    )
    row = read_table("items", frame).rows.select(frame.columns).row(0)
    assert row == ("7", ["1", "2"], "a/b", EVENING, MIDNIGHT, 1.5, [1, 2], True)
