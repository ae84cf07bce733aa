"""The catalogue: finding items by title, and adding, changing or withdrawing them."""

from typing import Annotated

from fastapi import APIRouter, Query

from .. import threads
from ..errors import blame
from ..request_schemas import ItemsRequest, SearchQuery
from ..response_schemas import Accepted, FoundItems
from ..served import ServedModel, records
from ..worker import Worker
from .events import WRITES


def add_routes(router: APIRouter, worker: Worker) -> None:
    @router.get("/v1/items", tags=["Items"])
    async def search_items(request: Annotated[SearchQuery, Query()]) -> FoundItems:
        """Searches the titles, and finds an exact id. The best matches come first, then the most rated."""
        return await threads.quick(_search, worker.served, request)

    @router.put("/v1/items", tags=["Items"], responses=WRITES)
    async def put_items(request: ItemsRequest) -> Accepted:
        """Adds or changes items, all or none. A field that is left out stays as it is."""
        items = await threads.for_size(len(request.items))(
            lambda: request.model_dump(exclude_none=True)["items"]
        )
        with blame("body", "items"):
            await worker.follower.put_items(items)
        return Accepted(model=worker.served.version, accepted=len({item["item_id"] for item in items}))


def _search(served: ServedModel, request: SearchQuery) -> FoundItems:
    found = served.model.search_items(request.q, request.n, offset=request.offset)
    return FoundItems(model=served.version, total=found.attrs["total"], items=records(found))
