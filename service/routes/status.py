"""What operators ask: the model, health and metrics."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from recsys.state.lists import cached
from recsys.state.snapshot import Snapshot

from .. import metrics, threads
from ..response_schemas import Health, ModelDescription, Readiness, Status, UnusableEvents
from ..worker import Worker

LISTED_TAGS = 50


def add_routes(router: APIRouter, worker: Worker) -> None:
    @router.get("/v1/model", tags=["Operate"])
    async def describe_model() -> ModelDescription:
        """The model that is being served."""
        return await threads.quick(_describe, worker.snapshot)

    text = {"content": {"text/plain": {"schema": {"type": "string"}}}}

    @router.get("/metrics", tags=["Operate"], response_class=Response, responses={200: text})
    async def scrape() -> Response:
        """Prometheus metrics, summed over this server's workers."""
        return Response(metrics.as_text(await worker.reports()), media_type=CONTENT_TYPE_LATEST)


def add_health_routes(router: APIRouter, worker: Worker) -> None:
    @router.get("/healthz", tags=["Operate"])
    async def health() -> Health:
        """Answers for as long as the worker's event loop turns."""
        return Health()

    @router.get("/readyz", tags=["Operate"], responses={503: {"model": Readiness}})
    async def readiness(response: Response) -> Readiness:
        """503 until the store has been read. `degraded` still predicts, and so gives 200."""
        follower, is_current = worker.follower, worker.reloader.is_current
        status: Status = "ready" if follower.up and is_current else "degraded"
        if not follower.loaded:
            status, response.status_code = "not_ready", 503
        return Readiness(
            model=worker.version,
            status=status,
            store="up" if follower.up else "down",
            model_is_current=is_current,
            unusable=UnusableEvents(**follower.unusable) if any(follower.unusable.values()) else None,
        )


def _describe(snapshot: Snapshot) -> ModelDescription:
    model, catalogue = snapshot.model, snapshot.catalogue
    promised = {
        "model": model.version,
        "scale": model.record.scale,
        "folds_in": model.rater is not None and model.rater.fold_in is not None,
        "has_ratings": model.rater is not None,
        "has_titles": catalogue.has_titles,
        "has_baskets": model.feedback.baskets,
        "repeats": model.feedback.repeats,
        "fields": catalogue.fields,
        "tags": cached(snapshot.lists.by_items, "tags", lambda: catalogue.commonest_tags(LISTED_TAGS)),
    }
    return ModelDescription.model_validate(model.record.public() | promised, from_attributes=True)
