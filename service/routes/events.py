"""Storing, listing and deleting a user's ratings and other events."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query

from recsys.answers import users
from recsys.answers.requests import UserItemEvent, UserItemRating, as_events
from recsys.data.events import Events
from recsys.state.snapshot import Snapshot

from .. import threads
from ..errors import ErrorBody, blame
from ..request_schemas import (
    DeleteQuery,
    EventsRequest,
    RatingsRequest,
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
            return await store(request.ratings)

    @router.post("/v1/events", tags=["Events"], responses=WRITES)
    async def store_events(request: EventsRequest) -> Stored:
        """The same for views, plays or purchases. Every one is kept, and none replaces a rating."""
        with blame("body", "events"):
            return await store(request.events)

    async def store(given: Sequence[UserItemRating | UserItemEvent]) -> Stored:
        snapshot = worker.snapshot

        def prepare() -> tuple[Events, list[str]]:
            events = as_events(given)
            snapshot.check_ratings(events.ratings)
            return events, users.unknown_items(snapshot, [event.item_id for event in given])

        events, unknown = await threads.for_size(len(given))(prepare)
        await worker.follower.put_events(events)
        return Stored(
            model=snapshot.model.version, accepted=len(events.with_latest_ratings()), unknown_items=unknown
        )

    @router.get("/v1/ratings", tags=["Events"])
    async def list_ratings(request: Annotated[UserQuery, Query()]) -> UserEvents:
        """A user's stored ratings and events."""
        return await threads.quick(_listed, worker.arms.snapshot_for(request.user_id), request.user_id, True)

    @router.get("/v1/history", tags=["Events"])
    async def history(request: Annotated[UserQuery, Query()]) -> UserEvents:
        """All of a user's events: those of the training data and the stored ones."""
        return await threads.quick(_listed, worker.arms.snapshot_for(request.user_id), request.user_id, False)

    @router.delete("/v1/ratings", tags=["Events"], responses=WRITES)
    async def delete_ratings(request: Annotated[DeleteQuery, Query()]) -> Deleted:
        """Deletes stored events. A model that was fitted on them keeps them until the next training."""
        deleted = await worker.follower.delete(request.user_id, request.item_id)
        return Deleted(model=worker.version, deleted=deleted)

    @router.delete("/v1/users", tags=["Events"], responses=WRITES)
    async def erase_user(request: Annotated[UserQuery, Query()]) -> Deleted:
        """Makes the user a stranger under every version, and keeps their past out of later trainings."""
        deleted = await worker.follower.forget(request.user_id)
        return Deleted(model=worker.version, deleted=deleted)


def _listed(snapshot: Snapshot, user_id: str, only_stored: bool) -> UserEvents:
    events = users.history(snapshot, user_id, only_stored=only_stored)
    rated = events["rating"].notna()
    return UserEvents(
        model=snapshot.model.version,
        user_id=user_id,
        ratings=records(events[rated].sort_values(["rating", "item_id"], ascending=[False, True])),
        events=records(events[~rated].sort_values(["time", "item_id"], ascending=[False, True])),
    )
