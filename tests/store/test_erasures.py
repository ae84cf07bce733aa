import pickle
import random
import sqlite3
import threading
import time
from contextlib import closing

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from recsys.store import Erasures, RatingStore
from recsys.store.erasures import digests
from recsys.store.schema import tables


def test_an_erased_user_is_in_no_row_and_yet_can_be_recognised(store, url, sql, contents):
    store.put({("private-person", "a"): 1, ("private-person", "b"): 2, ("other", "a"): 3})
    store.delete("private-person", "b")
    before = time.time()
    assert [store.forget("private-person"), store.forget(7)] == [1, 0]
    rows = str([sql(url, f"SELECT * FROM {table}") for table in tables.tables])
    assert "other" in rows
    assert "private-person" not in rows
    assert list(contents(store.read())) == [("other", "a")]
    times = pickle.loads(pickle.dumps(store.erasures())).times(pa.array(["private-person", "7.0", "other"]))
    assert before <= times[0] <= times[1] <= time.time()
    assert np.isnan(times[2])


def test_a_user_who_comes_back_starts_afresh(store, contents):
    store.put({("u", "a"): 1})
    store.forget("u")
    store.put({("u", "b"): 2})
    held = contents(store.read())
    assert list(held) == [("u", "b")]
    assert held["u", "b"][1] > store.erasures().times(["u"])[0]


def test_erasures_come_back_from_json(store):
    store.forget("u")
    adapter = TypeAdapter(Erasures)
    saved = adapter.validate_json(adapter.dump_json(store.erasures()))
    assert saved == store.erasures()
    assert store.restore_erasures(saved) == 0


def test_erasures_that_a_backup_lacks_are_written_back(store, url, sql, clock, rows, caplog):
    store.forget("returned")
    clock.now += 10
    store.put({("departed", "a"): 1, ("returned", "a"): 2, ("other", "a"): 3})
    store.put_lists([("1", "departed", "v", "home", None, clock.now, ["a"])])
    key, erased_at = store.erasures().key, clock.now + 5.000001
    known = Erasures(key, dict.fromkeys(digests(key, ["departed", "returned"]).tolist(), erased_at))
    clock.now += 10
    store.put({("returned", "b"): 4})
    cursor = store.changes().cursor

    assert store.restore_erasures(Erasures("another store's", known.by_digest)) == 0
    assert store.changes(cursor) is None
    assert store.restore_erasures(known) == 2
    assert "lost 2 of its erasures" in caplog.text
    changes = store.changes(cursor)
    assert (changes.complete, changes.erasures, len(store.lists())) == (True, known, 0)
    assert [row[:2] for row in rows(changes.events)] == [("other", "a"), ("returned", "b")]
    assert "departed" not in str(sql(url, "SELECT * FROM recsys_users"))
    assert store.restore_erasures(known) == 0
    assert store.changes(changes.cursor) is None


def test_two_stores_share_no_digest(store, new_store_url):
    with closing(RatingStore(new_store_url())) as other:
        other.create()
        other.forget("u")
        store.forget("u")
        assert store.erasures().by_digest.keys() != other.erasures().by_digest.keys()


def test_an_erased_id_is_in_no_byte_after_pages_have_split_and_merged(tmp_path):
    store, chance = RatingStore(str(tmp_path / "ratings.db")), random.Random(0)
    store.create()
    users = [f"<{chance.getrandbits(64):x}{'x' * chance.choice([0, 20, 200, 5000])}>" for _ in range(150)]
    # An open connection keeps the write-ahead log in being, as a busy server does.
    with closing(sqlite3.connect(tmp_path / "ratings.db")) as bystander:
        bystander.execute("SELECT * FROM recsys_store").fetchall()
        erased, kept = [], []
        for first in range(0, len(users), 15):
            kept += users[first : first + 15]
            store.put({(user, chance.randrange(500)): 3 for user in kept for _ in range(5)})
            store.put_lists(
                [(str(n), user, "v", "home", None, time.time(), [1]) for n, user in enumerate(kept)]
            )
            chance.shuffle(kept)
            store.delete(kept[0])
            for _ in range(8):
                erased.append(kept.pop())
                store.forget(erased[-1])
        content = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert all(user[:12].encode() in content for user in kept)
    assert [user for user in erased if user[:12].encode() in content] == []


def test_erasing_outwaits_a_reader_that_holds_the_log(tmp_path):
    store = RatingStore(str(tmp_path / "ratings.db"))
    store.create()
    store.put({("private-person", "a"): 1})
    with closing(sqlite3.connect(tmp_path / "ratings.db", check_same_thread=False)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM recsys_users").fetchall()
        threading.Timer(0.5, reader.rollback).start()
        store.forget("private-person")
        assert not any(b"private-person" in file.read_bytes() for file in tmp_path.iterdir())
