"""Puts the FastAPI app together."""

import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from fastapi import APIRouter, Depends, FastAPI, Request, Response, params
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from recsys.config import Network
from recsys.limits import usable_cores
from recsys.store import RatingStore, default_store

from .errors import ErrorBody, Refusal
from .examples import with_examples
from .gateway import Gateway, route_path
from .guard import Guard
from .mounting import Mounted
from .routes import events, items, lists, page, predictions, status
from .strict_route import StrictRoute
from .worker import Worker


def create_app(
    run: str | os.PathLike[str],
    *,
    store: str | os.PathLike[str] | None = None,
    api_key: str | None = None,
    allowed_hosts: Iterable[str] = (),
    dependencies: Sequence[params.Depends] = (),
    network: Network | str | None = None,
) -> FastAPI:
    """The app that `recsys serve RUN` runs. `dependencies` apply to the routes that an API key guards."""
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))  # torch ignores a container's quota
    url = str(store or default_store(Path(run)))
    worker = Worker(Path(run), url, network=network)
    with closing(RatingStore(url)) as ratings:
        ratings.create()
    hosts = [allowed_hosts] if isinstance(allowed_hosts, str) else allowed_hosts
    guard = Guard(api_key, hosts)
    app = App(worker, guard, dependencies)
    app.add_middleware(Gateway, worker, guard, app.own_routes, app.is_unchanged)
    return app


class App(FastAPI):
    """It must stand behind a `Gateway`, which checks the host name and counts the requests."""

    def __init__(
        self, worker: Worker, guard: Guard, dependencies: Sequence[params.Depends] = (), **options: Any
    ) -> None:
        super().__init__(
            title="recsys",
            version=version("recsys"),
            summary="Predicted ratings and recommendations.",
            lifespan=worker.lifespan,
            exception_handlers={HTTPException: _refuse},
            # Behind a proxy the server knows neither its scheme nor its prefix, so every link is relative.
            servers=[{"url": "."}],
            root_path_in_servers=False,
            docs_url=None,
            redoc_url=None,
            redirect_slashes=False,
            **options,
        )
        self._worker, self._mounted = worker, Mounted(super().__call__)
        self.own_routes = self._add_routes([*([Depends(guard)] if guard.key else []), *dependencies])
        self._handlers = dict(self.exception_handlers)
        self._dependency_count = int(bool(guard.key)) + 1

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and "router" in scope:
            await self._mounted(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)

    def openapi(self) -> dict[str, Any]:
        return with_examples(super().openapi(), self._worker.snapshot)

    def _add_routes(self, guards: list[params.Depends]) -> list[StrictRoute]:
        shared: dict[str, Any] = {
            "route_class": StrictRoute,
            "dependency_overrides_provider": self,
            "generate_unique_id_function": lambda route: route.name,
        }
        refused = {"model": ErrorBody, "description": "Refused. `loc` names the field at fault"}
        guarded, public = (
            APIRouter(dependencies=guards, responses={"4XX": refused}, **shared),
            APIRouter(**shared),
        )
        for module in predictions, lists, items, events, status:
            module.add_routes(guarded, self._worker)
        status.add_health_routes(public, self._worker)
        page.add_routes(public)
        # `include_router` would work on copies, and miss a dependency that is later added to a route.
        self.router.routes += [*guarded.routes, *public.routes]
        return [route for route in self.routes if isinstance(route, StrictRoute)]

    def is_unchanged(self, route: StrictRoute) -> bool:
        """Whether the fast path would skip nothing that a user has added."""
        return (
            len(self.user_middleware) <= 1  # the gateway
            and len(route.dependencies) == len(route.dependant.dependencies) == self._dependency_count
            and not (self.router.dependencies or self.dependency_overrides)
            and self.exception_handlers == self._handlers
        )


async def _refuse(request: Request, error: HTTPException) -> Response:
    """Gives an unknown path or method the same shape as every other refusal."""
    if error.status_code in (404, 405) and error.detail == HTTPStatus(error.status_code).phrase:
        path = route_path(request.scope)
        bare = path.rstrip("/") or "/"
        methods = [m for route in request.app.own_routes if route.path == bare for m in route.methods]
        if methods and path != bare:
            query = request.scope["query_string"].decode("latin-1")
            target = "../" * (len(path) - len(bare)) + bare.rpartition("/")[2]
            return RedirectResponse(f"{target}?{query}" if query else target)
        # Starlette's own `Allow` lists only the first of a path's routes.
        headers = {"allow": ", ".join(methods)} if methods else error.headers
        error = Refusal.of(error.status_code, "no_such_route", ["path"], f"{error.detail}. See /docs.")
        error.headers = headers
    return await http_exception_handler(request, error)
