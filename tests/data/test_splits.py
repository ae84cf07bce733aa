from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.data.events import Events
from recsys.data.splits import Split, k_folds, split
from recsys.data.synthetic import synthetic
from recsys.errors import RecsysError

KINDS = ["random", "user", "time"]
fractions = st.floats(0, 0.99)
events = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 9)), min_size=2).filter(
    lambda events: len({time for _, time in events}) > 1
)


def build(events):
    users, times = zip(*events, strict=True)
    return Events.from_ids(users, list(range(len(users))), np.ones(len(users)), times)


def positions(*arguments):
    return Split(*map(np.flatnonzero, vars(split(*arguments)).values()))


@pytest.fixture(scope="module")
def ratings():
    return synthetic(5000).events


@given(events, fractions, fractions, st.integers(0, 9))
@pytest.mark.parametrize("kind", [*KINDS, "last"])
def test_parts_are_disjoint_and_complete(kind, events, validation, test, seed):
    parts = positions(build(events), kind, validation, test, seed)
    assert sorted([*parts.train, *parts.validation, *parts.test]) == list(range(len(events)))
    assert len(parts.train)
    assert parts.test.tolist() == positions(build(events), kind, 0, test, seed).test.tolist()
    assert not len(positions(build(events), kind, validation, 0, seed).test)


@given(events, fractions, fractions)
def test_a_time_split_trains_on_nothing_from_the_future(events, validation, test):
    parts, times = positions(build(events), "time", validation, test, 0), np.array(events)[:, 1]
    assert times[parts.train].max() < times[parts.validation].min(initial=99)
    assert times[[*parts.train, *parts.validation]].max() < times[parts.test].min(initial=99)


@given(events, fractions, fractions)
def test_a_user_split_holds_out_the_latest_and_keeps_every_user(events, validation, test):
    parts = positions(build(events), "user", validation, test, 0)
    assert {events[n][0] for n in parts.train} == {user for user, _ in events}
    for user in range(6):
        times = [
            sorted(events[n][1] for n in part if events[n][0] == user)
            for part in (parts.train, parts.validation, parts.test)
        ]
        assert [*times[0], *times[1], *times[2]] == sorted(time for who, time in events if who == user)


@pytest.mark.parametrize("kind", KINDS)
def test_sizes_follow_the_fractions_and_values_play_no_part(ratings, kind):
    parts = positions(ratings, kind, 0.1, 0.2, 0)
    assert (len(parts.test), len(parts.validation)) == pytest.approx((1000, 400), rel=0.12)
    other = positions(replace(ratings, ratings=6 - ratings.ratings), kind, 0.1, 0.2, 0)
    assert (other.test.tolist(), other.train.tolist()) == (parts.test.tolist(), parts.train.tolist())


def test_the_seed_changes_a_random_positions(ratings):
    assert (
        positions(ratings, "random", 0, 0.2, 0).test.tolist()
        != positions(ratings, "random", 0, 0.2, 1).test.tolist()
    )


@pytest.mark.parametrize("kind", ["random", "user"])
def test_a_row_keeps_its_side_among_fewer_users_and_in_another_order(ratings, kind):
    whole = split(ratings, kind, 0.1, 0.2, 3)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(ratings.user_rows % 3 == 1))
    part = split(ratings.take(rows).compact(), kind, 0.1, 0.2, 3)
    assert (part.test == whole.test[rows]).all()
    assert (part.validation == whole.validation[rows]).all()


def test_a_pair_keeps_its_side_as_the_data_grows(ratings):
    early, whole = (split(ratings.take(np.arange(n)).compact(), "random", 0.1, 0.1, 0) for n in (900, 5000))
    assert (early.test == whole.test[:900]).all()
    assert (early.validation == whole.validation[:900]).all()


def test_every_release_draws_the_same_pairs():
    """Or the first training after an upgrade could not be compared with the version before it."""
    pairs = Events.from_ids(["ann", "é", "7"] * 10, list(range(30)))
    assert positions(pairs, "random", 0, 0.2, 0).test.tolist() == [3, 6, 14, 19, 22]


def test_no_user_or_item_is_held_out_more_than_by_chance():
    users, items = np.indices((300, 300)).reshape(2, -1)
    held = split(Events.from_ids(users, items), "random", 0, 0.1, 0).test.reshape(300, 300)
    for shares in (held.mean(0), held.mean(1)):
        assert shares.std() == pytest.approx((0.1 * 0.9 / 300) ** 0.5, rel=0.15)
    assert (held & held.T).mean() == pytest.approx(0.01, rel=0.2)


@pytest.mark.parametrize("kind", ["user", "time"])
def test_an_event_without_a_time_counts_as_the_oldest(kind):
    parts = positions(build([(1, 7), (1, None), (1, 5), (1, None)]), kind, 0, 0.5, 0)
    assert parts.test.tolist() == [0, 2]


@pytest.mark.parametrize("kind", ["user", "time"])
def test_splits_by_time_need_times_that_differ(ratings, kind):
    with pytest.raises(RecsysError, match="time_column"):
        positions(replace(ratings, times=None), kind, 0.1, 0.1, 0)
    with pytest.raises(RecsysError, match="all are equal"):
        positions(build([(1, 5), (2, 5)]), kind, 0.1, 0.1, 0)


def test_folds_hold_out_each_row_once():
    folds = k_folds(10, 4, 0)
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(10))
    assert sorted(len(held) for _, held in folds) == [2, 2, 3, 3]
    assert all(sorted([*train, *held]) == list(range(10)) for train, held in folds)
    with pytest.raises(RecsysError, match="3 rows into 4 folds"):
        k_folds(3, 4, 0)


def test_leave_one_out_takes_the_last_event_then_the_one_before_and_keeps_the_first():
    parts = positions(build([(1, 9), (1, 2), (1, 5), (1, 7), (2, 3), (2, 1), (3, 4)]), "last", 0.1, 0.1, 0)
    assert (parts.test.tolist(), parts.validation.tolist()) == ([0, 4], [3])


@pytest.mark.parametrize(
    ("kind", "sessions", "held"), [("user", None, 3), ("last", list("abccc"), 3), ("last", None, 1)]
)
def test_an_order_is_held_out_whole_unless_one_event_is_to_be_left_out(kind, sessions, held):
    clicks = Events.from_ids([1] * 5, list(range(5)), times=[1, 2, 3, 3, 3], session_ids=sessions)
    test = positions(clicks, kind, 0, 0.2, 0).test
    assert (len(test), test.min() >= 2) == (held, True)
