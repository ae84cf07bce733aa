from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.data.events import Events
from recsys.data.reader.times import Times
from recsys.data.splits import k_folds, split
from recsys.data.synthetic import synthetic
from recsys.errors import RecsysError

KINDS = ["random", "user", "time"]
fractions = st.floats(0, 0.99)
events = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 9)), min_size=2).filter(
    lambda events: len({time for _, time in events}) > 1
)


def build(events):
    users, times = zip(*events, strict=True)
    return Events.from_ids(users, list(range(len(users))), np.ones(len(users)), Times(pa.array(times)))


@pytest.fixture(scope="module")
def ratings():
    return synthetic(5000).ratings


@given(events, fractions, fractions, st.integers(0, 9))
@pytest.mark.parametrize("kind", KINDS)
def test_parts_are_sorted_disjoint_and_complete(kind, events, validation, test, seed):
    parts = split(build(events), kind, validation, test, seed)
    assert sorted([*parts.train, *parts.validation, *parts.test]) == list(range(len(events)))
    assert all((np.diff(part) > 0).all() for part in (parts.train, parts.validation, parts.test))
    assert len(parts.train)
    assert parts.test.tolist() == split(build(events), kind, 0, test, seed).test.tolist()
    assert not len(split(build(events), kind, validation, 0, seed).test)


@given(events, fractions, fractions)
def test_a_time_split_trains_on_nothing_from_the_future(events, validation, test):
    parts, times = split(build(events), "time", validation, test, 0), np.array(events)[:, 1]
    assert times[parts.train].max() < times[parts.validation].min(initial=99)
    assert times[[*parts.train, *parts.validation]].max() < times[parts.test].min(initial=99)


@given(events, fractions, fractions)
def test_a_user_split_holds_out_the_latest_and_keeps_every_user(events, validation, test):
    parts = split(build(events), "user", validation, test, 0)
    assert {events[n][0] for n in parts.train} == {user for user, _ in events}
    for user in range(6):
        times = [
            sorted(events[n][1] for n in part if events[n][0] == user)
            for part in (parts.train, parts.validation, parts.test)
        ]
        assert [*times[0], *times[1], *times[2]] == sorted(time for who, time in events if who == user)


@pytest.mark.parametrize("kind", KINDS)
def test_sizes_follow_the_fractions_and_values_play_no_part(ratings, kind):
    parts = split(ratings, kind, 0.1, 0.2, 0)
    assert (len(parts.test), len(parts.validation)) == pytest.approx((1000, 400), rel=0.05)
    other = split(replace(ratings, ratings=6 - ratings.ratings), kind, 0.1, 0.2, 0)
    assert (other.test.tolist(), other.train.tolist()) == (parts.test.tolist(), parts.train.tolist())


def test_the_seed_changes_a_random_split(ratings):
    assert (
        split(ratings, "random", 0, 0.2, 0).test.tolist() != split(ratings, "random", 0, 0.2, 1).test.tolist()
    )


@pytest.mark.parametrize("kind", ["user", "time"])
def test_splits_by_time_need_times_that_differ(ratings, kind):
    with pytest.raises(RecsysError, match="--time-column"):
        split(replace(ratings, times=None), kind, 0.1, 0.1, 0)
    with pytest.raises(RecsysError, match="all are equal"):
        split(build([(1, 5), (2, 5)]), kind, 0.1, 0.1, 0)


def test_folds_hold_out_each_row_once():
    folds = k_folds(10, 4, 0)
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(10))
    assert sorted(len(held) for _, held in folds) == [2, 2, 3, 3]
    assert all(sorted([*train, *held]) == list(range(10)) for train, held in folds)
    with pytest.raises(RecsysError, match="3 ratings into 4 folds"):
        k_folds(3, 4, 0)
