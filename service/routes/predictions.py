"""Ratings for given pairs."""

from typing import Annotated

from fastapi import APIRouter, Query

from recsys.data.ids import canonical_id
from recsys.live.users import User

from .. import threads
from ..errors import Refusal
from ..request_schemas import BatchRequest, OwnEvents, PredictQuery, PredictRequest
from ..response_schemas import BatchPrediction, Prediction
from ..served import Pair, ServedModel, estimate_pairs
from ..worker import Worker

_NO_EVENTS = OwnEvents()
_ANONYMOUS = ""  # holds the place of a user who is given by ratings alone


def add_routes(router: APIRouter, worker: Worker) -> None:
    @router.post("/v1/predict", tags=["Predict"])
    async def predict(request: PredictRequest) -> Prediction:
        """The rating that a user would give an item. An unknown id gets the best estimate there is."""
        if request.user_id is None and request.ratings is None and request.events is None:
            raise Refusal.of(422, "missing", ["body", "user_id"], "Give `user_id`, `ratings`, or both.")
        return await predict_one(request, request)

    @router.get("/v1/predict", tags=["Predict"])
    async def predict_by_query(request: Annotated[PredictQuery, Query()]) -> Prediction:
        """The same, with the ids in the query."""
        return await predict_one(request, _NO_EVENTS)

    async def predict_one(request: PredictRequest | PredictQuery, own: OwnEvents) -> Prediction:
        served = worker.served
        served.require_ratings("path")
        user = await served.user_without_blocking(request.user_id, own)
        pair = Pair(
            request.user_id or _ANONYMOUS, request.item_id, request.time, user if user.changed else None
        )
        if served.is_slow_to_fold_in(user):
            (found,) = await threads.bulk(estimate_pairs, served.model, [pair])
        else:
            found = await served.pairs.ask(pair)
        worker.metrics.count_predictions([found.user_known], [found.item_known])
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
            unknown_items=served.unknown_in(own),
        )

    @router.post("/v1/predict/batch", tags=["Predict"])
    async def predict_batch(request: BatchRequest) -> BatchPrediction:
        """One prediction for each position of the two lists, in their order."""
        worker.served.require_ratings("path")
        lane = threads.for_size(len(request.item_ids) + request.own_size)
        batch = await lane(_predict_batch, worker.served, request)
        worker.metrics.count_predictions(batch.user_known, batch.item_known)
        return batch


def _predict_batch(served: ServedModel, request: BatchRequest) -> BatchPrediction:
    count = len(request.item_ids)
    user_ids = [_ANONYMOUS] * count if request.user_ids is None else request.user_ids
    for name, values in ("user_ids", user_ids), ("times", request.times):
        if values is not None and len(values) != count:
            message = f"There are {len(values)} `{name}` for {count} `item_ids`."
            raise Refusal.of(422, "length_mismatch", ["body", name], message)
    found = served.model.estimate(user_ids, request.item_ids, request.times, _given_user(served, request))
    # The lists come straight from typed arrays, so validating each element would only cost time.
    return BatchPrediction.model_construct(
        model=served.version,
        ratings=found.rating.tolist(),
        stds=found.std.tolist(),
        user_known=found.user_known.tolist(),
        item_known=found.item_known.tolist(),
        probabilities=found.probabilities.tolist() if request.distribution else None,
        levels=served.levels if request.distribution else None,
        unknown_items=served.unknown_in(request),
    )


def _given_user(served: ServedModel, request: BatchRequest) -> dict[int, User] | None:
    """The user whom the request's own ratings and events describe, at every position."""
    if request.user_ids is not None and not request.own_size:
        return None
    if request.ratings is None and request.events is None:
        raise Refusal.of(422, "missing", ["body", "user_ids"], "Give `user_ids`, `ratings`, or both.")
    owners = {canonical_id(id) for id in set(request.user_ids or ())}
    if len(owners) > 1:
        message = "`ratings` are one user's, so `user_ids` must all be the same, or be left out."
        raise Refusal.of(422, "ambiguous", ["body", "user_ids"], message)
    user = served.user(owners.pop() if owners else None, request)
    return dict.fromkeys(range(len(request.item_ids)), user)
