import numpy as np
import pandas as pd
import pytest

import recsys


@pytest.fixture(scope="session")
def moody():
    """Ratings in sittings of ten, a minute apart. A sitting's mood lifts or lowers them all."""
    random = np.random.default_rng(0)
    user = np.arange(200).repeat(40)
    item = random.random((200, 120)).argsort(1)[:, :40].ravel()
    sitting = np.arange(len(user)) // 10
    time = random.integers(1e9, 1.1e9, 800)[sitting] + 60 * (np.arange(len(user)) % 10)
    stars = (
        random.normal(0, 0.5, 120)[item] + random.normal(0, 0.9, 800)[sitting] + random.normal(3, 0.4, 8000)
    )
    return pd.DataFrame({"user_id": user, "item_id": item, "rating": stars.round().clip(1, 5), "time": time})


@pytest.fixture(scope="session", params=["solved", "learned"])
def timed(request, moody):
    epochs = 8 if request.param == "learned" else None
    return recsys.train(moody, embeddings=request.param, epochs=epochs, lists=False)


@pytest.fixture(scope="session")
def listing(timed):
    """With its lists, which are fitted for the first one."""
    model = recsys.Recommender(timed.snapshot)
    model.recommend()
    return model


@pytest.fixture
def live(timed):
    """A copy that a test may change."""
    return recsys.Recommender(timed.snapshot)
