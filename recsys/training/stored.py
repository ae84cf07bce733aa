"""What the store adds to a training, and what it takes away."""

import numpy as np

from recsys.data.events import Events
from recsys.data.odd_ratings import check_ratings
from recsys.data.options import ReadOptions
from recsys.model import cluster


def stored_events(store: str, beside: Events, reading: ReadOptions) -> Events:
    from recsys.store.database import read_ratings  # SQLAlchemy is slow to import

    frame = cluster.from_first(lambda: read_ratings(store))
    stored = Events.from_ids(frame["user_id"], frame["item_id"], frame["rating"])
    return stored.take(
        check_ratings(np.append(stored.ratings, beside.ratings), reading, "the store")[: len(stored)]
    )
