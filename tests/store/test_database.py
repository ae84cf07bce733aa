import math
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.errors import RecsysError
from recsys.store import RatingStore, StoreError, writing


def test_a_pair_holds_its_last_rating_and_ids_stay_text(store, contents):
    odd = "007'); DROP TABLE recsys_events; -- %s :x {y}, \"\\\n é😀"
    store.put({("1", "a"): 1.0, (odd, "007"): 0.5, ("NULL", odd): 2})
    store.put({(1, "a"): 4.5})
    ratings = {pair: rating for pair, (rating, *_) in contents(store.read()).items()}
    assert ratings == {(odd, "007"): 0.5, ("1", "a"): 4.5, ("NULL", odd): 2}
    assert store.delete("NULL", odd) == 1


def test_an_empty_store_reads_as_empty(store):
    store.put({})
    assert (len(store.read()), store.items(), len(store.erasures())) == (0, [], 0)


def test_an_event_has_the_clients_time_or_else_the_servers(store, events, contents):
    before = time.time()
    store.put_events(events(("u", "a", 4, 1_700_000_000.123456), ("u", "b", None, None, 2.5)))
    held = contents(store.read())
    assert held["u", "a"] == (4, 1_700_000_000.123456, 1)
    assert held["u", "b"] == (None, pytest.approx(before, abs=time.time() - before), 2.5)


@pytest.mark.parametrize(
    ("first", "second", "held"),
    [
        ((3, 10), (5, 20), (5, 20, 1)),
        ((3, 10), (5, 10), (5, 10, 1)),
        ((3, 20), (5, 10), (3, 20, 1)),
        ((3, 10), (3, None), (3, 10, 1)),
        ((3, 10), (None, 20, 7), (3, 10, 1)),
        ((None, 20, 7), (3, 10), (3, 10, 7)),
        ((None, 10, 2), (None, 20, 3), (None, 20, 5)),
        ((None, 20, 3), (None, 10, 2), (None, 20, 3)),
        ((None, 10, 2), (None, None, 3), (None, 10, 3)),
    ],
)
def test_what_a_second_event_does_to_a_pair(store, events, contents, first, second, held):
    for values in first, second:
        store.put_events(events(("u", "a", *values)))
    assert contents(store.read()) == {("u", "a"): held}


def test_sending_a_request_again_changes_nothing(store, events, contents):
    ratings, times = st.sampled_from([None, 1, 4.3]), st.sampled_from([None, 10, 20, 4e9])
    event = st.tuples(st.just("u"), st.sampled_from("ab"), ratings, times, st.sampled_from([1, 2.1]))

    @given(st.lists(st.lists(event, min_size=1, max_size=3), min_size=1, max_size=3))
    def send_each_twice(requests):
        store.delete("u")
        for request in requests:
            store.put_events(events(*request))
            once = contents(store.read())
            store.put_events(events(*request))
            assert contents(store.read()) == once

    send_each_twice()


@pytest.mark.parametrize("rating", [math.nan, math.inf, 1e300, None, "good"])
def test_a_rating_that_is_not_finite_is_refused_with_the_rest(store, rating):
    with pytest.raises(RecsysError, match="finite"):
        store.put({("alice", "a"): 1.0, ("alice", "b"): rating})
    assert len(store.read()) == 0


@pytest.mark.parametrize(
    "event", [("u", "a", math.inf), ("u", "a", 1, 1, -1), ("u", "a", 1, 1, math.inf), (" ", "a")]
)
def test_an_impossible_event_is_refused(store, events, event):
    with pytest.raises(RecsysError, match="must"):
        store.put_events(events(event))


def test_fields_that_are_left_out_of_an_item_stay(store):
    store.put_items([{"item_id": 1, "title": "Café 😀", "tags": ["a"], "features": {"year": 1999}}])
    store.put_items([{"item_id": "1", "available": False}, {"item_id": "2"}, {"item_id": 1.0, "tags": []}])
    first = {"item_id": "1", "title": "Café 😀", "tags": [], "features": {"year": 1999}, "available": False}
    assert store.items() == [first, {"item_id": "2"}]


@pytest.mark.parametrize(
    "fields", [{"titel": "x"}, {"tags": "drama"}, {"features": {"year": math.inf}}, {"item_id": None}]
)
def test_a_malformed_item_is_refused_with_the_rest(store, fields):
    with pytest.raises(RecsysError):
        store.put_items([{"item_id": "1"}, {"item_id": "2", **fields}])
    assert store.items() == []


