"""Lists of items: recommended, similar, or found by title."""

from typing import Annotated, Any

import pandas as pd
from fastapi import APIRouter, Query

from . import threads
from .errors import Refusal, blame
from .reloader import Reloader
from .request_schemas import RecommendRequest, SearchQuery, SimilarQuery
from .response_schemas import FoundItems, Recommendations, SimilarItems
from .served import ServedModel

LONG_LIST = 100
LARGE_CATALOGUE = 10_000


def add_item_routes(router: APIRouter, models: Reloader) -> None:
    @router.post("/recommend", tags=["Recommend"])
    async def recommend(request: RecommendRequest) -> Recommendations:
        """The best items that the user has not rated. With no user and no ratings, a list for a stranger."""
        served = models.served
        scores_many = request.rank_by == "rating" and len(served.model.items) > LARGE_CATALOGUE
        lane = threads.bulk if scores_many or request.n > LONG_LIST else threads.quick
        return await lane(_recommend, served, request)

    @router.get("/similar", tags=["Recommend"])
    async def similar(request: Annotated[SimilarQuery, Query()]) -> SimilarItems:
        """The items nearest to one item. An item that the model does not know gives 404."""
        served = models.served
        with blame("query", "item_id", status=404):
            items = await threads.quick(served.model.similar_items, request.item_id, request.n)
        return SimilarItems(model=served.version, items=records(items))

    @router.get("/items", tags=["Recommend"])
    async def search_items(request: Annotated[SearchQuery, Query()]) -> FoundItems:
        """Searches the titles. The most rated come first."""
        served = models.served
        items = await threads.quick(served.model.search_items, request.q, request.n)
        return FoundItems(model=served.version, items=records(items))


def records(frame: pd.DataFrame) -> list[Any]:
    """The frame's rows as dictionaries, with None for a missing title. `to_dict` is several times slower."""
    names = frame.columns.tolist()
    rows = frame.to_numpy(object, na_value=None).tolist()  # type: ignore[arg-type]  # the stubs omit None
    return [dict(zip(names, row, strict=True)) for row in rows]


def _recommend(served: ServedModel, request: RecommendRequest) -> Recommendations:
    if request.reasons and not served.model.folds_in:
        message = "Reasons need `solved` embeddings, and this model's are `learned`."
        raise Refusal.of(422, "value_error", ["body", "reasons"], message)
    user = served.user(request.user_id, request.ratings)
    with blame("body", "tag"):  # the one option that the schema cannot vouch for
        items = served.model.recommend(
            user,
            request.n,
            include=request.include,
            exclude=request.exclude,
            tag=request.tag,
            min_ratings=request.min_ratings,
            rank_by=request.rank_by,
            reasons=request.reasons,
            distribution=request.distribution,
        )
    return Recommendations(
        model=served.version,
        user_known=user.known,
        items=records(items),
        levels=served.levels if request.distribution else None,
        unknown_items=served.unknown_items(request.ratings),
    )
