"""One loaded model, with everything that is derived from it. A request takes one and keeps it to the end."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from recsys.data.ids import Id, canonical_id
from recsys.live.predictor import Estimates, User
from recsys.recommender import Recommender

from . import metrics, threads
from .coalescer import Coalescer
from .errors import blame
from .live_ratings import LiveRatings, StoredRatings
from .request_schemas import ItemRating


class Pair(NamedTuple):
    user_id: Id
    item_id: Id
    user: User | None


class Estimate(NamedTuple):
    rating: float
    std: float
    probabilities: list[float]
    user_known: bool
    item_known: bool


class ServedModel:
    def __init__(self, model: Recommender, live: LiveRatings) -> None:
        self.model = model
        self.version = model.version
        self.levels = list(model.scale.levels)
        self._live = live
        self._folded: WeakKeyDictionary[StoredRatings, User] = WeakKeyDictionary()
        # A bound method here would make a cycle, and keep a replaced model in memory until a full collection.
        self.pairs = Coalescer(partial(_estimate_pairs, model))

    def user(self, user_id: str | None, ratings: Sequence[ItemRating] | None = None) -> User:
        """The model's history, overlaid by the stored ratings, overlaid by the request's. It may solve."""
        stored = self._stored(user_id)
        if ratings:
            with blame("body", "ratings"):
                return self._fold(user_id, stored, {rated.item_id: rated.rating for rated in ratings})
        if stored is None:
            return self.model.user(user_id)
        if (user := self._folded.get(stored)) is None:
            user = self._folded[stored] = self._fold(user_id, stored, {})
        return user

    async def changed_user(self, user_id: str | None, ratings: Sequence[ItemRating] | None) -> User | None:
        """As `user`, but None where the model's own table row is right. Never solves on the event loop."""
        if not ratings and user_id is not None:
            stored = self._stored(user_id)
            if stored is None or not self.model.folds_in:
                return None
            if (user := self._folded.get(stored)) is not None:
                return user
        return await threads.quick(self.user, user_id, ratings)

    def changed_users(self, user_ids: Sequence[Id]) -> dict[int, User]:
        """The positions in a batch whose users have stored ratings."""
        if not self._live.users or not self.model.folds_in:
            return {}
        spellings = {spelling: canonical_id(spelling) for spelling in set(user_ids)}
        changed = {spelling: self.user(id) for spelling, id in spellings.items() if id in self._live.users}
        return {position: changed[id] for position, id in enumerate(user_ids) if id in changed}

    def unknown_items(self, ratings: Sequence[ItemRating] | None) -> list[str] | None:
        if ratings is None:
            return None
        items = self.model.items
        return [id for id in dict.fromkeys(rated.item_id for rated in ratings) if items.row(id) == len(items)]

    def titles(self, item_ids: list[str]) -> list[str | None]:
        titles, rows = self.model.catalogue.titles, self.model.items.rows(item_ids)
        if titles is None:
            return [None] * len(item_ids)
        return list(titles.take(pa.array(rows, mask=rows == len(titles))).to_pylist())

    def _stored(self, user_id: str | None) -> StoredRatings | None:
        return None if user_id is None else self._live.users.get(user_id)

    def _fold(self, user_id: str | None, stored: StoredRatings | None, given: dict[str, float]) -> User:
        by_item = stored.by_item if stored else {}
        scale = self.model.scale
        # A rating that an earlier model accepted may be off this one's scale. Its item is still hidden.
        usable = {
            item: r for item, r in by_item.items() if self.model.folds_in and scale.low <= r <= scale.high
        }
        return self.model.user(user_id, (usable | given).items(), hidden=by_item.keys() - usable.keys())


def estimate(
    model: Recommender, user_ids: Sequence[Id], item_ids: Sequence[Id], users: Mapping[int, User]
) -> Estimates:
    estimates = model.estimate(user_ids, item_ids, users or None)
    known = np.count_nonzero(estimates.user_known), np.count_nonzero(estimates.item_known)
    metrics.count_predictions(len(item_ids), *map(int, known))
    return estimates


def _estimate_pairs(model: Recommender, pairs: list[Pair]) -> list[Estimate]:
    users = {position: pair.user for position, pair in enumerate(pairs) if pair.user is not None}
    found = estimate(model, [pair.user_id for pair in pairs], [pair.item_id for pair in pairs], users)
    columns = found.rating, found.std, found.probabilities, found.user_known, found.item_known
    return list(map(Estimate, *(column.tolist() for column in columns)))
