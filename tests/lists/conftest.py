import numpy as np
import pandas as pd
import pytest

import recsys

SHELVES, SHELF_SIZE = ("Horror", "Children", "Western"), 60


@pytest.fixture(scope="session")
def shop():
    """Each user walks along one shelf, item by item, and likes it. They dislike what they try elsewhere."""
    random, rows = np.random.default_rng(0), []
    for user in range(600):
        shelf, start = SHELVES[user % 3], random.integers(SHELF_SIZE)
        items = [(f"{shelf}-{(start + step) % SHELF_SIZE}", random.integers(4, 6)) for step in range(12)]
        stray = f"{SHELVES[(user + random.integers(1, 3)) % 3]}-{random.integers(SHELF_SIZE)}"
        items.insert(random.integers(12), (stray, 1))
        times = np.sort(random.integers(1_600_000_000, 1_610_000_000, len(items)))
        rows += [(f"u{user}", item, rating, time) for (item, rating), time in zip(items, times, strict=True)]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "rating", "time"])


@pytest.fixture(scope="session")
def shelves():
    """The shop's items, with three on each shelf that nobody has had."""
    places = [*range(SHELF_SIZE), "new1", "new2", "new3"]
    items = [(f"{shelf}-{place}", shelf) for shelf in SHELVES for place in places]
    return pd.DataFrame(items, columns=["item_id", "genres"])


@pytest.fixture(scope="session")
def trained(shop, shelves):
    return recsys.train(shop, items=shelves, test_fraction=0, sweeps=2, epochs=2)


@pytest.fixture
def live(trained):
    """A model that a test may change."""
    return recsys.Recommender(trained.snapshot)


@pytest.fixture(scope="session")
def bare(shop):
    """Without an item table."""
    return recsys.train(shop, sweeps=1, epochs=0)


@pytest.fixture(scope="session")
def clicks(shop):
    return recsys.train(shop.query("rating > 1").drop(columns="rating"), split="user")
