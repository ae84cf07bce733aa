"""The outermost layer: guards and times every request, and runs the /v1 routes itself.

FastAPI declares and documents those routes, but its middleware and dependency solver cost more than a
prediction does. Each of them takes at most one pydantic model and returns one, so little is needed to run it.
"""

import json
from collections.abc import Iterable
from time import perf_counter
from typing import Any, get_type_hints
from urllib.parse import parse_qs

from fastapi import FastAPI
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from . import metrics, threads
from .errors import Refusal
from .guard import Guard, Headers, require_json
from .request_schemas import MAX_BODY_BYTES, Body

LARGE_BODY_BYTES = 16_384
_JSON_HEADERS = [(b"content-type", b"application/json"), (b"cache-control", b"no-store")]
_HEADERS_BY_STATUS = {401: [(b"www-authenticate", b"Bearer")], 503: [(b"retry-after", b"1")]}


class Gateway:
    def __init__(self, app: FastAPI, direct_routes: Iterable[APIRoute], guard: Guard) -> None:
        self._app = app
        self._guard = guard
        self._direct = {
            (method, r.path): _DirectRoute(r) for r in direct_routes for method in r.methods or ()
        }
        self._labels = {
            (method.upper(), path) for path, methods in app.openapi()["paths"].items() for method in methods
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = perf_counter()
        target = "GET" if scope["method"] == "HEAD" else scope["method"], scope["path"]
        headers = dict(scope["headers"])
        status = 500
        try:
            self._guard.check(scope["path"], headers)
            if route := self._direct.get(target):
                status = await _respond(send, 200, await route.answer(scope, headers, receive))
            else:
                status = await self._delegate(scope, receive, send)
        except Refusal as refusal:
            status = await _respond(send, refusal.status, _to_json(refusal.problem))
        except ClientDisconnect:
            status = 499
        finally:
            # Labels come from a fixed set, or clients could grow the metrics without bound.
            method, path = target if target in self._labels else ("other", "other")
            metrics.count_request(method, path, status, perf_counter() - started)

    async def _delegate(self, scope: Scope, receive: Receive, send: Send) -> int:
        status = 500

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        await self._app(scope, receive, note_status)
        return status


class _DirectRoute:
    def __init__(self, route: APIRoute) -> None:
        self._endpoint = route.endpoint
        self._schema: type[BaseModel] | None = get_type_hints(route.endpoint).get("request")
        self._takes_body = self._schema is not None and issubclass(self._schema, Body)

    async def answer(self, scope: Scope, headers: Headers, receive: Receive) -> bytes:
        if self._schema is None:
            return _to_json(await self._endpoint())
        body = await _read_body(headers, receive)
        if not self._takes_body:
            if body:  # Ignoring it could turn the deletion of one rating into the deletion of all.
                raise Refusal.of(422, "unexpected_body", ["body"], "This route takes a query, not a body.")
            return _to_json(await self._endpoint(_parse_query(self._schema, scope["query_string"])))
        require_json(headers)
        if len(body) < LARGE_BODY_BYTES:
            return _to_json(await self._endpoint(_parse_body(self._schema, body)))
        request = await threads.bulk(_parse_body, self._schema, body)
        return await threads.bulk(_to_json, await self._endpoint(request))


async def _read_body(headers: Headers, receive: Receive) -> bytes:
    declared = int(headers.get(b"content-length", 0))
    chunks, size = [], 0
    while max(declared, size) <= MAX_BODY_BYTES:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message["body"])
        size += len(message["body"])
        if not message["more_body"] and size <= MAX_BODY_BYTES:
            return b"".join(chunks)
    raise Refusal.of(413, "too_large", ["body"], f"The body is larger than {MAX_BODY_BYTES:,} bytes.")


def _parse_body(schema: type[BaseModel], body: bytes) -> BaseModel:
    try:
        # Invalid Unicode passes as surrogates, so that validation can name the field that holds it.
        fields = json.loads(body.decode("utf-8-sig", "surrogateescape"))
    except RecursionError:
        raise Refusal.of(422, "json_invalid", ["body"], "The JSON is nested too deeply.") from None
    except ValueError as error:
        raise Refusal.of(422, "json_invalid", ["body"], f"Invalid JSON: {error}") from None
    return _validate(schema, fields, "body")


def _parse_query(schema: type[BaseModel], query: bytes) -> BaseModel:
    text = query.decode(errors="surrogateescape")
    fields = parse_qs(text, keep_blank_values=True, errors="surrogateescape")
    # A repeated name stays a list, which no field accepts.
    return _validate(schema, {name: v[0] if len(v) == 1 else v for name, v in fields.items()}, "query")


def _validate(schema: type[BaseModel], fields: Any, source: str) -> BaseModel:
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        raise Refusal.invalid(error, source) from None


def _to_json(answer: BaseModel) -> bytes:
    return answer.__pydantic_serializer__.to_json(answer, exclude_none=True)


async def _respond(send: Send, status: int, body: bytes) -> int:
    headers = [*_JSON_HEADERS, (b"content-length", b"%d" % len(body)), *_HEADERS_BY_STATUS.get(status, ())]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
    return status
