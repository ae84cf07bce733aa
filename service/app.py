"""Puts one worker together."""

import asyncio
import gc
import logging
import multiprocessing
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from recsys.store.database import RatingStore

from .errors import Problem, Refusal
from .gateway import Gateway
from .guard import Guard
from .item_routes import add_item_routes
from .live_ratings import LiveRatings
from .page import add_page
from .prediction_routes import add_prediction_routes
from .rating_routes import add_rating_routes
from .reloader import Reloader
from .settings import Settings
from .status_routes import add_health_routes, add_metrics_route, add_model_route

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.25


def create_app() -> Gateway:
    """The factory that uvicorn calls in each worker."""
    settings = Settings.from_environment()
    # Torch's imports leave so many objects that each full collection would pause requests for 80 ms.
    gc.freeze()
    live = LiveRatings(RatingStore(settings.store.get_secret_value()))
    models = Reloader(settings.run, settings.scratch, live)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await live.refresh()
        checks = live.refresh, models.refresh, _stop_if_orphaned
        tasks = [asyncio.create_task(_repeat(check)) for check in checks]
        yield
        for task in tasks:
            task.cancel()
        live.close()

    app = FastAPI(
        title="recsys",
        version=version("recsys"),
        summary="Predicted ratings and recommendations.",
        lifespan=lifespan,
        redoc_url=None,
        exception_handlers={HTTPException: _as_problem},
        generate_unique_id_function=lambda route: route.name,
    )
    # The guard checks the key. This only documents it, which gives /docs its Authorize button.
    keyed: dict[str, Any] = {
        "dependencies": [Depends(HTTPBearer(auto_error=False))] if settings.api_key else [],
        "responses": {"4XX": {"model": Problem, "description": "Refused. `loc` names the field at fault"}},
    }
    v1, monitoring = APIRouter(prefix="/v1", **keyed), APIRouter(**keyed)
    add_prediction_routes(v1, models)
    add_item_routes(v1, models)
    add_rating_routes(v1, models, live)
    add_model_route(v1, models)
    add_metrics_route(monitoring)
    app.include_router(v1)
    app.include_router(monitoring)
    add_health_routes(app.router, models, live)
    add_page(app)
    return Gateway(app, [route for route in v1.routes if isinstance(route, APIRoute)], Guard(settings))


async def _repeat(check: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(POLL_SECONDS)
        try:
            await check()
        except Exception:  # If this loop ended, the worker would serve stale answers for good.
            logger.exception("%s failed, and will be tried again.", check.__qualname__)


async def _stop_if_orphaned() -> None:
    """A worker that outlived a killed supervisor would hold the port against the next server."""
    supervisor = multiprocessing.parent_process()
    if supervisor is not None and not supervisor.is_alive():
        signal.raise_signal(signal.SIGTERM)


async def _as_problem(request: Request, error: HTTPException) -> Response:
    """Gives an unknown path or method the same shape as every other refusal."""
    problem = Refusal.of(error.status_code, "no_such_route", ["path"], f"{error.detail}. See /docs.").problem
    # Starlette's own `Allow` lists only the first of a path's routes.
    methods = request.app.openapi()["paths"].get(request.scope["path"])
    headers = {"allow": ", ".join(methods).upper()} if methods else error.headers
    return Response(problem.model_dump_json(), error.status_code, headers, "application/json")
