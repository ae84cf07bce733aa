"""Lists: of items for a user, of items for an item, and of users for an item."""

from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query

from recsys.answers import items
from recsys.answers.filters import is_quick
from recsys.state.snapshot import Snapshot

from .. import threads
from ..coalescer import Coalescer
from ..errors import blame
from ..request_schemas import AudienceQuery, RecommendRequest, SimilarQuery
from ..response_schemas import Audience, Item, Recommendations, SimilarItems
from ..served import is_slow, recommend_all, records
from ..worker import Worker


def add_routes(router: APIRouter, worker: Worker) -> None:
    passes = Coalescer(recommend_all)

    @router.post("/v1/recommend", tags=["Recommend"])
    async def recommend(request: RecommendRequest) -> Recommendations:
        """The best items for a user. With no user, ratings or events, a list for a stranger."""
        arms, user_id = worker.arms, request.user_id
        snapshot = arms.snapshot_for(user_id)
        inline = is_quick(snapshot, request) and not is_slow(snapshot, user_id, request.own_size)
        with blame("body"):
            answer = await (passes.ask if inline else passes.ask_aside)(snapshot, request)
        if request.placement is not None:
            experiment = arms.experiment.name if arms.experiment and user_id else None
            answer.list_id = worker.recorder.add(answer, user_id, request.placement, experiment)
        return answer

    @router.get("/v1/similar", tags=["Recommend"])
    async def similar(request: Annotated[SimilarQuery, Query()]) -> SimilarItems:
        """The items nearest to one item, or bought together with it. An unknown item gives 404."""
        with blame("query"):
            return await threads.quick(_similar, worker.snapshot, request)

    @router.get("/v1/audience", tags=["Recommend"])
    async def audience(request: Annotated[AudienceQuery, Query()]) -> Audience:
        """The users who are likeliest to choose an item."""
        snapshot = worker.snapshot
        with blame("query"):
            found = await threads.bulk(lambda: records(items.audience(snapshot, request.item_id, request)))
        return Audience(model=snapshot.model.version, users=found)


def _similar(snapshot: Snapshot, request: SimilarQuery) -> SimilarItems:
    found = items.similar_items(snapshot, request.item_id, request)
    (item,) = records(snapshot.catalogue.describe(np.array([snapshot.catalogue.row(request.item_id)])))
    return SimilarItems(model=snapshot.model.version, item=Item(**item), items=records(found))
