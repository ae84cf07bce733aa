"""A real server on a store. Each test that takes `url` runs on SQLite and on PostgreSQL."""

import itertools
import os
import random
import shutil
import sqlite3
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from copy import copy
from pathlib import Path

import httpx
import pandas as pd
import psutil
import psycopg
import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient
from recsys_service import create_app

import recsys
from recsys.store import RatingStore, database_url


@pytest.fixture(scope="module")
def url(new_store_url):
    return new_store_url()


@pytest.fixture(scope="module")
def replica(serve, run, url, tmp_path_factory):
    with serve(shutil.copytree(run, tmp_path_factory.mktemp("follower") / "run"), "--store", url) as server:
        yield server


@pytest.fixture
def other_replica(replica, url):
    with closing(RatingStore(url)) as store:
        yield store


def stored(server, user_id):
    return {row["item_id"]: row["rating"] for row in server.get("/v1/ratings", user_id=user_id)["ratings"]}


def post_many(server, user_id, count):
    rows = [{"user_id": f"{user_id}{n // 50}", "item_id": n % 50 + 1, "rating": 3} for n in range(count)]
    with server.client() as client:
        return client.post("/v1/ratings", json={"ratings": rows}, timeout=120).status_code


@contextmanager
def database_down(url):
    if "://" not in url:
        away = Path(url).parent.rename(f"{Path(url).parent}-away")
        yield
        away.rename(Path(url).parent)
        return
    with database_setting(url, "ALLOW_CONNECTIONS false", "ALLOW_CONNECTIONS true"):
        yield


@contextmanager
def disk_full(url, server):
    if "://" in url:  # Hosted databases do this when their disk is full.
        with database_setting(url, "SET default_transaction_read_only = on", "RESET ALL"):
            yield
        return
    if not psutil.LINUX:
        pytest.skip("only Linux can limit the files of a running process")
    process = psutil.Process(server.process.pid)
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (2**17, limits[1]))
    yield
    process.rlimit(psutil.RLIMIT_FSIZE, limits)


@contextmanager
def database_setting(url, change, undo):
    name = sa.make_url(url).database
    with psycopg.connect(os.environ["RECSYS_TEST_POSTGRES"], autocommit=True) as admin:
        disconnect = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s"
        admin.execute(f"ALTER DATABASE {name} {change}")
        admin.execute(disconnect, [name])
        yield
        admin.execute(f"ALTER DATABASE {name} {undo}")
        admin.execute(disconnect, [name])


def test_writes_deletions_items_and_erasures_elsewhere_arrive(replica, other_replica, eventually):
    def predicted(user_id):
        return replica.get("/v1/predict", user_id=user_id, item_id=21)["rating"]

    stranger = predicted("ada")
    other_replica.put({("ada", "1"): 5, ("ada", "2"): 1})
    eventually(lambda: predicted("ada") != stranger, seconds=2)
    other_replica.delete("ada")
    eventually(lambda: predicted("ada") == pytest.approx(stranger, abs=1e-5), seconds=2)
    other_replica.put_items([{"item_id": 59, "available": False}])
    eventually(lambda: not replica.post("/v1/recommend", user_id="ada", include=[59])["items"], seconds=2)
    assert replica.get("/v1/history", user_id=5)["ratings"]
    other_replica.forget(5)
    eventually(lambda: not replica.get("/v1/history", user_id=5)["ratings"], seconds=2)


def test_the_longest_ids_can_be_stored(replica):
    user, item = ("".join(chr(0x20000 + 97 * n + offset) for n in range(256)) for offset in (0, 1))
    replica.rate(user, {item: 4})
    assert stored(replica, user) == {item: 4}


def test_with_the_database_down_predictions_and_reloads_go_on(replica, url, other_model, eventually):
    replica.rate("cy", {1: 5, 2: 1})
    replica.delete("/v1/users", user_id=6)
    before, new = replica.post("/v1/recommend", user_id="cy"), copy(other_model)
    with database_down(url):
        assert post_many(replica, "cy", 1) == 503
        assert replica.http.delete("/v1/ratings?user_id=cy").status_code == 503
        ready = replica.get("/readyz")
        assert (ready["status"], ready["store"]) == ("degraded", "down")
        eventually(lambda: replica.metric("recsys_store_up") == 0)
        assert replica.post("/v1/recommend", user_id="cy") == before
        new.save(replica.run)
        eventually(lambda: replica.get("/readyz")["model"] != ready["model"])
        assert stored(replica, "cy") == {"1": 5, "2": 1}
        assert replica.get("/v1/history", user_id=6)["ratings"] == []
    replica.rate("cy", {4: 1})
    assert len(stored(replica, "cy")) == 3
    eventually(lambda: replica.get("/readyz")["status"] == "ready")


def test_a_full_disk_shows_until_there_is_room_though_nobody_writes(replica, url, eventually):
    with disk_full(url, replica):
        assert post_many(replica, "full", 10_000) == 503
        for _ in range(15):
            assert replica.get("/readyz")["store"] == "down"
            time.sleep(0.1)
    eventually(lambda: replica.get("/readyz")["store"] == "up")
    assert stored(replica, "full0") == {}


def test_a_write_gives_up_on_a_writer_that_is_stuck(run, new_store_url, monkeypatch, eventually):
    monkeypatch.setattr("recsys_service.follower.STALLED_SECONDS", 1)
    monkeypatch.setattr("recsys_service.follower.PATIENCE_SECONDS", 2)
    url, rows = new_store_url(), [{"user_id": "stuck", "item_id": 1, "rating": 3}]
    with TestClient(create_app(run, store=url)) as client:
        with sa.create_engine(database_url(url), poolclass=sa.NullPool).connect() as stuck:
            stuck.exec_driver_sql("UPDATE recsys_store SET revision = revision")
            assert client.post("/v1/ratings", json={"ratings": rows}).status_code == 503
        eventually(lambda: client.get("/readyz").json()["store"] == "up")


