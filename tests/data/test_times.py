import numpy as np
import pandas as pd
import pytest

from recsys.data.dataset import load_dataset
from recsys.errors import RecsysError


@pytest.fixture
def timed(load):
    """Ratings 0, 1, 2, ... with the given times, each of its own item unless they are to be one pair."""

    def timed(times, one_pair=False, **options):
        lines = [f"u;{0 if one_pair else n};{n};{time}" for n, time in enumerate(times)]
        return load("\n".join(["user;item;rating;time", *lines]), **options).ratings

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
    instants = timed(times).times.instants()
    assert instants[2] < instants[0] < instants[1]
    assert timed(times, one_pair=True).ratings.tolist() == [1]


@pytest.mark.parametrize("convert", [lambda t: t, lambda t: t.date, lambda t: t.tz_localize("Asia/Tokyo")])
def test_typed_dates(convert):
    times = convert(pd.to_datetime(["2024-01-02", "2024-02-01", "2023-12-31"]))
    frame = pd.DataFrame({"user": 1, "item": [1, 2, 3], "rating": 3, "date": times})
    assert np.argsort(load_dataset(frame).ratings.times.instants()).tolist() == [2, 0, 1]


def test_an_ambiguous_date_is_an_error_only_where_time_is_used(timed):
    times = ("01/02/2024", "02/01/2024")
    unused = timed(times)
    with pytest.raises(RecsysError, match=r"column 'time': '01/02/2024'.*--date-order"):
        unused.times.instants()
    with pytest.raises(RecsysError, match="--date-order"):
        timed(times, one_pair=True)
    assert timed(times, one_pair=True, date_order="day-first").ratings.tolist() == [0]
    assert timed(times, one_pair=True, date_order="month-first").ratings.tolist() == [1]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (("13/01/2024", "01/13/2024"), "'01/13/2024' is not a day-first date"),
        (("2024-01-01", "now"), "cannot read 'now'"),
        (("1700000000", "1700000001", "2024-01-01"), "cannot read '2024-01-01'"),
        (("1700000000", ""), "no time for 1 rating"),
    ],
)
def test_times_that_cannot_be_ordered_are_named(timed, times, message):
    with pytest.raises(RecsysError, match=message):
        timed(times).times.instants()


def test_a_pair_with_a_missing_time_goes_by_file_order(timed):
    assert timed(("2024-05-01", ""), one_pair=True).ratings.tolist() == [1]


def test_repeats_need_only_their_own_times(load):
    content = "user,item,rating,date\n1,1,5,2024-02-01\n1,1,1,2024-01-01\n2,1,3,unknown\n"
    assert load(content).ratings.ratings.tolist() == [5, 3]
