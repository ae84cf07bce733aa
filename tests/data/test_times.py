import re
import time as clock
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.data.dataset import load_dataset, read_pairs
from recsys.data.times import moment, seconds
from recsys.errors import RecsysError


@pytest.fixture
def timed(load):
    """Ratings 0, 1, 2, ... with the given times, each of its own item unless they are to be one pair."""

    def timed(times, one_pair=False, **options):
        lines = [f"u;{0 if one_pair else n};{n};{time}" for n, time in enumerate(times)]
        return load("\n".join(["user;item;rating;time", *lines]), **options)

    return timed


@pytest.mark.parametrize(
    "times",
    [
        ("1700000001", "1700000002", "1700000000"),
        ("1700000000001", "1700000000002", "1700000000000"),
        ("1700000000000000001", "1700000000000000002", "1700000000000000000"),
        ("1700000000.2", "1700000000.3", "1700000000.1"),
        ("1700000001000", "1700000002", "1700000000"),
        ("45306,5", "45307", "45306,25"),
        ("2024-01-02", "2024-02-01 08:00:00", "2023-12-31T10:00:00.5"),
        ("2024-01-01T10:00:00Z", "2024-01-01T08:00:00-05:00", "2024-01-01T11:00:00+02:00"),
        ("02/01/2024", "01/02/2024", "31/12/2023"),
        ("1/2/2024 9:00 AM", "1/2/2024 1:00 PM", "12/31/2023 2:00 PM"),
        ("02.01.00", "01.02.00", "31.12.99"),
        ("2 Jan 2024", "Feb 1, 2024", "31-Dec-2023"),
    ],
    ids=lambda times: times[0],
)
def test_every_spelling_gives_the_same_order(timed, times):
    instants = timed(times).events.times
    assert instants[2] < instants[0] < instants[1]
    assert timed(times, one_pair=True).events.ratings.tolist() == [1]


@pytest.mark.parametrize("convert", [lambda t: t, lambda t: t.date, lambda t: t.tz_localize("Asia/Tokyo")])
def test_typed_dates(convert):
    times = convert(pd.to_datetime(["2024-01-02", "2024-02-01", "2023-12-31"]))
    frame = pd.DataFrame({"user": 1, "item": [1, 2, 3], "rating": 3, "date": times})
    assert np.argsort(load_dataset(frame).events.times).tolist() == [2, 0, 1]


def test_an_ambiguous_date_is_an_error_only_where_time_is_used(timed):
    times = ("01/02/2024", "02/01/2024")
    unused = timed(times)
    assert unused.events.times is None
    assert re.search(r"column 'time': '01/02/2024'.*date_order", unused.summary())
    with pytest.raises(RecsysError, match="date_order"):
        timed(times, one_pair=True)
    assert timed(times, one_pair=True, date_order="day-first").events.ratings.tolist() == [0]
    assert timed(times, one_pair=True, date_order="month-first").events.ratings.tolist() == [1]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (("13/01/2024", "01/13/2024"), "'01/13/2024' is not a day-first date"),
        (("2024-01-01", "now"), "cannot read 'now'"),
        (("45306", "2024-01-01"), "cannot read '45306'"),
    ],
)
def test_times_that_cannot_be_ordered_are_named(timed, times, message):
    assert message in timed(times).unread_times


def test_a_pair_with_a_missing_time_goes_by_file_order(timed):
    assert timed(("2024-05-01", ""), one_pair=True).events.ratings.tolist() == [1]


def test_repeats_need_only_their_own_times(load):
    content = "user,item,rating,date\n1,1,5,2024-02-01\n1,1,1,2024-01-01\n2,1,3,unknown\n"
    assert load(content).events.ratings.tolist() == [5, 3]


NEW_YEAR = 1_704_067_200
SPELLINGS = [
    *(NEW_YEAR * unit for unit in (1, 1.0, 10**3, 1e3, 10**6, 10**9)),
    *(str(NEW_YEAR), 20240101, "2024-01-01", "2024-01-01T01:00:00+01:00", "1 Jan 2024"),
    *(date(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC), pd.Timestamp("2024"), np.datetime64("2024-01-01")),
]


@pytest.mark.parametrize("time", SPELLINGS, ids=repr)
def test_every_form_gives_the_same_seconds(time):
    assert seconds(time).tolist() == [NEW_YEAR]
    np.testing.assert_array_equal(seconds([time, None]), [NEW_YEAR, np.nan])


@pytest.mark.parametrize("time", [20240101123000, "20240101123000", 20240101123000.0, 202401011230], ids=repr)
def test_a_date_and_a_time_written_as_one_number(time):
    np.testing.assert_array_equal(seconds([time, None]), [NEW_YEAR + 12.5 * 3600, np.nan])


