"""Lists of items: recommended to a user, or similar to an item."""

import math
from typing import Annotated

from fastapi import APIRouter, Query

from recsys.live.list_requests import ListRequest
from recsys.live.users import User

from .. import threads
from ..errors import Refusal, blame
from ..fields import as_list
from ..request_schemas import RecommendRequest, SimilarQuery
from ..response_schemas import Item, Recommendations, SimilarItems
from ..served import ServedModel, records
from ..worker import Worker


def add_routes(router: APIRouter, worker: Worker) -> None:
    @router.post("/v1/recommend", tags=["Recommend"])
    async def recommend(request: RecommendRequest) -> Recommendations:
        """The best items that the user has not had. With no user and no ratings, a list for a stranger."""
        served = worker.served
        if request.rank_by == "rating" or request.distribution:
            served.require_ratings("body", "distribution" if request.distribution else "rank_by")
        user = await served.user_without_blocking(request.user_id, request)
        asked = _list_request(user, request)
        with blame("body", "tag"):  # the one option that the schema cannot vouch for
            if _size(served, request) > threads.LARGE or served.is_slow_to_fold_in(user):
                (listing,) = await threads.bulk(served.model.lists, [asked])
            else:
                listing = await served.lists.ask(asked)
        return Recommendations(
            model=served.version,
            user_known=listing.user_known,
            items=listing.items,
            levels=served.levels if request.distribution else None,
            unknown_items=served.unknown_in(request),
        )

    @router.get("/v1/similar", tags=["Recommend"])
    async def similar(request: Annotated[SimilarQuery, Query()]) -> SimilarItems:
        """The items nearest to one item. An item that the model does not know gives 404."""
        return await threads.quick(_similar, worker.served, request)


def _size(served: ServedModel, request: RecommendRequest) -> int:
    """Roughly how many items the request has the model go through one by one."""
    size = len(request.include or ()) + len(request.exclude or ())
    if request.rank_by == "rating" and request.include is None:
        size += len(served.model.items)
    return size + request.offset + request.n * (1 + request.reasons)


def _list_request(user: User, request: RecommendRequest) -> ListRequest:
    return ListRequest(
        user=user,
        n=request.n,
        offset=request.offset,
        include=request.include,
        exclude=request.exclude,
        tags=() if request.tag is None else as_list(request.tag),
        min_ratings=request.min_ratings,
        rank_by=request.rank_by,
        diversity=request.diversity,
        reasons=request.reasons,
        distribution=request.distribution,
        time=math.nan if request.time is None else request.time,
    )


def _similar(served: ServedModel, request: SimilarQuery) -> SimilarItems:
    catalogue = served.model.catalogue
    if (row := catalogue.row(request.item_id)) == catalogue.unknown:
        raise Refusal.of(
            404, "value_error", ["query", "item_id"], f"the model has no item {request.item_id!r}"
        )
    with blame("query", "tag"):
        found = served.model.similar_items(**request.model_dump())
    item = Item(item_id=request.item_id, title=catalogue.titles[row])
    return SimilarItems(model=served.version, item=item, items=records(found))
