"""The samples in tests/formats were written by releases, and are never made again."""

import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from recsys.store import RatingStore
from recsys.store.schema import FORMAT_VERSION

SAMPLES = Path(__file__).parents[1] / "formats"
RATINGS = {("1", "2"): (4, None, 1), ("007", "new/é"): (0.5, None, 1)}

KILLED_BEFORE_THE_COMMIT = """
import os, signal, sys
from recsys.store import database
migrate = database.migrate
database.migrate = lambda *arguments: (migrate(*arguments), os.kill(os.getpid(), signal.SIGKILL))
database.RatingStore(sys.argv[1]).create()
"""


@pytest.fixture
def sample(url, load_sample):
    """Opens the sample of a format, in each database."""
    with closing(RatingStore(url)) as store:
        yield lambda number: load_sample(number, url) or store


@pytest.fixture
def old(sample):
    return sample(1)


def test_format_1_is_read_as_it_is(old, url, sql, contents):
    assert contents(old.read()) == contents(old.changes().events) == RATINGS
    assert (old.items(), len(old.erasures())) == ([], 0)
    assert sql(url, "SELECT format_version FROM recsys_store") == [(1,)]


def test_a_write_migrates_format_1_and_a_reader_goes_on(old, events, contents):
    cursor = old.changes().cursor
    old.put_events(events(("1", "3", None, 10), ("1", "2", 4, 20)))
    latest = old.changes(cursor).events.with_latest_ratings()
    assert contents(latest) == {**RATINGS, ("1", "2"): (4, 20, 1), ("1", "3"): (None, 10, 1)}


def test_workers_may_migrate_at_once(old, url, sql, contents):
    def start(user):
        with closing(RatingStore(url)) as store:
            store.create()
            store.put({(user, "a"): 1})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(start, "wxyz"))
    held = contents(old.read())
    assert len(held) == 6
    assert RATINGS.items() <= held.items()


@pytest.mark.parametrize("number", [1, 2])
def test_a_killed_migration_loses_nothing(sample, number, url, sql, contents):
    old = sample(number)
    before = contents(old.read())
    killed = subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_COMMIT, url], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert sql(url, "SELECT format_version FROM recsys_store") == [(number,)]
    old.create()
    assert sql(url, "SELECT format_version FROM recsys_store") == [(FORMAT_VERSION,)]
    assert contents(old.read()) == before


def test_a_migrated_file_keeps_no_id_that_is_erased(tmp_path):
    store = RatingStore(str(shutil.copy(SAMPLES / "store-1.db", tmp_path)))
    store.forget("007")
    content = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"007" not in content.replace(store.erasures().key.encode(), b"")
    assert b"deleted" not in content.replace(b"deleted_", b"")


def test_format_2_reads_alike_before_and_after_its_migration(sample, url, sql, contents):
    store = sample(2)
    before = store.changes()
    assert store.changes(before.cursor) is None
    assert (store.restore_erasures(before.erasures), len(store.lists())) == (0, 0)
    assert sql(url, "SELECT format_version FROM recsys_store") == [(2,)]
    store.create()
    after = store.changes(before.cursor)
    assert after.complete
    assert after.cursor.store == before.cursor.store
    for found in before, after:
        assert list(contents(found.events).items()) == [
            *RATINGS.items(),
            (("1", "3"), (None, 1_700_000_000, 2.5)),
            (("2", "2"), (5, 1_700_000_000.25, 1)),
        ]
        assert found.revisions.tolist() == [0, 0, 1, 1]
        assert found.items == [
            {"item_id": "2", "available": False, "available_at": pytest.approx(time.time(), abs=60)},
            {"item_id": "3", "title": "Café", "tags": ["Drama"], "features": {"year": 2024}},
        ]
        assert [at > 0 for at in found.erasures.times(["erased", "1"])] == [True, False]
    assert store.count_of_other_scales((0, 10)) == 1


def test_a_write_from_before_the_migration_is_still_a_retry(sample, events):
    store = sample(2)
    store.put_events(events(("1", "3", None, 1_700_000_000, 2.5), ("2", "2", 5, 1_700_000_000.25)), (1, 5))
    assert len(store.read()) == 4
    store.put_events(events(("1", "3", None, 1_700_000_001), ("2", "2", 4, 1_700_000_000.25), ("new", "2")))
    assert len(store.read()) == 7


def test_a_migrated_time_in_the_future_is_no_time_even_when_that_day_comes(sample, url, sql, clock, contents):
    store = sample(2)
    sql(url, "UPDATE recsys_events SET time_us = 4070908800000000 WHERE user_number = 3")
    store.create()
    clock.now = 5 * 10**9
    assert contents(store.read())["2", "2"] == (5, None, 1)
    store.put({("2", "2"): 1})
    assert contents(store.read().with_latest_ratings())["2", "2"][0] == 1


def test_the_sample_of_format_3_opens_whole_and_knows_its_retries(tmp_path, clock, events, rows):
    assert FORMAT_VERSION == 3, "add a sample of the new format, and a test of it"
    store, clock.now = RatingStore(shutil.copy(SAMPLES / "store-3.db", tmp_path)), 1_790_000_100
    written = events(
        ("1", "2", 4, 1_700_000_000.25),
        ("1", "2", 5, 1_700_000_001),
        *[("007", "new/é", None, 1_700_000_002, 2.5, "play", "visit")] * 2,
    )
    store.put_events(written, (1, 5))
    assert rows(store.read()) == rows(written)
    assert store.items() == [
        {"item_id": "2", "title": "Café", "available": False, "available_at": 1_790_000_002}
    ]
    assert store.erasures().times(["erased"]).tolist() == [1_790_000_003]
    [shown] = store.lists().drop(columns="user_digest").to_numpy().tolist()
    assert shown == ["first", "1", "v1", "home", "trial", 1_790_000_004, ["2", "3"]]