def test_forms_may_be_mixed():
    assert seconds(SPELLINGS).tolist() == [NEW_YEAR] * len(SPELLINGS)
    assert seconds([pd.Timestamp("2024"), NEW_YEAR]).tolist() == [NEW_YEAR] * 2
    assert seconds([NEW_YEAR, NEW_YEAR * 1000, 0]).tolist() == [NEW_YEAR, NEW_YEAR, 0]


@pytest.mark.parametrize("order", [[-3, 0, 7], [5, 9 * 10**10, 2 * 10**11], [10**18 + n for n in range(999)]])
def test_a_mere_order_is_kept(order):
    assert (np.diff(seconds(order)) > 0).all()


@pytest.mark.parametrize("time", ["soon", True, float("inf"), 10**30, {"a": 1}])
def test_what_is_no_time_is_refused(time):
    with pytest.raises(RecsysError, match="time"):
        seconds([time])


def test_dates_as_a_spreadsheet_counts_them(load):
    assert load("user,item,date\n1,1,45292\n1,2,45292.5\n").events.times.tolist() == [
        NEW_YEAR,
        NEW_YEAR + 43_200,
    ]


@pytest.mark.parametrize(
    "time",
    [
        "2023-12-31 16:00:00 GMT-0800",
        "2024-01-01 02:00:00 UTC+02:00",
        "2024-01-01T05:30:00GMT+5:30",
        "Jan 1, 2024 2:00 AM GMT+2",
        "Sun Dec 31 2023 16:00:00 GMT-0800 (Pacific Standard Time)",
        "Mon Jan 01 2024 01:00:00 GMT+0100 (GMT+01:00)",
        "2024-01-01 00:00:00 +0000 UTC",
        "2023-12-31 21:00:00 -0300 -03",
        "2024-01-01 01:00:00.000000000 +0100 CET m=+0.000012",
        "2024-01-01T01:00+01:00[Europe/Paris]",
        "Mon Jan 01 01:00:00 +0100 2024",
        "Mon, 01 Jan 2024 00:00:00 GMT",
        "2024-01-01 00:00:00.000000 UTC",
        "2024-01-01T02:00:00 02:00",
    ],
)
def test_offsets_keep_their_sign_and_the_name_of_a_zone_is_passed_over(time):
    assert moment(time) == NEW_YEAR


@pytest.mark.parametrize("day", [45292, 20240101])
def test_a_zero_among_dates_is_no_date(load, day):
    events = load(f"user,item,date\n1,1,{day}\n1,2,0\n").events
    np.testing.assert_array_equal(events.times, [NEW_YEAR, np.nan])


zones = st.none() | st.integers(-56, 56).map(lambda quarters: timezone(timedelta(minutes=15 * quarters)))
instants = st.datetimes(datetime(1800, 1, 1), datetime(2300, 1, 1), timezones=zones)
magnitudes = st.builds(lambda digits, power: digits * 10**power, st.floats(-1, 10), st.integers(0, 19))


@settings(max_examples=400)
@given(
    st.one_of(
        magnitudes,
        magnitudes.map(int),
        instants,
        instants.map(datetime.isoformat),
        instants.map(str),
        st.from_regex(
            r"20[0-9]{2}-[01][0-9]-[0-3][0-9](T[0-2][0-9]:[0-6]0(:[0-6]0(\.[0-9]{9})?)?Z?)?", fullmatch=True
        ),
        st.sampled_from([*SPELLINGS, True, None, "", "NA", "soon", float("nan"), float("inf"), 202401011230]),
    )
)
def test_one_value_is_read_as_in_a_column(value):
    try:
        expected = seconds([value])[0]
    except RecsysError:
        expected = np.nan
    if np.isnan(expected):
        with pytest.raises(RecsysError, match="time"):
            moment(value)
    else:
        assert moment(value) == expected


def test_a_time_far_ahead_is_no_time_and_a_small_lead_is_now(write):
    now = int(clock.time())
    path = write(f"user,item,time\n1,1,{now - 5}\n\n1,2,{now + 3600}\n2,3,{2 * now}\n2,4,{now + 90_000}\n")
    dataset = load_dataset(path)
    np.testing.assert_allclose(dataset.events.times, [now - 5, now, np.nan, np.nan], rtol=0, atol=4)
    assert dataset.future.startswith(f"{path}, line 5: the time '{2 * now}' of user '2' and item '3'")
    assert dataset.future.endswith("(2 such rows)")
    assert dataset.future in dataset.summary()
    assert dataset.unread_times is None
    assert "user '2' and item '3'" in load_dataset([path, path]).future
    assert read_pairs(path)[2][2] == 2 * now


def test_a_rating_dated_in_the_future_can_be_corrected(timed):
    assert timed(("2099-01-01", "2024-01-01"), one_pair=True).events.ratings.tolist() == [1]
