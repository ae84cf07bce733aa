"""What operators ask: the model, health and metrics."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from . import metrics
from .live_ratings import LiveRatings
from .reloader import Reloader
from .response_schemas import Health, ModelDescription, Readiness, Scale


def add_model_route(router: APIRouter, models: Reloader) -> None:
    @router.get("/model", tags=["Operate"])
    async def describe_model() -> ModelDescription:
        """The model that is being served."""
        served = models.served
        scale = Scale(low=served.model.scale.low, high=served.model.scale.high, levels=served.levels)
        promised = {"model": served.version, "scale": scale, "folds_in": served.model.folds_in}
        return ModelDescription.model_validate(served.model.describe() | promised)


def add_health_routes(router: APIRouter, models: Reloader, live: LiveRatings) -> None:
    @router.get("/healthz", tags=["Operate"])
    async def health() -> Health:
        """Answers for as long as the worker's event loop turns."""
        return Health()

    @router.get("/readyz", tags=["Operate"], responses={503: {"model": Readiness}})
    async def readiness(response: Response) -> Readiness:
        """503 until the stored ratings have been read. `degraded` still predicts, and so gives 200."""
        if not live.loaded:
            response.status_code = 503
        sound = live.reachable and models.is_current
        return Readiness(
            model=models.served.version,
            status="not_ready" if not live.loaded else "ready" if sound else "degraded",
            store="up" if live.reachable else "down",
            model_is_current=models.is_current,
        )


def add_metrics_route(router: APIRouter) -> None:
    text = {"content": {"text/plain": {"schema": {"type": "string"}}}}

    @router.get("/metrics", tags=["Operate"], response_class=Response, responses={200: text})
    def scrape() -> Response:
        """Prometheus metrics, summed over this server's workers."""
        return Response(metrics.scrape(), media_type=CONTENT_TYPE_LATEST)
