import os
import uuid
from pathlib import Path

import pandas as pd
import psycopg
import pytest
import sqlalchemy
from hypothesis import settings

import recsys
from recsys.data.synthetic import synthetic

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """Finds an unpacked public data set, and skips the test where there is none."""

    def find(name):
        folder = Path(os.environ.get("RECSYS_DATA_DIR", "")) / name
        if not folder.exists():
            pytest.skip(f"RECSYS_DATA_DIR does not hold {name}")
        return folder.resolve()

    return find


@pytest.fixture(scope="session")
def unavailable():
    """Skips a test that lacks a program, except in CI, where that is a failure."""
    return pytest.fail if os.environ.get("CI") == "true" else pytest.skip


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def new_store_url(request, tmp_path_factory, unavailable):
    """Makes the URL of an empty database. A test that uses it runs once for each kind."""
    if request.param == "sqlite":
        yield lambda: str(tmp_path_factory.mktemp("store") / "ratings.db")
        return
    server = os.environ.get("RECSYS_TEST_POSTGRES") or unavailable("RECSYS_TEST_POSTGRES is not set")
    names = []
    with psycopg.connect(server, autocommit=True) as admin:

        def create():
            names.append(f"test_{uuid.uuid4().hex}")
            admin.execute(f"CREATE DATABASE {names[-1]}")
            return sqlalchemy.make_url(server).set(database=names[-1]).render_as_string(hide_password=False)

        yield create
        for name in names:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def ratings():
    """6,000 synthetic ratings as a DataFrame, with text ids and no times."""
    frame = synthetic(6000, users=150, items=120).events.to_table().to_pandas().drop(columns="time")
    return frame.astype({"user_id": str, "item_id": str})


@pytest.fixture(scope="session")
def titles(ratings):
    """An item table for `ratings`, with one item that nobody has rated."""
    ids = [*ratings["item_id"].unique(), "unrated"]
    genres = [("Drama", "Comedy|Drama", "Horror")[number % 3] for number in range(len(ids))]
    return pd.DataFrame({"item_id": ids, "title": [f"Café film {id}" for id in ids], "genres": genres})


@pytest.fixture(scope="session")
def solved(ratings, titles):
    return recsys.train(ratings, items=titles)


@pytest.fixture(scope="session")
def learned(ratings, titles):
    return recsys.train(ratings, items=titles, embeddings="learned", epochs=5)
