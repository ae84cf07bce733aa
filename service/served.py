"""One loaded model, and the passes that its requests share. A request takes one and keeps it to the end."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any, NamedTuple

import pandas as pd

from recsys.data.ids import Id
from recsys.live.entries import ENTRY
from recsys.live.users import User
from recsys.recommender import Recommender

from . import threads
from .coalescer import Coalescer
from .errors import Refusal, blame
from .request_schemas import OwnEvents

LISTED_TAGS = 50
# Beyond these, a shared pass would hold up the event loop for too long.
LARGE_CATALOGUE = 20_000
LONG_HISTORY = 2_000


class Pair(NamedTuple):
    user_id: Id
    item_id: Id
    time: float | None
    user: User | None


class Estimate(NamedTuple):
    rating: float
    std: float
    probabilities: list[float]
    user_known: bool
    item_known: bool


class ServedModel:
    def __init__(self, model: Recommender) -> None:
        self.model = model
        self.version = model.version
        self.levels = None if model.scale is None else list(model.scale.levels)
        # A method of `self` here would make a cycle, and keep a replaced model in memory for a while.
        self.pairs = Coalescer(partial(estimate_pairs, model))
        self.lists = Coalescer(model.lists, threads.lists if len(model.items) > LARGE_CATALOGUE else None)

    @cached_property
    def commonest_tags(self) -> list[str]:
        table = self.model.catalogue.table
        tags = table["tags"].combine_chunks().flatten().to_pylist() if "tags" in table.column_names else []
        return [tag for tag, _ in Counter(tags).most_common(LISTED_TAGS)]

    def require_ratings(self, *loc: str) -> None:
        if self.levels is None:
            message = "This model was trained without ratings, so it predicts none. It can only recommend."
            raise Refusal.of(422, "no_ratings", loc, message)

    def user(self, user_id: str | None, own: OwnEvents) -> User:
        """The user, with the request's own ratings and events laid over their history."""
        if not (own.ratings or own.events):
            return self.model.user(user_id)
        with blame("body", "ratings"):
            return self.model.user(user_id, map(vars, own.ratings or ()), map(vars, own.events or ()))

    async def user_without_blocking(self, user_id: str | None, own: OwnEvents) -> User:
        """`user`, off the event loop where the request brings many events."""
        if own.own_size > threads.LARGE:
            return await threads.bulk(self.user, user_id, own)
        return self.user(user_id, own)

    def is_slow_to_fold_in(self, user: User) -> bool:
        if not user.changed:
            return False
        new_events = (len(user.observed) + len(user.given)) // ENTRY.itemsize
        return bool(self.model.user_counts[user.row] + new_events > LONG_HISTORY)

    def unknown(self, item_ids: Iterable[str]) -> list[str]:
        """The items that were neither in the training data nor put into the catalogue."""
        fitted, updates = self.model.items, self.model.catalogue.updates
        return [id for id in dict.fromkeys(item_ids) if fitted.row(id) == len(fitted) and id not in updates]

    def unknown_in(self, own: OwnEvents) -> list[str] | None:
        if own.ratings is None and own.events is None:
            return None
        return self.unknown(event.item_id for given in (own.ratings, own.events) for event in given or ())


def records(frame: pd.DataFrame) -> list[Any]:
    """The frame's rows as dictionaries, with None for what is missing. `to_dict` is several times slower."""
    names = frame.columns.tolist()
    rows = frame.to_numpy(object, na_value=None).tolist()  # type: ignore[arg-type]  # the stubs omit None
    return [dict(zip(names, row, strict=True)) for row in rows]


def estimate_pairs(model: Recommender, pairs: list[Pair]) -> list[Estimate]:
    user_ids, item_ids, times, users = map(list, zip(*pairs, strict=True))
    given = {position: user for position, user in enumerate(users) if user is not None}
    found = model.estimate(user_ids, item_ids, None if times.count(None) == len(times) else times, given)
    columns = found.rating, found.std, found.probabilities, found.user_known, found.item_known
    return list(map(Estimate, *(column.tolist() for column in columns)))
