import pandas as pd
import pytest

from recsys.data.synthetic import synthetic


@pytest.fixture(scope="session")
def frame():
    """Small enough to fit many times."""
    ratings = synthetic(3000, users=100, items=80).events
    return pd.DataFrame(
        {"user_id": ratings.user_rows, "item_id": ratings.item_rows, "rating": ratings.ratings}
    )


@pytest.fixture(scope="session")
def quick():
    """Options that make one fit take a few hundredths of a second."""
    return {"epochs": 3, "batch_size": 256, "dim": 8, "lists": False}
