"""How every route reads its request: within limits, and refusing what FastAPI alone would let pass."""

import json
from codecs import BOM_UTF8
from collections.abc import Callable, Coroutine
from typing import Any, get_type_hints
from urllib.parse import parse_qs

from fastapi import Depends, Request, Response
from fastapi.dependencies.utils import get_parameterless_sub_dependant
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from . import threads
from .errors import Refusal
from .guard import Headers, require_json
from .request_schemas import MAX_BODY_BYTES

LARGE_BODY_BYTES = 16_384


class StrictRoute(APIRoute):
    """For an endpoint whose one argument, if any, is a `Body` or a `Query` that is named `request`."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        self.schema: type[BaseModel] | None = get_type_hints(endpoint).get("request")
        self._solved = [*(options.get("dependencies") or ()), Depends(_refuse_if_invalid)]
        ours: dict[str, Any] = {"dependencies": self._solved, "response_model_exclude_none": True}
        super().__init__(path, endpoint, **options | ours)

    def _adopt_late_dependencies(self) -> None:
        """FastAPI ignores a dependency that is added after its route, which would leave the route open."""
        app: Any = self.dependency_overrides_provider
        for depends in *app.router.dependencies, *self.dependencies:
            if depends not in self._solved:
                self._solved.append(depends)
                dependant = get_parameterless_sub_dependant(depends=depends, path=self.path_format)
                self.dependant.dependencies.insert(-1, dependant)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def read_and_handle(unread: Request) -> Response:
            self._adopt_late_dependencies()
            request, headers = _ReadRequest(unread.scope, unread.receive), dict(unread.scope["headers"])
            if self.schema is not None:
                try:
                    request.content = await read_body(headers, request.receive)
                    request.validated = await validate(self.schema, request.scope, headers, request.content)
                except Refusal as refusal:
                    request.refusal = refusal
            response = await handle(request)
            response.headers.setdefault("cache-control", "no-store")
            return response

        return read_and_handle


class _ReadRequest(Request):
    content = b""
    validated: BaseModel | None = None
    refusal: Refusal | None = None
    _asked = False

    async def body(self) -> bytes:
        return self.content

    async def json(self) -> Any:
        """FastAPI asks first, and is spared a second validation. A dependency that asks gets plain JSON."""
        first, self._asked = not self._asked, True
        return self.validated if first else _parse_json(self.content)


async def _refuse_if_invalid(request: Request) -> None:
    """The last dependency, so that a caller whom an earlier one turns away gets that answer, and no 422."""
    if isinstance(request, _ReadRequest) and request.refusal:
        raise request.refusal


async def read_body(headers: Headers, receive: Receive) -> bytes:
    declared = int(headers.get(b"content-length", 0))
    chunks, size = [], 0
    while max(declared, size) <= MAX_BODY_BYTES:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if not message.get("more_body") and size <= MAX_BODY_BYTES:
            return b"".join(chunks)
    raise Refusal.of(413, "too_large", ["body"], f"The body is larger than {MAX_BODY_BYTES:,} bytes.")


async def validate(schema: type[BaseModel], scope: Scope, headers: Headers, body: bytes) -> BaseModel:
    if scope["method"] in ("POST", "PUT"):
        require_json(headers)
        if len(body) < LARGE_BODY_BYTES:
            return _from_body(schema, body)
        return await threads.bulk(_from_body, schema, body)
    if body:  # Ignoring it could turn the deletion of one rating into the deletion of all.
        raise Refusal.of(422, "unexpected_body", ["body"], "This route takes a query, not a body.")
    text = scope["query_string"].decode(errors="surrogateescape")
    fields = parse_qs(text, keep_blank_values=True, errors="surrogateescape")
    # A repeated name stays a list, which a field for one value refuses.
    return _validated(schema, {name: v[0] if len(v) == 1 else v for name, v in fields.items()}, "query")


def _from_body(schema: type[BaseModel], body: bytes) -> BaseModel:
    return _validated(schema, _parse_json(body), "body")


def _parse_json(body: bytes) -> Any:
    try:
        # Invalid Unicode passes as surrogates, so that validation can name the field that holds it.
        return json.loads(body.removeprefix(BOM_UTF8).decode(errors="surrogateescape"))
    except RecursionError:
        raise Refusal.of(422, "json_invalid", ["body"], "The JSON is nested too deeply.") from None
    except ValueError as error:
        raise Refusal.of(422, "json_invalid", ["body"], f"Invalid JSON: {error}") from None


def _validated(schema: type[BaseModel], fields: Any, source: str) -> BaseModel:
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        raise Refusal.invalid(error, source) from None
