"""Storing, listing and deleting ratings."""

from collections.abc import Mapping
from typing import Annotated

from fastapi import APIRouter, Query

from . import threads
from .errors import Problem, blame
from .item_routes import records
from .live_ratings import LiveRatings
from .reloader import Reloader
from .request_schemas import DeleteQuery, StoreRequest, UserQuery
from .response_schemas import Deleted, RatedItem, Stored, UserRatings
from .served import ServedModel


def add_rating_routes(router: APIRouter, models: Reloader, live: LiveRatings) -> None:
    unavailable = {"model": Problem, "description": "The store cannot be reached"}

    @router.post("/ratings", tags=["Ratings"], responses={503: unavailable})
    async def store_ratings(request: StoreRequest) -> Stored:
        """Stores all of the ratings or none, durably, before it answers. Each replaces its pair's last."""
        served = models.served
        with blame("body", "ratings"):
            served.model.check_ratings([rated.rating for rated in request.ratings])
        ratings = {(rated.user_id, rated.item_id): rated.rating for rated in request.ratings}
        await live.put(ratings)
        return Stored(
            model=served.version,
            accepted=len(ratings),
            takes_effect="now" if served.model.folds_in else "next_training",
            unknown_items=served.unknown_items(request.ratings) or [],
        )

    @router.get("/ratings", tags=["Ratings"])
    async def list_ratings(request: Annotated[UserQuery, Query()]) -> UserRatings:
        """A user's stored ratings."""
        return await threads.quick(_listing, models.served, request.user_id, live.of(request.user_id))

    @router.delete("/ratings", tags=["Ratings"], responses={503: unavailable})
    async def delete_ratings(request: Annotated[DeleteQuery, Query()]) -> Deleted:
        """Deletes stored ratings. A model that was fitted on them keeps them until the next training."""
        deleted = await live.delete(request.user_id, request.item_id)
        return Deleted(model=models.served.version, deleted=deleted)

    @router.get("/history", tags=["Ratings"])
    async def history(request: Annotated[UserQuery, Query()]) -> UserRatings:
        """The ratings that the model was fitted on, overlaid by the stored ones."""
        served, user_id = models.served, request.user_id

        def overlay() -> UserRatings:
            fitted = {row["item_id"]: row["rating"] for row in records(served.model.history(user_id))}
            return _listing(served, user_id, {**fitted, **live.of(user_id)})

        return await threads.quick(overlay)


def _listing(served: ServedModel, user_id: str, ratings: Mapping[str, float]) -> UserRatings:
    best_first = sorted(ratings, key=lambda item: (-ratings[item], item))
    rated = [
        RatedItem(item_id=item, title=title, rating=ratings[item])
        for item, title in zip(best_first, served.titles(best_first), strict=True)
    ]
    return UserRatings(model=served.version, user_id=user_id, ratings=rated)
