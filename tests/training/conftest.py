import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def shop():
    """600 people view items, mostly one after another, and buy some of what they have viewed."""
    random, events = np.random.default_rng(0), []
    for user in range(1, 601):
        item, time = random.integers(100), 1.7e9 + random.uniform(0, 3e7)
        for _ in range(8):
            item = (item + 1) % 100 if random.random() < 0.7 else random.integers(100)
            kinds = ["view", "purchase"][: 1 + (random.random() < 0.4)]
            time += 86_400
            events += [(user, item, kind, time + 60 * step) for step, kind in enumerate(kinds)]
    return pd.DataFrame(events, columns=["user_id", "item_id", "kind", "time"])
