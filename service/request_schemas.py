"""What clients may send: the library's requests, with limits on their size that Python does not have."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, WithJsonSchema, field_validator
from pydantic_core import core_schema, from_json

from recsys.answers import requests
from recsys.answers.fields import (
    MAX_TEXT,
    MAX_WANTED_TAGS,
    Distribution,
    Id,
    Ids,
    Text,
    Time,
    as_list,
    one_of,
)
from recsys.answers.requests import Body, ItemEvent, ItemRating, UserItemEvent, UserItemRating
from recsys.answers.shown import Placed

MAX_BODY_BYTES = 4 * 2**20
MAX_BATCH = 50_000
MAX_EVENTS = 10_000
MAX_N = 1_000
MAX_OFFSET = 1_000_000
MAX_REASONS = 20
MAX_TITLE = 2_000
MAX_TAGS = 1_000
MAX_FEATURES = 5_000
MAX_SECONDS = 1e11  # the year 5138
# In a query, a raw + means a space. Between a time of day and an offset, it can only have been a +.
_LOST_PLUS = re.compile(r"(:\d\d(?:[.,]\d+)?) (\d\d(?::?\d\d)?)$")

MANY = Field(max_length=MAX_EVENTS, fail_fast=True)
SomeIds = Annotated[Ids, Field(max_length=MAX_BATCH)]
_AS_FEATURE = one_of(
    "A feature is a finite number, true or false, a text, or a list of texts or of numbers",
    "invalid_feature",
    core_schema.bool_schema(),
    core_schema.int_schema(gt=-(2**63), lt=2**63),
    core_schema.float_schema(),
    core_schema.str_schema(max_length=MAX_TITLE),
    core_schema.list_schema(core_schema.str_schema(max_length=MAX_TEXT), max_length=MAX_TAGS, fail_fast=True),
    core_schema.list_schema(core_schema.float_schema(), max_length=MAX_FEATURES, fail_fast=True),
)
Feature = Annotated[bool | float | str | list[str] | list[float], _AS_FEATURE]


def _not_too_far(seconds: float) -> float:
    if abs(seconds) >= MAX_SECONDS:
        raise ValueError("A time must be within 3,000 years of 1970")
    return seconds


NearTime = Annotated[Time, AfterValidator(_not_too_far)]
Moment = Annotated[NearTime | None, Field(description="When the question is about. By default, now")]


def _limited(model: type[Body], name: str, **limits: Any) -> Any:
    """A field of the library's, with its default and its description, and these limits."""
    field = model.model_fields[name]
    return Field(field.default, description=field.description, **limits)


class Query(Body):
    """A query has only text, so that is converted. A name is repeated to give a list."""

    model_config = ConfigDict(strict=False)


class OwnEvents(requests.OwnEvents):
    ratings: Annotated[list[ItemRating], MANY] | None = _limited(requests.OwnEvents, "ratings")
    events: Annotated[list[ItemEvent], MANY] | None = _limited(requests.OwnEvents, "events")


class Page(requests.Page):
    n: int = _limited(requests.Page, "n", ge=1, le=MAX_N)
    offset: int = _limited(requests.Page, "offset", ge=0, le=MAX_OFFSET)


class Filters(Page, requests.Filters):
    include: SomeIds | None = _limited(requests.Filters, "include")
    exclude: SomeIds | None = _limited(requests.Filters, "exclude")


class PredictRequest(OwnEvents):
    user_id: Id | None = Field(None, description="May be left out when `ratings` is given")
    item_id: Id
    time: Moment = None
    distribution: Distribution = False


class PredictQuery(Query):
    user_id: Id
    item_id: Id
    time: Moment = None
    distribution: Distribution = False

    @field_validator("time", mode="before")
    @classmethod
    def _with_plus(cls, time: Any) -> Any:
        return _LOST_PLUS.sub(r"\1+\2", time) if isinstance(time, str) else time


class BatchRequest(OwnEvents):
    user_ids: SomeIds | None = Field(
        None, description="One for each item. With `ratings`, all the same user, or left out"
    )
    item_ids: SomeIds
    times: Annotated[list[NearTime | None], Field(max_length=MAX_BATCH, fail_fast=True)] | None = Field(
        None, description="One for each item. null is now"
    )
    distribution: Distribution = False


class RecommendRequest(Filters, OwnEvents, requests.ListOptions, Placed):
    user_id: Id | None = None
    time: Moment = None
    reasons: int = _limited(requests.ListOptions, "reasons", ge=0, le=MAX_REASONS)


class SimilarQuery(Filters, requests.SimilarOptions):
    model_config = Query.model_config

    item_id: Id
    tag: list[Text] | None = _limited(requests.Filters, "tag", max_length=MAX_WANTED_TAGS)
    where: Annotated[dict[str, Any] | None, WithJsonSchema({"type": "string"})] = _limited(
        requests.Filters, "where"
    )

    _repeatable = field_validator("include", "exclude", "tag", mode="before")(as_list)

    @field_validator("where", mode="before")
    @classmethod
    def _from_json(cls, where: Any) -> Any:
        return from_json(where) if isinstance(where, str) else where


class AudienceQuery(Page, requests.AudienceOptions):
    model_config = Query.model_config

    item_id: Id
    n: int = _limited(requests.Page, "n", ge=1, le=MAX_BATCH)


class SearchQuery(Page):
    model_config = Query.model_config

    q: Annotated[str, Field(max_length=MAX_TEXT)] = Field(
        "", description="Words of a title, or an id. Empty gives the most rated items"
    )


class UserQuery(Query):
    user_id: Id


class DeleteQuery(Query):
    user_id: Id
    item_id: Id | None = Field(None, description="Leave out to delete all of the user's stored events")


class RatingsRequest(Body):
    ratings: Annotated[list[UserItemRating], MANY]


class EventsRequest(Body):
    events: Annotated[list[UserItemEvent], MANY]


class ItemChange(Body):
    item_id: Id
    title: str | None = Field(None, max_length=MAX_TITLE)
    tags: Annotated[list[Text], Field(max_length=MAX_TAGS, fail_fast=True)] | None = None
    features: dict[Text, Feature | None] | None = Field(
        None, max_length=MAX_FEATURES, description="The item table's other columns, by name"
    )
    available: bool | None = Field(None, description="False keeps the item out of lists and searches")


class ItemsRequest(Body):
    items: Annotated[list[ItemChange], MANY]
