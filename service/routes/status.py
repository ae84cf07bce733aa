"""What operators ask: the model, health and metrics."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from .. import metrics, threads
from ..response_schemas import Health, ModelDescription, Readiness, Status, UnusableEvents
from ..served import ServedModel
from ..worker import Worker


def add_routes(router: APIRouter, worker: Worker) -> None:
    @router.get("/v1/model", tags=["Operate"])
    async def describe_model() -> ModelDescription:
        """The model that is being served."""
        return await threads.quick(_describe, worker.served)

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
            model=worker.served.version,
            status=status,
            store="up" if follower.up else "down",
            model_is_current=is_current,
            unusable=UnusableEvents(**follower.unusable) if any(follower.unusable.values()) else None,
        )


def _describe(served: ServedModel) -> ModelDescription:
    model = served.model
    promised = {
        "model": served.version,
        "scale": model.scale,
        "folds_in": model.folds_in,
        "has_ratings": model.scale is not None,
        "has_titles": model.catalogue.has_titles,
        "tags": served.commonest_tags,
    }
    return ModelDescription.model_validate(model.describe() | promised, from_attributes=True)
