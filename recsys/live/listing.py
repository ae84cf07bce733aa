"""The part of a model that makes lists."""

from typing import Any

import numpy as np
import pandas as pd

from recsys.data.ids import Id
from recsys.live.predictor import Predictor


class Lister(Predictor):
    def recommend(self, user_id: Id | None = None, n: int = 10, *, ratings: Any = None) -> pd.DataFrame:
        """The most popular items that the user has not seen."""
        counts = self.item_counts.astype(float)
        counts[self.histories([self.user(user_id, ratings)]).items] = counts[self.catalogue.unknown] = -1
        rows = np.argsort(-counts)[:n]
        return self._items_frame(rows, {"score": counts[rows]})
