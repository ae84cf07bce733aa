import os
import uuid
from pathlib import Path
from typing import NamedTuple

import numpy as np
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


class Shop(NamedTuple):
    events: pd.DataFrame
    items: pd.DataFrame
    trained: recsys.Recommender

    def model(self):
        """One that a test may change."""
        return recsys.Recommender(self.trained.snapshot)


def planted_shop(users, products):
    """Each user has an aisle and a staple. In each of six orders they view two products of the aisle, and buy
    the staple, a third product, and mostly its accessory. One product in twenty is refunded.

    User `u7` has aisle 7 % 6, as product `p7` and its accessory `a7` have, and the staple `s7`.
    """
    random, rows = np.random.default_rng(0), []
    for user in range(users):
        for start in np.sort(random.integers(1_690_000_000, 1_700_000_000, 6)):
            *viewed, bought = random.choice(np.arange(user % 6, products, 6), 3, replace=False)
            order = [(f"p{number}", "view") for number in viewed]
            order += [(f"s{user % 25}", "purchase"), (f"p{bought}", "purchase")]
            order += [(f"a{bought}", "purchase")] * (random.random() < 0.8)
            order += [(f"p{bought}", "refund")] * (random.random() < 0.05)
            rows += [(f"u{user}", *event, start + 20 * n, f"{user}-{start}") for n, event in enumerate(order)]
    events = pd.DataFrame(rows, columns=["user_id", "item_id", "kind", "time", "session_id"])
    groups = {"p": products, "a": products, "s": 25, "new": products // 5}
    ids = [(f"{group}{number}", number) for group, count in groups.items() for number in range(count)]
    items = pd.DataFrame(
        {
            "item_id": [id for id, _ in ids],
            "category": [f"Aisle {number % 6} > Shelf {number % 4}" for _, number in ids],
            "brand": random.choice(["Acme", "Bolt", "Cog", "Dyno", "Echo"], len(ids)),
            "price": random.integers(1, 100, len(ids)),
            "year": random.integers(1990, 2020, len(ids)),
        }
    )
    model = recsys.train(events, items=items, goal=["purchase"])
    return Shop(events, items, recsys.Recommender(model.snapshot.with_lists()))


@pytest.fixture(scope="session")
def kiosk():
    """So few items that a list ranks them all."""
    return planted_shop(users=120, products=30)


@pytest.fixture(scope="session")
def market():
    """So many items that a list retrieves candidates."""
    return planted_shop(users=480, products=300)
