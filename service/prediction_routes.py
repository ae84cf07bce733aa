"""Ratings for given pairs."""

from typing import Annotated

from fastapi import APIRouter, Query

from recsys.data.ids import canonical_id
from recsys.live.predictor import User

from . import threads
from .errors import Refusal
from .reloader import Reloader
from .request_schemas import BatchRequest, ItemRating, PredictQuery, PredictRequest
from .response_schemas import BatchPrediction, Prediction
from .served import Pair, ServedModel, estimate

LARGE_BATCH = 256
_ANONYMOUS = ""  # holds the place of a user who is given by ratings alone


def add_prediction_routes(router: APIRouter, models: Reloader) -> None:
    @router.post("/predict", tags=["Predict"])
    async def predict(request: PredictRequest) -> Prediction:
        """The rating that a user would give an item. An unknown id gets the best estimate there is."""
        if request.user_id is None and request.ratings is None:
            raise Refusal.of(422, "missing", ["body", "user_id"], "Give `user_id`, `ratings`, or both.")
        return await _predict(models.served, request, request.ratings)

    @router.get("/predict", tags=["Predict"])
    async def predict_by_query(request: Annotated[PredictQuery, Query()]) -> Prediction:
        """The same, with the ids in the query."""
        return await _predict(models.served, request, None)

    @router.post("/predict/batch", tags=["Predict"])
    async def predict_batch(request: BatchRequest) -> BatchPrediction:
        """One prediction for each position of the two lists, in their order."""
        lane = threads.bulk if len(request.item_ids) > LARGE_BATCH else threads.quick
        return await lane(_predict_batch, models.served, request)


async def _predict(
    served: ServedModel, request: PredictRequest | PredictQuery, ratings: list[ItemRating] | None
) -> Prediction:
    user = await served.changed_user(request.user_id, ratings)
    found = await served.pairs.ask(Pair(request.user_id or _ANONYMOUS, request.item_id, user))
    return Prediction(
        model=served.version,
        user_id=request.user_id,
        item_id=request.item_id,
        rating=found.rating,
        std=found.std,
        user_known=found.user_known,
        item_known=found.item_known,
        probabilities=found.probabilities if request.distribution else None,
        levels=served.levels if request.distribution else None,
        unknown_items=served.unknown_items(ratings),
    )


def _predict_batch(served: ServedModel, request: BatchRequest) -> BatchPrediction:
    count = len(request.item_ids)
    user_ids = [_ANONYMOUS] * count if request.user_ids is None else request.user_ids
    if len(user_ids) != count:
        message = f"There are {len(user_ids)} `user_ids` for {count} `item_ids`."
        raise Refusal.of(422, "length_mismatch", ["body", "user_ids"], message)
    found = estimate(served.model, user_ids, request.item_ids, _batch_users(served, request))
    # The lists come straight from typed arrays, so validating each element would only cost time.
    return BatchPrediction.model_construct(
        model=served.version,
        ratings=found.rating.tolist(),
        stds=found.std.tolist(),
        user_known=found.user_known.tolist(),
        item_known=found.item_known.tolist(),
        probabilities=found.probabilities.tolist() if request.distribution else None,
        levels=served.levels if request.distribution else None,
        unknown_items=served.unknown_items(request.ratings),
    )


def _batch_users(served: ServedModel, request: BatchRequest) -> dict[int, User]:
    if request.user_ids is not None and not request.ratings:
        return served.changed_users(request.user_ids)
    if request.ratings is None:
        raise Refusal.of(422, "missing", ["body", "user_ids"], "Give `user_ids`, `ratings`, or both.")
    owners = {canonical_id(id) for id in set(request.user_ids or ())}
    if len(owners) > 1:
        message = "`ratings` are one user's, so `user_ids` must all be the same, or be left out."
        raise Refusal.of(422, "ambiguous", ["body", "user_ids"], message)
    user = served.user(owners.pop() if owners else None, request.ratings)
    return dict.fromkeys(range(len(request.item_ids)), user)
