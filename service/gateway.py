"""The middleware that guards and times every request, and the fast path for predict and recommend."""

from collections.abc import Callable
from time import perf_counter

from fastapi import Request
from fastapi.exception_handlers import http_exception_handler
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .errors import Refusal
from .guard import Guard, Headers
from .strict_route import StrictRoute, read_body, validate
from .worker import Worker

FAST_PATHS = frozenset({"/v1/predict", "/v1/predict/batch", "/v1/recommend"})
_JSON_HEADERS = [(b"content-type", b"application/json"), (b"cache-control", b"no-store")]


class Gateway:
    def __init__(
        self,
        app: ASGIApp,
        worker: Worker,
        guard: Guard,
        routes: list[StrictRoute],
        is_unchanged: Callable[[StrictRoute], bool],
    ) -> None:
        self._app, self._worker, self._guard, self._is_unchanged = app, worker, guard, is_unchanged
        self._routes = {(method, route.path): route for route in routes for method in route.methods or ()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = perf_counter(), 500
        method, path = "GET" if scope["method"] == "HEAD" else scope["method"], route_path(scope)
        route, headers = self._routes.get((method, path)), dict(scope["headers"])
        try:
            self._guard.check(scope, path, headers)
            if not self._worker.is_running():  # Starlette does not run a mounted app's lifespan.
                await self._worker.start()
            if route and path in FAST_PATHS and "router" not in scope and self._is_unchanged(route):
                status = await _answer_directly(route, scope, headers, receive, send)
            else:
                status = await self._delegate(scope, receive, send)
        except Refusal as refusal:
            status, response = refusal.status_code, await http_exception_handler(Request(scope), refusal)
            await response(scope, receive, send)
        except ClientDisconnect:
            status = 499
        finally:
            # Labels come from a fixed set, or clients could grow the metrics without bound.
            labels = (method, path) if route else ("other", "other")
            self._worker.metrics.count_request(*labels, status, perf_counter() - started)

    async def _delegate(self, scope: Scope, receive: Receive, send: Send) -> int:
        status = 500

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        await self._app(scope, receive, note_status)
        return status


def route_path(scope: Scope) -> str:
    """The path without the prefix under which the app is mounted."""
    path: str = scope["path"]
    prefix = scope.get("root_path")
    return path.removeprefix(prefix) if prefix and path.startswith(f"{prefix}/") else path


async def _answer_directly(
    route: StrictRoute, scope: Scope, headers: Headers, receive: Receive, send: Send
) -> int:
    """Skips FastAPI's router and dependency solver, which cost more than a prediction does."""
    assert route.schema is not None
    answer = await route.endpoint(
        await validate(route.schema, scope, headers, await read_body(headers, receive))
    )
    body = answer.__pydantic_serializer__.to_json(answer, exclude_none=True)
    sent_headers = [*_JSON_HEADERS, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": sent_headers})
    await send({"type": "http.response.body", "body": body})
    return 200
