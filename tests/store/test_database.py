import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from recsys.errors import RecsysError
from recsys.store.database import RatingStore, StoreError, default_store, read_ratings


@pytest.fixture
def url(new_store_url):
    return new_store_url()


@pytest.fixture
def store(url):
    with closing(RatingStore(url)) as store:
        store.create()
        yield store


def rows(url):
    return list(read_ratings(url).itertuples(index=False, name=None))


def test_a_pair_holds_its_last_rating_and_ids_stay_text(store, url):
    odd = "007'); DROP TABLE recsys_ratings; -- %s :x é😀"
    store.put({("1", "a"): 1.0, (odd, "007"): 0.1})
    store.put({("1", "a"): 4.5})
    assert rows(url) == [(odd, "007", 0.1), ("1", "a", 4.5)]


def test_an_empty_store_reads_as_typed_columns(store, url):
    assert read_ratings(url).dtypes.to_dict() == {"user_id": "str", "item_id": "str", "rating": "float64"}


def test_a_write_that_fails_midway_leaves_nothing(store, url):
    with pytest.raises(StoreError) as refusal:
        store.put({("alice", "a"): 1.0, ("alice", "b"): None})
    assert "alice" not in str(refusal.value)
    assert rows(url) == []
    assert store.changes().revision == 0


def test_deleting_one_rating_or_all_of_a_user(store, url):
    store.put({("1", "a"): 1, ("1", "b"): 2, ("1", "c"): 3, ("2", "a"): 4})
    assert store.delete("1", "a") == 1
    assert store.delete("1") == 2
    assert store.delete("nobody") == 0
    assert rows(url) == [("2", "a", 4)]
    assert store.changes().users == {"1": {}, "2": {"a": 4}}


def test_a_reader_of_changes_ends_with_what_was_written(store):
    written, copy, seen = {}, {}, 0
    pairs = st.tuples(st.sampled_from("uvw"), st.sampled_from("abc"))

    @given(st.lists(st.tuples(pairs, st.none() | st.floats(1, 5)), max_size=3))
    def write_then_read(steps):
        nonlocal seen
        for pair, rating in steps:
            store.delete(*pair) if rating is None else store.put({pair: rating})
            written[pair] = rating
        changes = store.changes(seen)
        assert changes.users.keys() <= {user for (user, _), _ in steps}
        copy.update(changes.users)
        seen = changes.revision
        flat = {(user, item): r for user, ratings in copy.items() for item, r in ratings.items()}
        assert flat == {pair: rating for pair, rating in written.items() if rating is not None}

    write_then_read()


def test_a_reader_misses_nothing_when_a_later_write_is_quicker(store, url):
    """With a sequence, the small writes would commit first, and the reader would pass the large one."""

    def write(user, count):
        with closing(RatingStore(url)) as writer:
            for turn in range(3 if count > 1 else 20):
                writer.put({(f"{user}{turn}", str(item)): 3.0 for item in range(count)})

    copy, seen = {}, 0
    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write, *job) for job in [("large", 1000), ("small", 1), ("tiny", 1)]]
        finished = False
        while not finished:
            finished = all(writer.done() for writer in writers)
            changes = store.changes(seen)
            copy.update(changes.users)
            seen = changes.revision
    assert [writer.exception() for writer in writers] == [None] * 3
    assert sum(map(len, copy.values())) == 3040


def test_replicas_may_create_the_store_at_once(url):
    def create(user):
        with closing(RatingStore(url)) as store:
            store.create()
            store.put({(user, "a"): 1.0})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, "1234"))
    assert len(rows(url)) == 4


def test_a_newer_format_is_neither_read_nor_written(store, url):
    store.put({("1", "a"): 1.0})
    engine = sa.create_engine(url if "://" in url else f"sqlite:///{url}", poolclass=sa.NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE recsys_store SET format_version = 2")
    for use in store.create, store.changes, store.read, lambda: store.put({("1", "a"): 2.0}):
        with pytest.raises(StoreError, match="has format 2"):
            use()


def test_reading_a_missing_store_creates_nothing(url):
    with pytest.raises(RecsysError, match=r"does not exist|holds no ratings store"):
        read_ratings(url)
    assert not Path(url).exists()


def test_a_deleted_rating_leaves_no_trace_in_the_file(tmp_path):
    store = RatingStore(str(tmp_path / "100% odd?name.db"))
    store.create()
    store.put({("1", "embarrassing-film"): 5.0, ("2", "other-film"): 1.0})
    store.delete("1")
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
        reader.execute("SELECT * FROM recsys_ratings").fetchall()
        store.put({("1", "a"): 1.0})
    assert len(store.read()) == 1


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:{port}/db",
        "postgres://me@127.0.0.1:{port}/db?password=hunter2",
        "postgresql://me:x@hunter2@127.0.0.1:{port}/db",
        "postgresql://me:hunter2/db",
        "postgresql:/me:hunter2@127.0.0.1:{port}/db",
        "me:hunter2@127.0.0.1:{port}/db",
        "mysql://me:hunter2@127.0.0.1:{port}/db",
        "host=127.0.0.1 port={port} password=hunter2",
    ],
)
def test_no_message_shows_the_password(url):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(RecsysError) as refusal:
            read_ratings(url.format(port=closed.getsockname()[1]))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("url", ["sqlite://", "sqlite:///:memory:", ":memory:", ""])
def test_a_store_in_memory_is_refused(url):
    with pytest.raises(StoreError, match="needs a file"):
        RatingStore(url)


def test_the_default_store_is_beside_the_run_however_that_is_spelt(tmp_path, monkeypatch):
    (tmp_path / "v1.2").mkdir()
    monkeypatch.chdir(tmp_path / "v1.2")
    assert default_store(Path()) == default_store(Path("../v1.2/")) == tmp_path / "v1.2.ratings.db"
