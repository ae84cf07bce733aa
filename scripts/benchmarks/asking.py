"""Many lists from our model, in shared passes, as the service answers requests that arrive together."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

import recsys
from recsys.answers.lists import Listed, ListRequest, recommend
from recsys.answers.requests import ListOptions, from_keywords
from recsys.recommender import with_lists

from .measuring import Lists

PER_CALL = 5000


def lists_for(
    model: recsys.Recommender,
    test: pd.DataFrame,
    given: pd.DataFrame | None = None,
    times: Mapping[Any, float] | None = None,
    **options: Any,
) -> Lists:
    """A list for each test user. Their `given` events are sent with the request, and so is their time."""
    lists: dict[Any, list[Any]] = {user: [] for user in test["user"].tolist()}
    users, events = list(lists), {} if given is None else items_by_user(given)
    shared, snapshot = from_keywords(ListOptions, options), with_lists(model.snapshot)

    def request(user: Any) -> ListRequest:
        own = shared if times is None else shared.model_copy(update={"time": float(times[user])})
        return ListRequest(model.user(user, events=events.get(user)), own)

    for first in range(0, len(users), PER_CALL):
        listed = recommend(snapshot, [request(user) for user in users[first : first + PER_CALL]])
        items = pd.Series(listed.columns["item_id"]).astype(test["item"].dtype)
        for owner, item in zip(listed.owners.tolist(), items.tolist(), strict=True):
            lists[users[first + owner]].append(item)
    return lists


def one_batch(model: recsys.Recommender, users: Sequence[str], **options: Any) -> Listed:
    """The model must have made a list before."""
    shared, snapshot = from_keywords(ListOptions, options), model.snapshot
    return recommend(snapshot, [ListRequest(snapshot.log.user(user), shared) for user in users])


def items_by_user(events: pd.DataFrame) -> dict[Any, list[Any]]:
    found: dict[Any, list[Any]] = {}
    for user, item in zip(events["user"].tolist(), events["item"].tolist(), strict=True):
        found.setdefault(user, []).append(item)
    return found
