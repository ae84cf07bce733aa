"""Every event is kept once, and is read once."""

import shutil
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.data.events import Events
from recsys.errors import RecsysError
from recsys.store import RatingStore, database
from recsys.store.erasures import digests

DAY = 86_400
EVENT = st.tuples(
    st.sampled_from("uv"),
    st.sampled_from("ab"),
    st.sampled_from([None, 1, 4.3]),
    st.sampled_from([None, 10, 20]),
    st.sampled_from([1, 2.1]),
    st.sampled_from([None, "view"]),
)
WRITE = st.lists(EVENT, min_size=1, max_size=4)


def test_every_event_is_kept_with_its_kind_and_session(store, events, rows):
    view = ("u", "a", None, 10, 1, "view", "first")
    written = events(
        ("v", "b", 3, 30), view, view, ("u", "a", None, 10, 2.5, "buy", "second"), ("v", "b", 5, 20)
    )
    store.put_events(written)
    assert rows(store.read()) == rows(written)


@pytest.mark.parametrize(("field", "value"), list(enumerate(["v", "b", 4, 11, 2, "buy", "second"])))
def test_an_event_that_differs_in_one_field_is_no_retry(store, events, field, value):
    first = ["u", "a", None, 10, 1, "view", "first"]
    store.put_events(events(first))
    store.put_events(events([*first[:field], value, *first[field + 1 :]], first))
    assert len(store.read()) == 2


def test_only_an_event_without_a_time_is_new_again_after_a_day(store, events, clock):
    counts = []
    for wait in 5, DAY - 1, 2, 2:
        clock.now += wait
        store.put_events(events(("u", "dated", None, 10), ("u", "undated")))
        counts.append(len(store.read()))
    assert counts == [2, 2, 3, 3]


def test_the_last_rating_written_counts_and_a_retry_changes_nothing(store, events, rows):
    @settings(max_examples=8)
    @given(st.lists(st.lists(st.sampled_from([3, 5]), min_size=1, max_size=3), min_size=2, max_size=2))
    def check(writes):
        store.delete("u")
        for ratings in writes:
            write = events(*[("u", "a", rating) for rating in ratings])
            store.put_events(write)
            once = store.read()
            store.put_events(write)
            assert rows(store.read()) == rows(once)
            assert once.with_latest_ratings().ratings.tolist() == ratings[-1:]

    check()
    for rating in 5, 3, 5:
        store.put({("v", "a"): rating})
    assert [row[2] for row in rows(store.read()) if row[0] == "v"] == [5, 3, 5]


def test_events_without_a_time_get_the_present_in_their_order(store, events, clock):
    clock.now += 5
    store.put_events(events(("v", "b"), ("u", "a", 3), ("u", "a")))
    assert np.round((store.read().times - clock.now) * 1e6).tolist() == [0, 1, 2]


def test_a_small_lead_is_stored_as_now_and_a_large_one_is_refused(store, events, clock):
    clock.now += 5
    early, written_at = events(("u", "a", None, clock.now + DAY - 1)), clock.now
    for _ in range(2):
        store.put_events(early)
        clock.now += 2 * DAY
    with pytest.raises(RecsysError, match="a day ahead"):
        store.put_events(events(("u", "b"), ("u", "c", 3, clock.now + DAY + 1)))
    assert store.read().times.tolist() == [written_at]


@pytest.mark.parametrize("rating", [np.nan, 3])
def test_many_events_on_one_pair_are_not_quadratic(store, url, sql, rating):
    store.put({("u", "a"): 1})
    sql(url, "ANALYZE")  # The planner now takes the tables for tiny.
    many = Events.from_ids(["u"] * 20_000, ["a"] * 20_000, [rating] * 20_000)
    started = time.monotonic()
    store.put_events(many)
    store.put_events(many)
    assert time.monotonic() - started < 10
    assert len(store.read()) == 20_001


def test_revisions_are_times_that_only_rise(store, clock):
    clock.now += 5
    start = clock.now * 10**6
    for item, step in enumerate([0, -60, 61, 0]):
        store.put({("u", item): 1})
        clock.now += step
    changes = store.changes()
    assert (changes.revisions - start).tolist() == [0, 1, 2, 10**6]
    assert changes.cursor.revision == changes.revisions[-1]
    assert changes.erasures.key not in changes.cursor.store


def test_a_reader_starts_over_after_a_restore_or_on_another_store(tmp_path):
    store, other = RatingStore(tmp_path / "live.db"), RatingStore(tmp_path / "other.db")
    store.create()
    other.create()
    shutil.copy(tmp_path / "live.db", tmp_path / "backup.db")
    store.put({("u", "lost"): 1})
    cursor = store.changes().cursor
    shutil.copy(tmp_path / "backup.db", tmp_path / "live.db")
    store.put({("u", "new"): 1})
    assert store.changes(cursor).complete
    assert store.changes(cursor).revisions[0] > cursor.revision
    assert store.changes(cursor._replace(revision=store.changes().cursor.revision)) is None
    assert store.changes(other.changes().cursor._replace(revision=store.changes().cursor.revision)).complete


def test_a_follower_ends_with_what_a_fresh_reader_has(store, events, rows):
    users, items = st.sampled_from("uv"), st.sampled_from([None, "a", "b"])
    step = st.one_of(
        st.tuples(st.just(store.put_events), WRITE.map(lambda write: events(*write))),
        st.tuples(st.just(store.delete), users, items),
        st.tuples(st.just(store.forget), users),
    )
    log, cursors = [], [store.changes().cursor]

    @settings(max_examples=15)
    @given(st.lists(step, min_size=1, max_size=4))
    def check(steps):
        for write, *arguments in steps:
            write(*arguments)
        changes = store.changes(cursors[-1])
        assert not changes.complete
        cursors.append(changes.cursor)
        digest = dict(zip("uvab", digests(changes.erasures.key, "uvab").tolist(), strict=True))
        log[:] = [
            (user, item, *rest)
            for user, item, *rest in log
            if digest[user] not in changes.erasures.by_digest
            and not {(user, None), (user, digest[item])} & set(changes.deletions)
        ]
        log.extend(rows(changes.events))
        assert log == rows(store.read())

    check()


@pytest.mark.parametrize("held", [0, 100])
@pytest.mark.parametrize("meanwhile", ["put", "delete", "forget"])
@pytest.mark.parametrize("moment", ["__enter__", "__exit__"])
def test_a_complete_read_is_exact_whatever_is_written_during_it(
    store, monkeypatch, rows, held, meanwhile, moment
):
    store.put({("uv"[item % 2], item): 1 for item in range(held)})
    original = getattr(database.ThreadPoolExecutor, moment)

    def interrupted(*arguments):
        store.put({("u", "new"): 2, ("w", "new"): 3})
        if meanwhile != "put":
            getattr(store, meanwhile)("u")
        return original(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(
            database,
            "ThreadPoolExecutor",
            type("Pool", (database.ThreadPoolExecutor,), {moment: interrupted}),
        )
        found = store.changes()
    assert store.changes(found.cursor) is None
    assert rows(found.events) == rows(store.read())
