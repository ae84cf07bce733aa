import math
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from recsys.errors import RecsysError
from recsys.store import RatingStore, StoreError, connection, database


def test_a_pair_holds_its_last_rating_and_ids_stay_text(store, contents):
    odd = "007'); DROP TABLE recsys_events; -- %s :x {y}, \"\\\n é😀"
    store.put({("1", "a"): 1.0, (odd, "007"): 0.5, ("NULL", odd): 2})
    store.put({(1, "a"): 4.5})
    latest = contents(store.read().with_latest_ratings())
    ratings = {pair: rating for pair, (rating, *_) in latest.items()}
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


def test_fields_that_are_left_out_of_an_item_stay(store, clock):
    clock.now += 5
    store.put_items([{"item_id": 1, "title": "Café 😀", "tags": ["a"], "features": {"year": 1999}}])
    store.put_items([{"item_id": "1", "available": False}, {"item_id": "2"}, {"item_id": 1.0, "tags": []}])
    first = {"item_id": "1", "title": "Café 😀", "tags": [], "features": {"year": 1999}, "available": False}
    assert store.items() == [first | {"available_at": pytest.approx(clock.now, abs=0.01)}, {"item_id": "2"}]


def test_an_item_tells_when_its_availability_was_last_stated(store, clock):
    start, stated = clock.now, []
    for change in {"available": False}, {"title": "A"}, {"available": False}:
        clock.now += 10
        store.put_items([{"item_id": 1} | change])
        stated.append(store.items()[0]["available_at"] - start)
    assert stated == [10, 10, 30]
    clock.now += 10
    store.put_items(store.items())
    assert store.items() == [{"item_id": "1", "title": "A", "available": False, "available_at": clock.now}]


@pytest.mark.parametrize(
    "fields", [{"titel": "x"}, {"tags": 5}, {"features": {"year": math.inf}}, {"item_id": None}]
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


def test_a_reader_that_is_far_behind_is_given_everything(store, clock):
    cursor = store.changes().cursor
    clock.now += 86_400
    store.put({("u", "a"): 1})
    assert not store.changes(cursor).complete
    store.put({("u", "b"): 1})
    assert store.changes(cursor).complete


def test_a_rating_that_is_posted_again_on_the_new_scale_is_no_longer_counted(store, events):
    store.put_events(events(("u", "a", 4), ("u", "b", 4)), (1, 5))
    store.put_events(events(("u", "a", 4)), (0, 10))
    assert store.count_of_other_scales((0, 10)) == 1


def test_a_write_outwaits_a_slow_one_but_not_a_stalled_one(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "LOCK_SECONDS", 0.02)
    store = RatingStore(tmp_path / "ratings.db")
    store.create()
    with closing(sqlite3.connect(tmp_path / "ratings.db", check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        threading.Timer(0.3, other.rollback).start()
        store.put({("u", "a"): 1})
        other.execute("BEGIN IMMEDIATE")
        monkeypatch.setattr(database, "STALLED_SECONDS", 0.1)
        with pytest.raises(connection.BusyError):
            store.put({("u", "b"): 1})
    assert len(store.read()) == 1


def test_a_reader_misses_nothing_when_a_later_write_is_quicker(store, url, contents):
    """With a sequence, the small writes would commit first, and the reader would pass the large one."""

    def write(user, count):
        with closing(RatingStore(url)) as writer:
            for turn in range(3 if count > 1 else 20):
                writer.put({(f"{user}{turn}", str(item)): 3.0 for item in range(count)})

    copy, cursor = [], None
    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write, *job) for job in [("large", 1000), ("small", 1), ("tiny", 1)]]
        finished = False
        while not finished:
            finished = all(writer.done() for writer in writers)
            if changes := store.changes(cursor):
                copy += contents(changes.events)
                cursor = changes.cursor
    assert [writer.exception() for writer in writers] == [None] * 3
    assert len(copy) == len(set(copy)) == 3040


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
