"""Refusals, all in the shape that FastAPI gives its own: `{"detail": [{"loc", "msg", "type"}]}`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from fastapi import HTTPException
from pydantic import BaseModel, Field, ValidationError

from recsys.answers.items import UnknownItemError
from recsys.errors import RecsysError

MAX_FAULTS = 100
MAX_QUOTED = 300
_HEADERS_BY_STATUS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


class ErrorDetail(BaseModel):
    loc: list[str | int] = Field(description="Where the fault is, such as `['body', 'ratings', 0, 'rating']`")
    msg: str
    type: str


class ErrorBody(BaseModel):
    detail: list[ErrorDetail]


class Refusal(HTTPException):
    """Ends a request with a status other than 200."""

    def __init__(self, status: int, details: list[ErrorDetail]) -> None:
        headers = {"cache-control": "no-store", **_HEADERS_BY_STATUS.get(status, {})}
        super().__init__(status, [detail.model_dump() for detail in details], headers)

    @classmethod
    def of(cls, status: int, kind: str, loc: Sequence[str | int], message: str) -> Self:
        return cls(status, [ErrorDetail(loc=list(loc), msg=message, type=kind)])

    @classmethod
    def invalid(cls, error: ValidationError, source: str) -> Self:
        """The rejected input is left out: it may be huge, or (NaN, a lone surrogate) not writable as JSON."""
        if error.error_count() > MAX_FAULTS:
            return cls.of(422, "too_many_faults", [source], f"More than {MAX_FAULTS} fields are wrong.")
        details = [
            ErrorDetail(loc=[source, *map(_shorten, fault["loc"])], msg=fault["msg"], type=fault["type"])
            for fault in error.errors(include_url=False, include_context=False, include_input=False)
        ]
        return cls(422, details)


@contextmanager
def blame(*loc: str | int) -> Iterator[None]:
    """Turns the library's complaint into a refusal that names the field behind it, below `loc`."""
    try:
        yield
    except RecsysError as error:
        status = 404 if isinstance(error, UnknownItemError) else 422
        raise Refusal.of(status, "value_error", [*loc, *filter(None, [error.field])], str(error)) from None


def _shorten(part: str | int) -> str | int:
    return part[:MAX_QUOTED] if isinstance(part, str) else part