def test_deleting_one_rating_or_all_of_a_user_is_no_erasure(store, contents):
    store.put({("1", "a"): 1, ("1", "b"): 2, ("1", "c"): 3, ("2", "a"): 4})
    assert [store.delete("1", "a"), store.delete("1"), store.delete("nobody")] == [1, 2, 0]
    assert list(contents(store.read())) == [("2", "a")]
    assert store.read().users.ids.to_pylist() == ["2"]
    assert len(store.erasures()) == 0


def test_changes_hold_only_what_is_new_however_long_the_history(store, contents):
    store.put({("u", item): 3 for item in range(1000)})
    cursor = store.changes().cursor
    assert store.changes(cursor) is None
    store.put({("u", "new"): 5})
    assert list(contents(store.changes(cursor).events)) == [("u", "new")]


def test_a_reader_that_is_far_behind_is_given_everything(store, monkeypatch):
    monkeypatch.setattr(writing, "KEPT_REVISIONS", 2)
    cursor = store.changes().cursor
    store.put({("u", "a"): 1})
    assert not store.changes(cursor).complete
    store.put({("u", "b"): 1})
    assert store.changes(cursor).complete


def test_a_reader_misses_nothing_when_a_later_write_is_quicker(store, url, contents):
    """With a sequence, the small writes would commit first, and the reader would pass the large one."""

    def write(user, count):
        with closing(RatingStore(url)) as writer:
            for turn in range(3 if count > 1 else 20):
                writer.put({(f"{user}{turn}", str(item)): 3.0 for item in range(count)})

    copy, cursor = {}, None
    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write, *job) for job in [("large", 1000), ("small", 1), ("tiny", 1)]]
        finished = False
        while not finished:
            finished = all(writer.done() for writer in writers)
            if changes := store.changes(cursor):
                copy.update(contents(changes.events))
                cursor = changes.cursor
    assert [writer.exception() for writer in writers] == [None] * 3
    assert len(copy) == 3040


def test_replicas_may_create_the_store_at_once(url):
    def create(user):
        with closing(RatingStore(url)) as store:
            store.create()
            store.put({(user, "a"): 1.0})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, "1234"))
    with closing(RatingStore(url)) as store:
        assert len(store.read()) == 4


def test_a_newer_format_is_neither_read_nor_written(store, url, sql):
    sql(url, "UPDATE recsys_store SET format_version = 99")
    for use in store.create, store.changes, store.read, lambda: store.put({("1", "a"): 2.0}):
        with pytest.raises(StoreError, match="has format 99"):
            use()


def test_reading_a_missing_store_creates_nothing(url):
    with (
        closing(RatingStore(url)) as store,
        pytest.raises(StoreError, match=r"not exist|holds no ratings store"),
    ):
        store.read()
    assert not Path(url).exists()


def test_a_deleted_rating_leaves_no_trace_in_the_file(tmp_path):
    store = RatingStore(str(tmp_path / "100% odd?name.db"))
    store.create()
    store.put({("1", "embarrassing-film"): 5.0, ("2", "other-film"): 1.0})
    store.delete("1", "embarrassing-film")
    content = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"other-film" in content
    assert b"embarrassing-film" not in content


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    file = tmp_path / "ratings.csv"
    file.write_text("user_id,item_id,rating\n" * 20)
    with pytest.raises(StoreError, match="not a database"):
        RatingStore(str(file)).create()
    assert file.read_text() == "user_id,item_id,rating\n" * 20


def test_a_long_read_does_not_block_a_write(tmp_path):
    store = RatingStore(f"sqlite:///{tmp_path}/ratings.db")
    store.create()
    with closing(sqlite3.connect(tmp_path / "ratings.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM recsys_events").fetchall()
        store.put({("1", "a"): 1.0})
    assert len(store.read()) == 1


def test_features_that_a_change_does_not_name_stay(store):
    store.put_items([{"item_id": 1, "features": {"price": 1, "size": 2}}, {"item_id": 2, "title": "B"}])
    store.put_items([{"item_id": 1, "features": {"price": 3}}, {"item_id": 1, "features": {"colour": "red"}}])
    assert store.items() == [
        {"item_id": "1", "features": {"price": 3, "size": 2, "colour": "red"}},
        {"item_id": "2", "title": "B"},
    ]
