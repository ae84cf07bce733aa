"""The catalogue: finding items by title, and adding, changing or withdrawing them."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from recsys.answers import items as answers
from recsys.state.snapshot import Snapshot

from .. import threads
from ..errors import blame
from ..request_schemas import ItemsRequest, SearchQuery
from ..response_schemas import Accepted, FoundItems
from ..served import records
from ..worker import Worker
from .events import WRITES


def add_routes(router: APIRouter, worker: Worker) -> None:
    @router.get("/v1/items", tags=["Items"])
    async def search_items(request: Annotated[SearchQuery, Query()]) -> FoundItems:
        """Searches the titles, and finds an exact id. The best matches come first, then the most rated."""
        return await threads.quick(_search, worker.snapshot, request)

    @router.put("/v1/items", tags=["Items"], responses=WRITES)
    async def put_items(request: ItemsRequest) -> Accepted:
        """Adds or changes items, all or none. A field that is left out stays as it is."""
        with blame("body", "items"):
            items = await threads.for_size(len(request.items))(_checked, worker.snapshot, request)
            await worker.follower.put_items(items)
        return Accepted(model=worker.version, accepted=len({item["item_id"] for item in items}))


def _search(snapshot: Snapshot, request: SearchQuery) -> FoundItems:
    found, total = answers.search_items(snapshot, request.q, request)
    return FoundItems(model=snapshot.model.version, total=total, items=records(found))


def _checked(snapshot: Snapshot, request: ItemsRequest) -> list[dict[str, Any]]:
    items: list[dict[str, Any]] = request.model_dump(exclude_none=True)["items"]
    snapshot.catalogue.check(items)
    return items
