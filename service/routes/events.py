"""Storing, listing and deleting a user's ratings and other events."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import pandas as pd
from fastapi import APIRouter, Query

from recsys.data.events import Events

from .. import threads
from ..errors import ErrorBody, blame
from ..request_schemas import (
    DeleteQuery,
    EventsRequest,
    RatingsRequest,
    UserItemEvent,
    UserItemRating,
    UserQuery,
)
from ..response_schemas import Deleted, Stored, UserEvents
from ..served import records
from ..worker import Worker

WRITES: dict[int | str, dict[str, Any]] = {
    503: {"model": ErrorBody, "description": "The store is unavailable"}
}


def add_routes(router: APIRouter, worker: Worker) -> None:
    @router.post("/v1/ratings", tags=["Events"], responses=WRITES)
    async def store_ratings(request: RatingsRequest) -> Stored:
        """Stores all of the ratings or none, durably, before it answers. Each replaces its pair's last."""
        with blame("body", "ratings"):
            ratings = [rated.rating for rated in request.ratings]
            worker.served.model.check_ratings(ratings)
            return await store(request.ratings, ratings=ratings)

    @router.post("/v1/events", tags=["Events"], responses=WRITES)
    async def store_events(request: EventsRequest) -> Stored:
        """The same for clicks, plays or purchases. Such an event never replaces a rating."""
        with blame("body", "events"):
            return await store(request.events, weights=[event.weight for event in request.events])

    async def store(given: Sequence[UserItemRating | UserItemEvent], **values: list[float]) -> Stored:
        served = worker.served

        def prepare() -> tuple[Events, Stored]:
            users, items = [event.user_id for event in given], [event.item_id for event in given]
            events = Events.from_ids(users, items, times=[event.time for event in given], **values)
            pairs = len(set(zip(users, items, strict=True)))
            return events, Stored(model=served.version, accepted=pairs, unknown_items=served.unknown(items))

        events, answer = await threads.for_size(len(given))(prepare)
        await worker.follower.put_events(events)
        return answer

    @router.get("/v1/ratings", tags=["Events"])
    async def list_ratings(request: Annotated[UserQuery, Query()]) -> UserEvents:
        """A user's stored ratings and events."""
        served = worker.served
        return await threads.quick(_listed, served.version, served.model.stored, request.user_id)

    @router.get("/v1/history", tags=["Events"])
    async def history(request: Annotated[UserQuery, Query()]) -> UserEvents:
        """All of a user's events: those of the training data, overlaid by the stored ones."""
        served = worker.served
        return await threads.quick(_listed, served.version, served.model.history, request.user_id)

    @router.delete("/v1/ratings", tags=["Events"], responses=WRITES)
    async def delete_ratings(request: Annotated[DeleteQuery, Query()]) -> Deleted:
        """Deletes stored events. A model that was fitted on them keeps them until the next training."""
        deleted = await worker.follower.delete(request.user_id, request.item_id)
        return Deleted(model=worker.served.version, deleted=deleted)

    @router.delete("/v1/users", tags=["Events"], responses=WRITES)
    async def erase_user(request: Annotated[UserQuery, Query()]) -> Deleted:
        """Makes the user a stranger under every version, and keeps their past out of later trainings."""
        deleted = await worker.follower.forget(request.user_id)
        return Deleted(model=worker.served.version, deleted=deleted)


def _listed(version: str, events_of: Callable[[str], pd.DataFrame], user_id: str) -> UserEvents:
    events = events_of(user_id)
    rated = events["rating"].notna()
    return UserEvents(
        model=version,
        user_id=user_id,
        ratings=records(events[rated].sort_values(["rating", "item_id"], ascending=[False, True])),
        events=records(events[~rated].sort_values(["time", "item_id"], ascending=[False, True])),
    )