@pytest.fixture
def back_up(tmp_path, unavailable):
    """Makes a backup of a store, and gives the function that restores it."""
    backup = tmp_path / "backup"

    def copy_file(source, target):
        with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target)) as other:
            one.backup(other)

    def tool(name, *arguments):
        subprocess.run([shutil.which(name) or unavailable(f"no {name}"), *arguments], check=True)

    def make(url):
        if "://" not in url:
            copy_file(url, backup)
            return lambda: copy_file(backup, url)
        tool("pg_dump", "-d", url, "-Fc", "-f", backup)
        return lambda: tool("pg_restore", "-d", url, "--clean", "--single-transaction", backup)

    return make


def test_a_write_after_a_restore_from_backup_shows(replica, other_replica, url, back_up):
    replica.rate("dee", {1: 5})
    restore = back_up(url)
    replica.rate("dee", {2: 5})
    restore()
    other_replica.put({("dee", 3): 4})
    replica.rate("dee", {4: 3})
    assert stored(replica, "dee") == {"1": 5, "3": 4, "4": 3}


def is_erased(store, user_id):
    return store.erasures().times([user_id])[0] > 0 and user_id not in store.read().users.ids.to_pylist()


def test_a_running_worker_writes_back_an_erasure_that_a_restore_has_undone(
    replica, other_replica, url, back_up, eventually
):
    replica.rate(8, {1: 5})
    restore = back_up(url)
    replica.delete("/v1/users", user_id=8)
    restore()
    eventually(lambda: "had lost 1 of its erasures" in replica.log())
    assert is_erased(other_replica, "8")
    assert replica.get("/v1/history", user_id=8)["ratings"] == []


@pytest.mark.parametrize("loaded", ["at the start", "by a reload"])
def test_a_fresh_worker_writes_back_the_erasures_that_its_version_knows(
    serve, own_run, new_store_url, back_up, train, eventually, loaded
):
    with closing(RatingStore(url := new_store_url())) as store:
        store.create()
        store.put({(8, 1): 5, (9, 1): 5})
        restore = back_up(url)
        store.forget(8)
        knowing = train(store=url, sweeps=2, lists=False)
        restore()
        assert not is_erased(store, "8")
        if loaded == "at the start":
            knowing.save(own_run)
        with serve(own_run, "--store", url) as server:
            if loaded == "by a reload":
                assert stored(server, 8) == {"1": 5}
                knowing.save(own_run)
            eventually(lambda: "had lost 1 of its erasures" in server.log())
            eventually(lambda: server.get("/v1/history", user_id=8)["ratings"] == [])
            assert (is_erased(store, "8"), stored(server, 9)) == (True, {"1": 5})


def test_eight_bulk_writes_at_once_all_succeed(replica, other_replica):
    with ThreadPoolExecutor(9) as pool:
        elsewhere = pool.submit(other_replica.put, {("elsewhere", item): 3 for item in range(10_000)})
        assert list(pool.map(lambda user: post_many(replica, user, 10_000), "stuvwxyz")) == [200] * 8
        elsewhere.result()
    assert [len(stored(replica, f"{user}199")) for user in "stuvwxyz"] == [50] * 8


def test_ratings_that_a_new_version_cannot_use_are_counted_and_logged(serve, own_run, eventually):
    rows = [(user, item, 3 + (user + item) % 8) for user in range(30) for item in range(1, 20)]
    other_scale = recsys.train(pd.DataFrame(rows, columns=["user_id", "item_id", "rating"]), epochs=1)
    with serve(own_run) as server:
        server.rate("bea", {1: 1, 2: 2, 3: 4, 50: 1})
        assert server.get("/readyz").get("unusable") is None
        other_scale.save(own_run)
        eventually(lambda: "finds 3 off its scale, 1 that were rated on another scale" in server.log())
        counts = server.get("/readyz")["unusable"]
        assert (counts["off_scale"], counts["other_scale"]) == (3, 1)
        assert server.post("/v1/recommend", user_id="bea", include=[1])["items"] == []


def test_every_acknowledged_write_survives_kill_9(serve, run, new_store_url, repeats, eventually):
    url, acknowledged, users = new_store_url(), [], itertools.count(1000)

    def write_until_killed(server):
        with server.client() as client:
            for user in users:
                rows = [{"user_id": user, "item_id": item, "rating": 4} for item in range(20)]
                try:
                    assert client.post("/v1/ratings", json={"ratings": rows}).status_code == 200
                except httpx.TransportError:
                    return
                acknowledged.append(str(user))

    for trial in range(repeats("RECSYS_TEST_KILLS", 2)):
        with ThreadPoolExecutor(3) as pool, serve(run, "--store", url) as server:
            for user in acknowledged[-10:]:
                assert len(stored(server, user)) == 20
            enough = len(acknowledged) + 10
            writers = [pool.submit(write_until_killed, server) for _ in range(3)]
            eventually(lambda enough=enough: len(acknowledged) >= enough)
            time.sleep(random.Random(trial).uniform(0, 0.1))
            server.process.kill()
            assert [writer.exception() for writer in writers] == [None] * 3
        with closing(RatingStore(url)) as store:
            counts = Counter(store.read().to_table()["user_id"].to_pylist())
        assert set(acknowledged) <= counts.keys()
        assert set(counts.values()) == {20}, "a write was stored in part"
