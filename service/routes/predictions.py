"""Ratings for given pairs."""

from typing import Annotated

from fastapi import APIRouter, Query

from recsys.answers.predictions import Pairs, estimate
from recsys.answers.users import user_of
from recsys.data.ids import canonical_id
from recsys.state.log import User
from recsys.state.snapshot import Snapshot

from .. import threads
from ..arms import Arms
from ..coalescer import Coalescer
from ..errors import Refusal, blame
from ..request_schemas import BatchRequest, PredictQuery, PredictRequest
from ..response_schemas import BatchPrediction, Prediction
from ..served import is_slow, levels_of, predict_all
from ..worker import Worker

_ANONYMOUS = ""  # holds the place of a user who is given by ratings alone


def add_routes(router: APIRouter, worker: Worker) -> None:
    passes = Coalescer(predict_all)

    @router.post("/v1/predict", tags=["Predict"])
    async def predict(request: PredictRequest) -> Prediction:
        """The rating that a user would give an item. An unknown id gets the best estimate there is."""
        if request.user_id is None and request.ratings is None and request.events is None:
            raise Refusal.of(422, "missing", ["body", "user_id"], "Give `user_id`, `ratings`, or both.")
        return await predict_one(request, request.own_size)

    @router.get("/v1/predict", tags=["Predict"])
    async def predict_by_query(request: Annotated[PredictQuery, Query()]) -> Prediction:
        """The same, with the ids in the query."""
        return await predict_one(request, 0)

    async def predict_one(request: PredictRequest | PredictQuery, own_size: int) -> Prediction:
        snapshot = worker.arms.snapshot_for(request.user_id)
        _require_ratings(snapshot)
        ask = passes.ask_aside if is_slow(snapshot, request.user_id, own_size) else passes.ask
        with blame("body"):
            found = await ask(snapshot, request)
        worker.metrics.count_predictions([found.user_known], [found.item_known])
        return found

    @router.post("/v1/predict/batch", tags=["Predict"])
    async def predict_batch(request: BatchRequest) -> BatchPrediction:
        """One prediction for each position of the two lists, in their order."""
        _require_ratings(worker.snapshot)
        lane = threads.for_size(len(request.item_ids) + request.own_size)
        with blame("body"):
            batch = await lane(_predict_in_arms, worker.arms, request)
        worker.metrics.count_predictions(batch.user_known, batch.item_known)
        return batch


def _require_ratings(snapshot: Snapshot) -> None:
    if snapshot.model.rater is None:
        message = "This model was trained without ratings, so it predicts none. It can only recommend."
        raise Refusal.of(422, "no_ratings", ["path"], message)


def _predict_in_arms(arms: Arms, request: BatchRequest) -> BatchPrediction:
    """Each pair is answered by its user's version."""
    user_ids = (arms.experiment and request.user_ids) or []
    now = {version: replica.snapshot for version, replica in arms.replicas.items()}  # writes go on meanwhile
    by_user = {id: now[arms.snapshot_for(canonical_id(id)).model.version] for id in set(user_ids)}
    snapshots = set(by_user.values())
    if len(snapshots) < 2:
        return _predict_batch(snapshots.pop() if snapshots else arms.current.snapshot, request)
    batches = {snapshot: _predict_batch(snapshot, request) for snapshot in snapshots}
    own = [batches[by_user[id]] for id in user_ids]
    if any(batch.levels != own[0].levels for batch in batches.values()):
        message = "The versions in the experiment have different levels. Ask for one user at a time."
        raise Refusal.of(422, "ambiguous", ["body", "distribution"], message)
    names = ["ratings", "stds", "user_known", "item_known", *["probabilities"] * request.distribution]
    merged = {name: [getattr(batch, name)[at] for at, batch in enumerate(own)] for name in names}
    return own[0].model_copy(update=merged | {"models": [batch.model for batch in own]})


def _predict_batch(snapshot: Snapshot, request: BatchRequest) -> BatchPrediction:
    count = len(request.item_ids)
    user_ids = [_ANONYMOUS] * count if request.user_ids is None else request.user_ids
    for name, values in ("user_ids", user_ids), ("times", request.times):
        if values is not None and len(values) != count:
            message = f"There are {len(values)} `{name}` for {count} `item_ids`."
            raise Refusal.of(422, "length_mismatch", ["body", name], message)
    user = _given_user(snapshot, request)
    given = dict.fromkeys(range(count), user) if user and user.given else None
    found = estimate(snapshot, Pairs.of(snapshot, user_ids, request.item_ids, request.times, given))
    # The lists come straight from typed arrays, so validating each element would only cost time.
    return BatchPrediction.model_construct(
        model=snapshot.model.version,
        ratings=found.rating.tolist(),
        stds=found.std.tolist(),
        user_known=found.user_known.tolist(),
        item_known=found.item_known.tolist(),
        probabilities=found.probabilities.tolist() if request.distribution else None,
        levels=levels_of(snapshot) if request.distribution else None,
        unknown_items=user.unknown_items if user else None,
    )


def _given_user(snapshot: Snapshot, request: BatchRequest) -> User | None:
    """The user whom the request's own ratings and events describe."""
    if request.ratings is None and request.events is None:
        if request.user_ids is not None:
            return None
        raise Refusal.of(422, "missing", ["body", "user_ids"], "Give `user_ids`, `ratings`, or both.")
    owners = {canonical_id(id) for id in set(request.user_ids or ())}
    if len(owners) > 1 and request.own_size:
        message = "`ratings` are one user's, so `user_ids` must all be the same, or be left out."
        raise Refusal.of(422, "ambiguous", ["body", "user_ids"], message)
    return user_of(snapshot, owners.pop() if owners else None, request)
