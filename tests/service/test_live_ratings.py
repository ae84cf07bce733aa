"""Each test runs on SQLite and on PostgreSQL."""

import itertools
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import psycopg
import pytest
import sqlalchemy as sa

from recsys.store.database import RatingStore, read_ratings


@pytest.fixture(scope="module")
def url(new_store_url):
    return new_store_url()


@pytest.fixture(scope="module")
def replica(serve, run, url):
    with serve(run, "--store", url) as server:
        yield server


@pytest.fixture
def other_replica(replica, url):
    with closing(RatingStore(url)) as store:
        yield store


@contextmanager
def database_down(url):
    if "://" not in url:
        away = Path(url).parent.rename(f"{Path(url).parent}-away")
        yield
        away.rename(Path(url).parent)
        return
    name = sa.make_url(url).database
    with psycopg.connect(os.environ["RECSYS_TEST_POSTGRES"], autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name]
        )
        yield
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


def test_writes_and_deletions_elsewhere_arrive(replica, other_replica, eventually):
    def predicted():
        return replica.get("/v1/predict", user_id="ada", item_id=21)["rating"]

    stranger = predicted()
    other_replica.put({("ada", "1"): 5, ("ada", "2"): 1})
    eventually(lambda: predicted() != stranger, seconds=2)
    other_replica.delete("ada")
    eventually(lambda: predicted() == stranger, seconds=2)


def test_the_longest_ids_can_be_stored(replica):
    user, item = ("".join(chr(0x20000 + 97 * n + offset) for n in range(256)) for offset in (0, 1))
    replica.rate(user, {item: 4})
    assert replica.get("/v1/ratings", user_id=user)["ratings"] == [{"item_id": item, "rating": 4}]


def test_a_stored_rating_off_this_models_scale_only_hides_its_item(replica, other_replica, eventually):
    other_replica.put({("bea", "1"): 10})
    eventually(lambda: replica.get("/v1/ratings", user_id="bea")["ratings"])
    assert replica.post("/v1/recommend", user_id="bea", include=[1])["items"] == []
    stranger = replica.get("/v1/predict", user_id="stranger", item_id=21)["rating"]
    assert replica.get("/v1/predict", user_id="bea", item_id=21)["rating"] == pytest.approx(
        stranger, abs=1e-5
    )


def test_with_the_database_down_predictions_go_on_and_writes_get_503(replica, url, eventually):
    replica.rate("cy", {1: 5, 2: 1})
    before = replica.post("/v1/recommend", user_id="cy")
    with database_down(url):
        body = {"ratings": [{"user_id": "cy", "item_id": 3, "rating": 1}]}
        assert replica.http.post("/v1/ratings", json=body).status_code == 503
        assert replica.http.delete("/v1/ratings?user_id=cy").status_code == 503
        eventually(lambda: replica.get("/readyz")["store"] == "down")
        assert replica.get("/readyz")["status"] == "degraded"
        assert replica.metric("recsys_store_up") == 0
        assert replica.post("/v1/recommend", user_id="cy") == before
        assert replica.get("/v1/predict", user_id="cy", item_id=21)["item_known"]
    assert replica.rate("cy", {4: 1})["accepted"] == 1
    assert len(replica.get("/v1/ratings", user_id="cy")["ratings"]) == 3
    eventually(lambda: replica.get("/readyz")["status"] == "ready")


def test_a_store_that_was_restored_to_an_earlier_state_is_read_afresh(replica, url, eventually):
    replica.rate("dee", {1: 5})
    engine = sa.create_engine(url if "://" in url else f"sqlite:///{url}", poolclass=sa.NullPool)
    with engine.begin() as connection:
        for statement in "DELETE FROM recsys_ratings", "DELETE FROM recsys_users":
            connection.exec_driver_sql(statement)
        connection.exec_driver_sql("UPDATE recsys_store SET revision = 0")
    eventually(lambda: replica.get("/v1/ratings", user_id="dee")["ratings"] == [])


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
                assert len(server.get("/v1/ratings", user_id=user)["ratings"]) == 20
            enough = len(acknowledged) + 10
            writers = [pool.submit(write_until_killed, server) for _ in range(3)]
            eventually(lambda enough=enough: len(acknowledged) >= enough)
            time.sleep(random.Random(trial).uniform(0, 0.1))
            server.process.kill()
            assert [writer.exception() for writer in writers] == [None] * 3
        stored = read_ratings(url)["user_id"].value_counts()
        assert set(acknowledged) <= set(stored.index)
        assert set(stored) == {20}, "a write was stored in part"
