"""The passes through a model that requests share."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import pandas as pd

from recsys.answers.lists import ListRequest, recommend
from recsys.answers.predictions import Pairs, estimate
from recsys.answers.requests import OwnEvents
from recsys.answers.users import user_of
from recsys.state.log import ENTRY
from recsys.state.snapshot import Snapshot

from .request_schemas import PredictQuery, PredictRequest, RecommendRequest
from .response_schemas import Prediction, Recommendations, RecommendedItem
from .threads import LARGE

LONG_HISTORY = 2_000  # events. Beyond this, a shared pass would hold up the event loop for too long
_NO_EVENTS = OwnEvents()


def is_slow(snapshot: Snapshot, user_id: str | None, own_size: int) -> bool:
    """Whether the user's events are too many to go through on the event loop."""
    log = snapshot.log
    new = own_size + (len(log.later(user_id)) // ENTRY.itemsize if user_id else 0)
    if not new:
        return False
    return own_size > LARGE or new + int(log.model.user_counts[log.user(user_id).row]) > LONG_HISTORY


def recommend_all(snapshot: Snapshot, requests: list[RecommendRequest]) -> list[Recommendations]:
    asked = [ListRequest(user_of(snapshot, request.user_id, request), request) for request in requests]
    # The items come straight from typed arrays, so validating each would only cost time.
    return [
        Recommendations.model_construct(
            model=snapshot.model.version,
            user_known=user.known,
            items=cast("list[RecommendedItem]", items),
            levels=levels_of(snapshot) if options.distribution else None,
            unknown_items=user.unknown_items,
        )
        for (user, options), items in zip(asked, recommend(snapshot, asked).records(asked), strict=True)
    ]


def predict_all(snapshot: Snapshot, requests: list[PredictRequest | PredictQuery]) -> list[Prediction]:
    users = [
        user_of(snapshot, each.user_id, each if isinstance(each, OwnEvents) else _NO_EVENTS)
        for each in requests
    ]
    items = snapshot.catalogue.rows([each.item_id for each in requests])
    moments = np.array([each.time for each in requests], float)
    found = estimate(snapshot, Pairs.of_lists(snapshot, users, moments, np.arange(len(users)), items))
    columns = (column.tolist() for column in found)
    return [
        Prediction(
            model=snapshot.model.version,
            user_id=request.user_id,
            item_id=request.item_id,
            rating=rating,
            std=std,
            user_known=user_known,
            item_known=item_known,
            probabilities=probabilities if request.distribution else None,
            levels=levels_of(snapshot) if request.distribution else None,
            unknown_items=user.unknown_items,
        )
        for request, user, rating, std, probabilities, user_known, item_known in zip(
            requests, users, *columns, strict=True
        )
    ]


def levels_of(snapshot: Snapshot) -> list[float]:
    return list(snapshot.model.require_rater().network.scale.levels)


def records(columns: Mapping[str, Any] | pd.DataFrame) -> list[Any]:
    """The rows as dictionaries, with None for what is missing. `to_dict` is several times slower."""
    frame = pd.DataFrame(columns)
    rows = frame.to_numpy(object, na_value=None).tolist()  # type: ignore[arg-type]  # the stubs omit None
    return [dict(zip(frame.columns.tolist(), row, strict=True)) for row in rows]
