"""Runs the dependencies of an app in which the service is mounted.

FastAPI applies them to that app's own routes only, so its authentication would not cover ours.
"""

from fastapi import Request, Response, params
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Mounted:
    """Makes `app` the endpoint of a route that has the outer app's dependencies, overrides and handlers."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._routes: dict[int, APIRoute] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        parent = scope.get("app")
        dependencies: list[params.Depends] = []
        for router in scope["router"], getattr(parent, "router", None):  # the outermost, and the nearest
            dependencies += [d for d in getattr(router, "dependencies", ()) if d not in dependencies]
        if not dependencies:
            return await self._app(scope, receive, send)
        route = self._routes.get(id(parent))
        if route is None or route.dependencies != dependencies:
            overrides = parent if hasattr(parent, "dependency_overrides") else None
            route = APIRoute(
                "/", self._admit, dependencies=dependencies, dependency_overrides_provider=overrides
            )
            self._routes[id(parent)] = route
        return await route.app(scope, _Recorder(receive), send)

    async def _admit(self, request: Request, response: Response) -> Response:
        assert isinstance(request.receive, _Recorder)
        return _Onward(self._app, request.receive.replay, response.headers.raw)


class _Recorder:
    """A dependency may read the body, as one that checks a signature does. The service must get it too."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._read: list[Message] = []

    async def __call__(self) -> Message:
        self._read.append(await self._receive())
        return self._read[-1]

    async def replay(self) -> Message:
        return self._read.pop(0) if self._read else await self._receive()


class _Onward(Response):
    """The service's answer, with any headers that the dependencies have set."""

    def __init__(self, app: ASGIApp, receive: Receive, headers: list[tuple[bytes, bytes]]) -> None:
        super().__init__()
        self._app, self._receive, self._extra_headers = app, receive, headers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def add_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *self._extra_headers]
            await send(message)

        await self._app(dict(scope), self._receive, add_headers)
        if self.background is not None:
            await self.background()
