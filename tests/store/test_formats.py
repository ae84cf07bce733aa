"""The samples in tests/formats were written by releases, and are never made again."""

import shutil
import signal
import sqlite3
import subprocess
import sys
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
migrate = database._migrate
database._migrate = lambda *arguments: (migrate(*arguments), os.kill(os.getpid(), signal.SIGKILL))
database.RatingStore(sys.argv[1]).create()
"""


@pytest.fixture
def old(url, sql):
    """The sample of format 1, in each database."""
    if "://" in url:
        with closing(sqlite3.connect(f"file:{SAMPLES / 'store-1.db'}?immutable=1", uri=True)) as sample:
            sql(url, *[line.replace("DOUBLE", "DOUBLE PRECISION") for line in sample.iterdump()][1:-1])
    else:
        shutil.copy(SAMPLES / "store-1.db", url)
    with closing(RatingStore(url)) as store:
        yield store


def test_format_1_is_read_as_it_is(old, url, sql, contents):
    assert contents(old.read()) == contents(old.changes().events) == RATINGS
    assert (old.items(), len(old.erasures())) == ([], 0)
    assert sql(url, "SELECT format_version FROM recsys_store") == [(1,)]


def test_a_write_migrates_format_1_and_a_reader_goes_on(old, events, contents):
    cursor = old.changes().cursor
    old.put_events(events(("1", "3", None, 10), ("1", "2", 4)))
    assert contents(old.changes(cursor).events) == RATINGS | {("1", "3"): (None, 10, 1)}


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


def test_a_killed_migration_loses_nothing(old, url, sql, contents):
    killed = subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_COMMIT, url], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert sql(url, "SELECT format_version FROM recsys_store") == [(1,)]
    old.create()
    assert sql(url, "SELECT format_version FROM recsys_store") == [(FORMAT_VERSION,)]
    assert contents(old.read()) == RATINGS


def test_a_migrated_file_keeps_no_id_that_is_erased(tmp_path):
    store = RatingStore(str(shutil.copy(SAMPLES / "store-1.db", tmp_path)))
    store.forget("007")
    content = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"007" not in content.replace(store.erasures().key.encode(), b"")
    assert b"deleted" not in content.replace(b"deleted_", b"")


def test_the_sample_of_format_2_opens_whole(tmp_path, events, contents):
    assert FORMAT_VERSION == 2, "add a sample of the new format, and a test of it"
    store = RatingStore(str(shutil.copy(SAMPLES / "store-2.db", tmp_path)))
    store.put_events(events(("1", "3", None, 1_700_000_100, 1)))
    assert contents(store.read()) == RATINGS | {
        ("1", "3"): (None, 1_700_000_100, 3.5),
        ("2", "2"): (5, 1_700_000_000.25, 1),
    }
    assert store.items() == [
        {"item_id": "2", "available": False},
        {"item_id": "3", "title": "Café", "tags": ["Drama"], "features": {"year": 2024}},
    ]
    assert [time > 0 for time in store.erasures().times(["erased", "1"])] == [True, False]
    assert store.count_of_other_scales((0, 10)) == 1
